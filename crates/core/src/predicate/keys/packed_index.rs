//! Finds [packed](super::packing) keys without hashing them.
//!
//! The keys are sorted, and a directory says where each stretch of them begins. Tables mostly hold their rows in the
//! order of their keys, so a search of one walks through the index instead of jumping about in it.

use crate::Result;

/// A bucket has one bit for each of `1 << SLICE_BITS` slices of its keys' range.
const SLICE_BITS: u32 = 5;

/// One row for each distinct packed key.
pub(super) struct PackedIndex {
    /// A key in the high half and its row in the low one, in order.
    entries: Vec<u64>,
    /// At most two for each key, and one more that ends the last.
    buckets: Vec<Bucket>,
    /// A slice spans `1 << shift` keys.
    shift: u32,
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    /// Its first entry.
    start: u32,
    /// The slices that have a key, which spares most absent keys a search.
    occupied: u32,
}

impl PackedIndex {
    /// `keys` has one key for each row. `replaces` is as for [`RowIndex::new`](super::RowIndex::new).
    pub(super) fn new(keys: Vec<u32>, mut replaces: impl FnMut(usize, usize) -> Result<bool>) -> Result<Self> {
        let mut entries: Vec<u64> = keys.into_iter().zip(0..=u32::MAX).map(|(key, row)| pair(key, row)).collect();
        entries.sort_unstable();

        let (mut repeats, mut slot) = (Vec::new(), 0);
        entries.dedup_by(|later, first| {
            let is_repeat = high(*later) == high(*first);
            if is_repeat {
                repeats.push(pair(low(*later), slot));
            } else {
                slot += 1;
            }
            is_repeat
        });
        // In the order of the rows, so that the first fault in the input is the one reported.
        repeats.sort_unstable();
        for repeat in repeats {
            let (row, held) = (high(repeat), &mut entries[low(repeat) as usize]);
            if replaces(low(*held) as usize, row as usize)? {
                *held = pair(high(*held), row);
            }
        }

        let greatest = entries.last().map_or(0, |entry| high(*entry));
        let shift = (u64::from(greatest >> SLICE_BITS) / (2 * entries.len() as u64).max(1)).checked_ilog2();
        let shift = shift.map_or(0, |bits| bits + 1);
        let mut buckets = vec![Bucket::default(); place_of(greatest, shift).0 + 2];
        for entry in &entries {
            let (bucket, slice) = place_of(high(*entry), shift);
            buckets[bucket].occupied |= slice;
            buckets[bucket + 1].start += 1;
        }
        let mut before = 0;
        for bucket in &mut buckets {
            before += bucket.start;
            bucket.start = before;
        }
        Ok(Self { entries, buckets, shift })
    }

    /// The rows, in the order of their keys.
    pub(super) fn rows(&self) -> impl ExactSizeIterator<Item = u32> {
        self.entries.iter().map(|entry| low(*entry))
    }

    #[inline]
    pub(super) fn find(&self, key: u32) -> Option<u32> {
        let (index, slice) = place_of(key, self.shift);
        let bucket = self.buckets.get(index).filter(|bucket| bucket.occupied & slice != 0)?;
        let entries = &self.entries[bucket.start as usize..self.buckets[index + 1].start as usize];
        entries.binary_search_by_key(&key, |entry| high(*entry)).ok().map(|at| low(entries[at]))
    }
}

/// A key's bucket, and the bit of its slice there.
#[inline]
fn place_of(key: u32, shift: u32) -> (usize, u32) {
    let slice = key >> shift;
    ((slice >> SLICE_BITS) as usize, 1 << (slice % (1 << SLICE_BITS)))
}

#[inline]
fn pair(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline]
fn high(pair: u64) -> u32 {
    (pair >> 32) as u32
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "the high half is to be dropped")]
fn low(pair: u64) -> u32 {
    pair as u32
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_finds_what_a_plain_map_does_however_the_keys_are_spread() {
        for (seed, spread) in (0..60).zip([1, 40, 5_000, u32::MAX].into_iter().cycle()) {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut keys: Vec<u32> = (0..seed * 5).map(|_| random.u32(..spread)).collect();
            if seed % 3 == 1 {
                keys.push(u32::MAX - 1);
            }
            let plain: BTreeMap<u32, u32> = keys.iter().copied().zip(0..).collect();
            let index = PackedIndex::new(keys.clone(), |_, _| Ok(true)).unwrap();
            assert!(index.rows().eq(plain.values().copied()), "seed {seed}");
            assert!(index.buckets.len() <= 2 * plain.len() + 2, "seed {seed}");
            for key in keys.iter().flat_map(|key| [*key, key + 1, key / 2]).chain([0, u32::MAX]) {
                assert_eq!(index.find(key), plain.get(&key).copied(), "seed {seed}, key {key}");
            }
        }
    }

    #[test]
    fn repeats_are_settled_in_the_order_of_their_rows() {
        let mut asked = Vec::new();
        let index = PackedIndex::new(vec![9, 2, 9, 5, 2, 9], |held, row| {
            asked.push((held, row));
            Ok(row == 2)
        })
        .unwrap();
        assert_eq!(asked, [(0, 2), (1, 4), (2, 5)]);
        assert_eq!([2, 5, 9].map(|key| index.find(key)), [Some(1), Some(3), Some(2)]);
    }
}
