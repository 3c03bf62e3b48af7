//! Dates in other orders than year, month, day.

use std::borrow::Cow;

use arrow::datatypes::TimeUnit;
use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, Month, NaiveTime};
use lakecull_core::value::excerpt;
use lakecull_core::{Error, Result, Type, Value, Zone};

/// The meaning of `--date-format`.
pub(crate) enum DateFormat<'a> {
    DayFirst,
    MonthFirst,
    YearFirst,
    Pattern(Vec<Item<'a>>),
}

impl<'a> DateFormat<'a> {
    pub(crate) fn parse(format: &'a str) -> Result<Self> {
        match format.to_ascii_lowercase().as_str() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            "ymd" => Ok(Self::YearFirst),
            _ => {
                StrftimeItems::new(format).parse().ok().filter(|_| format.contains('%')).map(Self::Pattern).ok_or_else(
                    || {
                        Error::invalid(format!(
                            "--date-format takes dmy, mdy, ymd or a pattern such as %d.%m.%y, not '{format}'"
                        ))
                    },
                )
            }
        }
    }
}

/// A date or a timestamp. ISO 8601 is always understood.
pub(super) fn parse(text: &str, ty: &Type, format: Option<&DateFormat<'_>>, zone: Zone) -> Result<Value> {
    if let Some(DateFormat::Pattern(pattern)) = format
        && let Some(iso) = by_pattern(text.trim(), pattern)
    {
        return Value::parse(&iso, ty, zone);
    }
    Value::parse(text, ty, zone).or_else(|not_iso| {
        let doubt = |why: &str| Error::invalid(format!("'{}' {why}", excerpt(text)));
        let Some((parts, time)) = split(text.trim()) else {
            return Err(match text.trim().parse::<f64>() {
                Ok(_) => {
                    doubt("is a number, not a date; export dates as text, or give their pattern with --date-format")
                }
                Err(_) => not_iso,
            });
        };
        if let (Some(DateFormat::Pattern(_)), false) = (format, is_year(parts[0])) {
            return Err(doubt("does not follow the --date-format"));
        }
        let [year, month, day] = arrange(parts, format).map_err(doubt)?;
        let (time, space) = (on_24_hour_clock(time), if time.is_empty() { "" } else { " " });
        let iso = format!("{year:04}-{month:02}-{day:02}{space}{time}");
        Value::parse(&iso, ty, zone)
            .map_err(|error| if is_year(parts[0]) { error } else { error.context(format!("from '{}'", excerpt(text))) })
    })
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
    // Of two instants, the later one has been read.
    let shows_it =
        |halves: i64| zone.to_wall_clock(instant.saturating_sub(halves * HALF_HOUR)).ok() == Some(wall_clock);
    !shows_it(0) || (1..=4).any(shows_it)
}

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

/// Year, month and day, or the end of a sentence that says why they cannot be told apart.
fn arrange(parts: [&str; 3], format: Option<&DateFormat<'_>>) -> Result<[u32; 3], &'static str> {
    let named = parts.map(|part| part.parse::<Month>().ok().map(|month| month.number_from_month()));
    let [first, second, third] = [0, 1, 2].map(|at| named[at].or(parts[at].parse().ok()).unwrap_or(0));
    match (named, format) {
        ([None, _, None], _) if is_year(parts[0]) => Ok([first, second, third]),
        _ if !is_year(parts[2]) => Err("has no year of four digits; give its pattern, as in --date-format %d/%m/%y"),
        ([Some(_), Some(_), _], _) => Err("has two months"),
        ([Some(_), ..], _) | ([_, None, _], Some(DateFormat::MonthFirst)) => Ok([third, first, second]),
        ([_, Some(_), _], _) | (_, Some(DateFormat::DayFirst)) => Ok([third, second, first]),
        (_, Some(_)) => Err("does not follow the --date-format"),
        _ if first > 12 || first == second => Ok([third, second, first]),
        _ if second > 12 => Ok([third, first, second]),
        _ => Err("may have the day or the month first; pass --date-format dmy or --date-format mdy"),
    }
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
