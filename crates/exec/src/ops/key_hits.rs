//! Which keys of a list delete a row, so that the report can say how many do not.
//!
//! The scan cannot tell: it sees rows that are already deleted, and rows that the rest of the condition spares.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use lakecull_core::predicate::{BoundPredicate, Columns, KeySet};
use lakecull_core::{DataFile, FieldId, Result, Schema, Zone, value};
use roaring::RoaringTreemap;

use super::job::rows_where;

use crate::read::{Reader, Rows};
use crate::workers::compute;

/// The indexes of the keys that these rows of a file hold.
pub(super) async fn in_file(
    keys: &Arc<KeySet>,
    schema: &Arc<Schema>,
    reader: &Reader,
    file: &Arc<DataFile>,
    rows: Rows,
) -> Result<RoaringTreemap> {
    if let Some(constant) = constant_key(keys, file) {
        return find(keys, &constant);
    }
    let columns = rows_where(BoundPredicate::keys(Arc::clone(keys)), Zone::UTC).top_level_columns(schema)?;
    let mut batches = reader.read(Arc::clone(file), rows, &columns, false);
    let mut hits = RoaringTreemap::new();
    while let Some(rows) = batches.try_next().await? {
        let (keys, schema) = (Arc::clone(keys), Arc::clone(schema));
        hits |= compute(move || in_batch(&keys, &schema, &rows.batch)).await?;
    }
    Ok(hits)
}

/// The indexes of the keys that a batch of top-level columns holds.
pub(super) fn in_batch(keys: &KeySet, schema: &Schema, batch: &RecordBatch) -> Result<RoaringTreemap> {
    let fields: Vec<FieldId> = keys.columns().iter().map(|column| column.field).collect();
    find(keys, &Columns::from_batch(schema, batch, &fields)?)
}

/// The one key that statistics give every row of the file, which then need not be opened.
fn constant_key(keys: &KeySet, file: &DataFile) -> Option<Columns> {
    let arrays = keys.columns().iter().map(|column| {
        let facts = file.facts.column(column.field);
        let has_others = facts.may_have_null || (column.ty.is_float() && facts.may_have_nan);
        let only = facts.min.as_ref().filter(|_| !has_others && facts.min == facts.max)?;
        Some((column.field, value::repeat(only, &column.ty, 1).ok()?))
    });
    Some(Columns::new(1, arrays.collect::<Option<_>>()?))
}

fn find(keys: &KeySet, columns: &Columns) -> Result<RoaringTreemap> {
    let mut found = Vec::new();
    keys.find(columns, &mut |index| found.push(index as u64))?;
    found.sort_unstable();
    found.dedup();
    Ok(found.into_iter().collect())
}
