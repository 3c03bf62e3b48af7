use std::time::Duration;

use chrono::{DateTime, Utc};
use lakecull_core::{Error, TableName};
use lakecull_exec::ops::{CleanupReport, Compaction, ExpireReport, Receipt, Repair, Report};

/// What a [`Job`](crate::Job) did, or in a dry run would do.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "a table may have failed"]
pub struct JobReport {
    /// The lake's [address](crate::Lake::address).
    pub lake: Option<String>,
    /// The Iceberg branch that the file names.
    pub branch: Option<String>,
    /// What `now()` meant, in every step.
    pub now: DateTime<Utc>,
    /// Whether nothing was changed.
    pub dry_run: bool,
    /// One for each table of each step, in the order in which they ran.
    pub results: Vec<StepResult>,
}

impl JobReport {
    /// Whether every result [is done](StepResult::is_done).
    pub fn is_complete(&self) -> bool {
        self.results.iter().all(StepResult::is_done)
    }
}

/// What one step did to one table.
#[derive(Debug)]
#[non_exhaustive]
pub struct StepResult {
    /// The step's place in the file, from 1.
    pub step: usize,
    /// The step's `name`.
    pub name: Option<String>,
    /// The line that names the table, or else the step's first.
    pub line: usize,
    /// The step's `command`.
    pub command: &'static str,
    /// The table's full name; none for an expiry or a cleanup of the whole lake.
    pub table: Option<TableName>,
    /// What came of it.
    pub outcome: StepOutcome,
    /// How long it took.
    pub elapsed: Duration,
}

impl StepResult {
    /// Whether nothing is left to do: it neither failed nor was skipped, and an erasure left no copy.
    pub fn is_done(&self) -> bool {
        match &self.outcome {
            StepOutcome::Failed(_) | StepOutcome::Skipped(_) => false,
            StepOutcome::Erased(receipt) => receipt.dry_run || receipt.is_complete(),
            _ => true,
        }
    }
}

/// The report of a step's command, or why there is none.
#[derive(Debug)]
#[non_exhaustive]
pub enum StepOutcome {
    /// Of `delete`, `update`, `merge`, `dedupe`, `overwrite` or `append`.
    Changed(Report),
    /// Of `erase`.
    Erased(Receipt),
    /// Of `compact`.
    Compacted(Compaction),
    /// Of `repair`.
    Repaired(Repair),
    /// Of `expire`.
    Expired(ExpireReport),
    /// Of `cleanup`.
    Cleaned(CleanupReport),
    /// The command failed, as it would have alone.
    Failed(Error),
    /// It was not tried, for this reason.
    Skipped(String),
}

impl StepOutcome {
    /// Whether its idempotency key shows that an earlier run made the change.
    pub(super) fn is_replayed(&self) -> bool {
        matches!(self, Self::Changed(report) if report.replayed)
    }
}
