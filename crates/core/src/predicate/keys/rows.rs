//! The keys of a batch of rows, for joining and grouping them. Unlike a [`KeySet`](crate::predicate::KeySet), nothing is copied.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use arrow::array::ArrayRef;
use foldhash::quality::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::arrays::{Integers, KeyArray, KeyValues, wide, with_integers};
use super::packed_index::PackedIndex;
use super::packing::Packing;
use super::sort_key::SortKey;
use crate::{Error, Result, Type};

/// Some columns of a batch, as one value per row. Values compare as in SQL, except that NULL equals NULL and sorts first.
pub struct KeyRows {
    pub(crate) columns: Vec<KeyArray>,
    rows: usize,
}

impl KeyRows {
    /// Views arrays of one length, in the Arrow forms of these types.
    pub fn new(arrays: &[ArrayRef], types: &[Type]) -> Result<Self> {
        let columns = arrays.iter().zip(types).map(|(array, ty)| KeyArray::of(array, ty));
        Ok(Self { columns: columns.collect::<Result<_>>()?, rows: arrays.first().map_or(0, |array| array.len()) })
    }

    /// Whether values of this type can be compared.
    pub fn accepts(ty: &Type) -> bool {
        !ty.is_nested() && !matches!(ty, Type::Opaque(_))
    }

    /// How one of its rows compares with a row of `other`, which has the same types.
    #[inline]
    pub fn compare(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        let mut orders =
            self.columns.iter().zip(&other.columns).map(|(left, right)| left.get(row).cmp(&right.get(other_row)));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// One hash per row, worked out column by column. Equal keys have equal hashes in every batch.
    pub fn hashes(&self) -> Vec<u64> {
        let (hasher, mut hashes) = (FixedState::default(), vec![0; self.rows]);
        for column in &self.columns {
            let mix = |hash: &mut u64, key: SortKey<'_>| {
                *hash = match key {
                    SortKey::Null => hasher.hash_one(*hash),
                    SortKey::Integer(integer) => hasher.hash_one((*hash, integer)),
                    SortKey::Bytes(bytes) => hasher.hash_one((*hash, &*bytes)),
                };
            };
            match &column.values {
                KeyValues::Integers(integers) if column.nulls.is_none() => with_integers!(integers, |values| {
                    hashes
                        .iter_mut()
                        .zip(values.iter())
                        .for_each(|(hash, value)| mix(hash, SortKey::Integer(wide(*value))));
                }),
                _ => hashes.iter_mut().enumerate().for_each(|(row, hash)| mix(hash, column.get(row))),
            }
        }
        hashes
    }
}

/// One row for each distinct key of a batch.
pub struct RowIndex {
    pub(crate) keys: KeyRows,
    lookup: Lookup,
}

enum Lookup {
    Packed(Packing, PackedIndex),
    /// Row numbers, each with its key's [tag](tags).
    Hashed(HashTable<(u32, u32)>),
}

impl RowIndex {
    /// `replaces` is given the row that stands for a key so far and a later row with that key, and says whether the
    /// later one takes its place.
    pub fn new(keys: KeyRows, mut replaces: impl FnMut(usize, usize) -> Result<bool>) -> Result<Self> {
        let count = u32::try_from(keys.rows).map_err(|_| Error::invalid("a batch has more than 4 billion rows"))?;
        if let Some(packing) = Packing::fitting(&keys.columns) {
            let index = PackedIndex::new(packing.pack(&keys.columns, keys.rows), replaces)?;
            return Ok(Self { keys, lookup: Lookup::Packed(packing, index) });
        }
        let mut table: HashTable<(u32, u32)> = HashTable::with_capacity(keys.rows);
        for (row, tag) in (0..count).zip(tags(&keys)) {
            let is_same = |(held, its_tag): &(u32, u32)| {
                *its_tag == tag && keys.compare(*held as usize, &keys, row as usize).is_eq()
            };
            match table.entry(hash_of(tag), is_same, |(_, tag)| hash_of(*tag)) {
                Entry::Vacant(vacancy) => drop(vacancy.insert((row, tag))),
                Entry::Occupied(mut held) => {
                    if replaces(held.get().0 as usize, row as usize)? {
                        held.get_mut().0 = row;
                    }
                }
            }
        }
        Ok(Self { keys, lookup: Lookup::Hashed(table) })
    }

    /// The rows that stand for the keys, in no order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = u32> {
        let rows: Box<dyn ExactSizeIterator<Item = u32> + '_> = match &self.lookup {
            Lookup::Packed(_, index) => Box::new(index.rows()),
            Lookup::Hashed(table) => Box::new(table.iter().map(|(row, _)| *row)),
        };
        rows
    }

    /// The same rows: in the order of their keys where that is known, and else in their own.
    pub(crate) fn ordered_rows(&self) -> Vec<u32> {
        match &self.lookup {
            Lookup::Packed(_, index) => index.rows().collect(),
            Lookup::Hashed(table) => {
                let mut is_chosen = vec![false; self.keys.rows];
                table.iter().for_each(|(row, _)| is_chosen[*row as usize] = true);
                (0..=u32::MAX).zip(is_chosen).filter_map(|(row, is_chosen)| is_chosen.then_some(row)).collect()
            }
        }
    }

    /// Those of these keys that it has: each one's number among them, and the row that stands for it.
    pub fn pairs(&self, wanted: &KeyRows) -> Vec<(u32, u32)> {
        let numbers = 0..u32::MAX;
        let Lookup::Packed(packing, index) = &self.lookup else {
            return self.find(wanted).into_iter().zip(numbers).filter_map(|(row, at)| Some((at, row?))).collect();
        };
        let keys = packing.pack(&wanted.columns, wanted.rows);
        keys.into_iter().zip(numbers).filter_map(|(key, at)| Some((at, index.find(key)?))).collect()
    }

    /// For each of these keys, the row that stands for it.
    pub fn find(&self, wanted: &KeyRows) -> Vec<Option<u32>> {
        match &self.lookup {
            Lookup::Packed(packing, index) => {
                packing.pack(&wanted.columns, wanted.rows).into_iter().map(|key| index.find(key)).collect()
            }
            Lookup::Hashed(table) => {
                let find = |(row, tag): (usize, u32)| {
                    let is_same = |(held, its_tag): &(u32, u32)| {
                        *its_tag == tag && self.keys.compare(*held as usize, wanted, row).is_eq()
                    };
                    table.find(hash_of(tag), is_same).map(|(held, _)| *held)
                };
                tags(wanted).into_iter().enumerate().map(find).collect()
            }
        }
    }
}

/// Half of a key's hash tells it from most others, without their being read.
fn tags(keys: &KeyRows) -> Vec<u32> {
    keys.hashes().into_iter().map(half_of).collect()
}

#[inline]
fn hash_of(tag: u32) -> u64 {
    FixedState::default().hash_one(tag)
}

#[inline]
fn half_of(hash: u64) -> u32 {
    (hash >> 32) as u32
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Float64Array, StringArray};

    use super::*;

    fn keys(numbers: &[Option<f64>], texts: &[&str]) -> KeyRows {
        let arrays: [ArrayRef; 2] =
            [Arc::new(Float64Array::from(numbers.to_vec())), Arc::new(StringArray::from(texts.to_vec()))];
        KeyRows::new(&arrays, &[Type::Float64, Type::Varchar]).unwrap()
    }

    #[test]
    fn keys_are_found_as_sql_compares_them_whether_or_not_their_batch_has_nulls() {
        let held = keys(&[Some(0.0), Some(f64::NAN), None, Some(-0.0)], &["a", "a", "a", "a"]);
        let index = RowIndex::new(held, |_, _| Ok(true)).unwrap();
        assert_eq!(
            index.find(&keys(&[Some(0.0), Some(-f64::NAN), Some(0.0)], &["a", "a", "b"])),
            [Some(3), Some(1), None]
        );
        assert_eq!(index.find(&keys(&[None], &["a"])), [Some(2)]);
    }
}
