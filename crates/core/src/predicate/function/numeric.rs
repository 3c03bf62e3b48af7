//! Functions of numbers, and `greatest` and `least`.

use std::cmp::Ordering;

use arrow::compute::interleave;

use super::call::{Call, Signature};
use super::cast::divide_rounding;
use super::types::{common_type, is_integer, is_number};
use crate::predicate::keys::{KeyArray, SortKey};
use crate::value::numeric::{power_of_ten, to_f32};
use crate::{Error, Result, Type, Value};

fn number(call: &Call<'_>) -> Result<Type> {
    Some(call.type_or(0, Type::Float64)?).filter(is_number).ok_or_else(|| call.mismatch())
}

pub(super) fn abs(call: &Call<'_>) -> Result<Signature> {
    let ty = number(call)?;
    Ok(Signature::new([ty.clone()], ty, |batch| {
        if batch.result.is_float() {
            let numbers = batch.floats(0)?;
            return batch.make_floats(|row| Ok(numbers.get(row).abs()));
        }
        let numbers = batch.integers(0)?;
        batch.make_integers(|row| Ok(numbers.get(row).saturating_abs()))
    }))
}

pub(super) fn sign(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Type::Float64], Type::Int8, |batch| {
        let numbers = batch.floats(0)?;
        batch.make_integers(|row| Ok(i128::from(numbers.get(row) > 0.0) - i128::from(numbers.get(row) < 0.0)))
    }))
}

pub(super) fn test(holds: fn(f64) -> bool) -> Result<Signature> {
    Ok(Signature::new([Type::Float64], Type::Boolean, move |batch| {
        let numbers = batch.floats(0)?;
        batch.make_booleans(|row| Ok(holds(numbers.get(row))))
    }))
}

pub(super) fn sqrt(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Type::Float64], Type::Float64, |batch| {
        let numbers = batch.floats(0)?;
        batch.make_floats(|row| match numbers.get(row) {
            number if number < 0.0 => Err(Error::invalid(format!("{number} has no square root"))),
            number => Ok(number.sqrt()),
        })
    }))
}

pub(super) fn exp(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Type::Float64], Type::Float64, |batch| {
        let numbers = batch.floats(0)?;
        batch.make_floats(|row| Ok(numbers.get(row).exp()))
    }))
}

pub(super) fn logarithm(of: fn(f64) -> f64) -> Result<Signature> {
    Ok(Signature::new([Type::Float64], Type::Float64, move |batch| {
        let numbers = batch.floats(0)?;
        batch.make_floats(|row| match numbers.get(row) {
            number if number <= 0.0 => Err(Error::invalid(format!("{number} has no logarithm"))),
            number => Ok(of(number)),
        })
    }))
}

pub(super) fn power(_: &Call<'_>) -> Result<Signature> {
    Ok(Signature::new([Type::Float64, Type::Float64], Type::Float64, |batch| {
        let (base, exponent) = (batch.floats(0)?, batch.floats(1)?);
        batch.make_floats(|row| Ok(base.get(row).powf(exponent.get(row))))
    }))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rounding {
    Nearest,
    Down,
    Up,
    TowardsZero,
}

impl Rounding {
    fn float(self, number: f64) -> f64 {
        match self {
            Self::Nearest => number.round(),
            Self::Down => number.floor(),
            Self::Up => number.ceil(),
            Self::TowardsZero => number.trunc(),
        }
    }

    /// The number without its last `places` digits.
    fn shorten(self, number: i128, places: i128) -> i128 {
        let Some(power) = power_of_ten(places.try_into().unwrap_or(i64::MAX)) else { return 0 };
        match self {
            Self::Nearest => divide_rounding(number, power),
            Self::Down => number.div_euclid(power),
            Self::Up => -(-number).div_euclid(power),
            Self::TowardsZero => number / power,
        }
    }
}

/// `round` and `trunc` take a number of decimal places, which may be negative; `floor` and `ceil` take none.
pub(super) fn round(call: &Call<'_>, rounding: Rounding) -> Result<Signature> {
    let takes_places = matches!(rounding, Rounding::Nearest | Rounding::TowardsZero);
    let ty = match number(call)? {
        ty if is_integer(&ty) && !takes_places => Type::Float64,
        ty => ty,
    };
    let arguments = if takes_places { call.optional(1, &[ty.clone(), Type::Int32]) } else { vec![ty.clone()] };
    let (scale, result) = match (&ty, call.constant(1)) {
        (&Type::Decimal { precision, scale }, places) => {
            let kept = match places {
                Some(Value::Integer(places)) => u8::try_from(*places.max(&0)).unwrap_or(scale).min(scale),
                None if call.count() > 1 => {
                    return Err(Error::invalid("a DECIMAL is rounded to a constant number of places"));
                }
                _ => 0,
            };
            (scale, Type::Decimal { precision, scale: kept })
        }
        _ => (0, ty),
    };
    let signature = Signature::new(arguments, result, move |batch| {
        let places = (batch.arguments.len() > 1).then(|| batch.integers(1)).transpose()?;
        let places = |row| places.as_ref().map_or(0, |places| places.get(row));
        if batch.result.is_float() {
            let (numbers, single) = (batch.floats(0)?, *batch.result == Type::Float32);
            return batch.make_floats(|row| Ok(round_float(numbers.get(row), places(row), rounding, single)));
        }
        let numbers = batch.integers(0)?;
        batch.make_integers(|row| {
            let places = places(row).min(scale.into());
            let shortened = rounding.shorten(numbers.get(row), i128::from(scale) - places);
            let zeros = power_of_ten((-places).clamp(0, 38).try_into().unwrap_or(0));
            zeros.and_then(|zeros| shortened.checked_mul(zeros)).ok_or_else(|| batch.overflow())
        })
    });
    Ok(signature.monotonic_if(call.count() == 1))
}

fn round_float(number: f64, places: i128, rounding: Rounding, single: bool) -> f64 {
    if places == 0 {
        return rounding.float(number);
    }
    let power = 10_f64.powf(u32::try_from(places.unsigned_abs()).map_or(f64::INFINITY, f64::from));
    let (rounded, otherwise) = match places < 0 {
        true => (rounding.float(number / power) * power, 0.0),
        false => (rounding.float(number * power) / power, number),
    };
    if rounded.is_finite() && (!single || to_f32(rounded).is_finite()) { rounded } else { otherwise }
}

/// `greatest` or `least`. Both pass over NULLs.
pub(super) fn extreme(call: &Call<'_>, better: Ordering) -> Result<Signature> {
    let ty = common_type(&call.request.arguments)?;
    if ty.is_nested() || call.count() == 0 {
        return Err(call.mismatch());
    }
    let signature = Signature::new(vec![ty.clone(); call.count()], ty, move |batch| {
        let values = batch.all(|batch, index| batch.values(index))?;
        let keys =
            values.iter().map(|values| KeyArray::of(values.inner(), batch.result)).collect::<Result<Vec<_>>>()?;
        let pick = |row| {
            let key = |index: usize| keys[index].get(values[index].index(row));
            let is_better = |best: usize, other: usize| match (key(best), key(other)) {
                (_, SortKey::Null) => false,
                (SortKey::Null, _) => true,
                (best, other) => other.cmp(&best) == better,
            };
            let best = (1..keys.len()).fold(0, |best, other| if is_better(best, other) { other } else { best });
            (best, values[best].index(row))
        };
        let arrays: Vec<_> = values.iter().map(|values| values.inner().as_ref()).collect();
        Ok(interleave(&arrays, &(0..batch.rows.len()).map(pick).collect::<Vec<_>>())?)
    });
    Ok(signature.taking_nulls().monotonic_if(true))
}
