//! The types of columns, and their Arrow forms.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::{Error, Field, Result};

/// The type of a column, in no format's terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "most variants are their own description")]
pub enum Type {
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// Days since 1970. `i32::MAX` and its negation are the infinities.
    Date,
    /// Micro- or nanoseconds since midnight, up to and including 24:00.
    Time(#[serde(with = "Unit")] TimeUnit),
    /// Microseconds since midnight in UTC. Files do not keep the offset.
    TimeTz,
    /// A wall-clock time. `i64::MAX` and its negation are the infinities.
    Timestamp(#[serde(with = "Unit")] TimeUnit),
    /// An instant, with the infinities of `Timestamp`.
    TimestampTz(#[serde(with = "Unit")] TimeUnit),
    Interval,
    Varchar,
    Json,
    Blob,
    /// A blob of exactly this many bytes.
    Fixed(u32),
    Uuid,
    List(Box<Field>),
    Struct(Vec<Field>),
    Map {
        key: Box<Field>,
        value: Box<Field>,
    },
    /// A type that cannot be tested, computed or shown, by the catalog's name for it. It is refused only where it is
    /// needed. The values of [some](Self::carried) can still be taken from old rows to new ones.
    Opaque(String),
}

/// The form in which the values of an [opaque](Type::Opaque) type pass through batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carried {
    /// A 128-bit integer, as its decimal digits. A double would round it.
    WideInteger {
        /// Whether it may be negative.
        is_signed: bool,
    },
    /// Well-known binary.
    Geometry,
    /// The metadata and then the value, in Parquet's variant encoding.
    Variant,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TimeUnit")]
enum Unit {
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

impl Type {
    /// The one Arrow type in which values of this type travel.
    pub fn to_arrow(&self) -> Result<DataType> {
        let unsupported = || Error::unsupported(format!("values of type {self} cannot be read or written exactly"));
        Ok(match self {
            Self::Boolean => DataType::Boolean,
            Self::Int8 => DataType::Int8,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::UInt8 => DataType::UInt8,
            Self::UInt16 => DataType::UInt16,
            Self::UInt32 => DataType::UInt32,
            Self::UInt64 => DataType::UInt64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal { precision, scale } => {
                DataType::Decimal128(*precision, i8::try_from(*scale).map_err(|_| unsupported())?)
            }
            Self::Date => DataType::Date32,
            Self::Time(unit) => DataType::Time64(*unit),
            Self::TimeTz => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp(unit) => DataType::Timestamp(*unit, None),
            Self::TimestampTz(unit) => DataType::Timestamp(*unit, Some("UTC".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Varchar | Self::Json => DataType::Utf8,
            Self::Blob => DataType::Binary,
            Self::Fixed(width) => DataType::FixedSizeBinary(i32::try_from(*width).map_err(|_| unsupported())?),
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::List(element) => DataType::List(Arc::new(element.to_arrow()?)),
            Self::Struct(fields) => DataType::Struct(fields.iter().map(Field::to_arrow).collect::<Result<_>>()?),
            Self::Map { key, value } => {
                let entry = vec![key.to_arrow()?.with_nullable(false), value.to_arrow()?];
                DataType::Map(Arc::new(ArrowField::new("key_value", DataType::Struct(entry.into()), false)), false)
            }
            Self::Opaque(_) => match self.carried().ok_or_else(unsupported)? {
                Carried::WideInteger { .. } => DataType::Utf8,
                Carried::Geometry | Carried::Variant => DataType::Binary,
            },
        })
    }

    /// How its values are carried, if it is opaque and they can be.
    pub fn carried(&self) -> Option<Carried> {
        let Self::Opaque(name) = self else { return None };
        match name.as_str() {
            "int128" => Some(Carried::WideInteger { is_signed: true }),
            "uint128" => Some(Carried::WideInteger { is_signed: false }),
            "geometry" => Some(Carried::Geometry),
            "variant" => Some(Carried::Variant),
            _ => None,
        }
    }

    /// Whether it is [opaque](Self::Opaque), or holds such a type at any depth.
    pub fn has_opaque(&self) -> bool {
        matches!(self, Self::Opaque(_)) || self.children().iter().any(|child| child.ty.has_opaque())
    }

    /// The fields directly inside a list, struct or map.
    pub fn children(&self) -> Vec<&Field> {
        match self {
            Self::List(element) => vec![element],
            Self::Struct(fields) => fields.iter().collect(),
            Self::Map { key, value } => vec![key, value],
            _ => Vec::new(),
        }
    }

    /// Whether this is a list, struct or map.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Struct(_) | Self::Map { .. })
    }

    /// Whether a value can be NaN.
    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float32 | Self::Float64)
    }
}

/// The name that SQL gives the type.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "BOOLEAN",
            Self::Int8 => "TINYINT",
            Self::Int16 => "SMALLINT",
            Self::Int32 => "INTEGER",
            Self::Int64 => "BIGINT",
            Self::UInt8 => "UTINYINT",
            Self::UInt16 => "USMALLINT",
            Self::UInt32 => "UINTEGER",
            Self::UInt64 => "UBIGINT",
            Self::Float32 => "FLOAT",
            Self::Float64 => "DOUBLE",
            Self::Decimal { precision, scale } => return write!(f, "DECIMAL({precision},{scale})"),
            Self::Date => "DATE",
            Self::Time(TimeUnit::Nanosecond) => "TIME_NS",
            Self::Time(_) => "TIME",
            Self::TimeTz => "TIMETZ",
            Self::Timestamp(TimeUnit::Second) => "TIMESTAMP_S",
            Self::Timestamp(TimeUnit::Millisecond) => "TIMESTAMP_MS",
            Self::Timestamp(TimeUnit::Microsecond) => "TIMESTAMP",
            Self::Timestamp(TimeUnit::Nanosecond) => "TIMESTAMP_NS",
            Self::TimestampTz(TimeUnit::Nanosecond) => "TIMESTAMPTZ_NS",
            Self::TimestampTz(_) => "TIMESTAMPTZ",
            Self::Interval => "INTERVAL",
            Self::Varchar => "VARCHAR",
            Self::Json => "JSON",
            Self::Blob => "BLOB",
            Self::Fixed(width) => return write!(f, "FIXED({width})"),
            Self::Uuid => "UUID",
            Self::List(element) => return write!(f, "{}[]", element.ty),
            Self::Struct(fields) => {
                let fields: Vec<String> = fields.iter().map(|field| format!("{} {}", field.name, field.ty)).collect();
                return write!(f, "STRUCT({})", fields.join(", "));
            }
            Self::Map { key, value } => return write!(f, "MAP({}, {})", key.ty, value.ty),
            Self::Opaque(name) => name,
        })
    }
}
