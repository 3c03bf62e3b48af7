//! From a key to its number.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::part::Stored;
use crate::predicate::key::Key;
use crate::{Error, Result};

/// It holds no keys, and looks them up in their columns.
#[derive(Debug, Default)]
pub(super) struct Index {
    table: HashTable<Slot>,
    hasher: RandomState,
}

/// With the hash at hand, growing the table reads no key, which would miss the cache each time.
#[derive(Debug)]
struct Slot {
    number: u32,
    hash: u32,
}

impl Index {
    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    pub(super) fn find<'s, 'k>(
        &self,
        stored: impl Iterator<Item = &'s Stored> + Clone,
        key: impl Iterator<Item = Key<'k>> + Clone,
    ) -> Option<u32> {
        let hash = self.hash(key.clone());
        self.table.find(spread(hash), |slot| slot.holds(hash, stored.clone(), key.clone())).map(|slot| slot.number)
    }

    /// Gives a new key the next number, and says whether it was new. The caller then stores it.
    pub(super) fn add<'k>(&mut self, stored: &[Stored], key: impl Iterator<Item = Key<'k>> + Clone) -> Result<bool> {
        let number = u32::try_from(self.table.len())
            .map_err(|_| Error::invalid("there are more than 4 billion keys; split them"))?;
        let hash = self.hash(key.clone());
        let is_same = |slot: &Slot| slot.holds(hash, stored.iter(), key.clone());
        let Entry::Vacant(place) = self.table.entry(spread(hash), is_same, |slot| spread(slot.hash)) else {
            return Ok(false);
        };
        place.insert(Slot { number, hash });
        Ok(true)
    }

    #[inline]
    fn hash<'k>(&self, key: impl Iterator<Item = Key<'k>>) -> u32 {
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
        stored: impl Iterator<Item = &'s Stored>,
        key: impl Iterator<Item = Key<'k>>,
    ) -> bool {
        self.hash == hash && stored.zip(key).all(|(stored, part)| stored.get(self.number) == part)
    }
}

/// The table takes a bucket from a hash's low bits, and a tag from its high ones.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
