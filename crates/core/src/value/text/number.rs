//! The text of booleans, integers, decimals and floats.

use super::reason::{OUT_OF_RANGE, Reason};
use crate::Type;
use crate::value::cursor::{split_digits, split_sign, without_trailing_zeros};
use crate::value::numeric::{ExactRange, power_of_ten, to_f32};

pub(super) fn parse_boolean(text: &str) -> Result<bool, Reason> {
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
pub(super) fn parse_exact(text: &str, ty: &ExactRange) -> Result<i128, Reason> {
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

    // Trailing zeros move into `shift`, the power of ten that the other digits are multiplied by. The last of those is
    // then not zero, so a negative shift means that the type would lose a digit.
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
    let mut digits = significant.iter().chain(fraction).map(|digit| digit & 0x0F);
    let power = power_of_ten(shift).ok_or(OUT_OF_RANGE)?;
    let magnitude = if length(significant) + length(fraction) + shift <= 18 {
        // Nearly every number takes this path. Eighteen digits fit 64 bits, so the operations never wrap.
        let number = digits.fold(0, |sum: u64, digit| sum.wrapping_mul(10).wrapping_add(digit.into()));
        i128::from(number).wrapping_mul(power)
    } else {
        let number = digits.try_fold(0, |sum: i128, digit| sum.checked_mul(10)?.checked_add(digit.into()));
        number.and_then(|number| number.checked_mul(power)).ok_or(OUT_OF_RANGE)?
    };
    let value = if negative { -magnitude } else { magnitude };
    if ty.unscaled.contains(&value) { Ok(value) } else { Err(OUT_OF_RANGE) }
}

fn parse_exponent(text: &[u8]) -> Option<i64> {
    // The cap prevents overflow. No text has this many digits, so a capped exponent is as far out of range as before.
    const CAP: i64 = 1 << 50;
    let (negative, text) = split_sign(text);
    let (digits, rest) = split_digits(text);
    let size = digits.iter().fold(0, |sum, digit| (sum * 10 + i64::from(digit - b'0')).min(CAP));
    (!digits.is_empty() && rest.is_empty()).then_some(if negative { -size } else { size })
}

pub(super) fn show_exact(unscaled: i128, ty: &ExactRange) -> String {
    // DuckDB writes `.5` if the type has no digit before the point. DuckLake hashes that text, so it matters.
    let has_units = power_of_ten(ty.scale.into()).is_some_and(|one| ty.unscaled.contains(&one));
    let scale = usize::from(ty.scale);
    let mut text = format!("{unscaled:0width$}", width = scale + usize::from(has_units) + usize::from(unscaled < 0));
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}

pub(super) fn parse_float(text: &str, ty: &Type) -> Result<f64, Reason> {
    // A FLOAT is parsed at its own width, since parsing a DOUBLE and narrowing it would round twice.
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
