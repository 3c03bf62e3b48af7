//! A test for more keys than fit in memory.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;

use super::{BoundPredicate, Columns, KeyColumn, Node, OpaqueTest, RangeTest};
use crate::predicate::keys::{KeyRows, Ranges, SortKey};
use crate::{FieldId, Result, Type};

/// About one in a hundred other keys then passes the filter.
const KEYS_PER_WORD: u64 = 5;

/// The bounds of each column of some keys, and a Bloom filter of the whole keys. It takes under two bytes a key.
pub struct KeySketch {
    filter: BloomFilter,
    bounds: Vec<Bounds>,
}

#[derive(Clone, Default)]
struct Bounds {
    values: Option<(SortKey<'static>, SortKey<'static>)>,
    has_null: bool,
}

struct BloomFilter {
    fields: Vec<FieldId>,
    types: Vec<Type>,
    words: Vec<u64>,
}

impl KeySketch {
    /// For up to this many keys of these columns, which have no transform.
    pub fn new(columns: &[KeyColumn], keys: u64) -> Self {
        let (fields, types) = columns.iter().map(|column| (column.field, column.ty.clone())).unzip();
        let words = vec![0; usize::try_from(keys / KEYS_PER_WORD + 1).unwrap_or(usize::MAX)];
        Self { filter: BloomFilter { fields, types, words }, bounds: vec![Bounds::default(); columns.len()] }
    }

    /// Adds keys.
    pub fn add(&mut self, keys: &KeyRows) {
        let hashes = keys.hashes();
        for hash in &hashes {
            let (word, bits) = self.filter.place_of(*hash);
            self.filter.words[word] |= bits;
        }
        for (column, bounds) in keys.columns.iter().zip(&mut self.bounds) {
            for key in (0..hashes.len()).map(|row| column.get(row)) {
                match &mut bounds.values {
                    _ if key == SortKey::Null => bounds.has_null = true,
                    None => bounds.values = Some((key.clone().into_owned(), key.into_owned())),
                    Some((low, _)) if key < *low => *low = key.into_owned(),
                    Some((_, high)) if key > *high => *high = key.into_owned(),
                    Some(_) => {}
                }
            }
        }
    }

    /// TRUE for every row that has one of the keys, and for a few others.
    pub fn into_predicate(self) -> BoundPredicate {
        let columns = self.filter.fields.iter().zip(&self.filter.types);
        let within = columns.zip(self.bounds).map(|((field, ty), bounds)| {
            let edges = bounds.values.map(|(low, high)| vec![low, high.next()]).unwrap_or_default();
            let test = RangeTest::new(*field, ty, Ranges { starts_inside: false, edges }, bounds.has_null);
            test.as_constant().map_or_else(|| BoundPredicate::of(Node::Ranges(test)), BoundPredicate::constant)
        });
        let within = BoundPredicate::all(within.collect::<Vec<_>>());
        within.and(BoundPredicate::opaque(Arc::new(self.filter)))
    }
}

impl BloomFilter {
    /// A key's word, and its five bits there. One word a key costs one cache miss.
    #[inline]
    fn place_of(&self, hash: u64) -> (usize, u64) {
        let word = usize::try_from((u128::from(hash) * self.words.len() as u128) >> 64).unwrap_or(0);
        (word, (0..5).fold(0, |bits, index| bits | 1 << ((hash >> (6 * index)) & 63)))
    }
}

impl std::fmt::Debug for BloomFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BloomFilter").field("fields", &self.fields).finish_non_exhaustive()
    }
}

impl OpaqueTest for BloomFilter {
    fn columns(&self) -> &[FieldId] {
        &self.fields
    }

    fn evaluate(&self, columns: &Columns) -> Result<BooleanArray> {
        let arrays = self.fields.iter().map(|field| columns.get(*field).cloned()).collect::<Result<Vec<_>>>()?;
        let hashes = KeyRows::new(&arrays, &self.types)?.hashes();
        let passes = |row: usize| {
            let (word, bits) = self.place_of(hashes[row]);
            self.words[word] & bits == bits
        };
        Ok(BooleanBuffer::collect_bool(hashes.len(), passes).into())
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int64Array};

    use super::*;
    use crate::partition::Transform;

    #[test]
    fn every_key_passes_and_few_others_do() {
        let numbers = |first: i64| Arc::new(Int64Array::from_iter_values((first..20_000).step_by(2))) as ArrayRef;
        let column = KeyColumn { field: FieldId(1), ty: Type::Int64, transform: Transform::Identity };
        let mut sketch = KeySketch::new(&[column], 10_000);
        sketch.add(&KeyRows::new(&[numbers(0)], &[Type::Int64]).unwrap());
        let predicate = sketch.into_predicate();
        let passing = |first| predicate.evaluate(&Columns::new(10_000, vec![(FieldId(1), numbers(first))])).unwrap();
        assert_eq!(passing(0).count_set_bits(), 10_000);
        assert!(passing(1).count_set_bits() < 300);
    }
}
