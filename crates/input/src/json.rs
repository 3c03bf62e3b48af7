//! JSON Lines as input. Numbers are read from their digits, and never pass through a float.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use lakecull_core::value::excerpt;
use lakecull_core::value::to_array;
use lakecull_core::{Error, Field, Result, Type, Value};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::defaults;
use super::source::Sink;
use super::target::{Chunk, Misfit, Target};
use super::text::{Records, Spelling, Splitter, Text};

pub(crate) const SPECIAL_FLOATS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Whether text of unknown format is JSON. A key such as `{a0eebc99-…}` is not.
pub(crate) fn is_json(head: &str) -> bool {
    let head = head.trim_start();
    let head = head.strip_prefix('[').unwrap_or(head).trim_start();
    head.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with(['"', '}']))
}

pub(crate) fn read(mut text: Text, target: &Arc<Target>, sink: &mut Sink<'_>) -> Result<()> {
    let mut splitter = Splitter::new(None);
    while let Some(lines) = splitter.next_job(&mut text)? {
        let target = Arc::clone(target);
        sink(Box::new(move || convert(&lines, &target)))?;
    }
    Ok(())
}

/// The lines that are not blank, each with its index among `lines`.
pub(crate) fn documents(lines: &Records) -> impl Iterator<Item = (usize, Cow<'_, str>)> {
    let documents = lines.iter().map(|record| record.cell(0).text.trim()).enumerate();
    documents.filter(|(_, line)| !line.is_empty()).map(|(index, line)| (index, quote_special_floats(line)))
}

/// DuckDB and Python write NaN and the infinities as bare words, which JSON does not allow.
fn quote_special_floats(line: &str) -> Cow<'_, str> {
    if !line.contains("NaN") && !line.contains("Infinity") {
        return line.into();
    }
    let (mut quoted, mut rest, mut in_string, mut is_escaped) = (String::new(), line, false, false);
    while let Some(letter) = rest.chars().next() {
        if let Some(word) = SPECIAL_FLOATS.iter().find(|word| !in_string && rest.starts_with(**word)) {
            quoted.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        in_string ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        quoted.push(letter);
        rest = &rest[letter.len_utf8()..];
    }
    quoted.into()
}

fn convert(lines: &Records, target: &Target) -> Result<Chunk> {
    let reader = JsonReader { target, spelling: Spelling::new(target, false) };
    let mut columns = vec![Vec::with_capacity(lines.len()); target.fields.len()];
    let mut indexes = Vec::with_capacity(lines.len());
    for (index, document) in documents(lines) {
        let row = reader.row(&document).map_err(|error| error.context(lines.place(Some(index))))?;
        columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        indexes.push(index);
    }
    let positions: Vec<_> = (0..columns.len()).map(Some).collect();
    let place = |row: Option<usize>| lines.place(row.map(|row| indexes[row]));
    let mut chunk = target.chunk(&positions, indexes.len(), place, |field, position| {
        to_array(&columns[position], &field.ty).map_err(Misfit::from)
    })?;
    chunk.blank += (lines.len() - indexes.len()) as u64;
    Ok(chunk)
}

struct JsonReader<'a> {
    target: &'a Target,
    spelling: Spelling<'a>,
}

impl JsonReader<'_> {
    fn row(&self, document: &str) -> Result<Vec<Value>> {
        if let ([key], true) = (&self.target.fields[..], self.target.is_keys() && !document.starts_with(['{', '['])) {
            let raw: &RawValue = serde_json::from_str(document).map_err(malformed)?;
            return Ok(vec![self.value(raw.get(), &key.ty)?]);
        }
        let object = Object::parse_line(document)?;
        self.fields(&self.target.fields, self.target.bind(&object.names)?, &object, "column")
    }

    fn fields(
        &self,
        fields: &[Field],
        positions: Vec<Option<usize>>,
        object: &Object<'_>,
        noun: &str,
    ) -> Result<Vec<Value>> {
        let values = fields.iter().zip(positions).map(|(field, position)| match position {
            Some(position) => self
                .value(object.values[position], &field.ty)
                .map_err(|error| error.context(format!("{noun} \"{}\"", field.name))),
            None => defaults::value(field, self.target.clock),
        });
        values.collect()
    }

    fn value(&self, json: &str, ty: &Type) -> Result<Value> {
        match (json.as_bytes().first(), ty) {
            (Some(b'n'), _) => Ok(Value::Null),
            (_, Type::Json) | (Some(b'{' | b'['), Type::Varchar) => Ok(Value::Bytes(json.as_bytes().into())),
            (Some(b'"'), _) => {
                let text = string(json)?;
                let is_null = self.target.options.is_null(&text)
                    || (text.is_empty() && !matches!(ty, Type::Varchar | Type::Blob));
                if is_null { Ok(Value::Null) } else { self.spelling.value(&text, ty) }
            }
            (Some(b'['), Type::List(element)) => {
                let items = items(json)?.into_iter().map(|item| self.value(item.get(), &element.ty));
                items.collect::<Result<_>>().map(Value::Nested)
            }
            (Some(b'{'), Type::Struct(fields)) => {
                let object = Object::parse(json)?;
                self.fields(fields, self.target.bind_fields(fields, &object.names)?, &object, "field")
                    .map(Value::Nested)
            }
            (Some(b'{'), Type::Map { key, value }) => {
                let object = Object::parse(json)?;
                let mut seen = foldhash::HashSet::default();
                if let Some(name) = object.names.iter().find(|name| !seen.insert(*name)) {
                    return Err(Error::invalid(format!("the map has the key '{}' twice", excerpt(name))));
                }
                let entries = object.names.iter().zip(object.values).map(|(name, json)| {
                    Ok(Value::Nested(vec![self.spelling.value(name, &key.ty)?, self.value(json, &value.ty)?]))
                });
                entries.collect::<Result<_>>().map(Value::Nested)
            }
            (Some(b'{' | b'['), _) => Err(Error::invalid(format!("'{}' is not a valid {ty}", excerpt(json)))),
            _ => self.spelling.literal(json, ty),
        }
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

    pub(crate) fn parse_line(line: &'a str) -> Result<Self> {
        if line.starts_with('[') {
            return Err(Error::invalid("this is a JSON array, not one object per line; jq -c '.[]' converts it"));
        }
        Self::parse(line)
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
    // Each line is parsed alone, so the parser's own line number is always 1.
    let why = error.to_string().replace(" at line 1 column ", " at character ");
    Error::invalid(format!("{why}; JSON Lines has one whole JSON object on each line")).with_source(error)
}
