//! Looks up each row's key in a key set.

use arrow::buffer::BooleanBuffer;

use super::computed::with_inputs;
use super::values::test_values;
use crate::Result;
use crate::partition::Transform;
use crate::predicate::bound::{Columns, KeyColumn, KeySet};
use crate::predicate::function::{Failures, first_failure};
use crate::predicate::keys::bits::{confirm, uniform};
use crate::predicate::keys::{Integers, KeyArray};

pub(super) fn evaluate(keys: &KeySet, columns: &Columns) -> Result<BooleanBuffer> {
    let Some((KeyColumn { field, ty, .. }, stored)) = keys.only_plain_column() else {
        return Ok(members(keys, &key_arrays(keys, columns)?, columns.rows()));
    };
    // A key of one column is a test of that column's values, so it can run on a dictionary.
    test_values(columns.get(*field)?, stored.has_null(), &|values| {
        let array = KeyArray::of_plain(values, ty)?;
        Ok(if stored.filter.is_exact() { stored.candidates(&array) } else { members(keys, &[array], values.len()) })
    })
}

impl KeySet {
    /// Each row's key. A row in which that cannot be computed gets NULL.
    pub(crate) fn arrays_of(&self, columns: &Columns) -> Result<Vec<KeyArray>> {
        let every_row = uniform(columns.rows(), true);
        key_arrays(self, &with_inputs(columns, self.inputs(), &every_row, &mut Failures::new())?)
    }

    /// Adds to `found` a number for the key of each of these rows that has one in the set, leaving out most repeats.
    ///
    /// Only equal keys share a number, and a copy of the set in another process gives the same numbers.
    pub fn numbers(&self, columns: &Columns, rows: &BooleanBuffer, found: &mut Vec<u32>) -> Result<()> {
        let mut failures = Failures::new();
        let arrays = key_arrays(self, &with_inputs(columns, self.inputs(), rows, &mut failures)?)?;
        first_failure(&failures)?;
        let add = |number| {
            if found.last() != Some(&number) {
                found.push(number);
            }
        };
        match (self.values(), arrays.as_slice()) {
            // A key's bit in an exact filter serves as its number, which spares a lookup that would miss the cache.
            ([stored], [array]) if stored.filter.is_exact() && !stored.has_null() => {
                let bit_of = |row| stored.filter.bit_of_member(array.get(row).as_integer()?);
                rows.set_indices().filter_map(bit_of).for_each(add);
            }
            _ => rows.set_indices().filter_map(|row| find_row(self, &arrays, row)).for_each(add),
        }
        Ok(())
    }
}

/// The rows' values in each column of the key, after its transform.
fn key_arrays(keys: &KeySet, columns: &Columns) -> Result<Vec<KeyArray>> {
    let mut arrays = Vec::new();
    for (KeyColumn { field, ty, transform }, values) in keys.columns().iter().zip(keys.values()) {
        arrays.push(match transform {
            Transform::Identity => KeyArray::of(columns.get(*field)?, ty)?,
            _ => KeyArray::of(&transform.apply(&columns.get_as(*field, ty)?, ty, keys.zone())?, &values.stored.ty)?,
        });
    }
    Ok(arrays)
}

/// The rows whose key is in the set. Only those that pass the filter of every column are looked up.
fn members(keys: &KeySet, arrays: &[KeyArray], rows: usize) -> BooleanBuffer {
    if let Some((packing, filter)) = keys.packed() {
        return filter.test_integers(&Integers::U32(packing.pack(arrays, rows).into()));
    }
    let mut candidates = uniform(rows, true);
    for (stored, array) in keys.values().iter().zip(arrays) {
        candidates = &candidates & &stored.candidates(array);
    }
    confirm(&candidates, |row| find_row(keys, arrays, row).is_some())
}

fn find_row(keys: &KeySet, arrays: &[KeyArray], row: usize) -> Option<u32> {
    keys.find(arrays.iter().map(|array| array.get(row)))
}
