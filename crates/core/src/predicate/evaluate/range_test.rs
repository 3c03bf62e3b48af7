//! Tests a column against a set of ranges.
//!
//! A value that has an odd number of edges at or before it is on the other side from the set's start. So the work is
//! to find the values between the first edge and the second, the third and the fourth, and after a last unpaired one.

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;

use super::values::test_values;
use crate::Result;
use crate::predicate::bound::{Columns, RangeTest, inclusive};
use crate::predicate::keys::bits::{confirm, pack, uniform};
use crate::predicate::keys::{Integers, SortKey, Strings, has_byte_keys, wide, with_integers};

/// Up to this many ranges, a pass over the values for each is quicker than a lookup for each value.
const FEW_RANGES: usize = 4;

pub(super) fn evaluate(test: &RangeTest, columns: &Columns) -> Result<BooleanBuffer> {
    test_values(columns.get(test.field)?, test.on_null, &|values: &dyn Array| {
        let passes = if test.set.edges.is_empty() {
            Vec::new()
        } else if has_byte_keys(&test.ty) {
            string_passes(test, &Strings::of(values)?)
        } else {
            integer_passes(test, &Integers::of(values)?)
        };
        let odd =
            passes.into_iter().reduce(|left, right| &left | &right).unwrap_or_else(|| uniform(values.len(), false));
        Ok(if test.set.starts_inside { !&odd } else { odd })
    })
}

/// Sets of rows whose union is those in an odd segment.
fn integer_passes(test: &RangeTest, integers: &Integers) -> Vec<BooleanBuffer> {
    let (pairs, unpaired) = test.set.edges.as_chunks::<2>();
    let is_odd = |key: i128| test.set.segment_of(&SortKey::Integer(key)) % 2 == 1;
    let mut passes = Vec::new();
    if pairs.len() <= FEW_RANGES {
        passes.extend(pairs.iter().filter_map(inclusive).map(|(low, high)| integers.between(low, high)));
    } else {
        passes.push(match test.filter() {
            Some(filter) if filter.is_exact() => filter.test_integers(integers),
            Some(filter) => confirm(&filter.test_integers(integers), |row| is_odd(integers.get(row))),
            None => with_integers!(integers, |values| pack(values, |value| is_odd(wide(value)))),
        });
    }
    if let [SortKey::Integer(low)] = unpaired {
        passes.push(integers.between(*low, i128::MAX));
    }
    passes
}

/// Sets of rows whose union is those in an odd segment.
fn string_passes(test: &RangeTest, strings: &Strings) -> Vec<BooleanBuffer> {
    let (pairs, unpaired) = test.set.edges.as_chunks::<2>();
    let is_odd = |value: &[u8]| test.set.segment_of(&SortKey::bytes(value)) % 2 == 1;
    let mut passes = Vec::new();
    if pairs.len() <= FEW_RANGES {
        for [start, end] in pairs {
            let (low, high) = (start.as_bytes().unwrap_or_default(), end.as_bytes().unwrap_or_default());
            passes.push(match start.count_until(end) {
                Some(1) => strings.equal_to(low),
                _ => strings.test(|value| low <= value && value < high),
            });
        }
    } else {
        passes.push(match test.filter() {
            Some(filter) => confirm(&filter.test_strings(strings), |row| is_odd(strings.get(row))),
            None => strings.test(is_odd),
        });
    }
    if let [SortKey::Bytes(low)] = unpaired {
        let low: &[u8] = low;
        passes.push(strings.test(|value| low <= value));
    }
    passes
}
