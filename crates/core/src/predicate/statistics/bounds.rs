//! A column's facts, in terms of sort keys.

use crate::predicate::keys::{INFINITY_KEY, KeyBounds, NAN_KEY, SortKey, has_byte_keys};
use crate::{ColumnFacts, Type, Value};

/// No more keys than this are checked one by one against the facts of one set of rows.
pub(super) const MOST_PROBES: usize = 256;

pub(super) const NAN: SortKey<'static> = SortKey::Integer(NAN_KEY as i128);

/// Bounds on a column's values other than NULL and NaN. Those of the wrong type, or in the wrong order, are ignored.
pub(super) fn key_bounds<'a>(facts: &'a ColumnFacts, ty: &Type) -> KeyBounds<'a> {
    let key_of = |bound: &'a Option<Value>| bound.as_ref().filter(|value| can_bound(value, ty)).map(SortKey::of);
    let (low, mut high) = match (key_of(&facts.min), key_of(&facts.max)) {
        (Some(low), Some(high)) if low > high => (None, None),
        bounds => bounds,
    };
    // The key of NaN lies above infinity's, and must stay outside the bounds.
    if high.is_none() && ty.is_float() {
        high = Some(SortKey::Integer(INFINITY_KEY.into()));
    }
    KeyBounds { low, high }
}

pub(super) fn can_bound(value: &Value, ty: &Type) -> bool {
    match value {
        Value::Integer(_) => !has_byte_keys(ty) && !ty.is_float() && *ty != Type::Interval,
        Value::Float(float) => ty.is_float() && !float.is_nan(),
        Value::Bytes(_) => has_byte_keys(ty),
        _ => false,
    }
}

/// Whether a value with this key can be among rows with these facts, as far as their bucket tells.
pub(super) fn fits_bucket(key: &SortKey<'_>, ty: &Type, facts: &ColumnFacts) -> bool {
    let Some(bucket) = facts.bucket else { return true };
    let index = key.to_value(ty).and_then(|value| bucket.function.index(&value, ty).ok());
    index.is_none_or(|index| index == bucket.index)
}
