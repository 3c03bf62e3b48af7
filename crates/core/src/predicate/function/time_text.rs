//! `strftime` and `strptime`, with DuckDB's format codes.

use std::io::Write;

use super::call::{Call, Signature};
use super::cast_text::offset_text;
use super::time::{HOUR, MINUTE, Moment, Part, point};
use super::types::{TIMESTAMP, TIMESTAMPTZ, is_point_in_time};
use crate::predicate::error::unsupported;
use crate::value::calendar::CivilDate;
use crate::value::excerpt;
use crate::value::time_math::{self, DAY, SECOND};
use crate::{Error, Result, Type};

const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November",
    "December",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Item {
    Letter(char),
    /// The letter after `%`, and whether a number is padded with zeros.
    Code(char, bool),
}

/// `allowed` holds the codes that the function takes.
fn parse_format(format: &str, allowed: &str) -> Result<Vec<Item>> {
    let (mut items, mut letters) = (Vec::new(), format.chars().peekable());
    while let Some(letter) = letters.next() {
        if letter != '%' {
            items.push(Item::Letter(letter));
            continue;
        }
        let is_padded = letters.next_if_eq(&'-').is_none();
        match letters.next().filter(|code| is_padded || "dmyHIMSj".contains(*code)) {
            Some('%') => items.push(Item::Letter('%')),
            Some('c') => items.extend(parse_format("%Y-%m-%d %H:%M:%S", allowed)?),
            Some('x') => items.extend(parse_format("%Y-%m-%d", allowed)?),
            Some('X' | 'T') => items.extend(parse_format("%H:%M:%S", allowed)?),
            Some(code) if allowed.contains(code) => items.push(Item::Code(code, is_padded)),
            code => {
                let code = String::from_iter(code);
                return Err(unsupported(&format!("the code %{code} in the format '{}'", excerpt(format))));
            }
        }
    }
    Ok(items)
}

/// The format may come before the time or after it.
pub(super) fn strftime(call: &Call<'_>) -> Result<Signature> {
    let time = usize::from(is_point_in_time(&call.argument(1)?.ty));
    let mut signature = format(call, time, call.constant_text(1 - time, "a format")?)?;
    signature.arguments.insert(1 - time, Type::Varchar);
    Ok(signature)
}

/// `dayname` and `monthname`, which are NULL for the infinities.
pub(super) fn name(call: &Call<'_>, code: &str) -> Result<Signature> {
    format(call, 0, code)
}

fn format(call: &Call<'_>, index: usize, format: &str) -> Result<Signature> {
    let (items, ty) = (parse_format(format, "aAbBhdfgGHIjmMnpSuUVwWyYz")?, point(call, index)?);
    let (zone, shows_infinity) = (call.zone_of(&ty), call.count() > 1);
    Ok(Signature::new([ty], Type::Varchar, move |batch| {
        let times = batch.times(index)?;
        batch.make_strings(|row, text| {
            let time = times.get(row);
            let Some(moment) = Moment::of(time, zone)? else {
                text.extend_from_slice(if time < 0 { b"-infinity" } else { b"infinity" });
                return Ok(shows_infinity);
            };
            let offset = i128::from(moment.days) * DAY + i128::from(moment.nanos) - time;
            for item in &items {
                write_item(*item, moment, offset, text).map_err(|error| Error::invalid(error.to_string()))?;
            }
            Ok(true)
        })
    }))
}

fn write_item(item: Item, moment: Moment, offset: i128, text: &mut Vec<u8>) -> std::io::Result<()> {
    let (code, is_padded) = match item {
        Item::Letter(letter) => return write!(text, "{letter}"),
        Item::Code(code, is_padded) => (code, is_padded),
    };
    let part = |part| moment.part(part);
    let name = |names: &[&'static str], index: i64| names[usize::try_from(index).unwrap_or(0)];
    let (number, width) = match code {
        'a' => return write!(text, "{:.3}", name(&WEEKDAYS, part(Part::Weekday))),
        'A' => return write!(text, "{}", name(&WEEKDAYS, part(Part::Weekday))),
        'b' | 'h' => return write!(text, "{:.3}", name(&MONTHS, part(Part::Month) - 1)),
        'B' => return write!(text, "{}", name(&MONTHS, part(Part::Month) - 1)),
        'p' => return write!(text, "{}", if part(Part::Hour) < 12 { "AM" } else { "PM" }),
        'z' => return write!(text, "{}", offset_text(offset)),
        'Y' => (part(Part::Year), if part(Part::Year) < 0 { 0 } else { 4 }),
        'G' => (part(Part::IsoYear), 4),
        'y' => (part(Part::Year).abs() % 100, 2),
        'm' => (part(Part::Month), 2),
        'd' => (part(Part::Day), 2),
        'j' => (part(Part::DayOfYear), 3),
        'u' => (part(Part::IsoWeekday), 1),
        'w' => (part(Part::Weekday), 1),
        'U' => ((part(Part::DayOfYear) + 6 - part(Part::Weekday)) / 7, 2),
        'W' => ((part(Part::DayOfYear) + 7 - part(Part::IsoWeekday)) / 7, 2),
        'V' => (part(Part::Week), 2),
        'H' => (part(Part::Hour), 2),
        'I' => ((part(Part::Hour) + 11) % 12 + 1, 2),
        'M' => (part(Part::Minute), 2),
        'S' => (part(Part::Second), 2),
        'g' => (part(Part::Millisecond) % 1_000, 3),
        'f' => (part(Part::Microsecond) % 1_000_000, 6),
        _ => (moment.nanos % 1_000_000_000, 9),
    };
    write!(text, "{number:0width$}", width = if is_padded { width } else { 0 })
}

/// With `%z` in the format, the result is an instant.
pub(super) fn strptime(call: &Call<'_>, null_on_failure: bool) -> Result<Signature> {
    let format = call.constant_text(1, "a format")?.to_owned();
    let items = parse_format(&format, "aAbBhdfgHIjmMpSyYz")?;
    let result = if items.contains(&Item::Code('z', true)) { TIMESTAMPTZ } else { TIMESTAMP };
    Ok(Signature::new([Type::Varchar, Type::Varchar], result, move |batch| {
        let texts = batch.strings(0)?;
        batch.make_times(|row| match read(texts.get(row)?, &items) {
            None if !null_on_failure => {
                let (text, format) = (excerpt(texts.get(row)?), excerpt(&format));
                Err(Error::invalid(format!(
                    "'{text}' is no time in the format '{format}'; try_strptime() gives NULL for it"
                )))
            }
            time => Ok(time),
        })
    }))
}

fn read(text: &str, items: &[Item]) -> Option<i128> {
    let mut text = Scanner(text.trim_ascii_start());
    let mut date = CivilDate { year: 1900, month: 1, day: 1 };
    let (mut hour, mut nanos, mut is_afternoon, mut day_of_year) = (0, 0, None, None);
    for (index, item) in items.iter().enumerate() {
        let Item::Code(code, _) = *item else {
            let follows_space = matches!(items[..index].last(), Some(Item::Letter(' ')));
            text.letter(*item, follows_space)?;
            continue;
        };
        match code {
            'Y' => date.year = text.number(4, 0..=9_999)?,
            'y' => date.year = (text.number(2, 0..=99)? + 31) % 100 + 1_969,
            'm' => date.month = text.number(2, 1..=12)?,
            'd' => date.day = text.number(2, 1..=31)?,
            'j' => day_of_year = Some(text.number(3, 1..=366)?),
            'b' | 'h' | 'B' => date.month = text.name(&MONTHS, code != 'B')? + 1,
            'a' | 'A' => _ = text.name(&WEEKDAYS, code == 'a')?,
            'H' => hour = text.number(2, 0..=23)?,
            'I' => hour = text.number(2, 1..=12)?,
            'p' => is_afternoon = Some(text.name(&["AM", "PM"], false)?),
            'M' => nanos += i128::from(text.number(2, 0..=59)?) * MINUTE,
            'S' => nanos += i128::from(text.number(2, 0..=59)?) * SECOND,
            'z' => nanos -= text.offset()?,
            _ => nanos += text.fraction(if code == 'f' { 6 } else { 3 })?,
        }
    }
    if let Some(half) = is_afternoon {
        hour = Some(hour).filter(|hour| *hour <= 12)? % 12 + 12 * half;
    }
    if let Some(day) = day_of_year {
        date = CivilDate::from_days(CivilDate { month: 1, day: 1, ..date }.to_days() + day - 1);
    }
    (date.exists() && text.0.trim_ascii().is_empty())
        .then(|| time_math::midnight(date) + i128::from(hour) * HOUR + nanos)
}

/// What is left of a text.
struct Scanner<'a>(&'a str);

impl Scanner<'_> {
    /// A run of spaces in the format stands for any run of them.
    fn letter(&mut self, item: Item, follows_space: bool) -> Option<()> {
        self.0 = match item {
            Item::Letter(' ') if follows_space => self.0,
            Item::Letter(' ') => self.0.strip_prefix(|letter: char| letter.is_ascii_whitespace())?.trim_ascii_start(),
            Item::Letter(letter) => self.0.strip_prefix(letter)?,
            Item::Code(..) => return None,
        };
        Some(())
    }

    fn number(&mut self, most_digits: usize, range: std::ops::RangeInclusive<i64>) -> Option<i64> {
        let (digits, rest) = self.0.split_at(self.0.bytes().take(most_digits).take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        digits.parse().ok().filter(|number| range.contains(number))
    }

    fn fraction(&mut self, most_digits: usize) -> Option<i128> {
        let before = self.0.len();
        let digits = i128::from(self.number(most_digits, 0..=999_999)?);
        Some((self.0.len()..before).fold(digits * SECOND, |nanos, _| nanos / 10))
    }

    /// The index of the name that comes next, in any case.
    fn name(&mut self, names: &[&str], is_short: bool) -> Option<i64> {
        let (index, rest) = names.iter().zip(0..).find_map(|(name, index)| {
            let name = if is_short { &name[..3] } else { name };
            let (start, rest) = self.0.split_at_checked(name.len())?;
            start.eq_ignore_ascii_case(name).then_some((index, rest))
        })?;
        self.0 = rest;
        Some(index)
    }

    /// `+01`, `+0130` or `+01:30`, in nanoseconds.
    fn offset(&mut self) -> Option<i128> {
        let sign = 1 - 2 * i128::from(self.name(&["+", "-"], false)?);
        let hours = i128::from(self.number(2, 0..=99)?);
        self.0 = self.0.strip_prefix(':').unwrap_or(self.0);
        Some(sign * (hours * HOUR + i128::from(self.number(2, 0..=99).unwrap_or(0)) * MINUTE))
    }
}
