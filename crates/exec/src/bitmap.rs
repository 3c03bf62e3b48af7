//! Moving between row masks and sets of positions.
#![expect(clippy::cast_possible_truncation, reason = "positions are split into their high and low bits")]

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use lakecull_core::Positions;
use roaring::RoaringBitmap;

/// The positions that one Roaring container covers.
const BLOCK: u64 = 1 << 16;
const BLOCK_BYTES: usize = 1 << 13;
/// The most members of a container that is a sorted array.
const ARRAY_LIMIT: u64 = 4096;

/// Adds the set bits of a mask whose first row is at position `first`.
pub(crate) fn insert_mask(positions: &mut Positions, first: u64, mask: &BooleanBuffer) {
    let mut done = 0;
    while done < mask.len() {
        let start = first + done as u64;
        let skipped = (start % BLOCK) as usize;
        let part = mask.slice(done, (BLOCK as usize - skipped).min(mask.len() - done));
        done += part.len();
        if !part.has_true() {
            continue;
        }
        if part.has_false() {
            let mut block = BooleanBufferBuilder::new(BLOCK as usize);
            block.append_n(skipped, false);
            block.append_buffer(&part);
            insert_block(positions, start - start % BLOCK, block.as_slice());
        } else {
            positions.insert_range(start..start + part.len() as u64);
        }
    }
}

fn insert_block(positions: &mut Positions, start: u64, bits: &[u8]) {
    let block = RoaringBitmap::from_lsb0_bytes(start as u32, bits);
    let block = if block.len() == ARRAY_LIMIT { serializable(&block).into_owned() } else { block };
    *positions |= Positions::from_bitmaps([((start >> 32) as u32, block)]);
}

/// The same set, rebuilt if it would not survive serialisation.
///
/// The `roaring` crate can keep exactly 4,096 members in a bitmap container, and then serialises that under an array's
/// header.
pub(crate) fn serializable(bitmap: &RoaringBitmap) -> Cow<'_, RoaringBitmap> {
    if bitmap.internal_validate().is_ok() { Cow::Borrowed(bitmap) } else { Cow::Owned(bitmap.iter().collect()) }
}

/// Which of the `rows` positions from `first` on are in the set.
pub(crate) fn mask_of(positions: &Positions, first: u64, rows: usize) -> BooleanBuffer {
    let range = first..first + rows as u64;
    if positions.contains_range(range.clone()) {
        return BooleanBuffer::new_set(rows);
    }
    let mut members = positions.iter();
    members.advance_to(first);
    let mut mask = vec![0u8; rows.div_ceil(8)];
    for row in members.take_while(|position| *position < range.end).map(|position| (position - first) as usize) {
        mask[row / 8] |= 1 << (row % 8);
    }
    BooleanBuffer::new(mask.into(), 0, rows)
}

/// A mask of `rows` bits in which these ordered ranges are set.
pub(crate) fn mask_of_ranges(ranges: &[Range<usize>], rows: usize) -> BooleanBuffer {
    let mut mask = BooleanBufferBuilder::new(rows);
    for range in ranges {
        mask.append_n(range.start - mask.len(), false);
        mask.append_n(range.len(), true);
    }
    mask.append_n(rows - mask.len(), false);
    mask.finish()
}

/// The length of the shortest start of a mask that has `count` set bits, or of the whole mask if it has fewer.
pub(crate) fn span_of(mask: &BooleanBuffer, count: usize) -> usize {
    let mut left = count;
    for (index, mut word) in mask.bit_chunks().iter_padded().enumerate() {
        if word.count_ones() as usize >= left {
            (1..left).for_each(|_| word &= word - 1);
            return if left == 0 { 0 } else { 64 * index + word.trailing_zeros() as usize + 1 };
        }
        left -= word.count_ones() as usize;
    }
    mask.len()
}

/// Spreads `dense`, which has one bit for each set bit of `slots`, over those slots.
pub(crate) fn scatter(dense: &BooleanBuffer, slots: &BooleanBuffer) -> BooleanBuffer {
    if dense.len() == slots.len() {
        return dense.clone();
    }
    if !dense.has_true() {
        return BooleanBuffer::new_unset(slots.len());
    }
    let mut source = dense.bit_chunks().iter_padded();
    let (mut pending, mut available) = (0u128, 0);
    let words = slots.bit_chunks().iter_padded().map(|mut free| {
        let needed = free.count_ones();
        if available < needed {
            pending |= u128::from(source.next().unwrap_or(0)) << available;
            available += 64;
        }
        let mut bits = pending as u64;
        pending >>= needed;
        available -= needed;
        if free == u64::MAX {
            return bits.to_le();
        }
        let mut word = 0;
        while free != 0 && bits != 0 {
            word |= free & free.wrapping_neg() & (bits & 1).wrapping_neg();
            free &= free - 1;
            bits >>= 1;
        }
        u64::to_le(word)
    });
    BooleanBuffer::new(words.collect::<Vec<u64>>().into(), 0, slots.len())
}

/// The bits of `mask` at the set bits of `slots`: the reverse of [`scatter`].
pub(crate) fn gather(mask: &BooleanBuffer, slots: &BooleanBuffer) -> BooleanBuffer {
    let mut dense = BooleanBufferBuilder::new(slots.len());
    for (start, end) in slots.set_slices() {
        dense.append_packed_range(mask.offset() + start..mask.offset() + end, mask.values());
    }
    dense.finish()
}

/// Builds a set from single positions. They may come in any order, but ascending order is fastest.
#[derive(Debug, Default)]
pub(crate) struct PositionCollector {
    done: Positions,
    block: u64,
    pending: Vec<u16>,
}

impl PositionCollector {
    #[inline]
    pub(crate) fn push(&mut self, position: u64) {
        if position / BLOCK != self.block || self.pending.len() == BLOCK as usize {
            self.flush();
            self.block = position / BLOCK;
        }
        self.pending.push(position as u16);
    }

    pub(crate) fn finish(mut self) -> Positions {
        self.flush();
        self.done
    }

    fn flush(&mut self) {
        let start = self.block * BLOCK;
        if self.pending.len() < 128 {
            self.done.extend(self.pending.iter().map(|low| start + u64::from(*low)));
        } else {
            let mut bits = [0u8; BLOCK_BYTES];
            for low in &self.pending {
                bits[usize::from(low / 8)] |= 1 << (low % 8);
            }
            insert_block(&mut self.done, start, &bits);
        }
        self.pending.clear();
    }
}
