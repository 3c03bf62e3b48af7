//! Brings rows that were read under an earlier schema to the current one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use lakecull_core::{Field, Result, Schema, Value, Zone, value};

use crate::parquet_file::columns::value_bytes;

/// The size up to which the defaults of new columns are repeated for one batch.
const DEFAULTS_BYTES: usize = 4 << 20;

/// Rows that were read under the schema `then`, as `now` would read them.
///
/// `batch` holds, by name, each column of `then` that `now` still has.
pub(crate) fn evolve_batch(batch: &RecordBatch, then: &Schema, now: &Schema, zone: Zone) -> Result<RecordBatch> {
    let column = |field: &Field| match then.fields.iter().find(|old| old.id == field.id) {
        Some(old) => evolve_column(batch.column(batch.schema().index_of(&old.name)?), old, field, zone),
        None => value::repeat(field.initial_value()?, &field.ty, batch.num_rows()),
    };
    let columns = now.fields.iter().map(column).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(now.to_arrow(&now.column_ids())?, columns)?)
}

/// The most rows to evolve at once, so that long defaults of new columns do not swell a batch.
pub(super) fn rows_at_once(then: &Schema, now: &Schema) -> Result<usize> {
    let added = now.fields.iter().filter(|field| then.fields.iter().all(|old| old.id != field.id));
    let row_bytes = added.map(|field| Ok(value_bytes(field.initial_value()?, &field.ty))).sum::<Result<usize>>()?;
    Ok((DEFAULTS_BYTES / row_bytes.max(1)).max(1))
}

fn evolve_column(values: &ArrayRef, then: &Field, now: &Field, zone: Zone) -> Result<ArrayRef> {
    if then.ty == now.ty {
        return Ok(Arc::clone(values));
    }
    if !now.ty.is_nested() {
        return value::evolve_array(values, &now.ty, zone);
    }
    let evolved = (0..values.len()).map(|row| Value::from_array(values, row)?.evolve(&then.ty, &now.ty, zone));
    value::to_array(&evolved.collect::<Result<Vec<_>>>()?, &now.ty)
}
