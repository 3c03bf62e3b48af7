//! The commit loop: load, plan, claim, stage, commit, and again after a conflict.

use std::sync::Arc;
use std::time::Duration;

use lakecull_core::{
    Begun, ChangeSet, CommitRecord, ConflictReason, DataFile, Error, ErrorKind, Expectations, LoadRequest, Operation,
    PendingCommit, Result, TableState,
};
use uuid::Uuid;

use super::job::{Job, Run, Target, condition_text};
use super::plan::{Plan, Planner, Unsettled};
use super::{LocalRunner, Report, Stage};

/// After this many conflicts the claim comes first, so that busy neighbours cannot starve the change.
const LOSSES_BEFORE_CLAIMING_FIRST: u32 = 2;
/// The claim blocks every other writer, so no more unseen rows than this are scanned under it.
const MAX_ROWS_SCANNED_UNDER_CLAIM: u64 = 50_000_000;
/// Beyond this many, delete files that embed a snapshot id get the newest guess before the claim.
const MANY_DATED_FILES: usize = 500;
/// Each reload follows another writer's cleanup, so this is only reached if something is badly wrong.
const MAX_RELOADS: u32 = 50;

/// How the part of an attempt before COMMIT ends.
enum Attempt {
    Staged {
        claim: Box<dyn PendingCommit>,
        files: Vec<String>,
        report: Report,
    },
    /// There is nothing to commit.
    Done(Report),
    /// A file could not be found, which after a compaction and cleanup is no fault.
    Vanished(Arc<DataFile>, Error),
}

/// One job on its way through the loop.
struct Committer<'a> {
    run: &'a Run,
    job: Job,
    planner: Planner,
    /// The state that the last attempt started from.
    last: Option<Arc<TableState>>,
    vanished: Option<(Arc<DataFile>, Error)>,
    losses: u32,
    attempts: u32,
    /// Cleared when another attempt could only find the same conflict.
    can_retry: bool,
}

impl Run {
    /// The caller removes what is left in `uploads`.
    pub(super) async fn commit(&self, job: Job) -> Result<Report> {
        let can_retry = matches!(job.target, Target::Matching(_)) && !job.reads_table;
        let planner = Planner::default();
        Committer { run: self, job, planner, last: None, vanished: None, losses: 0, attempts: 0, can_retry }.run().await
    }
}

impl Committer<'_> {
    async fn run(mut self) -> Result<Report> {
        let options = &self.run.options;
        let mut reloads = 0;
        loop {
            let outcome = match options.cancel.unless_cancelled(self.attempt()).await {
                Ok(Attempt::Staged { claim, files, report }) => self.send(claim, files).await.map(|()| report),
                Ok(Attempt::Done(report)) => Ok(report),
                Ok(Attempt::Vanished(file, error)) if self.can_retry && reloads < MAX_RELOADS => {
                    reloads += 1;
                    self.vanished = Some((file, error));
                    continue;
                }
                Ok(Attempt::Vanished(_, error)) | Err(error) => Err(error),
            };
            match outcome {
                Ok(mut report) => {
                    report.attempts = self.attempts;
                    return Ok(report);
                }
                // Where a claim blocks nobody, a twin can commit after the claim; the next load reports its result.
                Err(error) if is_key_committed(&error) && reloads < MAX_RELOADS => reloads += 1,
                Err(error)
                    if error.kind() == ErrorKind::Conflict && self.can_retry && self.losses < options.retries =>
                {
                    tracing::debug!(%error, "starting again");
                    self.losses += 1;
                }
                Err(error) => return Err(error),
            }
        }
    }

    #[tracing::instrument(skip_all, fields(losses = self.losses))]
    async fn attempt(&mut self) -> Result<Attempt> {
        let mut claim = None;
        let outcome = self.stage(&mut claim).await;
        if let Some(unused) = claim {
            unused.abort().await;
        }
        outcome
    }

    /// Leaves in `claim` whatever it has claimed and not staged.
    async fn stage(&mut self, claim: &mut Option<Box<dyn PendingCommit>>) -> Result<Attempt> {
        let run = self.run;
        let table = match self.load(claim).await? {
            Ok(table) => table,
            Err(earlier) => return Ok(Attempt::Done(*earlier)),
        };
        self.last = Some(Arc::clone(&table));
        self.confirm_usable(&table)?;

        let expected_id = claim.as_ref().map(|claim| claim.snapshot()).or(table.next_snapshot);
        // Little is scanned under a claim, and every other writer would wait while it queued for a cluster.
        let runner = if claim.is_some() { &LocalRunner } else { &*run.options.runner };
        let mut plan = match self.planner.plan(run, runner, &self.job, &table, expected_id).await {
            Ok(plan) => plan,
            Err(Unsettled::Vanished(file, error)) => return Ok(Attempt::Vanished(file, error)),
            Err(Unsettled::Failed(error)) => return Err(error),
        };
        let mut report = plan.report(run, &self.job, &table)?;
        self.enforce_row_limit(&report)?;
        if run.options.dry_run || (report.rows_deleted == 0 && report.rows_inserted == 0) {
            return Ok(Attempt::Done(report));
        }

        run.options.tell(Stage::Committing, 0, None);
        // After a long scan the expected id is stale, and so many files could not be written again within a claim.
        if claim.is_none()
            && plan.dated_files() > MANY_DATED_FILES
            && let Some(next) = run.engine.describe(&run.table).await?.next_snapshot
        {
            plan.redate(next).await?;
        }
        run.uploads.sync().await?;
        let expects = self.expectations(&table, &plan);
        self.attempts += 1;
        let mut held = match claim.take() {
            Some(held) => held,
            None => match run.engine.catalog.begin(&expects).await? {
                Begun::Claimed(held) => held,
                Begun::AlreadyCommitted(entry) => return Ok(Attempt::Done(run.replay(&table, &entry)?)),
            },
        };
        let staged = async {
            if plan.redate(held.snapshot()).await? {
                run.uploads.sync().await?;
            }
            let changes = self.changes(&plan, &report);
            held.stage(&expects, &changes).await?;
            Ok(registered_files(&changes))
        };
        match staged.await {
            Ok(files) => {
                report.snapshot = Some(held.snapshot());
                Ok(Attempt::Staged { claim: held, files, report })
            }
            Err(error) => {
                *claim = Some(held);
                Err(error)
            }
        }
    }

    /// The state to plan from, or the report of an earlier commit of the same change.
    async fn load(
        &mut self,
        claim: &mut Option<Box<dyn PendingCommit>>,
    ) -> Result<Result<Arc<TableState>, Box<Report>>> {
        let run = self.run;
        let table = match (self.job.loaded.take(), self.last.take()) {
            (Some(loaded), _) => return Ok(Ok(loaded)),
            (None, Some(last)) if self.losses >= LOSSES_BEFORE_CLAIMING_FIRST => {
                back_off(self.losses - LOSSES_BEFORE_CLAIMING_FIRST).await;
                let expects = Expectations { once: run.once.clone(), ..Expectations::new(Arc::clone(&last)) };
                let held = match run.engine.catalog.begin(&expects).await? {
                    Begun::Claimed(held) => claim.insert(held),
                    Begun::AlreadyCommitted(entry) => return Ok(Err(Box::new(run.replay(&last, &entry)?))),
                };
                let request = LoadRequest { table: &run.table, snapshot: None, filter: &self.job.target };
                let table = Arc::new(
                    held.reload(request).await.inspect_err(|error| self.can_retry &= !is_stale_filter(error))?,
                );
                if self.planner.unseen_rows(&table) > MAX_ROWS_SCANNED_UNDER_CLAIM
                    && let Some(held) = claim.take()
                {
                    held.abort().await;
                }
                return Ok(Ok(table));
            }
            (None, _) => {
                let loaded = run.engine.load(&run.table, None, &self.job.target).await;
                loaded.inspect_err(|error| self.can_retry &= !is_stale_filter(error))?
            }
        };
        // Asked after the load, so that a rerun that sees the earlier run's effect also sees its key.
        Ok(run.earlier(&table).await?.map_or(Ok(table), Err))
    }

    /// Fails if a new load shows that going on is pointless.
    fn confirm_usable(&mut self, table: &TableState) -> Result<()> {
        if let Some((lost, error)) = self.vanished.take()
            && table.files.iter().any(|file| file.id == lost.id && file.deletes == lost.deletes)
        {
            let remedy = "the table still needs it, so restore it or repair the table";
            return Err(Error::corrupt(format!("{error}; {remedy}")).with_source(error));
        }
        if let Some(added) = &self.job.added {
            // The input has been consumed, so its files cannot be written again for another schema.
            let expects = Expectations { adds_rows: true, ..Expectations::new(Arc::clone(&added.written_for)) };
            if let Some(conflict) = expects.verify(Some(table))? {
                self.can_retry = false;
                return Err(conflict.into());
            }
        }
        Ok(())
    }

    fn enforce_row_limit(&self, report: &Report) -> Result<()> {
        let Some(limit) = self.run.options.max_rows else { return Ok(()) };
        let (verb, rows) = match self.run.operation {
            Operation::Append | Operation::Undo if report.rows_inserted > limit => ("add", report.rows_inserted),
            _ if report.rows_deleted > limit => ("delete", report.rows_deleted),
            _ => return Ok(()),
        };
        let message = format!(
            "this would {verb} {rows} rows of {}, more than the limit of {limit}; nothing was committed. If that is \
             intended, raise the limit (--max-rows)",
            report.table
        );
        Err(Error::new(ErrorKind::Guard, message))
    }

    fn expectations(&self, table: &Arc<TableState>, plan: &Plan) -> Expectations {
        Expectations {
            files: plan.touched_files(),
            inlined: plan.inlined.clone(),
            isolation: self.job.isolation,
            adds_rows: !self.job.added_files().is_empty(),
            reads_table: self.job.reads_table,
            once: self.run.once.clone(),
            ..Expectations::new(Arc::clone(table))
        }
    }

    fn changes(&self, plan: &Plan, report: &Report) -> ChangeSet {
        let options = &self.run.options;
        let record = CommitRecord {
            tag: Uuid::new_v4(),
            operation: self.run.operation,
            author: options.author.clone(),
            message: options.message.clone(),
            condition: self.job.condition.as_ref().map(condition_text),
            once: self.run.once.clone(),
            rows_deleted: report.rows_deleted,
            rows_inserted: report.rows_inserted,
        };
        let added = self.job.added_files().to_vec();
        ChangeSet { files: plan.file_changes(), inlined: plan.inlined.clone(), added, record }
    }

    /// Sends COMMIT. From here on only proof of failure may remove the files.
    #[tracing::instrument(name = "commit", skip_all)]
    async fn send(&self, claim: Box<dyn PendingCommit>, files: Vec<String>) -> Result<()> {
        self.run.uploads.disarm(&files);
        match claim.commit().await {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == ErrorKind::CommitUnknown => Err(error.with_files_left(files)),
            Err(error) => {
                self.run.uploads.rearm(files);
                Err(error)
            }
        }
    }
}

/// A load only conflicts when its filter was made for columns that have since changed.
fn is_stale_filter(error: &Error) -> bool {
    error.conflict().is_some_and(|conflict| conflict.reason() == ConflictReason::SchemaChanged)
}

fn is_key_committed(error: &Error) -> bool {
    error.conflict().is_some_and(|conflict| conflict.reason() == ConflictReason::KeyCommitted)
}

fn registered_files(changes: &ChangeSet) -> Vec<String> {
    let deletes = changes.files.iter().filter_map(|change| change.written()).map(|written| &written.stored);
    deletes.chain(changes.added.iter().map(|file| &file.stored)).map(|stored| stored.location.clone()).collect()
}

/// Spreads out writers that lose even when they claim first, which only happens where a claim blocks nobody.
async fn back_off(losses: u32) {
    if losses > 0 {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..10 << losses.min(7)))).await;
    }
}
