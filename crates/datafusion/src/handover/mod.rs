//! A plain delete whose condition only DataFusion can evaluate. Its author expects DuckDB's rules.

mod adapted;
mod allowed;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use lakecull_core::{Error, Result, TableName};
use lakecull_exec::ops::{Engine, Options, Report};

use crate::statement::{Outcome, SqlStatement};

/// Deletes by a condition that lakecull's predicates refuse, if it means what it means in DuckDB.
///
/// Whatever follows it, such as a LIMIT or a second statement, is refused.
pub async fn delete_where(engine: Engine, options: Options, table: &TableName, condition: &str) -> Result<Report> {
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let schema = (!table.namespace().is_empty()).then(|| quoted(&table.namespace().join(".")) + ".");
    let sql = format!("DELETE FROM {}{} WHERE {condition}", schema.unwrap_or_default(), quoted(table.name()));
    match SqlStatement::new(engine, options, sql)?.rewritten_by(with_duckdbs_meaning).run().await? {
        Outcome::Changed(report) => Ok(*report),
        _ => Err(Error::invalid("the condition did not make a DELETE")),
    }
}

fn with_duckdbs_meaning(plan: LogicalPlan) -> datafusion::error::Result<LogicalPlan> {
    plan.apply_with_subqueries(|step| allowed::confirm(step).map(|()| TreeNodeRecursion::Continue))?;
    Ok(plan.transform_up_with_subqueries(adapted::step)?.data)
}
