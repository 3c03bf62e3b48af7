//! Makes overflow and lossy casts errors, in statements that change a table.
//!
//! DataFusion wraps integers around and cuts fractions off, and has no setting against either. So the operations that
//! could do so are replaced by functions that fail instead. Every replacement keeps its expression's name and type.

mod arithmetic;
mod casts;
mod insert;
mod sums;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{EmptyRelation, Expr, Filter, LogicalPlan};

pub(crate) use self::insert::with_exact_casts;
use crate::fold::input_schema;

/// A query with its subqueries, checked. Checking it again changes no result.
pub(crate) fn checked_query(query: LogicalPlan) -> Result<LogicalPlan> {
    Ok(query.transform_up_with_subqueries(checked_step)?.data)
}

/// A condition on these columns, checked.
pub(crate) fn checked_condition(condition: Expr, schema: DFSchemaRef) -> Result<Expr> {
    let rows = Arc::new(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema }));
    Ok(checked_query(LogicalPlan::Filter(Filter::try_new(condition, rows)?))?.expressions().swap_remove(0))
}

fn checked_step(step: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (input, output, names) = (input_schema(&step)?, Arc::clone(step.schema()), NamePreserver::new(&step));
    let check = |expr: Expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|expr| checked_node(expr, &input))?.update_data(|expr| name.restore(expr)))
    };
    let checked = step.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(check),
        _ => check(expr),
    })?;
    match checked.data {
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) if checked.transformed => {
            checked.map_data(|step| sums::narrowed(step, &output))
        }
        _ => Ok(checked),
    }
}

/// The node's operands are checked already.
fn checked_node(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    arithmetic::checked(expr, schema)?
        .transform_data(|expr| casts::checked(expr, schema))?
        .transform_data(|expr| sums::widened(expr, schema))
}
