//! Opening a Parquet file: its footer, fetched in one request and checked.

use std::fmt::Display;
use std::ops::Range;

use bytes::Bytes;
use lakecull_core::{Error, FileKey, Result, StoredFile};
use lakecull_storage::{LocalFile, Storage};
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetStatisticsPolicy};

use super::damaged;
use crate::encryption::{self, Cipher};
use crate::workers::decode;

/// The footer's length and the closing magic.
const TRAILER: u64 = 8;
/// The opening magic.
const HEADER: u64 = 4;
/// How much of the end is fetched when the catalog does not know the footer's size.
const GUESSED_TAIL: u64 = 64 << 10;

/// A Parquet file whose footer has been read.
#[derive(Debug)]
pub(crate) struct ParquetFile {
    pub(crate) location: String,
    pub(crate) metadata: ParquetMetaData,
    pub(crate) groups: Vec<GroupRows>,
    pub(super) access: Access,
    pub(crate) size: u64,
    /// What opens its chunks, if it is encrypted.
    pub(super) cipher: Option<Cipher>,
}

/// Where a row group's rows lie in its file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GroupRows {
    pub(crate) first: u64,
    pub(crate) rows: usize,
}

impl GroupRows {
    /// The positions of its rows.
    pub(crate) fn positions(self) -> Range<u64> {
        self.first..self.first + self.rows as u64
    }
}

/// How much of a footer is decoded.
#[derive(Clone, Copy, Debug)]
pub(crate) enum FooterDetail {
    /// What reading rows needs.
    ForReading,
    /// Also the size and encoding statistics, which a copied chunk takes along.
    ForCopying,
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
    pub(crate) async fn open<T: Send + 'static>(
        storage: &Storage,
        stored: &StoredFile,
        detail: FooterDetail,
        then: impl FnOnce(Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (location, size) = (stored.location.clone(), stored.size);
        let (cipher, is_encrypted) = (stored.key.as_ref().map(Cipher::new).transpose()?, stored.key.is_some());
        let hint = stored.footer_size.filter(|size| *size > 0).map_or(GUESSED_TAIL, |size| u64::from(size) + TRAILER);
        let tail = size.saturating_sub(hint)..size;
        if let Some(local) = storage.local_file(&location) {
            return decode(&stored.location, move || {
                let footer = match Footer::find(&location, size, is_encrypted, local.read(tail)?)? {
                    Footer::Here(bytes) => bytes,
                    Footer::At(range) => local.read(range)?,
                };
                then(Self::parse(location, size, footer, cipher, detail, Access::Local(local))?)
            })
            .await;
        }
        let fetch = async |range: Range<u64>| {
            storage.read_ranges(&stored.location, &[range]).await.map(|mut parts| parts.pop().unwrap_or_default())
        };
        let footer = match Footer::find(&location, size, is_encrypted, fetch(tail).await?)? {
            Footer::Here(bytes) => bytes,
            Footer::At(range) => fetch(range).await?,
        };
        let access = Access::Remote(storage.clone());
        decode(&stored.location, move || then(Self::parse(location, size, footer, cipher, detail, access)?)).await
    }

    /// A file that has been fetched whole.
    pub(crate) fn from_bytes(location: &str, key: Option<&FileKey>, bytes: Bytes) -> Result<Self> {
        let (size, cipher) = (bytes.len() as u64, key.map(Cipher::new).transpose()?);
        match Footer::find(location, size, key.is_some(), bytes.clone())? {
            Footer::Here(footer) => {
                Self::parse(location.to_owned(), size, footer, cipher, FooterDetail::ForReading, Access::Memory(bytes))
            }
            Footer::At(_) => Err(damaged(location, "its footer is longer than the file")),
        }
    }

    fn parse(
        location: String,
        size: u64,
        footer: Bytes,
        cipher: Option<Cipher>,
        detail: FooterDetail,
        access: Access,
    ) -> Result<Self> {
        let footer = match &cipher {
            Some(cipher) => encryption::open_footer(cipher, &location, &footer)?,
            None => footer,
        };
        let options = ParquetMetaDataOptions::new();
        let options = match detail {
            FooterDetail::ForReading => options.with_size_stats_policy(ParquetStatisticsPolicy::SkipAll),
            FooterDetail::ForCopying => options.with_encoding_stats_as_mask(false),
        };
        let metadata = super::decode_footer(&footer, Some(&options))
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
            groups.push(GroupRows { first, rows });
            first += rows as u64;
        }
        let claimed = metadata.file_metadata().num_rows();
        // Early versions of parquet-rs left the file's count at 0, and counted only each row group.
        if claimed != 0 && u64::try_from(claimed) != Ok(first) {
            return Err(damaged(&location, format_args!("it claims {claimed} rows, but its row groups hold {first}")));
        }
        Ok(Self { location, metadata, groups, access, size, cipher })
    }

    pub(crate) fn rows(&self) -> u64 {
        self.groups.last().map_or(0, |group| group.first + group.rows as u64)
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.cipher.is_some()
    }

    /// Whether bytes must be fetched before a decoder can have them.
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.access, Access::Remote(_))
    }

    pub(crate) fn chunk(&self, group: usize, leaf: usize) -> &ColumnChunkMetaData {
        self.metadata.row_group(group).column(leaf)
    }

    /// The size of all chunks of a row group.
    pub(crate) fn group_bytes(&self, group: usize) -> u64 {
        let chunks = self.metadata.row_group(group).columns().iter();
        chunks.map(|chunk| chunk.compressed_size().unsigned_abs()).fold(0, u64::saturating_add)
    }

    /// The bytes of one leaf in one row group.
    pub(crate) fn chunk_range(&self, group: usize, leaf: usize) -> Result<Range<u64>> {
        let chunk = self.chunk(group, leaf);
        // Some writers record 0 for a dictionary that is not there.
        let start = chunk.dictionary_page_offset().filter(|offset| *offset > 0).unwrap_or(chunk.data_page_offset());
        self.range(start, chunk.compressed_size())
            .ok_or_else(|| self.damaged(format_args!("column {} lies outside the file", chunk.column_path())))
    }

    /// The same, for a chunk whose codec can be read and whose count of values suits its row group.
    pub(crate) fn readable_chunk(&self, group: usize, leaf: usize) -> Result<Range<u64>> {
        let (chunk, rows) = (self.chunk(group, leaf), self.groups[group].rows);
        if chunk.compression() == Compression::LZO || chunk.file_path().is_some_and(|path| !path.is_empty()) {
            return Err(Error::unsupported(format!(
                "column {} of {} is compressed with LZO or kept in another file, and cannot be read; rewrite the file",
                chunk.column_path(),
                self.location
            )));
        }
        let values = u64::try_from(chunk.num_values()).unwrap_or(0);
        if values < rows as u64 || (chunk.column_descr().max_rep_level() == 0 && values != rows as u64) {
            let path = chunk.column_path();
            return Err(self.damaged(format_args!("column {path} has {values} values for {rows} rows")));
        }
        self.chunk_range(group, leaf)
    }

    /// The bytes of a chunk's Bloom filter, if the footer says where it starts and ends.
    pub(crate) fn bloom_filter_range(&self, group: usize, leaf: usize) -> Option<Range<u64>> {
        let chunk = self.chunk(group, leaf);
        self.index_range(chunk.bloom_filter_offset()?, chunk.bloom_filter_length()?)
    }

    /// The bytes of a Bloom filter or a page index. In an encrypted file, nothing would vouch for them.
    pub(super) fn index_range(&self, offset: i64, length: i32) -> Option<Range<u64>> {
        self.range(offset, length.into()).filter(|_| self.cipher.is_none())
    }

    /// An offset and a length from the footer, if they lie within the file.
    pub(crate) fn range(&self, offset: i64, length: i64) -> Option<Range<u64>> {
        let start = u64::try_from(offset).ok()?;
        let end = start.checked_add(u64::try_from(length).ok()?)?;
        (end <= self.size).then_some(start..end)
    }

    pub(crate) fn damaged(&self, cause: impl Display) -> Error {
        damaged(&self.location, cause)
    }

    pub(crate) fn miscounted(&self) -> Error {
        self.damaged("its pages and its footer disagree on the number of rows")
    }
}

enum Footer {
    Here(Bytes),
    At(Range<u64>),
}

impl Footer {
    /// Finds the footer from the last bytes of a file of `size` bytes.
    fn find(location: &str, size: u64, has_key: bool, tail: Bytes) -> Result<Self> {
        let (body, length) = match (tail.split_last_chunk::<8>(), has_key) {
            (Some((body, [a, b, c, d, b'P', b'A', b'R', b'1'])), false)
            | (Some((body, [a, b, c, d, b'P', b'A', b'R', b'E'])), true) => {
                (body.len(), u32::from_le_bytes([*a, *b, *c, *d]))
            }
            (Some((_, [.., b'P', b'A', b'R', b'E'])), false) => {
                return Err(Error::unsupported(format!("{location} is encrypted, and the catalog has no key for it")));
            }
            (Some((_, [.., b'P', b'A', b'R', b'1'])), true) => {
                return Err(damaged(location, "the catalog has a key for it, but it is not encrypted"));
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
