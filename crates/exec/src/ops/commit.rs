//! The commit loop: plan, check the guards, claim, stage, commit, and again after a conflict.

use lakecull_core::{
    ChangeSet, ConflictReason, Error, ErrorKind, Expectations, FileChange, Operation, ReadSet, Result, SnapshotId, Swap,
};

use super::attempt::Attempt;
use super::context::ChangeContext;
use super::plan::{Plan, PlanError, Planner};
use super::progress::Stage;
use super::removal::{FILES_IN_FLIGHT, Removal};
use super::report::Report;
use super::{record, replay, sample};

/// How often a change starts again because another writer has cleaned up a file that it was about to read.
const MAX_RELOADS: u32 = 50;
/// Encoding this many takes a fraction of a second, which other writers can wait.
const MAX_POSITIONS_WRITTEN_UNDER_CLAIM: u64 = 10_000_000;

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
        let limit = context.limit().await?;
        let plan = planner.plan(&mut self.attempt).await?;
        let report = plan.report(context)?;
        limit.map_or(Ok(()), |limit| limit.enforce(&report))?;
        if context.options.dry_run {
            return Ok(Prepared::NothingToCommit(Report { sample: sample::take(context, &plan).await?, ..report }));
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
        self.attempt.claim(&expects).await?;
        if let Some(removal) = &mut plan.removal
            && self.date_delete_files(removal, &changes, &expects).await?
        {
            changes = plan.changes(changes.record);
        }
        changes.snapshot = dates(&changes).map(|(date, _)| date).max();
        let claim = self.attempt.claim(&expects).await?;
        claim.stage(&expects, &changes).await?;
        report.snapshot = Some(claim.snapshot());
        report.undoable = record::is_undoable(context, &plan);
        Ok(Prepared::Staged { report, files: registered_files(&changes) })
    }

    /// Writes delete files again until all hold an id that the claim can commit as, and says whether it wrote any.
    async fn date_delete_files(
        &mut self,
        removal: &mut Removal,
        changes: &ChangeSet,
        expects: &Expectations,
    ) -> Result<bool> {
        let mut written: Vec<_> = dates(changes).collect();
        let mut has_written = false;
        loop {
            let next = self.attempt.claim(expects).await?.snapshot();
            let mut date = self.attempt.reservation.or(next);
            let stale = written.iter().filter(|(held, _)| *held != date).map(|(_, positions)| *positions);
            let (files, positions) = (stale.clone().count(), stale.fold(0, u64::saturating_add));
            if files == 0 {
                return Ok(has_written);
            }
            let is_quick = files <= FILES_IN_FLIGHT && positions <= MAX_POSITIONS_WRITTEN_UNDER_CLAIM;
            if !is_quick && let Some(ahead) = self.attempt.reservation.ahead_of(next, files.max(FILES_IN_FLIGHT)) {
                date = ahead;
                self.attempt.release().await;
            }
            removal.redate(date).await?;
            self.attempt.context.uploads.sync().await?;
            written.iter_mut().for_each(|(held, _)| *held = date);
            has_written = true;
        }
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

/// For each delete file that holds the id of the snapshot that is to commit it: that id, and how many positions it has.
fn dates(changes: &ChangeSet) -> impl Iterator<Item = (SnapshotId, u64)> {
    changes.files.iter().filter_map(|change| match change {
        FileChange::Mask { with, .. } => Some((*with.dates.as_ref()?.end(), with.count)),
        _ => None,
    })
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
