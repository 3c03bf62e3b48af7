//! Many rows from SQLite, packed into one value.
//!
//! The driver copies every value and hands every row to another thread, which takes longer than the query does.
//! SQLite writes the same rows as JSON arrays in a fraction of that time.

use std::borrow::Cow;
use std::fmt;

use lakecull_core::{Error, Result};
use lakecull_sql::{Cell, Rows};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, SeqAccess, Visitor};

pub(crate) fn query(columns: &str, from: &str) -> String {
    format!("SELECT '[' || group_concat(json_array({columns})) || ']' FROM {from}")
}

/// The rows in the answer to a [`query`].
pub(crate) fn unpack(answer: &Rows) -> Result<Rows> {
    let text = answer.first().map(|row| row.optional_text(0)).transpose()?.flatten().unwrap_or("[]");
    (serde_json::Deserializer::from_str(text).deserialize_seq(RowsVisitor))
        .map_err(|error| Error::corrupt(format!("the catalog holds a value of the wrong kind: {error}")))
}

struct RowsVisitor;

impl<'de> Visitor<'de> for RowsVisitor {
    type Value = Rows;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut packed: A) -> Result<Rows, A::Error> {
        let (mut rows, mut values) = (Rows::default(), Vec::new());
        while packed.next_element_seed(RowVisitor(&mut values))?.is_some() {
            rows.push_each(values.iter().map(Packed::as_cell));
        }
        Ok(rows)
    }
}

/// Refills one buffer, since there is a row for every file.
struct RowVisitor<'v, 'de>(&'v mut Vec<Packed<'de>>);

impl<'de> DeserializeSeed<'de> for RowVisitor<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for RowVisitor<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut values: A) -> Result<(), A::Error> {
        self.0.clear();
        while let Some(value) = values.next_element()? {
            self.0.push(value);
        }
        Ok(())
    }
}

enum Packed<'a> {
    Null,
    Integer(i64),
    Text(Cow<'a, str>),
}

impl Packed<'_> {
    fn as_cell(&self) -> Cell<'_> {
        match self {
            Self::Null => Cell::Null,
            Self::Integer(number) => Cell::Integer(*number),
            Self::Text(text) => Cell::Bytes(text.as_bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for Packed<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PackedVisitor)
    }
}

struct PackedVisitor;

impl<'de> Visitor<'de> for PackedVisitor {
    type Value = Packed<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an integer, text or NULL")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(Packed::Null)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Packed::Integer(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        i64::try_from(number).map(Packed::Integer).map_err(E::custom)
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Packed::Text(text.into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Packed::Text(text.to_owned().into()))
    }
}
