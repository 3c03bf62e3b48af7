//! A literal with a point is a DOUBLE, and Arrow's cast would make the decimal 4.070000000000001 of `4.07`.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float32Type, Float64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TryCast,
    Volatility,
};

/// For a cast from a float to a decimal, the one that goes by the float's shortest digits.
pub(super) fn by_digits(expr: &Expr, context: &SimplifyContext) -> Option<Expr> {
    let (Expr::Cast(Cast { expr: float, field }) | Expr::TryCast(TryCast { expr: float, field })) = expr else {
        return None;
    };
    let to = Some(field.data_type()).filter(|to| to.is_decimal())?.clone();
    let function = ToDecimal {
        to,
        or_null: matches!(expr, Expr::TryCast(_)),
        signature: Signature::any(1, Volatility::Immutable),
    };
    matches!(context.get_data_type(float), Ok(DataType::Float32 | DataType::Float64))
        .then(|| ScalarUDF::from(function).call(vec![(**float).clone()]))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ToDecimal {
    to: DataType,
    /// A value that does not fit is NULL, not an error.
    or_null: bool,
    signature: Signature,
}

impl ScalarUDFImpl for ToDecimal {
    fn name(&self) -> &str {
        "to_decimal"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.to.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let nullable = self.or_null || call.arg_fields.iter().any(|float| float.is_nullable());
        Ok(Arc::new(Field::new(self.name(), self.to.clone(), nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [floats] = call.args.as_slice() else { return exec_err!("{} takes one argument", self.name()) };
        let floats = floats.to_array(call.number_rows)?;
        // Arrow's own text for a float may have an exponent, which its decimals do not take.
        let digits: StringArray =
            match (floats.as_primitive_opt::<Float32Type>(), floats.as_primitive_opt::<Float64Type>()) {
                (Some(floats), _) => floats.iter().map(|float| Some(float?.to_string())).collect(),
                (_, Some(doubles)) => doubles.iter().map(|double| Some(double?.to_string())).collect(),
                _ => return exec_err!("{} takes a float", self.name()),
            };
        let options = CastOptions { safe: self.or_null, ..CastOptions::default() };
        Ok(ColumnarValue::Array(cast_with_options(&digits, &self.to, &options)?))
    }
}
