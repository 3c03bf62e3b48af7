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
//!
//! The blob lies between the last row group and the footer, so readers of the rows never fetch it.

use std::sync::Arc;

use lakecull_core::{Error, Positions, Result, StoredFile};
use lakecull_storage::Storage;
use parquet::file::metadata::KeyValue;
use serde::Deserialize;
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

/// A provenance in the form that files store.
pub(super) struct EncodedProvenance {
    source: String,
    blob: Vec<u8>,
}

impl Provenance {
    pub(super) fn encode(self) -> Result<EncodedProvenance> {
        Ok(EncodedProvenance { source: self.source, blob: vector::encode(&self.removed)? })
    }
}

impl Appendix for EncodedProvenance {
    fn bytes(&self) -> &[u8] {
        &self.blob
    }

    fn footer_entry(&self, location: &str, offset: u64) -> KeyValue {
        let (file, source, length) = (file_name(location), &self.source, self.blob.len());
        let entry = json!({ "version": VERSION, "file": file, "source": source, "offset": offset, "length": length });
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
    source: String,
    offset: i64,
    length: i64,
}

/// The provenance of a Parquet data file. None unless a rewrite of one source wrote it.
pub async fn provenance(storage: &Storage, file: &StoredFile) -> Result<Option<Provenance>> {
    let parquet = ParquetFile::open(storage, file, FooterDetail::ForReading, |file| Ok(Arc::new(file))).await?;
    let Some(entry) = footer_entry(&parquet)? else { return Ok(None) };
    let blob = parquet.range(entry.offset, entry.length);
    let blob = blob.ok_or_else(|| parquet.damaged("its removed positions lie outside it"))?;
    let bytes = FileBytes::fetch(&parquet, vec![blob.clone()]).await?;
    let removed =
        decode(&file.location, move || vector::decode(&bytes.read(blob)?).map_err(|cause| bytes.file.damaged(cause)));
    Ok(Some(Provenance { source: entry.source, removed: removed.await? }))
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
    Ok((entry.file == file_name(&file.location)).then_some(entry))
}

fn file_name(location: &str) -> &str {
    location.rsplit(['/', '\\']).next().unwrap_or(location)
}
