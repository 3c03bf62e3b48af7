//! Which keys of a list delete a row, so that the report can say how many do not.
//!
//! The scan counts most of them in passing. The rest are read here: those of rows that it did not decode, and all of a
//! file's if it counted rows that were deleted already. Reading stops once every key has been seen.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use futures::TryStreamExt;
use lakecull_core::predicate::{BoundPredicate, Columns, KeySet};
use lakecull_core::{DataFile, Positions, Result, Schema, Zone, value};
use roaring::RoaringBitmap;

use crate::ops::engine::rows_where;

use crate::read::{KeyTally, Reader, Rows};
use crate::workers::compute;

/// The numbers of the keys that the `removed` rows of a file hold; with none, that all of its live rows hold.
pub(in crate::ops) async fn in_file(
    keys: &Arc<KeySet>,
    schema: &Arc<Schema>,
    reader: &Reader,
    file: &Arc<DataFile>,
    removed: Option<&Positions>,
    tally: KeyTally,
) -> Result<RoaringBitmap> {
    if let Some(constant) = constant_key(keys, file) {
        return find(keys, &constant);
    }
    let (rows, mut hits) = match removed {
        Some(removed) if tally.rows.is_subset(removed) => (Rows::At(removed - tally.rows), tally.numbers),
        Some(removed) => (Rows::At(removed.clone()), RoaringBitmap::new()),
        None => (Rows::Live(BoundPredicate::always()), RoaringBitmap::new()),
    };
    let is_complete = |hits: &RoaringBitmap| hits.len() == keys.len() as u64;
    if is_complete(&hits) {
        return Ok(hits);
    }
    let columns = rows_where(BoundPredicate::keys(Arc::clone(keys)), Zone::UTC).top_level_columns(schema)?;
    let mut batches = reader.read(Arc::clone(file), rows, &columns, false);
    while let Some(rows) = batches.try_next().await? {
        let (keys, schema) = (Arc::clone(keys), Arc::clone(schema));
        hits |= compute(move || in_batch(&keys, &schema, &rows.batch)).await?;
        if is_complete(&hits) {
            break;
        }
    }
    Ok(hits)
}

/// The numbers of the keys that a batch of top-level columns holds.
pub(in crate::ops) fn in_batch(keys: &KeySet, schema: &Schema, batch: &RecordBatch) -> Result<RoaringBitmap> {
    find(keys, &Columns::from_batch(schema, batch, &keys.fields())?)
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

fn find(keys: &KeySet, columns: &Columns) -> Result<RoaringBitmap> {
    let (mut numbers, mut tally) = (Vec::new(), KeyTally::default());
    keys.numbers(columns, &BooleanBuffer::new_set(columns.rows()), &mut numbers)?;
    tally.add_numbers(numbers);
    Ok(tally.numbers)
}
