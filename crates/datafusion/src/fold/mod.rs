//! Stands in for DataFusion's expression simplifier, some of whose rewrites change which rows match.
//!
//! That one drops casts that lose digits or a zone, merges IN lists into constants that forget NULL, and copies calls
//! of volatile functions. This one does only what evaluation and pruning need, and leaves the rest as it was written.

mod casts;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Between, Expr, LogicalPlan};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyExpressions};
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

pub(crate) use self::casts::keeps_values_apart;
use crate::error::refusal;

/// The same rules, with this folding in place of the simplifier.
pub(crate) fn without_simplifier(optimizer: &Optimizer) -> Optimizer {
    let rules = optimizer.rules.iter().map(|rule| match rule.name() == SimplifyExpressions::new().name() {
        true => Arc::new(FoldConstants) as _,
        false => Arc::clone(rule),
    });
    Optimizer::with_rules(rules.collect())
}

/// An expression over these columns, with `now()` fixed and constants folded.
pub(crate) fn folded(expr: Expr, schema: DFSchemaRef, config: &dyn OptimizerConfig) -> Result<Expr> {
    Ok(Folder::new(schema, config).fold(expr)?.data)
}

#[derive(Debug)]
struct FoldConstants;

impl OptimizerRule for FoldConstants {
    fn name(&self) -> &str {
        "lakecull_fold_constants"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let schema = match &plan {
            LogicalPlan::TableScan(scan) => {
                DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
            }
            _ => merge_schema(&plan.inputs()),
        };
        let (folder, names) = (Folder::new(Arc::new(schema), config), NamePreserver::new(&plan));
        let fold = |expr: Expr| {
            let name = names.save(&expr);
            Ok(folder.fold(expr)?.update_data(|expr| name.restore(expr)))
        };
        plan.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(fold),
            _ => fold(expr),
        })
    }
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
        if let Some(exact) = casts::decimal_as_written(&expr) {
            return Ok(Transformed::yes(exact));
        }
        if is_constant(&expr)?
            && let constant @ Expr::Literal(..) = self.evaluator.simplify(expr.clone())?
        {
            return Ok(Transformed::yes(constant));
        }
        let calls = match expr {
            Expr::Between(_) | Expr::ScalarFunction(_) => volatile_calls(&expr)?,
            _ => return casts::unwrapped(expr, &self.context),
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
