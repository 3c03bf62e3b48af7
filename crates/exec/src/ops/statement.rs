//! Changes that a query engine plans, against a snapshot that it loads itself.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::predicate::Assignment;
use lakecull_core::{
    ConflictReason, DataFileId, Error, ErrorKind, Expectations, Operation, ReadSet, Result, Schema, TableName,
    TableState,
};

use super::attempt::Attempt;
use super::commit::commit;
use super::context::ChangeContext;
use super::engine::Engine;
use super::insertion::Insertion;
use super::options::Options;
use super::plan::{Plan, PlanError, Planner};
use super::removal::{FoundRows, RowRemover};
use super::report::Report;
use super::update::UpdatePlanner;
use crate::source::RowSource;

/// A query engine's side of one statement.
#[async_trait]
pub trait StatementPlanner: Send {
    /// Plans the statement from the newest snapshot. A conflict or a missing file in here makes the loop start again.
    async fn plan(&mut self) -> Result<Statement>;

    /// Whether [`plan`](Self::plan) may be called once more. If not, a conflict that needs a new plan is returned.
    fn can_plan_again(&self) -> bool;

    /// What tells this statement from any other, for an idempotency key.
    fn identity(&self) -> String;
}

/// One planning of a statement.
#[derive(Debug)]
pub struct Statement {
    /// The snapshot that it was planned from. The commit checks for conflicts since then.
    pub table: Arc<TableState>,
    /// The rows to delete.
    pub delete: StatementRows,
    /// The rows to add.
    pub insert: Option<Box<dyn RowSource>>,
    /// What it depends on. With [`ReadSet::WholeTable`], `table` must hold every live file.
    pub read_set: ReadSet,
    /// The condition as the history shows it. It must hold no text value.
    pub condition: Option<String>,
}

/// The rows that a [`Statement`] deletes.
#[derive(Debug)]
pub enum StatementRows {
    /// Those that the predicate of the snapshot's selection picks.
    Selected,
    /// The same, for a predicate that may answer differently each time, so that a retry must keep no matches.
    SelectedByChance,
    /// These. They hold for no other snapshot, so a conflict needs a new plan.
    Found(FoundRows),
}

impl Engine {
    /// Carries out a statement. With assignments, the rows that it deletes get new versions: its selection must then
    /// return every column.
    #[tracing::instrument(skip_all, fields(%table))]
    pub async fn apply_with(
        &self,
        table: &TableName,
        operation: Operation,
        set: Option<Vec<Assignment>>,
        statement: &mut dyn StatementPlanner,
        options: Options,
    ) -> Result<Report> {
        let mut context = ChangeContext::new(self, table, operation, options)?;
        let identity = statement.identity();
        context.identify(async { Ok(vec![identity.into_bytes()]) }).await?;
        let mut planner = StatementAdapter { statement, planned: None, remover: RowRemover::for_delete() };
        match set {
            Some(set) => commit(&context, &mut UpdatePlanner::new(&mut planner, set)).await,
            None => commit(&context, &mut planner).await,
        }
    }
}

struct StatementAdapter<'a> {
    statement: &'a mut dyn StatementPlanner,
    /// The last planning, and the files of its new rows.
    planned: Option<(Statement, Option<Insertion>)>,
    remover: RowRemover,
}

#[async_trait]
impl Planner for StatementAdapter<'_> {
    async fn plan(&mut self, attempt: &mut Attempt<'_>) -> Result<Plan, PlanError> {
        if let Some((statement, insertion)) = &self.planned {
            let conflict = match reload(statement, attempt).await {
                Ok(table) => match plan_on(statement, insertion.as_ref(), &table, &mut self.remover, attempt).await {
                    Err(PlanError::Failed(error)) if error.kind() == ErrorKind::Conflict => error,
                    outcome => return outcome,
                },
                Err(error) if error.kind() == ErrorKind::Conflict => error,
                Err(error) => return Err(error.into()),
            };
            if !self.statement.can_plan_again() || attempt.already_committed.is_some() {
                return Err(conflict.into());
            }
            attempt.release().await;
        }

        self.planned = None;
        self.remover.forget_matches();
        let planned = match self.plan_afresh(attempt).await {
            Ok(planned) => planned,
            Err(error) if error.kind() == ErrorKind::Conflict && self.statement.can_plan_again() => {
                return Err(PlanError::Stale(error));
            }
            Err(error) => return Err(error.into()),
        };
        let (statement, insertion) = self.planned.insert(planned);
        plan_on(statement, insertion.as_ref(), &statement.table, &mut self.remover, attempt).await
    }
}

impl StatementAdapter<'_> {
    async fn plan_afresh(&mut self, attempt: &mut Attempt<'_>) -> Result<(Statement, Option<Insertion>)> {
        let mut statement = self.statement.plan().await?;
        let table = attempt.adopt(Arc::clone(&statement.table)).await?;
        if let StatementRows::Found(found) = &statement.delete {
            // DuckDB's merge takes its inputs out of past snapshots too, so two loads of one snapshot can differ.
            let live: HashSet<&DataFileId> = table.files.iter().map(|file| &file.id).collect();
            if !found.files.keys().all(|file| live.contains(file)) {
                return Err(conflict(&table, ConflictReason::FileGone));
            }
        }
        let insertion = match statement.insert.take() {
            Some(rows) => Some(Insertion::write(attempt.context, &table, rows, Vec::new(), |_| Ok(())).await?),
            None => None,
        };
        Ok((statement, insertion))
    }
}

/// The newest snapshot, if the statement holds for that as it was planned. Otherwise a conflict.
async fn reload(statement: &Statement, attempt: &mut Attempt<'_>) -> Result<Arc<TableState>> {
    let planned = &statement.table;
    if statement.read_set == ReadSet::WholeTable || matches!(statement.delete, StatementRows::Found(_)) {
        let lost = attempt.last_conflict.clone().map(Error::from);
        return Err(lost.unwrap_or_else(|| conflict(planned, ConflictReason::FileGone)));
    }
    let as_planned = |schema: &Schema| match *schema == *planned.schema {
        true => Ok(planned.selection.clone()),
        false => Err(conflict(planned, ConflictReason::SchemaChanged)),
    };
    attempt.load_to_commit(&as_planned).await
}

async fn plan_on(
    statement: &Statement,
    insertion: Option<&Insertion>,
    table: &Arc<TableState>,
    remover: &mut RowRemover,
    attempt: &mut Attempt<'_>,
) -> Result<Plan, PlanError> {
    let plan = match insertion {
        Some(insertion) => insertion.plan(table)?,
        None => Plan::new(Arc::clone(table)),
    };
    let removal = match &statement.delete {
        StatementRows::Selected => remover.remove_selected(attempt, table).await?,
        StatementRows::SelectedByChance => {
            remover.forget_matches();
            remover.remove_selected(attempt, table).await?
        }
        StatementRows::Found(found) => remover.remove_found(attempt, table, found).await?,
    };
    Ok(Plan { removal: Some(removal), read_set: statement.read_set, condition: statement.condition.clone(), ..plan })
}

fn conflict(table: &Arc<TableState>, reason: ConflictReason) -> Error {
    Expectations::new(Arc::clone(table)).conflict(reason, None).into()
}
