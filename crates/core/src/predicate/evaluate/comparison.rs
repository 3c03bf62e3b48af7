//! Compares two columns row by row.

use std::cmp::Ordering;

use arrow::buffer::{BooleanBuffer, NullBuffer};

use crate::Result;
use crate::predicate::bound::{Coercion, ColumnComparison, Columns};
use crate::predicate::keys::bits::{pack_pairs, uniform, with_nulls};
use crate::predicate::keys::{Integers, KeyArray, KeyValues, SortKey};

pub(super) fn evaluate(test: &ColumnComparison, columns: &Columns) -> Result<BooleanBuffer> {
    let [left, right] = test.sides.each_ref().map(|side| KeyArray::of(columns.get(side.field)?, &side.ty));
    let (left, right) = (left?, right?);
    let matches = compare_values(test, &left, &right, columns.rows())?;

    // Rows with any NULL get one answer, and then those with two NULLs get their own.
    let both_valid = NullBuffer::union(left.nulls.as_ref(), right.nulls.as_ref());
    let matches = with_nulls(matches, both_valid.as_ref(), test.accepted.one_null);
    let either_valid = left.nulls.zip(right.nulls).map(|(left, right)| NullBuffer::new(left.inner() | right.inner()));
    Ok(with_nulls(matches, either_valid.as_ref(), test.accepted.both_null))
}

/// The answer for a row with a NULL is arbitrary.
fn compare_values(test: &ColumnComparison, left: &KeyArray, right: &KeyArray, rows: usize) -> Result<BooleanBuffer> {
    let orders @ [less, equal, greater] = test.accepted.orders;
    if less == equal && equal == greater {
        return Ok(uniform(rows, equal));
    }
    let coercions = test.sides.each_ref().map(|side| side.coercion);
    let as_stored = coercions == [Coercion::None; 2];
    Ok(match (&left.values, &right.values) {
        (KeyValues::Integers(Integers::I32(left)), KeyValues::Integers(Integers::I32(right))) if as_stored => {
            compare_slices(left, right, orders)
        }
        (KeyValues::Integers(Integers::I64(left)), KeyValues::Integers(Integers::I64(right))) if as_stored => {
            compare_slices(left, right, orders)
        }
        (KeyValues::Strings(left), KeyValues::Strings(right)) => {
            BooleanBuffer::collect_bool(rows, |row| match left.get(row).cmp(right.get(row)) {
                Ordering::Less => less,
                Ordering::Equal => equal,
                Ordering::Greater => greater,
            })
        }
        _ => compare_slices(&coerced(left, coercions[0], rows)?, &coerced(right, coercions[1], rows)?, orders),
    })
}

/// The operators are `&` and `|` so that the loop has no branch.
fn compare_slices<T: Copy + Ord>(left: &[T], right: &[T], [less, equal, greater]: [bool; 3]) -> BooleanBuffer {
    pack_pairs(left, right, |left, right| {
        (less & (left < right)) | (equal & (left == right)) | (greater & (left > right))
    })
}

fn coerced(array: &KeyArray, coercion: Coercion, rows: usize) -> Result<Vec<i128>> {
    let coerce = |row| match array.get(row) {
        SortKey::Integer(key) => coercion.apply(key),
        _ => Ok(0),
    };
    (0..rows).map(coerce).collect()
}
