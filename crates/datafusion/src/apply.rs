//! Runs a planned change through lakecull's commit loop.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{Error, Operation, ReadSet, Result, Selection, TableState};
use lakecull_exec::ops::{Engine, Report, Statement, StatementPlanner, StatementRows};
use lakecull_input::Input;

use crate::catalog::SharedLake;
use crate::error::from_datafusion;
use crate::positions;
use crate::scope::Scope;

/// One planning of a statement that changes a table.
#[derive(Clone, Debug)]
pub(crate) struct PlannedChange {
    pub(crate) lake: Arc<SharedLake>,
    /// The table as it was at planning, which the commit checks for conflicts.
    pub(crate) table: Arc<TableState>,
    pub(crate) scope: Arc<Scope>,
    pub(crate) kind: ChangeKind,
}

/// Each `condition` is the text for the history.
#[derive(Clone, Debug)]
pub(crate) enum ChangeKind {
    /// Deletes the rows that the table's selection picks.
    Delete {
        condition: String,
        volatile: bool,
    },
    /// Deletes the rows whose positions a query returns. `reader` counts the bytes that it reads of the table.
    DeleteFound {
        condition: String,
        query: Arc<dyn ExecutionPlan>,
        reader: Engine,
    },
    Append {
        rows: Arc<dyn ExecutionPlan>,
    },
    Overwrite {
        rows: Arc<dyn ExecutionPlan>,
    },
}

/// The text of a statement, from which it can be planned again after a conflict.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    fn text(&self) -> &str;

    async fn plan_again(&self) -> Result<PlannedChange>;
}

/// Carries a [`Source`] in a task's configuration. A user's own context has none.
pub(crate) struct SourceExtension(pub(crate) Box<dyn Source>);

impl PlannedChange {
    pub(crate) async fn apply(&self, context: Arc<TaskContext>) -> Result<Report> {
        let set = self.lake.assignments.get().cloned();
        let operation = match self.kind {
            _ if set.is_some() => Operation::Update,
            ChangeKind::Delete { .. } | ChangeKind::DeleteFound { .. } => Operation::Delete,
            ChangeKind::Append { .. } => Operation::Append,
            ChangeKind::Overwrite { .. } => Operation::Overwrite,
        };
        let source = context.session_config().get_extension();
        let mut planner = Plannings { first: Some(self.clone()), source, context, bytes_read: 0 };
        let SharedLake { engine, options, .. } = self.lake.as_ref();
        let mut report = engine.apply_with(&self.table.name, operation, set, &mut planner, options.clone()).await?;
        report.bytes_read = report.bytes_read.saturating_add(planner.bytes_read);
        Ok(report)
    }

    /// Runs or starts the change's query.
    async fn start(&self, context: &Arc<TaskContext>) -> Result<Statement> {
        let run = |query: &Arc<dyn ExecutionPlan>| {
            execute_stream(Arc::clone(query), Arc::clone(context)).map_err(from_datafusion)
        };
        let mut statement = Statement {
            table: Arc::clone(&self.table),
            delete: StatementRows::Selected,
            insert: None,
            read_set: self.lake.options.isolation.into(),
            condition: None,
        };
        if let ChangeKind::Append { rows } | ChangeKind::Overwrite { rows } = &self.kind {
            let rows = run(rows)?;
            statement.insert = Some(Box::new(Input::stream(rows.schema(), rows.map_err(from_datafusion))));
        }
        // A change that was worked out from the table's own rows would undo whatever was committed since they were read.
        let reads_own_table = self.scope.has_read(&self.table).await;
        match &self.kind {
            ChangeKind::Delete { condition, volatile } => {
                statement.condition = Some(condition.clone());
                if *volatile {
                    statement.delete = StatementRows::SelectedByChance;
                }
            }
            ChangeKind::DeleteFound { condition, query, .. } => {
                statement.condition = Some(condition.clone());
                statement.delete = StatementRows::Found(positions::collect(&self.table, run(query)?).await?);
                if reads_own_table {
                    (statement.table, statement.read_set) = (self.whole_table(&self.scope).await?, ReadSet::WholeTable);
                }
            }
            // The table was only described, so its selection picks no rows.
            ChangeKind::Append { .. } => statement.read_set = ReadSet::TouchedFiles,
            ChangeKind::Overwrite { .. } => {
                statement.condition = Some("true".to_owned());
                (statement.table, statement.read_set) = match reads_own_table {
                    true => (self.whole_table(&self.scope).await?, ReadSet::WholeTable),
                    false => (self.whole_table(&Scope::default()).await?, ReadSet::Matching),
                };
            }
        }
        if self.is_update() {
            let whole_rows = Selection { output: self.table.schema.column_ids(), ..statement.table.selection.clone() };
            statement.table = self.scope.load(&self.lake.engine, &self.table, whole_rows).await?;
        }
        Ok(statement)
    }

    pub(crate) fn is_update(&self) -> bool {
        self.lake.assignments.get().is_some()
    }

    /// Every file of the table, at the scope's snapshot or, in a new scope, the newest.
    async fn whole_table(&self, scope: &Scope) -> Result<Arc<TableState>> {
        let everything = Selection { predicate: BoundPredicate::always(), ..Selection::nothing() };
        scope.load(&self.lake.engine, &self.table, everything).await
    }
}

/// Gives the commit loop the planning that DataFusion made, and then new ones if the statement's text is known.
struct Plannings {
    first: Option<PlannedChange>,
    source: Option<Arc<SourceExtension>>,
    context: Arc<TaskContext>,
    /// What the queries for positions have read, which the commit loop does not see.
    bytes_read: u64,
}

#[async_trait]
impl StatementPlanner for Plannings {
    async fn plan(&mut self) -> Result<Statement> {
        let change = match (self.first.take(), &self.source) {
            (Some(first), _) => first,
            (None, Some(source)) => source.0.plan_again().await?,
            (None, None) => return Err(Error::invalid("this statement cannot be planned again; run it anew")),
        };
        let statement = change.start(&self.context).await?;
        if let ChangeKind::DeleteFound { reader, .. } = &change.kind {
            self.bytes_read = self.bytes_read.saturating_add(reader.usage().bytes_read);
        }
        Ok(statement)
    }

    fn can_plan_again(&self) -> bool {
        self.source.is_some()
    }

    /// Only a statement whose text is known can have an idempotency key.
    fn identity(&self) -> String {
        self.source.as_ref().map(|source| source.0.text().trim().to_owned()).unwrap_or_default()
    }
}
