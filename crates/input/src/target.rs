//! The columns that an input is read into, and which of them it may lack or exceed.

use foldhash::HashMap;
use lakecull_core::predicate::Clock;
use lakecull_core::value::excerpt;
use lakecull_core::{ColumnDefault, Error, Field, FieldId, Result, Schema, Type, Value, Zone, nearest};
use lakecull_exec::source::{Notes, RowRequest};

use crate::defaults::Defaults;
use crate::events::EventRules;
use crate::key_name::renaming;
use crate::names::{Match, NameIndex, listed};
use crate::{KeyName, ReadOptions};

/// A task's rows times the table's columns. A few names per row must not fill memory with a wide table's NULLs.
const TASK_CELLS: usize = 1 << 20;
/// A task's rows times the size of the table's defaults, which each row gets a copy of if it lacks their columns.
const TASK_DEFAULT_BYTES: usize = 8 << 20;

pub(crate) struct Target {
    /// The table's fields, under the names that the input should have for them.
    pub(crate) fields: Vec<Field>,
    pub(crate) clock: Clock,
    pub(crate) defaults: Defaults,
    pub(crate) options: ReadOptions,
    pub(crate) notes: Notes,
    /// The most rows that one task should convert.
    pub(crate) task_rows: usize,
    /// Set if the rows are the events of a merge.
    pub(crate) events: Option<EventRules>,
    purpose: Purpose,
    columns: Siblings,
    structs: HashMap<FieldId, Siblings>,
}

enum Purpose {
    Rows(RowRequest),
    /// With the key columns' names in the table.
    Keys(Vec<String>),
    /// Values that go to no table yet, and may lack any field.
    Values,
}

/// The table's columns, or the fields of a struct.
struct Siblings {
    names: NameIndex,
    /// The fields that the input must have.
    required: Vec<(usize, Need)>,
}

/// Why the input must have a field.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Key,
    NotNull,
    KeepsStoredValues,
    Partition,
}

impl Target {
    pub(crate) fn for_rows(request: RowRequest, options: ReadOptions) -> Self {
        let (fields, clock, notes) = (request.schema.fields.clone(), request.clock, request.notes.clone());
        Self::new(fields, Purpose::Rows(request), clock, options, notes)
    }

    /// An event needs no column but its key's.
    pub(crate) fn for_events(request: RowRequest, rules: EventRules, options: ReadOptions) -> Self {
        let mut target = Self::for_rows(request, options);
        target.columns.required.retain(|(_, need)| *need == Need::Key);
        Self { events: Some(rules), ..target }
    }

    pub(crate) fn for_keys(
        table: &Schema,
        on: &[KeyName],
        zone: Zone,
        options: ReadOptions,
        notes: Notes,
    ) -> Result<Self> {
        if on.is_empty() {
            return Err(Error::invalid("a key needs at least one column"));
        }
        let (mut fields, mut table_names) = (Vec::<Field>::new(), Vec::new());
        for (key, stand_in) in on.iter().zip((i32::MIN..0).rev()) {
            let value = key.bind(table, now_in(zone))?;
            let field = match value.as_column() {
                Some(id) => table.field(id)?.clone(),
                None => Field::new(FieldId(stand_in), key.table(), value.ty().clone()),
            };
            if fields.iter().any(|earlier| earlier.id == field.id || earlier.name == key.input()) {
                let (input, table) = (key.input(), key.table());
                return Err(Error::invalid(format!("the key names a column twice, in \"{input}={table}\"")));
            }
            fields.push(Field { name: key.input().to_owned(), ..field.clone() });
            table_names.push(if table.fields.contains(&field) { field.name } else { key.table().to_owned() });
        }
        Ok(Self::new(fields, Purpose::Keys(table_names), now_in(zone), options, notes))
    }

    /// A target without fields. Its notes go nowhere, since reading the rows will make them again.
    pub(crate) fn for_inference(options: ReadOptions) -> Self {
        // Nothing shows which numbers are times, so they stay numbers.
        let options = ReadOptions { epoch: None, ..options };
        Self::new(Vec::new(), Purpose::Values, now_in(Zone::UTC), options, Notes::default())
    }

    pub(crate) fn for_field(field: Field) -> Self {
        Self::new(vec![field], Purpose::Values, now_in(Zone::UTC), ReadOptions::default(), Notes::default())
    }

    fn new(fields: Vec<Field>, purpose: Purpose, clock: Clock, options: ReadOptions, notes: Notes) -> Self {
        let siblings = |fields: &[Field]| {
            let needs = fields.iter().enumerate();
            let required = needs.filter_map(|(index, field)| Some((index, purpose.need(field, &options)?)));
            Siblings { names: NameIndex::new(fields), required: required.collect() }
        };
        let (mut structs, mut width, mut default_bytes) = (HashMap::default(), 0, 0);
        let mut defaults = Defaults::default();
        let mut unvisited: Vec<&Field> = fields.iter().collect();
        while let Some(field) = unvisited.pop() {
            width += 1;
            defaults.add(field, clock);
            if let ColumnDefault::Value(value) = &field.write_default {
                default_bytes += bytes_in(value);
            }
            if let Type::Struct(members) = &field.ty {
                structs.insert(field.id, siblings(members));
            }
            unvisited.extend(field.ty.children());
        }
        let task_rows = (TASK_CELLS / width.max(1)).min(TASK_DEFAULT_BYTES / default_bytes.max(1)).max(1);
        let columns = siblings(&fields);
        Self { fields, clock, defaults, options, notes, task_rows, events: None, purpose, columns, structs }
    }

    pub(crate) fn is_keys(&self) -> bool {
        matches!(self.purpose, Purpose::Keys(_))
    }

    /// Whether the field's values say which stored rows go.
    pub(crate) fn selects_rows(&self, field: &Field) -> bool {
        match &self.purpose {
            Purpose::Rows(request) => request.key_columns.contains(&field.id),
            Purpose::Keys(_) => true,
            Purpose::Values => false,
        }
    }

    pub(crate) fn replaces_rows(&self) -> bool {
        matches!(&self.purpose, Purpose::Rows(request) if request.replaces_rows)
    }

    pub(crate) fn needs_rows_in_each_part(&self) -> bool {
        matches!(&self.purpose, Purpose::Rows(request) if request.replaces_rows && !request.allow_empty)
    }

    /// The index of a field that the text could name.
    pub(crate) fn field_named(&self, text: &str) -> Option<usize> {
        self.columns.names.any(text)
    }

    /// Matches the input's columns to the fields. `is_supplied` tells which fields have a value from elsewhere.
    pub(crate) fn bind(&self, names: &[impl AsRef<str>], is_supplied: impl Fn(usize) -> bool) -> Result<Vec<Match>> {
        let matches = self.columns.names.matches(names)?;
        if self.is_keys() {
            // A file must have some part of its keys, or its folder alone would say what to delete.
            let lacking = self.columns.lacking(&matches).find(|(index, _)| matches.is_empty() || !is_supplied(*index));
            return match lacking {
                Some((index, _)) => Err(self.no_key_column(index, names, &matches)),
                None => Ok(matches),
            };
        }
        if matches.is_empty() {
            let wanted: Vec<&str> = self.fields.iter().map(|field| field.name.as_str()).collect();
            return Err(Error::invalid(format!("there is none of the table's columns, which are {}", listed(&wanted))));
        }
        self.check_extra(&self.fields, names, &matches)?;
        check_lacking(&self.fields, self.columns.lacking(&matches).filter(|(index, _)| !is_supplied(*index)))?;
        Ok(matches)
    }

    /// Matches the names in one of the input's structs to `fields`, which are those of the struct `parent`.
    pub(crate) fn bind_struct(
        &self,
        parent: FieldId,
        fields: &[Field],
        names: &[impl AsRef<str>],
    ) -> Result<Vec<Match>> {
        let siblings = self.structs.get(&parent).ok_or_else(|| Error::corrupt("the table has no such struct"))?;
        let matches = siblings.names.matches(names)?;
        self.check_extra(fields, names, &matches)?;
        check_lacking(fields, siblings.lacking(&matches))?;
        Ok(matches)
    }

    /// An unknown column may be a misspelt one, or say what its row means, as a change feed's `op` does.
    fn check_extra(&self, fields: &[Field], names: &[impl AsRef<str>], matches: &[Match]) -> Result<()> {
        if matches.len() == names.len() || self.options.ignore_extra_columns {
            return Ok(());
        }
        let extra = unmatched(names, matches);
        let absent = fields.iter().enumerate().filter(|(index, _)| !has_field(matches, *index));
        let rename = match nearest(extra[0], absent.map(|(_, field)| field.name.as_str())) {
            Some(meant) => format!("if \"{}\" means \"{meant}\", rename it; otherwise ", excerpt(extra[0])),
            None if self.events.is_some() => {
                "if one marks deletes or orders the rows, name it in `Merge::delete_when` or `Merge::order_by`; otherwise ".to_owned()
            }
            None => String::new(),
        };
        Err(Error::invalid(format!(
            "the table has no column {}; {rename}use `ReadOptions::ignore_extra_columns` to leave such columns out",
            listed(&extra)
        )))
    }

    /// The option that takes key `index` from the input's column `name`.
    pub(crate) fn rename_option(&self, index: usize, name: &str) -> String {
        let table_name = match &self.purpose {
            Purpose::Keys(names) => &names[index],
            _ => &self.fields[index].name,
        };
        renaming(&excerpt(name.trim()), table_name)
    }

    fn no_key_column(&self, index: usize, names: &[impl AsRef<str>], matches: &[Match]) -> Error {
        let (wanted, unused) = (&self.fields[index].name, unmatched(names, matches));
        let candidate = nearest(wanted, unused.iter().copied()).or(unused.first().copied()).unwrap_or("NAME");
        let among = if names.is_empty() { String::new() } else { format!(" among {}", listed(names)) };
        Error::invalid(format!(
            "there is no key column \"{wanted}\"{among}; if the input calls it something else, give both names, as \
             in {}",
            self.rename_option(index, candidate)
        ))
    }
}

impl Purpose {
    fn need(&self, field: &Field, options: &ReadOptions) -> Option<Need> {
        let request = match self {
            Self::Rows(request) => request,
            Self::Keys(_) => return Some(Need::Key),
            Self::Values => return None,
        };
        let becomes_null = matches!(&field.write_default, ColumnDefault::Value(value) if value.is_null());
        if holds_any(field, &request.key_columns) {
            Some(Need::Key)
        } else if becomes_null && !field.nullable {
            Some(Need::NotNull)
        } else if options.allow_missing_columns {
            None
        } else if request.replaces_rows {
            Some(Need::KeepsStoredValues)
        } else {
            (becomes_null && holds_any(field, &request.partition_columns)).then_some(Need::Partition)
        }
    }
}

impl Siblings {
    /// The required fields that have no match.
    fn lacking(&self, matches: &[Match]) -> impl Iterator<Item = (usize, Need)> {
        let required = if matches.len() == self.names.len() { &[] } else { &self.required[..] };
        required.iter().copied().filter(|(index, _)| !has_field(matches, *index))
    }
}

fn check_lacking(fields: &[Field], lacking: impl Iterator<Item = (usize, Need)>) -> Result<()> {
    let lacking: Vec<(usize, Need)> = lacking.collect();
    let with_need = |need: Need| lacking.iter().filter(move |(_, other)| *other == need);
    // What no option can waive is named first.
    let needs = [Need::Key, Need::NotNull, Need::KeepsStoredValues, Need::Partition];
    let Some(need) = needs.into_iter().find(|need| with_need(*need).next().is_some()) else { return Ok(()) };
    let names: Vec<&str> = with_need(need).map(|(index, _)| fields[*index].name.as_str()).collect();
    let why = match need {
        Need::Key => "which says what to replace; add it, with NULL if that is meant",
        Need::NotNull => "which the table needs: it is NOT NULL and has no default",
        Need::KeepsStoredValues => {
            "so the rows that are replaced would lose values; add what is missing, or use \
             `ReadOptions::allow_missing_columns` to store defaults or NULL"
        }
        Need::Partition => {
            "by which the table is partitioned; add it, or use `ReadOptions::allow_missing_columns` to put the rows \
             in the NULL partition"
        }
    };
    Err(Error::invalid(format!("there is no column {}, {why}", listed(&names))))
}

/// Roughly what a value takes beyond its own cell.
fn bytes_in(value: &Value) -> usize {
    match value {
        Value::Bytes(bytes) => bytes.len(),
        Value::Nested(items) => items.iter().map(|item| size_of::<Value>() + bytes_in(item)).sum(),
        _ => 0,
    }
}

fn now_in(zone: Zone) -> Clock {
    Clock { now: chrono::Utc::now(), zone }
}

fn holds_any(field: &Field, ids: &[FieldId]) -> bool {
    ids.contains(&field.id) || field.ty.children().into_iter().any(|child| holds_any(child, ids))
}

fn has_field(matches: &[Match], field: usize) -> bool {
    position_of(matches, field).is_some()
}

/// Where the input has this field.
pub(crate) fn position_of(matches: &[Match], field: usize) -> Option<usize> {
    matches.binary_search_by_key(&field, |found| found.field).ok().map(|at| matches[at].position)
}

fn unmatched<'a>(names: &'a [impl AsRef<str>], matches: &[Match]) -> Vec<&'a str> {
    let mut names: Vec<Option<&str>> = names.iter().map(|name| Some(name.as_ref())).collect();
    for found in matches {
        names[found.position] = None;
    }
    names.into_iter().flatten().collect()
}
