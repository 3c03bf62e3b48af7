//! DuckDB's text for a value, both ways.

use std::borrow::Cow;

use super::nested::Syntax;
use super::{Value, Zone, binary, interval, nested, number, temporal};
use crate::{Error, Result, Type};

/// Why text is not a value of some type: the end of a sentence that names both.
pub(super) type Why = Cow<'static, str>;

pub(super) const OUT_OF_RANGE: Why = Cow::Borrowed("it is out of the type's range");

impl Value {
    /// Reads DuckDB's text for a value of this type, nested ones included. Never NULL at the top level.
    ///
    /// Text that the type cannot hold exactly is an error, except that a float takes the nearest value of its width.
    /// An instant without an offset is read in `zone`. JSON is taken as it is, since a bound may be cut short.
    pub fn parse(text: &str, ty: &Type, zone: Zone) -> Result<Self> {
        if let Type::Opaque(_) = ty {
            return Err(Error::unsupported(format!("values of type {ty} cannot be read exactly")));
        }
        let parsed =
            if ty.is_nested() { nested::parse(text, ty, zone, Syntax::Display) } else { parse_scalar(text, ty, zone) };
        parsed.map_err(|why| Error::invalid(complaint(text, ty, &why)))
    }

    /// Reads a struct as DuckLake keeps one in an inlined row: `{'a': 'it''s', 'b': CAST('2024-01-02' AS DATE)}`.
    ///
    /// Its names and scalar fields are SQL literals, and so are those of structs directly inside it. Lists and maps,
    /// with all they hold, are as in [`parse`](Self::parse), and so is a value of any other type.
    pub fn parse_sql_struct(text: &str, ty: &Type, zone: Zone) -> Result<Self> {
        match ty {
            Type::Struct(_) => {
                nested::parse(text, ty, zone, Syntax::Sql).map_err(|why| Error::invalid(complaint(text, ty, &why)))
            }
            _ => Self::parse(text, ty, zone),
        }
    }

    /// DuckDB's text for the value, which [`parse`](Self::parse) reads back. Instants are shown in UTC.
    pub fn to_text(&self, ty: &Type) -> Result<String> {
        Ok(match (self, ty) {
            (Self::Null, _) => "NULL".to_owned(),
            (Self::Integer(0), Type::Boolean) => "false".to_owned(),
            (Self::Integer(1), Type::Boolean) => "true".to_owned(),
            (Self::Integer(value), _) => match number::exact(ty) {
                Some(exact) => number::show_exact(*value, &exact),
                None => temporal::show(*value, ty).ok_or_else(|| mismatch(self, ty))?,
            },
            (Self::Float(value), Type::Float32 | Type::Float64) => number::show_float(*value, ty),
            (Self::Bytes(bytes), Type::Varchar | Type::Json) => utf8(bytes)?.to_owned(),
            (Self::Bytes(bytes), Type::Blob | Type::Fixed(_)) => binary::show_blob(bytes),
            (Self::Bytes(bytes), Type::Uuid) => {
                uuid::Uuid::from_slice(bytes).map_err(|_| mismatch(self, ty))?.to_string()
            }
            (Self::Interval { months, days, micros }, Type::Interval) => interval::show(*months, *days, *micros),
            (Self::Nested(items), _) => nested::show(items, ty)?,
            _ => return Err(mismatch(self, ty)),
        })
    }
}

pub(super) fn parse_scalar(text: &str, ty: &Type, zone: Zone) -> Result<Value, Why> {
    let trimmed = text.trim_ascii();
    match ty {
        Type::Varchar | Type::Json => Ok(Value::Bytes(text.as_bytes().into())),
        Type::Blob => binary::parse_blob(text).map(Value::Bytes),
        Type::Fixed(width) => binary::parse_fixed(text, *width).map(Value::Bytes),
        Type::Uuid => binary::parse_uuid(trimmed).map(Value::Bytes),
        Type::Boolean => number::parse_boolean(trimmed).map(|value| Value::Integer(value.into())),
        Type::Float32 | Type::Float64 => number::parse_float(trimmed, ty).map(Value::Float),
        Type::Date | Type::Timestamp(_) | Type::TimestampTz(_) => {
            temporal::parse_moment(trimmed, ty, zone).map(Value::Integer)
        }
        Type::Time(_) | Type::TimeTz => temporal::parse_time(trimmed, ty).map(Value::Integer),
        Type::Interval => interval::parse(trimmed),
        _ => {
            let exact = number::exact(ty).ok_or("values of that type cannot be read exactly")?;
            number::parse_exact(trimmed, &exact).map(Value::Integer)
        }
    }
}

pub(super) fn complaint(text: &str, ty: &Type, why: &str) -> String {
    format!("'{}' is not a valid {ty}: {why}", excerpt(text))
}

/// Enough of a text to recognise it by, on one line.
pub fn excerpt(text: &str) -> String {
    const SHOWN: usize = 80;
    let mut shown = String::new();
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == SHOWN => return shown + "…",
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes)
        .map_err(|_| Error::invalid(format!("the string '{}' is not valid UTF-8", excerpt(&binary::show_blob(bytes)))))
}

pub(crate) fn mismatch(value: &Value, ty: &Type) -> Error {
    Error::invalid(format!("{} is not a value of type {ty}", excerpt(&format!("{value:?}"))))
}
