//! A literal with a point is a DOUBLE, and Arrow's cast would make the decimal 4.070000000000001 of `4.07`.

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Cast, Expr, TryCast};

use crate::functions::{Kernel, call};

/// For a cast from a float to a decimal, the one that goes by the float's shortest digits.
pub(super) fn by_digits(expr: &Expr, context: &SimplifyContext) -> Option<Expr> {
    let (Expr::Cast(Cast { expr: float, field }) | Expr::TryCast(TryCast { expr: float, field })) = expr else {
        return None;
    };
    let to = Some(field.data_type()).filter(|to| to.is_decimal())?.clone();
    let function = ToDecimal { to, or_null: matches!(expr, Expr::TryCast(_)) };
    matches!(context.get_data_type(float), Ok(DataType::Float32 | DataType::Float64))
        .then(|| call(function, vec![(**float).clone()]))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ToDecimal {
    to: DataType,
    /// A value that does not fit is NULL, not an error.
    or_null: bool,
}

impl Kernel for ToDecimal {
    fn name(&self) -> &'static str {
        "to_decimal"
    }

    fn result_type(&self, _: &DataType) -> DataType {
        self.to.clone()
    }

    fn makes_nulls(&self) -> bool {
        self.or_null
    }

    fn apply(&self, floats: &ArrayRef, _: Option<&ArrayRef>) -> Result<ArrayRef> {
        // Arrow's own text for a float may have an exponent, which its decimals do not take.
        let digits: StringArray =
            match (floats.as_primitive_opt::<Float32Type>(), floats.as_primitive_opt::<Float64Type>()) {
                (Some(floats), _) => floats.iter().map(|float| Some(float?.to_string())).collect(),
                (_, Some(doubles)) => doubles.iter().map(|double| Some(double?.to_string())).collect(),
                _ => return exec_err!("{} takes a float", self.name()),
            };
        let options = CastOptions { safe: self.or_null, ..CastOptions::default() };
        Ok(cast_with_options(&digits, &self.to, &options)?)
    }
}
