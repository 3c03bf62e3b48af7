//! One statement on one lake, in a context of its own.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, collect, execute_stream};
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use lakecull_core::{Error, Result};
use lakecull_exec::ops::{Engine, Options, Report};

use crate::apply::{PlannedChange, Source, SourceExtension};
use crate::catalog::{LakeCatalog, NO_SCHEMA};
use crate::change::ChangeExec;
use crate::error::from_datafusion;
use crate::vet::{select_to_delete, vet};
use crate::{planner, update};

const CATALOG: &str = "lake";

/// What a statement gave.
pub enum Outcome {
    /// The rows of a query.
    Rows(SchemaRef, BoxStream<'static, Result<RecordBatch>>),
    /// The plan of an EXPLAIN.
    Plan(String),
    /// The report of an UPDATE, DELETE, INSERT or TRUNCATE.
    Changed(Box<Report>),
    /// The plan and the report of one that ran under EXPLAIN ANALYZE.
    Analyzed(String, Box<Report>),
}

/// Runs a statement with the lake as its default catalog. After a conflict, it is planned again if need be.
pub async fn run(engine: Engine, options: Options, sql: &str) -> Result<Outcome> {
    SqlStatement::new(engine, options, sql.to_owned())?.run().await
}

#[derive(Clone)]
pub(crate) struct SqlStatement {
    sql: String,
    catalog: LakeCatalog,
    /// One state for every attempt, so that `now()` does not move.
    state: SessionState,
}

impl SqlStatement {
    pub(crate) fn new(engine: Engine, options: Options, sql: String) -> Result<Self> {
        let catalog = LakeCatalog::new(engine, options, Vec::new())?;
        let config = SessionConfig::new()
            .with_create_default_catalog_and_schema(false)
            .with_default_catalog_and_schema(CATALOG, NO_SCHEMA);
        let state = planner::session(config);
        state.catalog_list().register_catalog(CATALOG.to_owned(), Arc::new(catalog.clone()));
        Ok(Self { sql, catalog, state })
    }

    pub(crate) async fn run(&self) -> Result<Outcome> {
        let lake = &self.catalog.0;
        let (logical, physical) = lake.options.cancel.unless_cancelled(self.plan()).await?;
        if !matches!(logical, LogicalPlan::Dml(_) | LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) {
            let rows = execute_stream(physical, self.state.task_ctx()).map_err(from_datafusion)?;
            return Ok(Outcome::Rows(rows.schema(), rows.map_err(from_datafusion).boxed()));
        }
        let mut state = self.state.clone();
        state.config_mut().set_extension(Arc::new(SourceExtension(Box::new(self.clone()))));
        let batches = collect(physical, state.task_ctx()).await.map_err(from_datafusion)?;
        let plans = batches.iter().filter_map(|batch| batch.columns().last()?.as_string_opt::<i32>());
        let plan = plans.flatten().flatten().map(str::trim_end).collect::<Vec<_>>().join("\n");
        Ok(match (logical, lake.last().report.take().map(Box::new)) {
            (LogicalPlan::Dml(_), Some(report)) => Outcome::Changed(report),
            (_, Some(report)) => Outcome::Analyzed(plan, report),
            (_, None) => Outcome::Plan(plan),
        })
    }

    async fn plan(&self) -> Result<(LogicalPlan, Arc<dyn ExecutionPlan>)> {
        let logical = self.logical_plan().await?;
        let physical = self.state.create_physical_plan(&logical).await.map_err(from_datafusion)?;
        Ok((logical, physical))
    }

    async fn logical_plan(&self) -> Result<LogicalPlan> {
        let dialect = self.state.config_options().sql_parser.dialect;
        let mut statement = self.state.sql_to_statement(&self.sql, &dialect).map_err(from_datafusion)?;
        if let Some(set) = update::split(&mut statement, &self.sql)? {
            self.catalog.0.assignments.get_or_init(|| set);
        }
        let became_select = vet(&mut statement)?;
        let planned = self.state.statement_to_plan(statement).await;
        let planned = if became_select { planned.and_then(select_to_delete) } else { planned };
        let unknown_table = self.catalog.0.last().unknown_table.take();
        planned
            .map_err(from_datafusion)
            .map_err(|error| unknown_table.filter(|_| error.to_string().contains("not found")).unwrap_or(error))
    }
}

#[async_trait]
impl Source for SqlStatement {
    fn text(&self) -> &str {
        &self.sql
    }

    async fn plan_again(&self) -> Result<PlannedChange> {
        let (_, physical) = self.plan().await?;
        // Under EXPLAIN ANALYZE the change is not the root.
        let mut steps = std::iter::successors(Some(&physical), |step| step.children().first().copied());
        let change = steps.find_map(|step| step.downcast_ref::<ChangeExec>());
        Ok(change.ok_or_else(|| Error::invalid("the statement no longer changes a table"))?.change.clone())
    }
}
