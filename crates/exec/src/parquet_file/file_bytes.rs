//! The bytes that decoders read, and the pages in them.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::{Buf, Bytes};
use lakecull_core::{Error, Result};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::ParquetFile;
use super::batch_reader::ChunkPages;
use super::footer::Access;
use super::pages::Pages;
use crate::encryption::open_chunk;

/// A local column chunk up to this size is read at once, and a larger one page by page.
const SMALL_CHUNK: u64 = 128 << 10;
/// How much is read at a time in search of a page header's end.
const HEADER_STEP: u64 = 128;
/// A page up to this size is decompressed even if the footer claims less for its whole column.
const PLAUSIBLE_PAGE: u64 = 16 << 20;

/// Parts of a file, readable without waiting on the network.
#[derive(Debug)]
pub(crate) struct FileBytes {
    pub(crate) file: Arc<ParquetFile>,
    /// By offset.
    fetched: Vec<(u64, Bytes)>,
    /// The Arrow reader keeps only the text of an error, so a failed read waits here with its kind intact.
    failure: Mutex<Option<Error>>,
}

impl FileBytes {
    /// Any part of a file that is not remote.
    pub(crate) fn direct(file: &Arc<ParquetFile>) -> Arc<Self> {
        Arc::new(Self { file: Arc::clone(file), fetched: Vec::new(), failure: Mutex::default() })
    }

    /// At least these ranges, which are fetched now if the file is remote.
    pub(crate) async fn fetch(file: &Arc<ParquetFile>, mut ranges: Vec<Range<u64>>) -> Result<Arc<Self>> {
        ranges.retain(|range| !range.is_empty());
        let (Access::Remote(storage), false) = (&file.access, ranges.is_empty()) else { return Ok(Self::direct(file)) };
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        let parts = storage.read_ranges(&file.location, &ranges).await?;
        let fetched = ranges.iter().map(|range| range.start).zip(parts).collect();
        Ok(Arc::new(Self { file: Arc::clone(file), fetched, failure: Mutex::default() }))
    }

    /// Reads a range. This blocks if the file is local.
    pub(crate) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let found = match &self.file.access {
            Access::Local(local) => return local.read(range),
            Access::Memory(bytes) => part(0, bytes, &range),
            Access::Remote(_) if range.is_empty() => Some(Bytes::new()),
            Access::Remote(_) => {
                let after = self.fetched.partition_point(|(start, _)| *start <= range.start);
                self.fetched[..after].last().and_then(|(start, bytes)| part(*start, bytes, &range))
            }
        };
        found.ok_or_else(|| self.file.damaged(format_args!("it points at bytes {range:?}, outside their column")))
    }

    /// The decompressed pages of one leaf in one row group.
    pub(crate) fn pages(self: &Arc<Self>, group: usize, leaf: usize) -> Result<Pages> {
        let chunk = self.file.chunk(group, leaf);
        let rows = self.file.groups[group].rows;
        let range = self.file.readable_chunk(group, leaf)?;
        let opened;
        let (chunk, range, whole) = match &self.file.cipher {
            Some(cipher) => {
                opened = open_chunk(cipher, &self.file.location, chunk, self.read(range)?)?;
                (&opened.1, 0..opened.0.len() as u64, Some(opened.0.clone()))
            }
            None if range.end - range.start <= SMALL_CHUNK => (chunk, range.clone(), Some(self.read(range)?)),
            None => (chunk, range, None),
        };
        let largest_page = u64::try_from(chunk.uncompressed_size()).unwrap_or(0).max(PLAUSIBLE_PAGE);
        let bytes = Arc::new(SpanReader(Arc::new(ChunkSpan { source: Arc::clone(self), range, whole, largest_page })));
        let pages = if chunk.dictionary_page_offset().is_some_and(|offset| offset <= 0) {
            let repaired = chunk.clone().into_builder().set_dictionary_page_offset(None).build();
            repaired.and_then(|chunk| SerializedPageReader::new(bytes, &chunk, rows, None))
        } else {
            SerializedPageReader::new(bytes, chunk, rows, None)
        };
        Ok(Pages::new(pages.map_err(|error| self.failed(error))?, chunk))
    }

    /// Keeps an error for [`failed`](Self::failed), and returns a stand-in that can pass through a decoder.
    fn remember(&self, error: Error) -> io::Error {
        let text = error.to_string();
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        io::Error::other(text)
    }

    /// The error for a decoder that gave up: the read that failed under it, or else damage.
    pub(crate) fn failed(&self, cause: impl Display) -> Error {
        let failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner).take();
        failure.unwrap_or_else(|| self.file.damaged(cause))
    }
}

fn part(offset: u64, bytes: &Bytes, range: &Range<u64>) -> Option<Bytes> {
    let start = usize::try_from(range.start.checked_sub(offset)?).ok()?;
    let end = usize::try_from(range.end.checked_sub(offset)?).ok()?;
    (start <= end && end <= bytes.len()).then(|| bytes.slice(start..end))
}

impl ChunkPages for Arc<FileBytes> {
    fn metadata(&self) -> &ParquetMetaData {
        &self.file.metadata
    }

    fn pages(&self, group: usize, leaf: usize) -> ParquetResult<Pages> {
        Ok(FileBytes::pages(self, group, leaf).map_err(|error| self.remember(error))?)
    }
}

/// The bytes of one column chunk. Reads outside it fail.
struct ChunkSpan {
    source: Arc<FileBytes>,
    range: Range<u64>,
    whole: Option<Bytes>,
    largest_page: u64,
}

impl ChunkSpan {
    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let outside = || io::Error::other("a page lies outside its column");
        if let Some(whole) = &self.whole {
            return part(self.range.start, whole, &range).ok_or_else(outside);
        }
        if range.start < self.range.start || range.start > range.end || range.end > self.range.end {
            return Err(outside());
        }
        self.source.read(range).map_err(|error| self.source.remember(error))
    }
}

struct SpanReader(Arc<ChunkSpan>);

impl Length for SpanReader {
    fn len(&self) -> u64 {
        self.0.range.end
    }
}

impl ChunkReader for SpanReader {
    type T = HeaderBytes;

    fn get_read(&self, start: u64) -> ParquetResult<HeaderBytes> {
        Ok(HeaderBytes { chunk: Arc::clone(&self.0), start, next: start, ready: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        Ok(self.0.read(start..start.saturating_add(length as u64))?)
    }
}

/// Reads a page header, whose length is not known beforehand.
struct HeaderBytes {
    chunk: Arc<ChunkSpan>,
    start: u64,
    next: u64,
    ready: Bytes,
}

impl io::Read for HeaderBytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() {
            let end = self.next.saturating_add(HEADER_STEP.max(buffer.len() as u64)).min(self.chunk.range.end);
            self.ready = self.chunk.read(self.next..end)?;
            if self.next == self.start && claimed_size(&self.ready).is_some_and(|size| size > self.chunk.largest_page) {
                return Err(io::Error::other("a page claims to be larger than its column"));
            }
            self.next = end;
        }
        let count = self.ready.len().min(buffer.len());
        self.ready.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

/// The uncompressed size in a page header, which the `parquet` crate would allocate unchecked.
///
/// It is the header's second Thrift field, after the page's type.
fn claimed_size(header: &[u8]) -> Option<u64> {
    const NEXT_I32: u8 = 0x15;
    let [NEXT_I32, _, NEXT_I32, varint @ ..] = header else { return None };
    let length = varint.iter().take(5).position(|byte| *byte < 0x80).unwrap_or(4) + 1;
    Some(varint.get(..length)?.iter().rfold(0, |zigzag, byte| zigzag << 7 | u64::from(byte & 0x7f)) / 2)
}
