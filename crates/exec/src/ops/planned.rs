//! Changes that a query engine has planned against a snapshot that it loaded itself.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use lakecull_core::{
    ConflictReason, DataFileId, Expectations, InlinedRowKey, Matches, Operation, Result, Schema, TableState,
};

use super::job::{Job, Prepared, Run, Target, schema_changed};
use super::overwrite::refuse_empty;
use super::{Engine, Options, Report};
use crate::input::Input;
use crate::read::FileBatch;

/// A delete, or with `insert` an overwrite, that is checked for conflicts against the snapshot it was planned from.
#[derive(Debug)]
pub struct PlannedChange {
    /// That snapshot. Unless the rows are `found` already, its selection's predicate says which to delete.
    pub table: Arc<TableState>,
    /// The condition as the history shows it.
    pub condition: String,
    /// The rows to delete, if the engine has found them itself. A conflict is then returned, never retried.
    pub found: Option<FoundRows>,
    /// The rows to add.
    pub insert: Option<Input>,
    /// Whether the change was worked out from the table's own rows. Any change to them is then a conflict that is
    /// returned, and `table` must hold every live file.
    pub reads_table: bool,
    /// Whether the predicate may answer differently each time, so that a retry must keep no matches.
    pub volatile: bool,
}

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

impl FoundRows {
    /// A merge takes its inputs out of past snapshots too, so a second load of one snapshot can hold other files.
    fn confirm_within(&self, table: &Arc<TableState>) -> Result<()> {
        let live: HashSet<&DataFileId> = table.files.iter().map(|file| &file.id).collect();
        match self.files.keys().all(|file| live.contains(file)) {
            true => Ok(()),
            false => Err(Expectations::new(Arc::clone(table)).conflict(ConflictReason::FileGone, None).into()),
        }
    }
}

impl Engine {
    /// Carries out a planned change.
    #[tracing::instrument(skip_all, fields(table = %change.table.name))]
    pub async fn apply(&self, change: PlannedChange, options: Options) -> Result<Report> {
        let operation = if change.insert.is_some() { Operation::Overwrite } else { Operation::Delete };
        let run = Run::new(self, &change.table.name, operation, options)?;
        run.finish(prepare(&run, change)).await
    }
}

async fn prepare(run: &Run, change: PlannedChange) -> Result<Prepared> {
    let PlannedChange { table, condition, found, insert, reads_table, volatile } = change;
    if let Some(report) = run.earlier(&table).await? {
        return Ok(Prepared::AlreadyCommitted(report));
    }
    found.iter().try_for_each(|found| found.confirm_within(&table))?;
    let planned = Arc::clone(&table);
    let as_planned = move |schema: &Schema| match *schema == *planned.schema {
        true => Ok(planned.selection.clone()),
        false => Err(schema_changed(&planned)),
    };
    let mut job = Job::new(found.map_or_else(|| Target::Matching(Box::new(as_planned)), Target::Listed));
    if let Some(input) = insert {
        let rows = input.rows(Arc::clone(&table.schema), run.clock).map_ok(|batch| FileBatch { batch, row_ids: None });
        refuse_empty(run, job.added.insert(run.write(&table, rows.boxed()).await?))?;
    }
    let (condition, isolation) = (Some(condition), run.options.isolation);
    Ok(Job { condition, isolation, reads_table, volatile, loaded: Some(table), ..job }.into())
}
