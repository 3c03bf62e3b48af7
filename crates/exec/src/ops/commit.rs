//! The commit loop: plan, check the guards, claim, stage, commit, and again after a conflict.

use lakecull_core::{ChangeSet, ConflictReason, Error, ErrorKind, Expectations, Operation, ReadSet, Result, Swap};

use super::attempt::Attempt;
use super::context::ChangeContext;
use super::plan::{Plan, PlanError, Planner};
use super::progress::Stage;
use super::report::Report;
use super::{record, replay};

/// How often a change starts again because another writer has cleaned up a file that it was about to read.
const MAX_RELOADS: u32 = 50;

/// Makes a change. Whatever was written and not committed is gone, or named, when this returns.
pub(super) async fn commit(context: &ChangeContext, planner: &mut dyn Planner) -> Result<Report> {
    let outcome = CommitLoop { attempt: Attempt::first(context), commits_tried: 0 }.run(planner).await;
    let left = context.uploads.discard().await;
    let mut report = outcome.map_err(|error| error.with_files_left(left.clone()))?;
    if !left.is_empty() {
        report.warnings.push(format!("unused files could not be removed: {}", left.join(", ")));
    }
    let usage = context.engine.storage.usage();
    (report.bytes_read, report.bytes_written) = (usage.bytes_read, usage.bytes_written);
    Ok(report)
}

struct CommitLoop<'a> {
    attempt: Attempt<'a>,
    commits_tried: u32,
}

/// How far an attempt gets before COMMIT.
enum Prepared {
    /// The change is staged under the attempt's claim, and registers these files.
    Staged { report: Report, files: Vec<String> },
    /// A dry run, or a change that touches nothing.
    NothingToCommit(Report),
}

impl CommitLoop<'_> {
    async fn run(mut self, planner: &mut dyn Planner) -> Result<Report> {
        let context = self.attempt.context;
        let mut reloads = 0;
        loop {
            let outcome = self.try_once(planner).await;
            self.attempt.release().await;
            if let Some((table, earlier)) = self.attempt.already_committed.take() {
                let report = replay::report(context, &table, &earlier).await?;
                return Ok(Report { attempts: self.commits_tried, ..report });
            }
            let error = match outcome {
                Ok(report) => return Ok(Report { attempts: self.commits_tried, ..report }),
                Err(PlanError::Failed(error)) => return Err(error),
                Err(PlanError::Stale(error)) => error,
            };
            // On Iceberg, another run with the same idempotency key can commit after our check. That is no loss:
            // the next load finds its snapshot, and we report it.
            match error.conflict().filter(|conflict| conflict.reason() != ConflictReason::KeyCommitted) {
                Some(conflict) if self.attempt.losses < context.options.retries => {
                    self.attempt.losses += 1;
                    self.attempt.last_conflict = Some(conflict.clone());
                }
                None if reloads < MAX_RELOADS => reloads += 1,
                _ => return Err(error),
            }
            tracing::debug!(%error, "starting again");
            // An overwrite has checked its new rows against the old answers, and cannot read them again.
            if context.operation != Operation::Overwrite {
                context.subqueries.forget_stale();
            }
        }
    }

    #[tracing::instrument(name = "attempt", skip_all, fields(losses = self.attempt.losses))]
    async fn try_once(&mut self, planner: &mut dyn Planner) -> Result<Report, PlanError> {
        let cancel = &self.attempt.context.options.cancel;
        let prepared = cancel.unless_cancelled(async { Ok(self.prepare(planner).await) }).await?;
        match prepared? {
            Prepared::NothingToCommit(report) => Ok(report),
            // From here on a request to stop is ignored, so that the caller learns the outcome.
            Prepared::Staged { report, files } => self.send(files).await.map(|()| report).map_err(stale_if_conflict),
        }
    }

    async fn prepare(&mut self, planner: &mut dyn Planner) -> Result<Prepared, PlanError> {
        let context = self.attempt.context;
        let plan = planner.plan(&mut self.attempt).await?;
        let report = plan.report(context)?;
        enforce_row_limit(context, &report)?;
        if context.options.dry_run {
            return Ok(Prepared::NothingToCommit(report));
        }
        self.stage(plan, report).await.map_err(stale_if_conflict)
    }

    async fn stage(&mut self, mut plan: Plan, mut report: Report) -> Result<Prepared> {
        let context = self.attempt.context;
        let mut changes = plan.changes(record::new(context, &plan, &report));
        // An undo is recorded even if its rows have gone already, or undoing their delete would bring them back.
        if changes.is_empty() && context.operation != Operation::Undo {
            return Ok(Prepared::NothingToCommit(report));
        }
        context.options.tell(Stage::Committing, 0, None);
        let (base, read_set) = match context.subqueries.whole_table() {
            Some(whole_table) => (whole_table, ReadSet::WholeTable),
            None => (plan.base.clone(), plan.read_set),
        };
        let expects =
            Expectations::of(base, &changes, read_set).relying_on(&plan.consulted.files, &plan.consulted.inlined);
        context.uploads.sync().await?;

        self.commits_tried += 1;
        let claimed_first = self.attempt.claim.is_some();
        let snapshot = self.attempt.claim(&expects).await?.snapshot();
        // Some delete files hold the id of their snapshot, and another commit has taken the id that they expected.
        if let Some(removal) = plan.removal.as_mut().filter(|removal| removal.is_dated_for_another(snapshot)) {
            // We write them again while no other writer waits, and under the claim only if the id is taken once more.
            if !claimed_first {
                self.attempt.release().await;
                removal.redate(snapshot).await?;
            }
            removal.redate(self.attempt.claim(&expects).await?.snapshot()).await?;
            context.uploads.sync().await?;
            changes = plan.changes(changes.record);
        }
        let claim = self.attempt.claim(&expects).await?;
        claim.stage(&expects, &changes).await?;
        report.snapshot = Some(claim.snapshot());
        report.undoable = record::is_undoable(context, &plan);
        Ok(Prepared::Staged { report, files: registered_files(&changes) })
    }

    /// Sends COMMIT. From here on only proof of failure may remove the files.
    #[tracing::instrument(name = "commit", skip_all)]
    async fn send(&mut self, files: Vec<String>) -> Result<()> {
        let uploads = &self.attempt.context.uploads;
        let claim = self.attempt.claim.take().ok_or_else(|| Error::unavailable("the staged commit was lost"))?;
        uploads.disarm(&files);
        match claim.commit().await {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == ErrorKind::CommitUnknown => Err(error.with_files_left(files)),
            Err(error) => {
                uploads.rearm(files);
                Err(error)
            }
        }
    }
}

/// A conflict at the commit asks for a new plan. A planner that cannot make one fails in the next attempt.
fn stale_if_conflict(error: Error) -> PlanError {
    if error.kind() == ErrorKind::Conflict { PlanError::Stale(error) } else { PlanError::Failed(error) }
}

fn enforce_row_limit(context: &ChangeContext, report: &Report) -> Result<()> {
    let Some(limit) = context.options.max_rows else { return Ok(()) };
    let changed = report.rows_updated.saturating_add(report.rows_deleted);
    let (verb, rows) = match context.operation {
        Operation::Update if changed > limit => ("update", changed),
        Operation::Merge if changed > limit => ("update or delete", changed),
        Operation::Append | Operation::Undo if report.rows_inserted > limit => ("add", report.rows_inserted),
        _ if report.rows_deleted > limit => ("delete", report.rows_deleted),
        _ => return Ok(()),
    };
    let message = format!(
        "this would {verb} {rows} rows of {}, more than the limit of {limit}; nothing was committed. If that is \
         intended, raise `Change::max_rows`",
        report.table
    );
    Err(Error::new(ErrorKind::Guard, message))
}

fn registered_files(changes: &ChangeSet) -> Vec<String> {
    let deletes = changes.files.iter().filter_map(|change| change.written()).map(|written| &written.stored);
    let swapped = changes.swaps.iter().flat_map(Swap::written);
    deletes
        .chain(changes.added.iter().map(|file| &file.stored))
        .chain(swapped)
        .chain(changes.carried.iter().map(|(_, written)| &written.stored))
        .map(|stored| stored.location.clone())
        .collect()
}
