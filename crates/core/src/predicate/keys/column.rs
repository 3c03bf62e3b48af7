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
    /// Integers, until one does not fit.
    Narrow(Vec<i64>),
    Wide(Vec<i128>),
    Strings {
        bytes: Vec<u8>,
        offsets: Vec<usize>,
    },
}

impl StoredColumn {
    pub(crate) fn new(ty: Type) -> Result<Self> {
        if ty.is_nested() || matches!(ty, Type::Opaque(_)) {
            return Err(Error::unsupported(format!("a column of type {ty} cannot be part of a key")));
        }
        let values = if has_byte_keys(&ty) {
            Values::Strings { bytes: Vec::new(), offsets: vec![0] }
        } else {
            Values::Narrow(Vec::new())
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

    /// The number of keys.
    pub(crate) fn len(&self) -> usize {
        self.is_null.len()
    }

    /// Adds the values of these rows.
    pub(crate) fn extend(&mut self, array: &KeyArray, rows: &[u32]) {
        // A loop that only copies has many cache misses under way at once.
        match (&mut self.values, &array.values, &array.nulls) {
            (Values::Narrow(held), KeyValues::Integers(Integers::I64(values)), None) => {
                held.extend(rows.iter().map(|row| values[*row as usize]));
                self.is_null.append_n(rows.len(), false);
            }
            (Values::Narrow(held), KeyValues::Integers(Integers::I32(values)), None) => {
                held.extend(rows.iter().map(|row| i64::from(values[*row as usize])));
                self.is_null.append_n(rows.len(), false);
            }
            _ => rows.iter().for_each(|row| self.push(&array.get(*row as usize))),
        }
    }

    pub(crate) fn push(&mut self, key: &SortKey<'_>) {
        self.is_null.append(*key == SortKey::Null);
        let integer = key.as_integer().unwrap_or(0);
        match &mut self.values {
            Values::Narrow(integers) => match i64::try_from(integer) {
                Ok(narrow) => integers.push(narrow),
                Err(_) => {
                    let widened = integers.iter().copied().map(i128::from).chain([integer]).collect();
                    self.values = Values::Wide(widened);
                }
            },
            Values::Wide(integers) => integers.push(integer),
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
            Values::Narrow(integers) => SortKey::Integer(integers[index].into()),
            Values::Wide(integers) => SortKey::Integer(integers[index]),
            Values::Strings { bytes, offsets } => SortKey::bytes(&bytes[offsets[index]..offsets[index + 1]]),
        }
    }

    fn numbers(&self) -> impl Iterator<Item = u32> {
        (0..=u32::MAX).take(self.len())
    }

    /// The keys' numbers, sorted by their values in this column.
    fn numbers_in_order(&self) -> Vec<u32> {
        if let Values::Narrow(integers) = &self.values
            && self.is_null.as_slice().iter().all(|nulls| *nulls == 0)
            && let Some(numbers) = order_without_comparing(integers)
        {
            return numbers;
        }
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
        let is_integers = !matches!(self.values, Values::Strings { .. });
        for ties in pairs.chunk_by_mut(|left, right| left.0 == right.0) {
            if !is_integers || [i64::MIN, i64::MAX].contains(&ties[0].0) {
                ties.sort_unstable_by(|left, right| self.get(left.1).cmp(&self.get(right.1)));
            }
        }
        pairs.iter().map(|(_, number)| *number).collect()
    }
}

/// The positions of the integers in the order of their values, if they are in order or lie close enough to be counted.
fn order_without_comparing(integers: &[i64]) -> Option<Vec<u32>> {
    if integers.is_sorted() {
        return Some((0..=u32::MAX).take(integers.len()).collect());
    }
    let (low, high) = (*integers.iter().min()?, *integers.iter().max()?);
    let span = usize::try_from(high.abs_diff(low)).ok().filter(|span| *span < integers.len())?;
    let digit = |integer: &i64| usize::try_from(integer.abs_diff(low)).unwrap_or(span);
    let mut next = vec![0_usize; span + 1];
    integers.iter().for_each(|integer| next[digit(integer)] += 1);
    let mut before = 0;
    for count in &mut next {
        (*count, before) = (before, before + *count);
    }
    let mut positions = vec![0; integers.len()];
    for (integer, position) in integers.iter().zip(0..=u32::MAX) {
        let slot = &mut next[digit(integer)];
        positions[*slot] = position;
        *slot += 1;
    }
    Some(positions)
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
            Values::Narrow(integers) => integers.shrink_to_fit(),
            Values::Wide(integers) => integers.shrink_to_fit(),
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
        let some = match &self.stored.values {
            Values::Narrow(integers) => Integers::I64(integers[start..].iter().take(most).copied().collect()),
            Values::Wide(integers) => Integers::I128(integers[start..].iter().take(most).copied().collect()),
            Values::Strings { .. } => return None,
        };
        Some(KeyArray { values: KeyValues::Integers(some), nulls: None })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_keep_their_values_and_get_their_order_whatever_their_spread() {
        let (least, most) = (i128::from(i64::MIN), i128::from(i64::MAX));
        let lists: [&[i128]; 5] =
            [&[], &[-1, 4, 4, 90], &[3, -1, 2, -1, 0, 3], &[most, least, 0], &[5, most + 1, least - 1, most, -5]];
        for list in lists {
            let mut stored = StoredColumn::new(Type::Int64).unwrap();
            list.iter().for_each(|integer| stored.push(&SortKey::Integer(*integer)));
            let value = |number: u32| stored.get(number).as_integer().unwrap();
            assert_eq!(stored.numbers().map(value).collect::<Vec<_>>(), list);

            let (mut numbers, mut expected) = (stored.numbers_in_order(), list.to_vec());
            expected.sort_unstable();
            assert_eq!(numbers.iter().copied().map(value).collect::<Vec<_>>(), expected);
            numbers.sort_unstable();
            assert!(numbers.into_iter().eq(stored.numbers()));
        }
    }
}
