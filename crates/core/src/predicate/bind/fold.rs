//! Operators and functions on constants.

use std::cell::Cell;

use chrono::{DateTime, Utc};

use crate::predicate::error::unsupported;
use crate::predicate::syntax::{Arithmetic, Constant, Function, Number};
use crate::value::calendar::CivilDate;
use crate::value::excerpt;
use crate::value::numeric::to_f32;
use crate::value::time_math::{self, DAY, Interval, MICROSECOND, SECOND, TruncUnit};
use crate::{Error, Result, Zone};

/// What gives meaning to times in a predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    /// The value of `now()`, fixed for the whole operation.
    pub now: DateTime<Utc>,
    /// The zone of a time without an offset.
    pub zone: Zone,
}

/// Computes constant expressions, and notes whether any of them depended on the time zone.
pub(super) struct ConstantFolder {
    pub(super) clock: Clock,
    pub(super) uses_zone: Cell<bool>,
}

impl ConstantFolder {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, uses_zone: Cell::new(false) }
    }

    /// The clock's zone. Asking for it marks the predicate as depending on it.
    pub(super) fn zone(&self) -> Zone {
        self.uses_zone.set(true);
        self.clock.zone
    }

    pub(super) fn negate(constant: &Constant) -> Result<Constant> {
        Ok(match constant {
            Constant::Null => Constant::Null,
            Constant::Number(number) => Constant::Number(number.negated()),
            Constant::Scientific(number) => Constant::Scientific(number.negated()),
            Constant::Float(value) => Constant::Float(-value),
            Constant::Double(value) => Constant::Double(-value),
            Constant::Interval(interval) => Constant::Interval(interval.times(-1).ok_or_else(time_math::out_of_range)?),
            other => return Err(Error::invalid(format!("{} cannot take a sign", other.excerpt()))),
        })
    }

    pub(super) fn arithmetic(&self, left: &Constant, operator: Arithmetic, right: &Constant) -> Result<Constant> {
        use Arithmetic::{Add, Divide, Multiply, Subtract};
        use Constant::{Date, Instant, Null, Number as Exact, Timestamp};
        let written = || format!("{} {operator} {}", left.excerpt(), right.excerpt());
        let result = match (left, operator, right) {
            (Null, ..) | (.., Null) => Some(Null),
            (Exact(left), _, Exact(right)) if operator != Divide => exact_arithmetic(*left, operator, *right),
            (Date(_) | Timestamp(_) | Instant(_) | Constant::Interval(_), Subtract, Constant::Interval(_))
            | (Date(_), Subtract, Exact(_)) => return self.arithmetic(left, Add, &Self::negate(right)?),
            (Constant::Interval(_), Add, Date(_) | Timestamp(_) | Instant(_))
            | (Exact(_), Add, Date(_))
            | (Exact(_), Multiply, Constant::Interval(_)) => return self.arithmetic(right, operator, left),
            (Date(start) | Timestamp(start), Add, Constant::Interval(interval)) => {
                Some(Timestamp(interval.after_wall_clock(*start)?))
            }
            (Instant(start), Add, Constant::Interval(interval)) => {
                let zone = if interval.months == 0 && interval.days == 0 { Zone::UTC } else { self.zone() };
                Some(Instant(interval.after_instant(*start, zone)?))
            }
            (Date(start), Add, Exact(_)) if time_math::is_infinite(*start) => Some(left.clone()),
            (Date(start), Add, Exact(days)) => {
                let days = days.exactly_at(0).and_then(|days| i32::try_from(days).ok());
                days.map(|days| Date(start + i128::from(days) * DAY))
            }
            (Date(end), Subtract, Date(start)) if time_math::is_infinite(*end) || time_math::is_infinite(*start) => {
                None
            }
            (Date(end), Subtract, Date(start)) => Some(Constant::integer((end - start) / DAY)),
            (Constant::Interval(left), Add, Constant::Interval(right)) => left.plus(*right).map(Constant::Interval),
            (Constant::Interval(interval), Multiply, Exact(factor)) => multiply_interval(*interval, *factor),
            _ => {
                // The result is a FLOAT, unless either side is a DOUBLE or two exact numbers are divided.
                let single = operator != Divide || [left, right].iter().any(|side| matches!(side, Constant::Float(_)));
                let single = single && !left.is_double() && !right.is_double();
                match left.to_float(single).zip(right.to_float(single)) {
                    Some((left, right)) => float_arithmetic(left, operator, right, single),
                    None => return Err(unsupported(&format!("the arithmetic {}", written()))),
                }
            }
        };
        result.ok_or_else(|| Error::invalid(format!("{} has no exact result in range", written())))
    }

    pub(super) fn call(&self, function: Function, arguments: &[Constant]) -> Result<Constant> {
        use Constant::{Date, Instant, Number as Exact, Text, Timestamp, Varchar};
        let now = i128::from(self.clock.now.timestamp_micros()) * MICROSECOND;
        let count = |number: &Number, scale: u8| {
            let count = number.exactly_at(scale).and_then(|count| i64::try_from(count).ok());
            count.map(i128::from).ok_or_else(time_math::out_of_range)
        };
        Ok(match (function, arguments) {
            (Function::Now, []) => Instant(now),
            (Function::LocalNow, []) => Timestamp(time_math::to_wall_clock(now, self.zone())?),
            (Function::Today, []) => Date(time_math::to_wall_clock(now, self.zone())?.div_euclid(DAY) * DAY),
            (Function::DateTrunc, [Text(unit) | Varchar(unit), Date(time) | Timestamp(time)]) => {
                Timestamp(trunc_unit(unit)?.start_on_wall_clock(*time)?)
            }
            (Function::DateTrunc, [Text(unit) | Varchar(unit), Instant(time)]) => {
                Instant(trunc_unit(unit)?.start_in_zone(*time, self.zone())?)
            }
            (Function::ToTimestamp, [Exact(seconds)]) => Instant(count(seconds, 6)? * MICROSECOND),
            (Function::EpochMs, [Exact(millis)]) => Timestamp(count(millis, 0)? * (SECOND / 1_000)),
            (Function::MakeDate, [Exact(year), Exact(month), Exact(day)]) => {
                Date(make_date(count(year, 0)?, count(month, 0)?, count(day, 0)?).ok_or_else(time_math::out_of_range)?)
            }
            (Function::Timezone, [Text(zone) | Varchar(zone), Timestamp(time)]) => {
                Instant(time_math::to_instant(*time, named_zone(zone)?)?)
            }
            (Function::Timezone, [Text(zone) | Varchar(zone), Instant(time)]) => {
                Timestamp(time_math::to_wall_clock(*time, named_zone(zone)?)?)
            }
            (Function::Year, [Date(time) | Timestamp(time)]) => {
                Constant::integer(time_math::date_of(*time)?.year.into())
            }
            (Function::Year, [Instant(time)]) => {
                Constant::integer(time_math::date_of(time_math::to_wall_clock(*time, self.zone())?)?.year.into())
            }
            _ => {
                let shown: Vec<String> = arguments.iter().take(4).map(Constant::excerpt).collect();
                return Err(unsupported(&format!("the call {}({})", function.name(), shown.join(", "))));
            }
        })
    }
}

/// SQL engines disagree on the sign of an offset after AT TIME ZONE, so only names are taken.
fn named_zone(name: &str) -> Result<Zone> {
    if name.contains(['+', '-']) && !name.contains('/') {
        return Err(unsupported("AT TIME ZONE with an offset instead of a name"));
    }
    name.parse()
}

fn trunc_unit(name: &str) -> Result<TruncUnit> {
    TruncUnit::named(name).ok_or_else(|| unsupported(&format!("date_trunc to '{}'", excerpt(name))))
}

/// None unless the day exists and a DATE holds it.
fn make_date(year: i128, month: i128, day: i128) -> Option<i128> {
    let part = |number: i128| i32::try_from(number).ok().map(i64::from);
    let date = CivilDate { year: part(year)?, month: part(month)?, day: part(day)? };
    (date.exists() && date.to_days().abs() < i32::MAX.into()).then(|| time_math::midnight(date))
}

fn exact_arithmetic(left: Number, operator: Arithmetic, right: Number) -> Option<Constant> {
    let integers = || (left.exponent == 0 && right.exponent == 0).then_some((left.digits, right.digits));
    Some(Constant::Number(match operator {
        Arithmetic::Add => left.checked_add(right)?,
        Arithmetic::Subtract => left.checked_add(right.negated())?,
        Arithmetic::Multiply => left.checked_mul(right)?,
        Arithmetic::Remainder => Number::integer(integers().and_then(|(left, right)| left.checked_rem(right))?),
        Arithmetic::Divide | Arithmetic::IntegerDivide => {
            Number::integer(integers().and_then(|(left, right)| left.checked_div(right))?)
        }
    }))
}

fn float_arithmetic(left: f64, operator: Arithmetic, right: f64, single: bool) -> Option<Constant> {
    let result = match operator {
        Arithmetic::Add => left + right,
        Arithmetic::Subtract => left - right,
        Arithmetic::Multiply => left * right,
        Arithmetic::Divide | Arithmetic::IntegerDivide => left / right,
        Arithmetic::Remainder => left % right,
    };
    let result = if single { to_f32(result).into() } else { result };
    // An infinite result is refused, since `x < 1 / 0` would otherwise match every row.
    result.is_finite().then(|| if single { Constant::Float(to_f32(result)) } else { Constant::Double(result) })
}

/// Multiplies an interval. One with days or months takes only a whole factor, since those have no fixed length.
fn multiply_interval(interval: Interval, factor: Number) -> Option<Constant> {
    let scaled = match factor.exactly_at(0) {
        Some(whole) => interval.times(whole)?,
        None if interval.months == 0 && interval.days == 0 => {
            let micros = factor.checked_mul(Number::integer(interval.micros.into()))?.exactly_at(0)?;
            Interval { micros: micros.try_into().ok()?, ..interval }
        }
        None => return None,
    };
    Some(Constant::Interval(scaled))
}
