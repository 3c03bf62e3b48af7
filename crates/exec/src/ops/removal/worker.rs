//! One data file's way through scan, decide and write.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use lakecull_core::predicate::{BoundPredicate, KeySet};
use lakecull_core::{
    DataFile, Decision, DeleteContent, DeleteEncoding, DeleteSource, Error, Matches, Positions, Result, SnapshotId,
    TableState, WriteMode, WrittenDelete, count_without_reading, decide,
};
use lakecull_storage::Uploads;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::key_hits;
use super::outcome::{Action, DeleteFile, FileOutcome, PlannedFile};
use crate::delete_file::encode_delete;
use crate::read::{Found, KeyTally, Reader, may_be_a_rows_fault};
use crate::workers::compute;

/// All that a [`DeleteWorker`] in another process needs to know. It says nothing of the catalog, or of credentials.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct DeleteTask {
    pub(super) table: Arc<TableState>,
    pub(super) mode: WriteMode,
    /// Which of the predicate's key sets has its matches counted.
    pub(super) counted_keys: Option<usize>,
    /// The snapshot that delete files are dated for.
    pub(super) expected: Option<SnapshotId>,
    pub(super) dry_run: bool,
    pub(super) max_rows: Option<u64>,
}

/// Finds the matches of data files, decides each one's outcome, and writes their delete files.
#[derive(Debug)]
pub(in crate::ops) struct DeleteWorker {
    task: DeleteTask,
    uploads: Uploads,
    reader: Reader,
    counted_keys: Option<Arc<KeySet>>,
    rows_so_far: AtomicU64,
    /// It starts as the task's, and moves if the lake takes that id meanwhile.
    date: Mutex<Option<SnapshotId>>,
}

impl DeleteWorker {
    /// A worker that reads from the guard's storage, and writes under the guard.
    pub(super) fn new(task: DeleteTask, uploads: Uploads) -> Self {
        let key_sets = task.table.selection.predicate.key_sets();
        let counted_keys = task.counted_keys.and_then(|index| key_sets.get(index).copied()).cloned();
        let reader = Reader::new(uploads.storage().clone(), Arc::clone(&task.table));
        Self { date: Mutex::new(task.expected), task, uploads, reader, counted_keys, rows_so_far: AtomicU64::new(0) }
    }

    /// The snapshot that the next delete file will be dated for.
    pub(super) fn date(&self) -> Option<SnapshotId> {
        *self.date.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn date_for(&self, snapshot: SnapshotId) {
        *self.date.lock().unwrap_or_else(PoisonError::into_inner) = Some(snapshot);
    }

    /// What it was told.
    pub(super) fn task(&self) -> &DeleteTask {
        &self.task
    }

    /// Finds a file's matches, decides its outcome, and writes its delete file under a name that no other call has.
    pub(super) async fn scan(&self, file: &Arc<DataFile>, predicate: BoundPredicate) -> Result<FileOutcome> {
        let among_live_rows = async || {
            let live = self.reader.live(file, &BoundPredicate::always()).await?;
            let positions = self.reader.matches_among(file, live, &predicate).await?;
            Ok::<_, Error>(Found { positions, ..Found::default() })
        };
        // A test can fail, as a cast does, and that must not count in a row that is already deleted. A query engine's
        // test may also answer differently each time, so it is shown each row only once.
        let Found { positions, keys } = match file.deletes.is_empty() {
            false if predicate.has_opaque() => among_live_rows().await?,
            has_no_deletes => match self.reader.matches(file, predicate.clone(), self.counted_keys.clone()).await {
                Err(error) if !has_no_deletes && may_be_a_rows_fault(&predicate, &error) => among_live_rows().await?,
                found => found?,
            },
        };
        self.conclude(file, Arc::new(Matches::Some(positions)), true, keys).await
    }

    /// The outcome of a file whose matches are known.
    pub(super) async fn decide(
        &self,
        file: &Arc<DataFile>,
        matches: Arc<Matches>,
        scanned: bool,
    ) -> Result<FileOutcome> {
        self.conclude(file, matches, scanned, KeyTally::default()).await
    }

    /// The outcome of a file that an earlier attempt has planned. Its matches still hold, whatever else has changed.
    pub(super) async fn decide_again(&self, file: &Arc<DataFile>, earlier: &PlannedFile) -> Result<FileOutcome> {
        let is_unchanged = earlier.file.deletes == file.deletes && earlier.file.first_row_id == file.first_row_id;
        if is_unchanged && !earlier.outcome.is_withheld() {
            self.will_commit(earlier.outcome.rows);
            return Ok(earlier.outcome.clone());
        }
        self.decide(file, Arc::clone(&earlier.outcome.matches), earlier.outcome.scanned).await
    }

    async fn conclude(
        &self,
        file: &Arc<DataFile>,
        matches: Arc<Matches>,
        scanned: bool,
        tally: KeyTally,
    ) -> Result<FileOutcome> {
        let mut outcome = FileOutcome {
            matches: Arc::clone(&matches),
            scanned,
            rows: 0,
            action: Action::Keep,
            key_hits: RoaringBitmap::new(),
        };
        match (&*matches, count_without_reading(file)) {
            (Matches::Some(positions), _) if positions.is_empty() => return Ok(outcome),
            (Matches::All, Some(0)) => return Ok(outcome),
            // The file goes whole and the catalog knows its live rows, so neither it nor its deletes are read.
            (Matches::All, Some(live)) => {
                self.will_commit(live);
                let key_hits = self.key_hits(file, None, tally).await?;
                return Ok(FileOutcome { rows: live, action: Action::Retire(None), key_hits, ..outcome });
            }
            _ => {}
        }

        let old = self.reader.deletes(file).await?;
        // The rows that an equality delete hides can only be found in the data file.
        outcome.scanned |= old.iter().any(|delete| matches!(delete.entry.source, DeleteSource::Equality { .. }));
        let (decided, mode) = (Arc::clone(file), self.task.mode);
        let decision = compute(move || decide(&decided, &matches, old, mode)).await?;
        let Some(removed) = decision.removed() else { return Ok(outcome) };
        outcome.rows = removed.len();
        outcome.key_hits = self.key_hits(file, Some(removed), tally).await?;
        let will_commit = self.will_commit(outcome.rows);
        outcome.action = match decision {
            Decision::Keep => Action::Keep,
            Decision::Retire { fold: None, .. } => Action::Retire(None),
            Decision::Retire { fold: Some(old), .. } => {
                Action::Retire(Some(self.delete_file(file, old, will_commit).await?))
            }
            Decision::Mask(content) => Action::Mask(self.delete_file(file, content, will_commit).await?),
            Decision::Rewrite { keep, removed } => {
                Action::Rewrite { keep: Arc::new(keep), removed: Arc::new(removed), copies: None }
            }
        };
        Ok(outcome)
    }

    async fn key_hits(
        &self,
        file: &Arc<DataFile>,
        removed: Option<&Positions>,
        tally: KeyTally,
    ) -> Result<RoaringBitmap> {
        let Some(keys) = &self.counted_keys else { return Ok(RoaringBitmap::new()) };
        key_hits::in_file(keys, &self.task.table.schema, &self.reader, file, removed, tally).await
    }

    /// Counts more rows, and says whether the change can still be committed.
    ///
    /// Past the row limit, counting goes on for the message but nothing more is written.
    pub(super) fn will_commit(&self, rows: u64) -> bool {
        let total = self.rows_so_far.fetch_add(rows, Ordering::Relaxed).saturating_add(rows);
        !self.task.dry_run && self.task.max_rows.is_none_or(|limit| total <= limit)
    }

    async fn delete_file(&self, file: &Arc<DataFile>, content: DeleteContent, will_commit: bool) -> Result<DeleteFile> {
        match &self.task.table.layout.deletes {
            DeleteEncoding::Refused(reason) => Err(Error::unsupported(reason.clone())),
            _ if !will_commit => Ok(DeleteFile::Withheld),
            _ => self.write(file, Arc::new(content), self.date()).await,
        }
    }

    pub(super) async fn write(
        &self,
        file: &Arc<DataFile>,
        content: Arc<DeleteContent>,
        snapshot: Option<SnapshotId>,
    ) -> Result<DeleteFile> {
        let layout = &self.task.table.layout;
        let (stem, is_encrypted) = (format!("{}{}", layout.folder, layout.new_file_stem()), layout.is_encrypted);
        let (bytes, written) = {
            let (encoding, file, content) = (layout.deletes.clone(), Arc::clone(file), Arc::clone(&content));
            let encode = move || encode_delete(&encoding, &file.stored.location, &content, snapshot);
            compute(move || encode()?.into_file(&stem, is_encrypted)).await?
        };
        let written = Box::new(WrittenDelete { absorbs: content.absorbs.clone(), ..written });
        self.uploads.put(written.stored.location.clone(), bytes).await?;
        let holds_snapshot_id = written.dates.is_some() && !content.new.is_empty();
        Ok(if holds_snapshot_id { DeleteFile::Dated(written, content) } else { DeleteFile::Written(written) })
    }
}
