//! Arrays of any layout as native slices, and the loops that turn slices into bits.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryViewArray, FixedSizeBinaryArray, LargeBinaryArray};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Float32Type, Float64Type, IntervalMonthDayNanoType, IntervalUnit};

use super::columns::without_dictionary;
use super::key::{Key, float_key, has_byte_keys, interval_key};
use crate::{Error, Result, Type};

/// One bit for each value. A branch-free `test` is vectorised.
#[inline]
pub(super) fn pack<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    let (blocks, rest) = values.as_chunks::<64>();
    let mut words = Vec::with_capacity(blocks.len() + 1);
    words.extend(blocks.iter().map(|block| word(block.iter().map(|value| test(*value)))));
    words.push(word(rest.iter().map(|value| test(*value))));
    BooleanBuffer::new(Buffer::from_vec(words), 0, values.len())
}

/// [`pack`] for two slices of one length.
#[inline]
pub(super) fn pack_pairs<T: Copy>(left: &[T], right: &[T], test: impl Fn(T, T) -> bool) -> BooleanBuffer {
    let blocks = left.chunks(64).zip(right.chunks(64));
    let words = blocks.map(|(left, right)| word(left.iter().zip(right).map(|(left, right)| test(*left, *right))));
    BooleanBuffer::new(Buffer::from_vec(words.collect::<Vec<u64>>()), 0, left.len())
}

/// Up to 64 bits as a little-endian word. They become bytes first, since shifting each in would not vectorise.
#[inline(always)]
fn word(bits: impl Iterator<Item = bool>) -> u64 {
    // The product gathers the low bits of eight bytes in its top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut bytes = [0_u8; 64];
    bytes.iter_mut().zip(bits).for_each(|(byte, bit)| *byte = bit.into());
    let (groups, _) = bytes.as_chunks::<8>();
    u64::from_ne_bytes(std::array::from_fn(|group| {
        u64::from_le_bytes(groups[group]).wrapping_mul(GATHER).to_be_bytes()[0]
    }))
}

pub(super) fn uniform(rows: usize, set: bool) -> BooleanBuffer {
    if set { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) }
}

/// The candidates that pass a slower test.
pub(super) fn confirm(candidates: &BooleanBuffer, mut test: impl FnMut(usize) -> bool) -> BooleanBuffer {
    let mut bytes = vec![0_u8; candidates.len().div_ceil(8)];
    candidates.set_indices().for_each(|row| bytes[row / 8] |= u8::from(test(row)) << (row % 8));
    BooleanBuffer::new(Buffer::from_vec(bytes), 0, candidates.len())
}

/// Runs a test of values, which need not mind NULLs or dictionaries, on an array that may have both.
pub(super) fn test_values(
    array: &ArrayRef,
    on_null: bool,
    test: &dyn Fn(&dyn Array) -> Result<BooleanBuffer>,
) -> Result<BooleanBuffer> {
    let matches = match array.as_any_dictionary_opt() {
        _ if array.null_count() == array.len() || *array.data_type() == DataType::Null => {
            return Ok(uniform(array.len(), on_null));
        }
        Some(dictionary) if dictionary.values().len() > array.len() => {
            return test_values(&without_dictionary(array)?, on_null, test);
        }
        Some(dictionary) => {
            let entries: Vec<bool> = test_values(dictionary.values(), on_null, test)?.iter().collect();
            // The key of a NULL row may be anything.
            with_integers!(&Integers::of(dictionary.keys())?, |keys| {
                pack(keys, |key| entries.get(key.as_usize()).copied().unwrap_or(false))
            })
        }
        None => test(array)?,
    };
    Ok(with_nulls(matches, array.nulls(), on_null))
}

pub(super) fn with_nulls(matches: BooleanBuffer, nulls: Option<&NullBuffer>, on_null: bool) -> BooleanBuffer {
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        None => matches,
        Some(valid) if on_null => &matches | &!valid.inner(),
        Some(valid) => &matches & valid.inner(),
    }
}

/// The [keys](Key::Integer) of an array, at their narrowest width. Only floats, booleans and intervals are copied.
pub(super) enum Integers {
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
pub(super) use with_integers;

/// Widens in generic code, where the value may be as wide already.
#[inline]
pub(super) fn wide(value: impl Into<i128>) -> i128 {
    value.into()
}

impl Integers {
    pub(super) fn of(array: &dyn Array) -> Result<Self> {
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
    pub(super) fn get(&self, row: usize) -> i128 {
        with_integers!(self, |values| wide(values[row]))
    }

    pub(super) fn widened(&self) -> Vec<i128> {
        with_integers!(self, |values| values.iter().copied().map(wide).collect())
    }

    /// The keys from `low` to `high`, both included.
    pub(super) fn between(&self, low: i128, high: i128) -> BooleanBuffer {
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

/// The [keys](Key::Bytes) of an array.
pub(super) enum Strings {
    Small(BinaryArray),
    Large(LargeBinaryArray),
    Views(BinaryViewArray),
    Fixed(FixedSizeBinaryArray),
}

impl Strings {
    pub(super) fn of(array: &dyn Array) -> Result<Self> {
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
    pub(super) fn get(&self, row: usize) -> &[u8] {
        match self {
            Self::Small(array) => array.value(row),
            Self::Large(array) => array.value(row),
            Self::Views(array) => array.value(row),
            Self::Fixed(array) => array.value(row),
        }
    }

    #[inline]
    pub(super) fn test(&self, test: impl Fn(&[u8]) -> bool) -> BooleanBuffer {
        match self {
            Self::Small(array) => BooleanBuffer::collect_bool(array.len(), |row| test(array.value(row))),
            Self::Large(array) => BooleanBuffer::collect_bool(array.len(), |row| test(array.value(row))),
            Self::Views(array) => BooleanBuffer::collect_bool(array.len(), |row| test(array.value(row))),
            Self::Fixed(array) => BooleanBuffer::collect_bool(array.len(), |row| test(array.value(row))),
        }
    }

    pub(super) fn equal_to(&self, wanted: &[u8]) -> BooleanBuffer {
        match self {
            // A view holds a short value whole, with its length.
            Self::Views(array) if wanted.len() <= 12 => {
                let view = arrow::array::make_view(wanted, 0, 0);
                let used = u128::MAX >> (8 * (12 - wanted.len()));
                pack(array.views(), |other| other & used == view)
            }
            _ => self.test(|value| value.len() == wanted.len() && value.first() == wanted.first() && value == wanted),
        }
    }
}

/// A column whose keys are read row by row.
pub(super) struct Cells {
    pub(super) values: CellValues,
    pub(super) nulls: Option<NullBuffer>,
}

pub(super) enum CellValues {
    Integers(Integers),
    Strings(Strings),
}

impl Cells {
    pub(super) fn of(array: &ArrayRef, ty: &Type) -> Result<Self> {
        Self::of_plain(&without_dictionary(array)?, ty)
    }

    pub(super) fn of_plain(array: &dyn Array, ty: &Type) -> Result<Self> {
        let values = if has_byte_keys(ty) {
            CellValues::Strings(Strings::of(array)?)
        } else {
            CellValues::Integers(Integers::of(array)?)
        };
        Ok(Self { values, nulls: array.logical_nulls() })
    }

    /// A key that is returned through memory waits for every earlier store, and those to a hash table are slow.
    #[inline(always)]
    pub(super) fn get(&self, row: usize) -> Key<'_> {
        match &self.values {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Key::Null,
            CellValues::Integers(integers) => Key::Integer(integers.get(row)),
            CellValues::Strings(strings) => Key::bytes(strings.get(row)),
        }
    }
}

fn wrong_layout(found: &DataType, wanted: &str) -> Error {
    Error::invalid(format!("a column of {wanted} was given as Arrow's {found}"))
}
