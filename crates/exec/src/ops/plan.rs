//! What a planner hands to the commit loop.

use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::partition::Transform;
use lakecull_core::{
    ChangeSet, CommitRecord, DataFile, Error, FileChange, InlinedRowKey, NewDataFile, ReadSet, Result, Swap,
    TableState, Type, WrittenDelete, add_counts,
};

use super::attempt::Attempt;
use super::context::ChangeContext;
use super::removal::{Removal, RemovalError};
use super::report::{MergeCounts, Report};

/// Works out one operation's change.
#[async_trait]
pub(super) trait Planner: Send {
    /// Loads the table through `attempt`, and writes the files that the change needs.
    ///
    /// The loop calls this again after a conflict. A planner keeps what is still true between calls, such as its input's
    /// files and the results of its scans. Files that the last plan does not name are removed at the end.
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError>;
}

/// Why there is no plan.
pub(super) enum PlanError {
    /// The table changed while it was being read, so planning again may succeed.
    Stale(Error),
    /// Planning again would fail in the same way, even if this is a conflict.
    Failed(Error),
}

impl From<Error> for PlanError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<RemovalError> for PlanError {
    fn from(error: RemovalError) -> Self {
        match error {
            RemovalError::FileMissing(error) => Self::Stale(error),
            RemovalError::Failed(error) => Self::Failed(error),
        }
    }
}

/// What one attempt would commit. Its files are written, except in a dry run or past the row limit.
pub(super) struct Plan {
    /// The snapshot that it was worked out from.
    pub(super) base: Arc<TableState>,
    /// How much of that snapshot it depends on.
    pub(super) read_set: ReadSet,
    /// The rows that go.
    pub(super) removal: Option<Removal>,
    /// The files of the rows that come.
    pub(super) inserted: Vec<NewDataFile>,
    /// How many rows both go and come, as new versions of themselves.
    pub(super) updated: u64,
    /// The stored rows whose values went into the plan.
    pub(super) consulted: Consulted,
    pub(super) input_counts: Option<MergeCounts>,
    /// The rows that only change files.
    pub(super) moves: Moves,
    /// Which rows go, as the history shows it. It must hold no text value and no key.
    pub(super) condition: Option<String>,
    pub(super) warnings: Vec<String>,
    /// Whether the time zone had a say in the input's values.
    pub(super) input_used_zone: bool,
}

/// Stored rows on which any new delete is a conflict.
#[derive(Default)]
pub(super) struct Consulted {
    pub(super) files: Vec<Arc<DataFile>>,
    pub(super) inlined: Vec<InlinedRowKey>,
}

/// Files that give way to others with the same rows.
#[derive(Default)]
pub(super) struct Moves {
    /// Files that end with the new snapshot.
    pub(super) sources: Vec<Arc<DataFile>>,
    /// Their live rows.
    pub(super) copies: Vec<NewDataFile>,
    /// Delete files for some of the copies, by their location: the rows that others have deleted meanwhile.
    pub(super) carried: Vec<(String, WrittenDelete)>,
    /// Files that are exchanged in every snapshot.
    pub(super) swaps: Vec<Swap>,
}

impl Plan {
    /// A plan that changes nothing.
    pub(super) fn new(base: Arc<TableState>) -> Self {
        Self {
            base,
            read_set: ReadSet::TouchedFiles,
            removal: None,
            inserted: Vec::new(),
            updated: 0,
            consulted: Consulted::default(),
            input_counts: None,
            moves: Moves::default(),
            condition: None,
            warnings: Vec::new(),
            input_used_zone: false,
        }
    }

    pub(super) fn changes(&self, record: CommitRecord) -> ChangeSet {
        let mut changes = ChangeSet {
            files: self.moves.sources.iter().map(|file| FileChange::Rewrite { file: Arc::clone(file) }).collect(),
            added: [self.inserted.as_slice(), &self.moves.copies].concat(),
            carried: self.moves.carried.clone(),
            swaps: self.moves.swaps.clone(),
            ..ChangeSet::new(record)
        };
        if let Some(removal) = &self.removal {
            removal.add_to(&mut changes);
        }
        changes
    }

    pub(super) fn report(&self, context: &ChangeContext) -> Result<Report> {
        let mut report = Report::new(self.base.name.clone(), context.operation);
        report.rows_before = self.base.row_count;
        report.files_skipped = self.base.files_skipped;
        report.time_zone = self.uses_zone().then_some(context.clock.zone);
        report.warnings.clone_from(&self.warnings);
        for file in &self.inserted {
            report.rows_inserted = add_counts(report.rows_inserted, file.record_count)?;
            report.data_files_written += 1;
        }
        if let Some(removal) = &self.removal {
            removal.count_in(&mut report)?;
        }
        // Past the row limit the new versions are not written, so there may be fewer.
        report.rows_inserted = report.rows_inserted.saturating_sub(self.updated);
        report.rows_deleted = report.rows_deleted.saturating_sub(self.updated);
        (report.rows_updated, report.input) = (self.updated, self.input_counts);
        Ok(report)
    }

    fn uses_zone(&self) -> bool {
        let table = &self.base;
        let partitions_by_zone = table.layout.partitioning.fields.iter().any(|key| {
            matches!(key.transform, Transform::Calendar(_))
                && table.schema.field(key.source).is_ok_and(|source| matches!(source.ty, Type::TimestampTz(_)))
        });
        table.selection.predicate.uses_zone()
            || self.input_used_zone
            || (partitions_by_zone && !self.inserted.is_empty())
    }
}
