//! The loops that make one bit per row. They use no arithmetic that an overflow check could slow down.

use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};

/// One bit for each value. A branch-free `test` is vectorised.
#[inline]
pub(crate) fn pack<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    let (blocks, rest) = values.as_chunks::<64>();
    let mut words = Vec::with_capacity(blocks.len() + 1);
    words.extend(blocks.iter().map(|block| word(block.iter().map(|value| test(*value)))));
    words.push(word(rest.iter().map(|value| test(*value))));
    BooleanBuffer::new(Buffer::from_vec(words), 0, values.len())
}

/// [`pack`] for two slices of one length.
#[inline]
pub(crate) fn pack_pairs<T: Copy>(left: &[T], right: &[T], test: impl Fn(T, T) -> bool) -> BooleanBuffer {
    let blocks = left.chunks(64).zip(right.chunks(64));
    let words = blocks.map(|(left, right)| word(left.iter().zip(right).map(|(left, right)| test(*left, *right))));
    BooleanBuffer::new(Buffer::from_vec(words.collect::<Vec<u64>>()), 0, left.len())
}

/// Up to 64 bits as a little-endian word. They become bytes first, since shifting each in would not vectorise.
#[inline(always)]
fn word(bits: impl Iterator<Item = bool>) -> u64 {
    // The product gathers the low bits of eight bytes in its top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut bytes = [0_u8; 64];
    bytes.iter_mut().zip(bits).for_each(|(byte, bit)| *byte = bit.into());
    let (groups, _) = bytes.as_chunks::<8>();
    u64::from_ne_bytes(std::array::from_fn(|group| {
        u64::from_le_bytes(groups[group]).wrapping_mul(GATHER).to_be_bytes()[0]
    }))
}

/// The same bit for every row.
pub(crate) fn uniform(rows: usize, set: bool) -> BooleanBuffer {
    if set { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) }
}

/// The candidate rows that also pass `test`, which is called for no other row.
pub(crate) fn confirm(candidates: &BooleanBuffer, mut test: impl FnMut(usize) -> bool) -> BooleanBuffer {
    let mut bytes = vec![0_u8; candidates.len().div_ceil(8)];
    for row in candidates.set_indices() {
        bytes[row / 8] |= u8::from(test(row)) << (row % 8);
    }
    BooleanBuffer::new(Buffer::from_vec(bytes), 0, candidates.len())
}

/// Gives each NULL row the answer `on_null`, whatever `matches` has for it.
pub(crate) fn with_nulls(matches: BooleanBuffer, nulls: Option<&NullBuffer>, on_null: bool) -> BooleanBuffer {
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        None => matches,
        Some(valid) if on_null => &matches | &!valid.inner(),
        Some(valid) => &matches & valid.inner(),
    }
}
