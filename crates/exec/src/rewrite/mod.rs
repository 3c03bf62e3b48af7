//! Copies rows from existing data files into new ones.

mod evolve;

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use lakecull_core::{DataFile, FieldId, Lineage, NewDataFile, Positions, Result, TableState, Zone};
use lakecull_storage::Uploads;
use serde::{Deserialize, Serialize};

use self::evolve::evolve_batch;
use crate::read::{FileBatch, Reader, Rows};
use crate::write::write_rows;

/// One data file to be replaced by a copy of some of its rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RewriteTask {
    pub(crate) source: Arc<DataFile>,
    /// The rows to copy.
    pub(crate) keep: Positions,
    /// The live rows that this change leaves out. The rest of the file had been deleted before.
    pub(crate) removed: Positions,
}

/// Writes rows of one snapshot to new files for another, or for the same.
pub(crate) struct Rewriter {
    reader: Reader,
    target: Arc<TableState>,
    zone: Zone,
    uploads: Option<Uploads>,
}

impl Rewriter {
    /// Reads with `reader`, and writes in the schema and layout of `target`. Without `uploads` it only counts.
    pub(crate) fn new(reader: Reader, target: Arc<TableState>, zone: Zone, uploads: Option<Uploads>) -> Self {
        Self { reader, target, zone, uploads }
    }

    /// The files that replace the task's source.
    pub(crate) async fn rewrite(&self, task: RewriteTask) -> Result<Vec<NewDataFile>> {
        self.gather(vec![(task.source, task.keep)], Vec::new()).await
    }

    /// Writes some rows of many files, and rows from the catalog, to as few files as the layout allows.
    pub(crate) async fn gather(
        &self,
        from_files: Vec<(Arc<DataFile>, Positions)>,
        from_catalog: Vec<FileBatch>,
    ) -> Result<Vec<NewDataFile>> {
        let (then, now) = (&self.reader.table().schema, &self.target.schema);
        let columns: Vec<FieldId> = then.column_ids().into_iter().filter(|id| now.field(*id).is_ok()).collect();
        let keeps_ids = self.target.layout.lineage != Lineage::Fresh;
        let read = |(file, rows)| self.reader.read(file, Rows::At(rows), &columns, keeps_ids);
        let rows = stream::iter(from_files.into_iter().map(read).collect::<Vec<BoxStream<'static, _>>>()).flatten();
        let rows = rows.chain(stream::iter(from_catalog).map(Ok)).map(|rows| {
            let FileBatch { batch, row_ids } = rows?;
            Ok(FileBatch { batch: evolve_batch(&batch, then, now, self.zone)?, row_ids })
        });
        write_rows(&self.target, self.zone, self.uploads.as_ref(), rows.boxed()).await
    }
}
