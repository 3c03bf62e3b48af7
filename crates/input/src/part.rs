//! One file or stream of an input, and how its columns and its folders' values make the table's columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::filter;
use foldhash::HashMap;
use lakecull_core::value::{excerpt, repeat};
use lakecull_core::{Error, Field, Result, Type, Value};

use crate::conventions::Conventions;
use crate::folders::Folder;
use crate::names::Match;
use crate::target::{Target, position_of};
use crate::values::{BarePoint, ValueError, ValueParser};

const IGNORE_FOLDERS: &str = "use `ReadOptions::hive_partitioning(false)` if its folders are not columns";

pub(crate) struct Part {
    pub(crate) target: Arc<Target>,
    /// What messages call it.
    pub(crate) name: Arc<str>,
    /// The folders that name a field, by the field's index.
    folders: HashMap<usize, Folder>,
}

/// Some rows, converted.
pub(crate) struct Chunk {
    /// One array per field of the target.
    pub(crate) columns: Vec<ArrayRef>,
    /// Keys that were left out as blank.
    pub(crate) blank: u64,
    /// For the events of a merge: the rows that have each field.
    pub(crate) given: Vec<BooleanBuffer>,
}

impl Part {
    pub(crate) fn without_folders(target: Arc<Target>, name: Arc<str>) -> Self {
        Self { target, name, folders: HashMap::default() }
    }

    /// `folders` go from the innermost outwards.
    pub(crate) fn new(target: Arc<Target>, name: Arc<str>, folders: &[Folder]) -> Result<Self> {
        let mut part = Self::without_folders(target, name);
        for folder in folders {
            let Some(index) = part.target.field_named(&folder.key) else {
                if part.target.is_keys() || part.target.options.ignore_extra_columns {
                    continue;
                }
                let lack = format!(
                    "{}: the table has no column \"{}\" for the folder '{}'",
                    part.name, folder.key, folder.name
                );
                if folder.is_partition {
                    return Err(Error::invalid(format!(
                        "{lack}; use `ReadOptions::ignore_extra_columns` to leave it out, or {IGNORE_FOLDERS}"
                    )));
                }
                part.target.notes.add_once(&folder.name, || format!("{lack}, so its value was left out"));
                continue;
            };
            let inner = part.folders.entry(index).or_insert_with(|| folder.clone());
            if folder.is_partition && folder.bytes != inner.bytes {
                return Err(Error::invalid(format!(
                    "{}: the folders '{}' and '{}' name the same column; {IGNORE_FOLDERS}",
                    part.name, folder.name, inner.name
                )));
            }
        }
        Ok(part)
    }

    /// Matches the part's columns to the target's fields.
    pub(crate) fn bind(&self, names: &[impl AsRef<str>]) -> Result<Vec<Match>> {
        self.target.bind(names, |index| self.has_folder(index))
    }

    pub(crate) fn has_folder(&self, index: usize) -> bool {
        self.folders.contains_key(&index)
    }

    /// Builds every column: with `convert` from a position among the part's columns, or else from a folder or a
    /// default. `location` names the file and the line of a row.
    pub(crate) fn chunk(
        &self,
        matches: &[Match],
        rows: usize,
        conventions: &Conventions,
        location: impl Fn(Option<usize>) -> String,
        mut convert: impl FnMut(&Field, usize) -> Result<ArrayRef, ValueError>,
    ) -> Result<Chunk> {
        let mut column = |index: usize, field: &Field| {
            let column = match (position_of(matches, index), self.folders.get(&index)) {
                (None, None) => return Ok(self.target.defaults.column(field, rows)?),
                (None, Some(folder)) => repeat(&self.folder_value(folder, field, conventions)?, &field.ty, rows)?,
                (Some(position), Some(folder)) if folder.is_partition => {
                    let column = convert(field, position)?;
                    check_agreement(&column, &field.ty, &self.folder_value(folder, field, conventions)?, folder)?;
                    column
                }
                (Some(position), _) => convert(field, position)?,
            };
            self.check_nulls(field, column)
        };
        let columns = self.target.fields.iter().enumerate().map(|(index, field)| {
            column(index, field).map_err(|ValueError { row, error }| {
                error.context(format!("{}, column \"{}\"", location(row), field.name))
            })
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        if self.target.is_keys() {
            return without_blanks(columns);
        }
        let Some(rules) = &self.target.events else { return Ok(Chunk { columns, blank: 0, given: Vec::new() }) };
        if let Some((row, why)) = rules.first_fault(&self.target.fields, &columns) {
            return Err(Error::invalid(why).context(location(Some(row))));
        }
        let (all, none) = (BooleanBuffer::new_set(rows), BooleanBuffer::new_unset(rows));
        let is_given = |index| position_of(matches, index).is_some() || self.has_folder(index);
        let given = (0..columns.len()).map(|index| if is_given(index) { all.clone() } else { none.clone() }).collect();
        Ok(Chunk { columns, blank: 0, given })
    }

    /// The value of a field in a row that lacks it.
    pub(crate) fn absent_value(&self, index: usize, conventions: &Conventions) -> Result<Value> {
        let field = &self.target.fields[index];
        match self.folders.get(&index) {
            Some(folder) => self.folder_value(folder, field, conventions),
            None => self.target.defaults.value(field),
        }
    }

    fn folder_value(&self, folder: &Folder, field: &Field, conventions: &Conventions) -> Result<Value> {
        let Some(text) = folder.text()? else { return Ok(Value::Null) };
        let is_text = matches!(field.ty, Type::Varchar | Type::Blob);
        // Iceberg's writers spell NULL in lower case.
        if self.target.options.is_null(text) || (!is_text && matches!(text, "" | "null")) {
            return Ok(Value::Null);
        }
        let value = ValueParser::new(&self.target, conventions, BarePoint::Decimal).value(text, field);
        value.map_err(|error| Error::invalid(format!("in the folder '{}', {error}; {IGNORE_FOLDERS}", folder.name)))
    }

    fn check_nulls(&self, field: &Field, column: ArrayRef) -> Result<ArrayRef, ValueError> {
        if field.nullable || self.target.is_keys() || column.null_count() == 0 {
            return Ok(column);
        }
        let row = (0..column.len()).find(|row| column.is_null(*row));
        Err(ValueError { row, error: Error::invalid("there is no value, but the column is NOT NULL") })
    }
}

/// Spark and DuckDB let the folder win over the file's own column, and a person would expect the opposite.
fn check_agreement(column: &ArrayRef, ty: &Type, expected: &Value, folder: &Folder) -> Result<(), ValueError> {
    if *column == repeat(expected, ty, column.len())? {
        return Ok(());
    }
    for row in 0..column.len() {
        let value = Value::from_array(column, row)?;
        // Hive and Spark put the empty string in the folder of NULL.
        let is_empty = matches!(&value, Value::Bytes(bytes) if bytes.is_empty());
        if value != *expected && !(is_empty && expected.is_null()) {
            let text = excerpt(&value.to_text(ty)?);
            let why = format!("the file has '{text}', but lies in the folder '{}'; {IGNORE_FOLDERS}", folder.name);
            return Err(ValueError::at(row)(Error::invalid(why)));
        }
    }
    Ok(())
}

/// Leaves out the keys that have a NULL or empty part.
fn without_blanks(columns: Vec<ArrayRef>) -> Result<Chunk> {
    let filled = |part: &ArrayRef| {
        let offsets = part.as_string_opt::<i32>().map(|text| text.offsets());
        let offsets = offsets.or_else(|| part.as_binary_opt::<i32>().map(|bytes| bytes.offsets()));
        let has_bytes = offsets.map(|offsets| offsets.lengths().map(|length| length > 0).collect::<NullBuffer>());
        NullBuffer::union(part.nulls(), has_bytes.as_ref())
    };
    let whole = columns.iter().fold(None, |whole, part| NullBuffer::union(whole.as_ref(), filled(part).as_ref()));
    let Some(whole) = whole.filter(|whole| whole.null_count() > 0) else {
        return Ok(Chunk { columns, blank: 0, given: Vec::new() });
    };
    let blank = whole.null_count() as u64;
    let whole = BooleanArray::new(whole.into_inner(), None);
    Ok(Chunk {
        columns: columns.iter().map(|part| filter(part, &whole)).collect::<Result<_, _>>()?,
        blank,
        given: Vec::new(),
    })
}
