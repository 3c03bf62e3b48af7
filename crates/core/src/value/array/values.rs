//! Values to and from the Arrow forms of their types.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Decimal128Array, FixedSizeBinaryArray, Float32Array, Float64Array,
    IntervalMonthDayNanoArray, ListArray, MapArray, StringArray, StructArray, UInt32Array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType, Float32Type, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
};

use super::integers;
use crate::value::message::{mismatch, utf8};
use crate::value::numeric::to_f32;
use crate::value::repr::Value;
use crate::{Error, Result, Type};

impl Value {
    /// One row of an array in a type's [Arrow form](Type::to_arrow).
    pub fn from_array(array: &dyn Array, row: usize) -> Result<Self> {
        if row >= array.len() {
            return Err(Error::invalid(format!("there is no row {row} among {} rows", array.len())));
        }
        if array.is_null(row) {
            return Ok(Self::Null);
        }
        let all = |array: &dyn Array| (0..array.len()).map(|row| Self::from_array(array, row)).collect::<Result<_>>();
        Ok(match array.data_type() {
            DataType::Null => Self::Null,
            DataType::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            DataType::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Utf8 => Self::Bytes(array.as_string::<i32>().value(row).as_bytes().into()),
            DataType::LargeUtf8 => Self::Bytes(array.as_string::<i64>().value(row).as_bytes().into()),
            DataType::Utf8View => Self::Bytes(array.as_string_view().value(row).as_bytes().into()),
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().value(row).into()),
            DataType::LargeBinary => Self::Bytes(array.as_binary::<i64>().value(row).into()),
            DataType::BinaryView => Self::Bytes(array.as_binary_view().value(row).into()),
            DataType::FixedSizeBinary(_) => Self::Bytes(array.as_fixed_size_binary().value(row).into()),
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                let IntervalMonthDayNano { months, days, nanoseconds } =
                    array.as_primitive::<IntervalMonthDayNanoType>().value(row);
                if nanoseconds % 1000 != 0 {
                    return Err(Error::invalid("an INTERVAL holds microseconds, and this one has nanoseconds"));
                }
                Self::Interval { months, days, micros: nanoseconds / 1000 }
            }
            DataType::List(_) => Self::Nested(all(&array.as_list::<i32>().value(row))?),
            DataType::Map(..) => Self::Nested(all(&array.as_map().value(row))?),
            DataType::Struct(_) => Self::Nested(
                array.as_struct().columns().iter().map(|field| Self::from_array(field, row)).collect::<Result<_>>()?,
            ),
            other => Self::Integer(integers::at(array, row).ok_or_else(|| {
                Error::unsupported(format!("single values cannot be taken from an array of {other}"))
            })?),
        })
    }
}

/// These values in the type's [Arrow form](Type::to_arrow).
pub fn to_array(values: &[Value], ty: &Type) -> Result<ArrayRef> {
    build(&values.iter().collect::<Vec<_>>(), ty)
}

/// One value, `rows` times, in the type's [Arrow form](Type::to_arrow).
pub fn repeat(value: &Value, ty: &Type, rows: usize) -> Result<ArrayRef> {
    match value {
        Value::Null => Ok(new_null_array(&ty.to_arrow()?, rows)),
        Value::Nested(_) | Value::Bytes(_) => build(&vec![value; rows], ty),
        _ => Ok(arrow::compute::take(&build(&[value], ty)?, &UInt32Array::from_value(0, rows), None)?),
    }
}

fn build(values: &[&Value], ty: &Type) -> Result<ArrayRef> {
    let float = |value: &Value| if let Value::Float(float) = value { Some(*float) } else { None };
    Ok(match (ty, ty.to_arrow()?) {
        (_, DataType::Float32) => Arc::new(Float32Array::from(pick(values, ty, |value| float(value).map(to_f32))?)),
        (_, DataType::Float64) => Arc::new(Float64Array::from(pick(values, ty, float)?)),
        (_, DataType::Utf8) => {
            let strings = byte_strings(values, ty)?.into_iter().map(|bytes| bytes.map(utf8).transpose());
            Arc::new(strings.collect::<Result<StringArray>>()?)
        }
        (_, DataType::Binary) => Arc::new(BinaryArray::from(byte_strings(values, ty)?)),
        (_, DataType::FixedSizeBinary(width)) => {
            let fitting = |value| bytes(value).filter(|bytes| i32::try_from(bytes.len()) == Ok(width));
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(
                pick(values, ty, fitting)?.into_iter(),
                width,
            )?)
        }
        (Type::Interval, _) => Arc::new(IntervalMonthDayNanoArray::from(pick(values, ty, |value| match *value {
            Value::Interval { months, days, micros } => {
                Some(IntervalMonthDayNano::new(months, days, micros.checked_mul(1000)?))
            }
            _ => None,
        })?)),
        (Type::List(element), DataType::List(field)) => {
            let (offsets, items) = flatten(values, ty)?;
            Arc::new(ListArray::try_new(field, offsets, build(&items, &element.ty)?, nulls(values))?)
        }
        (Type::Struct(_), DataType::Struct(fields)) => {
            Arc::new(StructArray::try_new_with_length(fields, columns(values, ty)?, nulls(values), values.len())?)
        }
        (Type::Map { .. }, DataType::Map(field, sorted)) => {
            let (offsets, entries) = flatten(values, ty)?;
            let DataType::Struct(pair) = field.data_type() else { return Err(mismatch(&Value::Null, ty)) };
            let entries = StructArray::try_new(pair.clone(), columns(&entries, ty)?, None)?;
            Arc::new(MapArray::try_new(field, offsets, entries, nulls(values), sorted)?)
        }
        _ => {
            let integer = |value: &Value| if let Value::Integer(integer) = value { Some(*integer) } else { None };
            integers::narrow(&Decimal128Array::from(pick(values, ty, integer)?), ty)?
        }
    })
}

/// Unwraps each value with `take`, and NULL as None. If `take` gives None, the value does not suit the type.
fn pick<'a, T>(values: &[&'a Value], ty: &Type, take: impl Fn(&'a Value) -> Option<T>) -> Result<Vec<Option<T>>> {
    let one = |value: &&'a Value| match value {
        Value::Null => Ok(None),
        _ => take(value).map(Some).ok_or_else(|| mismatch(value, ty)),
    };
    values.iter().map(one).collect()
}

fn bytes(value: &Value) -> Option<&[u8]> {
    if let Value::Bytes(bytes) = value { Some(bytes) } else { None }
}

fn items(value: &Value) -> Option<&[Value]> {
    if let Value::Nested(items) = value { Some(items) } else { None }
}

fn byte_strings<'a>(values: &[&'a Value], ty: &Type) -> Result<Vec<Option<&'a [u8]>>> {
    let strings = pick(values, ty, bytes)?;
    fits_offsets(strings.iter().flatten().map(|bytes| bytes.len()), ty)?;
    Ok(strings)
}

/// The offsets of some lists or maps, and all their items in one run.
fn flatten<'a>(values: &[&'a Value], ty: &Type) -> Result<(OffsetBuffer<i32>, Vec<&'a Value>)> {
    let lists = pick(values, ty, items)?;
    let lengths = || lists.iter().map(|list| list.map_or(0, <[Value]>::len));
    fits_offsets(lengths(), ty)?;
    Ok((OffsetBuffer::from_lengths(lengths()), lists.iter().copied().flatten().flatten().collect()))
}

/// Checks that the lengths add up to an offset of 32 bits, since Arrow would panic otherwise.
fn fits_offsets(lengths: impl Iterator<Item = usize>, ty: &Type) -> Result<()> {
    match i32::try_from(lengths.fold(0, usize::saturating_add)) {
        Ok(_) => Ok(()),
        Err(_) => Err(Error::unsupported(format!("one batch of {ty} values exceeds 2 GiB"))),
    }
}

/// One array for each field of a struct, or for the keys and the values of a map's entries.
fn columns(rows: &[&Value], ty: &Type) -> Result<Vec<ArrayRef>> {
    let fields = ty.children();
    let rows = pick(rows, ty, |row| items(row).filter(|items| items.len() == fields.len()))?;
    let column = |index: usize| rows.iter().map(|row| row.map_or(&Value::Null, |row| &row[index])).collect::<Vec<_>>();
    fields.iter().enumerate().map(|(index, field)| build(&column(index), &field.ty)).collect()
}

fn nulls(values: &[&Value]) -> Option<NullBuffer> {
    Some(values.iter().map(|value| !value.is_null()).collect::<NullBuffer>()).filter(|nulls| nulls.null_count() > 0)
}
