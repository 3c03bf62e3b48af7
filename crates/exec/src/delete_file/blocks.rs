//! A set of positions as its Roaring containers, which expand several times as fast as roaring iterates.

use lakecull_core::Positions;

use crate::bitmap::serializable;

/// The opening of a portable bitmap that has run containers.
const RUN_COOKIE: usize = 12_347;
/// With fewer containers than this, such a bitmap lists no offsets.
const OFFSETS_FROM: usize = 4;
const ARRAY_LIMIT: usize = 4096;
const BITMAP_BYTES: usize = 8192;

/// A set serialised in Roaring's portable format, because the `roaring` crate gives no other access to its containers.
pub(super) struct Blocks(Vec<(u32, Vec<u8>)>);

/// The members that share all but their low 16 bits.
pub(super) struct Block<'a> {
    /// The high 32 bits.
    pub(super) high: u32,
    /// The low 32 bits of the first position that the block covers.
    pub(super) start: u32,
    container: Container,
    bytes: &'a [u8],
}

enum Container {
    Array,
    Bitmap,
    Runs,
}

impl Blocks {
    pub(super) fn of(positions: &Positions) -> std::io::Result<Self> {
        let serialized = positions.bitmaps().map(|(high, bitmap)| {
            let mut bytes = Vec::with_capacity(bitmap.serialized_size());
            serializable(bitmap).serialize_into(&mut bytes).map(|()| (high, bytes))
        });
        serialized.collect::<Result<_, _>>().map(Self)
    }

    /// The blocks that have members, in ascending order.
    pub(super) fn iter(&self) -> impl Iterator<Item = Block<'_>> {
        self.0.iter().flat_map(|(high, bytes)| containers(*high, bytes))
    }
}

fn containers(high: u32, bytes: &[u8]) -> impl Iterator<Item = Block<'_>> {
    let short = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
    let number = move |at: usize| usize::from(short(at));
    let has_runs = number(0) == RUN_COOKIE;
    let count = if has_runs { number(2) + 1 } else { number(4) | number(6) << 16 };
    let headers = if has_runs { 4 + count.div_ceil(8) } else { 8 };
    let mut at = headers + count * if has_runs && count < OFFSETS_FROM { 4 } else { 8 };
    (0..count).map(move |index| {
        let members = number(headers + 4 * index + 2) + 1;
        let (container, content) = if has_runs && bytes[4 + index / 8] >> (index % 8) & 1 == 1 {
            (Container::Runs, at + 2..at + 2 + 4 * number(at))
        } else if members <= ARRAY_LIMIT {
            (Container::Array, at..at + 2 * members)
        } else {
            (Container::Bitmap, at..at + BITMAP_BYTES)
        };
        at = content.end;
        Block { high, start: u32::from(short(headers + 4 * index)) << 16, container, bytes: &bytes[content] }
    })
}

impl Block<'_> {
    /// Appends the low 32 bits of each member, in order.
    ///
    /// No sum can overflow. They wrap or are written with `|`, since checks would keep them from being vectorised.
    pub(super) fn expand(&self, out: &mut Vec<u32>) {
        let short = |bytes: [u8; 2]| u32::from(u16::from_le_bytes(bytes));
        match self.container {
            Container::Array => out.extend(self.bytes.as_chunks().0.iter().map(|low| self.start | short(*low))),
            Container::Runs => {
                for [a, b, c, d] in self.bytes.as_chunks().0 {
                    let first = self.start | short([*a, *b]);
                    out.extend((0..short([*c, *d]) + 1).map(|step| first.wrapping_add(step)));
                }
            }
            Container::Bitmap => {
                // Every byte writes eight members and keeps as many as it has, so nothing branches on the bits.
                let mut end = out.len();
                for (part, first) in self.bytes.chunks(64).zip((self.start..=u32::MAX).step_by(512)) {
                    out.resize(end + 512 + 8, 0);
                    for (byte, step) in part.iter().zip(0..64u32) {
                        let (bits, count) = &SET_BITS[usize::from(*byte)];
                        out[end..][..8].copy_from_slice(&bits.map(|bit| first | step << 3 | bit));
                        end = end.wrapping_add(*count);
                    }
                }
                out.truncate(end);
            }
        }
    }
}

/// For each byte, its set bits and their number.
static SET_BITS: [([u32; 8], usize); 256] = {
    let mut table = [([0; 8], 0); 256];
    let mut byte = 0;
    while byte < 256 {
        let mut rest = byte;
        while rest != 0 {
            let (bits, count) = &mut table[byte];
            bits[*count] = usize::trailing_zeros(rest);
            *count += 1;
            rest &= rest - 1;
        }
        byte += 1;
    }
    table
};
