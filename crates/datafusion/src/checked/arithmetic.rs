//! Operators on integers and floats. DataFusion checks integer division, `abs`, and arithmetic on decimals and times by itself.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options, try_binary};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};

use crate::error::invalid;
use crate::functions::{Kernel, call};

pub(super) fn checked(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::{BitwiseShiftLeft, BitwiseShiftRight, Minus, Multiply, Plus};

    let number_type = |operand: &Expr| operand.get_type(schema).ok().filter(|ty| ty.is_integer() || ty.is_floating());
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Plus | Minus | Multiply | BitwiseShiftLeft | BitwiseShiftRight),
            right,
        }) if number_type(&right).is_some_and(|ty| number_type(&left) == Some(ty)) => {
            Transformed::yes(call(CheckedOperator(op), vec![*left, *right]))
        }
        Expr::Negative(operand) if number_type(&operand).is_some() => {
            Transformed::yes(call(CheckedOperator(Minus), vec![*operand]))
        }
        other => Transformed::no(other),
    })
}

/// An operator on one or two numbers of one type.
#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedOperator(Operator);

impl Kernel for CheckedOperator {
    fn name(&self) -> &'static str {
        match self.0 {
            Operator::Plus => "checked_add",
            Operator::Minus => "checked_subtract",
            Operator::Multiply => "checked_multiply",
            Operator::BitwiseShiftLeft => "checked_shift_left",
            _ => "checked_shift_right",
        }
    }

    fn apply(&self, first: &ArrayRef, second: Option<&ArrayRef>) -> Result<ArrayRef> {
        let result = match (self.0, second) {
            (_, None) => numeric::neg(first),
            (Operator::Plus, Some(second)) => numeric::add(first, second),
            (Operator::Minus, Some(second)) => numeric::sub(first, second),
            (Operator::Multiply, Some(second)) => numeric::mul(first, second),
            (direction, Some(places)) => shift(first, direction, places),
        };
        result.and_then(|result| refuse_new_infinity(result, first, second.unwrap_or(first))).map_err(|error| {
            let ty = first.data_type();
            invalid(format!(
                "a result overflows {ty}; cast an operand to a wider type, such as DECIMAL(38, 0) for an \
                 integer. {error}"
            ))
        })
    }
}

/// A float overflows to infinity.
fn refuse_new_infinity(result: ArrayRef, left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    if !result.data_type().is_floating() {
        return Ok(result);
    }
    let [results, left, right] = [&result, left, right].map(|floats| cast(floats, &DataType::Float64));
    let [results, left, right] = [results?, left?, right?].map(|floats| floats.as_primitive::<Float64Type>().clone());
    let overflows = |(row, value): (usize, Option<f64>)| {
        value.is_some_and(f64::is_infinite) && left.value(row).is_finite() && right.value(row).is_finite()
    };
    if results.iter().enumerate().any(overflows) {
        return Err(ArrowError::ArithmeticOverflow("finite operands gave infinity".to_owned()));
    }
    Ok(result)
}

/// Shifts in 128 bits, so that casting the result back finds any overflow.
fn shift(values: &ArrayRef, direction: Operator, places: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let exactly = CastOptions { safe: false, ..CastOptions::default() };
    let wide = |array: &ArrayRef| cast_with_options(array, &DataType::Decimal128(38, 0), &exactly);
    let shifted: Decimal128Array = try_binary(
        wide(values)?.as_primitive::<Decimal128Type>(),
        wide(places)?.as_primitive::<Decimal128Type>(),
        |value, places| match places {
            0..64 if direction == Operator::BitwiseShiftLeft => Ok(value << places),
            0..64 => Ok(value >> places),
            _ => Err(ArrowError::ArithmeticOverflow(format!("a shift by {places} bits"))),
        },
    )?;
    let shifted: ArrayRef = Arc::new(shifted.with_precision_and_scale(38, 0)?);
    cast_with_options(&shifted, values.data_type(), &exactly)
}
