//! One statement on one lake, in a context of its own.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{BinaryExpr, DmlStatement, Expr, ExprSchemable, LogicalPlan, Operator, WriteOp};
use datafusion::physical_plan::{collect, execute_stream};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use lakecull_core::{Error, ErrorKind, Result, TableName};
use lakecull_exec::ops::{Engine, Options, Report};

use crate::catalog::{LakeCatalog, NO_SCHEMA};
use crate::error::from_datafusion;
use crate::install;

const CATALOG: &str = "lake";

/// What a statement gave.
pub enum Outcome {
    /// The rows of a query.
    Rows(SchemaRef, BoxStream<'static, Result<RecordBatch>>),
    /// The plan of an EXPLAIN.
    Plan(String),
    /// The report of a DELETE, INSERT or TRUNCATE.
    Changed(Box<Report>),
}

/// Runs a statement with the lake as its default catalog. A conflict that needs it runs the statement again.
pub async fn run(engine: Engine, options: Options, sql: &str) -> Result<Outcome> {
    Runner::new(engine, options)?.run(sql).await
}

/// Deletes by a condition that only DataFusion can evaluate. The text must be known to be one whole expression.
pub async fn delete_where(engine: Engine, options: Options, table: &TableName, condition: &str) -> Result<Report> {
    let quoted = |name: &str| ast::Ident::with_quote('"', name).to_string();
    let schema = (!table.namespace().is_empty()).then(|| quoted(&table.namespace().join(".")) + ".");
    let sql = format!("DELETE FROM {}{} WHERE {condition}", schema.unwrap_or_default(), quoted(table.name()));
    let runner = Runner::new(engine, options)?;
    let rules_differ = rules_differ(&runner.plan(&sql).await?).map_err(from_datafusion)?;
    let Outcome::Changed(mut report) = runner.run(&sql).await? else {
        return Err(Error::invalid("the condition did not make a DELETE"));
    };
    report.warnings.extend(rules_differ.then(|| {
        "the whole condition was evaluated by DataFusion, whose rules for floats and division differ from DuckDB's"
            .to_owned()
    }));
    Ok(*report)
}

/// Whether the condition has a float or a division, where the user may be expecting DuckDB's answer.
fn rules_differ(delete: &LogicalPlan) -> Result<bool, DataFusionError> {
    delete.exists(|plan| {
        let LogicalPlan::Filter(filter) = plan else { return Ok(false) };
        filter.predicate.exists(|expr| {
            let is_float = expr.get_type(filter.input.schema()).is_ok_and(|ty| ty.is_floating());
            Ok(is_float || matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::Divide, .. })))
        })
    })
}

struct Runner {
    catalog: LakeCatalog,
    /// One state for every attempt, so that `now()` does not move.
    state: SessionState,
}

impl Runner {
    fn new(engine: Engine, options: Options) -> Result<Self> {
        let catalog = LakeCatalog::new(engine, options, Vec::new())?;
        let config = SessionConfig::new()
            .with_create_default_catalog_and_schema(false)
            .with_default_catalog_and_schema(CATALOG, NO_SCHEMA);
        let context = SessionContext::new_with_config(config);
        context.register_catalog(CATALOG, Arc::new(catalog.clone()));
        install(&context);
        Ok(Self { catalog, state: context.state() })
    }

    async fn run(&self, sql: &str) -> Result<Outcome> {
        let mut reruns = 0;
        loop {
            match self.run_once(sql).await {
                Err(error) if error.kind() == ErrorKind::Conflict && reruns < self.catalog.0.options.retries => {
                    reruns += 1
                }
                Ok(Outcome::Changed(mut report)) => {
                    report.attempts = report.attempts.saturating_add(reruns);
                    return Ok(Outcome::Changed(report));
                }
                outcome => return outcome,
            }
        }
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
        Ok(match (logical, lake.last().report.take()) {
            (LogicalPlan::Dml(_), Some(report)) => Outcome::Changed(Box::new(report)),
            _ => {
                let plans = batches.iter().filter_map(|batch| batch.columns().last()?.as_string_opt::<i32>());
                Outcome::Plan(plans.flatten().flatten().map(str::trim_end).collect::<Vec<_>>().join("\n"))
            }
        })
    }

    async fn plan(&self, sql: &str) -> Result<LogicalPlan> {
        let dialect = self.state.config_options().sql_parser.dialect;
        let statement = self.state.sql_to_statement(sql, &dialect).map_err(from_datafusion)?;
        let aliased = vet(&statement)?;
        let planned = match aliased {
            Some(select) => self.aliased_delete(&select).await,
            None => self.state.statement_to_plan(statement).await,
        };
        let unknown_table = self.catalog.0.last().unknown_table.take();
        planned
            .map_err(from_datafusion)
            .map_err(|error| unknown_table.filter(|_| error.to_string().contains("not found")).unwrap_or(error))
    }

    /// DataFusion drops the alias of a DELETE's table, so the condition is planned as a SELECT's instead.
    async fn aliased_delete(&self, select: &str) -> Result<LogicalPlan, DataFusionError> {
        let plan = self.state.create_logical_plan(select).await?;
        let rows = plan.inputs().first().map_or_else(|| plan.clone(), |input| (*input).clone());
        let mut source = &rows;
        while let [input] = source.inputs().as_slice() {
            source = input;
        }
        let LogicalPlan::TableScan(scan) = source else {
            return Err(DataFusionError::Plan("a DELETE needs a table".to_owned()));
        };
        let (name, target) = (scan.table_name.clone(), Arc::clone(&scan.source));
        Ok(LogicalPlan::Dml(DmlStatement::new(name, target, WriteOp::Delete, Arc::new(rows))))
    }
}

/// Refuses what is not supported, and what DataFusion would silently leave out.
///
/// For a DELETE whose table has an alias, returns the SELECT of the same rows.
fn vet(statement: &Statement) -> Result<Option<String>> {
    let unsupported = |what: &str| {
        Error::unsupported(format!(
            "{what} is not supported; the statements are SELECT, INSERT, DELETE, TRUNCATE and EXPLAIN"
        ))
    };
    let first_word = || statement.to_string().split_whitespace().next().unwrap_or_default().to_owned();
    let delete = match statement {
        Statement::Explain(explain) => return vet(&explain.statement).map(|_| None),
        Statement::Statement(statement) => match statement.as_ref() {
            ast::Statement::Delete(delete) => delete,
            ast::Statement::Query(_) | ast::Statement::Insert(_) | ast::Statement::Truncate(_) => return Ok(None),
            _ => return Err(unsupported(&first_word())),
        },
        _ => return Err(unsupported(&first_word())),
    };
    let clauses = [
        ("USING", delete.using.is_some()),
        ("RETURNING", delete.returning.is_some() || delete.output.is_some()),
        ("LIMIT", delete.limit.is_some()),
        ("ORDER BY", !delete.order_by.is_empty()),
    ];
    if let Some((clause, _)) = clauses.iter().find(|(_, present)| *present) {
        return Err(Error::unsupported(format!(
            "DELETE with {clause} is not supported; say which rows in WHERE, with a subquery if need be"
        )));
    }
    let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) = &delete.from;
    // Anything that the text of the target holds beyond its name and alias, such as a sample, would be ignored.
    let plain = match from.as_slice() {
        [target @ ast::TableWithJoins { relation: ast::TableFactor::Table { name, alias, .. }, .. }] => {
            let bare = alias.as_ref().map_or_else(|| name.to_string(), |alias| format!("{name} {alias}"));
            let renames_columns = alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
            (delete.tables.is_empty() && !renames_columns && target.to_string() == bare)
                .then_some((bare, alias.is_some()))
        }
        _ => None,
    };
    let (target, has_alias) =
        plain.ok_or_else(|| Error::unsupported("DELETE takes one table's name and an alias, and nothing else"))?;
    let filter = delete.selection.as_ref().map(|condition| format!(" WHERE {condition}"));
    Ok(has_alias.then(|| format!("SELECT 1 FROM {target}{}", filter.unwrap_or_default())))
}
