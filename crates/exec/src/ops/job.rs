use std::sync::Arc;

use futures::TryStreamExt;
use futures::stream::BoxStream;
use lakecull_core::predicate::{BoundPredicate, Clock, KeySet, Predicate};
use lakecull_core::{
    CommitRecord, ConflictReason, Error, Expectations, Filter, HistoryEntry, Isolation, NewDataFile, OnceKey,
    Operation, Result, Schema, Selection, TableName, TableState, Zone,
};
use lakecull_storage::Uploads;

use super::{Engine, FoundRows, KeyCounts, Options, Report, Stage};
use crate::input::Notes;
use crate::read::FileBatch;
use crate::write::write_rows;

/// What every step of one change shares.
pub(super) struct Run {
    pub(super) engine: Engine,
    pub(super) table: TableName,
    pub(super) operation: Operation,
    pub(super) options: Options,
    pub(super) clock: Clock,
    pub(super) once: Vec<OnceKey>,
    pub(super) uploads: Uploads,
}

/// What a change removes and adds. Delete, append, overwrite and undo differ only in this.
pub(super) struct Job {
    pub(super) target: Target,
    /// The condition as the history shows it.
    pub(super) condition: Option<String>,
    pub(super) isolation: Isolation,
    /// The change was worked out from the table's own rows, so any change to them ends the job.
    pub(super) reads_table: bool,
    /// The predicate may answer differently each time, so a retry keeps no matches.
    pub(super) volatile: bool,
    /// A load that the first attempt can start from.
    pub(super) loaded: Option<Arc<TableState>>,
    pub(super) added: Option<AddedFiles>,
    /// Keys whose matches are to be counted.
    pub(super) keys: Option<(Arc<KeySet>, KeyCounts)>,
    pub(super) warnings: Vec<String>,
    /// The time zone had a say in the input's values.
    pub(super) input_used_zone: bool,
}

/// The rows to remove.
pub(super) enum Target {
    /// Those that match, in whichever snapshot an attempt loads.
    Matching(Box<dyn Filter>),
    /// These rows of the files of [`Job::loaded`]. They hold for no other snapshot, so a conflict ends the job.
    Listed(FoundRows),
}

/// Data files that have been written, and the schema and partition spec that they follow.
pub(super) struct AddedFiles {
    pub(super) written_for: Arc<TableState>,
    pub(super) files: Vec<NewDataFile>,
}

/// How the part of a change before its commit loop ends.
pub(super) enum Prepared {
    Job(Box<Job>),
    AlreadyCommitted(Box<Report>),
}

impl Job {
    pub(super) fn new(target: Target) -> Self {
        Self {
            target,
            condition: None,
            isolation: Isolation::Snapshot,
            reads_table: false,
            volatile: false,
            loaded: None,
            added: None,
            keys: None,
            warnings: Vec::new(),
            input_used_zone: false,
        }
    }

    /// A job whose input has been read.
    pub(super) fn after_reading(target: Target, notes: &Notes) -> Self {
        Self { warnings: notes.take(), input_used_zone: notes.used_zone(), ..Self::new(target) }
    }

    pub(super) fn added_files(&self) -> &[NewDataFile] {
        self.added.as_ref().map_or(&[], |added| &added.files)
    }
}

impl From<Job> for Prepared {
    fn from(job: Job) -> Self {
        Self::Job(Box::new(job))
    }
}

impl Filter for Target {
    fn select(&self, schema: &Schema) -> Result<Selection> {
        match self {
            Self::Matching(filter) => filter.select(schema),
            Self::Listed(_) => every_row(schema),
        }
    }
}

/// The filter that loads every file and inlined row, and no statistics.
pub(super) fn every_row(_: &Schema) -> Result<Selection> {
    Ok(rows_where(BoundPredicate::always(), Zone::UTC))
}

/// A selection that returns no columns.
pub(super) fn rows_where(predicate: BoundPredicate, zone: Zone) -> Selection {
    Selection { predicate, output: Vec::new(), zone }
}

impl Run {
    pub(super) fn new(engine: &Engine, table: &TableName, operation: Operation, options: Options) -> Result<Self> {
        options.validate()?;
        let engine = engine.metered();
        Ok(Self {
            uploads: Uploads::new(engine.storage.clone()),
            engine,
            table: table.clone(),
            operation,
            clock: Clock { now: chrono::Utc::now(), zone: options.zone },
            once: options.idempotency_key.iter().cloned().map(OnceKey::Caller).collect(),
            options,
        })
    }

    /// Prepares a job and commits it. Whatever was written and not committed is gone, or named, when this returns.
    pub(super) async fn finish(&self, prepare: impl Future<Output = Result<Prepared>>) -> Result<Report> {
        let outcome = match self.options.cancel.unless_cancelled(prepare).await {
            Ok(Prepared::Job(job)) => self.commit(*job).await,
            Ok(Prepared::AlreadyCommitted(report)) => Ok(*report),
            Err(error) => Err(error),
        };
        let left = self.uploads.discard().await;
        let mut report = outcome.map_err(|error| error.with_files_left(left.clone()))?;
        if !left.is_empty() {
            report.warnings.push(format!("unused files could not be removed: {}", left.join(", ")));
        }
        let usage = self.engine.storage.usage();
        (report.bytes_read, report.bytes_written) = (usage.bytes_read, usage.bytes_written);
        Ok(report)
    }

    /// A filter that binds a predicate to whichever schema a load finds, with `now()` fixed.
    pub(super) fn matching(&self, predicate: Predicate) -> impl Filter + use<> {
        let (table, clock) = (self.table.clone(), self.clock);
        move |schema: &Schema| Ok(rows_where(predicate.bind(&table, schema, clock)?, clock.zone))
    }

    /// The result of an earlier commit of this change, if there is one.
    pub(super) async fn earlier(&self, table: &TableState) -> Result<Option<Box<Report>>> {
        if self.once.is_empty() {
            return Ok(None);
        }
        let Some(entry) = self.engine.catalog.find_commit(table, &self.once).await? else { return Ok(None) };
        let mut report = self.replay(table, &entry)?;
        if let Some(undo) = self.engine.catalog.find_commit(table, &[OnceKey::Undo(entry.snapshot)]).await? {
            let (earlier, undo) = (entry.snapshot, undo.snapshot);
            report
                .warnings
                .push(format!("snapshot {undo} has undone snapshot {earlier}; use a new key to do it again"));
        }
        Ok(Some(Box::new(report)))
    }

    pub(super) fn replay(&self, table: &TableState, entry: &HistoryEntry) -> Result<Report> {
        let mut report = Report {
            snapshot: Some(entry.snapshot),
            replayed: true,
            ..Report::new(table.name.clone(), self.operation)
        };
        if let Some(CommitRecord { operation, rows_deleted, rows_inserted, .. }) = entry.record {
            (report.rows_deleted, report.rows_inserted) = (rows_deleted, rows_inserted);
            if operation != self.operation {
                return Err(Error::invalid(format!(
                    "the idempotency key belongs to the {operation} of snapshot {}, so this {} was not run; give it a \
                     key of its own",
                    entry.snapshot, self.operation
                )));
            }
        }
        Ok(report)
    }

    /// Writes rows to new data files, or in a dry run only checks them.
    #[tracing::instrument(skip_all)]
    pub(super) async fn write(
        &self,
        table: &Arc<TableState>,
        rows: BoxStream<'_, Result<FileBatch>>,
    ) -> Result<AddedFiles> {
        let mut done = 0;
        let rows = rows.inspect_ok(move |rows| {
            done += rows.batch.num_rows() as u64;
            self.options.tell(Stage::Writing, done, None);
        });
        let uploads = (!self.options.dry_run).then_some(&self.uploads);
        let files = write_rows(table, self.clock.zone, uploads, Box::pin(rows)).await?;
        Ok(AddedFiles { written_for: Arc::clone(table), files })
    }
}

/// A predicate as the history shows it.
pub(super) fn condition_text(condition: &impl ToString) -> String {
    let mut text = condition.to_string();
    if text.len() > CommitRecord::MAX_CONDITION_BYTES {
        text.truncate(text.floor_char_boundary(CommitRecord::MAX_CONDITION_BYTES - '…'.len_utf8()));
        text.push('…');
    }
    text
}

/// The conflict of a filter that was made for the columns of this load, on finding others.
pub(super) fn schema_changed(made_for: &Arc<TableState>) -> Error {
    Expectations::new(Arc::clone(made_for)).conflict(ConflictReason::SchemaChanged, None).into()
}
