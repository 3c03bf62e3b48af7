//! Operators and functions on constants.

use std::cell::Cell;

use chrono::{Datelike, NaiveDate};

use super::Clock;
use super::calendar::{self, DAY, Interval, MICROSECOND, Period, SECOND};
use super::constant::Constant;
use super::expr::{Arithmetic, Function};
use super::number::{Number, narrow};
use super::parse::unsupported;
use crate::{Error, Result, Zone};

/// Works out constants, and notes whether the zone had a say.
pub(super) struct Folder {
    pub(super) clock: Clock,
    pub(super) zone_mattered: Cell<bool>,
}

impl Folder {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, zone_mattered: Cell::new(false) }
    }

    pub(super) fn zone(&self) -> Zone {
        self.zone_mattered.set(true);
        self.clock.zone
    }

    pub(super) fn negate(constant: &Constant) -> Result<Constant> {
        Ok(match constant {
            Constant::Null => Constant::Null,
            Constant::Number(number) => Constant::Number(number.negated()),
            Constant::Scientific(number) => Constant::Scientific(number.negated()),
            Constant::Float(value) => Constant::Float(-value),
            Constant::Double(value) => Constant::Double(-value),
            Constant::Interval(interval) => Constant::Interval(interval.times(-1).ok_or_else(calendar::out_of_range)?),
            other => return Err(Error::invalid(format!("{} cannot take a sign", other.abridged()))),
        })
    }

    pub(super) fn arithmetic(&self, left: &Constant, operator: Arithmetic, right: &Constant) -> Result<Constant> {
        use Arithmetic::{Add, Divide, Multiply, Subtract};
        use Constant::{Date, Instant, Null, Number as Exact, Timestamp};
        let written = || format!("{} {operator} {}", left.abridged(), right.abridged());
        let result = match (left, operator, right) {
            (Null, ..) | (.., Null) => Some(Null),
            (Exact(left), _, Exact(right)) if operator != Divide => exact(*left, operator, *right),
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
            (Date(start), Add, Exact(_)) if calendar::is_infinite(*start) => Some(left.clone()),
            (Date(start), Add, Exact(days)) => {
                let days = days.exactly_at(0).and_then(|days| i32::try_from(days).ok());
                days.map(|days| Date(start + i128::from(days) * DAY))
            }
            (Date(end), Subtract, Date(start)) => [end, start]
                .iter()
                .all(|day| !calendar::is_infinite(**day))
                .then(|| Constant::integer((end - start) / DAY)),
            (Constant::Interval(left), Add, Constant::Interval(right)) => left.plus(*right).map(Constant::Interval),
            (Constant::Interval(interval), Multiply, Exact(factor)) => scale(*interval, *factor),
            _ => {
                let single = operator != Divide || [left, right].iter().any(|side| matches!(side, Constant::Float(_)));
                let single = single && !left.is_double() && !right.is_double();
                match left.to_float(single).zip(right.to_float(single)) {
                    Some((left, right)) => inexact(left, operator, right, single),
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
            count.map(i128::from).ok_or_else(calendar::out_of_range)
        };
        Ok(match (function, arguments) {
            (Function::Now, []) => Instant(now),
            (Function::LocalNow, []) => Timestamp(calendar::to_wall_clock(now, self.zone())?),
            (Function::Today, []) => Date(calendar::to_wall_clock(now, self.zone())?.div_euclid(DAY) * DAY),
            (Function::DateTrunc, [Text(unit) | Varchar(unit), Date(time) | Timestamp(time)]) => {
                Timestamp(Period::named(unit)?.start_on_wall_clock(*time)?)
            }
            (Function::DateTrunc, [Text(unit) | Varchar(unit), Instant(time)]) => {
                Instant(Period::named(unit)?.start_in_zone(*time, self.zone())?)
            }
            (Function::ToTimestamp, [Exact(seconds)]) => Instant(count(seconds, 6)? * MICROSECOND),
            (Function::EpochMs, [Exact(millis)]) => Timestamp(count(millis, 0)? * (SECOND / 1_000)),
            (Function::MakeDate, [Exact(year), Exact(month), Exact(day)]) => {
                Date(make_date(count(year, 0)?, count(month, 0)?, count(day, 0)?).ok_or_else(calendar::out_of_range)?)
            }
            (Function::Timezone, [Text(zone) | Varchar(zone), Timestamp(time)]) => {
                Instant(calendar::to_instant(*time, named_zone(zone)?)?)
            }
            (Function::Timezone, [Text(zone) | Varchar(zone), Instant(time)]) => {
                Timestamp(calendar::to_wall_clock(*time, named_zone(zone)?)?)
            }
            (Function::Year, [Date(time) | Timestamp(time)]) => {
                Constant::integer(calendar::date_of(*time)?.year().into())
            }
            (Function::Year, [Instant(time)]) => {
                Constant::integer(calendar::date_of(calendar::to_wall_clock(*time, self.zone())?)?.year().into())
            }
            _ => {
                let shown: Vec<String> = arguments.iter().take(4).map(Constant::abridged).collect();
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

pub(super) fn make_date(year: i128, month: i128, day: i128) -> Option<i128> {
    NaiveDate::from_ymd_opt(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).map(calendar::midnight)
}

fn exact(left: Number, operator: Arithmetic, right: Number) -> Option<Constant> {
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

fn inexact(left: f64, operator: Arithmetic, right: f64, single: bool) -> Option<Constant> {
    let result = match operator {
        Arithmetic::Add => left + right,
        Arithmetic::Subtract => left - right,
        Arithmetic::Multiply => left * right,
        Arithmetic::Divide | Arithmetic::IntegerDivide => left / right,
        Arithmetic::Remainder => left % right,
    };
    // A division by zero would otherwise make `x < 1 / 0` true of every row.
    let result = if single { narrow(result).into() } else { result };
    result.is_finite().then(|| if single { Constant::Float(narrow(result)) } else { Constant::Double(result) })
}

/// A fraction of a day or month has no fixed length, so only seconds and less take one.
fn scale(interval: Interval, factor: Number) -> Option<Constant> {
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
