//! The `deletion-vector-v1` blob: a length, a magic number, a 64-bit Roaring bitmap and a checksum.

use lakecull_core::{Error, Positions, Result};
use roaring::RoaringBitmap;

use crate::bitmap::serializable;

const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

pub(crate) fn encode(positions: &Positions) -> Result<Vec<u8>> {
    let too_large = || Error::unsupported("a deletion vector would exceed 2 GiB; split the data file");
    let mut positions =
        Positions::from_bitmaps(positions.bitmaps().map(|(high, bitmap)| (high, serializable(bitmap).into_owned())));
    positions.optimize();
    let length = i32::try_from(MAGIC.len() + positions.serialized_size()).map_err(|_| too_large())?;
    let mut blob = Vec::with_capacity(positions.serialized_size() + 12);
    blob.extend(length.to_be_bytes());
    blob.extend(MAGIC);
    positions.serialize_into(&mut blob).map_err(|_| too_large())?;
    blob.extend(crc32fast::hash(&blob[4..]).to_be_bytes());
    Ok(blob)
}

/// The positions of a blob, or what is wrong with it.
pub(crate) fn decode(blob: &[u8]) -> Result<Positions, String> {
    let framed = blob.split_first_chunk().and_then(|(length, rest)| Some((length, rest.split_last_chunk()?)));
    let (length, (body, checksum)) = framed.ok_or("its deletion vector is cut short")?;
    let length = u32::from_be_bytes(*length) as usize;
    if length != body.len() {
        return Err(format!("its deletion vector claims {length} bytes and has {}", body.len()));
    }
    let bitmap = body.strip_prefix(&MAGIC).ok_or("its deletion vector has the wrong magic number")?;
    if crc32fast::hash(body) != u32::from_be_bytes(*checksum) {
        return Err("its deletion vector fails its checksum".into());
    }
    bitmaps(bitmap).ok_or_else(|| "its deletion vector is not a valid Roaring bitmap".into())
}

/// Unlike roaring's own reader, this refuses a repeated key, which would lose positions, and bytes left over.
fn bitmaps(bytes: &[u8]) -> Option<Positions> {
    let (count, mut rest) = bytes.split_first_chunk()?;
    let mut bitmaps: Vec<(u32, RoaringBitmap)> = Vec::new();
    for _ in 0..u64::from_le_bytes(*count) {
        let (key, tail) = rest.split_first_chunk()?;
        let key = u32::from_le_bytes(*key);
        rest = tail;
        if bitmaps.last().is_some_and(|(last, _)| *last >= key) {
            return None;
        }
        bitmaps.push((key, RoaringBitmap::deserialize_from(&mut rest).ok()?));
    }
    rest.is_empty().then(|| Positions::from_bitmaps(bitmaps.into_iter().filter(|(_, bitmap)| !bitmap.is_empty())))
}
