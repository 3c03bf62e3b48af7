//! Adding intervals to times and truncating them, by DuckDB's rules.
//!
//! A time here is an `i128` of nanoseconds since 1970, which holds every date and timestamp of every unit exactly. It
//! is either an instant or a wall-clock time, as its name says. [`TimeScale`] converts to and from a type's own unit.

use arrow::datatypes::TimeUnit;
use serde::{Deserialize, Serialize};

use super::calendar::{self, CivilDate, NANOS_PER_DAY, NANOS_PER_SECOND};
use super::zone::Zone;
use crate::{Error, Result, Type};

pub(crate) const MICROSECOND: i128 = 1_000;
pub(crate) const SECOND: i128 = NANOS_PER_SECOND as i128;
pub(crate) const DAY: i128 = NANOS_PER_DAY as i128;
/// Stands for `infinity`, and its negation for `-infinity`. No finite date or timestamp comes near.
pub(crate) const INFINITY: i128 = 1 << 120;

/// SQL's INTERVAL. The parts are kept apart because a month and a day have no fixed length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub(crate) months: i32,
    pub(crate) days: i32,
    pub(crate) micros: i64,
}

/// The unit in which a DATE or timestamp type counts. One such unit is a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TimeScale {
    nanos_per_tick: i128,
    /// The count of ticks that stands for `infinity`.
    pub(crate) infinity: i128,
}

impl TimeScale {
    pub(crate) const DATE: Self = Self { nanos_per_tick: DAY, infinity: i32::MAX as i128 };

    /// None unless the type is DATE or a timestamp.
    pub(crate) fn of(ty: &Type) -> Option<Self> {
        let infinity = calendar::infinity(ty)?.into();
        Some(Self { nanos_per_tick: (NANOS_PER_DAY / calendar::per_day(ty)?).into(), infinity })
    }

    pub(crate) fn to_nanos(self, ticks: i128) -> i128 {
        // A finite count has at most 63 bits and a tick 47, so the product never wraps. This runs once per row.
        if ticks.saturating_abs() >= self.infinity {
            ticks.signum() * INFINITY
        } else {
            ticks.wrapping_mul(self.nanos_per_tick)
        }
    }

    /// The last tick that is not after this time, and whether it is exactly this time.
    pub(crate) fn floor(self, nanos: i128) -> (i128, bool) {
        if is_infinite(nanos) {
            return (nanos.signum() * self.infinity, true);
        }
        // This runs once per row, and dividing is several times quicker in 64 bits.
        let ticks = match (i64::try_from(nanos), i64::try_from(self.nanos_per_tick)) {
            (Ok(nanos), Ok(per_tick)) => nanos.div_euclid(per_tick).into(),
            _ => nanos.div_euclid(self.nanos_per_tick),
        };
        match ticks {
            ticks if ticks >= self.infinity => (self.infinity - 1, false),
            ticks if ticks <= -self.infinity => (-self.infinity, false),
            ticks => (ticks, ticks.wrapping_mul(self.nanos_per_tick) == nanos),
        }
    }

    /// The tick that is exactly this time. Fails if there is none.
    pub(crate) fn exactly(self, nanos: i128) -> Result<i128> {
        if let (ticks, true) = self.floor(nanos) { Ok(ticks) } else { Err(out_of_range()) }
    }
}

pub(crate) fn nanos_in(unit: TimeUnit) -> i128 {
    (NANOS_PER_SECOND / calendar::per_second(unit)).into()
}

pub(crate) fn is_infinite(nanos: i128) -> bool {
    nanos == INFINITY || nanos == -INFINITY
}

pub(crate) fn to_instant(wall_clock: i128, zone: Zone) -> Result<i128> {
    through_zone(wall_clock, zone, Zone::to_instant)
}

pub(crate) fn to_wall_clock(instant: i128, zone: Zone) -> Result<i128> {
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
    pub(crate) fn times(self, factor: i128) -> Option<Self> {
        let scaled = |part: i128| part.checked_mul(factor);
        Some(Self {
            months: scaled(self.months.into())?.try_into().ok()?,
            days: scaled(self.days.into())?.try_into().ok()?,
            micros: scaled(self.micros.into())?.try_into().ok()?,
        })
    }

    pub(crate) fn plus(self, other: Self) -> Option<Self> {
        Some(Self {
            months: self.months.checked_add(other.months)?,
            days: self.days.checked_add(other.days)?,
            micros: self.micros.checked_add(other.micros)?,
        })
    }

    /// Adds the interval to a wall-clock time: first the months, stopping at a month's last day, then the rest.
    pub(crate) fn after_wall_clock(self, start: i128) -> Result<i128> {
        if is_infinite(start) {
            return Ok(start);
        }
        Ok(add_months(start, self.months)? + i128::from(self.days) * DAY + i128::from(self.micros) * MICROSECOND)
    }

    /// Adds the interval to an instant. Months and days keep the time on the zone's clocks; the rest is elapsed time.
    pub(crate) fn after_instant(self, start: i128, zone: Zone) -> Result<i128> {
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

/// If the resulting wall-clock time occurs twice, DuckDB prefers the one that is a multiple of 24 hours away.
fn add_days_in_zone(instant: i128, days: i32, zone: Zone) -> Result<i128> {
    let span = i128::from(days) * DAY;
    let wanted = to_wall_clock(instant, zone)? + span;
    if to_wall_clock(instant + span, zone)? == wanted { Ok(instant + span) } else { to_instant(wanted, zone) }
}

fn add_months(wall_clock: i128, months: i32) -> Result<i128> {
    if months == 0 {
        return Ok(wall_clock);
    }
    Ok(midnight(date_of(wall_clock)?.add_months(months.into())) + wall_clock.rem_euclid(DAY))
}

/// A unit that `date_trunc` rounds down to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TruncUnit {
    /// This many nanoseconds.
    Fixed(i128),
    Week,
    Months(i64),
}

impl TruncUnit {
    pub(crate) fn start_on_wall_clock(self, time: i128) -> Result<i128> {
        match self {
            _ if is_infinite(time) => Ok(time),
            Self::Fixed(length) => Ok(time - time.rem_euclid(length)),
            // 1970 began three days after a Monday.
            Self::Week => Ok(time - (time + 3 * DAY).rem_euclid(7 * DAY)),
            Self::Months(count) => {
                let date = date_of(time)?;
                Ok(midnight(CivilDate { month: date.month - (date.month - 1) % count, day: 1, ..date }))
            }
        }
    }

    pub(crate) fn start_in_zone(self, instant: i128, zone: Zone) -> Result<i128> {
        let wall_clock = to_wall_clock(instant, zone)?;
        let start = self.start_on_wall_clock(wall_clock)?;
        match self {
            // Up to a minute, the instant keeps its own offset. Otherwise, in an hour that the clocks repeat, it could
            // jump to the other occurrence of that hour.
            Self::Fixed(length) if length <= 60 * SECOND => Ok(instant - (wall_clock - start)),
            _ => to_instant(start, zone),
        }
    }
}

/// Fails for a time that no DATE holds, and for the infinities.
pub(crate) fn date_of(wall_clock: i128) -> Result<CivilDate> {
    let days = i32::try_from(wall_clock.div_euclid(DAY)).map_err(|_| out_of_range())?;
    Ok(CivilDate::from_days(days.into()))
}

pub(crate) fn midnight(date: CivilDate) -> i128 {
    i128::from(date.to_days()) * DAY
}

pub(crate) fn out_of_range() -> Error {
    Error::invalid("a date or time is out of range")
}
