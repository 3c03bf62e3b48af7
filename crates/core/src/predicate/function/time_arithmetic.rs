//! Arithmetic on dates, times and intervals.

use arrow::datatypes::TimeUnit;

use super::arithmetic::{Operator, no_result};
use super::call::{Argument, Call, Order, Signature, Spelling};
use super::time::{common_point, timestamp_for};
use super::types::{TIMESTAMP, is_integer, is_number, is_point_in_time};
use crate::predicate::syntax::Number;
use crate::value::numeric::scale_of;
use crate::value::time_math::{self, DAY, Interval, MICROSECOND, out_of_range};
use crate::{Error, Result, Type, Value, Zone};

const TIME: Type = Type::Time(TimeUnit::Microsecond);

pub(super) fn binary(call: &Call<'_>, operator: Operator) -> Result<Signature> {
    use Operator::{Add, Divide, Multiply, Subtract};
    let given = [call.argument(0)?, call.argument(1)?];
    let type_of = |side: &Argument, other: &Argument| match (side.spelling, operator) {
        (Spelling::Null, Multiply | Divide) => Type::Int64,
        (Spelling::Null, _) if other.ty == Type::Date => Type::Int32,
        (Spelling::Null, _) | (Spelling::Text, Add) => Type::Interval,
        _ => side.ty.clone(),
    };
    let types = [type_of(given[0], given[1]), type_of(given[1], given[0])];
    // The sides of `+` and `*` may come in either order. `main` is the one that the result is most like.
    let rank = |ty: &Type| [is_point_in_time(ty), matches!(ty, Type::Time(_)), *ty == Type::Interval];
    let main = usize::from(matches!(operator, Add | Multiply) && rank(&types[1]) > rank(&types[0]));
    let (other, sign) = (1 - main, if operator == Subtract { -1 } else { 1 });
    let arguments =
        |main_type: Type, other_type: Type| if main == 0 { [main_type, other_type] } else { [other_type, main_type] };

    Ok(match (&types[main], operator, &types[other]) {
        (Type::Date, Add | Subtract, days) if is_integer(days) => Signature::new(types, Type::Date, move |batch| {
            let (dates, days) = (batch.times(main)?, batch.integers(other)?);
            batch.make_times(|row| Ok(shifted(dates.get(row), sign * days.get(row) * DAY)))
        })
        .monotonic_if(true),
        (Type::Date, Subtract, Type::Date) => Signature::new(types, Type::Int64, |batch| {
            let (ends, starts) = (batch.times(0)?, batch.times(1)?);
            batch.make_integers(|row| Ok(between(starts.get(row), ends.get(row))? / DAY))
        })
        .monotonic_if(true),
        (Type::Date, Add, Type::Time(_)) => Signature::new(arguments(Type::Date, TIME), TIMESTAMP, move |batch| {
            let (dates, times) = (batch.times(main)?, batch.integers(other)?);
            batch.make_times(|row| Ok(shifted(dates.get(row), times.get(row) * MICROSECOND)))
        })
        .monotonic_if(true),
        (start, Add | Subtract, Type::Interval) if is_point_in_time(start) => add_interval(call, types, main, sign),
        (end, Subtract, start) if is_point_in_time(end) && is_point_in_time(start) => difference(call)?,
        (Type::Time(_), Add | Subtract, Type::Interval) => {
            Signature::new(arguments(TIME, Type::Interval), TIME, move |batch| {
                let (times, intervals) = (batch.integers(main)?, batch.intervals(other)?);
                batch.make_integers(|row| {
                    Ok((times.get(row) + sign * i128::from(intervals.get(row).micros)).rem_euclid(DAY / MICROSECOND))
                })
            })
        }
        (Type::Interval, Add | Subtract, Type::Interval) => Signature::new(types, Type::Interval, move |batch| {
            let (left, right) = (batch.intervals(0)?, batch.intervals(1)?);
            batch.make_intervals(|row| {
                right.get(row).times(sign).and_then(|right| left.get(row).plus(right)).ok_or_else(|| batch.overflow())
            })
        }),
        (Type::Interval, Multiply | Divide, factor) if is_number(factor) => scale(types, main, operator),
        _ => return Err(call.mismatch()),
    })
}

fn shifted(time: i128, nanos: i128) -> i128 {
    if time_math::is_infinite(time) { time } else { time + nanos }
}

fn between(start: i128, end: i128) -> Result<i128> {
    if time_math::is_infinite(start) || time_math::is_infinite(end) {
        return Err(Error::invalid("the distance to an infinite time has no exact result"));
    }
    Ok(end - start)
}

fn add_interval(call: &Call<'_>, types: [Type; 2], main: usize, sign: i128) -> Signature {
    let constant = match call.constant(1 - main) {
        Some(&Value::Interval { months, days, .. }) => Some((months, days)),
        _ => None,
    };
    let is_instant = matches!(types[main], Type::TimestampTz(_));
    let zone = if constant == Some((0, 0)) { Zone::UTC } else { call.zone_of(&types[main]) };
    let order = match constant {
        Some((0, _)) if zone != Zone::UTC => Order::Monotonic { slack_days: 2 },
        Some((months, _)) if months == 0 || types[main] == Type::Date => Order::Monotonic { slack_days: 0 },
        Some(_) => Order::Monotonic { slack_days: if zone == Zone::UTC { 4 } else { 6 } },
        None => Order::Unknown,
    };
    let result = timestamp_for(&types[main]);
    let signature = Signature::new(types, result, move |batch| {
        let (starts, intervals) = (batch.times(main)?, batch.intervals(1 - main)?);
        batch.make_times(|row| {
            let interval =
                if sign < 0 { intervals.get(row).times(-1).ok_or_else(out_of_range)? } else { intervals.get(row) };
            if is_instant {
                interval.after_instant(starts.get(row), zone)
            } else {
                interval.after_wall_clock(starts.get(row))
            }
        })
    });
    Signature { order, ..signature }
}

/// One timestamp less another, in days of the calendar and a rest.
fn difference(call: &Call<'_>) -> Result<Signature> {
    let ty = common_point(call, call.argument(0)?, call.argument(1)?)?;
    let zone = call.zone_of(&ty);
    Ok(Signature::new([ty.clone(), ty], Type::Interval, move |batch| {
        let (ends, starts) = (batch.times(0)?, batch.times(1)?);
        batch.make_intervals(|row| {
            let (start, end) = (starts.get(row), ends.get(row));
            let (early, late) = (start.min(end), start.max(end));
            let after = |days| Interval { months: 0, days, micros: 0 }.after_instant(early, zone);
            // A day on which the clocks change is longer or shorter, so the count starts one too high.
            let mut days = i32::try_from(between(early, late)? / DAY + 1).map_err(|_| out_of_range())?;
            while days > 0 && after(days)? > late {
                days -= 1;
            }
            let rest = late - after(days)?;
            if rest % MICROSECOND != 0 {
                return Err(Error::invalid("an INTERVAL holds no nanoseconds; use date_diff() or epoch_ns()"));
            }
            let micros = (rest / MICROSECOND).try_into().map_err(|_| out_of_range())?;
            Interval { months: 0, days, micros }.times(if end < start { -1 } else { 1 }).ok_or_else(out_of_range)
        })
    }))
}

/// An interval times or over a number. Months and days have no fixed length, so they must come out whole.
fn scale(types: [Type; 2], main: usize, operator: Operator) -> Signature {
    Signature::new(types, Type::Interval, move |batch| {
        let (intervals, factors, ty) = (batch.intervals(main)?, batch.values(1 - main)?, &batch.types[1 - main]);
        batch.make_intervals(|row| {
            let (Interval { months, days, micros }, written) = (intervals.get(row), factors.get(row)?);
            let factor = match written {
                Value::Integer(digits) => Some(Number::decimal(digits, scale_of(ty).unwrap_or(0))),
                Value::Float(float) => Number::from_float(float, *ty == Type::Float32),
                _ => None,
            };
            let apply = |part: i64| match operator {
                Operator::Divide => {
                    let (part, divisor) = (i128::from(part), factor?.exactly_at(0)?);
                    (part.checked_rem(divisor)? == 0).then(|| part / divisor)
                }
                _ => factor?.checked_mul(Number::integer(part.into()))?.exactly_at(0),
            };
            let scaled = || {
                Some(Interval {
                    months: apply(months.into())?.try_into().ok()?,
                    days: apply(days.into())?.try_into().ok()?,
                    micros: apply(micros)?.try_into().ok()?,
                })
            };
            scaled().ok_or_else(|| {
                let interval = Value::Interval { months, days, micros }.to_text(&Type::Interval).unwrap_or_default();
                no_result(
                    format!("INTERVAL '{interval}'"),
                    operator,
                    written.to_text(ty).unwrap_or_default(),
                    batch.result,
                )
            })
        })
    })
}
