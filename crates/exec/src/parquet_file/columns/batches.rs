//! Decoding columns of one row group through the Arrow reader, which handles every type and encoding.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::nullif;
use arrow::datatypes::Fields;
use lakecull_core::value::repeat;
use lakecull_core::{Result, Zone};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};

use super::convert::value_bytes;
use super::locate::{StoredColumn, schema_of};
use super::{Column, misfit};
use crate::parquet_file::FileBytes;
use crate::parquet_file::batch_reader::{BATCH_BYTES, BatchReader, ReadLeaf, ReadRequest, rows_within};

/// Some columns of the wanted rows of one row group, a batch at a time.
pub(crate) struct Batches {
    source: Arc<FileBytes>,
    columns: Vec<Arc<Column>>,
    /// None if no column is stored in the file.
    reader: Option<BatchReader>,
    /// The length of a batch when there is no reader to decide it.
    batch_rows: usize,
    remaining: usize,
    /// The wanted rows from position `next_position` on. Both advance only if a lineage column needs positions.
    wanted: BooleanBuffer,
    next_position: u64,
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
        let constant_bytes = columns.iter().map(|column| match &**column {
            Column::Constant(value, ty) => value_bytes(value, ty),
            _ => 0,
        });
        let added_bytes = constant_bytes.sum();
        let stored: Vec<&StoredColumn> = columns.iter().filter_map(|column| column.stored()).collect();
        let mut reader = None;
        if !stored.is_empty() {
            // The reader sees a file of only these columns, so that no other column's type can trouble it.
            let hints: Fields = stored.iter().map(|column| Arc::clone(&column.arrow)).collect();
            let levels = schema_of(stored.iter().map(|column| Arc::clone(&column.root)).collect())
                .and_then(|schema| parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), Some(&hints)))
                .map_err(|error| source.failed(error))?;
            let leaves = stored.iter().flat_map(|column| {
                let added_bytes = column.conversion.constant_bytes();
                column.leaves.clone().map(move |index| Some(ReadLeaf { index, added_bytes }))
            });
            let (leaves, wanted) = (leaves.collect(), wanted.clone());
            let request = ReadRequest { group, levels, leaves, wanted, added_bytes, batch_bytes };
            reader = Some(BatchReader::new(Arc::clone(source), request));
        }
        Ok(Self {
            source: Arc::clone(source),
            columns,
            reader,
            batch_rows: rows_within(batch_bytes, added_bytes),
            remaining: wanted.count_set_bits(),
            wanted: wanted.clone(),
            next_position: source.file.groups[group].first,
            zone,
        })
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.remaining == 0
    }

    /// The number of rows in the next batch, and one array per column in its type's Arrow form.
    pub(crate) fn next_batch(&mut self) -> Result<Option<(usize, Vec<ArrayRef>)>> {
        if self.is_finished() {
            return Ok(None);
        }
        let source = Arc::clone(&self.source);
        let miscounted = || source.file.damaged("its pages and its footer disagree on the number of rows");
        let batch = match &mut self.reader {
            Some(reader) => Some(reader.next().ok_or_else(miscounted)?.map_err(|error| source.failed(error))?),
            None => None,
        };
        let rows = batch.as_ref().map_or(self.remaining.min(self.batch_rows), |batch| batch.num_rows());
        self.remaining = self.remaining.checked_sub(rows).ok_or_else(miscounted)?;
        let has_lineage = self.columns.iter().any(|column| matches!(**column, Column::Lineage(..)));
        let positions = if has_lineage { self.next_positions(rows) } else { Vec::new() };

        let location = &source.file.location;
        let mut decoded = batch.iter().flat_map(|batch| batch.columns());
        let mut convert = |stored: &StoredColumn| {
            let converted = extract(stored, decoded.next().ok_or_else(miscounted)?, self.zone);
            converted.map_err(|error| misfit(error, stored.root.name(), location))
        };
        let arrays = self.columns.iter().map(|column| match &**column {
            Column::Constant(value, ty) => repeat(value, ty, rows),
            Column::Stored(stored) => convert(stored),
            Column::Lineage(stored, inherited) => {
                inherited.fill(stored.as_deref().map(&mut convert).transpose()?, &positions, location)
            }
        });
        Ok(Some((rows, arrays.collect::<Result<_>>()?)))
    }

    /// The positions in the file of the next wanted rows.
    fn next_positions(&mut self, rows: usize) -> Vec<u64> {
        let mut passed = 0;
        let positions = self.wanted.set_indices().take(rows).map(|offset| {
            passed = offset + 1;
            self.next_position + offset as u64
        });
        let positions = positions.collect();
        self.wanted = self.wanted.slice(passed, self.wanted.len() - passed);
        self.next_position += passed as u64;
        positions
    }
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
