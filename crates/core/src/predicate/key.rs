//! One form for every scalar, in which plain order is SQL's order.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{ColumnFacts, Type, Value};

const INFINITY_KEY: i64 = f64::INFINITY.to_bits().cast_signed();
pub(super) const NAN_KEY: i64 = INFINITY_KEY + 1;

/// A scalar's place in the order of its type. Floats and intervals are integers here.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Key<'a> {
    Null,
    Integer(i128),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Key<'a> {
    pub(super) fn of(value: &'a Value) -> Self {
        match value {
            Value::Null | Value::Nested(_) => Self::Null,
            Value::Integer(integer) => Self::Integer(*integer),
            Value::Float(float) => Self::Integer(float_key(*float).into()),
            Value::Bytes(bytes) => Self::bytes(bytes),
            Value::Interval { months, days, micros } => Self::Integer(interval_key(*months, *days, *micros)),
        }
    }

    pub(super) fn bytes(bytes: &'a [u8]) -> Self {
        Self::Bytes(Cow::Borrowed(bytes))
    }

    /// The one value of the type that has this key. Floats and intervals can have several.
    pub(super) fn to_value(&self, ty: &Type) -> Option<Value> {
        match self {
            Self::Null => None,
            Self::Integer(_) if ty.is_float() || *ty == Type::Interval => None,
            Self::Integer(integer) => Some(Value::Integer(*integer)),
            Self::Bytes(bytes) => Some(Value::Bytes((**bytes).into())),
        }
    }

    pub(super) fn into_owned(self) -> Key<'static> {
        match self {
            Self::Null => Key::Null,
            Self::Integer(integer) => Key::Integer(integer),
            Self::Bytes(bytes) => Key::Bytes(Cow::Owned(bytes.into_owned())),
        }
    }

    /// The least key that is greater.
    pub(super) fn next(&self) -> Key<'static> {
        match self {
            Self::Null => Key::Null,
            Self::Integer(integer) => Key::Integer(integer.saturating_add(1)),
            Self::Bytes(bytes) => Key::Bytes(Cow::Owned([bytes, &[0][..]].concat())),
        }
    }

    /// How many keys there are from this one up to but not including `end`, if that is finite and easily known.
    pub(super) fn count_until(&self, end: &Key<'_>) -> Option<u128> {
        match (self, end) {
            (Self::Integer(start), Key::Integer(end)) => Some(end.abs_diff(*start)),
            (Self::Bytes(start), Key::Bytes(end)) => (end.strip_suffix(&[0]) == Some(start)).then_some(1),
            _ => None,
        }
    }

    pub(super) fn as_integer(&self) -> Option<i128> {
        if let Self::Integer(integer) = self { Some(*integer) } else { None }
    }

    pub(super) fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

/// Both zeros have one key, and every NaN has the one after infinity's.
#[inline]
pub(super) fn float_key(value: f64) -> i64 {
    let bits = value.to_bits().cast_signed();
    let magnitude = bits & i64::MAX;
    let signed = if bits < 0 { -magnitude } else { magnitude };
    if value.is_nan() { NAN_KEY } else { signed }
}

pub(super) fn float_of_key(key: i128) -> f64 {
    let magnitude = u64::try_from(key.unsigned_abs()).map_or(f64::NAN, f64::from_bits);
    if key < 0 { -magnitude } else { magnitude }
}

pub(super) fn interval_key(months: i32, days: i32, micros: i64) -> i128 {
    let (months, days, micros) = crate::value::interval_sort_key(months, days, micros);
    // The days are within 30 of zero and the microseconds within a day, so neither spills into the part above.
    (i128::from(months) << 64) + (i128::from(days) << 40) + i128::from(micros)
}

pub(super) fn has_byte_keys(ty: &Type) -> bool {
    matches!(ty, Type::Varchar | Type::Json | Type::Blob | Type::Fixed(_) | Type::Uuid)
}

/// The integer keys that the type's storage can hold, whatever its declared precision.
pub(super) fn limits(ty: &Type) -> Option<RangeInclusive<i128>> {
    let signed = |bits: u32| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1;
    let unsigned = |bits: u32| 0..=(1 << bits) - 1;
    Some(match ty {
        Type::Boolean => unsigned(1),
        Type::Int8 => signed(8),
        Type::Int16 => signed(16),
        Type::Int32 | Type::Date => signed(32),
        Type::Int64 | Type::Time(_) | Type::TimeTz | Type::Timestamp(_) | Type::TimestampTz(_) => signed(64),
        Type::UInt8 => unsigned(8),
        Type::UInt16 => unsigned(16),
        Type::UInt32 => unsigned(32),
        Type::UInt64 => unsigned(64),
        Type::Float32 | Type::Float64 => (-INFINITY_KEY).into()..=NAN_KEY.into(),
        _ => return None,
    })
}

/// Inclusive bounds on the keys of a column's ordinary values. None is unbounded.
#[derive(Clone, Debug)]
pub(super) struct Extent<'a> {
    pub(super) low: Option<Key<'a>>,
    pub(super) high: Option<Key<'a>>,
}

impl<'a> Extent<'a> {
    /// Bounds of another type than the column's, or in the wrong order, are ignored.
    pub(super) fn of(facts: &'a ColumnFacts, ty: &Type) -> Self {
        let bound = |value: &'a Option<Value>| {
            let believable = |value: &&Value| match value {
                Value::Integer(_) => !has_byte_keys(ty) && !ty.is_float() && *ty != Type::Interval,
                Value::Float(float) => ty.is_float() && !float.is_nan(),
                Value::Bytes(_) => has_byte_keys(ty),
                _ => false,
            };
            value.as_ref().filter(believable).map(Key::of)
        };
        let (low, high) = match (bound(&facts.min), bound(&facts.max)) {
            (Some(low), Some(high)) if low > high => (None, None),
            bounds => bounds,
        };
        Self { low, high: high.or_else(|| ty.is_float().then_some(Key::Integer(INFINITY_KEY.into()))) }
    }

    pub(super) fn contains(&self, key: &Key<'_>) -> bool {
        self.low.as_ref().is_none_or(|low| low <= key) && self.high.as_ref().is_none_or(|high| key <= high)
    }

    /// How many keys it holds, if that is finite.
    pub(super) fn count(&self) -> Option<u128> {
        match (self.low.as_ref()?, self.high.as_ref()?) {
            (Key::Integer(low), Key::Integer(high)) => high.abs_diff(*low).checked_add(1),
            (low, high) => (low == high).then_some(1),
        }
    }
}

/// Whether a value with this key can be among rows with these facts, as far as their bucket tells.
pub(super) fn fits_bucket(key: &Key<'_>, ty: &Type, facts: &ColumnFacts) -> bool {
    let Some(bucket) = facts.bucket else { return true };
    let index = key.to_value(ty).and_then(|value| bucket.function.index(&value, ty).ok());
    index.is_none_or(|index| index == bucket.index)
}
