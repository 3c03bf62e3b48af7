//! The part of a plan that takes rows out of a table.
//!
//! Statistics skip a file, or show that all of its rows match. The other files are scanned, here or on a cluster. A file
//! that loses rows is then dropped, masked by a delete file, or rewritten without them.

pub(super) mod key_hits;
mod memory;
mod outcome;
mod planned;
mod runner;
mod taken;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::{BoundPredicate, Columns, KeySet, Verdict};
use lakecull_core::{
    DataFile, DataFileId, DeleteEncoding, Error, ErrorKind, InlinedRowKey, Matches, ModeSetting, Operation, Result,
    TableState, WriteMode,
};
use roaring::RoaringBitmap;

use self::memory::Memory;
use self::outcome::PlannedFile;
pub(super) use self::planned::Removal;
pub(super) use self::runner::{FILES_IN_FLIGHT, RewriteWork, ScanWork};
use self::worker::{DeleteTask, DeleteWorker};
use super::attempt::Attempt;
use super::context::ChangeContext;
use super::key_list::ListedKeys;
use super::progress::Stage;
use super::work::{Runner, run_on, source_rows};
use crate::write::confirm_writable;

/// A claim may block every other writer, so it is given up before more rows than this are scanned.
pub(super) const MAX_ROWS_SCANNED_UNDER_CLAIM: u64 = 50_000_000;

/// Rows of one snapshot, by where they are.
#[derive(Debug, Default)]
pub struct FoundRows {
    /// Those in data files.
    pub files: HashMap<DataFileId, Arc<Matches>>,
    /// Those in the catalog.
    pub inlined: Vec<InlinedRowKey>,
    /// Whether `files` were read to find them, for the report.
    pub scanned: bool,
}

/// Why rows could not be removed.
pub(super) enum RemovalError {
    /// A data or delete file is not in storage. After another writer's compaction and cleanup, that is no fault.
    FileMissing(Error),
    Failed(Error),
}

impl From<Error> for RemovalError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Plans the removal of rows for each attempt of one change, and redoes only what a conflict has made stale.
pub(super) struct RowRemover {
    /// Whether the table's mode for merges applies, rather than its mode for deletes.
    is_upsert: bool,
    counted_keys: Option<ListedKeys>,
    /// The table and the mode that `remembered` was worked out for.
    basis: Option<(Arc<TableState>, WriteMode)>,
    remembered: Memory,
    /// The file that the last attempt could not find.
    missing: Option<(Arc<DataFile>, String)>,
}

/// How a file's matches are found.
enum MatchSource {
    Known {
        matches: Arc<Matches>,
        scanned: bool,
    },
    Remembered(Arc<PlannedFile>),
    /// By scanning for the part of the predicate that statistics leave open.
    Scan(BoundPredicate),
}

impl RowRemover {
    pub(super) fn for_delete() -> Self {
        Self { is_upsert: false, counted_keys: None, basis: None, remembered: Memory::default(), missing: None }
    }

    pub(super) fn for_upsert() -> Self {
        Self { is_upsert: true, ..Self::for_delete() }
    }

    /// Has the report say how many of these keys, which are part of the selection, delete no row.
    pub(super) fn count_matches_of(&mut self, keys: ListedKeys) {
        self.counted_keys = Some(keys);
    }

    /// For a caller whose next attempt removes other rows.
    pub(super) fn forget_matches(&mut self) {
        self.remembered.clear();
    }

    /// Removes the rows that the predicate of the table's selection picks.
    pub(super) async fn remove_selected(
        &mut self,
        attempt: &mut Attempt<'_>,
        table: &Arc<TableState>,
    ) -> Result<Removal, RemovalError> {
        // A subquery on this table has run again, so the same condition may now match other rows.
        if attempt.context.subqueries.whole_table().is_some() {
            self.forget_matches();
        }
        let mode = self.start(attempt.context, table)?;
        let mut searches = Vec::new();
        for file in &table.files {
            let search = match (table.selection.predicate.verdict(&file.facts), self.remembered.get(&file.id)) {
                (Verdict::Skip, _) => continue,
                (_, Some(earlier)) => MatchSource::Remembered(earlier),
                (Verdict::All, None) => MatchSource::Known { matches: Arc::new(Matches::All), scanned: false },
                (Verdict::Scan(rest), None) => MatchSource::Scan(rest),
            };
            searches.push((file, search));
        }
        let inlined = self.selected_inlined_rows(table)?;
        self.remove(attempt, table, mode, searches, inlined).await
    }

    /// Removes rows whose positions in this snapshot are known.
    pub(super) async fn remove_found(
        &mut self,
        attempt: &mut Attempt<'_>,
        table: &Arc<TableState>,
        found: &FoundRows,
    ) -> Result<Removal, RemovalError> {
        let mode = self.start(attempt.context, table)?;
        let mut searches = Vec::new();
        for file in &table.files {
            if let Some(matches) = found.files.get(&file.id) {
                searches.push((file, MatchSource::Known { matches: Arc::clone(matches), scanned: found.scanned }));
            }
        }
        self.remove(attempt, table, mode, searches, (found.inlined.clone(), RoaringBitmap::new())).await
    }

    /// Chooses the mode, and drops what is remembered unless it holds for this state.
    fn start(&mut self, context: &ChangeContext, table: &Arc<TableState>) -> Result<ModeSetting> {
        if let Some((lost, cause)) = self.missing.take()
            && table.files.iter().any(|file| file.id == lost.id && file.deletes == lost.deletes)
        {
            return Err(Error::corrupt(format!(
                "{cause}; the table still needs it, so restore it or repair the table"
            )));
        }
        let setting = match (&table.layout.modes, context.options.mode) {
            (None, Some(WriteMode::CopyOnWrite)) => {
                return Err(Error::unsupported(format!(
                    "{} is in a DuckLake, whose change feed would show copied rows as changed; leave out `Change::mode`",
                    table.name
                )));
            }
            (None, _) => ModeSetting::from(WriteMode::MergeOnRead),
            (Some(_), Some(mode)) => ModeSetting::from(mode),
            (Some(modes), None) if context.operation == Operation::Update => modes.update.clone(),
            (Some(modes), None) if self.is_upsert => modes.merge.clone(),
            (Some(modes), None) => modes.delete.clone(),
        };
        let still_holds = self.basis.as_ref().is_some_and(|(basis, mode)| {
            let (then, now) = (&basis.layout, &table.layout);
            (&basis.id, &basis.schema, *mode) == (&table.id, &table.schema, setting.mode)
                && (&then.deletes, &then.partitioning, then.lineage) == (&now.deletes, &now.partitioning, now.lineage)
        });
        if !still_holds {
            self.remembered.clear();
        }
        self.basis = Some((Arc::clone(table), setting.mode));
        Ok(setting)
    }

    #[tracing::instrument(name = "plan", skip_all, fields(files = searches.len()))]
    async fn remove(
        &mut self,
        attempt: &mut Attempt<'_>,
        table: &Arc<TableState>,
        setting: ModeSetting,
        searches: Vec<(&Arc<DataFile>, MatchSource)>,
        (inlined, inlined_key_hits): (Vec<InlinedRowKey>, RoaringBitmap),
    ) -> Result<Removal, RemovalError> {
        let context = attempt.context;
        let to_scan = searches.iter().filter(|(_, search)| matches!(search, MatchSource::Scan(_)));
        if to_scan.fold(0, |rows, (file, _)| file.record_count.saturating_add(rows)) > MAX_ROWS_SCANNED_UNDER_CLAIM {
            attempt.release().await;
        }
        // Under a claim, every other writer would wait while the scan queued for a cluster.
        let runner = context.options.runner.as_deref().filter(|_| attempt.claim.is_none());
        let is_counted =
            |set: &&Arc<KeySet>| self.counted_keys.as_ref().is_some_and(|keys| Arc::ptr_eq(&keys.set, set));
        let task = DeleteTask {
            table: Arc::clone(table),
            mode: setting.mode,
            counted_keys: table.selection.predicate.key_sets().iter().position(is_counted),
            expected: attempt.expected_snapshot(table),
            dry_run: context.options.dry_run,
            max_rows: context.max_rows(),
        };
        let worker = DeleteWorker::new(task, context.uploads.clone());
        worker.will_commit(inlined.len() as u64);

        let mut files = self.plan_files(attempt, runner, &worker, &searches).await?;
        if files.iter().any(|planned| planned.awaits_rewrite()) {
            confirm_rewritable(table)?;
        }
        if worker.will_commit(0) {
            self.rewrite_files(context, runner, table, &mut files).await?;
        }
        Ok(Removal {
            files_ruled_out: (table.files.len() - files.len()) as u64,
            files,
            inlined,
            inlined_key_hits,
            counted_keys: self.counted_keys.clone(),
            unset_property: setting.unset_property,
            remembered: self.remembered.clone(),
            worker,
        })
    }

    /// The runner gets the files that need a scan, and the rest are decided here meanwhile.
    async fn plan_files(
        &mut self,
        attempt: &mut Attempt<'_>,
        runner: Option<&dyn Runner>,
        worker: &DeleteWorker,
        searches: &[(&Arc<DataFile>, MatchSource)],
    ) -> Result<Vec<Arc<PlannedFile>>, RemovalError> {
        let (context, mut dated) = (attempt.context, 0);
        let total = searches.iter().fold(0, |rows, (file, _)| file.record_count.saturating_add(rows));
        let on_rows = &context.progress(Stage::Scanning, total);
        let is_sent = |index: &usize| runner.is_some() && matches!(searches[*index].1, MatchSource::Scan(_));
        let (sent, kept): (Vec<usize>, Vec<usize>) = (0..searches.len()).partition(is_sent);

        let scans = sent.iter().map(|index| Arc::clone(searches[*index].0)).collect();
        let scanned = run_on(runner, ScanWork(worker.task().clone()), scans, &context.uploads, on_rows);
        let scanned = scanned.map_ok(|(index, outcome)| {
            worker.will_commit(outcome.as_ref().map_or(0, |outcome| outcome.rows));
            (sent[index], outcome)
        });
        let decided = stream::iter(kept).map(|index| async move {
            let (file, search) = &searches[index];
            let outcome = match search {
                MatchSource::Known { matches, scanned } => worker.decide(file, Arc::clone(matches), *scanned).await,
                MatchSource::Remembered(earlier) => worker.decide_again(file, earlier).await,
                MatchSource::Scan(predicate) => worker.scan(file, predicate.clone()).await,
            };
            Ok((index, outcome.inspect(|_| on_rows(file.record_count))))
        });
        let mut results = stream::select(decided.buffer_unordered(FILES_IN_FLIGHT).boxed(), scanned.boxed());

        let mut files = vec![None; searches.len()];
        while let Some((index, outcome)) = results.try_next().await? {
            let file = searches[index].0;
            let outcome = outcome.map_err(|error| self.failure(file, error))?;
            if let Some(date) = worker.date().filter(|_| outcome.dated_for().is_some()) {
                dated += 1;
                worker.date_for(attempt.review_date(date, dated, searches.len()).await);
            }
            files[index] = Some(self.remember(PlannedFile { file: Arc::clone(file), outcome }));
        }
        Ok(files.into_iter().flatten().collect())
    }

    /// Writes the copies of the files that are to be rewritten, unless an earlier attempt has.
    async fn rewrite_files(
        &mut self,
        context: &ChangeContext,
        runner: Option<&dyn Runner>,
        table: &Arc<TableState>,
        files: &mut [Arc<PlannedFile>],
    ) -> Result<(), RemovalError> {
        let pending = files.iter().enumerate().filter_map(|(index, planned)| Some((index, planned.pending_rewrite()?)));
        let (indexes, tasks): (Vec<_>, Vec<_>) = pending.unzip();
        if tasks.is_empty() {
            return Ok(());
        }
        let on_rows = context.progress(Stage::Rewriting, source_rows::<RewriteWork>(&tasks));
        on_rows(0);
        let work = RewriteWork { table: Arc::clone(table), zone: context.clock.zone };
        let mut rewrites = run_on(runner, work, tasks, &context.uploads, &on_rows);
        while let Some((task, copies)) = rewrites.try_next().await? {
            let planned = &mut files[indexes[task]];
            let copies = copies.map_err(|error| self.failure(&planned.file, error))?;
            *planned = self.remember(planned.with_copies(copies));
        }
        Ok(())
    }

    fn remember(&mut self, planned: PlannedFile) -> Arc<PlannedFile> {
        let planned = Arc::new(planned);
        if planned.took_io() {
            self.remembered.insert(&planned);
        }
        planned
    }

    fn failure(&mut self, file: &Arc<DataFile>, error: Error) -> RemovalError {
        if error.kind() != ErrorKind::NotFound {
            return RemovalError::Failed(error);
        }
        self.missing = Some((Arc::clone(file), error.to_string()));
        RemovalError::FileMissing(error)
    }

    /// The inlined rows that the selection picks, and the numbers of the counted keys that they hold.
    fn selected_inlined_rows(&self, table: &TableState) -> Result<(Vec<InlinedRowKey>, RoaringBitmap)> {
        let (mut selected, mut hits) = (Vec::new(), RoaringBitmap::new());
        let predicate = &table.selection.predicate;
        for rows in &table.inlined {
            let matches = predicate.evaluate(&Columns::from_batch(&table.schema, &rows.batch, predicate.columns())?)?;
            selected.extend(matches.set_indices().map(|row| rows.keys[row].clone()));
            if let Some(ListedKeys { set: keys, .. }) = &self.counted_keys
                && matches.count_set_bits() > 0
            {
                let batch = arrow::compute::filter_record_batch(&rows.batch, &matches.into())?;
                hits |= key_hits::in_batch(keys, &table.schema, &batch)?;
            }
        }
        Ok((selected, hits))
    }
}

/// Asked before any file is copied, so that a dry run fails as the real one would.
fn confirm_rewritable(table: &TableState) -> Result<()> {
    confirm_writable(table).map_err(|error| match table.layout.deletes {
        DeleteEncoding::Refused(_) => error.context("files would have to be rewritten"),
        _ => error
            .context("files would have to be rewritten, unless `Change::mode(WriteMode::MergeOnRead)` masks the rows"),
    })
}
