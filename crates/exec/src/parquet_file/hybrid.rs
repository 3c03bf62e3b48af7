//! Parquet's hybrid of run-length encoding and bit-packing, decoded straight to one bit per value.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;

pub(super) const TRUNCATED: &str = "a page's runs end before its values do";
pub(super) const OUT_OF_RANGE: &str = "a page holds a level or dictionary index that is out of range";

/// The entry for a code that stands for nothing. Shifted by up to 7, it stays clear of the results below it.
const INVALID: u16 = 1 << 8;
const WIDEST: u8 = 24;
/// The bytes that 64 of the widest codes take, and enough beyond to load the last as a whole word.
const WINDOW: usize = 8 * WIDEST as usize + 8;

/// A result for each code: a dictionary index or a definition level.
pub(crate) struct CodeTable {
    entries: Vec<u16>,
    codes: usize,
}

impl CodeTable {
    pub(crate) fn new(results: impl Iterator<Item = bool>) -> Self {
        let entries: Vec<u16> = results.map(u16::from).collect();
        Self { codes: entries.len(), entries }
    }

    /// Whether codes of this width can be looked up in a table not much larger than the dictionary.
    pub(crate) fn takes(&self, width: u8) -> bool {
        width <= WIDEST && 1 << width <= self.codes.saturating_mul(4).max(1 << 16)
    }

    /// The results for `count` codes of `width` bits.
    pub(crate) fn map(&mut self, mut data: &[u8], width: u8, count: usize) -> Result<BooleanBuffer, &'static str> {
        macro_rules! by_width {
            ($($width:literal)*) => {
                match width { $($width => look_up::<$width>,)* _ => return Err(OUT_OF_RANGE) }
            };
        }
        let look_up: fn(&[u8; WINDOW], &[u16]) -> (u64, u64) =
            by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
        let width = usize::from(width);
        self.entries.resize(self.entries.len().max(1 << width), INVALID);

        let mut results = BooleanBufferBuilder::new(count);
        while results.len() < count {
            let header = varint(&mut data).ok_or(TRUNCATED)?;
            let left = count - results.len();
            if header % 2 == 0 {
                let code = data.split_off(..width.div_ceil(8)).ok_or(TRUNCATED)?;
                if header == 0 {
                    continue;
                }
                let code = code.iter().rfold(0, |code, byte| code << 8 | usize::from(*byte));
                let entry = self.entries.get(code).filter(|entry| **entry != INVALID).ok_or(OUT_OF_RANGE)?;
                results.append_n(left.min(header / 2), *entry == 1);
                continue;
            }
            // The last run is padded with anything, or cut short.
            let mut codes = left.min((header / 2).saturating_mul(8));
            let mut packed = data;
            data = data.get(codes.saturating_mul(width).div_ceil(8)..).ok_or(TRUNCATED)?;
            while codes > 0 {
                let (word, invalid) = match packed.first_chunk() {
                    Some(window) => look_up(window, &self.entries),
                    None => {
                        let mut window = [0; WINDOW];
                        window[..packed.len()].copy_from_slice(packed);
                        look_up(&window, &self.entries)
                    }
                };
                let taken = codes.min(64);
                let real = u64::MAX >> (64 - taken);
                if invalid & real != 0 {
                    return Err(OUT_OF_RANGE);
                }
                results.append_word(word & real, taken);
                codes -= taken;
                packed = packed.get(8 * width..).unwrap_or_default();
            }
        }
        Ok(results.finish())
    }
}

/// The results for 64 packed codes, and which of them are invalid.
fn look_up<const WIDTH: usize>(window: &[u8; WINDOW], entries: &[u16]) -> (u64, u64) {
    let entries = &entries[..1 << WIDTH];
    let (mut results, mut invalid) = ([0; 8], [0; 8]);
    for group in 0..8 {
        let bytes = &window[group * WIDTH..][..WIDTH + 4];
        let mut eight = 0;
        for slot in (0..8).rev() {
            let (byte, bit) = (slot * WIDTH / 8, slot * WIDTH % 8);
            let word = u32::from_le_bytes([bytes[byte], bytes[byte + 1], bytes[byte + 2], bytes[byte + 3]]);
            eight = eight * 2 + u32::from(entries[(word >> bit) as usize & ((1 << WIDTH) - 1)]);
        }
        [results[group], invalid[group], _, _] = eight.to_le_bytes();
    }
    (u64::from_le_bytes(results), u64::from_le_bytes(invalid))
}

pub(super) fn varint(data: &mut &[u8]) -> Option<usize> {
    let mut value = 0u64;
    for shift in (0..35).step_by(7) {
        let byte = *data.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return usize::try_from(value).ok();
        }
    }
    None
}
