//! The lines that the `duckdb` program prints: rows and errors as JSON, and a count after each statement.

use std::borrow::Cow;
use std::fmt;

use lakecull_sql::{Cell, ErrorClass, SqlError};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

pub(crate) enum Line {
    /// A row, which has been handed over, or nothing.
    Row,
    /// The statement succeeded. Only an INSERT, UPDATE or DELETE sets the number.
    Done {
        changed: u64,
    },
    Failure(SqlError),
    /// A warning, a syntax error, or the program's complaint about how it was started.
    Note(String),
}

impl Line {
    pub(crate) fn read(line: &[u8], sink: &mut dyn FnMut(&[Cell<'_>])) -> Self {
        let outcome = match line {
            [] => Ok(Self::Row),
            _ if line.starts_with(br#"{"exception_type":"#) => {
                serde_json::from_slice(line).map(|exception: Exception| Self::Failure(exception.classify()))
            }
            [b'{', ..] => hand_over(line, sink).map(|()| Self::Row),
            _ => {
                let text = String::from_utf8_lossy(line);
                let changed =
                    text.strip_prefix("changes:").and_then(|rest| rest.split_whitespace().next()?.parse().ok());
                Ok(changed.map_or_else(|| Self::Note(text.to_string()), |changed| Self::Done { changed }))
            }
        };
        outcome.unwrap_or_else(|error| {
            Self::Failure(SqlError::new(ErrorClass::Other, format!("DuckDB's answer cannot be read: {error}")))
        })
    }
}

fn hand_over(line: &[u8], sink: &mut dyn FnMut(&[Cell<'_>])) -> serde_json::Result<()> {
    let values = serde_json::Deserializer::from_slice(line).deserialize_map(Values)?;
    let texts = values.iter().map(|value| unquoted(value)).collect::<serde_json::Result<Vec<_>>>()?;
    let cells = values.iter().zip(&texts).map(|(value, text)| match *value {
        "null" => Cell::Null,
        "true" => Cell::Integer(1),
        "false" => Cell::Integer(0),
        _ => value.parse().map_or(Cell::Bytes(text.as_bytes()), Cell::Integer),
    });
    sink(&cells.collect::<Vec<_>>());
    Ok(())
}

fn unquoted(json: &str) -> serde_json::Result<Cow<'_, str>> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inside) if inside.contains('\\') => serde_json::from_str(json).map(Cow::Owned),
        inside => Ok(Cow::Borrowed(inside.unwrap_or(json))),
    }
}

/// Reads an object's values in order, as JSON text. A map would not do, since two columns can have one name.
struct Values;

impl<'de> Visitor<'de> for Values {
    type Value = Vec<&'de str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut row: A) -> Result<Self::Value, A::Error> {
        let mut values = Vec::with_capacity(16);
        while let Some((IgnoredAny, value)) = row.next_entry::<IgnoredAny, &RawValue>()? {
            values.push(value.get());
        }
        Ok(values)
    }
}

#[derive(Deserialize)]
struct Exception {
    exception_type: String,
    exception_message: String,
}

impl Exception {
    fn classify(self) -> SqlError {
        // Later lines guess at a name that was meant, or quote the statement.
        let message = self.exception_message.lines().next().unwrap_or_default();
        let class = match self.exception_type.as_str() {
            "Catalog" if message.contains("does not exist") => ErrorClass::Missing,
            "Binder" if message.contains("not found") => ErrorClass::Missing,
            "Catalog" if message.contains("already exists") => ErrorClass::Duplicate,
            "Constraint" if message.to_lowercase().contains("duplicate key") => ErrorClass::Duplicate,
            _ if message.contains("not a valid DuckDB database") => ErrorClass::Foreign,
            // After these the program refuses every statement.
            "FATAL" | "INTERNAL" => ErrorClass::Lost,
            _ => ErrorClass::Other,
        };
        SqlError::new(class, format!("DuckDB: {message}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_keeps_its_order_its_twin_columns_and_its_text() {
        let line = br#"{"b":9223372036854775807,"b":"7","a":null,"a":"null","t":true,"s":"a\u0000\n\"","e":""}"#;
        let mut rows = 0;
        Line::read(line, &mut |cells| {
            let [seven, null, escaped, empty] = ["7", "null", "a\0\n\"", ""].map(|text| Cell::Bytes(text.as_bytes()));
            assert_eq!(cells, [Cell::Integer(i64::MAX), seven, Cell::Null, null, Cell::Integer(1), escaped, empty]);
            rows += 1;
        });
        assert_eq!(rows, 1);
    }

    #[test]
    fn a_row_that_cannot_be_read_fails_its_statement() {
        assert!(matches!(Line::read(br#"{"x":NaN}"#, &mut |_| ()), Line::Failure(_)));
    }
}
