//! The text of booleans, integers, decimals and floats.

use std::ops::RangeInclusive;

use super::text::{OUT_OF_RANGE, Why};
use crate::Type;

/// The numbers that a boolean, integer or decimal type holds.
#[derive(Clone, Debug)]
pub(crate) struct Exact {
    pub(crate) unscaled: RangeInclusive<i128>,
    pub(crate) scale: u8,
}

pub(crate) fn exact(ty: &Type) -> Option<Exact> {
    let signed = |bits: u32| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1;
    let unsigned = |bits: u32| 0..=(1 << bits) - 1;
    let unscaled = match ty {
        Type::Boolean => unsigned(1),
        Type::Int8 => signed(8),
        Type::Int16 => signed(16),
        Type::Int32 => signed(32),
        Type::Int64 => signed(64),
        Type::UInt8 => unsigned(8),
        Type::UInt16 => unsigned(16),
        Type::UInt32 => unsigned(32),
        Type::UInt64 => unsigned(64),
        Type::Decimal { precision, scale } if scale <= precision => {
            let limit = power_of_ten((*precision).into())? - 1;
            return Some(Exact { unscaled: -limit..=limit, scale: *scale });
        }
        _ => return None,
    };
    Some(Exact { unscaled, scale: 0 })
}

pub(super) fn power_of_ten(exponent: i64) -> Option<i128> {
    const POWERS: [i128; 39] = {
        let (mut powers, mut index) = ([1; 39], 1);
        while index < powers.len() {
            powers[index] = powers[index - 1] * 10;
            index += 1;
        }
        powers
    };
    POWERS.get(usize::try_from(exponent).ok()?).copied()
}

pub(super) fn parse_boolean(text: &str) -> Result<bool, Why> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if among(["true", "t", "1", "yes", "y"]) {
        Ok(true)
    } else if among(["false", "f", "0", "no", "n"]) {
        Ok(false)
    } else {
        Err("write true or false".into())
    }
}

/// The unscaled value of a number that the type holds without rounding.
pub(super) fn parse_exact(text: &str, ty: &Exact) -> Result<i128, Why> {
    const MALFORMED: &str = "write a number in digits, without separators";
    let (negative, text) = split_sign(text.as_bytes());
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
    let exponent = match rest {
        _ if whole.is_empty() && fraction.is_empty() => None,
        [] => Some(0),
        [b'e' | b'E', exponent @ ..] => parse_exponent(exponent),
        _ => None,
    };
    let exponent = exponent.ok_or(MALFORMED)?;

    // Trailing zeros move into the exponent, so that what remains is inexact exactly when it must be divided.
    let fraction = without_trailing_zeros(fraction);
    let significant = if fraction.is_empty() { without_trailing_zeros(whole) } else { whole };
    if significant.is_empty() && fraction.is_empty() {
        return Ok(0);
    }
    let length = |digits: &[u8]| i64::try_from(digits.len()).unwrap_or(i64::MAX);
    let shift = exponent + i64::from(ty.scale) + length(whole) - length(significant) - length(fraction);
    if shift < 0 {
        return Err(match ty.scale {
            0 => "it is not a whole number".into(),
            scale => format!("it has more than {scale} digits after the point").into(),
        });
    }
    let mut digits = significant.iter().chain(fraction).map(|digit| digit - b'0');
    let magnitude = if length(significant) + length(fraction) + shift <= 18 {
        // Nearly every number fits 64 bits, where nothing needs checking.
        let digits = digits.fold(0, |sum: u64, digit| sum * 10 + u64::from(digit));
        power_of_ten(shift).map(|power| i128::from(digits) * power)
    } else {
        (digits.try_fold(0, |sum: i128, digit| sum.checked_mul(10)?.checked_add(digit.into())))
            .and_then(|digits| digits.checked_mul(power_of_ten(shift)?))
    };
    (magnitude.map(|magnitude| if negative { -magnitude } else { magnitude }))
        .filter(|value| ty.unscaled.contains(value))
        .ok_or(OUT_OF_RANGE)
}

fn parse_exponent(text: &[u8]) -> Option<i64> {
    // Beyond the length of any text, so capping changes no verdict.
    const CAP: i64 = 1 << 50;
    let (negative, text) = split_sign(text);
    let (digits, rest) = split_digits(text);
    let size = digits.iter().fold(0, |sum, digit| (sum * 10 + i64::from(digit - b'0')).min(CAP));
    (!digits.is_empty() && rest.is_empty()).then_some(if negative { -size } else { size })
}

pub(super) fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

pub(super) fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

pub(super) fn without_trailing_zeros(digits: &[u8]) -> &[u8] {
    &digits[..digits.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1)]
}

pub(super) fn show_exact(unscaled: i128, ty: &Exact) -> String {
    // DuckDB writes `.5` if the type has no digit before the point. DuckLake hashes that text, so it matters.
    let has_units = power_of_ten(ty.scale.into()).is_some_and(|one| ty.unscaled.contains(&one));
    let scale = usize::from(ty.scale);
    let mut text = format!("{unscaled:0width$}", width = scale + usize::from(has_units) + usize::from(unscaled < 0));
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}

pub(super) fn parse_float(text: &str, ty: &Type) -> Result<f64, Why> {
    // Going through a double would round twice.
    let parsed = if *ty == Type::Float32 { text.parse::<f32>().map(f64::from) } else { text.parse() };
    match parsed {
        Ok(value) if value.is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit()) => Err(OUT_OF_RANGE),
        Ok(value) => Ok(value),
        Err(_) => Err("write a number such as 1.5 or 2e-3, or nan, inf or -inf".into()),
    }
}

/// The shortest text that reads back as the same value of the type's width. DuckDB now and then takes a digit more.
pub(super) fn show_float(value: f64, ty: &Type) -> String {
    if value.is_nan() {
        return "nan".to_owned();
    }
    // `Debug` changes to an exponent at the same sizes as DuckDB, and differs only in how it writes one.
    let text = if *ty == Type::Float32 { format!("{:?}", to_f32(value)) } else { format!("{value:?}") };
    match text.split_once('e') {
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(size) => format!("{digits}e-{size:0>2}"),
            None => format!("{digits}e+{exponent:0>2}"),
        },
        None => text,
    }
}

#[expect(clippy::cast_possible_truncation, reason = "rounding to the nearest FLOAT is the purpose")]
pub(super) fn to_f32(value: f64) -> f32 {
    value as f32
}
