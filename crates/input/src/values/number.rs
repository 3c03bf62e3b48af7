//! Decimal commas, grouped thousands and exponents.

use std::borrow::Cow;

use lakecull_core::Error;
use lakecull_core::value::excerpt;

/// Spreadsheets show a number of 12 digits or more with an exponent, and save it as they show it.
const SPREADSHEET_EXPONENT: i64 = 11;
/// These only ever group digits.
const GROUPERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Text that is made of a number's parts.
pub(crate) struct Number<'a> {
    text: &'a str,
    is_negative: bool,
    /// Digits, separators and groupers.
    mantissa: &'a str,
    exponent: Option<i64>,
}

impl<'a> Number<'a> {
    /// None if the text is no number.
    pub(crate) fn split(text: &'a str) -> Option<Self> {
        let text = text.trim();
        let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
        let is_part =
            |letter: char| letter.is_ascii_digit() || matches!(letter, '.' | ',') || GROUPERS.contains(&letter);
        let (mantissa, rest) = unsigned.split_at(unsigned.find(|letter| !is_part(letter)).unwrap_or(unsigned.len()));
        let exponent = if rest.is_empty() { None } else { Some(rest.strip_prefix(['e', 'E'])?.parse().ok()?) };
        let is_negative = unsigned.len() < text.len() && !text.starts_with('+');
        mantissa.bytes().any(|byte| byte.is_ascii_digit()).then_some(Self { text, is_negative, mantissa, exponent })
    }

    /// The decimal separator, if this value alone shows it.
    pub(crate) fn proven_separator(&self) -> Option<char> {
        let at = self.mantissa.bytes().rposition(|byte| matches!(byte, b'.' | b','))?;
        let (whole, last) = (&self.mantissa[..at], char::from(self.mantissa.as_bytes()[at]));
        if whole.bytes().any(|byte| char::from(byte) == last) {
            return Some(if last == '.' { ',' } else { '.' });
        }
        let could_group =
            self.mantissa.len() - at == 4 && matches!(whole.as_bytes(), [b'1'..=b'9', ..]) && whole.len() <= 3;
        (!could_group || self.exponent.is_some()).then_some(last)
    }

    /// The last point or comma.
    pub(crate) fn last_mark(&self) -> Option<char> {
        self.mantissa.bytes().rfind(|byte| matches!(byte, b'.' | b',')).map(char::from)
    }

    /// The number with a point and no grouping; none if its digits are not grouped in threes.
    pub(crate) fn plain(&self, separator: char) -> Option<Cow<'a, str>> {
        let (whole, fraction) = self.mantissa.rsplit_once(separator).unwrap_or((self.mantissa, ""));
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        if separator == '.' && is_digits(whole) && self.text.is_ascii() {
            return is_digits(fraction).then_some(self.text.into());
        }
        let other = if separator == '.' { ',' } else { '.' };
        let groups: Vec<&str> = whole.split(|letter| letter == other || GROUPERS.contains(&letter)).collect();
        let (first, rest) = groups.split_first()?;
        let leads_well = rest.is_empty() || ((1..=3).contains(&first.len()) && !first.starts_with('0'));
        let is_sound = leads_well
            && rest.iter().all(|group| group.len() == 3)
            && groups.iter().chain([&fraction]).all(|part| is_digits(part));
        let sign = if self.is_negative { "-" } else { "" };
        let point = if fraction.is_empty() { "" } else { "." };
        let exponent = self.exponent.map(|exponent| format!("e{exponent}")).unwrap_or_default();
        is_sound.then(|| format!("{sign}{}{point}{fraction}{exponent}", groups.concat()).into())
    }

    /// Whether the exponent stands in for digits before the point, as in `1.2E+11`.
    pub(crate) fn omits_digits(&self) -> bool {
        self.exponent.and_then(|exponent| usize::try_from(exponent).ok()).is_some_and(|exponent| {
            exponent > self.mantissa.rsplit_once(['.', ',']).map_or(0, |(_, fraction)| fraction.len())
        })
    }

    /// Whether it is written as programs print a float, and is too large for a float to have kept every digit.
    pub(crate) fn may_be_a_long_float(&self) -> bool {
        const FIRST_INEXACT: f64 = 9_007_199_254_740_992.0;
        (self.exponent.is_some() || self.mantissa.contains('.'))
            && self.text.parse::<f64>().is_ok_and(|number| number.abs() >= FIRST_INEXACT)
    }

    /// Whether it could as well be a list of short numbers, as `101 202` and `101,202,303` could.
    pub(crate) fn may_be_several(&self) -> bool {
        self.mantissa.contains(' ') || self.mantissa.matches(',').count() > 1
    }

    pub(crate) fn is_long(&self) -> bool {
        self.exponent.is_some_and(|exponent| exponent >= SPREADSHEET_EXPONENT)
    }
}

/// The unscaled value of a short run of digits with at most a minus sign and a point, if the type holds it.
pub(crate) fn simple_decimal(text: &str, precision: u8, scale: u8) -> Option<i128> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let point = digits.iter().position(|byte| *byte == b'.').unwrap_or(digits.len());
    let (whole, fraction) = (&digits[..point], digits.get(point + 1..).unwrap_or_default());
    let padding = u32::from(scale).checked_sub(u32::try_from(fraction.len()).ok()?)?;
    if whole.is_empty() || whole.len() + usize::from(scale) > usize::from(precision.min(18)) {
        return None;
    }
    let mut digits = whole.iter().chain(fraction);
    let value =
        digits.try_fold(0, |sum: i64, byte| byte.is_ascii_digit().then(|| sum * 10 + i64::from(byte - b'0')))?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Some((sign * value * 10_i64.pow(padding)).into())
}

/// Whether the text is what a spreadsheet makes of a long id.
pub(crate) fn looks_rounded(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1'..=b'9', .., b'E', b'+', _, _])
        && Number::split(text).is_some_and(|number| number.is_long())
}

pub(crate) fn rounded(text: &str) -> Error {
    Error::invalid(format!(
        "'{}' may be a number that a spreadsheet or a float rounded; export all of its digits, or use \
         `ReadOptions::allow_exponent` to take it as written",
        excerpt(text)
    ))
}
