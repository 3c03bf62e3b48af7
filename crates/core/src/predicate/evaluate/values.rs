//! Runs a test of plain values on an array that may have NULLs and a dictionary.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};

use crate::Result;
use crate::predicate::keys::bits::{pack, uniform, with_nulls};
use crate::predicate::keys::{Integers, with_integers, without_dictionary};

/// `test` is never given a dictionary, and its answers for NULL rows are replaced by `on_null`.
///
/// It runs once for each entry of a dictionary, unless there are more entries than rows.
pub(super) fn test_values(
    array: &ArrayRef,
    on_null: bool,
    test: &dyn Fn(&dyn Array) -> Result<BooleanBuffer>,
) -> Result<BooleanBuffer> {
    let matches = match array.as_any_dictionary_opt() {
        _ if array.null_count() == array.len() || *array.data_type() == DataType::Null => {
            return Ok(uniform(array.len(), on_null));
        }
        Some(dictionary) if dictionary.values().len() > array.len() => {
            return test_values(&without_dictionary(array)?, on_null, test);
        }
        Some(dictionary) => {
            let entries: Vec<bool> = test_values(dictionary.values(), on_null, test)?.iter().collect();
            // The key of a NULL row may be anything.
            with_integers!(&Integers::of(dictionary.keys())?, |keys| {
                pack(keys, |key| entries.get(key.as_usize()).copied().unwrap_or(false))
            })
        }
        None => test(array)?,
    };
    Ok(with_nulls(matches, array.nulls(), on_null))
}
