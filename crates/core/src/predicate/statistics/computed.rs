//! What the facts of a row's columns prove about a value that is computed from them.
//!
//! A monotonic function maps bounds to bounds. Any function maps a single value, such as a partition's, to a single
//! value. Either way the function itself is run, on the bounds.

use std::cmp::Ordering;

use super::bounds::can_bound;
use super::outcomes::Outcomes;
use super::{Simplified, simplify};
use crate::predicate::bound::{BoundExpression, ComputedTest, Formula};
use crate::predicate::function::{Failures, Kernel, Order, Vector};
use crate::predicate::keys::bits::uniform;
use crate::predicate::keys::in_arrow_form;
use crate::value::calendar::{infinity, per_day};
use crate::value::to_array;
use crate::{ColumnFacts, Facts, Type, Value};

pub(super) fn outcomes(computed: &ComputedTest, facts: &Facts) -> Outcomes {
    let mut known = Facts::default();
    for field in computed.test.columns() {
        let input = computed.inputs.binary_search_by_key(field, |(id, _)| *id).map(|at| &computed.inputs[at].1);
        match input.map_or_else(|_| Some(facts.column(*field).clone()), |input| facts_of(input, facts)) {
            Some(facts) => known.learn(*field, facts),
            None if computed.matches_failures => return Outcomes::EITHER,
            None => {}
        }
    }
    match simplify(&computed.test, &known) {
        Simplified::Constant(matches) => Outcomes { may_match: matches, may_fail: !matches },
        _ => Outcomes::EITHER,
    }
}

/// None if nothing is known, not even that every row has a value.
fn facts_of(expression: &BoundExpression, facts: &Facts) -> Option<ColumnFacts> {
    match expression.formula() {
        Formula::Column(field) => Some(facts.column(*field).clone()),
        Formula::Constant(value, _) => Some(ColumnFacts::constant(value)),
        Formula::Call(kernel, arguments) => of_call(kernel, arguments, facts),
        Formula::Choice { branches, skips_nulls } => {
            let mut known = NO_ROWS;
            for (condition, value) in branches {
                let is_certain = match simplify(condition, facts) {
                    Simplified::Constant(false) => continue,
                    Simplified::Constant(true) => true,
                    _ if condition.can_fail() => return None,
                    _ => false,
                };
                let branch = facts_of(value, facts)?;
                let passes_on = *skips_nulls && branch.may_have_null;
                known = union(
                    known,
                    ColumnFacts { may_have_null: branch.may_have_null && !passes_on, ..branch },
                    value.ty(),
                );
                if is_certain && !passes_on {
                    return Some(known);
                }
            }
            Some(ColumnFacts { may_have_null: true, ..known })
        }
    }
}

const NO_ROWS: ColumnFacts = ColumnFacts {
    min: None,
    max: None,
    may_have_value: false,
    may_have_null: false,
    may_have_nan: false,
    bucket: None,
};

/// What holds of two sets of rows together.
fn union(left: ColumnFacts, right: ColumnFacts, ty: &Type) -> ColumnFacts {
    let looser = |one: &Option<Value>, other: &Option<Value>, wanted: Ordering| match (
        left.may_have_value,
        right.may_have_value,
    ) {
        (true, true) => {
            let (one, other) =
                one.as_ref().zip(other.as_ref()).filter(|(one, other)| can_bound(one, ty) && can_bound(other, ty))?;
            Some(if other.compare(one)? == wanted { other } else { one }.clone())
        }
        (true, false) => one.clone(),
        (false, _) => other.clone(),
    };
    ColumnFacts {
        min: looser(&left.min, &right.min, Ordering::Less),
        max: looser(&left.max, &right.max, Ordering::Greater),
        may_have_value: left.may_have_value || right.may_have_value,
        may_have_null: left.may_have_null || right.may_have_null,
        may_have_nan: left.may_have_nan || right.may_have_nan,
        bucket: None,
    }
}

fn of_call(kernel: &Kernel, arguments: &[BoundExpression], facts: &Facts) -> Option<ColumnFacts> {
    let mut samples = Vec::with_capacity(arguments.len());
    for argument in arguments {
        samples.push(match argument.as_constant() {
            Some(value) => vec![value.clone()],
            None => samples_of(&facts_of(argument, facts)?, argument.ty(), kernel.order())?,
        });
    }
    run_on(kernel, &samples)
}

/// Values whose results enclose those of all rows: the bounds, and NULL if it may occur.
fn samples_of(facts: &ColumnFacts, ty: &Type, order: Order) -> Option<Vec<Value>> {
    if facts.may_have_nan && ty.is_float() {
        return None;
    }
    let mut samples = Vec::from_iter(facts.may_have_null.then_some(Value::Null));
    if facts.may_have_value {
        let (min, max) =
            facts.min.as_ref().zip(facts.max.as_ref()).filter(|(min, max)| can_bound(min, ty) && can_bound(max, ty))?;
        match (min.compare(max)?, order) {
            // Bounds do not tell the two zeros of a float apart, and functions can.
            (Ordering::Equal, _) if *min != Value::Float(0.0) && *min != Value::Float(-0.0) => {
                samples.push(min.clone())
            }
            (Ordering::Less | Ordering::Equal, Order::Monotonic { slack_days }) => {
                samples.extend([moved(min, -i128::from(slack_days), ty), moved(max, slack_days.into(), ty)]);
            }
            _ => return None,
        }
    }
    Some(samples).filter(|samples| !samples.is_empty())
}

/// A time so many days later. Any other value stays as it is.
fn moved(value: &Value, days: i128, ty: &Type) -> Value {
    match (value, per_day(ty).zip(infinity(ty))) {
        (&Value::Integer(ticks), Some((per_day, infinity))) if ticks.abs() < infinity.into() => {
            Value::Integer(ticks + days * i128::from(per_day))
        }
        _ => value.clone(),
    }
}

/// Runs the kernel on each argument's samples. At most one argument may have several.
fn run_on(kernel: &Kernel, samples: &[Vec<Value>]) -> Option<ColumnFacts> {
    let mut varying = samples.iter().filter(|samples| samples.len() > 1);
    let inputs = varying.next().map_or(&[Value::Null][..], Vec::as_slice);
    if varying.next().is_some() {
        return None;
    }
    let vector = |(samples, ty): (&Vec<Value>, &Type)| {
        Some(Vector { array: to_array(samples, ty).ok()?, is_constant: samples.len() == 1 })
    };
    let arguments = samples.iter().zip(kernel.arguments()).map(vector).collect::<Option<Vec<_>>>()?;
    let mut failures = Failures::new();
    let results =
        kernel.run(&arguments, &uniform(inputs.len(), true), &mut failures).ok().filter(|_| failures.is_empty())?;
    let results = in_arrow_form(&results.array, kernel.result()).ok()?;
    let is_range = inputs.iter().filter(|input| !input.is_null()).count() > 1;
    inputs.iter().enumerate().try_fold(NO_ROWS, |known, (row, input)| {
        let result = Value::from_array(&results, row).ok()?;
        // A bound that gives no finite value says nothing of the rows between the bounds.
        let is_finite = result.is_ordinary() && !matches!(result, Value::Float(float) if float.is_infinite());
        (is_finite || input.is_null() || !is_range)
            .then(|| union(known, ColumnFacts::constant(&result), kernel.result()))
    })
}
