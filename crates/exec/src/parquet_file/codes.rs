//! A page's dictionary indices as numbers, from Parquet's hybrid of run-length encoding and bit-packing.

use arrow::buffer::BooleanBuffer;
use bytes::{Buf, Bytes};

use super::hybrid::{OUT_OF_RANGE, TRUNCATED, varint};

/// If fewer than one code in this many is kept, each is picked out alone. Otherwise all are unpacked.
const SPARSE: usize = 8;
/// The bytes that eight of the widest codes take, and enough beyond to load the last as a whole word.
const WINDOW: usize = 32 + 8;

/// The codes that have not been taken yet.
pub(crate) struct Codes {
    /// From the header of the next run on, or from the start of a packed run that is under way.
    data: Bytes,
    width: usize,
    run: Run,
    /// The codes that remain of `run`.
    left: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// So many of its codes have been passed.
    Packed(usize),
}

impl Codes {
    /// `values` is the last section of a data page, which starts with the width.
    pub(crate) fn new(mut values: Bytes) -> Result<Self, &'static str> {
        // A page of NULLs may leave even the width out.
        let width = values.try_get_u8().unwrap_or(0).into();
        if width > 32 {
            return Err(OUT_OF_RANGE);
        }
        Ok(Self { data: values, width, run: Run::Repeated(0), left: 0 })
    }

    /// Steps over `count` codes, and gives all, or just those in `keep`.
    pub(crate) fn take(&mut self, count: usize, keep: Option<&BooleanBuffer>) -> Result<Vec<u32>, &'static str> {
        let Some(keep) = keep else { return self.unpack(count) };
        let mut kept = Vec::with_capacity(keep.count_set_bits());
        if kept.capacity() * SPARSE >= count {
            let all = self.unpack(count)?;
            kept.extend(keep.set_indices().map(|index| all[index]));
            return Ok(kept);
        }
        let mut passed = 0;
        for index in keep.set_indices() {
            self.skip(index - passed)?;
            passed = index + 1;
            kept.push(match self.advance(1)?.0 {
                Run::Repeated(code) => code,
                Run::Packed(index) => self.packed_at(index),
            });
        }
        self.skip(count - passed)?;
        Ok(kept)
    }

    fn skip(&mut self, mut count: usize) -> Result<(), &'static str> {
        while count > 0 {
            count -= self.advance(count)?.1;
        }
        Ok(())
    }

    fn unpack(&mut self, count: usize) -> Result<Vec<u32>, &'static str> {
        macro_rules! by_width {
            ($($width:literal)*) => { match self.width { $($width => eights::<$width>,)* _ => |_, _, _| {} } };
        }
        let eights: fn(&[u8], usize, &mut Vec<u32>) = by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
        let mut codes = Vec::with_capacity(count);
        while codes.len() < count {
            match self.advance(count - codes.len())? {
                (Run::Repeated(code), taken) => codes.resize(codes.len() + taken, code),
                (Run::Packed(first), taken) => {
                    let (end, known) = (first + taken, codes.len());
                    let aligned = first.next_multiple_of(8).min(end);
                    codes.extend((first..aligned).map(|index| self.packed_at(index)));
                    eights(&self.data[aligned / 8 * self.width..], (end - aligned) / 8, &mut codes);
                    codes.extend((first + codes.len() - known..end).map(|index| self.packed_at(index)));
                }
            }
        }
        Ok(codes)
    }

    /// Passes up to `most` codes of one run. Gives the run as it was before, and their number.
    #[inline]
    fn advance(&mut self, most: usize) -> Result<(Run, usize), &'static str> {
        while self.left == 0 {
            self.start_run()?;
        }
        let (before, taken) = (self.run, most.min(self.left));
        self.left -= taken;
        if let Run::Packed(passed) = &mut self.run {
            *passed += taken;
            // The last run may be cut short, but not before a code that is used.
            if *passed * self.width > self.data.len() * 8 {
                return Err(TRUNCATED);
            }
        }
        Ok((before, taken))
    }

    fn start_run(&mut self) -> Result<(), &'static str> {
        let finished = if let Run::Packed(passed) = self.run { passed / 8 * self.width } else { 0 };
        let mut rest = &self.data[finished..];
        let header = varint(&mut rest).ok_or(TRUNCATED)?;
        (self.run, self.left) = if header % 2 == 0 {
            let code = rest.split_off(..self.width.div_ceil(8)).ok_or(TRUNCATED)?;
            (Run::Repeated(code.iter().rfold(0, |code, byte| code << 8 | u32::from(*byte))), header / 2)
        } else {
            (Run::Packed(0), (header / 2).saturating_mul(8))
        };
        self.data.advance(self.data.len() - rest.len());
        Ok(())
    }

    #[inline]
    fn packed_at(&self, index: usize) -> u32 {
        let bit = index * self.width;
        let bytes = &self.data[bit / 8..];
        let word = bytes.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 8];
            padded[..bytes.len()].copy_from_slice(bytes);
            padded
        });
        code_in(word, bit % 8, self.width)
    }
}

/// Unpacks up to `groups` times eight codes. It stops early near the end of the bytes.
fn eights<const WIDTH: usize>(packed: &[u8], groups: usize, codes: &mut Vec<u32>) {
    for window in packed.array_windows::<WINDOW>().step_by(WIDTH).take(groups) {
        let eight: [u32; 8] = std::array::from_fn(|slot| {
            let at = slot * WIDTH / 8;
            code_in(std::array::from_fn(|byte| window[at + byte]), slot * WIDTH % 8, WIDTH)
        });
        codes.extend_from_slice(&eight);
    }
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "a code has at most 32 bits")]
fn code_in(word: [u8; 8], bit: usize, width: usize) -> u32 {
    (u64::from_le_bytes(word) >> bit & ((1 << width) - 1)) as u32
}
