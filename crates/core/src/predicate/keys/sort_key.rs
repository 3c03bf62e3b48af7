//! One form for every scalar, in which plain order is SQL's order.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::value::numeric::integer_range;
use crate::{Type, Value};

pub(crate) const INFINITY_KEY: i64 = f64::INFINITY.to_bits().cast_signed();
pub(crate) const NAN_KEY: i64 = INFINITY_KEY + 1;

/// A scalar as an integer or as bytes, such that two values of one type compare as their keys do.
///
/// Floats and intervals become integers: see [`float_key`] and [`interval_key`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum SortKey<'a> {
    Null,
    Integer(i128),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> SortKey<'a> {
    pub(crate) fn of(value: &'a Value) -> Self {
        match value {
            Value::Null | Value::Nested(_) => Self::Null,
            Value::Integer(integer) => Self::Integer(*integer),
            Value::Float(float) => Self::Integer(float_key(*float).into()),
            Value::Bytes(bytes) => Self::bytes(bytes),
            Value::Interval { months, days, micros } => Self::Integer(interval_key(*months, *days, *micros)),
        }
    }

    pub(crate) fn bytes(bytes: &'a [u8]) -> Self {
        Self::Bytes(Cow::Borrowed(bytes))
    }

    /// The value of the type that has this key. None for NULL, and for floats and intervals, where several share a key.
    pub(crate) fn to_value(&self, ty: &Type) -> Option<Value> {
        match self {
            Self::Null => None,
            Self::Integer(_) if ty.is_float() || *ty == Type::Interval => None,
            Self::Integer(integer) => Some(Value::Integer(*integer)),
            Self::Bytes(bytes) => Some(Value::Bytes((**bytes).into())),
        }
    }

    pub(crate) fn into_owned(self) -> SortKey<'static> {
        match self {
            Self::Null => SortKey::Null,
            Self::Integer(integer) => SortKey::Integer(integer),
            Self::Bytes(bytes) => SortKey::Bytes(Cow::Owned(bytes.into_owned())),
        }
    }

    /// The least key that is greater.
    pub(crate) fn next(&self) -> SortKey<'static> {
        match self {
            Self::Null => SortKey::Null,
            Self::Integer(integer) => SortKey::Integer(integer.saturating_add(1)),
            Self::Bytes(bytes) => SortKey::Bytes(Cow::Owned([bytes, &[0][..]].concat())),
        }
    }

    /// How many keys there are from this one up to but not including `end`, if that is finite and easily known.
    pub(crate) fn count_until(&self, end: &SortKey<'_>) -> Option<u128> {
        match (self, end) {
            (Self::Integer(start), SortKey::Integer(end)) => Some(end.abs_diff(*start)),
            (Self::Bytes(start), SortKey::Bytes(end)) => (end.strip_suffix(&[0]) == Some(start)).then_some(1),
            _ => None,
        }
    }

    pub(crate) fn as_integer(&self) -> Option<i128> {
        if let Self::Integer(integer) = self { Some(*integer) } else { None }
    }

    pub(crate) fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

/// The integer that sorts as the float does in SQL. Both zeros have one key, and NaN has the one after infinity's.
#[inline]
pub(crate) fn float_key(value: f64) -> i64 {
    let bits = value.to_bits().cast_signed();
    let magnitude = bits & i64::MAX;
    let signed = if bits < 0 { magnitude.wrapping_neg() } else { magnitude };
    if value.is_nan() { NAN_KEY } else { signed }
}

/// The inverse of [`float_key`].
pub(crate) fn float_of_key(key: i128) -> f64 {
    let magnitude = u64::try_from(key.unsigned_abs()).map_or(f64::NAN, f64::from_bits);
    if key < 0 { -magnitude } else { magnitude }
}

/// The integer that sorts as the interval does in DuckDB.
pub(crate) fn interval_key(months: i32, days: i32, micros: i64) -> i128 {
    let (months, days, micros) = crate::value::interval_sort_key(months, days, micros);
    // The days are within 30 of zero and the microseconds within a day, so neither spills into the part above.
    (i128::from(months) << 64) + (i128::from(days) << 40) + i128::from(micros)
}

pub(crate) fn has_byte_keys(ty: &Type) -> bool {
    matches!(ty, Type::Varchar | Type::Json | Type::Blob | Type::Fixed(_) | Type::Uuid)
}

/// The integer keys that a column of this type can hold. None if they are unbounded, or are not integers.
pub(crate) fn key_range(ty: &Type) -> Option<RangeInclusive<i128>> {
    match ty {
        Type::Float32 | Type::Float64 => Some((-INFINITY_KEY).into()..=NAN_KEY.into()),
        // A file may hold more than these types declare.
        Type::Time(_) | Type::TimeTz => integer_range(&Type::Int64),
        Type::Decimal { .. } => None,
        _ => integer_range(ty),
    }
}

/// Inclusive bounds on the keys of a column's ordinary values. None is unbounded.
#[derive(Clone, Debug)]
pub(crate) struct KeyBounds<'a> {
    pub(crate) low: Option<SortKey<'a>>,
    pub(crate) high: Option<SortKey<'a>>,
}

impl KeyBounds<'_> {
    pub(crate) fn contains(&self, key: &SortKey<'_>) -> bool {
        self.low.as_ref().is_none_or(|low| low <= key) && self.high.as_ref().is_none_or(|high| key <= high)
    }

    /// How many keys it holds, if that is finite.
    pub(crate) fn count(&self) -> Option<u128> {
        match (self.low.as_ref()?, self.high.as_ref()?) {
            (SortKey::Integer(low), SortKey::Integer(high)) => high.abs_diff(*low).checked_add(1),
            (low, high) => (low == high).then_some(1),
        }
    }
}
