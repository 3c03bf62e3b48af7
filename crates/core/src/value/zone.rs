//! Time zones.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, LocalResult, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::calendar::{CivilDate, MICROS_PER_SECOND, SECONDS_PER_DAY};
use super::cursor::parse_offset;
use super::message::excerpt;
use crate::{Error, Result, nearest};

/// A time zone: an IANA name or a fixed offset. It parses from `Europe/Zurich`, `UTC` or `+05:30`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zone(Rules);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rules {
    SecondsEast(i64),
    Named(Tz),
}

impl Zone {
    /// The default.
    pub const UTC: Self = Self(Rules::SecondsEast(0));

    /// An offset that no real zone has. A text that gives the same instant here as in a real zone has its own offset.
    #[doc(hidden)]
    pub const NOWHERE: Self = Self(Rules::SecondsEast(60));

    pub(super) fn fixed(seconds_east: i64) -> Self {
        Self(Rules::SecondsEast(seconds_east))
    }

    /// The instant of a wall-clock time, both in microseconds since 1970. The infinities stay as they are.
    ///
    /// As in DuckDB, a time that the clocks skip is read with the offset from before the gap, and a time that they
    /// show twice is the later one.
    pub(crate) fn to_instant(self, wall_clock: i64) -> Result<i64> {
        shift(wall_clock, -self.offset_of_wall_clock(wall_clock.div_euclid(MICROS_PER_SECOND)))
    }

    /// The wall-clock time of an instant, both in microseconds since 1970. The infinities stay as they are.
    #[doc(hidden)]
    pub fn to_wall_clock(self, instant: i64) -> Result<i64> {
        shift(instant, self.offset_at(instant.div_euclid(MICROS_PER_SECOND)))
    }

    /// Seconds east of UTC at an instant, which is in seconds since 1970.
    pub(crate) fn offset_at(self, instant: i64) -> i64 {
        match self.0 {
            Rules::SecondsEast(seconds) => seconds,
            Rules::Named(zone) => seconds_east(&zone.offset_from_utc_datetime(&within_tables(instant))),
        }
    }

    /// Seconds east of UTC when the clocks show this time, which is in seconds since 1970.
    pub(super) fn offset_of_wall_clock(self, wall_clock: i64) -> i64 {
        match self.0 {
            Rules::SecondsEast(seconds) => seconds,
            Rules::Named(zone) => match zone.offset_from_local_datetime(&within_tables(wall_clock)) {
                LocalResult::Single(offset) | LocalResult::Ambiguous(_, offset) => seconds_east(&offset),
                LocalResult::None => self.offset_at(wall_clock.saturating_sub(SECONDS_PER_DAY)),
            },
        }
    }
}

fn shift(micros: i64, seconds: i64) -> Result<i64> {
    if seconds == 0 || micros == i64::MAX || micros == -i64::MAX {
        return Ok(micros);
    }
    match micros.checked_add(seconds * MICROS_PER_SECOND) {
        Some(moved) if moved.unsigned_abs() < i64::MAX.unsigned_abs() => Ok(moved),
        _ => Err(Error::invalid("the timestamp is out of range once its time zone is applied")),
    }
}

fn seconds_east(offset: &impl Offset) -> i64 {
    offset.fix().local_minus_utc().into()
}

/// A time that has the same offset and lies within chrono-tz's tables, which end with 2099.
///
/// Clocks change on given weekdays from March on, so a later year maps to the one before 2100 whose March starts on
/// the same weekday.
fn within_tables(seconds: i64) -> NaiveDateTime {
    const YEAR_1: i64 = -62_135_596_800;
    const YEAR_2100: i64 = 4_102_444_800;
    let mut seconds = seconds.max(YEAR_1);
    if seconds >= YEAR_2100 {
        let march = |year| CivilDate { year, month: 3, day: 1 }.to_days();
        let this_march = march(CivilDate::from_days(seconds / SECONDS_PER_DAY).year);
        let days_back = (2089..2100).map(|twin| this_march - march(twin)).find(|days| days % 7 == 0);
        seconds -= days_back.unwrap_or(0) * SECONDS_PER_DAY;
    }
    DateTime::from_timestamp(seconds, 0).unwrap_or_default().naive_utc()
}

impl Default for Zone {
    fn default() -> Self {
        Self::UTC
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim_ascii();
        if ["UTC", "Z", "GMT", "Etc/UTC"].iter().any(|utc| utc.eq_ignore_ascii_case(name)) {
            return Ok(Self::UTC);
        }
        if let Some(seconds) = parse_offset(name.as_bytes()) {
            return Ok(Self::fixed(seconds));
        }
        let any_case = || TZ_VARIANTS.iter().copied().find(|zone| zone.name().eq_ignore_ascii_case(name));
        if let Some(zone) = name.parse().ok().or_else(any_case) {
            return Ok(Self(Rules::Named(zone)));
        }
        let name = excerpt(name);
        let hint = match nearest(&name, TZ_VARIANTS.iter().map(|zone| zone.name())) {
            Some(near) => format!("did you mean '{near}'?"),
            None => "give a name like Europe/Zurich or an offset like +05:30".to_owned(),
        };
        Err(Error::invalid(format!("there is no time zone '{name}'; {hint}")))
    }
}

impl Serialize for Zone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Rules::Named(zone) => f.write_str(zone.name()),
            Rules::SecondsEast(0) => f.write_str("UTC"),
            Rules::SecondsEast(east) => {
                let (sign, seconds) = (if east < 0 { '-' } else { '+' }, east.abs());
                write!(f, "{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60)?;
                if seconds % 60 == 0 { Ok(()) } else { write!(f, ":{:02}", seconds % 60) }
            }
        }
    }
}
