//! What becomes of one data file.

use std::sync::Arc;

use lakecull_core::{
    ChangeSet, DataFile, DeleteContent, FileChange, Matches, NewDataFile, Positions, Result, SnapshotId, WrittenDelete,
    add_counts,
};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::ops::report::Report;
use crate::rewrite::RewriteTask;

/// What a change does to one data file, given the deletes that it was loaded with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::ops) struct FileOutcome {
    /// The matching rows, deleted ones included. A retry can then reuse them although the file's deletes have changed.
    pub(super) matches: Arc<Matches>,
    pub(super) scanned: bool,
    /// The live rows that it loses.
    pub(super) rows: u64,
    pub(super) action: Action,
    /// The numbers of the counted keys that those rows hold.
    pub(super) key_hits: RoaringBitmap,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Action {
    /// No live row matches.
    Keep,
    /// No live row remains. There is a delete file only if the old positions had to be folded into one.
    Retire(Option<DeleteFile>),
    /// A delete file hides the rows.
    Mask(DeleteFile),
    /// Copies replace the file. They are written after the scans, once the row limit is known to hold.
    Rewrite { keep: Arc<Positions>, removed: Arc<Positions>, copies: Option<Vec<NewDataFile>> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum DeleteFile {
    /// It would be written, but this is a dry run or the row limit has been passed.
    Withheld,
    Written(Box<WrittenDelete>),
    /// It holds the id of the snapshot that is to commit it, so its content is kept in case that id changes.
    Dated(Box<WrittenDelete>, Arc<DeleteContent>),
}

impl FileOutcome {
    pub(super) fn is_withheld(&self) -> bool {
        matches!(self.planned_delete_file(), Some(DeleteFile::Withheld))
    }

    /// The snapshot whose id its delete file holds, and the content of that file.
    pub(super) fn dated_for(&self) -> Option<(SnapshotId, &Arc<DeleteContent>)> {
        let DeleteFile::Dated(written, content) = self.planned_delete_file()? else { return None };
        Some((*written.dates.as_ref()?.end(), content))
    }

    pub(super) fn replace_delete_file(&mut self, new: DeleteFile) {
        if let Action::Retire(Some(old)) | Action::Mask(old) = &mut self.action {
            *old = new;
        }
    }

    fn planned_delete_file(&self) -> Option<&DeleteFile> {
        match &self.action {
            Action::Retire(folded) => folded.as_ref(),
            Action::Mask(delete_file) => Some(delete_file),
            Action::Keep | Action::Rewrite { .. } => None,
        }
    }

    fn written(&self) -> Option<&WrittenDelete> {
        match self.planned_delete_file()? {
            DeleteFile::Written(written) | DeleteFile::Dated(written, _) => Some(written),
            DeleteFile::Withheld => None,
        }
    }
}

/// A data file with its outcome.
#[derive(Clone)]
pub(super) struct PlannedFile {
    pub(super) file: Arc<DataFile>,
    pub(super) outcome: FileOutcome,
}

impl PlannedFile {
    /// Whether working it out again would read anything.
    pub(super) fn took_io(&self) -> bool {
        self.outcome.scanned || !self.file.deletes.is_empty() || !self.outcome.key_hits.is_empty()
    }

    pub(super) fn awaits_rewrite(&self) -> bool {
        matches!(self.outcome.action, Action::Rewrite { copies: None, .. })
    }

    /// The rewrite that it still needs.
    pub(super) fn pending_rewrite(&self) -> Option<RewriteTask> {
        let Action::Rewrite { keep, removed, copies: None } = &self.outcome.action else { return None };
        let (keep, removed) = (Positions::clone(keep), Positions::clone(removed));
        Some(RewriteTask { source: Arc::clone(&self.file), keep, removed })
    }

    pub(super) fn with_copies(&self, written: Vec<NewDataFile>) -> Self {
        let mut planned = self.clone();
        if let Action::Rewrite { copies, .. } = &mut planned.outcome.action {
            *copies = Some(written);
        }
        planned
    }

    /// A file whose delete file or copies were withheld adds nothing. The loop never commits such a plan.
    pub(super) fn add_to(&self, changes: &mut ChangeSet) {
        let (file, written) = (Arc::clone(&self.file), self.outcome.written().cloned());
        match &self.outcome.action {
            Action::Keep | Action::Rewrite { copies: None, .. } => {}
            Action::Retire(_) => changes.files.push(FileChange::Retire { file, folded: written }),
            Action::Mask(_) => changes.files.extend(written.map(|with| FileChange::Mask { file, with })),
            Action::Rewrite { copies: Some(copies), .. } => {
                changes.files.push(FileChange::Rewrite { file });
                changes.added.extend_from_slice(copies);
            }
        }
    }

    pub(super) fn count_in(&self, report: &mut Report) -> Result<()> {
        let FileOutcome { scanned, rows, ref action, .. } = self.outcome;
        report.rows_deleted = add_counts(report.rows_deleted, rows)?;
        report.files_scanned += u64::from(scanned);
        report.delete_files_written += u64::from(self.outcome.planned_delete_file().is_some());
        match action {
            Action::Keep => report.files_skipped += u64::from(!scanned),
            Action::Retire(_) => {
                report.files_dropped += 1;
                report.files_dropped_unread += u64::from(!scanned);
            }
            Action::Mask(_) => report.files_masked += 1,
            Action::Rewrite { copies, .. } => {
                report.files_rewritten += 1;
                report.data_files_written += copies.as_ref().map_or(1, Vec::len) as u64;
            }
        }
        Ok(())
    }
}
