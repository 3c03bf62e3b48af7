//! Refuses the conditions that DataFusion would answer wrongly, and rewrites one that it cannot answer at all.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ExprSchema};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, ExprSchemable, Filter, LogicalPlan, LogicalPlanBuilder, Operator, Projection, Subquery,
    lit,
};

use super::{correlated, terms};
use crate::error::refusal;

/// A condition with the same meaning, which DataFusion will answer rightly.
pub(crate) fn sound(condition: Expr, schema: &DFSchema) -> Result<Expr> {
    let conjuncts = split_conjunction_owned(condition).into_iter().map(|conjunct| match conjunct {
        Expr::InSubquery(within) if within.negated && !within.subquery.outer_ref_columns.is_empty() => {
            not_in_as_not_exists(within, schema)
        }
        other => Ok(other),
    });
    let condition = conjunction(conjuncts.collect::<Result<Vec<_>>>()?).unwrap_or_else(|| lit(true));
    let condition = condition.transform_up(without_unused_columns).data()?;
    vet_filter(&condition, schema)?;
    Ok(condition)
}

/// Likewise for a whole query, such as that of an INSERT.
pub(crate) fn sound_query(query: LogicalPlan) -> Result<LogicalPlan> {
    let sound_step = |step: LogicalPlan| match step {
        LogicalPlan::Filter(filter) => {
            let condition = sound(filter.predicate, filter.input.schema())?;
            Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(condition, filter.input)?)))
        }
        other => {
            other.expressions().iter().try_for_each(|expr| vet(expr, Position::Other))?;
            Ok(Transformed::no(other))
        }
    };
    query.transform_up(sound_step).data()
}

/// EXISTS looks at no column, and those of `SELECT *` over a join would only have names to confuse.
fn without_unused_columns(expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::Exists(Exists { subquery, negated }) = &expr else { return Ok(Transformed::no(expr)) };
    let LogicalPlan::Projection(projection) = subquery.subquery.as_ref() else { return Ok(Transformed::no(expr)) };
    let plan = LogicalPlanBuilder::new_from_arc(Arc::clone(&projection.input)).project([lit(1)])?.build()?;
    Ok(Transformed::yes(Expr::Exists(Exists::new(subquery.with_plan(Arc::new(plan)), *negated))))
}

/// NOT IN becomes a join that minds NULL only if the optimiser has left it exactly one key to hash.
pub(crate) fn confirm_null_aware(optimised: &LogicalPlan) -> Result<()> {
    let check = |plan: &LogicalPlan| match plan {
        LogicalPlan::Join(join) if join.null_aware && (join.on.len() != 1 || join.filter.is_some()) => {
            Err(forgets_null())
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    optimised.apply_with_subqueries(check).map(drop)
}

fn forgets_null() -> DataFusionError {
    refusal(
        "DataFusion would take NULL for FALSE in this IN or NOT IN with a subquery, and match the wrong rows; write it \
         with EXISTS, or as a test of a column that stands alone between ANDs",
    )
}

/// The subquery that an expression is.
pub(crate) fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::SetComparison(comparison) => Some(&comparison.subquery),
        _ => None,
    }
}

/// Where an expression stands, which decides whether a join may answer FALSE for NULL.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// Between a filter's outermost ANDs, where NOT IN becomes a join that knows about NULL.
    Conjunct,
    /// Under nothing but AND and OR, where FALSE is as good as NULL.
    Positive,
    Other,
}

fn vet_filter(condition: &Expr, schema: &DFSchema) -> Result<()> {
    split_conjunction(condition).into_iter().try_for_each(|conjunct| match conjunct {
        Expr::InSubquery(within) if within.negated && !minds_null(within, schema)? => Err(forgets_null()),
        _ => vet(conjunct, Position::Conjunct),
    })
}

/// DataFusion looks for NULL only in the columns of an uncorrelated NOT IN, so it misses one that a function makes.
fn minds_null(within: &InSubquery, schema: &DFSchema) -> Result<bool> {
    let columns = within.expr.column_refs();
    let is_nullable = |column| schema.field_from_column(column).is_ok_and(|field| field.is_nullable());
    Ok(within.subquery.outer_ref_columns.is_empty()
        && !columns.is_empty()
        && (columns.into_iter().any(is_nullable) || !within.expr.nullable(schema)?))
}

fn vet(expr: &Expr, position: Position) -> Result<()> {
    let mut pending = vec![(expr, position)];
    while let Some((expr, position)) = pending.pop() {
        if let (Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }), true) =
            (expr, position != Position::Other)
        {
            pending.extend(terms(expr, *op).map(|term| (term, Position::Positive)));
            continue;
        }
        expr.apply(|inner| {
            vet_node(inner, if std::ptr::eq(inner, expr) { position } else { Position::Other })?;
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(())
}

fn vet_node(expr: &Expr, position: Position) -> Result<()> {
    match expr {
        Expr::SetComparison(_) => {
            Err(refusal("ANY and ALL are not supported in a statement that changes a table; write EXISTS"))
        }
        Expr::InSubquery(InSubquery { negated, .. })
            if position == Position::Other || (*negated && position == Position::Positive) =>
        {
            Err(forgets_null())
        }
        Expr::BinaryExpr(BinaryExpr { op: Operator::IsDistinctFrom | Operator::IsNotDistinctFrom, right, .. })
            if matches!(**right, Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. })) =>
        {
            Err(refusal(
                "DataFusion reads the AND or OR after IS DISTINCT FROM as its operand; put the comparison in parentheses",
            ))
        }
        _ => subquery_of(expr).map_or(Ok(()), |subquery| vet_subquery(expr, subquery)),
    }
}

fn vet_subquery(expr: &Expr, subquery: &Subquery) -> Result<()> {
    correlated::vet(expr, subquery)?;
    subquery.subquery.apply(|plan| {
        match plan {
            LogicalPlan::Filter(filter) => vet_filter(&filter.predicate, filter.input.schema())?,
            _ => plan.expressions().iter().try_for_each(|expr| vet(expr, Position::Other))?,
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

/// `x NOT IN (SELECT y …)` is TRUE exactly when no row has `y = x`, a NULL `y`, or meets a NULL `x`.
fn not_in_as_not_exists(within: InSubquery, schema: &DFSchema) -> Result<Expr> {
    let to_outer = |expr| match expr {
        Expr::Column(column) => {
            let field = Arc::clone(schema.qualified_field_from_column(&column)?.1);
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
        }
        other => Ok(Transformed::no(other)),
    };
    let value = within.expr.transform_up(to_outer).data()?;
    let (member, rows) = member_and_rows(&within.subquery.subquery)?;
    let blocks = member.eq(value).is_not_false();
    // DataFusion can decorrelate one filter, but not one on top of another.
    let (rows, blocks) = match rows.as_ref() {
        LogicalPlan::Filter(filter) => (Arc::clone(&filter.input), filter.predicate.clone().and(blocks)),
        _ => (rows, blocks),
    };
    let plan = LogicalPlanBuilder::new_from_arc(rows).filter(blocks)?.project([lit(1)])?.build()?;
    let subquery = Subquery {
        outer_ref_columns: plan.all_out_ref_exprs(),
        subquery: Arc::new(plan),
        spans: within.subquery.spans,
    };
    Ok(Expr::Exists(Exists::new(subquery, true)))
}

/// The expression that a one-column query returns, and the rows that it is computed from.
fn member_and_rows(query: &Arc<LogicalPlan>) -> Result<(Expr, Arc<LogicalPlan>)> {
    match query.as_ref() {
        LogicalPlan::Distinct(Distinct::All(input)) => member_and_rows(input),
        LogicalPlan::Projection(Projection { expr, input, .. }) if let [member] = expr.as_slice() => {
            Ok((member.clone().unalias(), Arc::clone(input)))
        }
        _ => Err(refusal("a correlated NOT IN must be over a plain SELECT; write it with NOT EXISTS")),
    }
}
