//! A DELETE's condition, simplified exactly as far as the same SELECT's would be.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, TryCast};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyExpressions};

use crate::error::refusal;

/// Either way `now()` is fixed and constants are folded.
pub(crate) fn simplified(condition: &Expr, schema: DFSchema, session: &dyn Session) -> Result<Expr> {
    let schema = Arc::new(schema);
    let context = SimplifyContext::builder()
        .with_schema(Arc::clone(&schema))
        .with_config_options(Arc::clone(session.config().options()))
        .with_query_execution_start_time(session.execution_props().query_execution_start_time);
    let simplifier = ExprSimplifier::new(context.build());
    if !simplifies(session) {
        let fold = |expr: Expr| match expr.any_column_refs() || expr.is_volatile() {
            true => Ok(Transformed::no(expr)),
            false => Ok(Transformed::new(simplifier.simplify(expr)?, true, TreeNodeRecursion::Jump)),
        };
        return condition.clone().transform_down(fold).data();
    }

    // The optimiser rewrites `fee::INT > 3` as `fee > 3`, which other rows meet. Neither answer is safe to delete by.
    let simplified = simplifier.simplify(condition.clone())?;
    let kept = narrowing_casts(&simplified, &schema)?.len();
    let written = narrowing_casts(condition, &schema)?;
    match written.first().filter(|_| kept < written.len()) {
        None => Ok(simplified),
        Some(cast) => Err(refusal(format!(
            "DataFusion's optimiser would drop the cast in {}, and so match other rows than it says; compare the \
             column itself, or use floor or date_trunc",
            cast.human_display()
        ))),
    }
}

fn simplifies(session: &dyn Session) -> bool {
    let name = SimplifyExpressions::new().name().to_owned();
    let state = session.as_any().downcast_ref::<SessionState>();
    state.is_some_and(|state| state.optimizers().iter().any(|rule| rule.name() == name))
}

/// The casts of columns that lose a decimal's digits or a timestamp's precision.
fn narrowing_casts<'a>(condition: &'a Expr, schema: &DFSchema) -> Result<Vec<&'a Expr>> {
    let mut casts = Vec::new();
    condition.apply(|expr| {
        if let Expr::Cast(Cast { expr: inner, field }) | Expr::TryCast(TryCast { expr: inner, field }) = expr
            && inner.any_column_refs()
        {
            let narrows = match (&inner.get_type(schema)?, field.data_type()) {
                (DataType::Decimal128(_, from), DataType::Decimal128(_, to)) => to < from,
                (DataType::Decimal128(_, scale), to) => *scale > 0 && to.is_integer(),
                (DataType::Timestamp(from, _), DataType::Timestamp(to, _)) => to < from,
                _ => false,
            };
            casts.extend(narrows.then_some(expr));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(casts)
}
