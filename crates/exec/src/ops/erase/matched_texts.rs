//! A pattern or a range does not spell out the values that it matches, yet a commit message may. So the matching rows'
//! own texts, in the condition's columns, become secrets too.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use futures::TryStreamExt;
use lakecull_core::erasure::{PastTable, Secrets};
use lakecull_core::{FieldId, Result, Type};

use super::Run;
use super::search::TableHits;
use crate::read::{Reader, Rows};

/// Adds the texts to `secrets`, which start as a copy of the target's when the first is found.
pub(super) async fn add(
    run: Run<'_>,
    reader: &Reader,
    table: &PastTable,
    hits: &TableHits,
    secrets: &mut Option<Secrets>,
) -> Result<()> {
    let (schema, predicate) = (&table.state.schema, &table.state.selection.predicate);
    let listed =
        run.target.keys_for(schema)?.filter(|keys| !keys.set.is_computed()).map(|keys| keys.set.fields().to_vec());
    let is_wanted = |id: &FieldId| predicate.columns().contains(id) && !listed.iter().flatten().any(|key| key == id);
    let fields: Vec<_> =
        schema.fields.iter().filter(|field| field.ty == Type::Varchar && is_wanted(&field.id)).collect();
    if fields.is_empty() {
        return Ok(());
    }
    let mut add_batch = |batch: &RecordBatch| {
        let columns = fields.iter().filter_map(|field| batch.column_by_name(&field.name)?.as_string_opt::<i32>());
        for text in columns.flatten().flatten() {
            secrets.get_or_insert_with(|| run.target.secrets.clone()).add(text);
        }
    };
    let columns: Vec<FieldId> = fields.iter().map(|field| field.id).collect();
    for (index, positions) in &hits.files {
        let mut batches =
            reader.read(Arc::clone(&table.files[*index].file), Rows::At(positions.clone()), &columns, false);
        while let Some(rows) = batches.try_next().await? {
            add_batch(&rows.batch);
        }
    }
    for (batch, row) in &hits.inlined {
        add_batch(&table.inlined[*batch].batch.slice(*row, 1));
    }
    Ok(())
}
