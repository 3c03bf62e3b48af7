//! What an input is read into, and the rules that all formats share.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::NullBuffer;
use arrow::compute::filter;
use lakecull_core::predicate::Clock;
use lakecull_core::value::excerpt;
use lakecull_core::{ColumnDefault, Error, Field, FieldId, Result, Schema, Zone, nearest};

use super::key_name::renaming;
use super::names::{self, listed};
use super::{IfAbsent, KeyName, Notes, ReadOptions, defaults};

/// Jobs are cut at whichever of these comes first.
pub(crate) const JOB_ROWS: usize = 16_384;
pub(crate) const JOB_BYTES: usize = 2 << 20;

/// Converts one part of an input.
pub(crate) type Job = Box<dyn FnOnce() -> Result<Chunk> + Send>;

pub(crate) struct Chunk {
    /// One array per field of the target.
    pub(crate) columns: Vec<ArrayRef>,
    /// Keys that were left out as blank.
    pub(crate) blank: u64,
}

/// A fault in one row of a column.
#[derive(Debug)]
pub(crate) struct Misfit {
    /// None if the column is at fault as a whole.
    pub(crate) row: Option<usize>,
    pub(crate) error: Error,
}

impl Misfit {
    pub(crate) fn at(row: usize) -> impl Fn(Error) -> Self {
        move |error| Self { row: Some(row), error }
    }
}

impl<E: Into<Error>> From<E> for Misfit {
    fn from(error: E) -> Self {
        Self { row: None, error: error.into() }
    }
}

pub(crate) struct Target {
    /// The table's fields, under the names that the input should have for them.
    pub(crate) fields: Vec<Field>,
    /// For keys, the fields' names in the table.
    key_names: Option<Vec<String>>,
    /// Fields that say where a row goes, and what happens if the input lacks one.
    pub(crate) placing: Vec<(FieldId, IfAbsent)>,
    pub(crate) clock: Clock,
    pub(crate) options: ReadOptions,
    pub(crate) notes: Notes,
}

impl Target {
    pub(crate) fn for_rows(table: &Schema, clock: Clock, options: ReadOptions, notes: Notes) -> Self {
        Self { fields: table.fields.clone(), key_names: None, placing: Vec::new(), clock, options, notes }
    }

    pub(crate) fn for_keys(
        table: &Schema,
        on: &[KeyName],
        zone: Zone,
        options: ReadOptions,
        notes: Notes,
    ) -> Result<Self> {
        if on.is_empty() {
            return Err(Error::invalid("a key needs at least one column; name it with --on"));
        }
        let (mut fields, mut key_names) = (Vec::<Field>::new(), Vec::new());
        for key in on {
            let field = table.column(&key.table)?;
            if fields.iter().any(|earlier| earlier.id == field.id || earlier.name == key.input) {
                return Err(Error::invalid(format!("--on names a column twice, in \"{}={}\"", key.input, key.table)));
            }
            fields.push(Field { name: key.input.clone(), ..field.clone() });
            key_names.push(field.name.clone());
        }
        let clock = Clock { now: chrono::Utc::now(), zone };
        Ok(Self { fields, key_names: Some(key_names), placing: Vec::new(), clock, options, notes })
    }

    pub(crate) fn is_keys(&self) -> bool {
        self.key_names.is_some()
    }

    /// For each field, its position among the input's columns; none if it takes its default.
    pub(crate) fn bind(&self, names: &[impl AsRef<str>]) -> Result<Vec<Option<usize>>> {
        if self.is_keys() {
            let positions = names::positions(&self.fields, names)?;
            return match positions.iter().position(Option::is_none) {
                Some(missing) => Err(self.no_key_column(missing, &unused(names, &positions), names)),
                None => Ok(positions),
            };
        }
        let positions = self.bind_fields(&self.fields, names)?;
        if positions.iter().all(Option::is_none) {
            let wanted: Vec<&str> = self.fields.iter().map(|field| field.name.as_str()).collect();
            return Err(Error::invalid(format!("there is none of the table's columns, which are {}", listed(&wanted))));
        }
        let mut absent = self.fields.iter().zip(&positions).filter(|(_, position)| position.is_none());
        absent.try_for_each(|(field, _)| self.accept_absence(field))?;
        Ok(positions)
    }

    /// A file from a `day=…` folder has no `day` column, and its rows would pass for those of the NULL partition.
    fn accept_absence(&self, field: &Field) -> Result<()> {
        let becomes_null = matches!(&field.write_default, ColumnDefault::Value(value) if value.is_null());
        let lack = || format!("the input has no column \"{}\"", field.name);
        match self.placing.iter().find(|(id, _)| *id == field.id).filter(|_| becomes_null) {
            None => {}
            Some((_, IfAbsent::Warn)) => self.notes.add(format!("{}, so its rows are in the NULL partition", lack())),
            Some((_, IfAbsent::Refuse)) => {
                return Err(Error::invalid(format!(
                    "{}, which says what to replace; add it, with NULL if that is meant. A value in a folder's name \
                     is not read",
                    lack()
                )));
            }
        }
        Ok(())
    }

    /// The same for rows or for a struct. An unknown name beside a missing one may be its misspelling.
    pub(crate) fn bind_fields(&self, fields: &[Field], names: &[impl AsRef<str>]) -> Result<Vec<Option<usize>>> {
        let positions = names::positions(fields, names)?;
        if positions.iter().flatten().count() == names.len() {
            return Ok(positions);
        }
        let extra = unused(names, &positions);
        let missing = fields.iter().zip(&positions).filter(|(_, position)| position.is_none());
        let missing: Vec<&str> = missing.map(|(field, _)| field.name.as_str()).collect();
        if missing.is_empty() || self.options.ignore_extra_columns {
            self.notes.add(format!("left out of the input, since the table has no such column: {}", listed(&extra)));
            return Ok(positions);
        }
        let guess = extra.iter().find_map(|name| Some((name, nearest(name, missing.iter().copied())?)));
        let remedy = match guess {
            Some((name, meant)) => format!("if \"{}\" means \"{meant}\", rename it", excerpt(name)),
            None => "rename what is misspelt".to_owned(),
        };
        Err(Error::invalid(format!(
            "the table has no column {}, and the input lacks {}; {remedy}, or pass --ignore-extra-columns",
            listed(&extra),
            listed(&missing)
        )))
    }

    /// The flag that takes key `index` from the input's column `name`.
    pub(crate) fn rename_flag(&self, index: usize, name: &str) -> String {
        let table_name = self.key_names.as_ref().map_or(&self.fields[index].name, |names| &names[index]);
        format!("--on {}", renaming(&excerpt(name.trim()), table_name))
    }

    fn no_key_column(&self, index: usize, unused: &[&str], all: &[impl AsRef<str>]) -> Error {
        let wanted = &self.fields[index].name;
        let candidate = nearest(wanted, unused.iter().copied()).or(unused.first().copied()).unwrap_or("NAME");
        let among = if all.is_empty() { String::new() } else { format!(" among {}", listed(all)) };
        Error::invalid(format!(
            "there is no key column \"{wanted}\"{among}; if the input calls it something else, say so as \
             --on input=table, such as {}",
            self.rename_flag(index, candidate)
        ))
    }

    /// Builds every column with `convert` or from its default. `place` names the file and the line of a row.
    pub(crate) fn chunk(
        &self,
        positions: &[Option<usize>],
        rows: usize,
        place: impl Fn(Option<usize>) -> String,
        mut convert: impl FnMut(&Field, usize) -> Result<ArrayRef, Misfit>,
    ) -> Result<Chunk> {
        let columns = self.fields.iter().zip(positions).map(|(field, position)| {
            let Some(position) = position else {
                return defaults::column(field, self.clock, rows).map_err(|error| error.context(place(None)));
            };
            let column = convert(field, *position).and_then(|column| self.check_nulls(field, column));
            column.map_err(|Misfit { row, error }| error.context(format!("{}, column \"{}\"", place(row), field.name)))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        if self.is_keys() { without_blanks(columns) } else { Ok(Chunk { columns, blank: 0 }) }
    }

    fn check_nulls(&self, field: &Field, column: ArrayRef) -> Result<ArrayRef, Misfit> {
        if field.nullable || self.is_keys() || column.null_count() == 0 {
            return Ok(column);
        }
        let row = (0..column.len()).find(|row| column.is_null(*row));
        Err(Misfit { row, error: Error::invalid("there is no value, but the column is NOT NULL") })
    }
}

fn unused<'a>(names: &'a [impl AsRef<str>], positions: &[Option<usize>]) -> Vec<&'a str> {
    let mut names: Vec<Option<&str>> = names.iter().map(|name| Some(name.as_ref())).collect();
    positions.iter().flatten().for_each(|position| names[*position] = None);
    names.into_iter().flatten().collect()
}

fn without_blanks(columns: Vec<ArrayRef>) -> Result<Chunk> {
    let filled = |part: &ArrayRef| {
        let offsets = part.as_string_opt::<i32>().map(|text| text.offsets());
        let offsets = offsets.or_else(|| part.as_binary_opt::<i32>().map(|bytes| bytes.offsets()));
        let has_bytes = offsets.map(|offsets| offsets.lengths().map(|length| length > 0).collect::<NullBuffer>());
        NullBuffer::union(part.nulls(), has_bytes.as_ref())
    };
    let whole = columns.iter().fold(None, |whole, part| NullBuffer::union(whole.as_ref(), filled(part).as_ref()));
    let Some(whole) = whole.filter(|whole| whole.null_count() > 0) else { return Ok(Chunk { columns, blank: 0 }) };
    let blank = whole.null_count() as u64;
    let whole = BooleanArray::new(whole.into_inner(), None);
    Ok(Chunk { columns: columns.iter().map(|part| filter(part, &whole)).collect::<Result<_, _>>()?, blank })
}
