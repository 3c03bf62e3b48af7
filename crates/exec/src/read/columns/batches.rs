//! Decoding columns of one row group through the Arrow reader, which handles every type and encoding.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::nullif;
use arrow::datatypes::Fields;
use lakecull_core::value::repeat;
use lakecull_core::{Result, Zone};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::locate::{Stored, schema_of};
use super::{Column, misfit};
use crate::read::file::Source;

const BATCH_ROWS: usize = 8192;
/// Wide rows come in shorter batches.
const BATCH_BYTES: usize = 8 << 20;

/// Some columns of the wanted rows of one row group, a batch at a time.
pub(in crate::read) struct Batches {
    source: Arc<Source>,
    columns: Vec<Arc<Column>>,
    /// None if every column is a constant.
    reader: Option<ParquetRecordBatchReader>,
    remaining: usize,
    zone: Zone,
}

impl Batches {
    pub(in crate::read) fn new(
        source: &Arc<Source>,
        group: usize,
        columns: Vec<Arc<Column>>,
        wanted: &BooleanBuffer,
        zone: Zone,
    ) -> Result<Self> {
        let stored: Vec<&Stored> = columns.iter().filter_map(|column| stored(column)).collect();
        let reader = if stored.is_empty() { None } else { Some(arrow_reader(source, group, &stored, wanted)?) };
        Ok(Self { source: Arc::clone(source), columns, reader, remaining: wanted.count_set_bits(), zone })
    }

    pub(in crate::read) fn is_finished(&self) -> bool {
        self.remaining == 0
    }

    /// The number of rows in the next batch, and one array per column in its type's Arrow form.
    pub(in crate::read) fn next_batch(&mut self) -> Result<Option<(usize, Vec<ArrayRef>)>> {
        if self.is_finished() {
            return Ok(None);
        }
        let miscounted = || self.source.file.damaged("its pages and its footer disagree on the number of rows");
        let batch = self.reader.as_mut().map(|reader| match reader.next() {
            Some(batch) => batch.map_err(|error| self.source.failed(error)),
            None => Err(miscounted()),
        });
        let batch = batch.transpose()?;
        let rows = batch.as_ref().map_or(self.remaining.min(BATCH_ROWS), |batch| batch.num_rows());
        self.remaining = self.remaining.checked_sub(rows).ok_or_else(miscounted)?;

        let mut decoded = batch.iter().flat_map(|batch| batch.columns());
        let arrays = self.columns.iter().map(|column| match &**column {
            Column::Constant(value, ty) => repeat(value, ty, rows),
            Column::Stored(stored) => {
                let converted = extract(stored, decoded.next().ok_or_else(miscounted)?, self.zone);
                converted.map_err(|error| misfit(error, stored.root.name(), &self.source.file.location))
            }
        });
        Ok(Some((rows, arrays.collect::<Result<_>>()?)))
    }
}

fn stored(column: &Column) -> Option<&Stored> {
    match column {
        Column::Stored(stored) => Some(stored),
        Column::Constant(..) => None,
    }
}

/// Takes a field out of its top-level column. It is NULL wherever a struct above it is.
fn extract(stored: &Stored, mut array: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    let mut present: Option<NullBuffer> = None;
    for _ in 0..stored.depth {
        present = NullBuffer::union(present.as_ref(), array.nulls());
        array = array.as_struct().column(0);
    }
    let converted = stored.conversion.apply(array, zone)?;
    Ok(match present {
        Some(present) => nullif(&converted, &BooleanArray::new(!present.inner(), None))?,
        None => converted,
    })
}

/// A reader that sees a file of only these columns, so that no other column's type can trouble it.
fn arrow_reader(
    source: &Arc<Source>,
    group: usize,
    columns: &[&Stored],
    wanted: &BooleanBuffer,
) -> Result<ParquetRecordBatchReader> {
    let leaves: Vec<usize> = columns.iter().flat_map(|column| column.leaves.clone()).collect();
    let bytes =
        leaves.iter().map(|leaf| usize::try_from(source.file.chunk(group, *leaf).uncompressed_size()).unwrap_or(0));
    let row_bytes = bytes.fold(0, usize::saturating_add) / wanted.len().max(1);
    let batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS);
    let pages = leaves.iter().map(|leaf| Ok(Some(Box::new(source.pages(group, *leaf)?) as Box<dyn PageReader>)));
    let chunks = Chunks { source, group, pages: pages.collect::<Result<Vec<_>>>()?.into() };
    let hints: Fields = columns.iter().map(|column| Arc::clone(&column.arrow)).collect();
    let selection = wanted.has_false().then(|| RowSelection::from_boolean_buffer(wanted.clone()));
    schema_of(columns.iter().map(|column| Arc::clone(&column.root)).collect())
        .and_then(|schema| parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), Some(&hints)))
        .and_then(|levels| ParquetRecordBatchReader::try_new_with_row_groups(&levels, &chunks, batch_rows, selection))
        .map_err(|error| source.failed(error))
}

struct Chunks<'a> {
    source: &'a Source,
    group: usize,
    pages: std::cell::RefCell<Vec<Option<Box<dyn PageReader>>>>,
}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.source.file.groups[self.group].rows
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let pages = self.pages.borrow_mut().get_mut(leaf).and_then(Option::take);
        Ok(Box::new(OneChunk(Some(pages.ok_or_else(|| ParquetError::General("a column is missing".into()))?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata().row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.source.file.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
