//! Decoding columns of one row group: flat ones by [`FlatReader`], and all others by the Arrow reader.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::nullif;
use arrow::datatypes::Fields;
use lakecull_core::value::repeat;
use lakecull_core::{Result, Zone};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};

use super::convert::value_bytes;
use super::flat::FlatReader;
use super::locate::{StoredColumn, schema_of};
use super::{Column, misfit};
use crate::bitmap::span_of;
use crate::parquet_file::FileBytes;
use crate::parquet_file::batch_reader::{BATCH_BYTES, BatchReader, ReadLeaf, ReadRequest, decoded_bytes, rows_within};
use crate::workers::{cores, decoding, map_on_cores};

/// Some columns of the wanted rows of one row group, a batch at a time.
pub(crate) struct Batches {
    source: Arc<FileBytes>,
    group: usize,
    columns: Vec<Arc<Column>>,
    /// One for each column that has a reader of its own.
    flat: Vec<Option<FlatReader>>,
    /// The reader of the other stored columns, if there are any.
    general: Option<BatchReader>,
    /// What remains of its last batch.
    at_hand: Option<RecordBatch>,
    batch_bytes: usize,
    /// The length of a batch, unless a reader shortens it.
    batch_rows: usize,
    remaining: usize,
    /// One bit for each of the group's rows that has not been passed.
    wanted: BooleanBuffer,
    keeps_codes: bool,
    zone: Zone,
}

impl Batches {
    /// `wanted` has one bit for each row of the group.
    pub(crate) fn new(
        source: &Arc<FileBytes>,
        group: usize,
        columns: Vec<Arc<Column>>,
        wanted: &BooleanBuffer,
        zone: Zone,
    ) -> Result<Self> {
        Self::within(BATCH_BYTES, source, group, columns, wanted, zone)
    }

    /// The same, in batches that aim for this many bytes at most.
    pub(crate) fn within(
        batch_bytes: usize,
        source: &Arc<FileBytes>,
        group: usize,
        columns: Vec<Arc<Column>>,
        wanted: &BooleanBuffer,
        zone: Zone,
    ) -> Result<Self> {
        let row_bytes = |leaf| decoded_bytes(source.file.chunk(group, leaf), 0) / wanted.len().max(1);
        let all_leaves = columns.iter().flat_map(|column| column.leaves());
        let batch_rows =
            rows_within(batch_bytes, all_leaves.map(row_bytes).fold(constant_bytes(&columns), usize::saturating_add));
        // A column may take twice what its mean leads one to expect, and an equal part of one more batch.
        let spare_bytes = batch_bytes / columns.len().max(1);
        let flat = columns.iter().map(|column| {
            let top_level = column.stored().filter(|stored| stored.depth == 0);
            let Some(leaf) = top_level.and_then(|stored| stored.leaf.as_ref()) else { return Ok(None) };
            let most_bytes = row_bytes(leaf.index).saturating_mul(2 * batch_rows).saturating_add(spare_bytes);
            FlatReader::new(source, group, leaf, wanted, most_bytes)
        });
        let mut batches = Self {
            flat: flat.collect::<Result<_>>()?,
            source: Arc::clone(source),
            group,
            columns,
            general: None,
            at_hand: None,
            batch_bytes,
            batch_rows,
            remaining: wanted.count_set_bits(),
            wanted: wanted.clone(),
            keeps_codes: false,
            zone,
        };
        batches.start_general_reader()?;
        Ok(batches)
    }

    /// Lets a column come as a dictionary array of its type. The entries may include values of unwanted rows.
    pub(crate) fn keeping_codes(self) -> Self {
        Self { keeps_codes: true, ..self }
    }

    /// Decodes the first batch with all cores at once, for a row group that has them to itself.
    pub(crate) async fn started_on_all_cores(mut self) -> Result<Self> {
        let (source, rows) = (Arc::clone(&self.source), self.remaining.min(self.batch_rows));
        let size = |index: &usize| self.columns[*index].leaves().map(|leaf| source.file.chunk(self.group, leaf));
        let mut order: Vec<usize> = (0..self.flat.len()).collect();
        // The largest columns start first, so that no thread is left with one at the end.
        order.sort_by_key(|index| size(index).map(|chunk| -i128::from(chunk.uncompressed_size())).min());
        let readers = order.into_iter().filter_map(|index| Some((index, self.flat[index].take()?))).collect();
        let fill = move |(index, mut reader): (usize, FlatReader)| {
            let filled = decoding(&source.file.location, || reader.fill(rows))?;
            Ok((index, filled.map(|_| reader)))
        };
        let mut is_flat = true;
        for (index, reader) in map_on_cores(readers, cores(), fill).await? {
            is_flat &= reader.is_some();
            self.flat[index] = reader;
        }
        if !is_flat {
            self.start_general_reader()?;
        }
        Ok(self)
    }

    /// Reads every stored column that has no reader of its own, from the next wanted row on.
    fn start_general_reader(&mut self) -> Result<()> {
        let unread = self.columns.iter().zip(&self.flat).filter(|(_, flat)| flat.is_none());
        let stored: Vec<&StoredColumn> = unread.filter_map(|(column, _)| column.stored()).collect();
        if stored.is_empty() {
            return Ok(());
        }
        // The reader sees a file of only these columns, so that no other column's type can trouble it.
        let hints: Fields = stored.iter().map(|column| Arc::clone(&column.arrow)).collect();
        let levels = schema_of(stored.iter().map(|column| Arc::clone(&column.root)).collect())
            .and_then(|schema| parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), Some(&hints)))
            .map_err(|error| self.source.failed(error))?;
        let leaves = stored.iter().flat_map(|column| {
            let added_bytes = column.conversion.constant_bytes();
            column.leaves.clone().map(move |index| Some(ReadLeaf { index, added_bytes }))
        });
        let rows = self.source.file.groups[self.group].rows;
        let mut wanted = BooleanBufferBuilder::new(rows);
        wanted.append_n(rows - self.wanted.len(), false);
        wanted.append_buffer(&self.wanted);
        let request = ReadRequest {
            group: self.group,
            levels,
            leaves: leaves.collect(),
            wanted: wanted.finish(),
            added_bytes: constant_bytes(&self.columns),
            batch_bytes: self.batch_bytes,
        };
        (self.general, self.at_hand) = (Some(BatchReader::new(Arc::clone(&self.source), request)), None);
        Ok(())
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.remaining == 0
    }

    /// The number of rows in the next batch, and one array per column in its type's Arrow form.
    pub(crate) fn next_batch(&mut self) -> Result<Option<(usize, Vec<ArrayRef>)>> {
        if self.is_finished() {
            return Ok(None);
        }
        let rows = self.fill()?;
        self.remaining -= rows;
        let positions = self.pass(rows);
        let general = self.at_hand.take();
        let longer = general.as_ref().filter(|batch| batch.num_rows() > rows);
        self.at_hand = longer.map(|batch| batch.slice(rows, batch.num_rows() - rows));

        let (file, zone) = (&self.source.file, self.zone);
        let mut general = general.iter().flat_map(|batch| batch.columns());
        let mut convert = |stored: &StoredColumn, flat: &mut Option<FlatReader>, may_keep_codes: bool| {
            let is_as_stored =
                || stored.leaf.as_ref().is_some_and(|leaf| leaf.ty.to_arrow().is_ok_and(|ty| ty == leaf.stored));
            let array = match flat {
                Some(flat) if may_keep_codes && is_as_stored() => return flat.take(rows, true),
                Some(flat) => flat.take(rows, false)?,
                None => general.next().ok_or_else(|| file.miscounted())?.slice(0, rows),
            };
            extract(stored, &array, zone).map_err(|error| misfit(error, stored.root.name(), &file.location))
        };
        let arrays = self.columns.iter().zip(&mut self.flat).map(|(column, flat)| match &**column {
            Column::Constant(value, ty) => repeat(value, ty, rows),
            Column::Stored(stored) => convert(stored, flat, self.keeps_codes),
            Column::Lineage(stored, inherited) => {
                let stored = stored.as_deref().map(|stored| convert(stored, flat, false));
                inherited.fill(stored.transpose()?, &positions, &file.location)
            }
        });
        Ok(Some((rows, arrays.collect::<Result<_>>()?)))
    }

    /// Has some of the next rows at hand in every reader, and says how many.
    fn fill(&mut self) -> Result<usize> {
        if let (None, Some(reader)) = (&self.at_hand, &mut self.general) {
            let batch = reader.next().ok_or_else(|| self.source.file.miscounted())?;
            self.at_hand = Some(batch.map_err(|error| self.source.failed(error))?);
        }
        let mut rows = self.at_hand.as_ref().map_or(self.remaining, RecordBatch::num_rows);
        if !(1..=self.remaining).contains(&rows) {
            return Err(self.source.file.miscounted());
        }
        rows = rows.min(self.batch_rows);
        for slot in &mut self.flat {
            match slot.as_mut().map_or(Ok(Some(rows)), |reader| reader.fill(rows))? {
                Some(filled) => rows = filled,
                None => {
                    *slot = None;
                    self.start_general_reader()?;
                    return self.fill();
                }
            }
        }
        Ok(rows)
    }

    /// Passes the next wanted rows. If a lineage column needs them, gives their positions in the file.
    fn pass(&mut self, rows: usize) -> Vec<u64> {
        let next = self.source.file.groups[self.group].positions().end - self.wanted.len() as u64;
        let passed = self.wanted.slice(0, span_of(&self.wanted, rows));
        self.wanted = self.wanted.slice(passed.len(), self.wanted.len() - passed.len());
        let mut positions = Vec::new();
        if self.columns.iter().any(|column| matches!(**column, Column::Lineage(..))) {
            positions.reserve(rows);
            positions.extend(passed.set_indices().map(|offset| next + offset as u64));
        }
        positions
    }
}

/// What the columns that the file lacks add to each row.
fn constant_bytes(columns: &[Arc<Column>]) -> usize {
    let sizes = columns.iter().map(|column| match &**column {
        Column::Constant(value, ty) => value_bytes(value, ty),
        _ => 0,
    });
    sizes.sum()
}

/// Takes a field out of its top-level column. It is NULL wherever a struct above it is.
fn extract(stored: &StoredColumn, mut array: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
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
