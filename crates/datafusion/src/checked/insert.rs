//! The casts to a table's types that DataFusion adds to an INSERT, replaced by the conversions of `append`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float32Array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, cast};
use lakecull_core::{Schema, Type, value};

use crate::error::external;
use crate::functions::{Kernel, call};

/// `rows` is the input of an INSERT as it was planned: a projection to the columns of `table`, over the query.
pub(crate) fn with_exact_casts(rows: LogicalPlan, table: &Schema) -> Result<LogicalPlan> {
    let mut rows = rows.transform_up_with_subqueries(exact_step)?.data;
    if let LogicalPlan::Projection(projection) = &mut rows {
        for (expr, field) in projection.expr.iter_mut().zip(&table.fields) {
            if let Expr::Alias(alias) = expr
                && let Expr::Cast(implicit) = alias.expr.as_mut()
                && implicit.expr.try_as_col().is_some()
            {
                let (ty, layout) = (field.ty.clone(), implicit.field.data_type().clone());
                let conversion = Conversion { ty, layout, place: format!("column \"{}\"", field.name) };
                *alias.expr = call(conversion, vec![std::mem::take(implicit.expr.as_mut())]);
            }
        }
    }
    Ok(rows)
}

/// DataFusion gives every VALUES list in an INSERT the types of the table, even one in a subquery.
fn exact_step(step: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&step);
    let mut step = step.map_expressions(|expr| {
        let name = names.save(&expr);
        let rewritten = expr.transform_up(clock_in_microseconds)?;
        Ok(if rewritten.transformed { rewritten.update_data(|expr| name.restore(expr)) } else { rewritten })
    })?;
    let LogicalPlan::Values(list) = &mut step.data else { return Ok(step) };
    for row in &mut list.values {
        for (index, cell) in row.iter_mut().enumerate() {
            let cell = match cell {
                Expr::Alias(alias) => alias.expr.as_mut(),
                plain => plain,
            };
            if let Expr::Cast(implicit) = cell
                && let Ok(ty) = value::type_of(&Field::new("", implicit.field.data_type().clone(), true))
            {
                let (layout, place) = (implicit.field.data_type().clone(), format!("column {} of VALUES", index + 1));
                *cell = call(Conversion { ty, layout, place }, vec![std::mem::take(implicit.expr.as_mut())]);
                step.transformed = true;
            }
        }
    }
    Ok(step)
}

/// DataFusion's clock has nanoseconds, which an ordinary TIMESTAMP or TIME column would refuse to drop.
fn clock_in_microseconds(expr: Expr) -> Result<Transformed<Expr>> {
    if !matches!(&expr, Expr::ScalarFunction(call) if matches!(call.name(), "now" | "current_time") && call.args.is_empty())
    {
        return Ok(Transformed::no(expr));
    }
    let own = expr.get_type(&DFSchema::empty())?;
    let coarse = match &own {
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        DataType::Time64(_) => DataType::Time64(TimeUnit::Microsecond),
        _ => return Ok(Transformed::no(expr)),
    };
    Ok(Transformed::yes(cast(cast(expr, coarse), own)))
}

/// Converts values to a column's type, or fails if one would change.
#[derive(Debug, PartialEq, Eq)]
struct Conversion {
    ty: Type,
    /// The Arrow form that the plan expects.
    layout: DataType,
    /// Where the values go, for messages.
    place: String,
}

impl std::hash::Hash for Conversion {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.layout.hash(state);
    }
}

impl Kernel for Conversion {
    fn name(&self) -> &'static str {
        "convert_exactly"
    }

    fn result_type(&self, _: &DataType) -> DataType {
        self.layout.clone()
    }

    fn apply(&self, values: &ArrayRef, _: Option<&ArrayRef>) -> Result<ArrayRef> {
        if self.ty == Type::Float32
            && let Some(floats) = floats_with_same_digits(values)
        {
            return Ok(Arc::new(floats));
        }
        let converted = lakecull_input::convert_array(values, &self.ty);
        let converted = converted.map_err(|error| external(error.context(&self.place)))?;
        Ok(cast_with_options(&converted, &self.layout, &CastOptions { safe: false, ..CastOptions::default() })?)
    }
}

/// The literal `0.7` is a DOUBLE that no FLOAT equals, but a FLOAT can keep its digits.
fn floats_with_same_digits(values: &ArrayRef) -> Option<Float32Array> {
    let narrow = |double: f64| {
        let float: f32 = double.to_string().parse().map_err(drop)?;
        let is_same = f64::from(float) == double || float.to_string() == double.to_string();
        if is_same { Ok(float) } else { Err(()) }
    };
    values.as_primitive_opt::<Float64Type>()?.try_unary(narrow).ok()
}
