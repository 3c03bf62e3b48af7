//! Expected texts and values are those of DuckDB 1.5.5, except where a test says otherwise.

mod evolve;
mod fuzz;
mod properties;
pub(crate) mod random;
mod text;

use arrow::datatypes::TimeUnit;

use crate::{Field, FieldId, Type, Value, Zone};

pub(crate) const TIME: Type = Type::Time(TimeUnit::Microsecond);
pub(crate) const TIME_NS: Type = Type::Time(TimeUnit::Nanosecond);
pub(crate) const TIMESTAMP: Type = Type::Timestamp(TimeUnit::Microsecond);
pub(crate) const TIMESTAMP_S: Type = Type::Timestamp(TimeUnit::Second);
pub(crate) const TIMESTAMP_MS: Type = Type::Timestamp(TimeUnit::Millisecond);
pub(crate) const TIMESTAMP_NS: Type = Type::Timestamp(TimeUnit::Nanosecond);
pub(crate) const TIMESTAMPTZ: Type = Type::TimestampTz(TimeUnit::Microsecond);

pub(crate) fn decimal(precision: u8, scale: u8) -> Type {
    Type::Decimal { precision, scale }
}

pub(crate) fn list(element: Type) -> Type {
    Type::List(Box::new(Field::new(FieldId(0), "element", element)))
}

pub(crate) fn map(key: Type, value: Type) -> Type {
    let field = |name, ty| Box::new(Field::new(FieldId(0), name, ty));
    Type::Map { key: field("key", key), value: field("value", value) }
}

pub(crate) fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Type)>) -> Type {
    Type::Struct(fields.into_iter().map(|(name, ty)| Field::new(FieldId(0), name, ty)).collect())
}

pub(crate) fn zone(name: &str) -> Zone {
    name.parse().unwrap()
}

#[track_caller]
pub(crate) fn value(text: &str, ty: &Type) -> Value {
    if text == "NULL" { Value::Null } else { Value::parse(text, ty, Zone::UTC).unwrap() }
}

pub(crate) fn string(text: &str) -> Value {
    Value::Bytes(text.as_bytes().into())
}
