//! What becomes of one data file.

use std::sync::Arc;

use lakecull_core::{
    DataFile, DeleteContent, FileChange, Matches, Result, SnapshotId, StoredFile, WrittenDelete, add_counts,
};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::Report;

/// What a change does to one data file, given the deletes that it was loaded with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fate {
    /// Deleted rows included, so that they hold whatever happens to the file's deletes.
    pub(super) matches: Arc<Matches>,
    pub(super) scanned: bool,
    /// The live rows that it loses.
    pub(super) rows: u64,
    pub(super) retires: bool,
    pub(super) delete_file: DeleteFile,
    pub(super) key_hits: RoaringBitmap,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum DeleteFile {
    NotNeeded,
    /// It would be written, but nothing is going to be committed.
    Withheld,
    Written(Box<WrittenDelete>),
    /// It embeds the id of the snapshot that is to commit it, so its content is kept for another id.
    Dated(Box<WrittenDelete>, Arc<DeleteContent>),
}

impl Fate {
    /// The delete file that was written for it, if any.
    pub fn delete_file(&self) -> Option<&StoredFile> {
        self.written().map(|written| &written.stored)
    }

    fn written(&self) -> Option<&WrittenDelete> {
        match &self.delete_file {
            DeleteFile::Written(written) | DeleteFile::Dated(written, _) => Some(written),
            DeleteFile::NotNeeded | DeleteFile::Withheld => None,
        }
    }

    /// The content of a delete file that is dated for another snapshot than this.
    pub(super) fn misdated(&self, snapshot: SnapshotId) -> Option<&Arc<DeleteContent>> {
        let DeleteFile::Dated(written, content) = &self.delete_file else { return None };
        written.dates.as_ref().is_some_and(|dates| *dates.end() != snapshot).then_some(content)
    }
}

/// A file whose fate is known.
#[derive(Clone)]
pub(super) struct Settled {
    pub(super) file: Arc<DataFile>,
    pub(super) fate: Fate,
}

impl Settled {
    /// Whether working it out again would cost any I/O.
    pub(super) fn is_worth_keeping(&self) -> bool {
        self.fate.scanned || !self.file.deletes.is_empty() || !self.fate.key_hits.is_empty()
    }

    pub(super) fn change(&self) -> Option<FileChange> {
        let (file, written) = (Arc::clone(&self.file), self.fate.written().cloned());
        if self.fate.retires {
            Some(FileChange::Retire { file, folded: written })
        } else {
            written.map(|with| FileChange::Mask { file, with })
        }
    }

    pub(super) fn count_in(&self, report: &mut Report) -> Result<()> {
        let Fate { scanned, rows, retires, ref delete_file, .. } = self.fate;
        report.rows_deleted = add_counts(report.rows_deleted, rows)?;
        report.files_scanned += u64::from(scanned);
        report.files_skipped += u64::from(!scanned && rows == 0);
        report.files_dropped += u64::from(retires);
        report.files_dropped_unread += u64::from(retires && !scanned);
        report.files_masked += u64::from(!retires && rows > 0);
        report.delete_files_written += u64::from(!matches!(delete_file, DeleteFile::NotNeeded));
        Ok(())
    }
}
