//! One statement on one lake, in a context of its own.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{collect, execute_stream};
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use lakecull_core::{ConflictReason, Error, ErrorKind, Result};
use lakecull_exec::ops::{Engine, Options, Report};

use crate::catalog::{LakeCatalog, NO_SCHEMA};
use crate::error::from_datafusion;
use crate::planner;
use crate::vet::{select_to_delete, vet};

const CATALOG: &str = "lake";

/// What a statement gave.
pub enum Outcome {
    /// The rows of a query.
    Rows(SchemaRef, BoxStream<'static, Result<RecordBatch>>),
    /// The plan of an EXPLAIN.
    Plan(String),
    /// The report of a DELETE, INSERT or TRUNCATE.
    Changed(Box<Report>),
    /// The plan and the report of one that ran under EXPLAIN ANALYZE.
    Analyzed(String, Box<Report>),
}

/// Runs a statement with the lake as its default catalog. A conflict that needs it runs the statement again.
pub async fn run(engine: Engine, options: Options, sql: &str) -> Result<Outcome> {
    Runner::new(engine, options)?.run(sql).await
}

pub(crate) struct Runner {
    catalog: LakeCatalog,
    /// One state for every attempt, so that `now()` does not move.
    state: SessionState,
}

impl Runner {
    pub(crate) fn new(engine: Engine, options: Options) -> Result<Self> {
        let catalog = LakeCatalog::new(engine, options, Vec::new())?;
        let config = SessionConfig::new()
            .with_create_default_catalog_and_schema(false)
            .with_default_catalog_and_schema(CATALOG, NO_SCHEMA);
        let state = planner::session(config);
        state.catalog_list().register_catalog(CATALOG.to_owned(), Arc::new(catalog.clone()));
        Ok(Self { catalog, state })
    }

    pub(crate) async fn run(&self, sql: &str) -> Result<Outcome> {
        let mut reruns = 0;
        loop {
            match self.run_once(sql).await {
                Err(error) if self.needs_rerun(&error) && reruns < self.catalog.0.options.retries => reruns += 1,
                Ok(Outcome::Changed(mut report)) => {
                    report.attempts = report.attempts.saturating_add(reruns);
                    return Ok(Outcome::Changed(report));
                }
                outcome => return outcome,
            }
        }
    }

    /// Whether this is a conflict that the change could not try to get past by itself.
    fn needs_rerun(&self, error: &Error) -> bool {
        let has_retried = std::mem::take(&mut self.catalog.0.last().retries_itself);
        let is_stale = error.conflict().is_some_and(|conflict| conflict.reason() == ConflictReason::SchemaChanged);
        error.kind() == ErrorKind::Conflict && (is_stale || !has_retried)
    }

    async fn run_once(&self, sql: &str) -> Result<Outcome> {
        let lake = &self.catalog.0;
        let planning = async {
            let logical = self.plan(sql).await?;
            Ok((self.state.create_physical_plan(&logical).await.map_err(from_datafusion)?, logical))
        };
        let (physical, logical) = lake.options.cancel.unless_cancelled(planning).await?;
        if !matches!(logical, LogicalPlan::Dml(_) | LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) {
            let rows = execute_stream(physical, self.state.task_ctx()).map_err(from_datafusion)?;
            return Ok(Outcome::Rows(rows.schema(), rows.map_err(from_datafusion).boxed()));
        }
        let batches = collect(physical, self.state.task_ctx()).await.map_err(from_datafusion)?;
        let plans = batches.iter().filter_map(|batch| batch.columns().last()?.as_string_opt::<i32>());
        let plan = plans.flatten().flatten().map(str::trim_end).collect::<Vec<_>>().join("\n");
        Ok(match (logical, lake.last().report.take().map(Box::new)) {
            (LogicalPlan::Dml(_), Some(report)) => Outcome::Changed(report),
            (_, Some(report)) => Outcome::Analyzed(plan, report),
            (_, None) => Outcome::Plan(plan),
        })
    }

    pub(crate) async fn plan(&self, sql: &str) -> Result<LogicalPlan> {
        let dialect = self.state.config_options().sql_parser.dialect;
        let mut statement = self.state.sql_to_statement(sql, &dialect).map_err(from_datafusion)?;
        let became_select = vet(&mut statement)?;
        let planned = self.state.statement_to_plan(statement).await;
        let planned = if became_select { planned.and_then(select_to_delete) } else { planned };
        let unknown_table = self.catalog.0.last().unknown_table.take();
        planned
            .map_err(from_datafusion)
            .map_err(|error| unknown_table.filter(|_| error.to_string().contains("not found")).unwrap_or(error))
    }
}
