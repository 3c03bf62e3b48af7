//! The ranges and scales of the types whose values are whole numbers of some unit.

use std::ops::RangeInclusive;

use super::calendar;
use crate::Type;

/// The numbers that a boolean, integer or decimal type holds.
#[derive(Clone, Debug)]
pub(crate) struct ExactRange {
    pub(crate) unscaled: RangeInclusive<i128>,
    pub(crate) scale: u8,
}

/// None unless the type is a boolean, an integer or a decimal.
pub(crate) fn exact_range(ty: &Type) -> Option<ExactRange> {
    let signed = |bits: u32| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1;
    let unsigned = |bits: u32| 0..=(1 << bits) - 1;
    let unscaled = match ty {
        Type::Boolean => unsigned(1),
        Type::Int8 => signed(8),
        Type::Int16 => signed(16),
        Type::Int32 => signed(32),
        Type::Int64 => signed(64),
        Type::UInt8 => unsigned(8),
        Type::UInt16 => unsigned(16),
        Type::UInt32 => unsigned(32),
        Type::UInt64 => unsigned(64),
        Type::Decimal { precision, scale } if scale <= precision => {
            let limit = power_of_ten((*precision).into())? - 1;
            return Some(ExactRange { unscaled: -limit..=limit, scale: *scale });
        }
        _ => return None,
    };
    Some(ExactRange { unscaled, scale: 0 })
}

/// The numbers that a type can hold in its own unit, dates and times included, and their infinities too.
pub(crate) fn integer_range(ty: &Type) -> Option<RangeInclusive<i128>> {
    match ty {
        Type::Date => integer_range(&Type::Int32),
        Type::Timestamp(_) | Type::TimestampTz(_) => integer_range(&Type::Int64),
        Type::Time(_) | Type::TimeTz => Some(0..=calendar::per_day(ty)?.into()),
        _ => Some(exact_range(ty)?.unscaled),
    }
}

/// The decimal places of an integer or decimal type.
pub(crate) fn scale_of(ty: &Type) -> Option<u8> {
    if *ty == Type::Boolean { None } else { Some(exact_range(ty)?.scale) }
}

/// None if the exponent is negative or the power exceeds `i128`.
pub(crate) fn power_of_ten(exponent: i64) -> Option<i128> {
    const POWERS: [i128; 39] = {
        let (mut powers, mut index) = ([1; 39], 1);
        while index < powers.len() {
            powers[index] = powers[index - 1] * 10;
            index += 1;
        }
        powers
    };
    POWERS.get(usize::try_from(exponent).ok()?).copied()
}

#[expect(clippy::cast_possible_truncation, reason = "rounding to the nearest FLOAT is the purpose")]
pub(crate) fn to_f32(value: f64) -> f32 {
    value as f32
}
