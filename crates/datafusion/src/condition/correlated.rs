//! The shapes of a correlated subquery that DataFusion turns into the right join.
//!
//! It lifts each condition that names an outer column to the top of the subquery, through whatever is in the way. That
//! keeps the meaning for a few kinds of step only, so every other is refused.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Cast, Distinct, Expr, ExprSchemable, Filter, LogicalPlan, Operator, Subquery,
};

use crate::error::refusal;
use crate::fold::keeps_values_apart;

/// `test` is the EXISTS, IN or scalar expression that holds the subquery.
pub(super) fn vet(test: &Expr, subquery: &Subquery) -> Result<()> {
    let root = subquery.subquery.as_ref();
    let (mut plan, mut lifted) = (root, HashSet::new());
    let (mut has_steps_above, mut is_aggregated) = (false, false);
    while !plan.all_out_ref_exprs().is_empty() {
        let input = match plan {
            LogicalPlan::Filter(filter) => {
                for condition in split_conjunction(&filter.predicate).into_iter().filter(|part| part.contains_outer()) {
                    if is_aggregated && !picks_one_group(condition, filter) {
                        return Err(unsupported("an aggregate whose link to the outer row is not `column = value`"));
                    }
                    lifted.extend(condition.column_refs());
                }
                has_steps_above = true;
                &filter.input
            }
            _ if plan.contains_outer_reference() => return Err(unsupported("an outer column outside its WHERE")),
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::Distinct(Distinct::All(input)) => input,
            LogicalPlan::Aggregate(aggregate) => {
                vet_aggregate(test, aggregate, has_steps_above)?;
                (has_steps_above, is_aggregated) = (true, is_aggregated || !aggregate.aggr_expr.is_empty());
                &aggregate.input
            }
            LogicalPlan::Limit(limit)
                if limit.skip.is_none() && matches!(test, Expr::Exists(_)) && !has_steps_above =>
            {
                &limit.input
            }
            LogicalPlan::Limit(_) => return Err(unsupported("a LIMIT or OFFSET")),
            LogicalPlan::Sort(_) => return Err(unsupported("an ORDER BY")),
            LogicalPlan::Window(_) => return Err(unsupported("a window function")),
            _ => return Err(unsupported("an outer column inside a join, a set operation or a derived table")),
        };
        plan = input;
    }
    vet_names(&lifted, &root.schema().columns())
}

/// Without GROUP BY, an aggregate gives a row even for no rows, which only the plainest join puts back.
fn vet_aggregate(test: &Expr, aggregate: &Aggregate, has_steps_above: bool) -> Result<()> {
    match aggregate.group_expr.as_slice() {
        [] if !matches!(test, Expr::ScalarSubquery(_)) => Err(unsupported("an aggregate without GROUP BY")),
        [] if has_steps_above => Err(unsupported("HAVING without GROUP BY")),
        keys if keys.iter().any(|key| matches!(key, Expr::GroupingSet(_))) => Err(unsupported("grouping sets")),
        _ => Ok(()),
    }
}

/// The rows are grouped by the inner column itself, so two of its values must not equal one outer value.
fn picks_one_group(condition: &Expr, filter: &Filter) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return false };
    let is_column = |expr: &Expr| match expr {
        Expr::Cast(Cast { expr, field }) if expr.try_as_col().is_some() => {
            expr.get_type(filter.input.schema()).is_ok_and(|ty| keeps_values_apart(&ty, field.data_type()))
        }
        other => other.try_as_col().is_some(),
    };
    (is_column(left) && !right.any_column_refs()) || (is_column(right) && !left.any_column_refs())
}

/// At the top, columns lose the names of their tables.
fn vet_names(lifted: &HashSet<&Column>, returned: &[Column]) -> Result<()> {
    let has_twin = |column: &&&Column| {
        lifted.iter().copied().chain(returned).any(|other| other.name == column.name && other != **column)
    };
    match lifted.iter().find(has_twin) {
        None => Ok(()),
        Some(column) => Err(refusal(format!(
            "DataFusion would confuse two columns called \"{}\" in this correlated subquery; select fewer columns, \
             or join in a derived table that names them apart",
            column.name
        ))),
    }
}

fn unsupported(what: &str) -> DataFusionError {
    refusal(format!(
        "DataFusion cannot be trusted with {what} in a correlated subquery; compute that part in a derived table \
         that names no outer column, and correlate in the WHERE above it"
    ))
}
