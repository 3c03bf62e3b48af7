//! Arithmetic on points in time, all in nanoseconds since 1970.

use arrow::datatypes::TimeUnit;
use chrono::{Datelike, Months, NaiveDate};
use serde::{Deserialize, Serialize};

use super::tokens::abridged;
use crate::{Error, Result, Type, Zone};

pub(super) const MICROSECOND: i128 = 1_000;
pub(super) const SECOND: i128 = 1_000_000_000;
pub(super) const DAY: i128 = 86_400 * SECOND;
/// Stands for `infinity`, and its negation for `-infinity`. No finite date or timestamp comes near.
pub(super) const INFINITY: i128 = 1 << 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interval {
    pub(super) months: i32,
    pub(super) days: i32,
    pub(super) micros: i64,
}

/// How a DATE or timestamp type counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ticks {
    pub(super) nanos: i128,
    pub(super) infinity: i128,
}

impl Ticks {
    pub(super) fn of(ty: &Type) -> Option<Self> {
        match ty {
            Type::Date => Some(Self { nanos: DAY, infinity: i32::MAX.into() }),
            Type::Timestamp(unit) | Type::TimestampTz(unit) => {
                Some(Self { nanos: nanos_in(*unit), infinity: i64::MAX.into() })
            }
            _ => None,
        }
    }

    pub(super) fn to_nanos(self, ticks: i128) -> i128 {
        if ticks.saturating_abs() >= self.infinity { ticks.signum() * INFINITY } else { ticks * self.nanos }
    }

    /// The last tick that is not after this time, and whether it is this time.
    pub(super) fn floor(self, nanos: i128) -> (i128, bool) {
        match nanos.div_euclid(self.nanos) {
            _ if is_infinite(nanos) => (nanos.signum() * self.infinity, true),
            ticks if ticks >= self.infinity => (self.infinity - 1, false),
            ticks if ticks <= -self.infinity => (-self.infinity, false),
            ticks => (ticks, nanos % self.nanos == 0),
        }
    }
}

pub(super) fn nanos_in(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => MICROSECOND,
        TimeUnit::Nanosecond => 1,
    }
}

pub(super) fn is_infinite(nanos: i128) -> bool {
    nanos.abs() == INFINITY
}

pub(super) fn to_instant(wall_clock: i128, zone: Zone) -> Result<i128> {
    through_zone(wall_clock, zone, Zone::to_instant)
}

pub(super) fn to_wall_clock(instant: i128, zone: Zone) -> Result<i128> {
    through_zone(instant, zone, Zone::to_wall_clock)
}

fn through_zone(nanos: i128, zone: Zone, convert: fn(Zone, i64) -> Result<i64>) -> Result<i128> {
    if zone == Zone::UTC || is_infinite(nanos) {
        return Ok(nanos);
    }
    let micros = i64::try_from(nanos.div_euclid(MICROSECOND)).map_err(|_| out_of_range())?;
    Ok(i128::from(convert(zone, micros)?) * MICROSECOND + nanos.rem_euclid(MICROSECOND))
}

impl Interval {
    pub(super) fn times(self, factor: i128) -> Option<Self> {
        let scaled = |part: i128| part.checked_mul(factor);
        Some(Self {
            months: scaled(self.months.into())?.try_into().ok()?,
            days: scaled(self.days.into())?.try_into().ok()?,
            micros: scaled(self.micros.into())?.try_into().ok()?,
        })
    }

    pub(super) fn plus(self, other: Self) -> Option<Self> {
        Some(Self {
            months: self.months.checked_add(other.months)?,
            days: self.days.checked_add(other.days)?,
            micros: self.micros.checked_add(other.micros)?,
        })
    }

    /// Months go first and stop at the month's last day; then days; then the rest.
    pub(super) fn after_wall_clock(self, start: i128) -> Result<i128> {
        if is_infinite(start) {
            return Ok(start);
        }
        Ok(add_months(start, self.months)? + i128::from(self.days) * DAY + i128::from(self.micros) * MICROSECOND)
    }

    /// Months and days keep the time on the zone's clocks; the rest is elapsed time.
    pub(super) fn after_instant(self, start: i128, zone: Zone) -> Result<i128> {
        if is_infinite(start) {
            return Ok(start);
        }
        let elapsed = i128::from(self.micros) * MICROSECOND;
        // DuckDB applies the hours first when it goes back, and last when it goes forward.
        let (early, late) =
            if self.months < 0 || self.days < 0 || self.micros < 0 { (elapsed, 0) } else { (0, elapsed) };
        let mut instant = start + early;
        if self.months != 0 {
            instant = to_instant(add_months(to_wall_clock(instant, zone)?, self.months)?, zone)?;
        }
        if self.days != 0 {
            instant = add_days_in_zone(instant, self.days, zone)?;
        }
        Ok(instant + late)
    }
}

/// Where the clocks show a time twice, the one that whole days of 24 hours reach is taken.
fn add_days_in_zone(instant: i128, days: i32, zone: Zone) -> Result<i128> {
    let span = i128::from(days) * DAY;
    let wanted = to_wall_clock(instant, zone)? + span;
    if to_wall_clock(instant + span, zone)? == wanted { Ok(instant + span) } else { to_instant(wanted, zone) }
}

fn add_months(wall_clock: i128, months: i32) -> Result<i128> {
    if months == 0 {
        return Ok(wall_clock);
    }
    let (date, step) = (date_of(wall_clock)?, Months::new(months.unsigned_abs()));
    let moved = if months < 0 { date.checked_sub_months(step) } else { date.checked_add_months(step) };
    Ok(midnight(moved.ok_or_else(out_of_range)?) + wall_clock.rem_euclid(DAY))
}

/// A unit that `date_trunc` rounds down to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Period {
    Fixed(i128),
    Week,
    Months(i32),
}

impl Period {
    pub(super) fn named(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        Ok(match lower.strip_suffix('s').unwrap_or(&lower) {
            "microsecond" => Self::Fixed(MICROSECOND),
            "millisecond" => Self::Fixed(1_000 * MICROSECOND),
            "second" => Self::Fixed(SECOND),
            "minute" => Self::Fixed(60 * SECOND),
            "hour" => Self::Fixed(3_600 * SECOND),
            "day" => Self::Fixed(DAY),
            "week" => Self::Week,
            "month" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" => Self::Months(12),
            _ => return Err(super::parse::unsupported(&format!("date_trunc to '{}'", abridged(name)))),
        })
    }

    pub(super) fn start_on_wall_clock(self, time: i128) -> Result<i128> {
        match self {
            _ if is_infinite(time) => Ok(time),
            Self::Fixed(length) => Ok(time - time.rem_euclid(length)),
            // 1970 began three days after a Monday.
            Self::Week => Ok(time - (time + 3 * DAY).rem_euclid(7 * DAY)),
            Self::Months(count) => {
                let date = date_of(time)?;
                let month = date.month0() - date.month0() % count.unsigned_abs();
                NaiveDate::from_ymd_opt(date.year(), month + 1, 1).map(midnight).ok_or_else(out_of_range)
            }
        }
    }

    pub(super) fn start_in_zone(self, instant: i128, zone: Zone) -> Result<i128> {
        let wall_clock = to_wall_clock(instant, zone)?;
        let start = self.start_on_wall_clock(wall_clock)?;
        match self {
            // Keeping the offset stays within the same showing of an hour that the clocks repeat.
            Self::Fixed(length) if length <= 60 * SECOND => Ok(instant - (wall_clock - start)),
            _ => to_instant(start, zone),
        }
    }
}

pub(super) fn date_of(wall_clock: i128) -> Result<NaiveDate> {
    i32::try_from(wall_clock.div_euclid(DAY)).ok().and_then(NaiveDate::from_epoch_days).ok_or_else(out_of_range)
}

pub(super) fn midnight(date: NaiveDate) -> i128 {
    i128::from(date.to_epoch_days()) * DAY
}

pub(super) fn out_of_range() -> Error {
    Error::invalid("a date or time in the condition is out of range")
}
