//! The 128-bit integers, which travel as their decimal digits since Arrow and Parquet have no such type.

use super::evolve::ToFloat;
use super::message::mismatch;
use super::numeric::scale_of;
use super::repr::Value;
use crate::{Carried, Result, Type};

const TWO_TO_THE_64: f64 = 18_446_744_073_709_551_616.0;

/// The value of these digits. None if they are no number of the type.
pub(super) fn parse(text: &str, is_signed: bool) -> Option<Value> {
    let digits =
        if is_signed { text.parse::<i128>().ok()?.to_string() } else { text.parse::<u128>().ok()?.to_string() };
    Some(Value::Bytes(digits.as_bytes().into()))
}

/// Whether values stored as `from` become `to` by [`evolve`].
pub(super) fn converts(from: &Type, to: &Type) -> bool {
    let is_wide = |ty: &Type| matches!(ty.carried(), Some(Carried::WideInteger { .. }));
    // DuckDB's files hold these integers as doubles, and ours as text.
    let is_stored_wide = is_wide(from) || *from == Type::Varchar;
    match is_wide(to) {
        true => is_stored_wide || matches!(from, Type::Float64 | Type::Boolean) || scale_of(from) == Some(0),
        false => is_stored_wide && to.is_float(),
    }
}

/// The number that DuckDB reads.
pub(super) fn evolve(value: &Value, from: &Type, to: &Type) -> Result<Value> {
    let digits = match value {
        Value::Null => return Ok(Value::Null),
        Value::Integer(integer) => integer.to_string(),
        // Adding zero takes the sign off -0.
        Value::Float(float) if float.is_finite() => format!("{:.0}", float.round_ties_even() + 0.0),
        Value::Bytes(digits) => String::from_utf8_lossy(digits).into_owned(),
        _ => return Err(mismatch(value, from)),
    };
    if !to.is_float() {
        return Ok(Value::Bytes(digits.as_bytes().into()));
    }
    let to_float = ToFloat::of_wide_integer(to);
    Ok(Value::Float(match (digits.parse::<i128>(), digits.parse::<u128>()) {
        (Ok(signed), _) => to_float.apply(signed),
        (_, Ok(large)) => to_float.round((large & u128::from(u64::MAX)) as f64 + (large >> 64) as f64 * TWO_TO_THE_64),
        _ => return Err(mismatch(value, to)),
    }))
}
