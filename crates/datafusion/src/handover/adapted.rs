//! Gives DuckDB's meaning to a few operations that are too common to refuse: letter case, and comparing floats.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, Like, LogicalPlan};

use super::allowed::is_comparison;
use crate::fold::input_schema;
use crate::functions::{Kernel, call};

pub(super) fn step(step: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (input, names) = (input_schema(&step)?, NamePreserver::new(&step));
    step.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|expr| node(expr, &input))?.update_data(|expr| name.restore(expr)))
    })
}

fn node(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let lower = |text: Box<Expr>| Box::new(call(LetterCase::Lower, vec![*text]));
    Ok(Transformed::yes(match expr {
        Expr::ScalarFunction(function) if function.name() == "lower" => call(LetterCase::Lower, function.args),
        Expr::ScalarFunction(function) if function.name() == "upper" => call(LetterCase::Upper, function.args),
        Expr::Like(like) if like.case_insensitive => {
            Expr::Like(Like { expr: lower(like.expr), pattern: lower(like.pattern), case_insensitive: false, ..like })
        }
        Expr::BinaryExpr(ref binary) if is_comparison(binary.op) => return with_canonical_floats(expr, schema),
        Expr::Between(_) | Expr::InList(_) => return with_canonical_floats(expr, schema),
        other => return Ok(Transformed::no(other)),
    }))
}

fn with_canonical_floats(comparison: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    comparison.map_children(|operand| {
        let is_canonical = match operand.as_literal() {
            Some(ScalarValue::Float64(Some(value))) => *value != 0.0 || value.is_sign_positive(),
            _ => !operand.get_type(schema)?.is_floating(),
        };
        Ok(if is_canonical { Transformed::no(operand) } else { Transformed::yes(call(Canonical, vec![operand])) })
    })
}

/// Drops the sign of NaN and of zero, by which Arrow orders floats and DuckDB does not.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Canonical;

impl Kernel for Canonical {
    fn name(&self) -> &'static str {
        "canonical"
    }

    fn apply(&self, floats: &ArrayRef, _: Option<&ArrayRef>) -> Result<ArrayRef> {
        let unsigned = |value: f64| if value.is_nan() || value == 0.0 { value.abs() } else { value };
        let doubles = cast(floats, &DataType::Float64)?.as_primitive::<Float64Type>().unary::<_, Float64Type>(unsigned);
        Ok(cast(&doubles, floats.data_type())?)
    }
}

/// DuckDB maps each letter to one letter, whatever stands beside it. DataFusion makes `SS` of `ß`.
#[derive(Debug, PartialEq, Eq, Hash)]
enum LetterCase {
    Lower,
    Upper,
}

impl LetterCase {
    fn of(&self, letter: char) -> char {
        let shifted = |distance: u32| char::from_u32(u32::from(letter) + distance);
        let mapped = match (self, letter) {
            (Self::Lower, _) => letter.to_lowercase().next(),
            (Self::Upper, 'ß') => Some('ẞ'),
            // Greek letters with an iota beneath them, which Rust spells out as two capitals.
            (Self::Upper, 'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ') => shifted(8),
            (Self::Upper, 'ᾳ' | 'ῃ' | 'ῳ') => shifted(9),
            (Self::Upper, _) if letter.to_uppercase().len() > 1 => None,
            (Self::Upper, _) => letter.to_uppercase().next(),
        };
        mapped.unwrap_or(letter)
    }
}

impl Kernel for LetterCase {
    fn name(&self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Upper => "upper",
        }
    }

    fn result_type(&self, _: &DataType) -> DataType {
        DataType::Utf8
    }

    fn apply(&self, texts: &ArrayRef, _: Option<&ArrayRef>) -> Result<ArrayRef> {
        let map = |text: &str| text.chars().map(|letter| self.of(letter)).collect::<String>();
        let texts = cast(texts, &DataType::Utf8)?;
        Ok(Arc::new(texts.as_string::<i32>().iter().map(|text| text.map(map)).collect::<StringArray>()))
    }
}
