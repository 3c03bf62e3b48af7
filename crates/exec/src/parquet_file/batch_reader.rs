//! The `parquet` crate's Arrow reader, with batches that are bounded in bytes.

use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::error::ArrowError;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{FieldLevels, ProjectionMask};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;

use super::batch_size::{BatchMeter, longest_stretch, slot_bytes};
use super::pages::Pages;

const BATCH_ROWS: usize = 8192;
/// The size that a batch of wide rows aims for.
pub(super) const BATCH_BYTES: usize = 4 << 20;
/// A batch is abandoned when it exceeds its aim this many times.
const TOLERANCE: usize = 4;
/// After this many shortened batches, the planned length is tried again. The wait doubles with each shortening.
const FIRST_WAIT: usize = 128;

/// Where a reader gets its pages.
pub(super) trait ChunkPages: Send {
    fn metadata(&self) -> &ParquetMetaData;
    fn pages(&self, group: usize, leaf: usize) -> Result<Pages>;
}

/// One leaf that a reader decodes.
#[derive(Clone, Copy)]
pub(super) struct ReadLeaf {
    /// Its index in the file.
    pub(super) index: usize,
    /// What the caller will add to each of its values, such as the default of a struct member that the file lacks.
    pub(super) added_bytes: usize,
}

/// What to decode of a row group.
pub(super) struct ReadRequest {
    pub(super) group: usize,
    pub(super) levels: FieldLevels,
    /// By the leaves of the schema that `levels` was made from; none for a leaf that is left out.
    pub(super) leaves: Vec<Option<ReadLeaf>>,
    /// One bit per row of the group.
    pub(super) wanted: BooleanBuffer,
    /// What the caller will add to each row.
    pub(super) added_bytes: usize,
    pub(super) batch_bytes: usize,
}

/// The rows of one row group in batches of a few megabytes, however small their encoding is. A batch is larger only
/// if a single row or page is.
///
/// The footer gives the first guess at a batch's length. If the pages show that a batch would be too large, decoding
/// starts again at its first row, with shorter batches.
pub struct BatchReader {
    chunks: Box<dyn ChunkPages>,
    request: ReadRequest,
    planned_rows: usize,
    batch_rows: usize,
    decoder: Option<(ParquetRecordBatchReader, BatchMeter)>,
    rows_done: usize,
    /// The batches that `decoder` has given.
    batches_done: usize,
    wait: usize,
}

impl BatchReader {
    /// Reads every row of one row group of a local file. `levels` must have been made with `projection`.
    pub fn of_file<R: ChunkReader + 'static>(
        file: Arc<R>,
        footer: Arc<ParquetMetaData>,
        group: usize,
        levels: FieldLevels,
        projection: &ProjectionMask,
    ) -> Result<Self> {
        let metadata = footer.row_group(group);
        let rows = usize::try_from(i32::try_from(metadata.num_rows())?)?;
        let leaf = |index| projection.leaf_included(index).then_some(ReadLeaf { index, added_bytes: 0 });
        let (leaves, wanted) = ((0..metadata.num_columns()).map(leaf).collect(), BooleanBuffer::new_set(rows));
        let request = ReadRequest { group, levels, leaves, wanted, added_bytes: 0, batch_bytes: BATCH_BYTES };
        Ok(Self::new(PlainFile { file, footer }, request))
    }

    pub(super) fn new(chunks: impl ChunkPages + 'static, request: ReadRequest) -> Self {
        let group = chunks.metadata().row_group(request.group);
        let leaves = request.leaves.iter().flatten();
        let leaf_bytes = leaves.map(|leaf| decoded_bytes(group.column(leaf.index), leaf.added_bytes));
        let row_bytes = leaf_bytes.fold(0, usize::saturating_add) / request.wanted.len().max(1);
        let mut rows = rows_within(request.batch_bytes, row_bytes.saturating_add(request.added_bytes));
        while rows > 1 && rows_decoded(&request.wanted, rows).saturating_mul(row_bytes) > request.batch_bytes {
            rows /= 2;
        }
        Self {
            chunks: Box::new(chunks),
            request,
            planned_rows: rows,
            batch_rows: rows,
            decoder: None,
            rows_done: 0,
            batches_done: 0,
            wait: FIRST_WAIT,
        }
    }

    /// A decoder of the wanted rows that have not been returned yet.
    fn start_decoder(&self) -> Result<(ParquetRecordBatchReader, BatchMeter)> {
        let ReadRequest { levels, wanted, batch_bytes, .. } = &self.request;
        let next = wanted.set_indices().nth(self.rows_done).unwrap_or(wanted.len());
        let mut rest = BooleanBufferBuilder::new(wanted.len());
        rest.append_n(next, false);
        rest.append_buffer(&wanted.slice(next, wanted.len() - next));
        let rest = rest.finish();

        let meter = BatchMeter::new(if self.batch_rows > 1 { batch_bytes * TOLERANCE } else { usize::MAX });
        let chunks = MeteredChunks { reader: self, meter: &meter, rows: rows_decoded(&rest, self.batch_rows) };
        let selection = rest.has_false().then(|| RowSelection::from_boolean_buffer(rest));
        let decoder = ParquetRecordBatchReader::try_new_with_row_groups(levels, &chunks, self.batch_rows, selection)?;
        Ok((decoder, meter))
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>, ArrowError> {
        if self.batch_rows < self.planned_rows && self.batches_done >= self.wait {
            (self.batch_rows, self.decoder) = (self.planned_rows, None);
        }
        loop {
            let (mut decoder, meter) = match self.decoder.take() {
                Some(running) => running,
                None => {
                    self.batches_done = 0;
                    self.start_decoder()?
                }
            };
            meter.start_batch();
            let batch = decoder.next().transpose();
            if let (Err(_), Some(bytes)) = (&batch, meter.excess()) {
                self.batch_rows = (self.batch_rows * self.request.batch_bytes / bytes).max(1);
                self.wait = self.wait.saturating_mul(2);
                continue;
            }
            let batch = batch?;
            self.rows_done += batch.as_ref().map_or(0, RecordBatch::num_rows);
            self.batches_done += 1;
            self.decoder = Some((decoder, meter));
            return Ok(batch);
        }
    }
}

impl Iterator for BatchReader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}

/// The footer's guess at the size of a decoded chunk, if each value grows by `added_bytes`.
pub(super) fn decoded_bytes(chunk: &ColumnChunkMetaData, added_bytes: usize) -> usize {
    let count = |number: i64| usize::try_from(number).unwrap_or(0);
    let slots = count(chunk.num_values()).saturating_mul(slot_bytes(chunk.column_descr()) + added_bytes);
    slots.max(count(chunk.uncompressed_size()))
}

/// The length of a batch of rows of this size.
pub(super) fn rows_within(batch_bytes: usize, row_bytes: usize) -> usize {
    (batch_bytes / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}

/// The most rows that are decoded for a batch of `batch_rows` wanted ones.
///
/// When the runs of a selection average under 32 rows, the Arrow reader decodes the unwanted rows too and filters
/// them out. The test here has a margin of two.
fn rows_decoded(wanted: &BooleanBuffer, batch_rows: usize) -> usize {
    let is_fragmented = wanted.set_slices().nth(1 + wanted.len() / 128).is_some();
    if is_fragmented { longest_stretch(wanted, batch_rows) } else { batch_rows }
}

/// One row group, as the Arrow reader asks for it.
struct MeteredChunks<'a> {
    reader: &'a BatchReader,
    meter: &'a BatchMeter,
    rows: usize,
}

impl RowGroups for MeteredChunks<'_> {
    fn num_rows(&self) -> usize {
        self.reader.request.wanted.len()
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let BatchReader { chunks, request, .. } = self.reader;
        let leaf = request.leaves.get(leaf).copied().flatten();
        let leaf = leaf.ok_or_else(|| ParquetError::General("a column is missing".into()))?;
        let pages = chunks.pages(request.group, leaf.index)?.observed_by(self.meter.leaf(self.rows, leaf.added_bytes));
        Ok(Box::new(OneChunk(Some(Box::new(pages)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata().row_group(self.reader.request.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.reader.chunks.metadata()
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

/// A local file that belongs to no table.
struct PlainFile<R> {
    file: Arc<R>,
    footer: Arc<ParquetMetaData>,
}

impl<R: ChunkReader + 'static> ChunkPages for PlainFile<R> {
    fn metadata(&self) -> &ParquetMetaData {
        &self.footer
    }

    fn pages(&self, group: usize, leaf: usize) -> Result<Pages> {
        let group = self.footer.row_group(group);
        let (chunk, rows) = (group.column(leaf), usize::try_from(group.num_rows())?);
        Ok(Pages::new(SerializedPageReader::new(Arc::clone(&self.file), chunk, rows, None)?, chunk))
    }
}
