use arrow::array::{ArrayRef, RecordBatch};
use lakecull_core::{Field, Result, Schema, Value, Zone, value};

/// Rows that were read under an earlier schema, as the current one would read them.
///
/// `batch` holds, by name, each column of `then` that `now` still has.
pub(super) fn evolve_batch(batch: &RecordBatch, then: &Schema, now: &Schema, zone: Zone) -> Result<RecordBatch> {
    let column = |field: &Field| {
        let old = then.fields.iter().find(|old| old.id == field.id);
        match old.and_then(|old| Some((old, batch.column_by_name(&old.name)?))) {
            Some((old, values)) => evolve_column(values, old, field, zone),
            None => value::repeat(field.initial_value()?, &field.ty, batch.num_rows()),
        }
    };
    let columns = now.fields.iter().map(column).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(now.to_arrow(&now.column_ids())?, columns)?)
}

fn evolve_column(values: &ArrayRef, then: &Field, now: &Field, zone: Zone) -> Result<ArrayRef> {
    if then.ty == now.ty {
        return Ok(values.clone());
    }
    if !now.ty.is_nested() {
        return value::evolve_array(values, &now.ty, zone);
    }
    let evolved = (0..values.len()).map(|row| Value::from_array(values, row)?.evolve(&then.ty, &now.ty, zone));
    value::to_array(&evolved.collect::<Result<Vec<_>>>()?, &now.ty)
}
