//! Seeded types and values, crowded towards the edges.

use arrow::datatypes::TimeUnit;
use fastrand::Rng;

use super::*;
use crate::value::{calendar, numeric};

pub(crate) fn scalar_types() -> Vec<Type> {
    use Type::*;
    let mut types = vec![Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64];
    types.extend([decimal(2, 2), decimal(9, 2), decimal(18, 4), decimal(38, 0), decimal(38, 10), decimal(38, 38)]);
    types.extend([Date, TIME, TIME_NS, TimeTz, TIMESTAMP_S, TIMESTAMP_MS, TIMESTAMP, TIMESTAMP_NS, TIMESTAMPTZ]);
    types.extend([TimestampTz(TimeUnit::Nanosecond), Interval, Varchar, Json, Blob, Fixed(3), Uuid]);
    types
}

pub(crate) fn any_type(rng: &mut Rng, depth: u32) -> Type {
    match if depth == 0 { 3 } else { rng.u8(0..6) } {
        0 => list(any_type(rng, depth - 1)),
        1 => record(["a", "it's", r"b\: c"].map(|name| (name, any_type(rng, depth - 1)))),
        2 => map(any_type(rng, 0), any_type(rng, depth - 1)),
        _ => rng.choice(scalar_types()).unwrap(),
    }
}

pub(crate) fn any_zone(rng: &mut Rng) -> Zone {
    zone(rng.choice(["UTC", "+05:30", "-11:00", "Europe/Zurich", "America/St_Johns", "Pacific/Apia"]).unwrap())
}

pub(crate) fn value_or_null(rng: &mut Rng, ty: &Type) -> Value {
    if rng.u8(0..6) == 0 { Value::Null } else { any_value(rng, ty) }
}

pub(crate) fn any_value(rng: &mut Rng, ty: &Type) -> Value {
    let bytes =
        |rng: &mut Rng, length| Value::Bytes((0..length).map(|_| rng.choice(*b"\0a'\\, \xFE\xFF").unwrap()).collect());
    let special = |rng: &mut Rng| rng.choice([0.0, -0.0, 1.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY]).unwrap();
    match ty {
        _ if ty.is_float() && rng.bool() => Value::Float(special(rng)),
        Type::Float32 => Value::Float(f32::from_bits(rng.u32(..)).into()),
        Type::Float64 => Value::Float(f64::from_bits(rng.u64(..))),
        Type::Varchar | Type::Json => {
            let pieces =
                ["a", "b", " ", "'", "\"", "\\", ",", "=", ":", "[", "}", "(", "é", "😀", "\n", "NULL", "null"];
            string(&(0..rng.u8(0..5)).map(|_| rng.choice(pieces).unwrap()).collect::<String>())
        }
        Type::Blob => {
            let length = rng.u32(0..5);
            bytes(rng, length)
        }
        Type::Fixed(width) => bytes(rng, *width),
        Type::Uuid => bytes(rng, 16),
        Type::Interval => Value::Interval {
            months: rng.i32(..) >> rng.u8(0..32),
            days: rng.i32(..) >> rng.u8(0..32),
            micros: rng.i64(..) >> rng.u8(10..64),
        },
        Type::List(element) => Value::Nested((0..rng.u8(0..4)).map(|_| value_or_null(rng, &element.ty)).collect()),
        Type::Struct(fields) => Value::Nested(fields.iter().map(|field| value_or_null(rng, &field.ty)).collect()),
        Type::Map { key, value } => {
            let mut keys: Vec<Value> = (0..rng.u8(0..3)).map(|_| any_value(rng, &key.ty)).collect();
            keys.dedup();
            Value::Nested(keys.into_iter().map(|key| Value::Nested(vec![key, value_or_null(rng, &value.ty)])).collect())
        }
        _ => Value::Integer(any_number(rng, ty)),
    }
}

fn any_number(rng: &mut Rng, ty: &Type) -> i128 {
    let (least, greatest) = numeric::integer_range(ty).unwrap().into_inner();
    // Nothing lies below `-infinity`.
    let least = if calendar::infinity(ty).is_some() { -greatest } else { least };
    let number = match rng.u8(0..8) {
        0 => rng.choice([least, least + 1, greatest - 1, greatest]).unwrap(),
        1 => rng.i128(-2..=2),
        _ => rng.i128(least..=greatest) >> rng.u32(0..=greatest.ilog2()),
    };
    number.clamp(least, greatest)
}
