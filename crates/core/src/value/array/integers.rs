//! Arrays of the types whose values are [`Value::Integer`](crate::Value::Integer), seen as 128-bit numbers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, Decimal128Array, PrimitiveArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Int8Type, Int16Type, Int32Type, Int64Type, Time64MicrosecondType,
    Time64NanosecondType, TimeUnit, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};

use crate::value::numeric::integer_range;
use crate::{Error, Result, Type};

/// Calls `$function::<T>` for the Arrow type's primitive, or evaluates `$otherwise`.
macro_rules! for_primitive {
    ($data_type:expr, $function:ident($($argument:expr),*), $otherwise:expr) => {
        match $data_type {
            DataType::Int8 => $function::<Int8Type>($($argument),*),
            DataType::Int16 => $function::<Int16Type>($($argument),*),
            DataType::Int32 => $function::<Int32Type>($($argument),*),
            DataType::Int64 => $function::<Int64Type>($($argument),*),
            DataType::UInt8 => $function::<UInt8Type>($($argument),*),
            DataType::UInt16 => $function::<UInt16Type>($($argument),*),
            DataType::UInt32 => $function::<UInt32Type>($($argument),*),
            DataType::UInt64 => $function::<UInt64Type>($($argument),*),
            DataType::Decimal128(..) => $function::<Decimal128Type>($($argument),*),
            DataType::Date32 => $function::<Date32Type>($($argument),*),
            DataType::Time64(TimeUnit::Microsecond) => $function::<Time64MicrosecondType>($($argument),*),
            DataType::Time64(TimeUnit::Nanosecond) => $function::<Time64NanosecondType>($($argument),*),
            DataType::Timestamp(TimeUnit::Second, _) => $function::<TimestampSecondType>($($argument),*),
            DataType::Timestamp(TimeUnit::Millisecond, _) => $function::<TimestampMillisecondType>($($argument),*),
            DataType::Timestamp(TimeUnit::Microsecond, _) => $function::<TimestampMicrosecondType>($($argument),*),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => $function::<TimestampNanosecondType>($($argument),*),
            _ => $otherwise,
        }
    };
}

/// The number in a row that is not NULL; none if the array holds something else.
pub(super) fn at(array: &dyn Array, row: usize) -> Option<i128> {
    fn get<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array, row: usize) -> Option<i128> {
        Some(array.as_primitive_opt::<T>()?.value(row).into())
    }
    for_primitive!(array.data_type(), get(array, row), Some(array.as_boolean_opt()?.value(row).into()))
}

/// The array's numbers. The result's precision and scale mean nothing.
pub(crate) fn widen(array: &dyn Array) -> Result<Decimal128Array> {
    fn convert<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array) -> Option<Decimal128Array> {
        Some(array.as_primitive_opt::<T>()?.unary(Into::into))
    }
    let booleans = || array.as_boolean_opt().map(|array| Decimal128Array::from_unary(array, i128::from));
    for_primitive!(array.data_type(), convert(array), booleans())
        .ok_or_else(|| Error::invalid(format!("an array of {} holds no whole numbers", array.data_type())))
}

/// The numbers in the type's Arrow form. Fails if one does not fit.
pub(crate) fn narrow(numbers: &Decimal128Array, ty: &Type) -> Result<ArrayRef> {
    fn convert<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(numbers: &Decimal128Array, to: &DataType) -> ArrayRef {
        // The range was checked, but the slot of a NULL may hold any number.
        let narrowed: PrimitiveArray<T> = numbers.unary(|number| number.try_into().unwrap_or_default());
        Arc::new(narrowed.with_data_type(to.clone()))
    }
    let to = ty.to_arrow()?;
    let not_numbers = || Error::invalid(format!("values of type {ty} are not whole numbers"));
    let range = integer_range(ty).ok_or_else(not_numbers)?;
    if let Some(misfit) = numbers.iter().flatten().find(|number| !range.contains(number)) {
        return Err(Error::invalid(format!("the stored number {misfit} is out of range for {ty}")));
    }
    Ok(for_primitive!(
        &to,
        convert(numbers, &to),
        match to {
            DataType::Boolean => Arc::new(BooleanArray::from_unary(numbers, |number| number != 0)),
            _ => return Err(not_numbers()),
        }
    ))
}
