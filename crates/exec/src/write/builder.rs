//! Puts one data file together from column chunks, which are either newly encoded or copied from another file.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use lakecull_core::{Error, NewDataFile, Result, Value, WrittenColumn};
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::EnabledStatistics;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::writer::SerializedFileWriter;

use super::path::new_location;
use super::schema::leaves;
use super::stats::merge;
use super::{WriterConfig, encoding_failed};
use crate::encryption::Sealer;
use crate::parquet_file::footer_size;

/// Parquet numbers row groups with 16 signed bits.
const MOST_ROW_GROUPS: usize = 32_000;

/// One leaf of one row group.
pub(crate) struct Chunk {
    pub(crate) data: ChunkData,
    pub(crate) statistics: WrittenColumn,
}

pub(crate) enum ChunkData {
    Encoded(ArrowColumnChunk),
    /// The pages of a flat column, at the offsets that this gives.
    Built(Bytes, ColumnCloseResult),
    /// The pages are still in another file, at the offsets that this gives.
    Copied(ColumnCloseResult),
}

/// Bytes that go after the last row group, and a footer entry that points at them.
pub(crate) trait Appendix: Send + Sync {
    fn bytes(&self) -> &[u8];

    /// The entry for the file at `location`, in which the bytes start at `offset`.
    fn footer_entry(&self, location: &str, offset: u64) -> KeyValue;
}

#[derive(Clone, Default)]
pub(crate) struct FileOptions {
    pub(crate) appendix: Option<Arc<dyn Appendix>>,
    /// A file has a page index for every chunk or for none, so this must be set if any copied chunk lacks one.
    pub(crate) omit_page_index: bool,
}

/// The next part of a file.
pub(crate) enum Segment {
    Bytes(Bytes),
    /// These bytes of the file that chunks are copied from.
    Copy(Range<u64>),
}

/// A data file that is being written. It does no I/O: its owner takes the [`Segment`]s and stores them in order.
pub(crate) struct FileBuilder {
    writer: SerializedFileWriter<Output>,
    file: NewDataFile,
    options: FileOptions,
    /// The leaves that the catalog keeps statistics for, which those of lineage columns follow.
    table_leaves: usize,
    target_size: u64,
    /// In an encrypted lake, what `writer` writes goes no further than this.
    sealer: Option<Sealer>,
}

impl FileBuilder {
    pub(crate) fn new(config: &WriterConfig, options: FileOptions, partition: &[Value]) -> Result<Self> {
        let mut file = config.unwritten_file(partition.to_vec(), 0);
        file.stored.location = new_location(config, partition)?;
        let properties = config.properties.clone().set_offset_index_disabled(options.omit_page_index);
        // `build` turns the offset index back on if pages have statistics.
        let properties = match options.omit_page_index {
            true => properties.set_statistics_enabled(EnabledStatistics::Chunk),
            false => properties,
        };
        let writer =
            SerializedFileWriter::new(Output::default(), config.parquet.root_schema_ptr(), properties.build().into());
        let table_leaves = config.table.fields.iter().map(|field| leaves(field).len()).sum();
        let target_size = config.layout.target_file_size;
        let sealer =
            config.layout.is_encrypted.then(|| Sealer::new(config.parquet.root_schema_ptr(), &mut file.stored));
        let sealer = sealer.transpose()?;
        Ok(Self { writer: writer.map_err(encoding_failed)?, file, options, table_leaves, target_size, sealer })
    }

    pub(crate) fn location(&self) -> &str {
        &self.file.stored.location
    }

    /// Whether it should be finished rather than given another row group.
    pub(crate) fn is_full(&self) -> bool {
        self.writer.bytes_written() as u64 >= self.target_size
            || self.writer.flushed_row_groups().len() >= MOST_ROW_GROUPS
    }

    /// Appends a row group, given as one chunk per leaf.
    pub(crate) fn append(&mut self, chunks: Vec<Chunk>) -> Result<()> {
        let (data, mut statistics): (Vec<_>, Vec<_>) =
            chunks.into_iter().map(|chunk| (chunk.data, chunk.statistics)).unzip();
        statistics.truncate(self.table_leaves);
        // The two leaves of a variant have one entry.
        statistics.dedup_by(|second, first| {
            let is_same = second.field == first.field;
            first.size += if is_same { second.size } else { 0 };
            is_same
        });
        if self.file.columns.is_empty() {
            self.file.columns = statistics;
        } else {
            self.file.columns.iter_mut().zip(statistics).try_for_each(|(total, part)| merge(total, part))?;
        }
        self.write_row_group(data).map_err(encoding_failed)?;
        let Some(sealer) = &mut self.sealer else { return Ok(()) };
        self.writer.flush().map_err(|error| encoding_failed(error.into()))?;
        match (self.writer.inner_mut().take_segments().as_slice(), &self.options.appendix) {
            ([Segment::Bytes(plain)], None) => sealer.push(plain, self.writer.flushed_row_groups()),
            _ => Err(Error::unsupported("an encrypted file can hold neither copied chunks nor an appendix")),
        }
    }

    fn write_row_group(&mut self, mut chunks: Vec<ChunkData>) -> Result<(), ParquetError> {
        let (mut offset, mut encoded_bytes) = (self.writer.bytes_written() as u64, 0);
        for chunk in &mut chunks {
            let closed = match chunk {
                ChunkData::Encoded(chunk) => {
                    encoded_bytes += chunk.close().bytes_written;
                    chunk.close_mut()
                }
                ChunkData::Built(_, closed) => {
                    encoded_bytes += closed.bytes_written;
                    closed
                }
                ChunkData::Copied(closed) => {
                    let (start, length) = closed.metadata.byte_range();
                    self.writer.inner_mut().gaps.push_back(Gap { offset, source: start..start + length });
                    closed
                }
            };
            offset += u64::try_from(closed.metadata.compressed_size())?;
            if self.options.omit_page_index {
                (closed.column_index, closed.offset_index) = (None, None);
            }
        }
        // Room for a footer too, so that finishing seldom copies the buffer.
        self.writer.inner_mut().bytes.reserve(usize::try_from(encoded_bytes)? + chunks.len() * 1024);

        let mut group = self.writer.next_row_group()?;
        for chunk in chunks {
            match chunk {
                ChunkData::Encoded(chunk) => chunk.append_to_row_group(&mut group)?,
                ChunkData::Built(pages, closed) => group.append_column(&pages, closed)?,
                ChunkData::Copied(closed) => group.append_column(&Filler, closed)?,
            }
        }
        self.file.record_count += u64::try_from(group.close()?.num_rows())?;
        Ok(())
    }

    /// What has been appended since the last call.
    pub(crate) fn take_segments(&mut self) -> Result<Vec<Segment>> {
        if let Some(sealer) = &mut self.sealer {
            return Ok(vec![Segment::Bytes(sealer.take()?.into())]);
        }
        self.writer.flush().map_err(|error| encoding_failed(error.into()))?;
        Ok(self.writer.inner_mut().take_segments())
    }

    /// The rest of the file, and its catalog entry.
    pub(crate) fn finish(mut self) -> Result<(Vec<Segment>, NewDataFile)> {
        if let Some(sealer) = self.sealer {
            return Ok((vec![Segment::Bytes(sealer.finish(&mut self.file.stored)?)], self.file));
        }
        if let Some(appendix) = &self.options.appendix {
            let entry = appendix.footer_entry(self.location(), self.writer.bytes_written() as u64);
            self.writer.write_all(appendix.bytes()).map_err(|error| encoding_failed(error.into()))?;
            self.writer.append_key_value_metadata(entry);
        }
        self.writer.finish().map_err(encoding_failed)?;
        self.file.stored.size = self.writer.bytes_written() as u64;
        self.file.stored.footer_size = footer_size(&self.writer.inner().bytes);
        Ok((self.take_segments()?, self.file))
    }
}

/// Collects what the Parquet writer writes, except in the gaps that copied chunks will fill.
///
/// The writer works out the footer's offsets from the bytes that pass through it. For a copied chunk it is given
/// [`Filler`] of the same length, which is dropped here, so that no chunk has to be in memory whole.
#[derive(Default)]
struct Output {
    /// The offset in the file of the next byte.
    offset: u64,
    /// The gaps that have not been passed yet.
    gaps: VecDeque<Gap>,
    bytes: Vec<u8>,
    /// For each gap that has been passed, where it belongs in `bytes`, and what fills it.
    copies: Vec<(usize, Range<u64>)>,
}

struct Gap {
    offset: u64,
    source: Range<u64>,
}

impl Output {
    /// Chunks that were neighbours in their source become one segment.
    fn take_segments(&mut self) -> Vec<Segment> {
        let bytes = Bytes::from(std::mem::take(&mut self.bytes));
        let (mut segments, mut taken) = (Vec::new(), 0);
        for (at, source) in self.copies.drain(..) {
            if at > taken {
                segments.push(Segment::Bytes(bytes.slice(taken..at)));
                taken = at;
            }
            match segments.last_mut() {
                Some(Segment::Copy(before)) if before.end == source.start => before.end = source.end,
                _ => segments.push(Segment::Copy(source)),
            }
        }
        if taken < bytes.len() {
            segments.push(Segment::Bytes(bytes.slice(taken..)));
        }
        segments
    }
}

impl Write for Output {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let up_to = |end: u64| usize::try_from(end - self.offset).map_or(buffer.len(), |room| room.min(buffer.len()));
        let count = match self.gaps.front() {
            Some(gap) if gap.offset <= self.offset => {
                let end = gap.offset + (gap.source.end - gap.source.start);
                let count = up_to(end);
                if self.offset + count as u64 == end {
                    self.copies.push((self.bytes.len(), gap.source.clone()));
                    self.gaps.pop_front();
                }
                count
            }
            next => {
                let count = next.map_or(buffer.len(), |gap| up_to(gap.offset));
                self.bytes.extend_from_slice(&buffer[..count]);
                count
            }
        };
        self.offset += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A file of endless zeros.
struct Filler;

impl Length for Filler {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for Filler {
    type T = io::Repeat;

    fn get_read(&self, _start: u64) -> Result<io::Repeat, ParquetError> {
        Ok(io::repeat(0))
    }

    fn get_bytes(&self, _start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(vec![0; length].into())
    }
}
