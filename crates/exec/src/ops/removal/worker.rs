//! One data file's way through scan, decide and write.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lakecull_core::predicate::{BoundPredicate, KeySet, Verdict};
use lakecull_core::{
    DataFile, Decision, DeleteContent, DeleteEncoding, DeleteSource, Error, Matches, Positions, Result, SnapshotId,
    StoredFile, TableState, WriteMode, WrittenDelete, count_without_reading, decide,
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
pub struct DeleteTask {
    pub(super) table: Arc<TableState>,
    pub(super) mode: WriteMode,
    /// Which of the predicate's key sets has its matches counted.
    pub(super) counted_keys: Option<usize>,
    /// The snapshot that delete files are dated for.
    pub(super) expected: Option<SnapshotId>,
    pub(super) dry_run: bool,
    pub(super) max_rows: Option<u64>,
    pub(super) folder: String,
}

impl DeleteTask {
    /// The folder that delete files go to, ending in `/`.
    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// The same task, with delete files going to a folder inside that one.
    #[must_use]
    pub fn in_subfolder(&self, name: &str) -> Self {
        Self { folder: format!("{}{name}/", self.folder), ..self.clone() }
    }

    /// What a file must be scanned for. A predicate can hold millions of keys, so an executor works this out from the
    /// task's own copy instead of receiving one with each file.
    pub fn predicate_for(&self, file: &DataFile) -> BoundPredicate {
        match self.table.selection.predicate.verdict(&file.facts) {
            Verdict::Skip => BoundPredicate::never(),
            Verdict::All => BoundPredicate::always(),
            Verdict::Scan(rest) => rest,
        }
    }
}

/// Finds the matches of data files, decides each one's outcome, and writes their delete files.
#[derive(Debug)]
pub struct DeleteWorker {
    task: DeleteTask,
    uploads: Uploads,
    reader: Reader,
    counted_keys: Option<Arc<KeySet>>,
    rows_so_far: AtomicU64,
}

impl DeleteWorker {
    /// A worker that reads from the guard's storage, and writes under the guard.
    pub fn new(task: DeleteTask, uploads: Uploads) -> Self {
        let key_sets = task.table.selection.predicate.key_sets();
        let counted_keys = task.counted_keys.and_then(|index| key_sets.get(index).copied()).cloned();
        let reader = Reader::new(uploads.storage().clone(), Arc::clone(&task.table));
        Self { task, uploads, reader, counted_keys, rows_so_far: AtomicU64::new(0) }
    }

    /// What it was told.
    pub fn task(&self) -> &DeleteTask {
        &self.task
    }

    /// The guard over the files that it writes.
    pub fn uploads(&self) -> &Uploads {
        &self.uploads
    }

    /// Finds a file's matches, decides its outcome, and writes its delete file under a name that no other call has.
    pub async fn scan(&self, file: &Arc<DataFile>, predicate: BoundPredicate) -> Result<FileOutcome> {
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
            _ => self.write(file, Arc::new(content), self.task.expected).await,
        }
    }

    pub(super) async fn write(
        &self,
        file: &Arc<DataFile>,
        content: Arc<DeleteContent>,
        snapshot: Option<SnapshotId>,
    ) -> Result<DeleteFile> {
        let layout = &self.task.table.layout;
        let encoded = {
            let (encoding, file, content) = (layout.deletes.clone(), Arc::clone(file), Arc::clone(&content));
            compute(move || encode_delete(&encoding, &file.stored.location, &content, snapshot)).await?
        };
        let location = format!("{}{}-delete.{}", self.task.folder, layout.new_file_stem(), encoded.extension);
        let written = Box::new(WrittenDelete {
            stored: StoredFile {
                location: location.clone(),
                size: encoded.bytes.len() as u64,
                footer_size: encoded.footer_size,
            },
            count: encoded.count,
            blob: encoded.blob,
            absorbs: content.absorbs.clone(),
            dates: encoded.dates,
        });
        self.uploads.put(location, encoded.bytes).await?;
        let holds_snapshot_id = written.dates.is_some() && !content.new.is_empty();
        Ok(if holds_snapshot_id { DeleteFile::Dated(written, content) } else { DeleteFile::Written(written) })
    }
}
