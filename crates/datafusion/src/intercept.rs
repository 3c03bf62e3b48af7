//! Takes DELETE and TRUNCATE out of the optimiser's reach, and refuses every shape that it does not know.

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
    DmlStatement, Expr, Extension, LogicalPlan, TableSource, UserDefinedLogicalNodeCore, WriteOp, lit,
};
use datafusion::optimizer::AnalyzerRule;

use crate::error::refusal;
use crate::provider::LakeTable;

#[derive(Debug)]
pub(crate) struct InterceptDelete;

impl AnalyzerRule for InterceptDelete {
    fn name(&self) -> &str {
        "lakecull_delete"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let intercept = |plan: LogicalPlan| {
            let LogicalPlan::Dml(statement) = &plan else { return Ok(Transformed::no(plan)) };
            Ok(match delete_node(statement)? {
                Some(node) => Transformed::yes(LogicalPlan::Extension(Extension { node: Arc::new(node) })),
                None => Transformed::no(plan),
            })
        };
        plan.transform_down(intercept).data()
    }
}

fn lake_table(source: &Arc<dyn TableSource>) -> Option<Arc<LakeTable>> {
    let provider: Arc<dyn TableProvider> = source_as_provider(source).ok()?;
    Arc::downcast(provider).ok()
}

fn delete_node(statement: &DmlStatement) -> Result<Option<DeleteNode>> {
    let Some(table) = lake_table(&statement.target) else { return Ok(None) };
    let (qualifier, condition) = match &statement.op {
        WriteOp::Delete => condition_of(&statement.input, &table)?,
        WriteOp::Truncate => (statement.table_name.clone(), lit(true)),
        WriteOp::Update => return Err(refusal("UPDATE is not supported; replace the rows with `overwrite --on`")),
        WriteOp::MergeInto(_) => return Err(refusal("MERGE is not supported; replace the rows with `overwrite --on`")),
        _ => return Ok(None),
    };
    Ok(Some(DeleteNode { table, qualifier, condition, schema: Arc::clone(&statement.output_schema) }))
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
