//! DuckDB's encrypted Parquet, as a layer around the ordinary reader and writer.
//!
//! The file starts and ends with `PARE`. Each page header, each page body and the footer is one frame of a [`Cipher`]
//! with the file's key. The footer's offsets and chunk sizes count the frames, and a page header's sizes do not. There
//! are no page indexes or Bloom filters. Unlike Parquet's standard, a frame has no associated data, which is why the
//! `parquet` crate's own encryption cannot serve.

mod cipher;
mod pages;
mod sealer;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use lakecull_core::{Error, Result};
use parquet::file::metadata::ColumnChunkMetaData;

pub use self::cipher::{Cipher, fresh_key};
pub(crate) use self::sealer::{Sealer, seal_file};
use crate::workers::damaged;

pub(crate) const MAGIC: &[u8; 4] = b"PARE";
/// What precedes the footer's frame: Thrift for "AES-GCM, without associated data".
const ALGORITHM: [u8; 5] = [0x1c, 0x1c, 0, 0, 0];

/// The Thrift metadata in an encrypted footer.
pub(crate) fn open_footer(cipher: &Cipher, location: &str, footer: &[u8]) -> Result<Bytes> {
    let frame = footer.strip_prefix(&ALGORITHM).ok_or_else(|| {
        Error::unsupported(format!("{location} is encrypted in another way than DuckDB's; rewrite it with DuckDB"))
    })?;
    let opened = cipher.open(frame.to_vec());
    opened.map(Bytes::from).ok_or_else(|| damaged(location, "the catalog's key does not open its footer"))
}

/// The pages of an encrypted column chunk, and the entry of a file that holds nothing but them.
pub(crate) fn open_chunk(
    cipher: &Cipher,
    location: &str,
    chunk: &ColumnChunkMetaData,
    sealed: Bytes,
) -> Result<(Bytes, ColumnChunkMetaData)> {
    let altered = || damaged(location, format_args!("column {} was altered after encryption", chunk.column_path()));
    let pages = Bytes::from(cipher.open(sealed.into()).ok_or_else(altered)?);
    let entry = pages::entry_of(chunk, &pages).map_err(|error| damaged(location, error))?;
    Ok((pages, entry))
}
