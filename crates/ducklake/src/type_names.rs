//! The catalog's names for types and partition transforms.

use arrow::datatypes::TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
use lakecull_core::partition::{Bucket, BucketScheme, Period, Transform};
use lakecull_core::{Error, Result, Type};

/// Where a type has two names, the first is written.
const SCALARS: [(&str, Type); 26] = [
    ("boolean", Type::Boolean),
    ("int8", Type::Int8),
    ("int16", Type::Int16),
    ("int32", Type::Int32),
    ("int64", Type::Int64),
    ("uint8", Type::UInt8),
    ("uint16", Type::UInt16),
    ("uint32", Type::UInt32),
    ("uint64", Type::UInt64),
    ("float32", Type::Float32),
    ("float64", Type::Float64),
    ("date", Type::Date),
    ("time", Type::Time(Microsecond)),
    ("time_ns", Type::Time(Nanosecond)),
    ("timetz", Type::TimeTz),
    ("timestamp", Type::Timestamp(Microsecond)),
    ("timestamp_us", Type::Timestamp(Microsecond)),
    ("timestamp_s", Type::Timestamp(Second)),
    ("timestamp_ms", Type::Timestamp(Millisecond)),
    ("timestamp_ns", Type::Timestamp(Nanosecond)),
    ("timestamptz", Type::TimestampTz(Microsecond)),
    ("interval", Type::Interval),
    ("varchar", Type::Varchar),
    ("json", Type::Json),
    ("blob", Type::Blob),
    ("uuid", Type::Uuid),
];

const PERIODS: [(&str, Period); 4] =
    [("year", Period::Year), ("month", Period::Month), ("day", Period::Day), ("hour", Period::Hour)];

/// The scalar type of this name. The 128-bit integers are opaque, since DuckDB's files keep them only as doubles.
pub(crate) fn scalar_type(name: &str) -> Type {
    if is_null_type(name) {
        return Type::Int32;
    }
    let name = name.to_ascii_lowercase();
    let known = SCALARS.into_iter().find(|(known, _)| *known == name).map(|(_, ty)| ty);
    known.or_else(|| decimal_type(&name)).unwrap_or(Type::Opaque(name))
}

/// Format 1.1's type of a column that is always NULL. It is presented as an INTEGER, and a commit refuses any value.
pub(crate) fn is_null_type(name: &str) -> bool {
    name.eq_ignore_ascii_case("null")
}

fn decimal_type(name: &str) -> Option<Type> {
    let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
    let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
    ((1..=38).contains(&precision) && scale <= precision).then_some(Type::Decimal { precision, scale })
}

/// The name of the type that a new column gets for values of this type.
pub(crate) fn type_name(ty: &Type) -> Result<String> {
    let name = match ty {
        Type::Decimal { precision, scale } => {
            Some(format!("decimal({precision},{scale})")).filter(|name| decimal_type(name).is_some())
        }
        Type::List(_) => Some("list".to_owned()),
        Type::Struct(fields) => (!fields.is_empty()).then(|| "struct".to_owned()),
        Type::Map { .. } => Some("map".to_owned()),
        Type::Fixed(_) => Some("blob".to_owned()),
        Type::TimestampTz(_) => Some("timestamptz".to_owned()),
        _ => SCALARS.into_iter().find(|(_, known)| known == ty).map(|(name, _)| name.to_owned()),
    };
    name.ok_or_else(|| Error::unsupported(format!("a DuckLake column of type {ty} cannot be created")))
}

pub(crate) fn transform(name: &str) -> Transform {
    let period_named = |name| PERIODS.into_iter().find(|(known, _)| *known == name).map(|(_, period)| period);
    let period = match name.strip_prefix("epoch_") {
        Some(unit) => period_named(unit).map(Transform::Epoch),
        None => period_named(name).map(Transform::Calendar),
    };
    let bucket = || {
        let count = name.strip_prefix("bucket(")?.strip_suffix(')')?.parse().ok().filter(|count| *count > 0)?;
        Some(Transform::Bucket(Bucket { count, scheme: BucketScheme::DuckLake }))
    };
    let identity = (name == "identity").then_some(Transform::Identity);
    identity.or(period).or_else(bucket).unwrap_or_else(|| Transform::Unknown(name.to_owned()))
}

pub(crate) fn period_name(period: Period) -> &'static str {
    PERIODS.into_iter().find(|(_, known)| *known == period).map_or("", |(name, _)| name)
}
