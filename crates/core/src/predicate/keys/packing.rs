//! Keys of integers, packed into one small number each.
//!
//! Such a number stands for the whole key, so a lookup need not fetch the key's columns, which would miss the cache.

use super::arrays::{Integers, KeyArray, KeyValues, wide, with_integers};

/// What a key packs to if it has a NULL, or a part outside its column's range.
pub(crate) const OUTSIDE: u32 = u32::MAX;

/// Numbers every combination of the columns' values, as the digits of a number do.
#[derive(Debug)]
pub(crate) struct Packing {
    /// Each column's least value, and how many values there are from that one to its greatest.
    ranges: Vec<(i128, u32)>,
    /// Every key packs to less than this, or to [`OUTSIDE`].
    pub(crate) size: u32,
}

impl Packing {
    /// For columns with these least and greatest values. None if one has none, or if there are too many combinations.
    pub(crate) fn new(bounds: impl Iterator<Item = Option<(i128, i128)>>) -> Option<Self> {
        let (mut ranges, mut size) = (Vec::new(), 1_u32);
        for column in bounds {
            let (low, high) = column?;
            let count = u32::try_from(high.abs_diff(low)).ok()?.checked_add(1)?;
            size = size.checked_mul(count)?;
            ranges.push((low, count));
        }
        Some(Self { ranges, size })
    }

    /// One under which none of these keys is outside.
    pub(crate) fn fitting(columns: &[KeyArray]) -> Option<Self> {
        Self::new(columns.iter().map(|column| match &column.values {
            KeyValues::Integers(integers) if column.nulls.as_ref().is_none_or(|nulls| nulls.null_count() == 0) => {
                with_integers!(integers, |values| {
                    Some((wide(values.iter().copied().min()?), wide(values.iter().copied().max()?)))
                })
            }
            _ => None,
        }))
    }

    /// The number of each row's key.
    pub(crate) fn pack(&self, columns: &[KeyArray], rows: usize) -> Vec<u32> {
        let mut packed = vec![0_u32; rows];
        for (column, &(low, count)) in columns.iter().zip(&self.ranges) {
            let KeyValues::Integers(integers) = &column.values else { return vec![OUTSIDE; rows] };
            match (integers, i64::try_from(low), i64::try_from(low + i128::from(count - 1))) {
                // If the whole range fits 64 bits, no value outside it wraps into it.
                (Integers::I64(values), Ok(low), Ok(_)) => {
                    add_digits(&mut packed, values, count, |value| value.wrapping_sub(low).cast_unsigned());
                }
                (Integers::I32(values), Ok(low), Ok(_)) => {
                    add_digits(&mut packed, values, count, |value| i64::from(value).wrapping_sub(low).cast_unsigned());
                }
                _ => with_integers!(integers, |values| {
                    let digit = |value| wide(value).checked_sub(low).and_then(|digit| u64::try_from(digit).ok());
                    add_digits(&mut packed, values, count, |value| digit(value).unwrap_or(u64::MAX));
                }),
            }
            if let Some(nulls) = &column.nulls {
                (!nulls.inner()).set_indices().for_each(|row| packed[row] = OUTSIDE);
            }
        }
        packed
    }
}

/// Appends a digit to each key. A digit of `count` or more puts it outside, where it stays.
#[expect(clippy::cast_possible_truncation, reason = "a digit counts only if it is less than `count`")]
fn add_digits<T: Copy>(packed: &mut [u32], values: &[T], count: u32, digit: impl Fn(T) -> u64) {
    for (packed, value) in packed.iter_mut().zip(values) {
        let digit = digit(*value);
        let is_inside = (digit >> 32 == 0) & ((digit as u32) < count) & (*packed != OUTSIDE);
        *packed = if is_inside { packed.wrapping_mul(count).wrapping_add(digit as u32) } else { OUTSIDE };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};

    use super::*;
    use crate::Type;

    fn columns(keys: &[[Option<i64>; 2]]) -> [KeyArray; 2] {
        [0, 1].map(|part| {
            let array: ArrayRef = Arc::new(keys.iter().map(|key| key[part]).collect::<Int64Array>());
            KeyArray::of(&array, &Type::Int64).unwrap()
        })
    }

    #[test]
    fn only_equal_keys_share_a_number() {
        let packing = Packing::fitting(&columns(&[[Some(-1), Some(10)], [Some(1), Some(11)]])).unwrap();
        let inside = [[-1, 10], [-1, 11], [0, 10], [1, 11]].map(|key| key.map(Some));
        assert_eq!((packing.size, packing.pack(&columns(&inside), 4)), (6, vec![0, 1, 2, 5]));

        let outside =
            [[-2, 10], [-1, 12], [0, 9], [2, 10], [i64::MIN, 10], [(1 << 32) - 1, 10]].map(|key| key.map(Some));
        assert_eq!(packing.pack(&columns(&outside), 6), [OUTSIDE; 6]);
        assert_eq!(packing.pack(&columns(&[[None, Some(10)], [Some(0), None]]), 2), [OUTSIDE; 2]);
    }

    #[test]
    fn keys_with_a_null_or_too_many_combinations_are_not_packed() {
        assert!(Packing::fitting(&columns(&[[Some(0), None], [Some(1), Some(1)]])).is_none());
        assert!(Packing::fitting(&columns(&[[Some(0), Some(0)], [Some(65_535), Some(65_535)]])).is_none());
        assert!(Packing::fitting(&columns(&[[Some(0), Some(0)], [Some(65_535), Some(65_534)]])).is_some());
        assert!(Packing::fitting(&columns(&[])).is_none());
    }
}
