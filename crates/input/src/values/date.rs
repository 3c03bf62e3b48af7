//! Dates in other orders than year, month, day.

use std::borrow::Cow;

use arrow::datatypes::TimeUnit;
use chrono::format::{Item, Parsed, parse_and_remainder};
use chrono::{Datelike, Month, NaiveTime};
use lakecull_core::value::excerpt;
use lakecull_core::{Error, Field, Result, Type, Value, Zone};

use crate::conventions::{Answer, Convention, Conventions, Question};
use crate::options::DateFormat;

const NOT_IN_FORMAT: &str = "does not follow `ReadOptions::date_format`";
/// From 1927 to 2173. As seconds, these would all be in the first two days of 1970.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 10_000.0..100_000.0;

/// Reads the dates or timestamps of one column.
pub(super) struct DateParser<'a> {
    pub(super) field: &'a Field,
    pub(super) format: Option<&'a DateFormat<'a>>,
    pub(super) conventions: &'a Conventions,
}

impl DateParser<'_> {
    pub(super) fn follows_pattern(&self, text: &str) -> bool {
        matches!(self.format, Some(DateFormat::Pattern(pattern)) if by_pattern(text.trim(), pattern).is_some())
    }

    /// ISO 8601 is always understood.
    pub(super) fn parse(&self, text: &str, zone: Zone) -> Result<Value> {
        let ty = &self.field.ty;
        if let Some(DateFormat::Pattern(pattern)) = self.format
            && let Some(iso) = by_pattern(text.trim(), pattern)
        {
            return Value::parse(&iso, ty, zone);
        }
        let not_iso = match Value::parse(text, ty, zone) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let Some((parts, time)) = split(text.trim()) else {
            let why = "is a number, not a date; if it counts from 1970, use `ReadOptions::epoch(EpochUnit::Seconds)` or \
                       `ReadOptions::epoch(EpochUnit::Milliseconds)`; otherwise export dates as text, or give their \
                       pattern with `ReadOptions::date_format`";
            let Ok(number) = text.trim().parse::<f64>() else { return Err(not_iso) };
            let days = "is a number, not a date; if it is a spreadsheet's count of days, give its cells a date \
                        format, and otherwise give its pattern with `ReadOptions::date_format`";
            return Err(refusal(text, if SPREADSHEET_DAYS.contains(&number) { days } else { why }));
        };
        let [year, month, day] = self.year_month_day(parts, text)?;
        let (time, space) = (on_24_hour_clock(time), if time.is_empty() { "" } else { " " });
        let iso = format!("{year:04}-{month:02}-{day:02}{space}{time}");
        Value::parse(&iso, ty, zone)
            .map_err(|error| if is_year(parts[0]) { error } else { error.context(format!("from '{}'", excerpt(text))) })
    }

    fn year_month_day(&self, parts: [&str; 3], text: &str) -> Result<[u32; 3]> {
        let named = parts.map(|part| part.parse::<Month>().ok().map(|month| month.number_from_month()));
        let [first, second, third] = [0, 1, 2].map(|at| named[at].or(parts[at].parse().ok()).unwrap_or(0));
        let is_day_first = match (named, self.format) {
            ([None, _, None], _) if is_year(parts[0]) => return Ok([first, second, third]),
            (_, Some(DateFormat::Pattern(_))) => return Err(refusal(text, NOT_IN_FORMAT)),
            _ if !is_year(parts[2]) => {
                let why =
                    "has no year of four digits; give its pattern, as in `ReadOptions::date_format(\"%d/%m/%y\")`";
                return Err(refusal(text, why));
            }
            ([Some(_), Some(_), _], _) => return Err(refusal(text, "has two months")),
            ([Some(_), ..], _) | ([_, None, _], Some(DateFormat::MonthFirst)) => false,
            ([_, Some(_), _], _) | (_, Some(DateFormat::DayFirst)) => true,
            (_, Some(DateFormat::YearFirst)) => return Err(refusal(text, NOT_IN_FORMAT)),
            _ => self.is_day_first(first, second, text)?,
        };
        Ok(if is_day_first { [third, second, first] } else { [third, first, second] })
    }

    /// For a date that begins with these two numbers, in a column of no given format.
    fn is_day_first(&self, first: u32, second: u32, text: &str) -> Result<bool> {
        let question = Question::DateOrder(self.field.id);
        if first == second {
            Ok(true)
        } else if first > 12 {
            self.conventions.show(question, Convention::DayFirst, text).map(|()| true)
        } else if second > 12 {
            self.conventions.show(question, Convention::MonthFirst, text).map(|()| false)
        } else {
            match self.conventions.ask(question, None, text) {
                Answer::Known(order) => Ok(order == Convention::DayFirst),
                Answer::NotYet => Ok(true),
                Answer::Unknown => Err(refusal(
                    text,
                    "may have the day or the month first; use `ReadOptions::date_format(\"dmy\")` or \
                     `ReadOptions::date_format(\"mdy\")`",
                )),
            }
        }
    }
}

fn refusal(text: &str, why: &str) -> Error {
    Error::invalid(format!("'{}' {why}", excerpt(text)))
}

/// Whether a time, read in a zone and in UTC, is one that the zone's clocks skip or show twice.
pub(super) fn is_at_clock_change(instant: &Value, wall_clock: &Value, ty: &Type, zone: Zone) -> bool {
    const HALF_HOUR: i64 = 1_800_000_000;
    let micros = |value: &Value| match (value, ty) {
        (Value::Integer(nanos), Type::TimestampTz(TimeUnit::Nanosecond)) => i64::try_from(nanos / 1_000).ok(),
        (Value::Integer(micros), Type::TimestampTz(TimeUnit::Microsecond)) => i64::try_from(*micros).ok(),
        _ => None,
    };
    let Some((instant, wall_clock)) = micros(instant).zip(micros(wall_clock)) else { return false };
    // A time that the clocks show twice is read as the later instant, so the earlier one is looked for.
    let shows_it =
        |halves: i64| zone.to_wall_clock(instant.saturating_sub(halves * HALF_HOUR)).ok() == Some(wall_clock);
    !shows_it(0) || (1..=4).any(shows_it)
}

/// The text in ISO 8601, if it follows the pattern.
fn by_pattern(text: &str, pattern: &[Item<'_>]) -> Option<String> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, pattern.iter()).ok()?;
    if parsed.timestamp().is_some() {
        return rest
            .is_empty()
            .then(|| parsed.to_datetime().ok().map(|instant| instant.naive_utc().to_string() + "Z"))?;
    }
    // `%Y` would take 24 for the year 24.
    let date = parsed.to_naive_date().ok().filter(|date| date.year() >= 1000)?;
    if parsed.hour_mod_12().is_none() {
        let space = if rest.starts_with(' ') { " " } else { "" };
        return (rest.is_empty() || rest.starts_with([' ', 'T']))
            .then(|| format!("{date}{space}{}", on_24_hour_clock(rest.trim_start())));
    }
    if parsed.minute().is_none() {
        parsed.set_minute(0).ok()?;
    }
    let offset = parsed.to_fixed_offset().map(|offset| offset.to_string()).unwrap_or_default();
    Some(format!("{date} {}{offset}{rest}", parsed.to_naive_time().ok()?))
}

/// The three parts of a date, and what follows them.
fn split(text: &str) -> Option<([&str; 3], &str)> {
    let mut rest = text;
    let mut part = |is_last: bool| {
        let is_number = rest.starts_with(|letter: char| letter.is_ascii_digit());
        let belongs = |letter: char| if is_number { letter.is_ascii_digit() } else { letter.is_ascii_alphabetic() };
        let (part, after) = rest.split_at(rest.find(|letter| !belongs(letter)).unwrap_or(rest.len()));
        rest = after.trim_start_matches(if is_last { &[' ', ',', 'T'][..] } else { &['/', '.', '-', ' ', ','] });
        let is_cut_off = rest.len() < after.len() || (is_last && rest.is_empty());
        (is_cut_off && if is_number { part.len() <= 4 } else { part.parse::<Month>().is_ok() }).then_some(part)
    };
    let parts = [part(false)?, part(false)?, part(true)?];
    Some((parts, rest))
}

fn is_year(part: &str) -> bool {
    part.len() == 4 && part.bytes().all(|byte| byte.is_ascii_digit())
}

/// Rewrites a time with AM or PM, and leaves any other.
pub(super) fn on_24_hour_clock(time: &str) -> Cow<'_, str> {
    if !time.ends_with(['m', 'M']) {
        return time.into();
    }
    let parsed =
        ["%I:%M:%S%.f %p", "%I:%M %p"].iter().find_map(|pattern| NaiveTime::parse_from_str(time, pattern).ok());
    parsed.map_or(time.into(), |time| time.to_string().into())
}
