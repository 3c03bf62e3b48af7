//! The hash behind `bucket`.

use arrow::datatypes::TimeUnit;

use super::{Bucket, BucketScheme};
use crate::value::message::mismatch;
use crate::{Error, Result, Type, Value};

/// The bytes of a value that are hashed.
enum Encoding {
    /// Its number, as 8 little-endian bytes.
    Long,
    /// The same, after rounding nanoseconds down to microseconds.
    Micros,
    /// The fewest big-endian bytes that hold its unscaled number.
    Shortest,
    Double,
    Bytes,
    Text,
}

impl Bucket {
    /// The bucket of a value that is not NULL.
    pub fn index(self, value: &Value, ty: &Type) -> Result<u32> {
        let encoding = self.encoding(ty)?;
        let long = |number: i128| i64::try_from(number).map(i64::to_le_bytes).map_err(|_| mismatch(value, ty));
        match (encoding, value) {
            (Encoding::Long, Value::Integer(number)) => self.index_of_bytes(&long(*number)?),
            (Encoding::Micros, Value::Integer(nanos)) => self.index_of_bytes(&long(nanos.div_euclid(1000))?),
            (Encoding::Shortest, Value::Integer(number)) => {
                let sign_bits = if *number < 0 { number.leading_ones() } else { number.leading_zeros() };
                self.index_of_bytes(&number.to_be_bytes()[(sign_bits as usize - 1) / 8..])
            }
            // Adding zero takes the sign off a negative zero.
            (Encoding::Double, Value::Float(float)) => self.index_of_bytes(&(float + 0.0).to_le_bytes()),
            (Encoding::Bytes, Value::Bytes(bytes)) => self.index_of_bytes(bytes),
            (Encoding::Text, Value::Integer(_) | Value::Bytes(_) | Value::Interval { .. }) => {
                self.index_of_bytes(value.to_text(ty)?.as_bytes())
            }
            _ => Err(mismatch(value, ty)),
        }
    }

    /// Fails unless values of this type can be put into these buckets.
    pub(super) fn accepts(self, ty: &Type) -> Result<()> {
        self.encoding(ty).map(drop)
    }

    fn encoding(self, ty: &Type) -> Result<Encoding> {
        use BucketScheme::{DuckLake, Iceberg};
        use TimeUnit::{Microsecond, Nanosecond};
        if self.count == 0 || i32::try_from(self.count).is_err() {
            return Err(Error::invalid(format!("there can be 1 to {} buckets, not {}", i32::MAX, self.count)));
        }
        Ok(match (self.scheme, ty) {
            (_, Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64 | Type::Date)
            | (_, Type::Time(Microsecond) | Type::Timestamp(Microsecond) | Type::TimestampTz(Microsecond))
            | (DuckLake, Type::Boolean | Type::Time(_) | Type::Timestamp(_) | Type::Decimal { precision: ..=18, .. }) => {
                Encoding::Long
            }
            (_, Type::Varchar | Type::Json | Type::Blob) | (Iceberg, Type::Fixed(_) | Type::Uuid) => Encoding::Bytes,
            (DuckLake, Type::Float32 | Type::Float64) => Encoding::Double,
            (
                DuckLake,
                Type::UInt8 | Type::UInt16 | Type::UInt32 | Type::UInt64 | Type::Decimal { .. } | Type::Uuid,
            ) => Encoding::Text,
            (Iceberg, Type::Timestamp(Nanosecond) | Type::TimestampTz(Nanosecond)) => Encoding::Micros,
            (DuckLake, Type::Interval) => Encoding::Text,
            (Iceberg, Type::Decimal { .. }) => Encoding::Shortest,
            _ => return Err(Error::unsupported(format!("values of type {ty} cannot be partitioned by bucket"))),
        })
    }

    fn index_of_bytes(self, mut bytes: &[u8]) -> Result<u32> {
        let hash = murmur3::murmur3_32(&mut bytes, 0).map_err(|error| Error::invalid(error.to_string()))?;
        Ok((hash & 0x7fff_ffff) % self.count)
    }
}
