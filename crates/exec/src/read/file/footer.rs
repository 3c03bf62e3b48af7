//! Opening a Parquet file: its footer, fetched in one request and checked.

use std::fmt::Display;
use std::ops::Range;

use bytes::Bytes;
use lakecull_core::{Error, Result, StoredFile};
use lakecull_storage::{LocalFile, Storage};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};

use super::damaged;
use crate::workers::decode;

/// The footer's length and the closing magic.
const TRAILER: u64 = 8;
/// The opening magic.
const HEADER: u64 = 4;
/// How much of the end is fetched when the catalog does not know the footer's size.
const GUESSED_TAIL: u64 = 64 << 10;

/// A Parquet file whose footer has been read.
#[derive(Debug)]
pub(in crate::read) struct ParquetFile {
    pub(in crate::read) location: String,
    pub(in crate::read) metadata: ParquetMetaData,
    pub(in crate::read) groups: Vec<Group>,
    pub(super) access: Access,
    size: u64,
}

/// Where a row group's rows lie in its file.
#[derive(Clone, Copy, Debug)]
pub(in crate::read) struct Group {
    pub(in crate::read) first: u64,
    pub(in crate::read) rows: usize,
}

#[derive(Debug)]
pub(super) enum Access {
    /// Decoders read what they need, when they need it.
    Local(LocalFile),
    /// Ranges are fetched before decoding starts.
    Remote(Storage),
    Memory(Bytes),
}

impl ParquetFile {
    /// Reads the footer and goes on with `then`, on a decoding thread.
    pub(in crate::read) async fn open<T: Send + 'static>(
        storage: &Storage,
        stored: &StoredFile,
        then: impl FnOnce(Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (location, size) = (stored.location.clone(), stored.size);
        let hint = stored.footer_size.filter(|size| *size > 0).map_or(GUESSED_TAIL, |size| u64::from(size) + TRAILER);
        let tail = size.saturating_sub(hint)..size;
        if let Some(local) = storage.local_file(&location) {
            return decode(&stored.location, move || {
                let footer = match Footer::find(&location, size, local.read(tail)?)? {
                    Footer::Here(bytes) => bytes,
                    Footer::At(range) => local.read(range)?,
                };
                then(Self::parse(location, size, &footer, Access::Local(local))?)
            })
            .await;
        }
        let fetch = async |range: Range<u64>| {
            storage.read_ranges(&stored.location, &[range]).await.map(|mut parts| parts.pop().unwrap_or_default())
        };
        let footer = match Footer::find(&location, size, fetch(tail).await?)? {
            Footer::Here(bytes) => bytes,
            Footer::At(range) => fetch(range).await?,
        };
        let access = Access::Remote(storage.clone());
        decode(&stored.location, move || then(Self::parse(location, size, &footer, access)?)).await
    }

    /// A file that has been fetched whole.
    pub(in crate::read) fn from_bytes(location: &str, bytes: Bytes) -> Result<Self> {
        let size = bytes.len() as u64;
        match Footer::find(location, size, bytes.clone())? {
            Footer::Here(footer) => Self::parse(location.to_owned(), size, &footer, Access::Memory(bytes)),
            Footer::At(_) => Err(damaged(location, "its footer is longer than the file")),
        }
    }

    fn parse(location: String, size: u64, footer: &[u8], access: Access) -> Result<Self> {
        let options = ParquetMetaDataOptions::new().with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let metadata = ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))
            .map_err(|error| damaged(&location, format_args!("its footer cannot be read ({error})")))?;
        let leaves = metadata.file_metadata().schema_descr().num_columns();
        let mut groups = Vec::with_capacity(metadata.num_row_groups());
        let mut first = 0;
        for group in metadata.row_groups() {
            let rows = i32::try_from(group.num_rows()).ok().and_then(|rows| usize::try_from(rows).ok());
            let Some(rows) = rows.filter(|_| group.num_columns() == leaves) else {
                let (rows, columns) = (group.num_rows(), group.num_columns());
                return Err(damaged(&location, format_args!("a row group claims {rows} rows in {columns} columns")));
            };
            groups.push(Group { first, rows });
            first += rows as u64;
        }
        let claimed = metadata.file_metadata().num_rows();
        if u64::try_from(claimed) != Ok(first) {
            return Err(damaged(&location, format_args!("it claims {claimed} rows, but its row groups hold {first}")));
        }
        Ok(Self { location, metadata, groups, access, size })
    }

    pub(in crate::read) fn rows(&self) -> u64 {
        self.groups.last().map_or(0, |group| group.first + group.rows as u64)
    }

    /// Whether bytes must be fetched before a decoder can have them.
    pub(in crate::read) fn is_remote(&self) -> bool {
        matches!(self.access, Access::Remote(_))
    }

    pub(in crate::read) fn chunk(&self, group: usize, leaf: usize) -> &ColumnChunkMetaData {
        self.metadata.row_group(group).column(leaf)
    }

    /// The bytes of one leaf in one row group.
    pub(in crate::read) fn chunk_range(&self, group: usize, leaf: usize) -> Result<Range<u64>> {
        let chunk = self.chunk(group, leaf);
        // Some writers record 0 for a dictionary that is not there.
        let start = chunk.dictionary_page_offset().filter(|offset| *offset > 0).unwrap_or(chunk.data_page_offset());
        self.range(start, chunk.compressed_size())
            .ok_or_else(|| self.damaged(format_args!("column {} lies outside the file", chunk.column_path())))
    }

    /// An offset and a length from the footer, if they lie within the file.
    pub(in crate::read) fn range(&self, offset: i64, length: i64) -> Option<Range<u64>> {
        let start = u64::try_from(offset).ok()?;
        let end = start.checked_add(u64::try_from(length).ok()?)?;
        (end <= self.size).then_some(start..end)
    }

    pub(in crate::read) fn damaged(&self, cause: impl Display) -> Error {
        damaged(&self.location, cause)
    }
}

enum Footer {
    Here(Bytes),
    At(Range<u64>),
}

impl Footer {
    /// Finds the footer from the last bytes of a file of `size` bytes.
    fn find(location: &str, size: u64, tail: Bytes) -> Result<Self> {
        let (body, length) = match tail.split_last_chunk::<8>() {
            Some((body, [a, b, c, d, b'P', b'A', b'R', b'1'])) => (body.len(), u32::from_le_bytes([*a, *b, *c, *d])),
            Some((_, [.., b'P', b'A', b'R', b'E'])) => {
                return Err(Error::unsupported(format!("{location} is encrypted, and encrypted files cannot be read")));
            }
            _ => return Err(damaged(location, format_args!("no Parquet footer ends at byte {size}"))),
        };
        if u64::from(length) + HEADER + TRAILER > size {
            return Err(damaged(location, "its footer is longer than the file"));
        }
        Ok(match body.checked_sub(length as usize) {
            Some(start) => Self::Here(tail.slice(start..body)),
            None => Self::At(size - TRAILER - u64::from(length)..size - TRAILER),
        })
    }
}
