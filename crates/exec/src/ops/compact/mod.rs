//! Takes deleted rows out of the live files, and merges small files.
//!
//! A pass surveys the table and packs files into [`bins`]. Each bin gets its [`copies`], and a [`group`] of bins is one
//! commit. Passes follow each other until a survey finds nothing to do, so a second run has nothing to do either.

mod bins;
mod copies;
mod group;
mod report;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::Predicate;
use lakecull_core::{
    DataFileId, Error, ExistingDelete, FileEntry, FileScope, Filter, Operation, Result, TableName, TableState,
};

use self::bins::{Bin, Candidate, Packed};
pub(super) use self::copies::CompactWork;
use self::group::GroupPlanner;
pub use self::report::Compaction;
use super::commit::commit;
use super::context::ChangeContext;
use super::engine::Engine;
use super::options::Options;
use super::progress::Stage;
use super::swap::Swapper;

/// Two or three passes finish a table that nobody else writes to. The others take up what was lost to conflicts.
const MOST_PASSES: usize = 10;
/// The files whose deletes are read at once.
const FILES_IN_FLIGHT: usize = 32;

impl Engine {
    /// Compacts the files that may hold a row for which the predicate is TRUE; without one, all files.
    ///
    /// It commits one snapshot for each group of files. After an error, the groups committed so far stay.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn compact(
        &self,
        table: &TableName,
        predicate: Option<Predicate>,
        options: Options,
    ) -> Result<Compaction> {
        let context = ChangeContext::for_maintenance(self, table, Operation::Compact, options)?;
        let filter = Box::new(context.matching(predicate.clone().unwrap_or_else(Predicate::always)));
        context.options.cancel.unless_cancelled(context.run_subqueries()).await?;
        let mut run = Run {
            report: Compaction::new(table.clone()),
            context,
            predicate,
            filter,
            first_seen: None,
            written: HashSet::new(),
            lost: HashMap::new(),
            unreadable: HashMap::new(),
            progress: RowCounter::default(),
        };
        match run.finish().await {
            Ok(()) => Ok(run.report),
            Err(error) => Err(match run.report.snapshots.last() {
                Some(last) => error.context(format!("compaction is committed up to snapshot {last}; after that")),
                None => error,
            }),
        }
    }
}

/// One call of [`Engine::compact`].
struct Run {
    /// For the surveys. Each commit has its own.
    context: ChangeContext,
    predicate: Option<Predicate>,
    filter: Box<dyn Filter>,
    report: Compaction,
    /// The files of the first survey. Files that other writers add later are left to the next run.
    first_seen: Option<HashSet<DataFileId>>,
    /// The locations of the live files that this run has committed.
    written: HashSet<String>,
    /// The sources of bins that were given up, each with the most files that its next bin may have.
    lost: HashMap<DataFileId, usize>,
    /// The sources of bins in which a file was missing, with the deletes that they had then.
    unreadable: HashMap<DataFileId, Vec<ExistingDelete>>,
    progress: RowCounter,
}

#[derive(Default)]
struct RowCounter {
    done: AtomicU64,
    total: u64,
}

impl Run {
    async fn finish(&mut self) -> Result<()> {
        let cancel = self.context.options.cancel.clone();
        for pass in 1.. {
            let (table, bins) = cancel.unless_cancelled(self.survey()).await?;
            if self.context.options.dry_run {
                cancel.unless_cancelled(self.foresee(&table, &bins)).await?;
                break;
            }
            if bins.is_empty() {
                break;
            }
            if pass > MOST_PASSES {
                let files: usize = bins.iter().map(|bin| bin.sources.len()).sum();
                self.report.warnings.push(format!("{files} files were left, because other writers kept changing them"));
                break;
            }
            self.progress.total += bins.iter().map(Bin::rows).sum::<u64>();
            let mut surveyed = Some(table);
            for group in bins::into_groups(bins, self.context.options.runner.is_some()) {
                self.commit_group(surveyed.take(), group).await?;
            }
        }
        let usage = self.context.engine.usage();
        self.report.bytes_read += usage.bytes_read;
        Ok(())
    }

    /// The table, and the bins that are worth compacting.
    async fn survey(&mut self) -> Result<(Arc<TableState>, Vec<Bin>)> {
        let engine = &self.context.engine;
        let table = engine.load(&self.context.table, None, &*self.filter).await?;
        let entries = engine.catalog.file_entries(&table, FileScope::Loaded).await?;
        let is_first = self.first_seen.is_none();
        let first_seen = self.first_seen.get_or_insert_with(|| entries.iter().map(|one| one.file.id.clone()).collect());
        let candidate = |entry: FileEntry| {
            let (file, most_in_bin) = (&entry.file, self.lost.get(&entry.file.id).copied());
            let is_ours = first_seen.contains(&file.id) || self.written.contains(&file.stored.location);
            // Chasing the deletes that arrive meanwhile would never end on a busy table.
            let is_purged = !file.deletes.is_empty() && (is_first || most_in_bin.is_some());
            is_ours.then(|| Candidate { entry: Arc::new(entry), is_purged, most_in_bin })
        };
        let candidates = entries.into_iter().filter_map(candidate).collect();
        let Packed { bins, obstacles, is_blocked } = bins::pack(&table, candidates, !self.context.options.dry_run);
        if is_first {
            if let Some(obstacle) = obstacles.first().filter(|_| is_blocked) {
                return Err(Error::unsupported(format!("{} cannot be compacted: {obstacle}", table.name)));
            }
            self.report.table = table.name.clone();
            self.report
                .warnings
                .extend(obstacles.iter().map(|why| format!("some files were not merged or purged: {why}")));
        }
        Ok((table, bins))
    }

    /// Fills in the report from the deletes alone.
    async fn foresee(&mut self, table: &TableState, bins: &[Bin]) -> Result<()> {
        let context = &self.context;
        let swapper = Swapper::new(table, context.clock.zone, context.uploads.clone());
        let counts: Vec<_> = bins.iter().flat_map(|bin| &bin.sources).map(|one| dead_rows(&swapper, one)).collect();
        let counts: Vec<u64> = stream::iter(counts).buffered(FILES_IN_FLIGHT).try_collect().await?;
        let mut counts = counts.into_iter();
        for bin in bins {
            let sources: Vec<_> = bin.sources.iter().map(Arc::as_ref).zip(&mut counts).collect();
            self.report.foresee(&sources, bin.file_size(table.layout.target_file_size));
        }
        Ok(())
    }

    async fn commit_group(&mut self, surveyed: Option<Arc<TableState>>, bins: Vec<Bin>) -> Result<()> {
        let ChangeContext { engine, table, options, .. } = &self.context;
        let context = ChangeContext::new(engine, table, Operation::Compact, options.clone())?;
        let mut planner = GroupPlanner::new(self, surveyed, bins);
        let committed = commit(&context, &mut planner).await?;
        let outcome = planner.into_outcome();

        for bin in outcome.lost {
            // A smaller bin is written sooner, and so is less likely to be overtaken again.
            let most_in_bin = (bin.sources.len() / 4).max(2);
            self.lost.extend(bin.sources.iter().map(|source| (source.file.id.clone(), most_in_bin)));
        }
        let deletes = |source: &Arc<FileEntry>| (source.file.id.clone(), source.file.deletes.clone());
        self.unreadable.extend(outcome.unreadable.iter().map(deletes));
        for copies in &outcome.committed {
            self.report.count(copies, &self.written);
            self.written.extend(copies.live_files().iter().map(|file| file.stored.location.clone()));
        }
        self.report.snapshots.extend(committed.snapshot);
        self.report.attempts += committed.attempts;
        self.report.bytes_read += committed.bytes_read;
        self.report.bytes_written += committed.bytes_written;
        self.report.warnings.extend(committed.warnings);
        Ok(())
    }

    fn on_rows(&self, rows: u64) {
        let done = self.progress.done.fetch_add(rows, Ordering::Relaxed) + rows;
        self.context.options.tell(Stage::Rewriting, done.min(self.progress.total), Some(self.progress.total));
    }
}

async fn dead_rows(swapper: &Swapper, entry: &FileEntry) -> Result<u64> {
    match entry.file.deletes.as_slice() {
        [] => Ok(0),
        [ExistingDelete { count: Some(count), .. }] => Ok(*count),
        _ => Ok(swapper.deaths(entry).await?.all().len()),
    }
}
