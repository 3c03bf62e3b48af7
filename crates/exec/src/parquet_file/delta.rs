//! 32-bit integers in DELTA_BINARY_PACKED.
//!
//! DuckDB works out their differences in 64 bits, so a block's smallest can exceed 32 bits and its width can be 33.
//! The `parquet` crate refuses such pages. Sums that wrap at 32 bits give the right values for them and for ordinary
//! pages alike.
#![expect(clippy::cast_possible_truncation, reason = "only the low 32 bits of any number matter")]

/// Appends at most `limit` values, each as four little-endian bytes.
pub(crate) fn decode(mut data: &[u8], limit: usize, out: &mut Vec<u8>) -> Option<()> {
    if data.is_empty() {
        return Some(());
    }
    let mut count = || usize::try_from(varint(&mut data)?).ok();
    let (block, miniblocks, total) = (count()?, count()?, count()?.min(limit));
    let Some(mut left) = total.checked_sub(1) else { return Some(()) };
    let per_miniblock = block.checked_div(miniblocks).filter(|values| *values > 0 && values.is_multiple_of(8))?;
    let mut value = zigzag(&mut data)?;
    out.try_reserve(total.checked_mul(4)?).ok()?;
    out.extend(value.to_le_bytes());
    while left > 0 {
        let smallest = zigzag(&mut data)?;
        for width in data.split_off(..miniblocks)?.iter().map(|width| usize::from(*width)) {
            let count = per_miniblock.min(left);
            if count == 0 {
                break;
            }
            let length = count.checked_mul(width).filter(|_| width <= 64)?.div_ceil(8);
            let (packed, mask) = (data, ((1u64 << width.min(32)) - 1) as u32);
            data = data.get(length..)?;
            for bit in (0..count).map(|index| index * width) {
                let difference = (word(&packed[bit / 8..]) >> (bit % 8)) as u32 & mask;
                value = value.wrapping_add(smallest).wrapping_add(difference);
                out.extend_from_slice(&value.to_le_bytes());
            }
            left -= count;
        }
    }
    Some(())
}

/// The first eight bytes, padded with zeros.
fn word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(whole) => u64::from_le_bytes(*whole),
        None => bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}

fn zigzag(data: &mut &[u8]) -> Option<u32> {
    varint(data).map(|coded| (coded >> 1 ^ (coded & 1).wrapping_neg()) as u32)
}

pub(super) fn varint(data: &mut &[u8]) -> Option<u64> {
    let length = data.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some(data.split_off(..length)?.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}
