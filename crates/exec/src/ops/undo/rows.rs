//! Chosen rows of one snapshot.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{DataFile, DataFileId, FieldId, InlinedRowKey, Positions, Result, Schema, TableState, Zone};

use crate::ops::engine::Engine;
use crate::read::{FileBatch, Rows};
use crate::rewrite::evolve_batch;

/// Some rows of one snapshot, by where they are stored.
#[derive(Clone)]
pub(super) struct RowSet {
    pub(super) table: Arc<TableState>,
    /// No file is listed twice, or without positions.
    pub(super) files: Vec<(Arc<DataFile>, Positions)>,
    pub(super) inlined: Vec<InlinedRowKey>,
}

impl RowSet {
    pub(super) fn empty(table: &Arc<TableState>) -> Self {
        Self { table: Arc::clone(table), files: Vec::new(), inlined: Vec::new() }
    }

    /// Every physical row of these files.
    pub(super) fn whole_files(table: &Arc<TableState>, files: impl IntoIterator<Item = Arc<DataFile>>) -> Self {
        let mut rows = Self::empty(table);
        for file in files {
            let mut positions = Positions::new();
            positions.insert_range(0..file.record_count);
            rows.add(&file, positions);
        }
        rows
    }

    pub(super) fn add(&mut self, file: &Arc<DataFile>, positions: Positions) {
        if !positions.is_empty() {
            self.files.push((Arc::clone(file), positions));
        }
    }

    pub(super) fn len(&self) -> u64 {
        let in_files = self.files.iter().map(|(_, positions)| positions.len());
        in_files.fold(self.inlined.len() as u64, u64::saturating_add)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.inlined.is_empty()
    }

    /// Streams the rows as they read under `schema`, which may be later than their snapshot's and hold any of its
    /// columns. The files come first, in order, and then the inlined rows.
    pub(super) fn read<'a>(
        &'a self,
        engine: &Engine,
        schema: &'a Schema,
        zone: Zone,
    ) -> BoxStream<'a, Result<RecordBatch>> {
        let (reader, then) = (engine.reader(&self.table), &self.table.schema);
        let columns: Vec<FieldId> = then.column_ids().into_iter().filter(|id| schema.field(*id).is_ok()).collect();
        let from_files = stream::iter(self.files.clone())
            .flat_map(move |(file, positions)| reader.read(file, Rows::At(positions), &columns, false));

        let from_catalog = match self.inlined_batches() {
            Ok(batches) => batches.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
        let batches = from_files.chain(stream::iter(from_catalog));
        batches.map(move |rows| evolve_batch(&rows?.batch, then, schema, zone)).boxed()
    }

    /// The inlined rows and their ids, in the columns that their snapshot was loaded with.
    pub(super) fn inlined_batches(&self) -> Result<Vec<FileBatch>> {
        let wanted: HashSet<&InlinedRowKey> = self.inlined.iter().collect();
        let mut batches = Vec::new();
        for rows in &self.table.inlined {
            let chosen: BooleanArray = rows.keys.iter().map(|key| Some(wanted.contains(key))).collect();
            let ids = rows.keys.iter().filter(|key| wanted.contains(key)).map(|key| key.row.0);
            if chosen.true_count() > 0 {
                let row_ids = Some(Int64Array::from_iter_values(ids));
                batches.push(FileBatch { batch: filter_record_batch(&rows.batch, &chosen)?, row_ids });
            }
        }
        Ok(batches)
    }

    /// Whether all of the rows in files are live at the same positions in another snapshot.
    pub(super) async fn is_live_in(&self, engine: &Engine, table: &Arc<TableState>) -> Result<bool> {
        let (reader, files) = (engine.reader(table), files_by_id(table));
        for (file, positions) in &self.files {
            let Some(file) = files.get(&file.id) else { return Ok(false) };
            if !positions.is_subset(&reader.live(file, &BoundPredicate::always()).await?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(super) fn files_by_id(table: &TableState) -> HashMap<&DataFileId, &Arc<DataFile>> {
    table.files.iter().map(|file| (&file.id, file)).collect()
}

/// The top-level columns of a schema that hold these fields.
pub(super) fn columns_holding(schema: &Schema, fields: &[FieldId]) -> Result<Schema> {
    let mut columns = HashSet::new();
    for id in fields {
        columns.extend(schema.path(*id)?.first().map(|column| column.id));
    }
    Ok(Schema { fields: schema.fields.iter().filter(|column| columns.contains(&column.id)).cloned().collect() })
}
