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
            with_integers!(integers, |values| {
                for (packed, value) in packed.iter_mut().zip(values.iter()) {
                    // Saturating keeps a key outside once it is.
                    *packed = match wide(*value).checked_sub(low).map(u32::try_from) {
                        Some(Ok(digit)) if digit < count => packed.saturating_mul(count).saturating_add(digit),
                        _ => OUTSIDE,
                    };
                }
            });
            if let Some(nulls) = &column.nulls {
                (!nulls.inner()).set_indices().for_each(|row| packed[row] = OUTSIDE);
            }
        }
        packed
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
