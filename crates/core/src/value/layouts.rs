//! From the many ways in which Arrow can hold a column to the one in which its type travels.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Float32Array, Float64Array, IntervalMonthDayNanoArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal128Type, Field as ArrowField, Float64Type, IntervalMonthDayNano, IntervalUnit, TimeUnit,
};

use super::evolve::{Conversion, does_not_fit, narrow_float};
use super::{Value, Zone, excerpt, integers, number};
use crate::{Error, Field, FieldId, Result, Type};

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
    number::exact(from).zip(number::exact(to)).is_some_and(|(old, new)| {
        is_decimal(from) == is_decimal(to)
            && old.scale == new.scale
            && new.unscaled.contains(old.unscaled.start())
            && new.unscaled.contains(old.unscaled.end())
    })
}

/// By default Arrow turns what does not fit into NULL.
fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn parquet_intervals(array: &ArrayRef) -> Result<ArrayRef> {
    let intervals = IntervalMonthDayNanoArray::from_unary(array.as_fixed_size_binary(), |bytes: &[u8]| {
        let part = |index: usize| bytes.as_chunks().0.get(index).copied().unwrap_or_default();
        let nanos = i64::from(u32::from_le_bytes(part(2))) * 1_000_000;
        IntervalMonthDayNano::new(i32::from_le_bytes(part(0)), i32::from_le_bytes(part(1)), nanos)
    });
    Ok(Arc::new(intervals))
}

/// The type that holds an Arrow field's values. Nested fields get the id 0.
///
/// An extension type other than UUID and JSON is an error, since its storage type would lose what the values mean.
pub fn type_of(field: &ArrowField) -> Result<Type> {
    if let Some(extension) = field.extension_type_name().filter(|name| !matches!(*name, "arrow.uuid" | "arrow.json")) {
        let kind = if extension.starts_with("geoarrow.") { "GEOMETRY" } else { "extension" };
        return Err(Error::unsupported(format!(
            "lakecull cannot write the {kind} type {}; convert the column to a plain type, or leave it out",
            excerpt(extension)
        )));
    }
    let child = |name: &str, field: &ArrowField| Ok::<_, Error>(Field::new(FieldId(0), name, type_of(field)?));
    match field.data_type() {
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::ListView(element)
        | DataType::LargeListView(element)
        | DataType::FixedSizeList(element, _) => Ok(Type::List(Box::new(child("element", element)?))),
        DataType::Struct(fields) => {
            Ok(Type::Struct(fields.iter().map(|field| child(field.name(), field)).collect::<Result<_>>()?))
        }
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(pair) if pair.len() == 2 => {
                Ok(Type::Map { key: Box::new(child("key", &pair[0])?), value: Box::new(child("value", &pair[1])?) })
            }
            _ => Err(no_type(field.data_type())),
        },
        scalar => Ok(match (scalar_type(scalar)?, field.extension_type_name()) {
            (Type::Fixed(16), Some("arrow.uuid")) => Type::Uuid,
            (Type::Varchar, Some("arrow.json")) => Type::Json,
            (ty, _) => ty,
        }),
    }
}

fn scalar_type(data_type: &DataType) -> Result<Type> {
    Ok(match data_type {
        DataType::Boolean => Type::Boolean,
        DataType::Int8 => Type::Int8,
        DataType::Int16 => Type::Int16,
        // DuckDB, too, makes a column of nothing but NULLs an INTEGER.
        DataType::Int32 | DataType::Null => Type::Int32,
        DataType::Int64 => Type::Int64,
        DataType::UInt8 => Type::UInt8,
        DataType::UInt16 => Type::UInt16,
        DataType::UInt32 => Type::UInt32,
        DataType::UInt64 => Type::UInt64,
        DataType::Float16 | DataType::Float32 => Type::Float32,
        DataType::Float64 => Type::Float64,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => match u8::try_from(*scale) {
            Ok(scale) if scale <= *precision && *precision <= 38 => Type::Decimal { precision: *precision, scale },
            _ => return Err(no_type(data_type)),
        },
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Time64(TimeUnit::Nanosecond) => Type::Time(TimeUnit::Nanosecond),
        DataType::Time32(_) | DataType::Time64(_) => Type::Time(TimeUnit::Microsecond),
        DataType::Timestamp(unit, None) => Type::Timestamp(*unit),
        DataType::Timestamp(unit, Some(_)) => Type::TimestampTz(*unit),
        DataType::Interval(IntervalUnit::YearMonth | IntervalUnit::DayTime | IntervalUnit::MonthDayNano)
        | DataType::Duration(_) => Type::Interval,
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Type::Varchar,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Type::Blob,
        DataType::FixedSizeBinary(width) => Type::Fixed(u32::try_from(*width).map_err(|_| no_type(data_type))?),
        DataType::Dictionary(_, values) => scalar_type(values)?,
        DataType::RunEndEncoded(_, values) => scalar_type(values.data_type())?,
        _ => return Err(no_type(data_type)),
    })
}

fn no_type(data_type: &DataType) -> Error {
    Error::unsupported(format!("no column type holds Arrow's {data_type} exactly"))
}
