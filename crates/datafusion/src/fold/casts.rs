//! The casts that type coercion puts round columns and literals.

use std::cmp::Ordering;

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, binary_expr, lit};

/// Whether a cast keeps different values different, and in their order.
pub(crate) fn keeps_values_apart(from: &DataType, to: &DataType) -> bool {
    let is_utc = |zone: &Option<_>| matches!(Option::as_deref(zone), None | Some("UTC" | "+00:00"));
    match (from, to) {
        _ if from == to || (from.is_string() && to.is_string()) => true,
        (DataType::Date32, DataType::Timestamp(_, zone)) => is_utc(zone),
        (DataType::Timestamp(from, old), DataType::Timestamp(to, new)) => {
            from <= to && (old.is_some() && new.is_some() || is_utc(old) && is_utc(new))
        }
        // Coercion goes to the widest decimal when nothing holds both sides.
        (_, DataType::Decimal128(precision, scale)) => digits(from).is_some_and(|(whole, fraction)| {
            let holds_whole = i16::from(*precision) - i16::from(*scale) >= whole;
            *scale >= fraction && (holds_whole || *precision == DECIMAL128_MAX_PRECISION)
        }),
        _ if from.is_integer() && to.is_integer() => {
            from.primitive_width() < to.primitive_width() && (from.is_unsigned_integer() || to.is_signed_integer())
        }
        _ => false,
    }
}

/// How many digits an exact number can have before and after its point.
fn digits(ty: &DataType) -> Option<(i16, i8)> {
    Some(match ty {
        DataType::Int8 | DataType::UInt8 => (3, 0),
        DataType::Int16 | DataType::UInt16 => (5, 0),
        DataType::Int32 | DataType::UInt32 => (10, 0),
        DataType::Int64 => (19, 0),
        DataType::UInt64 => (20, 0),
        DataType::Decimal128(precision, scale) => (i16::from(*precision) - i16::from(*scale), *scale),
        _ => return None,
    })
}

/// Moves a cast that [keeps values apart](keeps_values_apart) from a compared value to the literals beside it.
/// Statistics can then be used, and the year 9999 need not fit in nanoseconds.
pub(super) fn unwrapped(expr: Expr, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    let simpler = match &expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (left.as_literal(), right.as_literal()) {
            (None, Some(constant)) => comparison(left, *op, constant, context),
            (Some(constant), None) => op.swap().and_then(|op| comparison(right, op, constant, context)),
            _ => None,
        },
        Expr::InList(InList { expr, list, negated }) => widened(expr, context).and_then(|(inner, ty)| {
            let member = |item: &Expr| nearest(item.as_literal()?, &ty).filter(|(_, side)| side.is_eq());
            let members = list.iter().map(|item| Some(lit(member(item)?.0))).collect::<Option<_>>()?;
            Some(inner.clone().in_list(members, *negated))
        }),
        _ => None,
    };
    Ok(simpler.map_or(Transformed::no(expr), Transformed::yes))
}

fn comparison(expr: &Expr, op: Operator, constant: &ScalarValue, context: &SimplifyContext) -> Option<Expr> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let (inner, ty) = widened(expr, context)?;
    let (value, side) = nearest(constant, &ty)?;
    let op = match (op, side) {
        (Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom | Lt | LtEq | Gt | GtEq, Ordering::Equal) => op,
        (Lt | LtEq, Ordering::Less) => LtEq,
        (Gt | GtEq, Ordering::Less) => Gt,
        (Lt | LtEq, Ordering::Greater) => Lt,
        (Gt | GtEq, Ordering::Greater) => GtEq,
        _ => return None,
    };
    Some(binary_expr(inner.clone(), op, lit(value)))
}

/// What a cast that [keeps values apart](keeps_values_apart) is applied to, and its type.
fn widened<'a>(expr: &'a Expr, context: &SimplifyContext) -> Option<(&'a Expr, DataType)> {
    let Expr::Cast(Cast { expr: inner, field }) = expr else { return None };
    let ty = context.get_data_type(inner).ok()?;
    keeps_values_apart(&ty, field.data_type()).then_some((inner, ty))
}

/// A value of a narrower type such that none lies between it and the constant, and the side that it is on.
fn nearest(constant: &ScalarValue, ty: &DataType) -> Option<(ScalarValue, Ordering)> {
    let value = constant.cast_to(ty).ok().filter(|value| value.is_null() == constant.is_null())?;
    let side = value.cast_to(&constant.data_type()).ok()?.partial_cmp(constant)?;
    Some((value, side))
}
