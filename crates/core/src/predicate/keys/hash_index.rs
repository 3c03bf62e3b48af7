//! Finds a key of a key set, and gives its number: its position among the distinct keys, in the order they were added.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::column::StoredColumn;
use super::sort_key::SortKey;
use crate::{Error, Result};

/// A hash table of key numbers. The keys themselves stay in their columns, which each method is given.
#[derive(Debug, Default)]
pub(crate) struct HashIndex {
    table: HashTable<Slot>,
    hasher: RandomState,
}

/// The hash is kept so that growing the table need not read the keys, which would miss the cache for each.
#[derive(Debug)]
struct Slot {
    number: u32,
    hash: u32,
}

impl HashIndex {
    /// For stored keys that are known to be distinct.
    pub(crate) fn of_distinct<'s>(stored: impl Iterator<Item = &'s StoredColumn> + Clone, keys: usize) -> Self {
        let mut index = Self { table: HashTable::with_capacity(keys), hasher: RandomState::default() };
        for number in (0..=u32::MAX).take(keys) {
            let hash = index.hash(stored.clone().map(|column| column.get(number)));
            index.table.insert_unique(spread(hash), Slot { number, hash }, |slot| spread(slot.hash));
        }
        index
    }

    pub(crate) fn find<'s, 'k>(
        &self,
        stored: impl Iterator<Item = &'s StoredColumn> + Clone,
        key: impl Iterator<Item = SortKey<'k>> + Clone,
    ) -> Option<u32> {
        let hash = self.hash(key.clone());
        self.table.find(spread(hash), |slot| slot.holds(hash, stored.clone(), key.clone())).map(|slot| slot.number)
    }

    /// Gives a new key the next number, and says whether it was new. The caller then stores it.
    pub(crate) fn add<'k>(
        &mut self,
        stored: &[StoredColumn],
        key: impl Iterator<Item = SortKey<'k>> + Clone,
    ) -> Result<bool> {
        let number = u32::try_from(self.table.len())
            .map_err(|_| Error::invalid("there are more than 4 billion keys; split them"))?;
        let hash = self.hash(key.clone());
        let is_same = |slot: &Slot| slot.holds(hash, stored.iter(), key.clone());
        let Entry::Vacant(vacancy) = self.table.entry(spread(hash), is_same, |slot| spread(slot.hash)) else {
            return Ok(false);
        };
        vacancy.insert(Slot { number, hash });
        Ok(true)
    }

    #[inline]
    fn hash<'k>(&self, key: impl Iterator<Item = SortKey<'k>>) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        key.for_each(|part| part.hash(&mut hasher));
        (hasher.finish() >> 32) as u32
    }
}

impl Slot {
    #[inline]
    fn holds<'s, 'k>(
        &self,
        hash: u32,
        stored: impl Iterator<Item = &'s StoredColumn>,
        key: impl Iterator<Item = SortKey<'k>>,
    ) -> bool {
        self.hash == hash && stored.zip(key).all(|(stored, part)| stored.get(self.number) == part)
    }
}

/// Repeats the hash in both halves, since hashbrown takes a bucket from the low bits and a tag from the high ones.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
