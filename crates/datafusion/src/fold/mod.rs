//! Stands in for DataFusion's expression simplifier, some of whose rewrites change which rows match.
//!
//! That one drops casts that lose digits or a zone, merges IN lists into constants that forget NULL, and copies calls
//! of volatile functions. This one does only what evaluation and pruning need, and leaves the rest as it was written.

mod casts;
mod decimals;
mod rules;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Operator, binary_expr, lit};
use datafusion::optimizer::OptimizerConfig;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

pub(crate) use self::casts::keeps_values_apart;
pub(crate) use self::rules::{input_schema, without_simplifier};
use crate::error::refusal;

/// Functions that are evaluated as written, because their rewrites assume that a scalar subquery is never NULL.
const NOT_REWRITTEN: [&str; 2] = ["power", "log"];

/// An expression over these columns, with `now()` fixed and constants folded.
pub(crate) fn folded(expr: Expr, schema: DFSchemaRef, config: &dyn OptimizerConfig) -> Result<Expr> {
    Ok(Folder::new(schema, config).fold(expr)?.data)
}

struct Folder {
    context: SimplifyContext,
    evaluator: ExprSimplifier,
}

impl Folder {
    fn new(schema: DFSchemaRef, config: &dyn OptimizerConfig) -> Self {
        let context = SimplifyContext::builder()
            .with_schema(schema)
            .with_config_options(config.options())
            .with_query_execution_start_time(config.query_execution_start_time())
            .build();
        Self { evaluator: ExprSimplifier::new(context.clone()), context }
    }

    fn fold(&self, expr: Expr) -> Result<Transformed<Expr>> {
        expr.transform_up(|expr| self.fold_node(expr))
    }

    /// The node's operands are folded already.
    fn fold_node(&self, expr: Expr) -> Result<Transformed<Expr>> {
        if let Some(exact) = decimals::by_digits(&expr, &self.context) {
            return Ok(Transformed::yes(self.fold_node(exact)?.data));
        }
        if is_constant(&expr)?
            && let constant @ Expr::Literal(..) = self.evaluator.simplify(expr.clone())?
        {
            return Ok(Transformed::yes(constant));
        }
        let calls = match expr {
            Expr::ScalarFunction(ref call) if NOT_REWRITTEN.contains(&call.name()) => return Ok(Transformed::no(expr)),
            Expr::Between(_) | Expr::ScalarFunction(_) => volatile_calls(&expr)?,
            _ => return casts::unwrapped(expr, &self.context)?.transform_data(|expr| Ok(in_usual_form(expr))),
        };
        let (name, rewritten) = match expr {
            Expr::Between(Between { expr, negated, low, high }) => {
                let within = expr.clone().gt_eq(*low).and(expr.lt_eq(*high));
                ("BETWEEN".to_owned(), if negated { !within } else { within })
            }
            // Some functions, such as `coalesce`, exist only as this rewrite.
            Expr::ScalarFunction(ScalarFunction { func, args }) => match func.simplify(args, &self.context)? {
                ExprSimplifyResult::Simplified(rewritten) => (func.name().to_owned(), rewritten),
                ExprSimplifyResult::Original(args) => {
                    return Ok(Transformed::no(Expr::ScalarFunction(ScalarFunction { func, args })));
                }
            },
            other => return Ok(Transformed::no(other)),
        };
        if volatile_calls(&rewritten)? > calls {
            return Err(refusal(format!(
                "{name} would call a volatile function, such as random(), twice for one row; use a single comparison"
            )));
        }
        // A function may answer with itself, so it is not asked again.
        let operands = rewritten.transform_up(|expr| match expr {
            Expr::ScalarFunction(ref call) if call.name() == name => Ok(Transformed::no(expr)),
            _ => self.fold_node(expr),
        })?;
        Ok(Transformed::yes(operands.data))
    }
}

/// The optimiser's other rules count on a comparison's literal being on the right, and neither NULL nor `-0.0`.
fn in_usual_form(expr: Expr) -> Transformed<Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), right }) = &expr else {
        return Transformed::no(expr);
    };
    let (subject, op, constant, is_swapped) = match (left.as_literal(), right.as_literal(), op.swap()) {
        (None, Some(constant), _) => (left, *op, constant, false),
        (Some(constant), None, Some(mirrored)) => (right, mirrored, constant, true),
        _ => return Transformed::no(expr),
    };
    let constant = match *constant {
        _ if constant.is_null() => return Transformed::yes(lit(ScalarValue::Boolean(None))),
        ScalarValue::Float64(Some(zero)) if zero == 0.0 && zero.is_sign_negative() => lit(0.0_f64),
        ScalarValue::Float32(Some(zero)) if zero == 0.0 && zero.is_sign_negative() => lit(0.0_f32),
        _ if is_swapped => lit(constant.clone()),
        _ => return Transformed::no(expr),
    };
    Transformed::yes(binary_expr((**subject).clone(), op, constant))
}

/// Whether it is an operation on literals that gives one value for the whole statement.
fn is_constant(expr: &Expr) -> Result<bool> {
    let is_operation = match expr {
        Expr::ScalarFunction(_) => !expr.is_volatile_node(),
        Expr::BinaryExpr(_) | Expr::Cast(_) | Expr::TryCast(_) | Expr::Negative(_) | Expr::Not(_) => true,
        Expr::Between(_) | Expr::Case(_) | Expr::InList(_) | Expr::Like(_) => true,
        Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::IsTrue(_) | Expr::IsNotTrue(_) => true,
        Expr::IsFalse(_) | Expr::IsNotFalse(_) => true,
        _ => false,
    };
    let go_on = |operand: &Expr| match operand {
        Expr::Literal(..) => Ok(TreeNodeRecursion::Continue),
        _ => Ok(TreeNodeRecursion::Stop),
    };
    Ok(is_operation && expr.apply_children(go_on)? == TreeNodeRecursion::Continue)
}

fn volatile_calls(expr: &Expr) -> Result<usize> {
    let mut calls = 0;
    expr.apply(|expr| {
        calls += usize::from(expr.is_volatile_node());
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(calls)
}
