//! From a column's values to partition values.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Decimal128Array, StringArray, new_null_array};

use super::{Period, Transform};
use crate::value::array::integers;
use crate::value::calendar::{CivilDate, SECONDS_PER_DAY, is_infinite, per_day};
use crate::value::evolve_array;
use crate::{Error, Result, Type, Value, Zone};

impl Transform {
    /// The type of the partition value. Fails if the transform does not apply to the source type.
    pub fn result_type(&self, source: &Type) -> Result<Type> {
        use Type::{Blob, Date, Decimal, Int8, Int16, Int32, Int64, Time, Timestamp, TimestampTz, Varchar};
        Ok(match (self, source) {
            (Self::Void, _) => source.clone(),
            (Self::Identity, _) if !source.is_nested() => source.clone(),
            (Self::Calendar(_), Date | Timestamp(_) | TimestampTz(_)) | (Self::Calendar(Period::Hour), Time(_)) => {
                Int64
            }
            (Self::Epoch(Period::Day), Date | Timestamp(_) | TimestampTz(_)) => Date,
            (Self::Epoch(Period::Year | Period::Month), Date) | (Self::Epoch(_), Timestamp(_) | TimestampTz(_)) => {
                Int32
            }
            (Self::Truncate(1..), Int8 | Int16 | Int32 | Int64 | Decimal { .. } | Varchar | Blob) => source.clone(),
            (Self::Bucket(bucket), _) => bucket.accepts(source).map(|()| Int32)?,
            (Self::Unknown(name), _) => {
                return Err(Error::unsupported(format!(
                    "the partition transform {name} is not one that lakecull knows"
                )));
            }
            _ => return Err(Error::unsupported(format!("values of type {source} cannot be partitioned by {self}"))),
        })
    }

    /// The partition value of each row, from and to the types' [Arrow forms](Type::to_arrow).
    ///
    /// As in DuckDB, the calendar fields of an infinite date or timestamp are NULL.
    pub fn apply(&self, values: &ArrayRef, source: &Type, zone: Zone) -> Result<ArrayRef> {
        let result = self.result_type(source)?;
        let values = evolve_array(values, source, zone)?;
        match (self, source) {
            (Self::Identity, _) => Ok(values),
            (Self::Void | Self::Unknown(_), _) => Ok(new_null_array(&result.to_arrow()?, values.len())),
            (Self::Truncate(width), Type::Varchar) => {
                let prefixes = values.as_string::<i32>().iter().map(|text| Some(first_characters(text?, *width)));
                Ok(Arc::new(prefixes.collect::<StringArray>()))
            }
            (Self::Truncate(width), Type::Blob) => {
                let prefixes = values.as_binary::<i32>().iter().map(|bytes| Some(first_bytes(bytes?, *width)));
                Ok(Arc::new(prefixes.collect::<BinaryArray>()))
            }
            (Self::Bucket(bucket), _) => {
                let index = |row| match Value::from_array(&values, row)? {
                    Value::Null => Ok(None),
                    value => Ok(Some(i128::from(bucket.index(&value, source)?))),
                };
                integers::narrow(&(0..values.len()).map(index).collect::<Result<Decimal128Array>>()?, &result)
            }
            _ => {
                let numbers = integers::widen(&values)?.unary_opt(|number| self.apply_to_number(number, source, zone));
                integers::narrow(&numbers, &result).map_err(|error| error.context(format!("partitioning by {self}")))
            }
        }
    }

    /// The result of a transform from whole numbers to whole numbers; none stands for NULL.
    pub(super) fn apply_to_number(&self, number: i128, source: &Type, zone: Zone) -> Option<i128> {
        match self {
            Self::Truncate(width) => Some(number.saturating_sub(number.checked_rem_euclid((*width).into())?)),
            Self::Epoch(period) => Some(period.since_1970(whole_seconds(number, source)?).into()),
            Self::Calendar(Period::Hour) if matches!(source, Type::Time(_)) => {
                Some((whole_seconds(number, source)? / 3600).into())
            }
            Self::Calendar(period) => {
                let seconds = finite_seconds(number, source)?;
                let east = if let Type::TimestampTz(_) = source { zone.offset_at(seconds) } else { 0 };
                Some(period.field(seconds.saturating_add(east)).into())
            }
            _ => None,
        }
    }
}

impl Period {
    /// How many whole periods lie between 1970 and a time that is given in seconds since then.
    pub(super) fn since_1970(self, seconds: i64) -> i64 {
        let days = seconds.div_euclid(SECONDS_PER_DAY);
        match self {
            Self::Year => CivilDate::from_days(days).year - 1970,
            Self::Month => CivilDate::from_days(days).months_since_1970(),
            Self::Day => days,
            Self::Hour => seconds.div_euclid(3600),
        }
    }

    /// When the period with this count begins, in seconds since 1970.
    pub(super) fn start(self, count: i64) -> i64 {
        match self {
            Self::Year => Self::Month.start(count * 12),
            Self::Month => Self::Day.start(CivilDate::from_months(count).to_days()),
            Self::Day => count * SECONDS_PER_DAY,
            Self::Hour => count * 3600,
        }
    }

    /// What a calendar or a clock shows for this period.
    pub(super) fn field(self, seconds: i64) -> i64 {
        match self {
            Self::Year => self.since_1970(seconds) + 1970,
            Self::Month => self.since_1970(seconds).rem_euclid(12) + 1,
            Self::Day => CivilDate::from_days(seconds.div_euclid(SECONDS_PER_DAY)).day,
            Self::Hour => self.since_1970(seconds).rem_euclid(24),
        }
    }
}

/// A date, time or timestamp in seconds, rounded down.
fn whole_seconds(number: i128, ty: &Type) -> Option<i64> {
    let number = i64::try_from(number).ok()?;
    match per_day(ty)? {
        1 => number.checked_mul(SECONDS_PER_DAY),
        per_day => Some(number.div_euclid(per_day / SECONDS_PER_DAY)),
    }
}

/// As [`whole_seconds`], but None for an infinity.
pub(super) fn finite_seconds(number: i128, ty: &Type) -> Option<i64> {
    if is_infinite(i64::try_from(number).ok()?, ty) { None } else { whole_seconds(number, ty) }
}

pub(super) fn first_characters(text: &str, count: u32) -> &str {
    text.char_indices().nth(count as usize).map_or(text, |(end, _)| &text[..end])
}

pub(super) fn first_bytes(bytes: &[u8], count: u32) -> &[u8] {
    bytes.get(..count as usize).unwrap_or(bytes)
}

/// The name that users give the function: `year`, `bucket(16)`.
impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Identity => f.write_str("identity"),
            Self::Calendar(period) | Self::Epoch(period) => f.write_str(match period {
                Period::Year => "year",
                Period::Month => "month",
                Period::Day => "day",
                Period::Hour => "hour",
            }),
            Self::Truncate(width) => write!(f, "truncate({width})"),
            Self::Bucket(bucket) => write!(f, "bucket({})", bucket.count),
            Self::Void => f.write_str("void"),
            Self::Unknown(name) => f.write_str(name),
        }
    }
}
