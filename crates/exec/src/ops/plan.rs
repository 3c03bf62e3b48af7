//! From a loaded snapshot to the changes that one attempt would commit.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::{Columns, Verdict};
use lakecull_core::{
    DataFile, DataFileId, FileChange, InlinedRowKey, Matches, Result, SnapshotId, TableState, add_counts,
};
use roaring::RoaringTreemap;

use super::job::{Job, Run, Target};
use super::settle::{Search, Settled, Settler, Unsettled};
use super::{KeyCounts, Report, Stage, key_hits};

/// Enough to hide the latency of object storage. The scanner bounds the decoding and its memory.
const FILES_IN_FLIGHT: usize = 64;

/// Plans a job's attempts, and remembers between them what is still true.
#[derive(Default)]
pub(super) struct Planner {
    /// What `settled` was worked out for.
    basis: Option<Arc<TableState>>,
    settled: HashMap<DataFileId, Arc<Settled>>,
}

/// What one attempt would commit.
pub(super) struct Plan {
    /// Every file that statistics did not rule out, in the catalog's order.
    files: Vec<Arc<Settled>>,
    pub(super) inlined: Vec<InlinedRowKey>,
    inlined_key_hits: RoaringTreemap,
}

impl Planner {
    /// Finds the matching rows and writes the delete files, dated for the snapshot `expected`.
    #[tracing::instrument(skip_all, fields(files = table.files.len()))]
    pub(super) async fn plan(
        &mut self,
        run: &Run,
        job: &Job,
        table: &Arc<TableState>,
        expected: Option<SnapshotId>,
    ) -> Result<Plan, Unsettled> {
        if job.volatile || !self.remembers(table) {
            self.settled.clear();
        }
        self.basis = Some(Arc::clone(table));
        let (inlined, inlined_key_hits) = matching_inlined_rows(job, table)?;

        let settler = Settler {
            run,
            table,
            reader: run.engine.reader(table),
            keys: job.keys.as_ref().map(|(set, _)| set),
            expected,
            rows_so_far: AtomicU64::new(inlined.len() as u64),
        };
        let work: Vec<_> = table
            .files
            .iter()
            .filter_map(|file| Some((Arc::clone(file), search(job, table, file)?, self.settled.get(&file.id).cloned())))
            .collect();
        let total = work.iter().fold(0, |rows: u64, (file, ..)| rows.saturating_add(file.record_count));
        let mut files = Vec::with_capacity(work.len());
        let mut results = stream::iter(work.into_iter().enumerate())
            .map(|(order, (file, search, earlier))| {
                let settling = settler.settle(file, search, earlier);
                async move { Ok::<_, Unsettled>((order, settling.await?)) }
            })
            .buffer_unordered(FILES_IN_FLIGHT)
            .boxed();
        let mut done = 0u64;
        while let Some((order, settled)) = results.try_next().await? {
            done = done.saturating_add(settled.file.record_count);
            run.options.tell(Stage::Scanning, done, Some(total));
            if settled.is_worth_keeping() {
                self.settled.insert(settled.file.id.clone(), Arc::clone(&settled));
            }
            files.push((order, settled));
        }
        files.sort_unstable_by_key(|(order, _)| *order);
        Ok(Plan { files: files.into_iter().map(|(_, settled)| settled).collect(), inlined, inlined_key_hits })
    }

    /// The rows that planning from this state would have to scan.
    pub(super) fn unseen_rows(&self, table: &TableState) -> u64 {
        let remembers = self.remembers(table);
        let unseen = table.files.iter().filter(|file| {
            !(remembers && self.settled.contains_key(&file.id))
                && matches!(table.selection.predicate.verdict(&file.facts), Verdict::Scan(_))
        });
        unseen.fold(0, |rows, file| rows.saturating_add(file.record_count))
    }

    fn remembers(&self, table: &TableState) -> bool {
        self.basis.as_ref().is_some_and(|basis| {
            basis.id == table.id && basis.schema == table.schema && basis.layout.deletes == table.layout.deletes
        })
    }
}

/// How to find a file's matches; none if it has none.
fn search(job: &Job, table: &TableState, file: &DataFile) -> Option<Search> {
    match &job.target {
        Target::Listed(found) => found
            .files
            .get(&file.id)
            .map(|matches| Search::Known { matches: Arc::clone(matches), scanned: found.scanned }),
        Target::Matching(_) => match table.selection.predicate.verdict(&file.facts) {
            Verdict::Skip => None,
            Verdict::All => Some(Search::Known { matches: Arc::new(Matches::All), scanned: false }),
            Verdict::Scan(residual) => Some(Search::Scan(residual)),
        },
    }
}

fn matching_inlined_rows(job: &Job, table: &TableState) -> Result<(Vec<InlinedRowKey>, RoaringTreemap)> {
    let (mut matching, mut hits) = (Vec::new(), RoaringTreemap::new());
    if let Target::Listed(found) = &job.target {
        return Ok((found.inlined.clone(), hits));
    }
    let predicate = &table.selection.predicate;
    for rows in &table.inlined {
        let matches = predicate.evaluate(&Columns::from_batch(&table.schema, &rows.batch, predicate.columns())?)?;
        matching.extend(rows.keys.iter().zip(&matches).filter(|(_, matches)| *matches).map(|(key, _)| key.clone()));
        if let Some((keys, _)) = &job.keys
            && matches.count_set_bits() > 0
        {
            let batch = arrow::compute::filter_record_batch(&rows.batch, &matches.into())?;
            hits |= key_hits::in_batch(keys, &table.schema, &batch)?;
        }
    }
    Ok((matching, hits))
}

impl Plan {
    /// Writes again each delete file that is dated for another snapshot. Returns whether there was any.
    pub(super) async fn redate(&mut self, run: &Run, table: &TableState, snapshot: SnapshotId) -> Result<bool> {
        let stale: Vec<_> = self.files.iter_mut().filter(|settled| settled.is_dated_otherwise(snapshot)).collect();
        let any = !stale.is_empty();
        let rewrites: Vec<_> =
            stale
                .into_iter()
                .map(|settled| async move {
                    settled.redated(run, table, snapshot).await.map(|new| *settled = Arc::new(new))
                })
                .collect();
        stream::iter(rewrites).buffer_unordered(FILES_IN_FLIGHT).try_collect::<()>().await?;
        Ok(any)
    }

    pub(super) fn touched_files(&self) -> Vec<Arc<DataFile>> {
        self.files.iter().filter(|settled| settled.rows > 0).map(|settled| Arc::clone(&settled.file)).collect()
    }

    pub(super) fn file_changes(&self) -> Vec<FileChange> {
        self.files.iter().filter_map(|settled| settled.change()).collect()
    }

    pub(super) fn report(&self, run: &Run, job: &Job, table: &TableState) -> Result<Report> {
        let mut report = Report::new(table.name.clone(), run.operation);
        report.rows_before = table.row_count;
        report.zone = table.selection.predicate.uses_zone().then_some(table.selection.zone);
        report.warnings.clone_from(&job.warnings);
        report.files_skipped = add_counts(table.files_skipped, (table.files.len() - self.files.len()) as u64)?;
        report.rows_deleted = self.inlined.len() as u64;
        let mut hits = self.inlined_key_hits.clone();
        for settled in &self.files {
            settled.count_in(&mut report)?;
            hits |= &settled.key_hits;
        }
        for file in job.added_files() {
            report.rows_inserted = add_counts(report.rows_inserted, file.record_count)?;
            report.data_files_written += 1;
        }
        let unmatched = |counts: &KeyCounts| KeyCounts { unmatched: counts.distinct - hits.len(), ..*counts };
        report.keys = job.keys.as_ref().map(|(_, counts)| unmatched(counts));
        Ok(report)
    }
}
