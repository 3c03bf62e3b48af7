//! Casts between types other than text.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{Array, AsArray, ListArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Vector};
use super::call::{Call, Signature};
use super::cast_text;
use super::types::{holds, is_blob, is_point_in_time, is_text};
use crate::predicate::error::unsupported;
use crate::predicate::keys::in_arrow_form;
use crate::predicate::syntax::Number;
use crate::value::excerpt;
use crate::value::numeric::{ExactRange, exact_range, power_of_ten, scale_of, to_f32};
use crate::value::time_math::{self, DAY, TimeScale};
use crate::{Error, ErrorKind, Field, Result, Type, Value, Zone};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum CastMode {
    /// Nobody wrote the cast, so it fails rather than round a number or drop a time of day.
    Exact,
    /// `CAST`, which rounds as DuckDB does.
    Written,
    /// `TRY_CAST`: NULL where `CAST` fails.
    Try,
}

/// The two ends of a cast, for its kernel.
#[derive(Clone)]
pub(super) struct Cast {
    pub(super) from: Type,
    pub(super) to: Type,
    pub(super) mode: CastMode,
}

pub(super) fn signature(call: &Call<'_>, from: &Type, to: &Type, mode: CastMode) -> Result<Signature> {
    let mut signature = plain_signature(call, Cast { from: from.clone(), to: to.clone(), mode })?;
    if mode == CastMode::Try {
        let run = signature.run;
        signature.run = Arc::new(move |batch| {
            let array = run(batch)?;
            // An unsupported value is one that DuckDB would convert, so a NULL for it would match other rows.
            batch.failures.borrow_mut().retain(|_, error| error.kind() == ErrorKind::Unsupported);
            Ok(array)
        });
    }
    if mode == CastMode::Written && call.constant(0).is_none() {
        let run = signature.run;
        signature.run = Arc::new(move |batch| {
            let array = run(batch)?;
            for error in
                batch.failures.borrow_mut().values_mut().filter(|error| error.kind() == ErrorKind::InvalidInput)
            {
                *error =
                    Arc::new(Error::invalid(format!("a cast fails in a row, where TRY_CAST would give NULL: {error}")));
            }
            Ok(array)
        });
    }
    Ok(signature)
}

fn plain_signature(call: &Call<'_>, cast: Cast) -> Result<Signature> {
    let Cast { from, to, .. } = &cast.clone();
    if to.has_opaque() {
        return Err(unsupported(&format!("the cast of {from} to {to}")));
    }
    let (arguments, result) = ([from.clone()], to.clone());
    let changes_nothing = match (from, to) {
        (Type::Json, Type::Varchar) | (Type::Fixed(_) | Type::Uuid, Type::Blob) => true,
        _ => from == to || (scale_of(from).is_some() && scale_of(from) == scale_of(to) && holds(to, from)),
    };
    Ok(match (exact_range(from), exact_range(to)) {
        _ if changes_nothing => Signature::new(arguments, result, unchanged).monotonic_if(true),
        _ if is_text(from) => cast_text::from_text(call, cast),
        _ if is_text(to) => cast_text::to_text(call, cast)?,
        (Some(_), _) if *to == Type::Boolean => Signature::new(arguments, result, move |batch| {
            let numbers = batch.integers(0)?;
            batch.make_booleans(|row| cast.to_boolean(batch, row, numbers.get(row) != 0))
        }),
        (None, _) if *to == Type::Boolean && from.is_float() => Signature::new(arguments, result, move |batch| {
            let numbers = batch.floats(0)?;
            batch.make_booleans(|row| cast.to_boolean(batch, row, numbers.get(row) != 0.0))
        }),
        (Some(from), Some(to)) => rescale(cast, from.scale, to).monotonic_if(true),
        (Some(from), None) if to.is_float() => {
            let single = *to == Type::Float32;
            let run = move |batch: &Batch<'_>| {
                let numbers = batch.integers(0)?;
                batch.make_floats(|row| Ok(to_float(numbers.get(row), from.scale, single)))
            };
            Signature::new(arguments, result, run).monotonic_if(true)
        }
        (None, Some(to)) if from.is_float() => from_float(cast, to).monotonic_if(true),
        _ if from.is_float() && to.is_float() => Signature::new(arguments, result, move |batch| {
            let numbers = batch.floats(0)?;
            batch.make_floats(|row| match numbers.get(row) {
                wide if wide.is_finite() && to_f32(wide).is_infinite() => Err(cast.no_fit(batch, row)),
                number => Ok(number),
            })
        })
        .monotonic_if(true),
        _ if is_point_in_time(from) && is_point_in_time(to) => between_times(call, cast),
        _ => match (from, to) {
            (Type::Timestamp(_) | Type::Time(_), Type::Time(unit)) => time_of_day(cast, time_math::nanos_in(*unit)),
            (Type::List(from), Type::List(to)) => lists(call, &cast, from, to)?,
            (_, Type::Fixed(_) | Type::Uuid) if is_blob(from) => {
                let width = if let Type::Fixed(width) = to { *width as usize } else { 16 };
                Signature::new(arguments, result, move |batch| {
                    let blobs = batch.strings(0)?;
                    batch.make_values(|row| match blobs.bytes(row) {
                        bytes if bytes.len() == width => Ok(Value::Bytes(bytes.into())),
                        _ => Err(cast.no_fit(batch, row)),
                    })
                })
            }
            // Structs of one shape differ only in the ids of their fields.
            _ if from.is_nested() && from.to_arrow()? == to.to_arrow()? => Signature::new(arguments, result, unchanged),
            _ => return Err(unsupported(&format!("the cast of {from} to {to}"))),
        },
    })
}

fn unchanged(batch: &Batch<'_>) -> Result<arrow::array::ArrayRef> {
    match &batch.arguments[0] {
        Vector { array, is_constant: true } => Ok(take(array, &UInt32Array::from_value(0, batch.rows.len()), None)?),
        Vector { array, .. } => Ok(Arc::clone(array)),
    }
}

impl Cast {
    fn shown(&self, batch: &Batch<'_>, row: usize) -> String {
        let vector = &batch.arguments[0];
        let one = vector.array.slice(if vector.is_constant { 0 } else { row }, 1);
        let text = in_arrow_form(&one, &self.from).and_then(|one| Value::from_array(&one, 0)?.to_text(&self.from));
        text.map_or_else(|_| "a value".to_owned(), |text| excerpt(&text))
    }

    #[cold]
    fn no_fit(&self, batch: &Batch<'_>, row: usize) -> Error {
        Error::invalid(format!("{} does not fit the type {}", self.shown(batch, row), self.to))
    }

    /// Fails if the cast has lost something that it may not.
    #[inline]
    fn confirm(&self, is_exact: bool, batch: &Batch<'_>, row: usize) -> Result<()> {
        if is_exact || self.mode != CastMode::Exact {
            return Ok(());
        }
        let (shown, to) = (self.shown(batch, row), &self.to);
        Err(Error::invalid(format!(
            "{to} cannot hold {shown} exactly; if that is intended, round it or write CAST(… AS {to})"
        )))
    }

    fn to_boolean(&self, batch: &Batch<'_>, row: usize, truth: bool) -> Result<bool> {
        if self.mode == CastMode::Exact {
            self.confirm(!truth || matches!(self.shown(batch, row).as_str(), "1" | "1.0"), batch, row)?;
        }
        Ok(truth)
    }
}

/// The quotient, with halves rounded away from zero.
pub(super) fn divide_rounding(number: i128, divisor: i128) -> i128 {
    let (quotient, rest) = (number / divisor, (number % divisor).abs());
    if rest >= divisor - rest { quotient + number.signum() } else { quotient }
}

fn rescale(cast: Cast, scale: u8, to: ExactRange) -> Signature {
    let power = power_of_ten(scale.abs_diff(to.scale).into()).unwrap_or(i128::MAX);
    Signature::new([cast.from.clone()], cast.to.clone(), move |batch| {
        let numbers = batch.integers(0)?;
        batch.make_integers(|row| {
            let digits = if to.scale >= scale {
                numbers.get(row).checked_mul(power)
            } else {
                cast.confirm(numbers.get(row) % power == 0, batch, row)?;
                Some(divide_rounding(numbers.get(row), power))
            };
            digits.filter(|digits| to.unscaled.contains(digits)).ok_or_else(|| cast.no_fit(batch, row))
        })
    })
}

/// The float nearest to a decimal.
#[inline]
#[expect(clippy::cast_precision_loss, reason = "rounding to the nearest float is the purpose")]
pub(crate) fn to_float(digits: i128, scale: u8, single: bool) -> f64 {
    match (i64::try_from(digits), power_of_ten(scale.into()).and_then(|power| i64::try_from(power).ok())) {
        (Ok(whole), _) if scale == 0 && single => (whole as f32).into(),
        (Ok(whole), _) if scale == 0 => whole as f64,
        // Both sides are exact as floats, so the division rounds only once.
        (Ok(digits), Some(power)) if single && digits.unsigned_abs() <= 1 << 24 && scale <= 10 => {
            (digits as f32 / power as f32).into()
        }
        (Ok(digits), Some(power)) if !single && digits.unsigned_abs() <= 1 << 53 => digits as f64 / power as f64,
        _ => Number::decimal(digits, scale).to_float(single),
    }
}

/// A whole float as an integer. None for NaN, and for one beyond every type.
#[expect(clippy::cast_possible_truncation, reason = "the value is whole and in range")]
pub(super) fn whole_number(value: f64) -> Option<i128> {
    (value.abs() < 1.7e38).then_some(value as i128)
}

/// To an integer, halves go to the even neighbour. To a decimal they go away from zero.
fn from_float(cast: Cast, to: ExactRange) -> Signature {
    let power = Number { digits: 1, exponent: to.scale.into() }.to_float(false);
    let (is_decimal, single) = (matches!(cast.to, Type::Decimal { .. }), cast.from == Type::Float32);
    Signature::new([cast.from.clone()], cast.to.clone(), move |batch| {
        let numbers = batch.floats(0)?;
        batch.make_integers(|row| {
            let number = numbers.get(row);
            let rounded = if is_decimal { (number * power).round() } else { number.round_ties_even() };
            let digits = whole_number(rounded).filter(|digits| to.unscaled.contains(digits));
            let digits = digits.ok_or_else(|| cast.no_fit(batch, row))?;
            if cast.mode == CastMode::Exact {
                cast.confirm(to_float(digits, to.scale, single) == number, batch, row)?;
            }
            Ok(digits)
        })
    })
}

fn between_times(call: &Call<'_>, cast: Cast) -> Signature {
    let [from_instant, to_instant] = [&cast.from, &cast.to].map(|ty| matches!(ty, Type::TimestampTz(_)));
    let zone = if from_instant == to_instant { Zone::UTC } else { call.zone() };
    let convert = if to_instant { time_math::to_instant } else { time_math::to_wall_clock };
    let scale = TimeScale::of(&cast.to).unwrap_or(TimeScale::DATE);
    let tick = scale.to_nanos(1);
    let signature = Signature::new([cast.from.clone()], cast.to.clone(), move |batch| {
        let times = batch.times(0)?;
        batch.make_integers(|row| {
            let time = convert(times.get(row), zone)?;
            let (ticks, is_exact) = scale.floor(time);
            if !is_exact {
                let is_in_range = ticks > -scale.infinity && time - scale.to_nanos(ticks) < tick;
                // DuckDB rounds to a coarser timestamp for some pairs of units, and truncates for others.
                if is_in_range && tick != DAY {
                    let (shown, to) = (cast.shown(batch, row), &cast.to);
                    return Err(Error::unsupported(format!(
                        "{to} cannot hold {shown} exactly; use date_trunc() first"
                    )));
                }
                if !is_in_range {
                    return Err(cast.no_fit(batch, row));
                }
                cast.confirm(false, batch, row)?;
            }
            Ok(ticks)
        })
    });
    signature.monotonic_in(zone)
}

fn time_of_day(cast: Cast, tick: i128) -> Signature {
    let (per_tick, infinity) = match (&cast.from, TimeScale::of(&cast.from)) {
        (Type::Time(unit), _) => (time_math::nanos_in(*unit), None),
        (_, scale) => (scale.map_or(1, |scale| scale.to_nanos(1)), scale.map(|scale| scale.infinity)),
    };
    Signature::new([cast.from.clone()], cast.to.clone(), move |batch| {
        let times = batch.integers(0)?;
        batch.make_integers(|row| {
            let nanos = match (times.get(row), infinity) {
                (ticks, Some(infinity)) if ticks.abs() >= infinity => return Err(cast.no_fit(batch, row)),
                (ticks, Some(_)) => (ticks * per_tick).rem_euclid(DAY),
                (ticks, None) => ticks * per_tick,
            };
            cast.confirm(infinity.is_none() && nanos % tick == 0, batch, row)?;
            Ok(nanos / tick)
        })
    })
}

/// Casts the elements of all the lists at once.
fn lists(call: &Call<'_>, cast: &Cast, from: &Field, to: &Field) -> Result<Signature> {
    let elements = signature(call, &from.ty, &to.ty, cast.mode)?;
    Ok(Signature::new([cast.from.clone()], cast.to.clone(), move |batch| {
        let lists = unchanged(batch)?;
        let (Some(lists), DataType::List(field)) = (lists.as_list_opt::<i32>(), batch.result.to_arrow()?) else {
            return Err(batch.wrong_layout(0));
        };
        let values = [Vector::of(Arc::clone(lists.values()))];
        let rows = values[0].valid_among(&BooleanBuffer::new_set(lists.values().len()));
        let (types, result) = (&elements.arguments, &elements.result);
        let inner = Batch { arguments: &values, types, result, rows, failures: RefCell::default() };
        let converted = in_arrow_form(&(elements.run)(&inner)?, result)?;
        let (failed, offsets) = (inner.failures.into_inner(), lists.offsets());
        for row in batch.rows.set_indices() {
            let [start, end] = [offsets[row], offsets[row + 1]].map(|offset| offset.unsigned_abs() as usize);
            if let Some((_, error)) = failed.range(start..end).next() {
                batch.failures.borrow_mut().insert(row, Arc::clone(error));
            }
        }
        Ok(Arc::new(ListArray::try_new(field, offsets.clone(), converted, lists.nulls().cloned())?))
    }))
}
