//! The rows that a predicate is evaluated on.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use foldhash::HashMap;

use crate::predicate::keys::in_arrow_form;
use crate::{Error, FieldId, Result, Schema, Type};

/// The values of some fields over a run of rows.
///
/// An array has its type's [Arrow form](Type::to_arrow), or a cheaper layout of the same values: a dictionary, any
/// string or binary layout for either, or a narrower integer array (decimals unscaled) for an integer-like type.
/// A nested field is NULL wherever a struct above it is.
#[derive(Clone, Debug)]
pub struct Columns {
    rows: usize,
    /// Sorted by id.
    arrays: Vec<(FieldId, ArrayRef)>,
}

impl Columns {
    /// Arrays of `rows` values each.
    pub fn new(rows: usize, mut arrays: Vec<(FieldId, ArrayRef)>) -> Self {
        arrays.sort_by_key(|(id, _)| *id);
        Self { rows, arrays }
    }

    /// Takes these fields out of a batch of top-level columns, which are found by name.
    pub fn from_batch(schema: &Schema, batch: &RecordBatch, fields: &[FieldId]) -> Result<Self> {
        let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
        // In reverse, so that the first of two columns with one name is kept.
        let by_name: HashMap<&str, &ArrayRef> = names.zip(batch.columns()).rev().collect();
        let arrays = fields.iter().map(|id| Ok((*id, extract(schema, &by_name, *id)?))).collect::<Result<_>>()?;
        Ok(Self::new(batch.num_rows(), arrays))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The values of one field.
    pub fn get(&self, field: FieldId) -> Result<&ArrayRef> {
        let Ok(position) = self.arrays.binary_search_by_key(&field, |(id, _)| *id) else {
            return Err(Error::invalid(format!("field {} was not read", field.0)));
        };
        let (_, array) = &self.arrays[position];
        if array.len() != self.rows {
            return Err(Error::corrupt(format!("field {} has {} values for {} rows", field.0, array.len(), self.rows)));
        }
        Ok(array)
    }

    /// The values of one scalar field in its type's [Arrow form](Type::to_arrow), whatever layout they came in.
    pub fn get_as(&self, field: FieldId, ty: &Type) -> Result<ArrayRef> {
        in_arrow_form(self.get(field)?, ty)
    }

    /// These columns and some more.
    pub(crate) fn with(&self, more: Vec<(FieldId, ArrayRef)>) -> Self {
        let kept = self.arrays.iter().filter(|(id, _)| more.iter().all(|(other, _)| other != id));
        Self::new(self.rows, kept.chain(&more).cloned().collect())
    }
}

fn extract(schema: &Schema, columns: &HashMap<&str, &ArrayRef>, id: FieldId) -> Result<ArrayRef> {
    let mut found: Option<ArrayRef> = None;
    for field in schema.path(id)? {
        let missing = || Error::invalid(format!("the rows have no column \"{}\"", field.name));
        found = Some(match found {
            None => Arc::clone(columns.get(field.name.as_str()).ok_or_else(missing)?),
            Some(parent) => {
                let child = parent.as_struct_opt().and_then(|parent| parent.column_by_name(&field.name));
                with_parent_nulls(child.ok_or_else(missing)?, parent.nulls())?
            }
        });
    }
    found.ok_or_else(|| Error::invalid(format!("the rows have no field {}", id.0)))
}

/// Makes a field NULL wherever its struct is. Arrow leaves such slots undefined.
fn with_parent_nulls(child: &ArrayRef, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
    if parent.is_none_or(|nulls| nulls.null_count() == 0) || *child.data_type() == DataType::Null {
        return Ok(Arc::clone(child));
    }
    let nulls = NullBuffer::union(parent, child.nulls());
    Ok(make_array(child.to_data().into_builder().nulls(nulls).build()?))
}
