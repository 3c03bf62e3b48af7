//! The [`Value`] type and its order.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::calendar;

/// One value. Its column's [`Type`](crate::Type) says what it means.
///
/// `==` is identity: NaN equals itself and the two zeros differ. SQL's view is [`compare`](Self::compare).
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// go by bytes, and intervals carry 24 hours into a day and 30 days into a month. None for NULL and nested values.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        Some(match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => left.cmp(right),
            (Self::Float(left), Self::Float(right)) => {
                left.partial_cmp(right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
            }
            (Self::Bytes(left), Self::Bytes(right)) => left.cmp(right),
            (&Self::Interval { months, days, micros }, &Self::Interval { months: m, days: d, micros: u }) => {
                interval_sort_key(months, days, micros).cmp(&interval_sort_key(m, d, u))
            }
            _ => return None,
        })
    }
}

/// What DuckDB orders and equates intervals by. It carries towards zero and never borrows, so `1 month -1 day` is
/// greater than `29 days`.
pub(crate) fn interval_sort_key(months: i32, days: i32, micros: i64) -> (i64, i64, i64) {
    let days = i64::from(days) + micros / calendar::MICROS_PER_DAY;
    (i64::from(months) + days / 30, days % 30, micros % calendar::MICROS_PER_DAY)
}
