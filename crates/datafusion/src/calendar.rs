//! `year`, `month` and `day`, which DataFusion only knows as `date_part`.

use std::sync::Arc;

use datafusion::arrow::compute::{DatePart, date_part};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

pub(crate) fn functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let function = |field| CalendarFunction { field, signature: Signature::user_defined(Volatility::Immutable) };
    [CalendarField::Year, CalendarField::Month, CalendarField::Day]
        .into_iter()
        .map(move |field| Arc::new(function(field).into()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CalendarField {
    Year,
    Month,
    Day,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct CalendarFunction {
    pub(crate) field: CalendarField,
    signature: Signature,
}

impl CalendarFunction {
    fn name_and_part(&self) -> (&'static str, DatePart) {
        match self.field {
            CalendarField::Year => ("year", DatePart::Year),
            CalendarField::Month => ("month", DatePart::Month),
            CalendarField::Day => ("day", DatePart::Day),
        }
    }
}

impl ScalarUDFImpl for CalendarFunction {
    fn name(&self) -> &str {
        self.name_and_part().0
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        match arguments {
            [DataType::Date32 | DataType::Date64 | DataType::Timestamp(..)] => Ok(arguments.to_vec()),
            _ => plan_err!("{} takes one date or timestamp", self.name()),
        }
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int32)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [times] = call.args.as_slice() else { return exec_err!("{} takes one argument", self.name()) };
        Ok(ColumnarValue::Array(date_part(&times.to_array(call.number_rows)?, self.name_and_part().1)?))
    }
}
