//! Casts that would silently give another value.
//!
//! A cast that is written to round, to a DATE, a FLOAT or a shorter DECIMAL, does so as in other engines and stays.
//! Only a float's cast to a very fine DECIMAL is guarded even then, because it looks just like an implicit one.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Float32Type, Float64Type, TimeUnit, TimestampMicrosecondType,
};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, TryCast};

use crate::error::invalid;
use crate::functions::{Kernel, call, is_call_of};

/// Every integer of a smaller magnitude is exact, as a FLOAT and as a DOUBLE.
const FLOAT_LIMIT: f64 = (1_u64 << f32::MANTISSA_DIGITS) as f64;
const DOUBLE_LIMIT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The fewest places of the DECIMAL that DataFusion makes of a FLOAT or a DOUBLE beside a decimal.
const FLOAT_PLACES: i8 = 7;
const DOUBLE_PLACES: i8 = 15;

pub(super) fn checked(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if let Expr::Cast(Cast { expr: operand, field }) | Expr::TryCast(TryCast { expr: operand, field }) = &mut expr
        && let Some(guard) = Guard::for_cast(operand, field.data_type(), schema)
    {
        **operand = call(guard, vec![std::mem::take(operand.as_mut())]);
        return Ok(Transformed::yes(expr));
    }
    if tolerates_rounding(&expr) {
        expr.map_children(|operand| Ok(unguarded(operand)))
    } else {
        Ok(Transformed::no(expr))
    }
}

/// Whether an integer operand may be rounded to a float: the result is approximate anyway, as a quotient or an average
/// is, or it is a comparison with constants so small that no rounding can change its outcome.
fn tolerates_rounding(expr: &Expr) -> bool {
    use Operator::{Divide, Eq, Gt, GtEq, Lt, LtEq, NotEq};
    match expr {
        Expr::BinaryExpr(BinaryExpr { op: Divide, .. }) => true,
        Expr::AggregateFunction(call) => {
            matches!(call.func.name(), "avg" | "stddev" | "stddev_pop" | "var" | "var_pop")
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) => {
            is_small(left) || is_small(right)
        }
        Expr::Between(range) => is_small(&range.low) && is_small(&range.high),
        _ => false,
    }
}

fn is_small(expr: &Expr) -> bool {
    match expr.as_literal() {
        Some(ScalarValue::Float64(Some(constant))) => constant.abs() < DOUBLE_LIMIT,
        _ => false,
    }
}

/// Takes the guard off a cast from an integer to a DOUBLE. A guard would also hide the column from statistics.
fn unguarded(mut expr: Expr) -> Transformed<Expr> {
    if let Expr::Cast(cast) = &mut expr
        && let Expr::ScalarFunction(guarded) = cast.expr.as_mut()
        && is_call_of(guarded, &Guard::FitsDouble)
    {
        *cast.expr = guarded.args.swap_remove(0);
        return Transformed::yes(expr);
    }
    Transformed::no(expr)
}

/// Passes a cast's operand through, unless the cast would change it.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Guard {
    /// DataFusion cuts a fraction off, where DuckDB and PostgreSQL round.
    IsWhole,
    /// An integer must keep its digits.
    FitsDouble,
    FitsFloat,
    /// A DOUBLE must not become an infinite FLOAT.
    StaysFinite,
    /// A quoted literal that is compared with a decimal must not be rounded to this scale.
    FitsScale(i8),
    /// Nor must a float that meets a decimal.
    FloatFitsScale(i8),
    /// A quoted literal that is compared with a date must not lose a time of day.
    IsMidnight,
}

impl Guard {
    fn for_cast(operand: &Expr, to: &DataType, schema: &DFSchema) -> Option<Self> {
        use DataType::{Date32, Decimal128, Decimal256, Float32, Float64, Int32, Int64, UInt32, UInt64};
        let from = operand.get_type(schema).ok()?;
        let is_quoted = from.is_string() && operand.as_literal().is_some();
        match (&from, to) {
            (_, Decimal128(_, scale)) if is_quoted => Some(Self::FitsScale(*scale)),
            (_, Date32) if is_quoted => Some(Self::IsMidnight),
            _ if (from.is_floating() || from.is_decimal()) && to.is_integer() => Some(Self::IsWhole),
            (Int64 | UInt64, Float64) => Some(Self::FitsDouble),
            (Int32 | UInt32 | Int64 | UInt64, Float32) => Some(Self::FitsFloat),
            (Float32, Decimal128(_, scale @ FLOAT_PLACES..) | Decimal256(_, scale @ FLOAT_PLACES..))
            | (Float64, Decimal128(_, scale @ DOUBLE_PLACES..) | Decimal256(_, scale @ DOUBLE_PLACES..)) => {
                Some(Self::FloatFitsScale(*scale))
            }
            (Float64, Float32) => Some(Self::StaysFinite),
            _ => None,
        }
    }

    /// The first row that the cast would change.
    fn first_misfit(&self, values: &ArrayRef) -> Result<Option<usize>> {
        match self {
            // A DOUBLE could round a decimal's fraction away.
            Self::IsWhole if values.data_type().is_decimal() => first_with_more_places(values, 0),
            Self::IsWhole => first_double(values, |value| value.is_finite() && value.fract() != 0.0),
            Self::FitsDouble => first_rounded(values, &DataType::Float64, DOUBLE_LIMIT),
            Self::FitsFloat => first_rounded(values, &DataType::Float32, FLOAT_LIMIT),
            Self::StaysFinite => first_double(values, |value| value.is_finite() && value.abs() > f64::from(f32::MAX)),
            Self::FitsScale(scale) | Self::FloatFitsScale(scale) => {
                first_with_more_places(values, usize::try_from(*scale).unwrap_or(0))
            }
            Self::IsMidnight => {
                const MICROS_PER_DAY: i64 = 86_400_000_000;
                let times = cast(values, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
                let mut times = times.as_primitive::<TimestampMicrosecondType>().iter();
                Ok(times.position(|time| time.is_some_and(|micros| micros % MICROS_PER_DAY != 0)))
            }
        }
    }
}

fn first_double(values: &ArrayRef, test: impl Fn(f64) -> bool) -> Result<Option<usize>> {
    let doubles = cast(values, &DataType::Float64)?;
    Ok(doubles.as_primitive::<Float64Type>().iter().position(|value| value.is_some_and(&test)))
}

/// The first number with more than `places` significant digits after its point.
fn first_with_more_places(values: &ArrayRef, places: usize) -> Result<Option<usize>> {
    let has_more = |text: &str| {
        text.split_once('.').is_some_and(|(_, fraction)| fraction.trim_end().trim_end_matches('0').len() > places)
    };
    // Arrow's own text for a float may have an exponent.
    if let Some(floats) = values.as_primitive_opt::<Float32Type>() {
        return Ok(floats.iter().position(|float| float.is_some_and(|float| has_more(&float.to_string()))));
    }
    if values.data_type().is_floating() {
        return first_double(values, |double| has_more(&double.to_string()));
    }
    Ok(cast(values, &DataType::Utf8)?.as_string::<i32>().iter().position(|text| text.is_some_and(has_more)))
}

/// The first integer that the type `float` rounds. It holds all that are smaller than `limit`.
fn first_rounded(integers: &ArrayRef, float: &DataType, limit: f64) -> Result<Option<usize>> {
    if first_double(integers, |value| value.abs() >= limit)?.is_none() {
        return Ok(None);
    }
    let wide = DataType::Decimal128(38, 0);
    let (before, after) = (cast(integers, &wide)?, cast(&cast(integers, float)?, &wide)?);
    let mut pairs = before.as_primitive::<Decimal128Type>().iter().zip(after.as_primitive::<Decimal128Type>());
    Ok(pairs.position(|(before, after)| before != after))
}

impl Kernel for Guard {
    fn name(&self) -> &'static str {
        match self {
            Self::IsWhole => "must_be_whole",
            Self::FitsDouble => "must_fit_double",
            Self::FitsFloat | Self::StaysFinite => "must_fit_float",
            Self::FitsScale(_) | Self::FloatFitsScale(_) => "must_fit_scale",
            Self::IsMidnight => "must_be_midnight",
        }
    }

    fn apply(&self, values: &ArrayRef, _: Option<&ArrayRef>) -> Result<ArrayRef> {
        let Some(row) = self.first_misfit(values)? else { return Ok(Arc::clone(values)) };
        let loss = match self {
            Self::IsWhole => "would lose its fraction as an integer; apply round() or trunc() first",
            Self::FitsDouble => "would lose digits as a DOUBLE; make the numbers beside it integers or decimals",
            Self::FitsFloat => "would lose digits as a FLOAT; cast the numbers beside it to DOUBLE or DECIMAL",
            Self::StaysFinite => "overflows a FLOAT",
            Self::FitsScale(_) => "would lose digits as this DECIMAL; cast it to one with more places",
            Self::FloatFitsScale(_) => {
                "would lose digits as a DECIMAL; cast the decimal beside it to DOUBLE, or round() it"
            }
            Self::IsMidnight => "would lose its time of day as a DATE; leave that out, or cast it to TIMESTAMP",
        };
        Err(invalid(format!("{} {loss}", array_value_to_string(values, row)?)))
    }
}
