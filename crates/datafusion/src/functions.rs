//! The functions that lakecull puts into a plan in place of DataFusion's own operations.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// A pure function of one or two arrays, whose types are settled before it is called.
pub(crate) trait Kernel: Debug + Eq + Hash + Send + Sync + 'static {
    /// What EXPLAIN calls it.
    fn name(&self) -> &'static str;

    fn result_type(&self, first: &DataType) -> DataType {
        first.clone()
    }

    /// Whether it can give NULL for arguments that are not.
    fn makes_nulls(&self) -> bool {
        false
    }

    fn apply(&self, first: &ArrayRef, second: Option<&ArrayRef>) -> Result<ArrayRef>;
}

pub(crate) fn call(kernel: impl Kernel, arguments: Vec<Expr>) -> Expr {
    let signature = Signature::any(arguments.len(), Volatility::Immutable);
    ScalarUDF::from(KernelFunction { kernel, signature }).call(arguments)
}

pub(crate) fn is_call_of<K: Kernel>(call: &ScalarFunction, kernel: &K) -> bool {
    call.func.inner().downcast_ref::<KernelFunction<K>>().is_some_and(|function| function.kernel == *kernel)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct KernelFunction<K> {
    kernel: K,
    signature: Signature,
}

impl<K: Kernel> KernelFunction<K> {
    fn first<'a, T>(&self, arguments: &'a [T]) -> Result<&'a T> {
        arguments.first().ok_or_else(|| internal_datafusion_err!("{} needs an argument", self.kernel.name()))
    }
}

impl<K: Kernel> ScalarUDFImpl for KernelFunction<K> {
    fn name(&self) -> &str {
        self.kernel.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(self.kernel.result_type(self.first(arguments)?))
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let nullable = self.kernel.makes_nulls() || call.arg_fields.iter().any(|field| field.is_nullable());
        let ty = self.kernel.result_type(self.first(call.arg_fields)?.data_type());
        Ok(Arc::new(Field::new(self.name(), ty, nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let result = self.kernel.apply(self.first(&arrays)?, arrays.get(1))?;
        if call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?));
        }
        Ok(ColumnarValue::Array(result))
    }
}
