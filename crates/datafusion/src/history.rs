//! A DELETE's condition as the table's history shows it.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, placeholder};
use lakecull_core::Schema;

use crate::condition::Translation;

/// The history outlives the deleted rows, so the text holds no literal that could name one.
///
/// Undo reads recorded conditions as lakecull's predicates. One that has no exact equivalent among those starts with
/// `sql: `, which none of them does.
pub(crate) fn recorded(condition: &Expr, translation: &Translation, table: &Schema) -> Result<String> {
    if let Some(predicate) = &translation.equivalent {
        return Ok(predicate.masked(table));
    }
    // An alias would print its name, which DataFusion makes from the unmasked expression. Subqueries print no content.
    let mask = |expr: Expr| match expr {
        Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
        Expr::Literal(ref value, _) if !value.is_null() => {
            Ok(mask_for(&value.data_type()).map_or(Transformed::no(expr), |mask| Transformed::yes(placeholder(mask))))
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(format!("sql: {}", condition.clone().transform_up(mask)?.data.human_display()))
}

fn mask_for(ty: &DataType) -> Option<&'static str> {
    match ty {
        _ if ty.is_numeric() || ty.is_temporal() || *ty == DataType::Boolean => None,
        DataType::FixedSizeBinary(16) => Some("<uuid>"),
        _ if ty.is_binary() => Some("<blob>"),
        _ => Some("<text>"),
    }
}
