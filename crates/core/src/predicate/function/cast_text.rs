//! Casts from text and to text.

use std::borrow::Cow;

use arrow::datatypes::TimeUnit;

use super::call::{Call, Signature};
use super::cast::{Cast, CastMode, divide_rounding};
use super::json;
use super::types::{TIMESTAMP, TIMESTAMPTZ, is_integer, is_number, is_point_in_time};
use crate::predicate::error::unsupported;
use crate::predicate::syntax::Number;
use crate::value::numeric::{integer_range, power_of_ten, scale_of};
use crate::value::time_math::{self, SECOND, TimeScale};
use crate::{Error, ErrorKind, Result, Type, Value, Zone};

pub(super) fn from_text(call: &Call<'_>, cast: Cast) -> Signature {
    let zone = if cast.to.is_nested() { call.request.zone } else { call.zone_of(&cast.to) };
    Signature::new([cast.from.clone()], cast.to.clone(), move |batch| {
        let texts = batch.strings(0)?;
        let read = |row| match (&cast.from, &cast.to) {
            (_, Type::Json) => json::validate(texts.get(row)?).map(|()| Value::Bytes(texts.bytes(row).into())),
            (Type::Json, _) => {
                json::scalar_text(texts.get(row)?, &cast.to)?.map_or(Ok(Value::Null), |text| parse(&text, &cast, zone))
            }
            _ => parse(texts.get(row)?, &cast, zone),
        };
        if cast.to == Type::Boolean || integer_range(&cast.to).is_none() {
            return batch.make_values(read);
        }
        batch.make_integers(|row| Ok(if let Value::Integer(number) = read(row)? { Some(number) } else { None }))
    })
}

fn parse(text: &str, Cast { to, mode, .. }: &Cast, zone: Zone) -> Result<Value> {
    let error = match Value::parse(text, to, zone) {
        Err(error) if *mode != CastMode::Exact => error,
        outcome => return outcome,
    };
    let text = text.trim_ascii();
    if let Some(value) = rounded(text, to).or_else(|| date_part(text, to)) {
        return Ok(value);
    }
    Err(if duckdb_may_read(text, to) { error.with_kind(ErrorKind::Unsupported) } else { error })
}

/// A number with more decimal places than the type.
fn rounded(text: &str, to: &Type) -> Option<Value> {
    let (scale, number, range) = (scale_of(to)?, Number::parse(text)?, integer_range(to)?);
    let excess = -i64::from(number.exponent) - i64::from(scale);
    let digits = divide_rounding(number.digits, power_of_ten(excess)?);
    (range.contains(&digits) && (number.digits >= 0 || *range.start() < 0)).then_some(Value::Integer(digits))
}

/// The date with which the text of a timestamp begins, whatever its offset.
fn date_part(text: &str, to: &Type) -> Option<Value> {
    let (date, _) = text.split_once([' ', 'T']).filter(|_| *to == Type::Date)?;
    Value::parse(text, &TIMESTAMPTZ, Zone::UTC).ok()?;
    Value::parse(date, to, Zone::UTC).ok()
}

/// Whether text that is no exact value of the type may be one that DuckDB reads all the same, by dropping part of it or
/// in a notation of its own.
fn duckdb_may_read(text: &str, to: &Type) -> bool {
    let parses = |text: &str, ty: &Type| Value::parse(text, ty, Zone::UTC).is_ok();
    match to {
        _ if is_number(to) => {
            let has_base = ["0x", "0X", "0b", "0B"].iter().any(|base| text.starts_with(base));
            let plain = if text.contains('_') { Cow::Owned(text.replace('_', "")) } else { Cow::Borrowed(text) };
            let is_unusual = to.is_float() || plain != text || Number::parse(text).is_none();
            (has_base && is_integer(to))
                || (is_unusual && plain.bytes().any(|byte| byte.is_ascii_digit()) && plain.parse::<f64>().is_ok())
        }
        _ if is_point_in_time(to) => {
            let numbers: Vec<&str> = text.splitn(4, |letter: char| !letter.is_ascii_digit()).take(3).collect();
            let opens_with_date =
                matches!(numbers[..], [year, month, day] if parses(&format!("{year:0>4}-{month}-{day}"), &Type::Date));
            let is_timestamp = parses(text, &TIMESTAMPTZ) || parses(text, &Type::TimestampTz(TimeUnit::Nanosecond));
            let is_bare_date = text.bytes().all(|byte| byte.is_ascii_digit() || b"-/".contains(&byte));
            text.eq_ignore_ascii_case("epoch")
                || is_timestamp
                || (opens_with_date && (*to == Type::Date || is_bare_date || text.contains('.')))
        }
        Type::Time(_) | Type::TimeTz => {
            parses(text, &Type::TimeTz) || parses(text, &TIMESTAMP) || parses(text, &Type::Time(TimeUnit::Nanosecond))
        }
        Type::Interval => text.bytes().any(|byte| byte.is_ascii_digit()),
        _ => to.is_nested(),
    }
}

pub(super) fn to_text(call: &Call<'_>, Cast { from, to, .. }: Cast) -> Result<Signature> {
    if (to == Type::Json && scale_of(&from).is_none() && from != Type::Boolean) || matches!(from, Type::Opaque(_)) {
        return Err(unsupported(&format!("the cast of {from} to {to}")));
    }
    if let Type::TimestampTz(unit) = from {
        let zone = call.zone();
        return Ok(Signature::new([from], to, move |batch| {
            let instants = batch.times(0)?;
            batch.make_texts(|row| instant_text(instants.get(row), unit, zone))
        }));
    }
    if from.is_nested() && call.request.zone != Zone::UTC && holds_instant(&from) {
        return Err(unsupported(&format!("the cast of {from} to text, outside UTC,")));
    }
    Ok(Signature::new([from.clone()], to, move |batch| {
        let values = batch.values(0)?;
        batch.make_texts(|row| values.get(row)?.to_text(&from))
    }))
}

fn holds_instant(ty: &Type) -> bool {
    matches!(ty, Type::TimestampTz(_)) || ty.children().iter().any(|child| holds_instant(&child.ty))
}

fn instant_text(instant: i128, unit: TimeUnit, zone: Zone) -> Result<String> {
    let (ty, wall_clock) = (Type::Timestamp(unit), time_math::to_wall_clock(instant, zone)?);
    let ticks = TimeScale::of(&ty).ok_or_else(time_math::out_of_range)?.exactly(wall_clock)?;
    let text = Value::Integer(ticks).to_text(&ty)?;
    Ok::<_, Error>(if time_math::is_infinite(instant) { text } else { text + &offset_text(wall_clock - instant) })
}

/// Nanoseconds east of UTC, as `+01` or `+05:30`.
pub(super) fn offset_text(nanos: i128) -> String {
    let (sign, minutes) = (if nanos < 0 { '-' } else { '+' }, nanos.abs() / (60 * SECOND));
    match minutes % 60 {
        0 => format!("{sign}{:02}", minutes / 60),
        rest => format!("{sign}{:02}:{rest:02}", minutes / 60),
    }
}
