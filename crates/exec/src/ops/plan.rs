//! From a loaded snapshot to the changes that one attempt would commit.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::partition::Transform;
use lakecull_core::predicate::{Columns, Verdict};
use lakecull_core::{
    DataFile, DataFileId, Error, ErrorKind, FileChange, InlinedRowKey, Matches, Result, SnapshotId, TableState, Type,
    add_counts,
};
use roaring::{MultiOps, RoaringBitmap};

use super::job::{Job, Run, Target};
use super::runner::FILES_IN_FLIGHT;
use super::settled::{DeleteFile, Settled};
use super::{Answer, KeyCounts, Report, ScanRunner, Settler, Stage, key_hits};

/// Why a file's fate could not be worked out.
pub(super) enum Unsettled {
    /// It, or one of its delete files, is not in storage.
    Vanished(Arc<DataFile>, Error),
    Failed(Error),
}

impl From<Error> for Unsettled {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// How a file's matches are found.
enum Search {
    Known { matches: Arc<Matches>, scanned: bool },
    Remembered(Arc<Settled>),
    Scan,
}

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
    inlined_key_hits: RoaringBitmap,
    settler: Settler,
}

impl Planner {
    /// Finds the matching rows and writes the delete files, dated for the snapshot `expected`.
    #[tracing::instrument(skip_all, fields(files = table.files.len()))]
    pub(super) async fn plan(
        &mut self,
        run: &Run,
        runner: &dyn ScanRunner,
        job: &Job,
        table: &Arc<TableState>,
        expected: Option<SnapshotId>,
    ) -> Result<Plan, Unsettled> {
        if job.volatile || !self.remembers(table) {
            self.settled.clear();
        }
        self.basis = Some(Arc::clone(table));
        let (inlined, inlined_key_hits) = matching_inlined_rows(job, table)?;

        let settler = Settler::for_attempt(run, job, table, expected);
        settler.will_commit(inlined.len() as u64);
        let work: Vec<_> = table.files.iter().filter_map(|file| Some((file, self.search(job, table, file)?))).collect();
        let files = self.settle(run, runner, &settler, &work).await?;
        Ok(Plan { files, inlined, inlined_key_hits, settler })
    }

    /// The runner gets the files that need a scan, and the rest are settled here meanwhile.
    async fn settle(
        &mut self,
        run: &Run,
        runner: &dyn ScanRunner,
        settler: &Settler,
        work: &[(&Arc<DataFile>, Search)],
    ) -> Result<Vec<Arc<Settled>>, Unsettled> {
        let places: Vec<usize> = (0..work.len()).filter(|place| matches!(work[*place].1, Search::Scan)).collect();
        let unknown: Vec<_> = places.iter().map(|place| Arc::clone(work[*place].0)).collect();
        let scanned = runner.run(settler, &unknown).map(|answer| {
            let Answer { index, fate } = answer?;
            let stray = || Error::unavailable("the scan answered for a file that it was not given");
            Ok::<_, Error>(Answer { index: *places.get(index).ok_or_else(stray)?, fate })
        });
        let known = stream::iter(0..work.len()).map(|index| async move {
            let fate = match &work[index] {
                (file, Search::Known { matches, scanned }) => settler.decide(file, Arc::clone(matches), *scanned).await,
                (file, Search::Remembered(earlier)) => settler.resettle(file, earlier).await,
                (_, Search::Scan) => return None,
            };
            Some(Ok(Answer { index, fate }))
        });
        let known = known.buffer_unordered(FILES_IN_FLIGHT).filter_map(std::future::ready);
        let mut answers = stream::select(known.boxed(), scanned.boxed());

        let total = work.iter().fold(0, |rows: u64, (file, _)| rows.saturating_add(file.record_count));
        let (mut files, mut done) = (vec![None; work.len()], 0u64);
        while let Some(Answer { index, fate }) = answers.try_next().await? {
            let file = Arc::clone(work[index].0);
            let settled = match fate {
                Ok(fate) => Arc::new(Settled { file, fate }),
                Err(error) if error.kind() == ErrorKind::NotFound => return Err(Unsettled::Vanished(file, error)),
                Err(error) => return Err(error.into()),
            };
            done = done.saturating_add(settled.file.record_count);
            run.options.tell(Stage::Scanning, done, Some(total));
            if settled.is_worth_keeping() {
                self.settled.insert(settled.file.id.clone(), Arc::clone(&settled));
            }
            if let Some(first) = files[index].replace(settled) {
                return Err(unusable_scan("two answers", &first.file).into());
            }
        }
        let answered = files.into_iter().zip(work);
        answered.map(|(settled, (file, _))| settled.ok_or_else(|| unusable_scan("no answer", file).into())).collect()
    }

    /// How to find a file's matches; none if it has none.
    fn search(&self, job: &Job, table: &TableState, file: &DataFile) -> Option<Search> {
        let search = match &job.target {
            Target::Listed(found) => {
                Search::Known { matches: Arc::clone(found.files.get(&file.id)?), scanned: found.scanned }
            }
            Target::Matching(_) => match table.selection.predicate.verdict(&file.facts) {
                Verdict::Skip => return None,
                Verdict::All => Search::Known { matches: Arc::new(Matches::All), scanned: false },
                Verdict::Scan(_) => Search::Scan,
            },
        };
        Some(self.settled.get(&file.id).cloned().map_or(search, Search::Remembered))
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

fn partitions_by_zone(table: &TableState) -> bool {
    table.layout.partitioning.fields.iter().any(|key| {
        matches!(key.transform, Transform::Calendar(_))
            && table.schema.field(key.source).is_ok_and(|source| matches!(source.ty, Type::TimestampTz(_)))
    })
}

fn unusable_scan(fault: &str, file: &DataFile) -> Error {
    Error::unavailable(format!("the scan gave {fault} for {}; nothing was committed", file.stored.location))
}

fn matching_inlined_rows(job: &Job, table: &TableState) -> Result<(Vec<InlinedRowKey>, RoaringBitmap)> {
    let (mut matching, mut hits) = (Vec::new(), RoaringBitmap::new());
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
    pub(super) async fn redate(&mut self, snapshot: SnapshotId) -> Result<bool> {
        let settler = &self.settler;
        let rewrite = |settled| {
            let settled: &mut Arc<Settled> = settled;
            let content = Arc::clone(settled.fate.misdated(snapshot)?);
            Some(async move {
                let fresh = settler.write(&settled.file, content, Some(snapshot)).await?;
                Arc::make_mut(settled).fate.delete_file = fresh;
                Ok::<_, Error>(())
            })
        };
        let rewrites: Vec<_> = self.files.iter_mut().filter_map(rewrite).collect();
        let any = !rewrites.is_empty();
        stream::iter(rewrites).buffer_unordered(FILES_IN_FLIGHT).try_collect::<()>().await?;
        Ok(any)
    }

    pub(super) fn dated_files(&self) -> usize {
        self.files.iter().filter(|settled| matches!(settled.fate.delete_file, DeleteFile::Dated(..))).count()
    }

    pub(super) fn touched_files(&self) -> Vec<Arc<DataFile>> {
        self.files.iter().filter(|settled| settled.fate.rows > 0).map(|settled| Arc::clone(&settled.file)).collect()
    }

    pub(super) fn file_changes(&self) -> Vec<FileChange> {
        self.files.iter().filter_map(|settled| settled.change()).collect()
    }

    pub(super) fn report(&self, run: &Run, job: &Job, table: &TableState) -> Result<Report> {
        let mut report = Report::new(table.name.clone(), run.operation);
        report.rows_before = table.row_count;
        let partitions_by_zone = !job.added_files().is_empty() && partitions_by_zone(table);
        let uses_zone = table.selection.predicate.uses_zone() || job.input_used_zone || partitions_by_zone;
        report.time_zone = uses_zone.then_some(run.clock.zone);
        report.warnings.clone_from(&job.warnings);
        report.files_skipped = add_counts(table.files_skipped, (table.files.len() - self.files.len()) as u64)?;
        report.rows_deleted = self.inlined.len() as u64;
        let hits: Vec<&RoaringBitmap> = self.files.iter().map(|settled| &settled.fate.key_hits).collect();
        let hits: RoaringBitmap = MultiOps::union(hits) | &self.inlined_key_hits;
        for settled in &self.files {
            settled.count_in(&mut report)?;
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
