//! VARIANT columns. In a batch, a variant is its metadata followed by its value, both in Parquet's binary encoding.
//!
//! A file may have shredded a variant into typed columns, and each file chooses its own. So reading joins the parts
//! into the binary form again, and new files hold only that.

mod encoding;
mod shredded;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, StructArray};
use arrow::datatypes::{DataType, Field as ArrowField, Fields};
use lakecull_core::{Error, Result};

use self::encoding::{NULL, Names, split_metadata};
use self::shredded::Shredded;

/// The two columns of a variant that is not shredded.
pub(crate) fn stored_fields() -> Fields {
    ["metadata", "value"].into_iter().map(|name| ArrowField::new(name, DataType::Binary, false)).collect()
}

/// Whether a file's column has the shape of a variant.
pub(crate) fn is_stored_form(stored: &DataType) -> bool {
    let DataType::Struct(parts) = stored else { return false };
    parts.find("metadata").is_some_and(|(_, part)| *part.data_type() == DataType::Binary)
}

/// The variants in a column of a file.
pub(crate) fn join(stored: &StructArray) -> Result<ArrayRef> {
    let metadata = stored.column_by_name("metadata").and_then(|bytes| bytes.as_binary_opt::<i32>());
    let (metadata, values) = (metadata.ok_or_else(malformed)?, Shredded::new(stored)?);
    let (mut joined, mut value) = (BinaryBuilder::new(), Vec::new());
    let mut names = Names::default();
    for row in 0..stored.len() {
        if stored.is_null(row) {
            joined.append_null();
            continue;
        }
        names.reset(metadata.value(row))?;
        value.clear();
        if !values.write(row, &mut names, &mut value)? {
            value.push(NULL);
        }
        let variant = [&*names.metadata()?, &value[..]].concat();
        if i32::try_from(joined.values_slice().len() + variant.len()).is_err() {
            return Err(Error::unsupported("one batch of variants exceeds 2 GiB"));
        }
        joined.append_value(variant);
    }
    Ok(Arc::new(joined.finish()))
}

/// Variants as the [`stored_fields`].
pub(crate) fn split(variants: &BinaryArray) -> Result<ArrayRef> {
    let (mut metadata, mut values) = (BinaryBuilder::new(), BinaryBuilder::new());
    for variant in variants {
        let (names, value) = variant.map(split_metadata).transpose()?.unwrap_or_default();
        metadata.append_value(names);
        values.append_value(value);
    }
    let parts: Vec<ArrayRef> = vec![Arc::new(metadata.finish()), Arc::new(values.finish())];
    Ok(Arc::new(StructArray::try_new(stored_fields(), parts, variants.nulls().cloned())?))
}

fn malformed() -> Error {
    Error::corrupt("a variant is malformed")
}
