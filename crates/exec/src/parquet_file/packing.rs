//! Two integer encodings of Parquet: packed differences, and the hybrid of runs and bit-packing.
#![expect(clippy::cast_possible_truncation, reason = "values are cut into bytes, and widths are at most 32")]

use arrow::buffer::BooleanBuffer;

/// The differences in a block of DELTA_BINARY_PACKED, which has four miniblocks.
const BLOCK: usize = 128;
/// The values that are packed at one width.
const MINIBLOCK: usize = 32;
/// The codes that are judged together for a run.
const RUN: usize = 8 * MINIBLOCK;

/// DELTA_BINARY_PACKED for ascending values below 2^63 that share their `high` 32 bits.
pub(crate) fn deltas(high: u32, values: &[u32], out: &mut Vec<u8>) {
    let Some((first, rest)) = values.split_first() else { return };
    let first = u64::from(high) << 32 | u64::from(*first);
    for number in [BLOCK as u64, (BLOCK / MINIBLOCK) as u64, values.len() as u64, first << 1] {
        varint(number, out);
    }
    let mut differences = [0; BLOCK];
    for (block, before) in rest.chunks(BLOCK).zip(values.chunks(BLOCK)) {
        if (block[block.len() - 1] - before[0]) as usize == block.len() {
            // Every difference is 1.
            out.extend([1 << 1, 0, 0, 0, 0]);
            continue;
        }
        let (real, padding) = differences.split_at_mut(block.len());
        // Neither subtraction can overflow, since the values ascend. A check would keep them from being vectorised.
        let pairs = block.iter().zip(before);
        real.iter_mut().zip(pairs).for_each(|(difference, (value, before))| *difference = value.wrapping_sub(*before));
        let smallest = real.iter().copied().fold(u32::MAX, u32::min);
        real.iter_mut().for_each(|difference| *difference = difference.wrapping_sub(smallest));
        padding.fill(0);
        varint(u64::from(smallest) << 1, out);
        let (miniblocks, _) = differences.as_chunks::<MINIBLOCK>();
        let widths: [u8; BLOCK / MINIBLOCK] =
            std::array::from_fn(|index| width(miniblocks[index].iter().fold(0, |all, difference| all | difference)));
        out.extend(widths);
        for (miniblock, width) in miniblocks.iter().zip(widths) {
            pack(miniblock, width, out);
        }
    }
}

/// Dictionary indices, each at most `largest`, in the hybrid of runs and bit-packing.
pub(crate) fn indices(codes: &[u32], largest: u32, out: &mut Vec<u8>) {
    let width = width(largest).max(1);
    out.push(width);
    let mut rest = codes;
    while let Some(first) = rest.first() {
        let same = rest.iter().take_while(|code| *code == first).count();
        if same >= RUN || same == rest.len() {
            run(*first, same, width, out);
            rest = &rest[same..];
            continue;
        }
        let (packed, after) = rest.split_at(RUN.min(rest.len()));
        rest = after;
        let groups = packed.len().div_ceil(8);
        varint((groups as u64) << 1 | 1, out);
        let end = out.len() + groups * usize::from(width);
        for part in packed.chunks(MINIBLOCK) {
            let mut miniblock = [0; MINIBLOCK];
            miniblock[..part.len()].copy_from_slice(part);
            pack(&miniblock, width, out);
        }
        out.truncate(end);
    }
}

/// The indices of `count` values that are all the dictionary's first entry.
pub(crate) fn zero_indices(count: usize, out: &mut Vec<u8>) {
    out.push(1);
    run(0, count, 1, out);
}

/// The definition levels of a top-level optional column, after their length.
pub(crate) fn levels(present: &BooleanBuffer, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    if present.has_true() && present.has_false() {
        let bytes = present.len().div_ceil(8);
        varint((bytes as u64) << 1 | 1, out);
        out.extend(present.bit_chunks().iter_padded().flat_map(u64::to_le_bytes).take(bytes));
    } else {
        run(present.has_true().into(), present.len(), 1, out);
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

fn run(code: u32, count: usize, width: u8, out: &mut Vec<u8>) {
    varint((count as u64) << 1, out);
    out.extend(&code.to_le_bytes()[..usize::from(width.div_ceil(8))]);
}

fn pack(values: &[u32; MINIBLOCK], width: u8, out: &mut Vec<u8>) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width { 0 => {} $($width => pack_narrow::<$width>(values, out),)* _ => pack_wide(values, width, out) }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
}

fn pack_narrow<const WIDTH: usize>(values: &[u32; MINIBLOCK], out: &mut Vec<u8>) {
    let mut bytes = [[0; WIDTH]; MINIBLOCK / 8];
    for (bytes, eight) in bytes.iter_mut().zip(values.as_chunks::<8>().0) {
        let four =
            |values: &[u32]| u128::from(values.iter().rfold(0u64, |word, value| word << WIDTH | u64::from(*value)));
        bytes.copy_from_slice(&(four(&eight[..4]) | four(&eight[4..]) << (4 * WIDTH)).to_le_bytes()[..WIDTH]);
    }
    out.extend_from_slice(bytes.as_flattened());
}

fn pack_wide(values: &[u32; MINIBLOCK], width: u8, out: &mut Vec<u8>) {
    let (mut pending, mut bits) = (0u64, 0);
    for value in values {
        pending |= u64::from(*value) << bits;
        bits += width;
        while bits >= 8 {
            out.push(pending as u8);
            (pending, bits) = (pending >> 8, bits - 8);
        }
    }
}

fn width(value: u32) -> u8 {
    (u32::BITS - value.leading_zeros()) as u8
}

fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
