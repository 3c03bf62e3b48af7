//! The text of a cell's number or date. A sheet stores both as floats, and only the cell's format tells them apart.

use std::time::Duration;

use calamine::ExcelDateTime;
use chrono::{NaiveDate, NaiveTime, TimeDelta};

use crate::text::CellKind;

const SECONDS_PER_DAY: f64 = 86_400.0;
/// What a spreadsheet shows for a date that it cannot.
const NO_DATE: &str = "########";

/// How a number format shows a value.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Shown {
    #[default]
    General,
    /// With at least so many digits before the point and exactly so many after it, as `00000` and `#,##0.00` do.
    Digits(usize, usize),
    IsoDate,
    Otherwise,
}

impl Shown {
    pub(super) fn by(format: &str) -> Self {
        // The first section is for positive numbers, and from `_` on there is only padding.
        let format = format.split([';', '_']).next().unwrap_or_default().replace('\\', "").to_ascii_lowercase();
        let (whole, fraction) = format.split_once('.').unwrap_or((&format, ""));
        match format.as_str() {
            "general" | "@" => Self::General,
            "yyyy-mm-dd" => Self::IsoDate,
            "" => Self::Otherwise,
            _ if format.len() > 60 => Self::Otherwise,
            _ if whole.trim_matches(['#', ',', '0']).is_empty() && fraction.trim_matches('0').is_empty() => {
                Self::Digits(whole.matches('0').count(), fraction.len())
            }
            _ => Self::Otherwise,
        }
    }
}

/// The text always reads back as the same float. It has the zeros that the cell shows, as a postcode needs.
pub(super) fn number(number: f64, shown: Shown) -> (String, CellKind) {
    if let Shown::Digits(whole, fraction) = shown {
        let width = usize::from(number < 0.0) + whole + usize::from(fraction > 0) + fraction;
        let text = format!("{number:0width$.fraction$}");
        if text.parse() == Ok(number) {
            return (text, CellKind::Number { is_as_shown: true });
        }
    }
    (number.to_string(), CellKind::Number { is_as_shown: shown == Shown::General })
}

/// A date, a time of day or a duration in ISO 8601, to the millisecond. A sheet's floats are not exact beyond that.
pub(super) fn moment(value: &ExcelDateTime, shown: Shown, is_1904: bool) -> (String, CellKind) {
    let text = iso_text(value.as_f64(), value.is_duration(), is_1904);
    let is_as_shown = |text: &str| shown == Shown::IsoDate && !text.contains(':');
    text.map_or((NO_DATE.to_owned(), CellKind::Error), |text| {
        let kind = CellKind::Date { is_as_shown: is_as_shown(&text) };
        (text, kind)
    })
}

fn iso_text(days: f64, is_duration: bool, is_1904: bool) -> Option<String> {
    let elapsed = Duration::try_from_secs_f64(days * SECONDS_PER_DAY + 0.0005).ok()?;
    let elapsed = TimeDelta::try_milliseconds(i64::try_from(elapsed.as_millis()).ok()?)?;
    if is_duration || days < 1.0 {
        let (hours, minutes_on) = (elapsed.num_hours(), (NaiveTime::MIN + elapsed).format("%M:%S%.f"));
        return Some(format!("{hours:02}:{minutes_on}"));
    }
    // Excel counts a 29 February 1900, which there was not.
    let day_zero = match elapsed.num_days() {
        _ if is_1904 => NaiveDate::from_ymd_opt(1904, 1, 1),
        ..60 => NaiveDate::from_ymd_opt(1899, 12, 31),
        60 => None,
        _ => NaiveDate::from_ymd_opt(1899, 12, 30),
    };
    let moment = day_zero?.and_time(NaiveTime::MIN).checked_add_signed(elapsed)?;
    let is_shown = moment.date() <= NaiveDate::from_ymd_opt(9999, 12, 31)?;
    is_shown.then(|| if moment.time() == NaiveTime::MIN { moment.date().to_string() } else { moment.to_string() })
}
