//! One column of a key set.

use arrow::array::{ArrayRef, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;

use super::arrays::{Integers, KeyArray, KeyValues};
use super::bitmap_filter::BitmapFilter;
use super::bits::with_nulls;
use super::sort_key::{KeyBounds, SortKey, has_byte_keys};
use crate::{Error, Result, Type};

/// The value that each distinct key has in one column, by the key's number.
#[derive(Debug)]
pub(crate) struct StoredColumn {
    pub(crate) ty: Type,
    values: Values,
    is_null: BooleanBufferBuilder,
}

#[derive(Debug)]
enum Values {
    Integers(Vec<i128>),
    Strings { bytes: Vec<u8>, offsets: Vec<usize> },
}

impl StoredColumn {
    pub(crate) fn new(ty: Type) -> Result<Self> {
        if ty.is_nested() || matches!(ty, Type::Opaque(_)) {
            return Err(Error::unsupported(format!("a column of type {ty} cannot be part of a key")));
        }
        let values = if has_byte_keys(&ty) {
            Values::Strings { bytes: Vec::new(), offsets: vec![0] }
        } else {
            Values::Integers(Vec::new())
        };
        Ok(Self { ty, values, is_null: BooleanBufferBuilder::new(0) })
    }

    /// Views an array of new keys. Its type is checked, since keys in another unit or scale would match other rows.
    pub(crate) fn keys_of(&self, array: &ArrayRef) -> Result<KeyArray> {
        if !has_byte_keys(&self.ty) && *array.data_type() != self.ty.to_arrow()? {
            return Err(Error::invalid(format!(
                "keys of type {} were given as Arrow's {}",
                self.ty,
                array.data_type()
            )));
        }
        KeyArray::of(array, &self.ty)
    }

    pub(crate) fn push(&mut self, key: &SortKey<'_>) {
        self.is_null.append(*key == SortKey::Null);
        match &mut self.values {
            Values::Integers(integers) => integers.push(key.as_integer().unwrap_or(0)),
            Values::Strings { bytes, offsets } => {
                bytes.extend_from_slice(key.as_bytes().unwrap_or_default());
                offsets.push(bytes.len());
            }
        }
    }

    #[inline]
    pub(crate) fn get(&self, number: u32) -> SortKey<'_> {
        let index = number as usize;
        match &self.values {
            _ if self.is_null.get_bit(index) => SortKey::Null,
            Values::Integers(integers) => SortKey::Integer(integers[index]),
            Values::Strings { bytes, offsets } => SortKey::bytes(&bytes[offsets[index]..offsets[index + 1]]),
        }
    }

    fn numbers(&self) -> impl Iterator<Item = u32> {
        (0..=u32::MAX).take(self.is_null.len())
    }

    /// The keys' numbers, sorted by their values in this column.
    fn numbers_in_order(&self) -> Vec<u32> {
        // Each number is paired with a 64-bit prefix of its value, so most comparisons need no look at the column.
        let prefix = |number| match self.get(number) {
            SortKey::Null => i64::MIN,
            SortKey::Integer(integer) => {
                i64::try_from(integer).unwrap_or(if integer < 0 { i64::MIN } else { i64::MAX })
            }
            SortKey::Bytes(bytes) => {
                i64::from_be_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))) ^ i64::MIN
            }
        };
        let mut pairs: Vec<(i64, u32)> = self.numbers().map(|number| (prefix(number), number)).collect();
        pairs.sort_unstable_by_key(|(prefix, _)| *prefix);
        let is_integers = matches!(self.values, Values::Integers(_));
        for ties in pairs.chunk_by_mut(|left, right| left.0 == right.0) {
            if !is_integers || [i64::MIN, i64::MAX].contains(&ties[0].0) {
                ties.sort_unstable_by(|left, right| self.get(left.1).cmp(&self.get(right.1)));
            }
        }
        pairs.iter().map(|(_, number)| *number).collect()
    }
}

/// A finished column, with a sort order for testing statistics and a filter for testing rows.
#[derive(Debug)]
pub(crate) struct IndexedColumn {
    pub(crate) stored: StoredColumn,
    /// The keys' numbers, sorted by their values in this column, NULLs first.
    pub(crate) sorted: Vec<u32>,
    null_count: usize,
    pub(crate) filter: BitmapFilter,
}

impl IndexedColumn {
    pub(crate) fn new(mut stored: StoredColumn) -> Self {
        match &mut stored.values {
            Values::Integers(integers) => integers.shrink_to_fit(),
            Values::Strings { bytes, .. } => bytes.shrink_to_fit(),
        }
        let sorted = stored.numbers_in_order();
        let null_count = sorted.partition_point(|number| stored.get(*number) == SortKey::Null);
        let keys = || stored.numbers().map(|number| stored.get(number));
        let exact = || {
            let low = stored.get(*sorted.get(null_count)?).as_integer()?;
            let high = stored.get(*sorted.last()?).as_integer()?;
            BitmapFilter::exact(
                low,
                high,
                sorted.len(),
                keys().filter_map(|key| key.as_integer()).map(|key| (key, key)),
            )
        };
        let filter = exact().unwrap_or_else(|| BitmapFilter::hashed(sorted.len(), keys()));
        Self { stored, sorted, null_count, filter }
    }

    pub(crate) fn has_null(&self) -> bool {
        self.null_count > 0
    }

    /// Its least and greatest value, if all are integers.
    pub(crate) fn integer_bounds(&self) -> Option<(i128, i128)> {
        let value = |number: Option<&u32>| self.stored.get(*number?).as_integer();
        value(self.sorted.first()).zip(value(self.sorted.last()))
    }

    /// Its values from one key's number on, if all are integers. So few at a time are copied that they stay in the cache.
    pub(crate) fn integers_from(&self, start: usize, most: usize) -> Option<KeyArray> {
        let Values::Integers(integers) = &self.stored.values else { return None };
        let some = integers[start..].iter().take(most).copied().collect();
        Some(KeyArray { values: KeyValues::Integers(Integers::I128(some)), nulls: None })
    }

    /// The keys that are NULL in this column.
    pub(crate) fn null_numbers(&self) -> &[u32] {
        &self.sorted[..self.null_count]
    }

    /// The keys whose value in this column is within the bounds.
    pub(crate) fn numbers_within(&self, bounds: &KeyBounds<'_>) -> &[u32] {
        let mut numbers = &self.sorted[self.null_count..];
        if let Some(low) = &bounds.low {
            numbers = &numbers[numbers.partition_point(|number| self.stored.get(*number) < *low)..];
        }
        if let Some(high) = &bounds.high {
            numbers = &numbers[..numbers.partition_point(|number| self.stored.get(*number) <= *high)];
        }
        numbers
    }

    /// The rows whose value may be in this column. If the filter is exact, each of them is.
    pub(crate) fn candidates(&self, array: &KeyArray) -> BooleanBuffer {
        let passed = match &array.values {
            KeyValues::Integers(integers) => self.filter.test_integers(integers),
            KeyValues::Strings(strings) => self.filter.test_strings(strings),
        };
        with_nulls(passed, array.nulls.as_ref(), self.has_null())
    }
}
