//! Converts an array of any layout, or of a column's older type, to the Arrow form of the column's type.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Float32Array, Float64Array, IntervalMonthDayNanoArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, IntervalMonthDayNano};

use super::types::scalar_type;
use super::{integers, to_array};
use crate::value::evolve::{Conversion, does_not_fit, narrow_float};
use crate::value::numeric::exact_range;
use crate::value::repr::Value;
use crate::value::wide;
use crate::value::zone::Zone;
use crate::{Result, Type};

/// [`Value::evolve`] for a scalar column as a file holds it, in any Arrow layout. The result has `to`'s Arrow form,
/// and is the same array if it had that form already.
///
/// An INTERVAL may come as Parquet's 12 bytes, the only form in which a reader keeps its months.
pub fn evolve_array(array: &ArrayRef, to: &Type, zone: Zone) -> Result<ArrayRef> {
    let target = to.to_arrow()?;
    if *array.data_type() == target {
        return Ok(Arc::clone(array));
    }
    if array.logical_null_count() == array.len() {
        return Ok(new_null_array(&target, array.len()));
    }
    if let (DataType::FixedSizeBinary(12), Type::Interval) = (array.data_type(), to) {
        return parquet_intervals(array);
    }

    let from = scalar_type(array.data_type())?;
    let array = match array.data_type() {
        DataType::Dictionary(_, values) => return evolve_array(&cast(array, values)?, to, zone),
        DataType::RunEndEncoded(_, values) => return evolve_array(&cast(array, values.data_type())?, to, zone),
        _ => cast(array, &from.to_arrow()?)?,
    };
    if *array.data_type() == target {
        return Ok(array);
    }
    if wide::converts(&from, to) {
        let values = (0..array.len()).map(|row| wide::evolve(&Value::from_array(&array, row)?, &from, to));
        return to_array(&values.collect::<Result<Vec<_>>>()?, to);
    }
    let misfit = |value: Value| does_not_fit(&value, &from, to);
    match Conversion::between(&from, to, zone)? {
        Conversion::Integers(_) if only_widens(&from, to) => match array.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => Ok(Arc::new(decimals.clone().with_data_type(target))),
            None => cast(&array, &target),
        },
        Conversion::Integers(conversion) => {
            let convert = |value| conversion.apply(value).ok_or_else(|| misfit(Value::Integer(value)));
            let converted: Decimal128Array = integers::widen(&array)?.try_unary(convert)?;
            integers::narrow(&converted, to)
        }
        Conversion::ToFloat(conversion) => {
            let floats: Float64Array = integers::widen(&array)?.unary(|value| conversion.apply(value));
            cast(&(Arc::new(floats) as ArrayRef), &target)
        }
        Conversion::Floats if from == Type::Float64 => {
            let narrow = |value| narrow_float(value).ok_or_else(|| misfit(Value::Float(value)));
            let narrowed: Float32Array = array.as_primitive::<Float64Type>().try_unary(narrow)?;
            Ok(Arc::new(narrowed))
        }
        Conversion::Floats | Conversion::Bytes => {
            cast(&array, &target).map_err(|error| error.context(format!("{from} values do not fit {to}")))
        }
    }
}

/// Whether every number stays as it is, in a type of the same kind with room for it.
fn only_widens(from: &Type, to: &Type) -> bool {
    let is_decimal = |ty: &Type| matches!(ty, Type::Decimal { .. });
    let (Some(old), Some(new)) = (exact_range(from), exact_range(to)) else { return false };
    is_decimal(from) == is_decimal(to)
        && old.scale == new.scale
        && new.unscaled.contains(old.unscaled.start())
        && new.unscaled.contains(old.unscaled.end())
}

/// A cast that fails on a value that does not fit. Arrow's default would turn it into NULL.
fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Parquet keeps an interval as months, days and milliseconds, each in four little-endian bytes.
fn parquet_intervals(array: &ArrayRef) -> Result<ArrayRef> {
    let intervals = IntervalMonthDayNanoArray::from_unary(array.as_fixed_size_binary(), |bytes: &[u8]| {
        let part = |index: usize| bytes.as_chunks().0.get(index).copied().unwrap_or_default();
        let nanos = i64::from(u32::from_le_bytes(part(2))) * 1_000_000;
        IntervalMonthDayNano::new(i32::from_le_bytes(part(0)), i32::from_le_bytes(part(1)), nanos)
    });
    Ok(Arc::new(intervals))
}
