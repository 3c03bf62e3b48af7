//! A bitmap that rules out most keys of a large set in one lookup.

use std::hash::BuildHasher;

use arrow::buffer::BooleanBuffer;
use foldhash::fast::FixedState;

use super::kernel::{Integers, Strings, pack, wide, with_integers};
use super::key::Key;

/// A bitmap over every integer in range may take this many bits for each range, but no more than 32 MiB.
const DENSE_BITS_EACH: u128 = 256;
const DENSE_BITS: std::ops::RangeInclusive<u128> = 1 << 20..=1 << 28;
/// One key in 32 that is not in the set gets through.
const HASHED_BITS_EACH: usize = 32;

#[derive(Debug)]
pub(super) struct Sieve {
    words: Vec<u64>,
    /// The integer of the first bit. Without one, bits are chosen by hash and other keys may share them.
    base: Option<i128>,
}

impl Sieve {
    /// An exact sieve for `count` inclusive ranges from `low` to `high`, unless they lie too far apart.
    pub(super) fn dense(
        low: i128,
        high: i128,
        count: usize,
        ranges: impl Iterator<Item = (i128, i128)>,
    ) -> Option<Self> {
        let allowed = (count as u128 * DENSE_BITS_EACH).clamp(*DENSE_BITS.start(), *DENSE_BITS.end());
        let last = usize::try_from(Some(high.abs_diff(low)).filter(|width| *width < allowed)?).ok()?;
        let mut sieve = Self { words: vec![0; last / 64 + 1], base: Some(low) };
        ranges.flat_map(|(start, end)| start..=end).for_each(|key| sieve.set(distance(low, key)));
        Some(sieve)
    }

    pub(super) fn hashed<'a>(count: usize, keys: impl Iterator<Item = Key<'a>>) -> Self {
        let mut sieve =
            Self { words: vec![0; (count * HASHED_BITS_EACH / 64).next_power_of_two().max(64)], base: None };
        for key in keys {
            match key {
                Key::Null => {}
                Key::Integer(integer) => sieve.set(sieve.bit_of(integer)),
                Key::Bytes(bytes) => sieve.set(sieve.bit_of(&*bytes)),
            }
        }
        sieve
    }

    /// Whether only members get through.
    pub(super) fn is_exact(&self) -> bool {
        self.base.is_some()
    }

    /// The bit of a member of an exact sieve.
    #[inline]
    pub(super) fn place_of(&self, integer: i128) -> Option<u32> {
        let bit = distance(self.base?, integer);
        u32::try_from(bit).ok().filter(|_| self.get(bit))
    }

    pub(super) fn integers(&self, integers: &Integers) -> BooleanBuffer {
        match self.base {
            Some(base) => {
                with_integers!(integers, |values| pack(values, |value| self.get(distance(base, wide(value)))))
            }
            None => with_integers!(integers, |values| pack(values, |value| self.get(self.bit_of(wide(value))))),
        }
    }

    pub(super) fn strings(&self, strings: &Strings) -> BooleanBuffer {
        strings.test(|value| self.get(self.bit_of(value)))
    }

    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "any bits of a hash will do")]
    fn bit_of(&self, key: impl std::hash::Hash) -> usize {
        FixedState::default().hash_one(key) as usize & (self.words.len() * 64 - 1)
    }

    #[inline]
    fn get(&self, bit: usize) -> bool {
        self.words.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
    }

    fn set(&mut self, bit: usize) {
        self.words[bit / 64] |= 1 << (bit % 64);
    }
}

/// Keys before the base, or far after it, land past the end of any bitmap.
#[inline]
fn distance(base: i128, key: i128) -> usize {
    usize::try_from(key.wrapping_sub(base)).unwrap_or(usize::MAX)
}
