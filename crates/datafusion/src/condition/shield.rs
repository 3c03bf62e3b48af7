//! Keeps DataFusion's simplifier from the rewrites that change which rows match.
//!
//! It turns `fee::INT > 3` into `fee > 3`, and it merges the IN lists of an OR, or of a negated AND, into a constant that
//! forgets NULL. A function that returns its argument hides such parts from it.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Cast, ColumnarValue, Expr, ExprSchemable, Filter, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, TryCast, Volatility, lit,
};

use super::subquery::{subquery_mut, subquery_of};

/// The condition with those parts hidden, in the filters of its subqueries too.
pub(crate) fn shielded(condition: Expr, schema: &DFSchema) -> Result<Expr> {
    // Between the outermost ANDs, FALSE is as good as NULL, and filters must stay visible to be pushed down.
    let conjuncts = split_conjunction_owned(condition).into_iter();
    let conjuncts = conjuncts.map(|conjunct| conjunct.transform_up(|expr| shield_node(expr, schema)).data());
    Ok(conjunction(conjuncts.collect::<Result<Vec<_>>>()?).unwrap_or_else(|| lit(true)))
}

/// What a shield hides, if the expression is one.
pub(super) fn inside(expr: &Expr) -> Option<&Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    call.func.inner().downcast_ref::<AsWritten>().and(call.args.first())
}

fn shield_node(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let shield = |expr| ScalarUDF::from(AsWritten(Signature::any(1, Volatility::Immutable))).call(vec![expr]);
    if let Some(subquery) = subquery_mut(&mut expr) {
        subquery.subquery = Arc::new(subquery.subquery.as_ref().clone().transform_up(shield_filter)?.data);
    } else if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) = &mut expr {
        for operand in [left, right] {
            let is_junction =
                matches!(**operand, Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }));
            if !is_junction && !operand.exists(|expr| Ok(subquery_of(expr).is_some()))? {
                **operand = shield(std::mem::take(operand));
            }
        }
    } else if loses_digits(&expr, schema)? {
        expr = shield(expr);
    } else {
        return Ok(Transformed::no(expr));
    }
    Ok(Transformed::yes(expr))
}

fn shield_filter(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Filter(Filter { predicate, input, .. }) = plan else { return Ok(Transformed::no(plan)) };
    Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(shielded(predicate, input.schema())?, input)?)))
}

/// Whether this is a cast that loses a decimal's digits or a timestamp's precision.
fn loses_digits(expr: &Expr, schema: &DFSchema) -> Result<bool> {
    let (Expr::Cast(Cast { expr: inner, field }) | Expr::TryCast(TryCast { expr: inner, field })) = expr else {
        return Ok(false);
    };
    Ok(match (&inner.get_type(schema)?, field.data_type()) {
        (DataType::Decimal128(_, from), DataType::Decimal128(_, to)) => to < from,
        (DataType::Decimal128(_, scale), to) => *scale > 0 && to.is_integer(),
        (DataType::Timestamp(from, _), DataType::Timestamp(to, _)) => to < from,
        _ => false,
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct AsWritten(Signature);

impl ScalarUDFImpl for AsWritten {
    fn name(&self) -> &str {
        "as_written"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        arguments.first().cloned().ok_or_else(|| internal_datafusion_err!("as_written takes one argument"))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        call.args.pop().ok_or_else(|| internal_datafusion_err!("as_written takes one argument"))
    }
}
