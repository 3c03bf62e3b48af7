//! Values on their way into a page, in a form whose plain order is their column's.

use std::hash::Hash;

use arrow::array::{Array, AsArray, BinaryArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result};
use parquet::file::statistics::{Statistics, ValueStatistics};

/// The longest string in a page index.
const LONGEST_PAGE_BOUND: usize = 64;

/// Some values of one column, none of them NULL.
pub(super) trait List: Clone + Send + 'static {
    type Value: ?Sized + Ord + Hash;

    fn len(&self) -> usize;
    fn get(&self, index: usize) -> &Self::Value;
    fn iter(&self) -> impl Iterator<Item = &Self::Value>;
    fn same(left: &Self::Value, right: &Self::Value) -> bool;
    fn push(&mut self, value: &Self::Value);
    /// Adds an array's values, and leaves out its NULLs.
    fn extend(&mut self, array: &dyn Array) -> Result<()>;
    fn clear(&mut self);
    /// Their size in the PLAIN encoding.
    fn bytes(&self) -> usize;
    fn write_plain(&self, out: &mut Vec<u8>);
    /// The least and the greatest.
    fn bounds(&self) -> Option<[&Self::Value; 2]>;
    /// Such bounds as a page index holds them. None if they have no short form.
    fn page_bounds(&self, bounds: [&Self::Value; 2]) -> Option<[Vec<u8>; 2]>;
    /// The footer's statistics for a chunk that has these values.
    fn statistics(&self, nulls: u64) -> Statistics;
}

/// Integers and floats, each as an `i64` that sorts as the value does and keeps all of its bits.
#[derive(Clone)]
pub(super) struct Numbers {
    keys: Vec<i64>,
    kind: Kind,
    extend: fn(&mut Vec<i64>, &dyn Array),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Int32 { signed: bool },
    Int64 { signed: bool },
    Float,
    Double,
}

impl Numbers {
    #[expect(clippy::cast_possible_truncation, reason = "a decimal is in 64 bits only if its precision allows")]
    pub(super) fn new(stored: &DataType, physical: Physical) -> Option<Self> {
        use DataType as Arrow;
        let signed = !stored.is_unsigned_integer();
        let kind = match physical {
            Physical::INT32 => Kind::Int32 { signed },
            Physical::INT64 => Kind::Int64 { signed },
            Physical::FLOAT => Kind::Float,
            Physical::DOUBLE => Kind::Double,
            _ => return None,
        };
        let extend: fn(&mut Vec<i64>, &dyn Array) = match stored {
            Arrow::Int8 => |keys, array| add::<i8>(keys, array, i64::from),
            Arrow::Int16 => |keys, array| add::<i16>(keys, array, i64::from),
            Arrow::Int32 | Arrow::Date32 => |keys, array| add::<i32>(keys, array, i64::from),
            Arrow::Int64 | Arrow::Time64(_) | Arrow::Timestamp(..) => |keys, array| add(keys, array, |value| value),
            Arrow::UInt8 => |keys, array| add::<u8>(keys, array, i64::from),
            Arrow::UInt16 => |keys, array| add::<u16>(keys, array, i64::from),
            Arrow::UInt32 => |keys, array| add::<u32>(keys, array, i64::from),
            Arrow::UInt64 => |keys, array| add(keys, array, |bits: i64| bits ^ i64::MIN),
            Arrow::Decimal128(..) => |keys, array| add(keys, array, |digits: i128| digits as i64),
            Arrow::Float32 => |keys, array| add(keys, array, |bits: i32| flip(bits.into(), i32::MAX.into())),
            Arrow::Float64 => |keys, array| add(keys, array, |bits: i64| flip(bits, i64::MAX)),
            _ => return None,
        };
        Some(Self { keys: Vec::new(), kind, extend })
    }

    /// The stored bits of a key. A value of 32 bits has the low ones.
    fn bits(&self, key: i64) -> i64 {
        match self.kind {
            Kind::Int64 { signed: false } => key ^ i64::MIN,
            Kind::Float => flip(key, i32::MAX.into()),
            Kind::Double => flip(key, i64::MAX),
            _ => key,
        }
    }

    fn width(&self) -> usize {
        if matches!(self.kind, Kind::Int32 { .. } | Kind::Float) { 4 } else { 8 }
    }

    /// The bits of two bounds. Parquet wants a float's zero to be negative as the least, and positive as the greatest.
    fn bound_bits(&self, [least, greatest]: [&i64; 2]) -> [i64; 2] {
        const ZERO: i64 = 0;
        const NEGATIVE_ZERO: i64 = -1;
        let is_float = matches!(self.kind, Kind::Float | Kind::Double);
        let least = if is_float && *least == ZERO { NEGATIVE_ZERO } else { *least };
        let greatest = if is_float && *greatest == NEGATIVE_ZERO { ZERO } else { *greatest };
        [self.bits(least), self.bits(greatest)]
    }
}

/// Reverses the order of negative floats, so that the bits sort as the numbers do. Doing so twice gives the bits back.
fn flip(bits: i64, magnitude: i64) -> i64 {
    bits ^ (bits >> 63 & magnitude)
}

fn add<T: ArrowNativeType>(keys: &mut Vec<i64>, array: &dyn Array, key: impl Fn(T) -> i64) {
    let data = array.to_data();
    let values = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => keys.extend(nulls.valid_indices().map(|row| key(values[row]))),
        None => keys.extend(values.iter().map(|value| key(*value))),
    }
}

#[expect(clippy::cast_possible_truncation, reason = "a value of 32 bits has the low ones")]
fn low(bits: i64) -> i32 {
    bits as i32
}

impl List for Numbers {
    type Value = i64;

    fn len(&self) -> usize {
        self.keys.len()
    }

    fn get(&self, index: usize) -> &i64 {
        &self.keys[index]
    }

    fn iter(&self) -> impl Iterator<Item = &i64> {
        self.keys.iter()
    }

    fn same(left: &i64, right: &i64) -> bool {
        left == right
    }

    fn push(&mut self, value: &i64) {
        self.keys.push(*value);
    }

    fn extend(&mut self, array: &dyn Array) -> Result<()> {
        (self.extend)(&mut self.keys, array);
        Ok(())
    }

    fn clear(&mut self) {
        self.keys.clear();
    }

    fn bytes(&self) -> usize {
        self.len() * self.width()
    }

    fn write_plain(&self, out: &mut Vec<u8>) {
        let (start, bits) = (out.len(), self.keys.iter().map(|key| self.bits(*key)));
        out.resize(start + self.bytes(), 0);
        if self.width() == 4 {
            out[start..].as_chunks_mut().0.iter_mut().zip(bits).for_each(|(to, bits)| *to = low(bits).to_le_bytes());
        } else {
            out[start..].as_chunks_mut().0.iter_mut().zip(bits).for_each(|(to, bits)| *to = bits.to_le_bytes());
        }
    }

    fn bounds(&self) -> Option<[&i64; 2]> {
        bounds_of(self.keys.iter(), |left, right| left < right)
    }

    fn page_bounds(&self, bounds: [&i64; 2]) -> Option<[Vec<u8>; 2]> {
        Some(self.bound_bits(bounds).map(|bits| bits.to_le_bytes()[..self.width()].to_vec()))
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        let bits = self.bounds().map(|bounds| self.bound_bits(bounds));
        match self.kind {
            Kind::Int32 { signed } => Statistics::Int32(statistics(bits, low, nulls, signed)),
            Kind::Int64 { signed } => Statistics::Int64(statistics(bits, |bits| bits, nulls, signed)),
            Kind::Float => {
                Statistics::Float(statistics(bits, |bits| f32::from_bits(low(bits).cast_unsigned()), nulls, true))
            }
            Kind::Double => {
                Statistics::Double(statistics(bits, |bits| f64::from_bits(bits.cast_unsigned()), nulls, true))
            }
        }
    }
}

/// Text or bytes, one after the other.
#[derive(Clone)]
pub(super) struct Strings {
    bytes: Vec<u8>,
    /// Where each begins, and where the last one ends.
    offsets: Vec<usize>,
}

impl Default for Strings {
    fn default() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0] }
    }
}

impl List for Strings {
    type Value = [u8];

    fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets[index]..self.offsets[index + 1]]
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.offsets.windows(2).map(|ends| &self.bytes[ends[0]..ends[1]])
    }

    #[inline]
    fn same(left: &[u8], right: &[u8]) -> bool {
        // Codes of one letter are common, and need no call.
        match (left, right) {
            ([left], [right]) => left == right,
            _ => left == right,
        }
    }

    fn push(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.offsets.push(self.bytes.len());
    }

    fn extend(&mut self, array: &dyn Array) -> Result<()> {
        let texts = array.as_string_opt::<i32>().map(|texts| BinaryArray::from(texts.clone()));
        let values = texts.as_ref().or(array.as_binary_opt());
        let values = values.ok_or_else(|| ParquetError::General(format!("{} is no string", array.data_type())))?;
        if values.null_count() > 0 {
            values.iter().flatten().for_each(|value| self.push(value));
        } else if let [first, ends @ ..] = values.value_offsets() {
            let (first, start) = (first.as_usize(), self.bytes.len());
            self.bytes.extend_from_slice(&values.values()[first..ends.last().map_or(first, |last| last.as_usize())]);
            self.offsets.extend(ends.iter().map(|end| end.as_usize().wrapping_sub(first).wrapping_add(start)));
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.offsets.truncate(1);
    }

    fn bytes(&self) -> usize {
        self.bytes.len() + 4 * self.len()
    }

    #[expect(clippy::cast_possible_truncation, reason = "the arrays that they came from have 32-bit offsets")]
    fn write_plain(&self, out: &mut Vec<u8>) {
        out.reserve(self.bytes());
        for value in self.iter() {
            out.extend_from_slice(&(value.len() as u32).to_le_bytes());
            out.extend_from_slice(value);
        }
    }

    fn bounds(&self) -> Option<[&[u8]; 2]> {
        // The first byte nearly always decides.
        bounds_of(self.iter(), |left, right| left.first() <= right.first() && left < right)
    }

    fn page_bounds(&self, [least, greatest]: [&[u8]; 2]) -> Option<[Vec<u8>; 2]> {
        let mut least = least;
        if least.len() > LONGEST_PAGE_BOUND {
            let starts_character = |at: &usize| !(0x80..0xc0).contains(&least[*at]);
            least = &least[..(0..=LONGEST_PAGE_BOUND).rfind(starts_character).unwrap_or(0)];
        }
        if greatest.len() <= LONGEST_PAGE_BOUND {
            return Some([least.to_vec(), greatest.to_vec()]);
        }
        // Raising an ASCII character keeps text valid.
        let last = greatest[..LONGEST_PAGE_BOUND].iter().rposition(|byte| *byte < 0x7f)?;
        Some([least.to_vec(), [&greatest[..last], &[greatest[last] + 1]].concat()])
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        Statistics::ByteArray(statistics(self.bounds(), |bytes| bytes.to_vec().into(), nulls, false))
    }
}

fn bounds_of<'a, T: ?Sized>(
    mut values: impl Iterator<Item = &'a T>,
    is_less: impl Fn(&T, &T) -> bool,
) -> Option<[&'a T; 2]> {
    let first = values.next()?;
    let (mut least, mut greatest) = (first, first);
    for value in values {
        if is_less(value, least) {
            least = value;
        } else if is_less(greatest, value) {
            greatest = value;
        }
    }
    Some([least, greatest])
}

/// Bounds in signed order go in the deprecated fields too, for the readers that know no others.
fn statistics<B, T>(bounds: Option<[B; 2]>, value: impl Fn(B) -> T, nulls: u64, signed: bool) -> ValueStatistics<T> {
    let (least, greatest) = bounds.map(|[least, greatest]| (value(least), value(greatest))).unzip();
    ValueStatistics::new(least, greatest, None, Some(nulls), false).with_backwards_compatible_min_max(signed)
}
