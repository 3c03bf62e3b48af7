//! Arrow arrays of any layout, seen as slices of sort keys.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryViewArray, Decimal128Array, FixedSizeBinaryArray, LargeBinaryArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{ArrowNativeType, DataType, Float32Type, Float64Type, IntervalMonthDayNanoType, IntervalUnit};

use super::bits::{pack, uniform};
use super::sort_key::{SortKey, float_key, has_byte_keys, interval_key};
use crate::{Error, Result, Type};

/// The [keys](SortKey::Integer) of an array, at their narrowest width. Only floats, booleans and intervals are copied.
pub(crate) enum Integers {
    I8(ScalarBuffer<i8>),
    I16(ScalarBuffer<i16>),
    I32(ScalarBuffer<i32>),
    I64(ScalarBuffer<i64>),
    I128(ScalarBuffer<i128>),
    U8(ScalarBuffer<u8>),
    U16(ScalarBuffer<u16>),
    U32(ScalarBuffer<u32>),
    U64(ScalarBuffer<u64>),
}

/// Compiles `$body` once for each width.
macro_rules! with_integers {
    ($integers:expr, |$values:ident| $body:expr) => {
        with_integers!(@each $integers, $values, $body, I8 I16 I32 I64 I128 U8 U16 U32 U64)
    };
    (@each $integers:expr, $values:ident, $body:expr, $($width:ident)+) => {
        match $integers {
            $(Integers::$width($values) => $body,)+
        }
    };
}
pub(crate) use with_integers;

/// Widens in generic code, where the value may be as wide already.
#[inline]
pub(crate) fn wide(value: impl Into<i128>) -> i128 {
    value.into()
}

impl Integers {
    pub(crate) fn of(array: &dyn Array) -> Result<Self> {
        fn native<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
            let data = array.to_data();
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        use DataType as Arrow;
        Ok(match array.data_type() {
            Arrow::Int8 => Self::I8(native(array)),
            Arrow::Int16 => Self::I16(native(array)),
            Arrow::Int32 | Arrow::Date32 | Arrow::Decimal32(..) => Self::I32(native(array)),
            Arrow::Int64 | Arrow::Time64(_) | Arrow::Timestamp(..) | Arrow::Decimal64(..) => Self::I64(native(array)),
            Arrow::Decimal128(..) => Self::I128(native(array)),
            Arrow::UInt8 => Self::U8(native(array)),
            Arrow::UInt16 => Self::U16(native(array)),
            Arrow::UInt32 => Self::U32(native(array)),
            Arrow::UInt64 => Self::U64(native(array)),
            Arrow::Null => Self::U8(vec![0; array.len()].into()),
            Arrow::Boolean => Self::U8(array.as_boolean().values().iter().map(u8::from).collect()),
            Arrow::Float32 => {
                let values = array.as_primitive::<Float32Type>().values();
                Self::I64(values.iter().map(|value| float_key((*value).into())).collect())
            }
            Arrow::Float64 => {
                Self::I64(array.as_primitive::<Float64Type>().values().iter().map(|value| float_key(*value)).collect())
            }
            Arrow::Interval(IntervalUnit::MonthDayNano) => {
                let values = array.as_primitive::<IntervalMonthDayNanoType>().values().iter();
                Self::I128(
                    values.map(|value| interval_key(value.months, value.days, value.nanoseconds / 1_000)).collect(),
                )
            }
            other => return Err(wrong_layout(other, "numbers or times")),
        })
    }

    #[inline]
    pub(crate) fn get(&self, row: usize) -> i128 {
        with_integers!(self, |values| wide(values[row]))
    }

    pub(crate) fn widened(&self) -> Vec<i128> {
        with_integers!(self, |values| values.iter().copied().map(wide).collect())
    }

    /// The rows whose key is from `low` to `high`, both included.
    pub(crate) fn between(&self, low: i128, high: i128) -> BooleanBuffer {
        fn between<T: Copy + Ord + TryFrom<i128>>(
            values: &[T],
            bounds: [i128; 2],
            [least, most]: [i128; 2],
        ) -> BooleanBuffer {
            match (T::try_from(bounds[0].max(least)), T::try_from(bounds[1].min(most))) {
                (Ok(low), Ok(high)) if low == high => pack(values, |value| value == low),
                (Ok(low), Ok(_)) if bounds[1] >= most => pack(values, |value| low <= value),
                (Ok(low), Ok(high)) => pack(values, |value| (low <= value) & (value <= high)),
                _ => uniform(values.len(), false),
            }
        }
        fn limits<T: arrow::datatypes::ArrowNativeTypeOp + Into<i128>>(_: &[T]) -> [i128; 2] {
            [T::MIN_TOTAL_ORDER.into(), T::MAX_TOTAL_ORDER.into()]
        }
        with_integers!(self, |values| between(values, [low, high], limits(values)))
    }
}

/// The [keys](SortKey::Bytes) of an array.
pub(crate) enum Strings {
    Small(BinaryArray),
    Large(LargeBinaryArray),
    Views(BinaryViewArray),
    Fixed(FixedSizeBinaryArray),
}

impl Strings {
    pub(crate) fn of(array: &dyn Array) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Utf8 => Self::Small(array.as_string::<i32>().clone().into()),
            DataType::Binary => Self::Small(array.as_binary().clone()),
            DataType::LargeUtf8 => Self::Large(array.as_string::<i64>().clone().into()),
            DataType::LargeBinary => Self::Large(array.as_binary().clone()),
            DataType::Utf8View => Self::Views(array.as_string_view().clone().to_binary_view()),
            DataType::BinaryView => Self::Views(array.as_binary_view().clone()),
            DataType::FixedSizeBinary(_) => Self::Fixed(array.as_fixed_size_binary().clone()),
            DataType::Null => Self::Small(BinaryArray::new_null(array.len())),
            other => return Err(wrong_layout(other, "text or bytes")),
        })
    }

    #[inline]
    pub(crate) fn get(&self, row: usize) -> &[u8] {
        match self {
            Self::Small(array) => array.value(row),
            Self::Large(array) => array.value(row),
            Self::Views(array) => array.value(row),
            Self::Fixed(array) => array.value(row),
        }
    }

    #[inline]
    pub(crate) fn test(&self, test: impl Fn(&[u8]) -> bool) -> BooleanBuffer {
        match self {
            Self::Small(array) => BooleanBuffer::collect_bool(array.len(), |row| test(array.value(row))),
            Self::Large(array) => BooleanBuffer::collect_bool(array.len(), |row| test(array.value(row))),
            Self::Views(array) => BooleanBuffer::collect_bool(array.len(), |row| test(array.value(row))),
            Self::Fixed(array) => BooleanBuffer::collect_bool(array.len(), |row| test(array.value(row))),
        }
    }

    pub(crate) fn equal_to(&self, wanted: &[u8]) -> BooleanBuffer {
        match self {
            // A view holds a value of up to 12 bytes whole, with its length, so one comparison of integers is enough.
            Self::Views(array) if wanted.len() <= 12 => {
                let view = arrow::array::make_view(wanted, 0, 0);
                let used = u128::MAX >> (8 * (12 - wanted.len()));
                pack(array.views(), |other| other & used == view)
            }
            _ => self.test(|value| value.len() == wanted.len() && value.first() == wanted.first() && value == wanted),
        }
    }
}

/// An array whose sort keys are read row by row.
pub(crate) struct KeyArray {
    pub(crate) values: KeyValues,
    pub(crate) nulls: Option<NullBuffer>,
}

pub(crate) enum KeyValues {
    Integers(Integers),
    Strings(Strings),
}

impl KeyArray {
    pub(crate) fn of(array: &ArrayRef, ty: &Type) -> Result<Self> {
        Self::of_plain(&without_dictionary(array)?, ty)
    }

    /// For an array that is not a dictionary.
    pub(crate) fn of_plain(array: &dyn Array, ty: &Type) -> Result<Self> {
        let values = if has_byte_keys(ty) {
            KeyValues::Strings(Strings::of(array)?)
        } else {
            KeyValues::Integers(Integers::of(array)?)
        };
        Ok(Self { values, nulls: array.logical_nulls() })
    }

    /// It is always inlined. A key returned through memory would wait for the caller's slow stores to a hash table.
    #[inline(always)]
    pub(crate) fn get(&self, row: usize) -> SortKey<'_> {
        match &self.values {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => SortKey::Null,
            KeyValues::Integers(integers) => SortKey::Integer(integers.get(row)),
            KeyValues::Strings(strings) => SortKey::bytes(strings.get(row)),
        }
    }
}

/// The array with each dictionary key replaced by its value.
pub(crate) fn without_dictionary(array: &ArrayRef) -> Result<ArrayRef> {
    match array.as_any_dictionary_opt() {
        Some(dictionary) => without_dictionary(&take(dictionary.values(), dictionary.keys(), None)?),
        None => Ok(Arc::clone(array)),
    }
}

/// The values in their type's [Arrow form](Type::to_arrow), whatever layout they came in.
pub(crate) fn in_arrow_form(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let (array, wanted) = (without_dictionary(array)?, ty.to_arrow()?);
    let cast = |array: &dyn Array, to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
    };
    Ok(match &wanted {
        _ if *array.data_type() == DataType::Null => arrow::array::new_null_array(&wanted, array.len()),
        _ if *array.data_type() == wanted || ty.is_nested() => array,
        // The integers are the decimal's digits already, and a cast would multiply them by its scale.
        DataType::Decimal128(..) => {
            let digits = Integers::of(&array)?.widened();
            Arc::new(Decimal128Array::new(digits.into(), array.nulls().cloned()).with_data_type(wanted))
        }
        DataType::Date32 => cast(&cast(&array, &DataType::Int32)?, &wanted)?,
        DataType::Time64(_) | DataType::Timestamp(..) => cast(&cast(&array, &DataType::Int64)?, &wanted)?,
        DataType::FixedSizeBinary(_) | DataType::Utf8 => cast(&cast(&array, &DataType::Binary)?, &wanted)?,
        _ => cast(&array, &wanted)?,
    })
}

fn wrong_layout(found: &DataType, wanted: &str) -> Error {
    Error::invalid(format!("a column of {wanted} was given as Arrow's {found}"))
}
