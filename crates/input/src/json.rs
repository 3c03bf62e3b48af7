//! JSON as input. Numbers are read from their digits, and never pass through a float.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use lakecull_core::value::{excerpt, to_array};
use lakecull_core::{Error, Field, Result, Type, Value};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::conventions::Conventions;
use crate::json_value;
use crate::names::Match;
use crate::part::{Chunk, Part};
use crate::target::position_of;
use crate::task::Sink;
use crate::text::{BYTE_ORDER_MARK, Documents, Records, Text};
use crate::values::{BarePoint, ValueParser};

const WHOLE_COLUMNS: &str =
    "this object seems to hold whole columns; give an object for each row, as pandas does with orient=\"records\"";

/// Returns whether the file has rows.
pub(crate) fn read(mut text: Text, part: &Arc<Part>, sink: &mut Sink<'_>) -> Result<bool> {
    let may_hold_columns = !part.target.is_keys() && !text.pending().trim_start().starts_with('[');
    let (mut splitter, mut rows, mut holds_columns) = (Documents::new(&text), 0_usize, false);
    while let Some(lines) = splitter.next_records(&mut text, part.target.task_rows)? {
        if rows == 0 && may_hold_columns {
            holds_columns = documents(&lines).next().is_some_and(|(_, first)| is_table_of_columns(&first, part));
        }
        // It matters only whether there are none, one or more.
        rows += documents(&lines).take(2).count();
        let part = Arc::clone(part);
        sink(Arc::new(move |conventions: &Conventions| convert(&lines, &part, conventions)))?;
    }
    if holds_columns && rows == 1 {
        let why = format!("{WHOLE_COLUMNS}, or if it is one row, put [ ] round it");
        return Err(Error::invalid(why).context(&part.name));
    }
    Ok(rows > 0)
}

/// Whether all members have one shape, and would be taken as text without complaint.
fn is_table_of_columns(document: &str, part: &Part) -> bool {
    let Ok(object) = Object::parse(document) else { return false };
    let mut shapes = object.values.iter().copied().map(shape);
    let Some(first) = shapes.next().flatten() else { return false };
    let is_text = |found: &Match| part.target.fields[found.field].ty == Type::Varchar;
    shapes.all(|other| other.as_ref() == Some(&first))
        && part.bind(&object.names).is_ok_and(|matches| matches.iter().all(is_text))
}

/// An object's names, or an array's length. None for other values.
fn shape(json: &str) -> Option<(Vec<Cow<'_, str>>, usize)> {
    match json.as_bytes().first()? {
        b'{' => Some((Object::parse(json).ok()?.names, 0)),
        b'[' => Some((Vec::new(), items(json).ok()?.len())),
        _ => None,
    }
}

/// The records that are not blank, each with its index among `lines`.
pub(crate) fn documents(lines: &Records) -> impl Iterator<Item = (usize, Cow<'_, str>)> {
    let documents = lines.iter().map(|record| record.cell(0).text.trim_start_matches(BYTE_ORDER_MARK).trim());
    let documents = documents.enumerate().filter(|(_, line)| !line.is_empty());
    documents.map(|(index, line)| (index, json_value::quote_special_floats(line)))
}

fn convert(lines: &Records, part: &Part, conventions: &Conventions) -> Result<Chunk> {
    let mut reader = JsonReader {
        part,
        parser: ValueParser::new(&part.target, conventions, BarePoint::LikelyDecimal),
        columns: vec![Vec::new(); part.target.fields.len()],
        gaps: Vec::new(),
        last_names: Vec::new(),
        last_matches: Vec::new(),
    };
    let mut line_indexes = Vec::with_capacity(lines.len());
    for (index, document) in documents(lines) {
        let added = reader.add_row(&document, line_indexes.len());
        added.map_err(|error| error.context(lines.location(Some(index))))?;
        line_indexes.push(index);
    }
    let rows = line_indexes.len();
    let seen = (0..reader.columns.len()).filter(|index| !reader.columns[*index].is_empty());
    let matches: Vec<Match> = seen.map(|field| Match { field, position: field }).collect();
    let location = |row: Option<usize>| lines.location(row.map(|row| line_indexes[row]));
    let mut chunk = part.chunk(&matches, rows, conventions, location, |field, index| {
        reader.fill_gap(index, rows)?;
        Ok(to_array(&std::mem::take(&mut reader.columns[index]), &field.ty)?)
    })?;
    chunk.blank += (lines.len() - rows) as u64;
    reader.gaps.sort_by_key(|(index, _)| *index);
    for gaps in reader.gaps.chunk_by(|left, right| left.0 == right.0) {
        let mut given = BooleanBufferBuilder::new(rows);
        given.append_n(rows, true);
        gaps.iter().flat_map(|(_, rows)| rows.clone()).for_each(|row| given.set_bit(row, false));
        chunk.given[gaps[0].0] = given.finish();
    }
    Ok(chunk)
}

/// Collects rows into columns. A row costs only as much as its own members, however wide the table is.
struct JsonReader<'a> {
    part: &'a Part,
    parser: ValueParser<'a>,
    /// Each field's values, up to the last row that had it.
    columns: Vec<Vec<Value>>,
    /// For the events of a merge: each run of rows that lacks a field, with that field's index.
    gaps: Vec<(usize, Range<usize>)>,
    /// Most lines have the names of the line before, which need not be matched again.
    last_names: Vec<String>,
    last_matches: Vec<Match>,
}

impl JsonReader<'_> {
    fn add_row(&mut self, document: &str, row: usize) -> Result<()> {
        let target = self.parser.target;
        if let ([key], true) = (&target.fields[..], target.is_keys() && !document.starts_with(['{', '['])) {
            let raw: &RawValue = serde_json::from_str(document).map_err(malformed)?;
            let value = self.value(raw.get(), key)?;
            self.columns[0].push(value);
            return Ok(());
        }
        let object = Object::parse_row(document)?;
        if row == 0 || object.names != self.last_names {
            self.last_matches = self.part.bind(&object.names)?;
            self.last_names = object.names.iter().map(|name| name.to_string()).collect();
        }
        let is_text = |found: &Match| target.fields[found.field].ty == Type::Varchar;
        if row == 0 && object.holds_columns() && self.last_matches.iter().all(is_text) {
            return Err(Error::invalid(WHOLE_COLUMNS));
        }
        for at in 0..self.last_matches.len() {
            let Match { field: index, position } = self.last_matches[at];
            let field = &target.fields[index];
            let value = self.value(object.values[position], field);
            let value = value.map_err(|error| error.context(format!("column \"{}\"", field.name)))?;
            self.fill_gap(index, row)?;
            self.columns[index].push(value);
        }
        Ok(())
    }

    /// Gives a field its value in the rows before `end` that lacked it.
    fn fill_gap(&mut self, index: usize, end: usize) -> Result<()> {
        let column = &mut self.columns[index];
        if column.len() < end && self.part.target.events.is_some() && !self.part.has_folder(index) {
            self.gaps.push((index, column.len()..end));
        }
        while column.len() < end {
            match self.part.absent_value(index, self.parser.conventions)? {
                Value::Null => column.resize(end, Value::Null),
                // A default such as `uuid()` differs from row to row.
                value => column.push(value),
            }
        }
        Ok(())
    }

    fn value(&self, json: &str, field: &Field) -> Result<Value> {
        let (ty, options) = (&field.ty, &self.parser.target.options);
        let bytes = |text: Cow<'_, str>| Value::Bytes(text.as_bytes().into());
        match (json.as_bytes().first(), ty) {
            (Some(b'n'), _) => Ok(Value::Null),
            (_, Type::Json) => json_value::extract(json).map(bytes),
            // As one text, a list of keys would match nothing.
            (Some(b'{' | b'['), Type::Varchar) if self.parser.target.is_keys() => Err(Error::invalid(format!(
                "'{}' is not one key; give an array of keys, or an object for each",
                excerpt(json)
            ))),
            (Some(b'{' | b'['), Type::Varchar) => Ok(bytes(json_value::unquote_special_floats(json))),
            (Some(b'"'), _) => {
                let text = string(json)?;
                let is_null = options.is_null(&text) || (text.is_empty() && !matches!(ty, Type::Varchar | Type::Blob));
                if is_null { Ok(Value::Null) } else { self.parser.value(&text, field) }
            }
            (Some(b'['), Type::List(element)) => {
                let items = items(json)?.into_iter().map(|item| self.value(item.get(), element));
                items.collect::<Result<_>>().map(Value::Nested)
            }
            (Some(b'{'), Type::Struct(members)) => self.structure(&Object::parse(json)?, field, members),
            (Some(b'{'), Type::Map { key, value }) => self.map(&Object::parse(json)?, key, value),
            (Some(b'{' | b'['), _) => Err(Error::invalid(format!("'{}' is not a valid {ty}", excerpt(json)))),
            _ if options.is_null(json) => Ok(Value::Null),
            _ => self.parser.literal(json, field),
        }
    }

    fn structure(&self, object: &Object<'_>, parent: &Field, fields: &[Field]) -> Result<Value> {
        let target = self.parser.target;
        let matches = target.bind_struct(parent.id, fields, &object.names)?;
        let values = fields.iter().enumerate().map(|(index, field)| match position_of(&matches, index) {
            Some(position) => self
                .value(object.values[position], field)
                .map_err(|error| error.context(format!("field \"{}\"", field.name))),
            None => target.defaults.value(field),
        });
        values.collect::<Result<_>>().map(Value::Nested)
    }

    fn map(&self, object: &Object<'_>, key: &Field, value: &Field) -> Result<Value> {
        let mut seen = foldhash::HashSet::default();
        if let Some(name) = object.names.iter().find(|name| !seen.insert(*name)) {
            return Err(Error::invalid(format!("the map has the key '{}' twice", excerpt(name))));
        }
        let entries = object
            .names
            .iter()
            .zip(&object.values)
            .map(|(name, json)| Ok(Value::Nested(vec![self.parser.value(name, key)?, self.value(json, value)?])));
        entries.collect::<Result<_>>().map(Value::Nested)
    }
}

/// An object's members in order, repeats included, with their values still as JSON.
pub(crate) struct Object<'a> {
    pub(crate) names: Vec<Cow<'a, str>>,
    pub(crate) values: Vec<&'a str>,
}

impl<'a> Object<'a> {
    pub(crate) fn parse(json: &'a str) -> Result<Self> {
        serde_json::from_str(json).map_err(malformed)
    }

    pub(crate) fn parse_row(json: &'a str) -> Result<Self> {
        if json.starts_with('[') {
            return Err(Error::invalid(
                "this row is a JSON array, which names no columns; give an object for each row",
            ));
        }
        Self::parse(json)
    }

    /// Whether it is what pandas writes by default: for each column, its values by row number.
    fn holds_columns(&self) -> bool {
        let starts_at_row_0 =
            |json: &&str| json.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with("\"0\""));
        self.values.iter().all(starts_at_row_0)
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
                let mut object = Object { names: Vec::new(), values: Vec::new() };
                while let Some((name, value)) = members.next_entry::<&RawValue, &RawValue>()? {
                    object.names.push(string(name.get()).map_err(serde::de::Error::custom)?);
                    object.values.push(value.get());
                }
                Ok(object)
            }
        }
        deserializer.deserialize_map(Members)
    }
}

pub(crate) fn items(array: &str) -> Result<Vec<&RawValue>> {
    serde_json::from_str(array).map_err(malformed)
}

/// The text of a well-formed JSON string.
pub(crate) fn string(json: &str) -> Result<Cow<'_, str>> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => Ok(plain.into()),
        _ => serde_json::from_str::<String>(json).map(Cow::Owned).map_err(malformed),
    }
}

fn malformed(error: serde_json::Error) -> Error {
    // Each row is parsed alone, so the parser counts lines from that row's first.
    let why = error.to_string().replace(" at line 1 column ", " at character ").replace(" at line ", " at its line ");
    Error::invalid(format!("{why}; each row is one whole object, in JSON Lines or in an array")).with_source(error)
}
