//! Folding as a part of the optimiser.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

use super::Folder;

/// The same rules, with folding in place of the simplifier.
pub(crate) fn without_simplifier(optimizer: &Optimizer) -> Optimizer {
    let rules = optimizer.rules.iter().map(|rule| match rule.name() {
        name if name == SimplifyExpressions::new().name() => Arc::new(FoldConstants) as _,
        name if name == PushDownFilter::new().name() => Arc::new(PushDownFolded(Arc::clone(rule))) as _,
        _ => Arc::clone(rule),
    });
    Optimizer::with_rules(rules.collect())
}

/// The columns that the expressions of one step of a plan can name.
pub(crate) fn input_schema(step: &LogicalPlan) -> Result<DFSchema> {
    match step {
        LogicalPlan::TableScan(scan) => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())
        }
        _ => Ok(merge_schema(&step.inputs())),
    }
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
        let (folder, names) = (Folder::new(Arc::new(input_schema(&plan)?), config), NamePreserver::new(&plan));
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

/// Pushing a filter down puts constants into it, and then merges its comparisons as if they had been folded.
#[derive(Debug)]
struct PushDownFolded(Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for PushDownFolded {
    fn name(&self) -> &str {
        "lakecull_push_down_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let folded = match plan {
            LogicalPlan::Filter(_) => FoldConstants.rewrite(plan, config)?,
            _ => Transformed::no(plan),
        };
        folded.transform_data(|plan| self.0.rewrite(plan, config))
    }
}
