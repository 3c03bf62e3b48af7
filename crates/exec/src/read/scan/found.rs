//! What a scan finds.

use std::ops::BitOrAssign;

use lakecull_core::Positions;
use roaring::RoaringBitmap;

/// The matching rows of a file, with their keys where the scan decoded those anyway.
#[derive(Debug, Default)]
pub(crate) struct Found {
    pub(crate) positions: Positions,
    pub(crate) keys: KeyTally,
}

/// Which keys of a key set occur in some rows.
#[derive(Debug, Default)]
pub(crate) struct KeyTally {
    pub(crate) rows: Positions,
    /// As [`KeySet::numbers`](lakecull_core::predicate::KeySet::numbers) gives them.
    pub(crate) numbers: RoaringBitmap,
}

impl KeyTally {
    pub(crate) fn add_numbers(&mut self, mut numbers: Vec<u32>) {
        numbers.sort_unstable();
        numbers.dedup();
        let sorted = RoaringBitmap::from_sorted_iter(numbers.iter().copied());
        self.numbers |= sorted.unwrap_or_else(|_| numbers.iter().collect());
    }
}

impl BitOrAssign for Found {
    fn bitor_assign(&mut self, other: Self) {
        self.positions |= other.positions;
        self.keys.rows |= other.keys.rows;
        self.keys.numbers |= other.keys.numbers;
    }
}
