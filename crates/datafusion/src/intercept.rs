//! Catches each statement that changes a lake's table before DataFusion optimises it.
//!
//! A DELETE or TRUNCATE is taken out of the optimiser's reach, and refused unless its shape is known. An INSERT stays
//! in the plan, with its query checked.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::catalog::default_table_source::source_as_provider;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchemaRef, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    DmlStatement, Expr, Extension, LogicalPlan, LogicalPlanBuilder, TableSource, UserDefinedLogicalNodeCore, WriteOp,
    lit,
};
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};

use crate::checked::{checked_query, with_exact_casts};
use crate::condition::sound_query;
use crate::error::refusal;
use crate::provider::LakeTable;

/// The alias that marks an INSERT's input as checked. Once the optimiser has been over it, its implicit casts can no
/// longer be told from those that the user wrote.
const CHECKED: &str = "lakecull_checked";

#[derive(Debug)]
pub(crate) struct InterceptChanges;

impl AnalyzerRule for InterceptChanges {
    fn name(&self) -> &str {
        "lakecull_changes"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_down(intercept).data()
    }
}

fn intercept(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let Some((statement, table)) = lake_change(&plan) else { return Ok(Transformed::no(plan)) };
    let (qualifier, condition) = match &statement.op {
        WriteOp::Delete => condition_of(&statement.input, &table)?,
        WriteOp::Truncate => (statement.table_name.clone(), lit(true)),
        WriteOp::Insert(_) => {
            return plan.map_children(|rows| checked_rows(sound_query(rows)?, &table).map(Transformed::yes));
        }
        WriteOp::Update => {
            return Err(refusal("UPDATE is not supported in a context of your own; use Lake::sql or Table::update"));
        }
        WriteOp::MergeInto(_) => return Err(refusal("MERGE is not supported; use Table::merge")),
        _ => return Ok(Transformed::no(plan)),
    };
    let node = DeleteNode { table, qualifier, condition, schema: Arc::clone(&statement.output_schema) };
    Ok(Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(node) })))
}

fn checked_rows(rows: LogicalPlan, table: &LakeTable) -> Result<LogicalPlan> {
    if is_checked(&rows) {
        return checked_query(rows);
    }
    let rows = checked_query(with_exact_casts(rows, &table.described.schema)?)?;
    LogicalPlanBuilder::from(rows).alias(CHECKED)?.build()
}

fn is_checked(rows: &LogicalPlan) -> bool {
    matches!(rows, LogicalPlan::SubqueryAlias(aliased) if aliased.alias.table() == CHECKED)
}

/// PREPARE optimises a statement without analysing it, which would fold an overflow or a lossy cast into a constant.
/// This rule comes first in the optimiser, and finds nothing to do in a statement that was analysed.
#[derive(Debug)]
pub(crate) struct CheckPrepared;

impl OptimizerRule for CheckPrepared {
    fn name(&self) -> &str {
        "lakecull_check_prepared"
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        match lake_change(&plan) {
            Some((DmlStatement { op: WriteOp::Insert(_), input, .. }, table)) if !is_checked(input) => {
                plan.map_children(|rows| checked_rows(rows, &table).map(Transformed::yes))
            }
            Some((DmlStatement { op: WriteOp::Delete, .. }, _)) => {
                plan.map_children(|rows| checked_query(rows).map(Transformed::yes))
            }
            _ => Ok(Transformed::no(plan)),
        }
    }
}

/// The statement and its target, if this step of a plan changes a lake's table.
pub(crate) fn lake_change(step: &LogicalPlan) -> Option<(&DmlStatement, Arc<LakeTable>)> {
    let LogicalPlan::Dml(statement) = step else { return None };
    Some((statement, lake_table(&statement.target)?))
}

fn lake_table(source: &Arc<dyn TableSource>) -> Option<Arc<LakeTable>> {
    let provider: Arc<dyn TableProvider> = source_as_provider(source).ok()?;
    Arc::downcast(provider).ok()
}

/// The name that the condition calls the table by, and the condition, if the input is no more than that.
fn condition_of(input: &LogicalPlan, table: &Arc<LakeTable>) -> Result<(TableReference, Expr)> {
    let (filter, source) = match input {
        LogicalPlan::Filter(filter) => (Some(filter.predicate.clone()), filter.input.as_ref()),
        other => (None, other),
    };
    let (alias, source) = match source {
        LogicalPlan::SubqueryAlias(aliased) => (Some(&aliased.alias), aliased.input.as_ref()),
        other => (None, other),
    };
    match source {
        LogicalPlan::TableScan(scan)
            if scan.fetch.is_none()
                && (alias.is_none() || scan.filters.is_empty())
                && lake_table(&scan.source)
                    .is_some_and(|scanned| Arc::ptr_eq(&scanned.described, &table.described)) =>
        {
            let condition = conjunction(filter.into_iter().chain(scan.filters.iter().cloned()));
            Ok((alias.unwrap_or(&scan.table_name).clone(), condition.unwrap_or_else(|| lit(true))))
        }
        LogicalPlan::Limit(_) => Err(refusal("DELETE with LIMIT is not supported, since it would pick rows by chance")),
        other => Err(refusal(format!(
            "a DELETE must filter its own table and do nothing else, but this one's plan has {}; if it was optimised \
             or prepared beforehand, run it directly",
            other.display()
        ))),
    }
}

/// A DELETE. It shows the optimiser no input and no expression, so nothing of it can be rewritten.
#[derive(Clone, Debug)]
pub(crate) struct DeleteNode {
    pub(crate) table: Arc<LakeTable>,
    pub(crate) qualifier: TableReference,
    pub(crate) condition: Expr,
    schema: DFSchemaRef,
}

impl DeleteNode {
    fn identity(&self) -> (usize, &TableReference, &Expr) {
        (Arc::as_ptr(&self.table).addr(), &self.qualifier, &self.condition)
    }
}

impl PartialEq for DeleteNode {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for DeleteNode {}

impl PartialOrd for DeleteNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for DeleteNode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl UserDefinedLogicalNodeCore for DeleteNode {
    fn name(&self) -> &str {
        "LakeDelete"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LakeDelete: table={}, condition={}", self.table.described.name, self.condition)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}
