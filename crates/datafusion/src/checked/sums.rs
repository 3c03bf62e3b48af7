//! `sum` wraps around. It is computed in a type that no table can overflow, and then cast back, which checks it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, WindowFunctionDefinition, cast};

use crate::error::refusal;

pub(super) fn widened(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let (function, arguments) = match &mut expr {
        Expr::AggregateFunction(call) => (&call.func, &mut call.params.args),
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function, &mut call.params.args),
            WindowFunctionDefinition::WindowUDF(_) => return Ok(Transformed::no(expr)),
        },
        _ => return Ok(Transformed::no(expr)),
    };
    let is_sum = function.inner().downcast_ref::<Sum>().is_some();
    let is_average = function.inner().downcast_ref::<Avg>().is_some();
    let [argument] = arguments.as_mut_slice() else { return Ok(Transformed::no(expr)) };
    let wide = match argument.get_type(schema) {
        Ok(DataType::Duration(_) | DataType::Interval(_)) if is_sum || is_average => {
            return Err(refusal(
                "DataFusion does not notice when a total of intervals overflows; add up date_part('epoch', …) instead",
            ));
        }
        Ok(ty) if is_sum && ty.is_integer() => DataType::Decimal128(38, 0),
        // `avg` widens its decimals by itself.
        Ok(DataType::Decimal128(21.., scale)) if is_sum => DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale),
        _ => return Ok(Transformed::no(expr)),
    };
    *argument = cast(std::mem::take(argument), wide);
    Ok(Transformed::yes(expr))
}

/// Casts the widened sums of an aggregation or a window back to the types of `output`, its former schema.
pub(super) fn narrowed(step: LogicalPlan, output: &DFSchema) -> Result<LogicalPlan> {
    let step = step.recompute_schema()?;
    if step.schema().fields().iter().zip(output.fields()).all(|(new, old)| new.data_type() == old.data_type()) {
        return Ok(step);
    }
    let columns = step.schema().iter().zip(output.fields()).map(|((table, new), old)| {
        let column = Expr::Column(Column::from((table, new)));
        match new.data_type() == old.data_type() {
            true => column,
            false => cast(column, old.data_type().clone()).alias_qualified(table.cloned(), new.name()),
        }
    });
    Ok(LogicalPlan::Projection(Projection::try_new(columns.collect(), Arc::new(step))?))
}
