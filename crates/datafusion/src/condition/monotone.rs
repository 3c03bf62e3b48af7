//! Comparisons such as `ts::date < X` and `year(ts) = X`, where a function of a column never falls as the column rises.
//!
//! The comparison then holds for a range of the column. Its ends are found by bisection, asking DataFusion itself, so
//! no rule of rounding or of the calendar is written here a second time.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::functions::datetime::date_part::DatePartFunc;
use datafusion::functions::datetime::date_trunc::DateTruncFunc;
use datafusion::logical_expr::{Expr, Operator, binary_expr, ident, lit};
use lakecull_core::{Type, Value, value};

use super::leaf::Subject;
use super::{Translation, Translator};
use crate::calendar::{CalendarField, CalendarFunction};

/// What the column is called while the function is probed.
const ARGUMENT: &str = "argument";
/// Nanosecond timestamps, which DataFusion casts to freely, end a little further than this from 1970.
const SAFE_DAYS: i128 = 106_000;

impl<'a> Translator<'a> {
    pub(super) fn through_function(&self, expr: &Expr, op: Operator, constant: &ScalarValue) -> Option<Translation> {
        let (subject, function) = self.monotone(expr)?;
        let domain = safe_domain(subject.ty)?;
        let first_where =
            |op| self.bisect(binary_expr(function.clone(), op, lit(constant.clone())), subject.ty, &domain);
        // Nothing in the domain is at or past its end, which itself need not fit the column's type.
        let last = Value::Integer(domain.end - 1);
        let from = |start: i128| match start < domain.end {
            true => subject.compare(Operator::GtEq, &Value::Integer(start)),
            false => subject.compare(Operator::Gt, &last),
        };
        let at_least = || from(first_where(Operator::GtEq)?);
        let above = || from(first_where(Operator::Gt)?);
        let test = match op {
            Operator::GtEq => at_least()?,
            Operator::Gt => above()?,
            Operator::Lt => !at_least()?,
            Operator::LtEq => !above()?,
            Operator::Eq => at_least()?.and(!above()?),
            Operator::NotEq => above()?.or(!at_least()?),
            _ => return None,
        };
        self.except_for(test, from(domain.end)?.or(!from(domain.start)?))
    }

    /// The column inside a chain of monotone functions, and the chain applied to [`ARGUMENT`] instead.
    fn monotone(&self, expr: &Expr) -> Option<(Subject<'a>, Expr)> {
        if let Some(subject) = self.subject(expr) {
            return Some((subject, ident(ARGUMENT)));
        }
        let mut function = expr.clone();
        let (argument, on_times) = match &mut function {
            Expr::Cast(cast) => {
                let on_times = match cast.field.data_type() {
                    DataType::Date32 | DataType::Timestamp(_, None) => true,
                    // In other zones the clock is sometimes put back.
                    DataType::Timestamp(_, Some(zone)) if matches!(zone.as_ref(), "UTC" | "+00:00") => true,
                    other if other.is_numeric() => false,
                    _ => return None,
                };
                (cast.expr.as_mut(), on_times)
            }
            Expr::ScalarFunction(call) => {
                let function = call.func.inner();
                let unit = call.args.first().and_then(|unit| unit.as_literal()?.try_as_str()?);
                let rises = function.downcast_ref::<DateTruncFunc>().is_some() && unit.is_some()
                    || function.downcast_ref::<DatePartFunc>().is_some()
                        && unit.is_some_and(|unit| unit.eq_ignore_ascii_case("year"))
                    || function
                        .downcast_ref::<CalendarFunction>()
                        .is_some_and(|ours| ours.field == CalendarField::Year);
                (call.args.last_mut().filter(|_| rises)?, true)
            }
            _ => return None,
        };
        let (subject, inner) = self.monotone(argument)?;
        *argument = inner;
        (!on_times || subject.ty.to_arrow().ok()?.is_temporal()).then_some((subject, function))
    }

    /// The first value for which a test is TRUE that stays so from there on; the domain's end if there is none.
    fn bisect(&self, test: Expr, ty: &Type, domain: &Range<i128>) -> Option<i128> {
        let schema = Arc::new(Schema::new(vec![Field::new(ARGUMENT, ty.to_arrow().ok()?, true)]));
        let test = self.session?.create_physical_expr(test, &DFSchema::try_from(Arc::clone(&schema)).ok()?).ok()?;
        let holds = |argument: i128| {
            let batch =
                RecordBatch::try_new(Arc::clone(&schema), vec![value::repeat(&Value::Integer(argument), ty, 1).ok()?]);
            let result = test.evaluate(&batch.ok()?).ok()?.into_array(1).ok()?;
            result.as_boolean_opt().filter(|result| result.is_valid(0)).map(|result| result.value(0))
        };
        // A cast that fails for some values fails at an end, and a failure must not be taken for an answer.
        holds(domain.start).and(holds(domain.end - 1))?;
        let Range { mut start, mut end } = domain.clone();
        while start < end {
            let middle = start + (end - start) / 2;
            if holds(middle)? {
                end = middle;
            } else {
                start = middle + 1;
            }
        }
        Some(start)
    }
}

/// The values on which the functions are sure to be defined.
fn safe_domain(ty: &Type) -> Option<Range<i128>> {
    let signed = |bits: u32| -(1 << (bits - 1))..1 << (bits - 1);
    let around_zero = |reach: i128| 1 - reach..reach;
    Some(match ty {
        Type::Int8 => signed(8),
        Type::Int16 => signed(16),
        Type::Int32 => signed(32),
        Type::Int64 => signed(64),
        Type::UInt8 => 0..1 << 8,
        Type::UInt16 => 0..1 << 16,
        Type::UInt32 => 0..1 << 32,
        Type::UInt64 => 0..1 << 64,
        Type::Decimal { precision, .. } => around_zero(10_i128.pow(u32::from(*precision).min(36))),
        Type::Date => around_zero(SAFE_DAYS),
        Type::Timestamp(unit) | Type::TimestampTz(unit) => {
            let per_second = match unit {
                TimeUnit::Second => 1,
                TimeUnit::Millisecond => 1_000,
                TimeUnit::Microsecond => 1_000_000,
                TimeUnit::Nanosecond => 1_000_000_000,
            };
            around_zero(SAFE_DAYS * 86_400 * per_second)
        }
        _ => return None,
    })
}
