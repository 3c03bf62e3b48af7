//! The values of literals and of constant expressions.

use arrow::datatypes::TimeUnit;

use super::calendar::{self, Interval, MICROSECOND, Ticks};
use super::number::{Number, narrow};
use super::tokens::{abridged, malformed};
use crate::{Error, Result, Type, Value};

/// A value that has not met a column yet, so it is held more finely than any column holds it.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Constant {
    Null,
    Boolean(bool),
    /// An integer or a decimal.
    Number(Number),
    /// A literal with an exponent. It is a DOUBLE, but meets an exact column as it was written.
    Scientific(Number),
    Float(f32),
    Double(f64),
    /// A string literal, which takes the type of what it is compared with.
    Text(Box<str>),
    Varchar(Box<str>),
    Blob(Box<[u8]>),
    Uuid([u8; 16]),
    /// Dates and times count nanoseconds, as in the calendar module.
    Date(i128),
    Timestamp(i128),
    Instant(i128),
    Time(i128),
    TimeTz(i128),
    Interval(Interval),
}

impl Constant {
    pub(super) fn integer(value: i128) -> Self {
        Self::Number(Number::integer(value))
    }

    pub(super) fn parse_number(text: &str) -> Result<Self> {
        let has_exponent = text.contains(['e', 'E']);
        match (Number::parse(text), text.parse::<f64>()) {
            (Some(number), _) if !has_exponent && number.scale().is_some() => Ok(Self::Number(number)),
            (Some(number), Ok(nearest)) if nearest.is_finite() => Ok(Self::Scientific(number)),
            (_, Ok(_)) => Err(malformed(&format!("the number {} is too large or has over 38 digits", abridged(text)))),
            (_, Err(_)) => Err(malformed(&format!("{} is not a number", abridged(text)))),
        }
    }

    pub(super) fn from_value(value: &Value, ty: &Type) -> Result<Self> {
        let mismatch = || Error::invalid(format!("a condition cannot hold this value as {ty}"));
        let nanos = |ticks: i128| Ticks::of(ty).map(|unit| unit.to_nanos(ticks)).ok_or_else(mismatch);
        Ok(match (value, ty) {
            (Value::Null, _) => Self::Null,
            (&Value::Integer(value), Type::Boolean) => Self::Boolean(value != 0),
            (&Value::Integer(ticks), Type::Date) => Self::Date(nanos(ticks)?),
            (&Value::Integer(ticks), Type::Timestamp(_)) => Self::Timestamp(nanos(ticks)?),
            (&Value::Integer(ticks), Type::TimestampTz(_)) => Self::Instant(nanos(ticks)?),
            (&Value::Integer(ticks), Type::Time(unit)) => Self::Time(ticks.saturating_mul(calendar::nanos_in(*unit))),
            (&Value::Integer(ticks), Type::TimeTz) => Self::TimeTz(ticks.saturating_mul(MICROSECOND)),
            (&Value::Integer(digits), _) => Self::Number(Number::decimal(digits, scale_of(ty).ok_or_else(mismatch)?)),
            (&Value::Float(value), Type::Float32) => Self::Float(narrow(value)),
            (&Value::Float(value), Type::Float64) => Self::Double(value),
            (Value::Bytes(bytes), Type::Varchar | Type::Json) => {
                Self::Varchar(str::from_utf8(bytes).map_err(|_| mismatch())?.into())
            }
            (Value::Bytes(bytes), Type::Blob | Type::Fixed(_)) => Self::Blob(bytes.clone()),
            (Value::Bytes(bytes), Type::Uuid) => Self::Uuid((**bytes).try_into().map_err(|_| mismatch())?),
            (&Value::Interval { months, days, micros }, Type::Interval) => {
                Self::Interval(Interval { months, days, micros })
            }
            _ => return Err(mismatch()),
        })
    }

    /// The type that holds the constant whole, and its value in that type.
    pub(super) fn to_value(&self) -> Result<(Type, Value)> {
        let unit = |nanos: i128| {
            if nanos % MICROSECOND == 0 || calendar::is_infinite(nanos) {
                TimeUnit::Microsecond
            } else {
                TimeUnit::Nanosecond
            }
        };
        let ticks = |ty: Type, nanos: i128| match Ticks::of(&ty).map(|ticks| ticks.floor(nanos)) {
            Some((ticks, true)) => Ok((ty, Value::Integer(ticks))),
            _ => Err(calendar::out_of_range()),
        };
        Ok(match self {
            Self::Null => (Type::Boolean, Value::Null),
            Self::Boolean(value) => (Type::Boolean, Value::Integer((*value).into())),
            Self::Number(number) => match number.scale().and_then(|scale| Some((scale, number.exactly_at(scale)?))) {
                Some((scale, digits)) => (Type::Decimal { precision: 38, scale }, Value::Integer(digits)),
                None => (Type::Float64, Value::Float(number.to_float(false))),
            },
            Self::Scientific(number) => (Type::Float64, Value::Float(number.to_float(false))),
            Self::Float(value) => (Type::Float32, Value::Float((*value).into())),
            Self::Double(value) => (Type::Float64, Value::Float(*value)),
            Self::Text(text) | Self::Varchar(text) => (Type::Varchar, Value::Bytes(text.as_bytes().into())),
            Self::Blob(bytes) => (Type::Blob, Value::Bytes(bytes.clone())),
            Self::Uuid(bytes) => (Type::Uuid, Value::Bytes(bytes.as_slice().into())),
            Self::Date(nanos) => ticks(Type::Date, *nanos)?,
            Self::Timestamp(nanos) => ticks(Type::Timestamp(unit(*nanos)), *nanos)?,
            Self::Instant(nanos) => ticks(Type::TimestampTz(unit(*nanos)), *nanos)?,
            Self::Time(nanos) => (Type::Time(unit(*nanos)), Value::Integer(nanos / calendar::nanos_in(unit(*nanos)))),
            Self::TimeTz(nanos) => (Type::TimeTz, Value::Integer(nanos / MICROSECOND)),
            &Self::Interval(Interval { months, days, micros }) => {
                (Type::Interval, Value::Interval { months, days, micros })
            }
        })
    }

    /// A number at the width of FLOAT or DOUBLE, unless it has a width of its own.
    pub(super) fn to_float(&self, single: bool) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number.to_float(single)),
            Self::Scientific(number) => Some(number.to_float(false)),
            Self::Float(value) => Some((*value).into()),
            Self::Double(value) => Some(*value),
            _ => None,
        }
    }

    /// The digits of a finite number.
    pub(super) fn to_number(&self) -> Option<Number> {
        match self {
            Self::Number(number) | Self::Scientific(number) => Some(*number),
            Self::Float(value) => Number::from_float((*value).into(), true),
            Self::Double(value) => Number::from_float(*value, false),
            _ => None,
        }
    }

    pub(super) fn is_double(&self) -> bool {
        matches!(self, Self::Scientific(_) | Self::Double(_))
    }

    /// The constant as a message shows it.
    pub(super) fn abridged(&self) -> String {
        abridged(&self.to_string())
    }
}

/// The decimal places of an integer or decimal type.
pub(super) fn scale_of(ty: &Type) -> Option<u8> {
    use Type::{Decimal, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64};
    match ty {
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => Some(0),
        Decimal { scale, .. } => Some(*scale),
        _ => None,
    }
}
