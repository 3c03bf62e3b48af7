//! The text of dates, times and timestamps.

use super::reason::{OUT_OF_RANGE, Reason};
use crate::Type;
use crate::value::calendar::{
    CivilDate, MICROS_PER_DAY, MICROS_PER_SECOND, NANOS_PER_DAY, NANOS_PER_SECOND, SECONDS_PER_DAY, infinity,
    is_infinite, per_day,
};
use crate::value::cursor::{Cursor, parse_offset, split_digits, split_sign, without_trailing_zeros};
use crate::value::zone::Zone;

const DATE_FORM: &str = "write the date as YYYY-MM-DD";
const TIME_FORM: &str = "write the time as HH:MM:SS, with a fraction if it needs one";
const TOO_FINE: &str = "it is more precise than the type";

/// Reads a date or a timestamp, in the type's unit.
pub(super) fn parse_date_or_timestamp(text: &str, ty: &Type, zone: Zone) -> Result<i128, Reason> {
    let (per_day, infinity) = per_day(ty).zip(infinity(ty)).ok_or(DATE_FORM)?;
    if text.len() < 10 {
        let (negative, word) = split_sign(text.as_bytes());
        if word.eq_ignore_ascii_case(b"infinity") || word.eq_ignore_ascii_case(b"inf") {
            return Ok(if negative { -infinity } else { infinity }.into());
        }
    }

    let mut cursor = Cursor::new(text.as_bytes());
    let date = cursor.date().ok_or(DATE_FORM)?;
    if !date.exists() {
        return Err("the calendar has no such day".into());
    }
    let mut nanos = 0;
    let mut stated_zone = None;
    if !cursor.rest.is_empty() {
        if !(cursor.eat(b'T') || cursor.eat(b't') || cursor.eat_spaces()) {
            return Err(DATE_FORM.into());
        }
        nanos = cursor.time_of_day()?;
        stated_zone = cursor.zone()?;
    }

    let mut seconds = i128::from(date.to_days()) * i128::from(SECONDS_PER_DAY) + i128::from(nanos / NANOS_PER_SECOND);
    if let Type::TimestampTz(_) = ty {
        let wall_clock = i64::try_from(seconds).map_err(|_| OUT_OF_RANGE)?;
        seconds -= i128::from(stated_zone.unwrap_or(zone).offset_of_wall_clock(wall_clock));
    } else if stated_zone.is_some_and(|stated| stated != Zone::UTC) {
        // Engines disagree on whether to apply the offset or to drop it, and DuckDB does either, depending on the unit.
        return Err("the type has no time zone; leave the offset out, or give the time in UTC".into());
    }
    let value = if *ty == Type::Date {
        if nanos != 0 {
            return Err("it has a time of day".into());
        }
        date.to_days().into()
    } else {
        seconds * i128::from(per_day / SECONDS_PER_DAY) + in_unit(nanos % NANOS_PER_SECOND, per_day)?
    };
    if value.abs() < infinity.into() { Ok(value) } else { Err(OUT_OF_RANGE) }
}

/// Reads a time of day, in the type's unit. One with an offset moves to UTC.
pub(super) fn parse_time(text: &str, ty: &Type) -> Result<i128, Reason> {
    let mut cursor = Cursor::new(text.as_bytes());
    let mut nanos = cursor.time_of_day()?;
    let offset = match cursor.rest.trim_ascii_start() {
        b"" | b"Z" | b"z" => 0,
        rest => parse_offset(rest).ok_or(TIME_FORM)?,
    };
    if offset != 0 {
        if *ty != Type::TimeTz {
            return Err("the type has no time zone; leave the offset out".into());
        }
        nanos = (nanos - offset * NANOS_PER_SECOND).rem_euclid(NANOS_PER_DAY);
    }
    in_unit(nanos, per_day(ty).ok_or(TIME_FORM)?)
}

/// Nanoseconds as a whole count of the unit of which `per_day` make a day.
fn in_unit(nanos: i64, per_day: i64) -> Result<i128, Reason> {
    let nanos_per_unit = NANOS_PER_DAY / per_day;
    if nanos % nanos_per_unit == 0 { Ok((nanos / nanos_per_unit).into()) } else { Err(TOO_FINE.into()) }
}

impl Cursor<'_> {
    fn date(&mut self) -> Option<CivilDate> {
        let negative = !self.eat(b'+') && self.eat(b'-');
        // A year needs four digits, or 03/04/05 would be a day in the year 3. That of a TIMESTAMP_S can have twelve.
        let mut year = self.number(4, 12)?;
        let separator = *self.rest.first().filter(|byte| matches!(byte, b'-' | b'/'))?;
        self.expect(separator)?;
        let month = self.number(1, 2)?;
        self.expect(separator)?;
        let day = self.number(1, 2)?;
        if let Some((_, rest)) = self.rest.split_at_checked(5).filter(|(era, _)| era.eq_ignore_ascii_case(b" (BC)")) {
            if year == 0 || negative {
                return None;
            }
            (year, self.rest) = (1 - year, rest);
        }
        Some(CivilDate { year: if negative { -year } else { year }, month, day })
    }

    /// Nanoseconds since midnight, up to and including 24:00.
    fn time_of_day(&mut self) -> Result<i64, Reason> {
        let hours = self.number(1, 2).ok_or(TIME_FORM)?;
        let nanos = hours * 3600 * NANOS_PER_SECOND + self.past_the_hour()?;
        if nanos <= NANOS_PER_DAY { Ok(nanos) } else { Err("a day ends at 24:00:00".into()) }
    }

    /// Reads `:MM`, `:MM:SS` or `:MM:SS.fraction` as nanoseconds.
    pub(super) fn past_the_hour(&mut self) -> Result<i64, Reason> {
        let minutes = self.expect(b':').and_then(|()| self.number(1, 2)).ok_or(TIME_FORM)?;
        let (mut seconds, mut nanos) = (0, 0);
        if self.eat(b':') {
            seconds = self.number(1, 2).ok_or(TIME_FORM)?;
            if self.eat(b'.') {
                nanos = self.billionths()?;
            }
        }
        if minutes > 59 || seconds > 59 {
            return Err("minutes and seconds go up to 59".into());
        }
        Ok((minutes * 60 + seconds) * NANOS_PER_SECOND + nanos)
    }

    /// Reads the digits after a point, as billionths.
    pub(super) fn billionths(&mut self) -> Result<i64, Reason> {
        let (digits, rest) = split_digits(self.rest);
        self.rest = rest;
        match without_trailing_zeros(digits) {
            _ if digits.is_empty() => Err("digits must follow the point".into()),
            digits if digits.len() > 9 => Err(TOO_FINE.into()),
            digits => {
                Ok((0..9).fold(0, |sum, at| sum * 10 + digits.get(at).map_or(0, |digit| i64::from(digit - b'0'))))
            }
        }
    }

    /// The offset or the name that ends a timestamp, if any.
    fn zone(mut self) -> Result<Option<Zone>, Reason> {
        let spaced = self.eat_spaces();
        match self.rest {
            [] => Ok(None),
            b"Z" | b"z" => Ok(Some(Zone::UTC)),
            [b'+' | b'-', ..] => {
                Ok(Some(Zone::fixed(parse_offset(self.rest).ok_or("write the offset as +HH or +HH:MM")?)))
            }
            name if spaced => match String::from_utf8_lossy(name).parse() {
                Ok(zone) => Ok(Some(zone)),
                Err(error) => Err(format!("{error}").into()),
            },
            _ => Err(TIME_FORM.into()),
        }
    }
}

/// The text of a date, time or timestamp. None if the type is another, or cannot hold the number.
pub(super) fn show(value: i128, ty: &Type) -> Option<String> {
    let (value, per_day) = (i64::try_from(value).ok()?, per_day(ty)?);
    if is_infinite(value, ty) {
        return Some(if value < 0 { "-infinity" } else { "infinity" }.to_owned());
    }
    let time = |units: i64| show_clock(units.unsigned_abs(), (per_day / SECONDS_PER_DAY).unsigned_abs());
    let timestamp = || format!("{} {}", show_date(value.div_euclid(per_day)), time(value.rem_euclid(per_day)));
    match ty {
        Type::Date => i32::try_from(value).is_ok().then(|| show_date(value)),
        Type::Time(_) => (0..=per_day).contains(&value).then(|| time(value)),
        Type::TimeTz => (0..=MICROS_PER_DAY).contains(&value).then(|| time(value) + "+00"),
        Type::TimestampTz(_) => Some(timestamp() + "+00"),
        _ => Some(timestamp()),
    }
}

fn show_date(days: i64) -> String {
    match CivilDate::from_days(days) {
        CivilDate { year: year @ 1.., month, day } => format!("{year:04}-{month:02}-{day:02}"),
        CivilDate { year, month, day } => format!("{:04}-{month:02}-{day:02} (BC)", 1 - year),
    }
}

/// A span of microseconds as `HH:MM:SS`, with as many hours as it takes.
pub(super) fn show_micros(micros: u64) -> String {
    show_clock(micros, MICROS_PER_SECOND.unsigned_abs())
}

fn show_clock(units: u64, per_second: u64) -> String {
    let (seconds, fraction) = (units / per_second, units % per_second);
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if fraction == 0 {
        return clock;
    }
    let digits = format!("{fraction:0width$}", width = per_second.ilog10() as usize);
    format!("{clock}.{}", digits.trim_end_matches('0'))
}
