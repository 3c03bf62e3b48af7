//! The rows that one attempt removes, file by file.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{ChangeSet, Error, InlinedRowKey, Result, SnapshotId, add_counts};
use roaring::{MultiOps, RoaringBitmap};

use super::memory::Memory;
use super::outcome::PlannedFile;
use super::runner::FILES_IN_FLIGHT;
use super::worker::DeleteWorker;
use crate::ops::key_list::ListedKeys;
use crate::ops::report::Report;

/// The rows that one attempt removes, with the delete files and copies that were written for them.
pub(in crate::ops) struct Removal {
    /// Every file that was not ruled out, in the catalog's order.
    pub(super) files: Vec<Arc<PlannedFile>>,
    pub(super) files_ruled_out: u64,
    pub(super) inlined: Vec<InlinedRowKey>,
    pub(super) inlined_key_hits: RoaringBitmap,
    pub(super) counted_keys: Option<ListedKeys>,
    /// The table property that would let rows be masked, if files are rewritten only because it is unset.
    pub(super) unset_property: Option<String>,
    pub(super) remembered: Memory,
    pub(super) worker: DeleteWorker,
}

impl Removal {
    pub(in crate::ops) fn takes_file_rows(&self) -> bool {
        self.files.iter().any(|planned| planned.outcome.rows > 0)
    }

    pub(in crate::ops) fn takes_inlined_rows(&self) -> bool {
        !self.inlined.is_empty()
    }

    pub(in crate::ops) fn add_to(&self, changes: &mut ChangeSet) {
        changes.inlined.extend_from_slice(&self.inlined);
        self.files.iter().for_each(|planned| planned.add_to(changes));
    }

    /// The numbers of the counted keys that delete a row.
    pub(in crate::ops) fn matched_keys(&self) -> RoaringBitmap {
        let hits = self.files.iter().map(|planned| &planned.outcome.key_hits).chain([&self.inlined_key_hits]);
        MultiOps::union(hits.collect::<Vec<_>>())
    }

    pub(in crate::ops) fn count_in(&self, report: &mut Report) -> Result<()> {
        report.files_skipped = add_counts(report.files_skipped, self.files_ruled_out)?;
        report.rows_deleted = add_counts(report.rows_deleted, self.inlined.len() as u64)?;
        self.files.iter().try_for_each(|planned| planned.count_in(report))?;
        report.keys = self.counted_keys.as_ref().map(|keys| keys.counts(&self.matched_keys())).or(report.keys);
        if let Some(property) = self.unset_property.as_ref().filter(|_| report.files_rewritten > 0) {
            report.hints.push(format!(
                "files were rewritten because {property} is not set on the table. Setting it to merge-on-read is \
                 faster, but Spark's changelog cannot read the delete files"
            ));
        }
        Ok(())
    }

    /// Writes again each delete file that is dated for another snapshot.
    pub(in crate::ops) async fn redate(&mut self, snapshot: SnapshotId) -> Result<()> {
        let (worker, remembered) = (&self.worker, &self.remembered);
        let mut rewrites = Vec::new();
        for planned in &mut self.files {
            let Some((_, content)) = planned.outcome.dated_for().filter(|(date, _)| *date != snapshot) else {
                continue;
            };
            let content = Arc::clone(content);
            rewrites.push(async move {
                let delete_file = worker.write(&planned.file, content, Some(snapshot)).await?;
                Arc::make_mut(planned).outcome.replace_delete_file(delete_file);
                remembered.insert(planned);
                Ok::<_, Error>(())
            });
        }
        stream::iter(rewrites).buffer_unordered(FILES_IN_FLIGHT).try_collect().await
    }
}
