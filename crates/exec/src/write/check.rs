//! The rules that rows must meet, and the types that files hold in another form than batches do.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray, ListArray, MapArray, StructArray, make_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::filter;
use arrow::datatypes::{
    DataType, Field as ArrowField, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit,
    TimestampSecondType,
};
use lakecull_core::{Error, Field, Result, Type, Value};

use super::schema::INTERVAL_BYTES;
use crate::parquet_file::variant;

pub(super) const MICROS_PER_SECOND: i64 = 1_000_000;

/// Refuses a column that breaks NOT NULL at any depth, or that a file could not hold exactly.
pub(crate) fn check(column: &Field, array: &ArrayRef) -> Result<()> {
    visit(column, array, &mut |field, values| {
        let name = || match field.id == column.id {
            true => format!("column \"{}\"", column.name),
            false => format!("\"{}\" in column \"{}\"", field.name, column.name),
        };
        if !field.nullable && values.null_count() > 0 {
            return Err(Error::invalid(format!("{} is NOT NULL, but a new row has NULL there", name())));
        }
        let unfit = match field.ty {
            Type::Interval => {
                let mut intervals = values.as_primitive::<IntervalMonthDayNanoType>().iter();
                let row = intervals.position(|value| value.is_some_and(|value| interval_bytes(value).is_none()));
                row.map(|row| (row, "intervals in whole milliseconds, under 1,193 hours and with no negative part"))
            }
            Type::Timestamp(TimeUnit::Second) | Type::TimestampTz(TimeUnit::Second) => {
                let mut times = values.as_primitive::<TimestampSecondType>().iter();
                let row = times.position(|value| value.is_some_and(|value| micros(value).is_none()));
                row.map(|row| (row, "timestamps within 292,000 years of 1970"))
            }
            Type::Time(TimeUnit::Nanosecond) if values.null_count() < values.len() => {
                return Err(Error::unsupported(format!(
                    "{} is a TIME_NS, which DuckDB cannot read from a data file; leave it NULL, or use TIME",
                    name()
                )));
            }
            _ => None,
        };
        let Some((row, limit)) = unfit else { return Ok(()) };
        let value = Value::from_array(values, row)?.to_text(&field.ty)?;
        Err(Error::invalid(format!("{} cannot store '{value}' exactly: Parquet holds {limit}", name())))
    })
}

/// Calls `see` for a field and each one below it, with the values that no NULL parent hides.
pub(super) fn visit(
    field: &Field,
    array: &ArrayRef,
    see: &mut dyn FnMut(&Field, &ArrayRef) -> Result<()>,
) -> Result<()> {
    see(field, array)?;
    if !field.ty.is_nested() {
        return Ok(());
    }
    let present = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => filter(array, &BooleanArray::new(nulls.inner().clone(), None))?,
        None => Arc::clone(array),
    };
    let children = match &field.ty {
        Type::List(_) => {
            let list = present.as_list::<i32>();
            vec![spanned(list.values(), list.offsets())]
        }
        Type::Map { .. } => {
            let map = present.as_map();
            vec![spanned(map.keys(), map.offsets()), spanned(map.values(), map.offsets())]
        }
        _ => present.as_struct().columns().to_vec(),
    };
    field.ty.children().into_iter().zip(&children).try_for_each(|(child, values)| visit(child, values, see))
}

/// The values that these offsets reach. A sliced list keeps all of its parent's.
pub fn spanned(values: &dyn Array, offsets: &OffsetBuffer<i32>) -> ArrayRef {
    let at = |offset: Option<&i32>| offset.and_then(|offset| usize::try_from(*offset).ok()).unwrap_or(0);
    let (start, end) = (at(offsets[..].first()), at(offsets[..].last()));
    values.slice(start, end - start)
}

/// A checked column in the form that the encoder takes.
///
/// After [`check`], a value that does not fit is hidden by a NULL. It becomes zero, and is never encoded.
pub(super) fn to_stored(array: &ArrayRef, stored: &ArrowField) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    let array: ArrayRef = match stored.data_type() {
        same if same == array.data_type() => Arc::clone(array),
        DataType::Struct(_) if *array.data_type() == DataType::Binary => variant::split(array.as_binary())?,
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().zip(fields).map(|(column, to)| to_stored(column, to));
            Arc::new(StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, nulls)?)
        }
        DataType::List(element) => {
            let list = array.as_list::<i32>();
            let values = to_stored(&spanned(list.values(), list.offsets()), element)?;
            Arc::new(ListArray::try_new(Arc::clone(element), from_zero(list.offsets()), values, nulls)?)
        }
        DataType::Map(entry, _) => {
            let map = array.as_map();
            let entries = to_stored(&spanned(map.entries(), map.offsets()), entry)?.as_struct().clone();
            Arc::new(MapArray::try_new(Arc::clone(entry), from_zero(map.offsets()), entries, nulls, false)?)
        }
        DataType::FixedSizeBinary(_) => {
            let intervals = array.as_primitive::<IntervalMonthDayNanoType>().values().iter();
            let bytes: Vec<u8> = intervals.flat_map(|value| interval_bytes(*value).unwrap_or_default()).collect();
            Arc::new(FixedSizeBinaryArray::try_new(INTERVAL_BYTES, bytes.into(), nulls)?)
        }
        _ => {
            let seconds = array.as_primitive::<TimestampSecondType>();
            Arc::new(seconds.unary::<_, Int64Type>(|value| micros(value).unwrap_or_default()))
        }
    };
    if stored.is_nullable() || array.null_count() == 0 {
        return Ok(array);
    }
    Ok(make_array(array.to_data().into_builder().nulls(None).build()?))
}

/// The offsets into what [`spanned`] returns.
pub fn from_zero(offsets: &OffsetBuffer<i32>) -> OffsetBuffer<i32> {
    OffsetBuffer::from_lengths(offsets.lengths())
}

fn micros(seconds: i64) -> Option<i64> {
    let is_infinite = seconds == i64::MAX || seconds == -i64::MAX;
    if is_infinite { Some(seconds) } else { seconds.checked_mul(MICROS_PER_SECOND) }
}

/// Months, days and milliseconds, each unsigned.
fn interval_bytes(value: IntervalMonthDayNano) -> Option<[u8; 12]> {
    let millis = (value.nanoseconds % 1_000_000 == 0).then_some(value.nanoseconds / 1_000_000)?;
    let parts = [u32::try_from(value.months).ok()?, u32::try_from(value.days).ok()?, u32::try_from(millis).ok()?];
    parts.map(u32::to_le_bytes).as_flattened().try_into().ok()
}
