//! What a stored value reads as after its column's type has changed. The rounding is DuckDB's.

use arrow::datatypes::TimeUnit;
use foldhash::HashMap;

use super::calendar::{self, MICROS_PER_DAY, SECONDS_PER_DAY};
use super::message::{excerpt, mismatch, utf8};
use super::numeric::{ExactRange, exact_range, power_of_ten, to_f32};
use super::repr::Value;
use super::wide;
use super::zone::Zone;
use crate::{Error, Field, FieldId, Result, Type};

impl Value {
    /// What a value stored as `from` reads as once its column has become `to`. Struct fields are matched by id.
    ///
    /// A conversion that needs no time zone keeps the order of values, so it may be applied to bounds too. DuckLake
    /// also lets any column become JSON. That changes the order, and is refused for all but strings.
    pub fn evolve(&self, from: &Type, to: &Type, zone: Zone) -> Result<Self> {
        if self.is_null() || from == to {
            return Ok(self.clone());
        }
        if let Self::Nested(items) = self {
            return evolve_items(items, from, to, zone).map(Self::Nested);
        }
        if wide::converts(from, to) {
            return wide::evolve(self, from, to);
        }
        let evolved = match (Conversion::between(from, to, zone)?, self) {
            (Conversion::Integers(conversion), Self::Integer(value)) => conversion.apply(*value).map(Self::Integer),
            (Conversion::ToFloat(conversion), Self::Integer(value)) => Some(Self::Float(conversion.apply(*value))),
            (Conversion::Floats, Self::Float(value)) => match to {
                Type::Float32 => narrow_float(*value).map(|value| Self::Float(value.into())),
                _ => Some(self.clone()),
            },
            (Conversion::Bytes, Self::Bytes(bytes)) => match to {
                // A string's bound may be cut inside a character, so only bytes that were never a string are checked.
                Type::Varchar | Type::Json if !matches!(from, Type::Varchar | Type::Json) => {
                    utf8(bytes).is_ok().then(|| self.clone())
                }
                Type::Uuid => (bytes.len() == 16).then(|| self.clone()),
                Type::Fixed(width) => (u32::try_from(bytes.len()) == Ok(*width)).then(|| self.clone()),
                _ => Some(self.clone()),
            },
            _ => return Err(mismatch(self, from)),
        };
        evolved.ok_or_else(|| does_not_fit(self, from, to))
    }
}

fn evolve_items(items: &[Value], from: &Type, to: &Type, zone: Zone) -> Result<Vec<Value>> {
    let evolve = |item: &Value, old: &Field, new: &Field| item.evolve(&old.ty, &new.ty, zone);
    match (from, to) {
        (Type::List(old), Type::List(new)) => items.iter().map(|item| evolve(item, old, new)).collect(),
        (Type::Struct(old), Type::Struct(new)) => {
            let stored: HashMap<FieldId, _> = old.iter().zip(items).map(|pair| (pair.0.id, pair)).collect();
            let evolve_field = |field: &Field| match stored.get(&field.id) {
                Some((old, item)) => evolve(item, old, field),
                None => field.initial_value().cloned(),
            };
            new.iter().map(evolve_field).collect()
        }
        (Type::Map { key: old_key, value: old_value }, Type::Map { key, value }) => (items.iter())
            .map(|entry| match entry {
                Value::Nested(pair) if pair.len() == 2 => {
                    Ok(Value::Nested(vec![evolve(&pair[0], old_key, key)?, evolve(&pair[1], old_value, value)?]))
                }
                _ => Err(mismatch(entry, from)),
            })
            .collect(),
        _ => Err(no_conversion(from, to)),
    }
}

/// The way from one scalar type to another, worked out once for a whole column.
pub(super) enum Conversion {
    Integers(IntegerConversion),
    ToFloat(ToFloat),
    Floats,
    Bytes,
}

impl Conversion {
    pub(super) fn between(from: &Type, to: &Type, zone: Zone) -> Result<Self> {
        use Type::{Blob, Date, Fixed, Json, Time, TimeTz, Timestamp, TimestampTz, Uuid, Varchar};
        let days = calendar::per_day(from).zip(calendar::per_day(to));
        Ok(match (from, to, exact_range(from), exact_range(to), days) {
            (_, _, Some(old), Some(new), _) => {
                Self::Integers(IntegerConversion::Rescale { from_scale: old.scale, to: new })
            }
            (_, Type::Float32 | Type::Float64, Some(old), ..) => Self::ToFloat(ToFloat {
                scale: old.scale,
                wide: matches!(from, Type::Decimal { precision: 19.., .. }),
                single: *to == Type::Float32,
            }),
            _ if from.is_float() && to.is_float() => Self::Floats,
            (Time(_) | TimeTz, Time(_) | TimeTz, .., Some((from, to))) => {
                Self::Integers(IntegerConversion::TimeOfDay { from, to })
            }
            (Date | Timestamp(_) | TimestampTz(_), Timestamp(_) | TimestampTz(_), .., Some((old, new))) => {
                let shift = match (from, to) {
                    (TimestampTz(_), Timestamp(_)) => ZoneShift::ToWallClock,
                    (Date | Timestamp(_), TimestampTz(_)) => ZoneShift::ToInstant,
                    _ => ZoneShift::None,
                };
                let infinity = calendar::infinity(from).unwrap_or(i64::MAX).into();
                let from_nanos = matches!(from, Timestamp(TimeUnit::Nanosecond) | TimestampTz(TimeUnit::Nanosecond));
                Self::Integers(IntegerConversion::Timestamp { from: old, to: new, infinity, from_nanos, shift, zone })
            }
            (Varchar | Json, Varchar | Json | Blob, ..)
            | (Blob, Varchar, ..)
            | (Blob | Fixed(_) | Uuid, Blob | Fixed(_) | Uuid, ..) => Self::Bytes,
            _ => return Err(no_conversion(from, to)),
        })
    }
}

/// A conversion between types whose values are whole numbers. Times are described by their units per day.
pub(super) enum IntegerConversion {
    Rescale { from_scale: u8, to: ExactRange },
    TimeOfDay { from: i64, to: i64 },
    Timestamp { from: i64, to: i64, infinity: i128, from_nanos: bool, shift: ZoneShift, zone: Zone },
}

#[derive(Clone, Copy)]
pub(super) enum ZoneShift {
    None,
    ToInstant,
    ToWallClock,
}

impl IntegerConversion {
    /// None if the result does not fit.
    pub(super) fn apply(&self, value: i128) -> Option<i128> {
        match *self {
            Self::Rescale { from_scale, ref to } => {
                let gained = i64::from(to.scale) - i64::from(from_scale);
                let power = power_of_ten(gained.abs())?;
                let rescaled = if gained < 0 { divide_rounding(value, power) } else { value.checked_mul(power) };
                rescaled.filter(|value| to.unscaled.contains(value))
            }
            Self::TimeOfDay { from, to } => change_unit(value, from, to).filter(|time| (0..=to.into()).contains(time)),
            Self::Timestamp { infinity, .. } if value == infinity || value == -infinity => {
                Some(value.signum() * i128::from(i64::MAX))
            }
            Self::Timestamp { from, to, from_nanos, shift, zone, .. } => {
                // DuckDB cuts nanoseconds off towards zero, but rounds every other unit.
                let (value, from) =
                    if from_nanos && to < from { (value / 1000, MICROS_PER_DAY) } else { (value, from) };
                let value = i64::try_from(change_unit(value, from, to)?).ok()?;
                let per_second = to / SECONDS_PER_DAY;
                let east = match shift {
                    ZoneShift::None => 0,
                    ZoneShift::ToInstant => -zone.offset_of_wall_clock(value.div_euclid(per_second)),
                    ZoneShift::ToWallClock => zone.offset_at(value.div_euclid(per_second)),
                };
                Some(i128::from(value) + i128::from(east * per_second)).filter(|value| value.abs() < i64::MAX.into())
            }
        }
    }
}

fn change_unit(value: i128, from_per_day: i64, to_per_day: i64) -> Option<i128> {
    if to_per_day >= from_per_day {
        value.checked_mul((to_per_day / from_per_day).into())
    } else {
        divide_rounding(value, (from_per_day / to_per_day).into())
    }
}

/// Divides, and rounds halves away from zero.
fn divide_rounding(value: i128, divisor: i128) -> Option<i128> {
    Some(value.checked_add(value.signum() * (divisor / 2))? / divisor)
}

/// From an integer or decimal to a float, with the roundings that DuckDB makes on the way: a predicate on the result
/// must see the same last bit.
pub(super) struct ToFloat {
    scale: u8,
    /// DuckDB keeps such a decimal in two 64-bit halves, and converts each by itself.
    wide: bool,
    single: bool,
}

impl ToFloat {
    pub(super) fn of_wide_integer(to: &Type) -> Self {
        Self { scale: 0, wide: true, single: *to == Type::Float32 }
    }

    /// One operation on FLOATs, done in DOUBLE and then rounded, gives the same result as done in FLOAT.
    pub(super) fn round(&self, float: f64) -> f64 {
        if self.single { to_f32(float).into() } else { float }
    }

    pub(super) fn apply(&self, value: i128) -> f64 {
        let round = |float: f64| self.round(float);
        let convert = |integer: i128| match (self.wide, integer >> 64) {
            (false, _) if self.single => f64::from(integer as f32),
            (false, _) => integer as f64,
            (true, -1) => round(-((-1 - integer) as f64) - 1.0),
            (true, upper) => round((integer - (upper << 64)) as f64 + upper as f64 * 2_f64.powi(64)),
        };
        let power = power_of_ten(self.scale.into()).unwrap_or(1);
        let divisor = round(power as f64);
        let mantissa_bits = if self.single { 24 } else { 53 };
        if self.scale == 0 || value.unsigned_abs() <= 1 << mantissa_bits {
            round(convert(value) / divisor)
        } else {
            round(convert(value / power) + round(convert(value % power) / divisor))
        }
    }
}

pub(super) fn narrow_float(value: f64) -> Option<f32> {
    Some(to_f32(value)).filter(|narrowed| narrowed.is_finite() || !value.is_finite())
}

pub(super) fn does_not_fit(value: &Value, from: &Type, to: &Type) -> Error {
    let text = value.to_text(from).unwrap_or_else(|_| format!("{value:?}"));
    Error::invalid(format!("the {from} value {} does not fit {to}", excerpt(&text)))
}

fn no_conversion(from: &Type, to: &Type) -> Error {
    Error::unsupported(format!("values stored as {from} cannot be read as {to}"))
}
