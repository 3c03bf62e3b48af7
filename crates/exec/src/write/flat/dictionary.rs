//! The distinct values of a chunk, and the code of each of its values.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayData, UInt32Array};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parquet::errors::Result;

use super::PAGE_BYTES;
use super::lists::List;

/// With a step's more, every code still fits 16 bits and differs from [`UNSEEN`].
const MOST_ENTRIES: usize = 24_576;
const UNSEEN: u16 = u16::MAX;

pub(super) struct Dictionary<L> {
    pub(super) entries: L,
    pub(super) codes: Vec<u16>,
    index: HashTable<u16>,
    hasher: RandomState,
    source: Option<Source<L>>,
    empty: L,
}

/// The dictionary that the last codes came with.
struct Source<L> {
    array: ArrayData,
    entries: L,
    /// Our code for each of its entries that a row has used.
    codes: Vec<u16>,
}

impl<L: List> Dictionary<L> {
    pub(super) fn new(empty: L) -> Self {
        let (codes, index, hasher) = Default::default();
        Self { entries: empty.clone(), codes, index, hasher, source: None, empty }
    }

    /// Adds at most a step's values.
    pub(super) fn add(&mut self, values: &L) {
        let Self { entries, index, hasher, .. } = self;
        // Growing from nothing would hash every entry of a short chunk twice.
        index.reserve(values.len(), |code| hasher.hash_one(entries.get((*code).into())));
        let mut codes = std::mem::take(&mut self.codes);
        codes.extend(values.iter().map(|value| self.code_of(value)));
        self.codes = codes;
    }

    /// The same for values that are given by their places in `entries`, so that each entry is hashed only once.
    pub(super) fn add_coded(&mut self, entries: &dyn Array, places: &UInt32Array) -> Result<()> {
        let array = entries.to_data();
        let mut source = match self.source.take().filter(|source| source.array.ptr_eq(&array)) {
            Some(source) => source,
            None => {
                let mut list = self.empty.clone();
                list.extend(entries)?;
                Source { codes: vec![UNSEEN; array.len()], entries: list, array }
            }
        };
        let mut codes = std::mem::take(&mut self.codes);
        let mut translate = |place: &u32| {
            let code = &mut source.codes[*place as usize];
            if *code == UNSEEN {
                *code = self.code_of(source.entries.get(*place as usize));
            }
            *code
        };
        match places.nulls() {
            Some(nulls) => codes.extend(nulls.valid_indices().map(|row| translate(&places.values()[row]))),
            None => codes.extend(places.values().iter().map(translate)),
        }
        (self.codes, self.source) = (codes, Some(source));
        Ok(())
    }

    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "the dictionary ends long before its codes do")]
    fn code_of(&mut self, value: &L::Value) -> u16 {
        let Self { entries, index, hasher, .. } = self;
        let hash = hasher.hash_one(value);
        if let Some(code) = index.find(hash, |code| L::same(entries.get((*code).into()), value)) {
            return *code;
        }
        let code = entries.len() as u16;
        entries.push(value);
        index.insert_unique(hash, code, |code| hasher.hash_one(entries.get((*code).into())));
        code
    }

    pub(super) fn is_full(&self) -> bool {
        self.entries.len() > MOST_ENTRIES || self.entries.bytes() > PAGE_BYTES
    }
}
