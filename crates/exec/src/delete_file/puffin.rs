//! Puffin files: blobs between magic numbers, and a JSON footer that lists them.

use lakecull_core::{DatedPositions, Error, Positions, Result, SnapshotId};
use serde_json::{Value as Json, json};

use super::{EncodedDelete, ICEBERG_IDS, vector};

const MAGIC: &[u8; 4] = b"PFA1";
const BLOB_TYPE: &str = "deletion-vector-v1";

/// A file with the one deletion vector of a data file.
pub(super) fn write(data_location: &str, positions: &Positions) -> Result<EncodedDelete> {
    let count = positions.len();
    let blob = vector::encode(positions)?;
    let footer = json!({
        "blobs": [{
            "type": BLOB_TYPE,
            "fields": [ICEBERG_IDS[1]],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": MAGIC.len(),
            "length": blob.len(),
            "properties": { "referenced-data-file": data_location, "cardinality": count.to_string() },
        }],
        "properties": { "created-by": concat!("lakecull ", env!("CARGO_PKG_VERSION")) },
    })
    .to_string();
    let length = i32::try_from(footer.len()).map_err(|_| Error::invalid("a data file's path is too long"))?;
    let flags = [0; 4];
    Ok(EncodedDelete {
        bytes: [MAGIC, blob.as_slice(), MAGIC, footer.as_bytes(), &length.to_le_bytes(), &flags, MAGIC].concat().into(),
        extension: "puffin",
        footer_size: None,
        count,
        blob: Some(MAGIC.len() as u64..(MAGIC.len() + blob.len()) as u64),
        dates: None,
    })
}

/// Reads a whole file that belongs to one data file: a bare blob, or a Puffin file of one or more.
///
/// DuckLake 1.1 keeps a vector for each snapshot, and each includes those before it. A position is dated by the
/// earliest vector that holds it, so any snapshot sees exactly the latest vector that is not after it.
pub(crate) fn read(bytes: &[u8], since: Option<SnapshotId>) -> Result<DatedPositions, String> {
    if !bytes.starts_with(MAGIC) {
        return Ok(DatedPositions::new(since, vector::decode(bytes)?));
    }
    let (body, footer) = split(bytes)?;
    let footer: Json = serde_json::from_slice(footer).map_err(|error| format!("its footer is not JSON ({error})"))?;
    let entries = footer["blobs"].as_array().filter(|blobs| !blobs.is_empty()).ok_or("its footer lists no blobs")?;
    let mut unclaimed = body.len();
    let mut blobs = Vec::new();
    for entry in entries {
        if entry["type"] != BLOB_TYPE || !entry["compression-codec"].is_null() {
            return Err("it holds a blob that is not an uncompressed deletion vector".into());
        }
        let number = |key| usize::try_from(entry[key].as_u64()?).ok();
        let blob =
            number("offset").zip(number("length")).and_then(|(offset, length)| body.get(offset..)?.get(..length));
        let blob = blob.ok_or("a blob lies outside the file")?;
        // Blobs that share bytes would let a small file fill the memory.
        unclaimed = unclaimed.checked_sub(blob.len()).ok_or("its blobs overlap")?;
        let positions = vector::decode(blob)?;
        if let Some(claimed) =
            property(entry, "cardinality")?.filter(|claimed| u64::try_from(*claimed) != Ok(positions.len()))
        {
            return Err(format!("a blob holds {} positions, but its footer says {claimed}", positions.len()));
        }
        let date = property(entry, "ducklake-snapshot-id")?.map(SnapshotId::new);
        blobs.push(DatedPositions::new(date.or(since), positions));
    }
    Ok(DatedPositions::merge(blobs))
}

/// The data files that a Puffin file has vectors for.
pub(crate) fn referenced_files(bytes: &[u8]) -> Result<Vec<String>, String> {
    let footer: Json =
        serde_json::from_slice(split(bytes)?.1).map_err(|error| format!("its footer is not JSON ({error})"))?;
    let blobs = footer["blobs"].as_array().into_iter().flatten();
    Ok(blobs.filter_map(|blob| Some(blob["properties"]["referenced-data-file"].as_str()?.to_owned())).collect())
}

/// What precedes the footer, and the footer's JSON.
fn split(bytes: &[u8]) -> Result<(&[u8], &[u8]), &'static str> {
    const BROKEN: &str = "it does not end in a Puffin footer";
    let (rest, flags) = bytes.strip_suffix(MAGIC).and_then(<[u8]>::split_last_chunk::<4>).ok_or(BROKEN)?;
    if *flags != [0; 4] {
        return Err("its footer is compressed, or has unknown flags");
    }
    let (rest, length) = rest.split_last_chunk().ok_or(BROKEN)?;
    let (rest, footer) = rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*length) as usize).ok_or(BROKEN)?);
    Ok((rest.strip_suffix(MAGIC).ok_or(BROKEN)?, footer))
}

fn property(blob: &Json, name: &str) -> Result<Option<i64>, String> {
    let Some(value) = blob["properties"].get(name) else { return Ok(None) };
    let number = value.as_str().and_then(|text| text.parse().ok());
    number.map(Some).ok_or_else(|| format!("a blob's {name} is {value}, not a number in a string"))
}
