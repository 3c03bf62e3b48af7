//! The values of literals and of constant expressions.

use arrow::datatypes::TimeUnit;

use super::number::Number;
use crate::predicate::error::malformed;
use crate::value::excerpt;
use crate::value::numeric::{scale_of, to_f32};
use crate::value::time_math::{self, Interval, MICROSECOND, TimeScale};
use crate::{Error, Result, Type, Value};

/// A constant, before it is compared with a column. It is kept more exactly than any column could hold it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Constant {
    Null,
    Boolean(bool),
    /// An integer or a decimal.
    Number(Number),
    /// A literal with an exponent. It is a DOUBLE, but beside an integer or decimal column its digits count exactly.
    Scientific(Number),
    Float(f32),
    Double(f64),
    /// A string literal, which takes the type of what it is compared with.
    Text(Box<str>),
    /// A string whose type is fixed, as by a cast.
    Varchar(Box<str>),
    Blob(Box<[u8]>),
    Uuid([u8; 16]),
    /// This and the other times count nanoseconds, as in [`time_math`].
    Date(i128),
    Timestamp(i128),
    Instant(i128),
    Time(i128),
    TimeTz(i128),
    Interval(Interval),
}

impl Constant {
    pub(crate) fn integer(value: i128) -> Self {
        Self::Number(Number::integer(value))
    }

    pub(crate) fn parse_number(text: &str) -> Result<Self> {
        let has_exponent = text.contains(['e', 'E']);
        match (Number::parse(text), text.parse::<f64>()) {
            (Some(number), _) if !has_exponent && number.scale().is_some() => Ok(Self::Number(number)),
            (Some(number), Ok(nearest)) if nearest.is_finite() => Ok(Self::Scientific(number)),
            (_, Ok(_)) => Err(malformed(&format!("the number {} is too large or has over 38 digits", excerpt(text)))),
            (_, Err(_)) => Err(malformed(&format!("{} is not a number", excerpt(text)))),
        }
    }

    pub(crate) fn from_value(value: &Value, ty: &Type) -> Result<Self> {
        let mismatch = || Error::invalid(format!("a condition cannot hold this value as {ty}"));
        let nanos = |ticks: i128| TimeScale::of(ty).map(|unit| unit.to_nanos(ticks)).ok_or_else(mismatch);
        Ok(match (value, ty) {
            (Value::Null, _) => Self::Null,
            (&Value::Integer(value), Type::Boolean) => Self::Boolean(value != 0),
            (&Value::Integer(ticks), Type::Date) => Self::Date(nanos(ticks)?),
            (&Value::Integer(ticks), Type::Timestamp(_)) => Self::Timestamp(nanos(ticks)?),
            (&Value::Integer(ticks), Type::TimestampTz(_)) => Self::Instant(nanos(ticks)?),
            (&Value::Integer(ticks), Type::Time(unit)) => Self::Time(ticks.saturating_mul(time_math::nanos_in(*unit))),
            (&Value::Integer(ticks), Type::TimeTz) => Self::TimeTz(ticks.saturating_mul(MICROSECOND)),
            (&Value::Integer(digits), _) => Self::Number(Number::decimal(digits, scale_of(ty).ok_or_else(mismatch)?)),
            (&Value::Float(value), Type::Float32) => Self::Float(to_f32(value)),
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
    pub(crate) fn to_value(&self) -> Result<(Type, Value)> {
        let unit = |nanos: i128| {
            if nanos % MICROSECOND == 0 || time_math::is_infinite(nanos) {
                TimeUnit::Microsecond
            } else {
                TimeUnit::Nanosecond
            }
        };
        let ticks = |ty: Type, nanos: i128| match TimeScale::of(&ty).map(|ticks| ticks.floor(nanos)) {
            Some((ticks, true)) => Ok((ty, Value::Integer(ticks))),
            _ => Err(time_math::out_of_range()),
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
            Self::Time(nanos) => (Type::Time(unit(*nanos)), Value::Integer(nanos / time_math::nanos_in(unit(*nanos)))),
            Self::TimeTz(nanos) => (Type::TimeTz, Value::Integer(nanos / MICROSECOND)),
            &Self::Interval(Interval { months, days, micros }) => {
                (Type::Interval, Value::Interval { months, days, micros })
            }
        })
    }

    /// The value of a number as a float. An integer or decimal is rounded to FLOAT if `single`, and else to DOUBLE.
    pub(crate) fn to_float(&self, single: bool) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number.to_float(single)),
            Self::Scientific(number) => Some(number.to_float(false)),
            Self::Float(value) => Some((*value).into()),
            Self::Double(value) => Some(*value),
            _ => None,
        }
    }

    /// The digits of a finite number.
    pub(crate) fn to_number(&self) -> Option<Number> {
        match self {
            Self::Number(number) | Self::Scientific(number) => Some(*number),
            Self::Float(value) => Number::from_float((*value).into(), true),
            Self::Double(value) => Number::from_float(*value, false),
            _ => None,
        }
    }

    pub(crate) fn is_double(&self) -> bool {
        matches!(self, Self::Scientific(_) | Self::Double(_))
    }
}
