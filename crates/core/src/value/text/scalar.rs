//! Chooses the reader and the writer for each type that is not nested.

use super::reason::Reason;
use super::{binary, interval, number, temporal};
use crate::value::message::{mismatch, utf8};
use crate::value::numeric::exact_range;
use crate::value::repr::Value;
use crate::value::wide;
use crate::value::zone::Zone;
use crate::{Carried, Result, Type};

pub(super) fn parse(text: &str, ty: &Type, zone: Zone) -> Result<Value, Reason> {
    let trimmed = text.trim_ascii();
    if let Some(Carried::WideInteger { is_signed }) = ty.carried() {
        return wide::parse(trimmed, is_signed)
            .ok_or_else(|| "it must be plain digits, within the type's range".into());
    }
    match ty {
        Type::Varchar | Type::Json => Ok(Value::Bytes(text.as_bytes().into())),
        Type::Blob => binary::parse_blob(text).map(Value::Bytes),
        Type::Fixed(width) => binary::parse_fixed(text, *width).map(Value::Bytes),
        Type::Uuid => binary::parse_uuid(trimmed).map(Value::Bytes),
        Type::Boolean => number::parse_boolean(trimmed).map(|value| Value::Integer(value.into())),
        Type::Float32 | Type::Float64 => number::parse_float(trimmed, ty).map(Value::Float),
        Type::Date | Type::Timestamp(_) | Type::TimestampTz(_) => {
            temporal::parse_date_or_timestamp(trimmed, ty, zone).map(Value::Integer)
        }
        Type::Time(_) | Type::TimeTz => temporal::parse_time(trimmed, ty).map(Value::Integer),
        Type::Interval => interval::parse(trimmed),
        _ => {
            let exact = exact_range(ty).ok_or("values of that type cannot be read exactly")?;
            number::parse_exact(trimmed, &exact).map(Value::Integer)
        }
    }
}

pub(super) fn show(value: &Value, ty: &Type) -> Result<String> {
    Ok(match (value, ty) {
        (Value::Null, _) => "NULL".to_owned(),
        (Value::Integer(0), Type::Boolean) => "false".to_owned(),
        (Value::Integer(1), Type::Boolean) => "true".to_owned(),
        (Value::Integer(integer), _) => match exact_range(ty) {
            Some(exact) => number::show_exact(*integer, &exact),
            None => temporal::show(*integer, ty).ok_or_else(|| mismatch(value, ty))?,
        },
        (Value::Float(float), Type::Float32 | Type::Float64) => number::show_float(*float, ty),
        (Value::Bytes(bytes), Type::Varchar | Type::Json) => utf8(bytes)?.to_owned(),
        (Value::Bytes(digits), _) if matches!(ty.carried(), Some(Carried::WideInteger { .. })) => {
            utf8(digits)?.to_owned()
        }
        (Value::Bytes(bytes), Type::Blob | Type::Fixed(_)) => binary::show_blob(bytes),
        (Value::Bytes(bytes), Type::Uuid) => {
            uuid::Uuid::from_slice(bytes).map_err(|_| mismatch(value, ty))?.to_string()
        }
        (Value::Interval { months, days, micros }, Type::Interval) => interval::show(*months, *days, *micros),
        _ => return Err(mismatch(value, ty)),
    })
}
