//! Times that are written as a count since 1970.

use chrono::{DateTime, Datelike};
use lakecull_core::value::excerpt;
use lakecull_core::{Error, Result, Type, Value, Zone};

use crate::EpochUnit;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// A column without a zone gets the date and time in UTC.
pub(super) fn parse(count: &str, unit: EpochUnit, ty: &Type) -> Result<Value> {
    // With this many decimals, the digits of the count are nanoseconds.
    let scale = match unit {
        EpochUnit::Seconds => 9,
        EpochUnit::Milliseconds => 6,
        EpochUnit::Microseconds => 3,
        EpochUnit::Nanoseconds => 0,
    };
    let instant = match Value::parse(count, &Type::Decimal { precision: 38, scale }, Zone::UTC) {
        Ok(Value::Integer(nanos)) => i64::try_from(nanos.div_euclid(NANOS_PER_SECOND))
            .ok()
            .zip(u32::try_from(nanos.rem_euclid(NANOS_PER_SECOND)).ok())
            .and_then(|(seconds, nanos)| DateTime::from_timestamp(seconds, nanos)),
        _ => None,
    };
    let Some(instant) = instant.filter(|instant| (1..=9999).contains(&instant.year())) else {
        return Err(Error::invalid(format!(
            "'{}' {} from 1970 is no time in the years 1 to 9999; is it in another unit? `ReadOptions::epoch` names it",
            excerpt(count),
            unit.name()
        )));
    };
    let offset = if let Type::TimestampTz(_) = ty { "Z" } else { "" };
    Value::parse(&format!("{}{offset}", instant.naive_utc()), ty, Zone::UTC)
        .map_err(|error| error.context(format!("from '{}'", excerpt(count))))
}
