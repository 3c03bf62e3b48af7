//! The record, inside a rewritten file, of where it came from. Undo finds the removed rows by it.
//!
//! The footer's key-value metadata has an entry [`KEY`] with a JSON object:
//!
//! | Key | Value |
//! |---|---|
//! | `version` | 1 |
//! | `file` | This file's name. Some tools copy footer entries into the files that they write, where they are void |
//! | `source` | The location of the data file that the rows came from |
//! | `offset`, `length` | Where this file holds the removed positions, as a `deletion-vector-v1` blob |
//! | `formerly` | Only in an erasure's copy: the files that it stands in for, oldest first, each with `source`, `offset` and `length` |
//!
//! The blobs lie between the last row group and the footer, so readers of the rows never fetch them.
//!
//! An erasure's copy keeps the provenance of the file that it stands in for, or lacks one as that did. Files that were
//! rewritten from it earlier still give its old name and positions, which `formerly` translates.

use std::sync::Arc;

use lakecull_core::erasure::close_gaps;
use lakecull_core::file_name;
use lakecull_core::{Error, Positions, Result, StoredFile};
use lakecull_storage::Storage;
use parquet::file::metadata::KeyValue;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::delete_file::vector;
use crate::parquet_file::{FileBytes, FooterDetail, ParquetFile};
use crate::workers::decode;
use crate::write::Appendix;

const KEY: &str = "lakecull.provenance";
const VERSION: u32 = 1;

/// What a rewrite did to make a file. If one source gave several files, each says the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Provenance {
    /// The location of the data file that was rewritten.
    pub source: String,
    /// The positions in that file of the rows that the change removed. Rows deleted earlier are not among them.
    pub removed: Positions,
}

/// All that a file records of where its rows came from.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Origin {
    pub(crate) provenance: Option<Provenance>,
    /// Each name that erasures have taken from it, oldest first, with the positions that were erased then.
    pub(crate) formerly: Vec<Provenance>,
}

/// An origin in the form that files store. Offsets count from the first blob.
pub(crate) struct EncodedOrigin {
    provenance: Option<Blob>,
    formerly: Vec<Blob>,
    bytes: Vec<u8>,
}

#[derive(Deserialize, Serialize)]
struct Blob {
    source: String,
    offset: u64,
    length: u64,
}

impl Provenance {
    pub(super) fn encode(self) -> Result<EncodedOrigin> {
        Origin { provenance: Some(self), formerly: Vec::new() }.encode()
    }
}

impl Origin {
    /// That of a Parquet data file. It is empty unless lakecull has copied the rows from one other file.
    pub(crate) async fn read(storage: &Storage, file: &StoredFile) -> Result<Self> {
        let parquet = ParquetFile::open(storage, file, FooterDetail::ForReading, |file| Ok(Arc::new(file))).await?;
        let Some(FooterEntry { provenance, formerly, .. }) = footer_entry(&parquet)? else {
            return Ok(Self::default());
        };
        let range = |blob: &Blob| {
            let range = parquet.range(blob.offset.cast_signed(), blob.length.cast_signed());
            range.ok_or_else(|| parquet.damaged("its removed positions lie outside it"))
        };
        let ranges = provenance.iter().chain(&formerly).map(range).collect::<Result<Vec<_>>>()?;
        let bytes = FileBytes::fetch(&parquet, ranges).await?;
        decode(&file.location, move || {
            let read = |Blob { source, offset, length }| {
                let removed = vector::decode(&bytes.read(offset..offset + length)?);
                Ok(Provenance { source, removed: removed.map_err(|cause| bytes.file.damaged(cause))? })
            };
            let provenance = provenance.map(read).transpose()?;
            Ok(Self { provenance, formerly: formerly.into_iter().map(read).collect::<Result<_>>()? })
        })
        .await
    }

    pub(crate) fn encode(self) -> Result<EncodedOrigin> {
        let mut bytes = Vec::new();
        let mut append = |Provenance { source, removed }| {
            let (offset, blob) = (bytes.len() as u64, vector::encode(&removed)?);
            bytes.extend_from_slice(&blob);
            Ok(Blob { source, offset, length: blob.len() as u64 })
        };
        let provenance = self.provenance.map(&mut append).transpose()?;
        let formerly = self.formerly.into_iter().map(append).collect::<Result<_>>()?;
        Ok(EncodedOrigin { provenance, formerly, bytes })
    }

    /// Where these rows are now, given their positions when the file had its former name of this index.
    pub(crate) fn renumber(&self, former: usize, positions: Positions) -> Positions {
        self.formerly[former..].iter().fold(positions, |positions, erasure| close_gaps(&positions, &erasure.removed))
    }
}

impl Appendix for EncodedOrigin {
    fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn footer_entry(&self, location: &str, start: u64) -> KeyValue {
        let placed =
            |blob: &Blob| json!(Blob { source: blob.source.clone(), offset: start + blob.offset, length: blob.length });
        let mut entry = self.provenance.as_ref().map_or_else(|| json!({}), placed);
        (entry["version"], entry["file"]) = (json!(VERSION), json!(file_name(location)));
        if !self.formerly.is_empty() {
            entry["formerly"] = self.formerly.iter().map(placed).collect();
        }
        KeyValue::new(KEY.to_owned(), entry.to_string())
    }
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Deserialize)]
struct FooterEntry {
    file: String,
    #[serde(flatten)]
    provenance: Option<Blob>,
    #[serde(default)]
    formerly: Vec<Blob>,
}

/// The provenance of a Parquet data file. None unless a rewrite of one source wrote it.
pub async fn provenance(storage: &Storage, file: &StoredFile) -> Result<Option<Provenance>> {
    Ok(Origin::read(storage, file).await?.provenance)
}

fn footer_entry(file: &ParquetFile) -> Result<Option<FooterEntry>> {
    let mut entries = file.metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let Some(text) = entries.find(|entry| entry.key == KEY).and_then(|entry| entry.value.as_deref()) else {
        return Ok(None);
    };
    let malformed = |error| file.damaged(format_args!("its footer entry {KEY} cannot be read ({error})"));
    let Versioned { version } = serde_json::from_str(text).map_err(malformed)?;
    if version != VERSION {
        return Err(Error::unsupported(format!(
            "{} records its origin in format {version}, and only format {VERSION} is known; upgrade lakecull",
            file.location
        )));
    }
    let entry: FooterEntry = serde_json::from_str(text).map_err(malformed)?;
    if entry.provenance.is_none() && entry.formerly.is_empty() {
        return Err(file.damaged(format_args!("its footer entry {KEY} cannot be read (it names no source)")));
    }
    Ok((entry.file == file_name(&file.location)).then_some(entry))
}
