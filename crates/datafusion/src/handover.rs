//! A plain delete whose condition only DataFusion can evaluate. Its author expects DuckDB's rules.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast};
use lakecull_core::{Error, Result, TableName};
use lakecull_exec::ops::{Engine, Options, Report};

use crate::error::{from_datafusion, refusal};
use crate::statement::{Outcome, SqlStatement};

/// Deletes by a condition that lakecull's predicates refuse. Whatever follows it, such as a LIMIT or a second statement, is refused in planning.
pub async fn delete_where(engine: Engine, options: Options, table: &TableName, condition: &str) -> Result<Report> {
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let schema = (!table.namespace().is_empty()).then(|| quoted(&table.namespace().join(".")) + ".");
    let sql = format!("DELETE FROM {}{} WHERE {condition}", schema.unwrap_or_default(), quoted(table.name()));
    let statement = SqlStatement::new(engine, options, sql)?;
    statement.logical_plan().await?.apply_with_subqueries(refuse_other_meanings).map_err(from_datafusion)?;
    let Outcome::Changed(mut report) = statement.run().await? else {
        return Err(Error::invalid("the condition did not make a DELETE"));
    };
    report
        .warnings
        .push("the whole condition was evaluated by DataFusion, whose rules are not all DuckDB's".to_owned());
    Ok(*report)
}

fn refuse_other_meanings(plan: &LogicalPlan) -> datafusion::error::Result<TreeNodeRecursion> {
    let Some(input) = plan.inputs().first().copied() else { return Ok(TreeNodeRecursion::Continue) };
    plan.apply_expressions(|expr| {
        expr.apply(|expr| match other_meaning(expr, input.schema()) {
            None => Ok(TreeNodeRecursion::Continue),
            Some(what) => Err(refusal(format!(
                "this condition needs DataFusion, for which {what} means something else than for DuckDB; write it \
                 another way, or run it as a SQL statement to ask for DataFusion's meaning"
            ))),
        })
    })
}

/// The part of an expression, not yet coerced, on which the two engines are known to disagree.
fn other_meaning(expr: &Expr, schema: &DFSchema) -> Option<&'static str> {
    let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
    let compared = |left: &Expr, right: &Expr| {
        [(left, right), (right, left)].into_iter().find_map(|(one, other)| match (type_of(one), type_of(other)) {
            (text, number) if text.is_string() && number.is_numeric() && one.as_literal().is_none() => {
                Some("a number beside text")
            }
            (DataType::Float32, DataType::Float64) if !other.any_column_refs() => Some("a literal beside a FLOAT"),
            _ => None,
        })
    };
    let is_decimal_for_duckdb = |literal: &Expr, other: &Expr| {
        matches!(literal.as_literal(), Some(ScalarValue::Float64(_)))
            && (other.as_literal().is_some() || !type_of(other).is_floating())
    };
    let is_positive = |start: &Expr| matches!(start.as_literal(), Some(ScalarValue::Int64(Some(1..))));
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::Divide => {
                (!type_of(left).is_floating() && !type_of(right).is_floating()).then_some("a division of exact numbers")
            }
            Operator::Plus | Operator::Minus | Operator::Multiply | Operator::Modulo
                if is_decimal_for_duckdb(left, right) || is_decimal_for_duckdb(right, left) =>
            {
                Some("arithmetic on an exact number and a literal with a point")
            }
            Operator::BitwiseXor => Some("^"),
            Operator::RegexMatch | Operator::RegexIMatch | Operator::RegexNotMatch | Operator::RegexNotIMatch => {
                Some("~")
            }
            Operator::StringConcat => None,
            _ => compared(left, right),
        },
        Expr::InList(list) => list.list.iter().find_map(|item| compared(&list.expr, item)),
        Expr::Between(range) => compared(&range.expr, &range.low).or_else(|| compared(&range.expr, &range.high)),
        Expr::InSubquery(within) => {
            let (one, other) = (type_of(&within.expr), within.subquery.subquery.schema().fields().first()?.data_type());
            let mixes = one.is_string() && other.is_numeric() || one.is_numeric() && other.is_string();
            mixes.then_some("a number beside text")
        }
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            let from = type_of(expr);
            let has_fraction = from.is_floating() || matches!(from, DataType::Decimal128(_, 1..));
            (has_fraction && field.data_type().is_integer()).then_some("a cast that drops a fraction")
        }
        Expr::SimilarTo(_) => Some("SIMILAR TO"),
        Expr::Like(like) if like.escape_char.is_none() => {
            like.pattern.as_literal()?.try_as_str()??.contains('\\').then_some("a backslash in a LIKE pattern")
        }
        Expr::ScalarFunction(call) if call.name() == "substr" && call.args.get(1)?.as_literal().is_some() => {
            (!is_positive(call.args.get(1)?)).then_some("substr from before the first character")
        }
        _ => None,
    }
}
