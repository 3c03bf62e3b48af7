//! Single values: their order, their text, their Arrow form and the conversions between types.
#![allow(unused_variables, clippy::todo)]

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::Field as ArrowField;

use crate::{Result, Type};

/// One value. Its column's [`Type`] says what it means.
///
/// `==` is identity: NaN equals itself and the two zeros differ. SQL's view is [`compare`](Self::compare).
#[derive(Clone, Debug)]
pub enum Value {
    /// NULL, of any type.
    Null,
    /// A boolean (0 or 1), integer, unscaled decimal, date, time or timestamp, in the type's own unit.
    Integer(i128),
    /// A float of either width. Widening is exact.
    Float(f64),
    /// The bytes of a string, blob or UUID. As a truncated bound, a string need not be valid UTF-8.
    Bytes(Box<[u8]>),
    /// An interval.
    Interval {
        /// Whole months.
        months: i32,
        /// Whole days.
        days: i32,
        /// The rest.
        micros: i64,
    },
    /// A list's elements, a struct's fields in order, or a map's entries, each a nested key and value.
    Nested(Vec<Value>),
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Integer(left), Self::Integer(right)) => left == right,
            (Self::Float(left), Self::Float(right)) => {
                left.to_bits() == right.to_bits() || (left.is_nan() && right.is_nan())
            }
            (Self::Bytes(left), Self::Bytes(right)) => left == right,
            (Self::Interval { months, days, micros }, Self::Interval { months: m, days: d, micros: u }) => {
                (months, days, micros) == (m, d, u)
            }
            (Self::Nested(left), Self::Nested(right)) => left == right,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Value {
    /// Whether this is NULL.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether this is NaN.
    pub fn is_nan(&self) -> bool {
        matches!(self, Self::Float(value) if value.is_nan())
    }

    /// Whether this can be a bound: an integer, bytes, or a float other than NaN.
    pub fn is_ordinary(&self) -> bool {
        matches!(self, Self::Integer(_) | Self::Float(_) | Self::Bytes(_)) && !self.is_nan()
    }

    /// SQL's order for two scalars of one type: NaN equals NaN and exceeds every number, `-0.0` equals `0.0`, strings
    /// go by bytes, and a month is 30 days. None for NULL and nested values.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        todo!()
    }

    /// Reads DuckDB's text for a value of this type, nested ones included. Never NULL at the top level.
    ///
    /// Text that the type cannot hold exactly is an error, except that a float takes the nearest value of its width.
    /// An instant without an offset is read in `zone`.
    pub fn parse(text: &str, ty: &Type, zone: Zone) -> Result<Self> {
        todo!()
    }

    /// DuckDB's text for the value, which [`parse`](Self::parse) reads back. Instants are shown in UTC.
    pub fn to_text(&self, ty: &Type) -> Result<String> {
        todo!()
    }

    /// What a value stored as `from` reads as once its column has become `to`. Struct fields are matched by id.
    pub fn evolve(&self, from: &Type, to: &Type, zone: Zone) -> Result<Self> {
        todo!()
    }

    /// One row of an array in a type's [Arrow form](Type::to_arrow).
    pub fn from_array(array: &dyn Array, row: usize) -> Result<Self> {
        todo!()
    }
}

/// These values in the type's [Arrow form](Type::to_arrow).
pub fn to_array(values: &[Value], ty: &Type) -> Result<ArrayRef> {
    todo!()
}

/// One value, `rows` times, in the type's [Arrow form](Type::to_arrow).
pub fn repeat(value: &Value, ty: &Type, rows: usize) -> Result<ArrayRef> {
    todo!()
}

/// [`Value::evolve`] for a scalar column as a file holds it, in any Arrow layout. The result has `to`'s Arrow form.
pub fn evolve_array(array: &ArrayRef, to: &Type, zone: Zone) -> Result<ArrayRef> {
    todo!()
}

/// The type that holds an Arrow field's values. Nested fields get the id 0.
pub fn type_of(field: &ArrowField) -> Result<Type> {
    todo!()
}

/// A time zone: an IANA name or a fixed offset. It parses from `Europe/Zurich`, `UTC` or `+05:30`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zone(());

impl Zone {
    /// The default.
    pub const UTC: Self = Self(());

    /// The instant of a wall-clock time, both in microseconds since 1970. Gaps and repeats resolve as in DuckDB.
    pub fn to_instant(self, wall_clock: i64) -> Result<i64> {
        todo!()
    }

    /// The wall-clock time of an instant, both in microseconds since 1970.
    pub fn to_wall_clock(self, instant: i64) -> Result<i64> {
        todo!()
    }
}

impl std::str::FromStr for Zone {
    type Err = crate::Error;

    fn from_str(text: &str) -> Result<Self> {
        todo!()
    }
}

impl std::fmt::Display for Zone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        todo!()
    }
}
