//! A bitmap that rules out most values that are not in a large set, with one lookup each.

use std::hash::{BuildHasher, Hash};
use std::ops::RangeInclusive;

use arrow::buffer::BooleanBuffer;
use foldhash::fast::FixedState;

use super::arrays::{Integers, Strings, wide, with_integers};
use super::bits::pack;
use super::sort_key::SortKey;

/// An exact filter may take this many bits for each range in the set.
const EXACT_BITS_PER_RANGE: u128 = 256;
/// Whatever the set's size, it may take 128 KiB, and never more than 32 MiB.
const EXACT_BITS_ALLOWED: RangeInclusive<u128> = 1 << 20..=1 << 28;
/// With this many bits for each key, a hashed filter passes at most one in 32 of the other values.
const HASHED_BITS_PER_KEY: usize = 32;

/// Every member of the set passes. An exact filter has one bit for each integer in a range, and passes nothing else. A
/// hashed one is a Bloom filter with one hash function, so what passes it must be confirmed.
#[derive(Debug)]
pub(crate) struct BitmapFilter {
    words: Vec<u64>,
    addressing: Addressing,
}

/// How a value chooses its bit.
#[derive(Clone, Copy, Debug)]
enum Addressing {
    /// By its distance from the integer of the first bit.
    Exact { base: i128 },
    /// By the low bits of its hash.
    Hashed { mask: usize },
}

impl BitmapFilter {
    /// An exact filter for `count` inclusive ranges from `low` to `high`. None if they lie too far apart.
    pub(crate) fn exact(
        low: i128,
        high: i128,
        count: usize,
        ranges: impl Iterator<Item = (i128, i128)>,
    ) -> Option<Self> {
        let allowed =
            (count as u128 * EXACT_BITS_PER_RANGE).clamp(*EXACT_BITS_ALLOWED.start(), *EXACT_BITS_ALLOWED.end());
        if high.abs_diff(low) >= allowed {
            return None;
        }
        let mut filter =
            Self { words: vec![0; distance(low, high) / 64 + 1], addressing: Addressing::Exact { base: low } };
        for (start, end) in ranges {
            for key in start..=end {
                filter.set(distance(low, key));
            }
        }
        Some(filter)
    }

    /// A hashed filter for `count` keys. NULL is left out.
    pub(crate) fn hashed<'a>(count: usize, keys: impl Iterator<Item = SortKey<'a>>) -> Self {
        let words = (count * HASHED_BITS_PER_KEY / 64).next_power_of_two().max(64);
        let mask = words * 64 - 1;
        let mut filter = Self { words: vec![0; words], addressing: Addressing::Hashed { mask } };
        for key in keys {
            match key {
                SortKey::Null => {}
                SortKey::Integer(integer) => filter.set(hash(integer) & mask),
                SortKey::Bytes(bytes) => filter.set(hash(&*bytes) & mask),
            }
        }
        filter
    }

    /// Whether only members pass.
    pub(crate) fn is_exact(&self) -> bool {
        matches!(self.addressing, Addressing::Exact { .. })
    }

    /// The bit of a member of an exact filter. None for any other integer, and for a hashed filter.
    #[inline]
    pub(crate) fn bit_of_member(&self, integer: i128) -> Option<u32> {
        let Addressing::Exact { base } = self.addressing else { return None };
        let bit = distance(base, integer);
        if self.get(bit) { u32::try_from(bit).ok() } else { None }
    }

    /// The rows that pass.
    pub(crate) fn test_integers(&self, integers: &Integers) -> BooleanBuffer {
        match self.addressing {
            Addressing::Exact { base } => {
                with_integers!(integers, |values| pack(values, |value| self.get(distance(base, wide(value)))))
            }
            Addressing::Hashed { mask } => {
                with_integers!(integers, |values| pack(values, |value| self.get(hash(wide(value)) & mask)))
            }
        }
    }

    /// The rows that pass. An exact filter holds integers only, so no string passes one.
    pub(crate) fn test_strings(&self, strings: &Strings) -> BooleanBuffer {
        match self.addressing {
            Addressing::Exact { .. } => strings.test(|_| false),
            Addressing::Hashed { mask } => strings.test(|value| self.get(hash(value) & mask)),
        }
    }

    #[inline]
    fn get(&self, bit: usize) -> bool {
        self.words.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
    }

    fn set(&mut self, bit: usize) {
        self.words[bit / 64] |= 1 << (bit % 64);
    }
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "any bits of a hash will do")]
fn hash(key: impl Hash) -> usize {
    FixedState::default().hash_one(key) as usize
}

/// How far the key lies after the base. A key before the base, or far after it, lands past the end of any bitmap.
#[inline]
fn distance(base: i128, key: i128) -> usize {
    usize::try_from(key.wrapping_sub(base)).unwrap_or(usize::MAX)
}
