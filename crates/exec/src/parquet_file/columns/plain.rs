//! PLAIN-encoded values as Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, PrimitiveArray, StringArray,
    make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::filter;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    UInt8Type, UInt16Type,
};
use arrow::error::ArrowError;
use bytes::{Buf, Bytes};
use lakecull_core::value::evolve_array;
use lakecull_core::{Result, Type, Zone};
use parquet::basic::{Encoding, Type as Physical};
use parquet::file::metadata::ColumnChunkMetaData;

use super::{Leaf, big_endian};

const TOO_SHORT: &str = "a page is shorter than its values";
/// Strings up to this length are copied as one fixed-size block, which needs no call and no branch on the length.
const BLOCK: usize = 48;

/// Whether a chunk's values are all plain or in a dictionary, and of a type that this module can read.
pub(crate) fn can_read(leaf: &Leaf, chunk: &ColumnChunkMetaData) -> bool {
    cfg!(target_endian = "little")
        && chunk.encodings().all(|used| used == Encoding::PLAIN || is_index(used))
        && match (leaf.descriptor.physical_type(), &leaf.stored) {
            (Physical::INT32 | Physical::INT64 | Physical::FLOAT | Physical::DOUBLE, _) => true,
            (Physical::BYTE_ARRAY, DataType::Utf8 | DataType::Binary) => leaf.is_unchanged(),
            (Physical::FIXED_LEN_BYTE_ARRAY, _) => leaf.is_unchanged() && leaf.descriptor.type_length() > 0,
            _ => false,
        }
}

/// Whether an encoding is one of dictionary indices or of levels.
#[expect(deprecated, reason = "older writers list BIT_PACKED for levels, even where there are none")]
pub(crate) fn is_index(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY | Encoding::RLE | Encoding::BIT_PACKED)
}

/// The values of a page that have not been taken yet.
pub(crate) struct PlainValues {
    physical: Physical,
    fixed_width: i32,
    bytes: Bytes,
    /// The bytes per string of the last run, to size the next.
    average: usize,
}

impl PlainValues {
    pub(crate) fn new(leaf: &Leaf, bytes: Bytes) -> Self {
        let (physical, fixed_width) = (leaf.descriptor.physical_type(), leaf.descriptor.type_length());
        Self { physical, fixed_width, bytes, average: 16 }
    }

    /// Steps over `count` values, and gives them in their physical type: all, or just those in `keep`.
    pub(crate) fn take(&mut self, count: usize, keep: Option<&BooleanBuffer>) -> Result<ArrayRef, &'static str> {
        let width = match (self.physical, keep) {
            (Physical::INT32 | Physical::FLOAT, _) => 4,
            (Physical::INT64 | Physical::DOUBLE, _) => 8,
            (Physical::FIXED_LEN_BYTE_ARRAY, _) => self.fixed_width,
            (_, Some(keep)) => return self.strings(keep.iter(), keep.count_set_bits()),
            (_, None) => return self.strings(std::iter::repeat_n(true, count), count),
        };
        let length = usize::try_from(width).ok().and_then(|width| width.checked_mul(count));
        let bytes = self.bytes.split_to(length.filter(|length| *length <= self.bytes.len()).ok_or(TOO_SHORT)?);
        Ok(match self.physical {
            Physical::INT32 => numbers::<Int32Type, _>(bytes, keep, i32::from_le_bytes),
            Physical::INT64 => numbers::<Int64Type, _>(bytes, keep, i64::from_le_bytes),
            Physical::FLOAT => numbers::<Float32Type, _>(bytes, keep, f32::from_le_bytes),
            Physical::DOUBLE => numbers::<Float64Type, _>(bytes, keep, f64::from_le_bytes),
            _ => {
                let all = FixedSizeBinaryArray::try_new(width, bytes.into(), None).map_err(|_| TOO_SHORT)?;
                match keep {
                    Some(keep) => filter(&all, &BooleanArray::new(keep.clone(), None)).map_err(|_| TOO_SHORT)?,
                    None => Arc::new(all),
                }
            }
        })
    }

    /// Copies the strings together, without the lengths between them.
    fn strings(&mut self, keep: impl Iterator<Item = bool>, count: usize) -> Result<ArrayRef, &'static str> {
        let mut rest: &[u8] = &self.bytes;
        let mut values: Vec<u8> = Vec::with_capacity((count * (self.average + 2)).min(rest.len()) + BLOCK);
        let mut offsets: Vec<i32> = Vec::with_capacity(count + 1);
        offsets.push(0);
        for kept in keep {
            let (length, tail) = rest.split_first_chunk().ok_or(TOO_SHORT)?;
            let (value, after) = tail.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or(TOO_SHORT)?;
            rest = after;
            if kept {
                let end = values.len() + value.len();
                match tail.first_chunk::<BLOCK>() {
                    Some(block) if value.len() <= BLOCK => values.extend_from_slice(block),
                    _ => values.extend_from_slice(value),
                }
                values.truncate(end);
                offsets.push(i32::try_from(end).map_err(|_| TOO_SHORT)?);
            }
        }
        self.average = values.len() / count.max(1);
        self.bytes.advance(self.bytes.len() - rest.len());
        let array = BinaryArray::try_new(OffsetBuffer::new(offsets.into()), values.into(), None);
        Ok(Arc::new(array.map_err(|_| TOO_SHORT)?))
    }
}

/// Without `keep`, these are the page's own bytes if they happen to be aligned.
fn numbers<T: ArrowPrimitiveType, const WIDTH: usize>(
    bytes: Bytes,
    keep: Option<&BooleanBuffer>,
    number: impl Fn([u8; WIDTH]) -> T::Native,
) -> ArrayRef {
    let values = match keep {
        Some(keep) => {
            let (all, mut kept) = (bytes.as_chunks().0, Vec::with_capacity(keep.count_set_bits()));
            kept.extend(keep.set_indices().map(|index| number(all[index])));
            kept.into()
        }
        None if bytes.as_ptr().align_offset(align_of::<T::Native>()) == 0 => ScalarBuffer::from(Buffer::from(bytes)),
        None => ScalarBuffer::from(Buffer::from_slice_ref(&bytes[..])),
    };
    Arc::new(PrimitiveArray::<T>::new(values, None))
}

/// Physical values as the Arrow reader would give them.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "small integers are stored in 32 bits")]
pub(super) fn in_stored_type(leaf: &Leaf, raw: ArrayRef) -> Result<ArrayRef, ArrowError> {
    let int32 = || raw.as_primitive::<Int32Type>();
    let decimal = |array: Decimal128Array| Arc::new(array.with_data_type(leaf.stored.clone()));
    Ok(match (raw.data_type(), &leaf.stored) {
        (DataType::Binary, DataType::Utf8) => Arc::new(StringArray::try_from_binary(raw.as_binary().clone())?),
        (DataType::Int32, DataType::Decimal128(..)) => decimal(int32().unary::<_, Decimal128Type>(i128::from)),
        (DataType::Int64, DataType::Decimal128(..)) => decimal(raw.as_primitive::<Int64Type>().unary(i128::from)),
        (_, DataType::Decimal128(..)) => decimal(Decimal128Array::from_unary(raw.as_fixed_size_binary(), big_endian)),
        (_, DataType::Int8) => Arc::new(int32().unary::<_, Int8Type>(|value| value as i8)),
        (_, DataType::Int16) => Arc::new(int32().unary::<_, Int16Type>(|value| value as i16)),
        (_, DataType::UInt8) => Arc::new(int32().unary::<_, UInt8Type>(|value| value as u8)),
        (_, DataType::UInt16) => Arc::new(int32().unary::<_, UInt16Type>(|value| value as u16)),
        (physical, stored) if physical == stored => raw,
        (_, stored) => make_array(raw.to_data().into_builder().data_type(stored.clone()).build()?),
    })
}

/// Physical values in a layout that predicates take for the leaf's field.
pub(crate) fn in_current_type(leaf: &Leaf, raw: ArrayRef, zone: Zone) -> Result<ArrayRef> {
    let stored = match (raw.data_type(), &leaf.stored) {
        (DataType::Binary, _) => return Ok(raw),
        (DataType::Int32 | DataType::Int64, DataType::Decimal128(..)) if leaf.is_unchanged() => return Ok(raw),
        _ => in_stored_type(leaf, raw)?,
    };
    if matches!(leaf.ty, Type::Uuid | Type::Fixed(_)) && leaf.is_unchanged() {
        return Ok(stored);
    }
    evolve_array(&stored, &leaf.ty, zone)
}
