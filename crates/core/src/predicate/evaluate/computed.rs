//! Computes expressions, and the tests that hold them.
//!
//! Each step is told which rows are wanted, and notes those that fail instead of stopping. So a branch of CASE cannot
//! fail in a row that takes another, nor a term of an AND in a row that another term rules out.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::DataType;

use crate::predicate::bound::{BoundExpression, BoundPredicate, Columns, ComputedTest, Formula, Node};
use crate::predicate::function::{Failures, Kernel, Vector, first_failure, without_failed};
use crate::predicate::keys::bits::uniform;
use crate::predicate::keys::{in_arrow_form, without_dictionary};
use crate::predicate::syntax::Junction;
use crate::{FieldId, Result, Type};

impl BoundExpression {
    /// Its value in each row, in its type's [Arrow form](crate::Type::to_arrow). `columns` must hold every field of
    /// [`columns`](Self::columns).
    ///
    /// It fails if any row does, so pass only the rows that matter.
    pub fn evaluate(&self, columns: &Columns) -> Result<ArrayRef> {
        let mut failures = Failures::new();
        let values = compute(self, columns, &uniform(columns.rows(), true), &mut failures)?;
        first_failure(&failures)?;
        in_arrow_form(&spread(values, columns.rows())?, self.ty())
    }
}

/// The answer counts only for `rows` that are not added to `failures`.
pub(super) fn test(
    predicate: &BoundPredicate,
    columns: &Columns,
    rows: &BooleanBuffer,
    failures: &mut Failures,
) -> Result<BooleanBuffer> {
    match predicate.node() {
        Node::Computed(computed) => test_computed(computed, columns, rows, failures),
        Node::Junction(junction, parts) if predicate.can_fail() => {
            test_junction(*junction, parts, columns, rows, failures)
        }
        _ => predicate.evaluate(columns),
    }
}

fn test_computed(
    computed: &ComputedTest,
    columns: &Columns,
    rows: &BooleanBuffer,
    failures: &mut Failures,
) -> Result<BooleanBuffer> {
    let mut own = Failures::new();
    let columns = with_inputs(columns, &computed.inputs, rows, &mut own)?;
    let matches = test(&computed.test, &columns, &without_failed(rows, &own), &mut own)?;
    if computed.matches_failures {
        return Ok(!&without_failed(&!&matches, &own));
    }
    failures.extend(own);
    Ok(matches)
}

/// A row that fails in one part fails only if no other part decides it, so the order of the parts does not matter.
fn test_junction(
    junction: Junction,
    parts: &[BoundPredicate],
    columns: &Columns,
    rows: &BooleanBuffer,
    failures: &mut Failures,
) -> Result<BooleanBuffer> {
    let (mut undecided, mut pending) = (rows.clone(), Failures::new());
    for part in parts {
        if !undecided.has_true() {
            break;
        }
        let mut own = Failures::new();
        let matches = test(part, columns, &undecided, &mut own)?;
        let decided = if junction == Junction::And { !&matches } else { matches };
        undecided = &undecided & &!&without_failed(&decided, &own);
        pending.extend(own);
    }
    failures.extend(pending.into_iter().filter(|(row, _)| undecided.value(*row)));
    Ok(if junction == Junction::And { undecided } else { !&undecided })
}

/// The columns, and one more for each input.
pub(super) fn with_inputs(
    columns: &Columns,
    inputs: &[(FieldId, BoundExpression)],
    rows: &BooleanBuffer,
    failures: &mut Failures,
) -> Result<Columns> {
    let mut arrays = Vec::with_capacity(inputs.len());
    for (id, input) in inputs {
        arrays.push((*id, spread(compute(input, columns, rows, failures)?, columns.rows())?));
    }
    Ok(columns.with(arrays))
}

fn spread(values: Vector, rows: usize) -> Result<ArrayRef> {
    Ok(if values.is_constant { take(&values.array, &UInt32Array::from_value(0, rows), None)? } else { values.array })
}

fn compute(
    expression: &BoundExpression,
    columns: &Columns,
    rows: &BooleanBuffer,
    failures: &mut Failures,
) -> Result<Vector> {
    match expression.formula() {
        Formula::Constant(value, _) => Vector::constant(value, expression.ty()),
        Formula::Column(field) => column(columns.get(*field)?, expression.ty()),
        _ if reads_one_dictionary(expression, columns) => by_entry(expression, columns, rows, failures),
        Formula::Call(kernel, arguments) => call(kernel, arguments, columns, rows, failures),
        Formula::Choice { branches, skips_nulls } => {
            choose(branches, *skips_nulls, expression.ty(), columns, rows, failures)
        }
    }
}

fn column(array: &ArrayRef, ty: &Type) -> Result<Vector> {
    if *array.data_type() == DataType::Null { in_arrow_form(array, ty) } else { without_dictionary(array) }
        .map(Vector::of)
}

fn call(
    kernel: &Kernel,
    arguments: &[BoundExpression],
    columns: &Columns,
    rows: &BooleanBuffer,
    failures: &mut Failures,
) -> Result<Vector> {
    let mut values = Vec::with_capacity(arguments.len());
    for argument in arguments {
        values.push(compute(argument, columns, rows, failures)?);
    }
    kernel.run(&values, &without_failed(rows, failures), failures)
}

fn choose(
    branches: &[(BoundPredicate, BoundExpression)],
    skips_nulls: bool,
    ty: &Type,
    columns: &Columns,
    rows: &BooleanBuffer,
    failures: &mut Failures,
) -> Result<Vector> {
    // Each row's array and its index there. A row that takes no branch keeps the first, which is a NULL.
    let (mut arrays, mut picks) = (vec![new_null_array(&ty.to_arrow()?, 1)], vec![(0, 0); rows.len()]);
    let mut left = rows.clone();
    for (condition, value) in branches {
        let taking = &left & &test(condition, columns, &left, failures)?;
        let mut taking = without_failed(&taking, failures);
        if taking.has_true() {
            let values = compute(value, columns, &taking, failures)?;
            if skips_nulls {
                taking = values.valid_among(&taking);
            }
            taking.set_indices().for_each(|row| picks[row] = (arrays.len(), if values.is_constant { 0 } else { row }));
            arrays.push(in_arrow_form(&values.array, ty)?);
        }
        left = without_failed(&(&left ^ &taking), failures);
    }
    Ok(Vector::of(interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &picks)?))
}

fn reads_one_dictionary(expression: &BoundExpression, columns: &Columns) -> bool {
    let [field] = expression.columns() else { return false };
    let dictionary = columns.get(*field).ok().and_then(|array| array.as_any_dictionary_opt());
    !expression.is_volatile()
        && dictionary.is_some_and(|dictionary| (1..=columns.rows()).contains(&dictionary.values().len()))
}

/// Computes a function of a dictionary column once for each entry, and once for NULL.
fn by_entry(
    expression: &BoundExpression,
    columns: &Columns,
    rows: &BooleanBuffer,
    failures: &mut Failures,
) -> Result<Vector> {
    let field = expression.columns()[0];
    let dictionary = columns.get(field)?.as_any_dictionary();
    let null_entry = dictionary.values().len();
    let entries = concat(&[dictionary.values(), &new_null_array(dictionary.values().data_type(), 1)])?;
    let entries = Columns::new(null_entry + 1, vec![(field, without_dictionary(&entries)?)]);
    let mut failed = Failures::new();
    let results = compute(expression, &entries, &uniform(entries.rows(), true), &mut failed)?;

    let mut keys = dictionary.normalized_keys();
    for row in dictionary.nulls().map(|nulls| !nulls.inner()).iter().flat_map(BooleanBuffer::set_indices) {
        keys[row] = null_entry;
    }
    if !failed.is_empty() {
        failures.extend(rows.set_indices().filter_map(|row| Some((row, Arc::clone(failed.get(&keys[row])?)))));
    }
    let keys: arrow::array::UInt64Array = keys.into_iter().map(|key| key as u64).collect();
    Ok(Vector::of(take(&spread(results, entries.rows())?, &keys, None)?))
}
