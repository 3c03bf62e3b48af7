//! PLAIN-encoded values as Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, Decimal128Array, FixedSizeBinaryArray, PrimitiveArray, make_array, new_empty_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    UInt8Type, UInt16Type,
};
use bytes::{Buf, Bytes};
use lakecull_core::value::evolve_array;
use lakecull_core::{Result, Type, Zone};
use parquet::basic::Type as Physical;

use crate::parquet_file::columns::{Leaf, big_endian};

const TOO_SHORT: &str = "a page is shorter than its values";
/// Strings up to this length are copied as one fixed-size block, which needs no call and no branch on the length.
const BLOCK: usize = 48;

/// Whether this module can read the leaf.
pub(super) fn is_supported(leaf: &Leaf) -> bool {
    cfg!(target_endian = "little")
        && match (leaf.descriptor.physical_type(), &leaf.stored) {
            (Physical::INT32 | Physical::INT64 | Physical::FLOAT | Physical::DOUBLE, _) => true,
            (Physical::BYTE_ARRAY, DataType::Utf8 | DataType::Binary) => leaf.is_unchanged(),
            (Physical::FIXED_LEN_BYTE_ARRAY, _) => leaf.is_unchanged() && leaf.descriptor.type_length() > 0,
            _ => false,
        }
}

/// The values of a page that have not been taken yet.
pub(super) struct PlainValues<'a> {
    leaf: &'a Leaf,
    bytes: Bytes,
    /// The bytes per string of the last run, to size the next.
    average: usize,
}

impl<'a> PlainValues<'a> {
    pub(super) fn new(leaf: &'a Leaf, bytes: Bytes) -> Self {
        Self { leaf, bytes, average: 16 }
    }

    /// Steps over `count` values, and gives them in their physical type: all, or just those in `keep`.
    pub(super) fn take(&mut self, count: usize, keep: Option<&BooleanBuffer>) -> Result<ArrayRef, &'static str> {
        let width = match self.leaf.descriptor.physical_type() {
            Physical::INT32 | Physical::FLOAT => 4,
            Physical::INT64 | Physical::DOUBLE => 8,
            Physical::FIXED_LEN_BYTE_ARRAY => self.leaf.descriptor.type_length(),
            _ => {
                return match keep {
                    Some(keep) => self.strings(keep.iter()),
                    None => self.strings(std::iter::repeat_n(true, count)),
                };
            }
        };
        let length = usize::try_from(width).ok().and_then(|width| width.checked_mul(count));
        let bytes = self.bytes.split_to(length.filter(|length| *length <= self.bytes.len()).ok_or(TOO_SHORT)?);
        if keep.is_some_and(|keep| !keep.has_true()) {
            return Ok(new_empty_array(&DataType::Null));
        }
        Ok(match self.leaf.descriptor.physical_type() {
            Physical::INT32 => numbers::<Int32Type>(bytes),
            Physical::INT64 => numbers::<Int64Type>(bytes),
            Physical::FLOAT => numbers::<Float32Type>(bytes),
            Physical::DOUBLE => numbers::<Float64Type>(bytes),
            _ => Arc::new(FixedSizeBinaryArray::try_new(width, bytes.into(), None).map_err(|_| TOO_SHORT)?),
        })
    }

    /// Copies the strings together, without the lengths between them.
    fn strings(&mut self, keep: impl ExactSizeIterator<Item = bool>) -> Result<ArrayRef, &'static str> {
        let count = keep.len();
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

/// The page's own bytes if they happen to be aligned, and otherwise a copy.
fn numbers<T: ArrowPrimitiveType>(bytes: Bytes) -> ArrayRef {
    let aligned = bytes.as_ptr().align_offset(align_of::<T::Native>()) == 0;
    let buffer = if aligned { Buffer::from(bytes) } else { Buffer::from_slice_ref(&bytes[..]) };
    Arc::new(PrimitiveArray::<T>::new(ScalarBuffer::from(buffer), None))
}

/// Physical values in a layout that predicates take for the leaf's field.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "small integers are stored in 32 bits")]
pub(super) fn in_current_type(leaf: &Leaf, raw: ArrayRef, zone: Zone) -> Result<ArrayRef> {
    let int32 = || raw.as_primitive::<Int32Type>();
    let decimal = |array: Decimal128Array| Arc::new(array.with_data_type(leaf.stored.clone()));
    let stored: ArrayRef = match (raw.data_type(), &leaf.stored) {
        (DataType::Binary, _) => return Ok(raw),
        (DataType::Int32 | DataType::Int64, DataType::Decimal128(..)) if leaf.is_unchanged() => return Ok(raw),
        (DataType::Int32, DataType::Decimal128(..)) => decimal(int32().unary::<_, Decimal128Type>(i128::from)),
        (DataType::Int64, DataType::Decimal128(..)) => decimal(raw.as_primitive::<Int64Type>().unary(i128::from)),
        (_, DataType::Decimal128(..)) => decimal(Decimal128Array::from_unary(raw.as_fixed_size_binary(), big_endian)),
        (_, DataType::Int8) => Arc::new(int32().unary::<_, Int8Type>(|value| value as i8)),
        (_, DataType::Int16) => Arc::new(int32().unary::<_, Int16Type>(|value| value as i16)),
        (_, DataType::UInt8) => Arc::new(int32().unary::<_, UInt8Type>(|value| value as u8)),
        (_, DataType::UInt16) => Arc::new(int32().unary::<_, UInt16Type>(|value| value as u16)),
        (physical, stored) if physical == stored => raw,
        (_, stored) => make_array(raw.to_data().into_builder().data_type(stored.clone()).build()?),
    };
    if matches!(leaf.ty, Type::Uuid | Type::Fixed(_)) && leaf.is_unchanged() {
        return Ok(stored);
    }
    evolve_array(&stored, &leaf.ty, zone)
}
