//! Recording the files that a change adds.

use std::collections::HashMap;

use lakecull_core::{Carried, Error, Field, FieldId, NewDataFile, Result, Schema, Type, WrittenColumn};

use super::batch::{Batch, path_columns};
use super::staging::Staging;
use super::statistics::{ColumnSummary, TableStatistics};
use crate::db::or_null;
use crate::file_keys::key_column;
use crate::load::definition_of;

pub(super) async fn stage(
    staging: &mut Staging<'_, '_, '_>,
    files: &[NewDataFile],
    mut statistics: TableStatistics,
) -> Result<()> {
    let (db, table, snapshot, base) = (staging.batch.db, staging.table, staging.snapshot, &staging.expects.base);
    let spec = &base.layout.partitioning;
    let definition = definition_of(base)?;
    let leaves = leaf_types(&base.schema);

    for file in files {
        if file.partition.len() != spec.fields.len() {
            return Err(Error::invalid(format!("{} does not follow the table's partitioning", file.stored.location)));
        }
        let id = staging.new_file_id()?;
        let values = format!(
            "{id},{table},{snapshot},NULL,NULL,{},'parquet',{},{},{},{},{},{},NULL,NULL",
            path_columns(db, &file.stored.location, &base.layout.folder)?,
            file.record_count,
            file.stored.size,
            or_null(file.stored.footer_size),
            or_null(statistics.add_file(file)?),
            or_null(spec.id.filter(|_| !spec.fields.is_empty())),
            key_column(&file.stored),
        );
        staging.batch.insert("data_file", &values);
        for (index, text) in base.layout.partition_texts(&base.schema, &file.partition)?.into_iter().enumerate() {
            let text = db.dialect.text_or_null(text.as_deref())?;
            staging.batch.insert("file_partition_value", &format!("{id},{table},{index},{text}"));
        }
        for column in &file.columns {
            let Some(ty) = leaves.get(&column.field) else { continue };
            if column.values > 0 && definition.columns.is_always_null(column.field, snapshot) {
                return Err(Error::invalid(format!(
                    "column \"{}\" has the type null, which holds no value but NULL; change its type in DuckDB first",
                    base.schema.field(column.field)?.name
                )));
            }
            let summary = insert_column_statistics(&mut staging.batch, id, table, column, ty)?;
            statistics.add_column(column.field, summary);
        }
        staging.batch.send_if_full().await?;
    }
    statistics.write(&mut staging.batch, definition, &leaves)
}

/// Registers what a new file holds in one leaf, and returns that.
pub(super) fn insert_column_statistics(
    batch: &mut Batch<'_, '_>,
    file: i64,
    table: i64,
    column: &WrittenColumn,
    ty: &Type,
) -> Result<ColumnSummary> {
    let (dialect, summary) = (batch.db.dialect, ColumnSummary::of(column));
    let [min, max] = summary.bounds(ty, dialect);
    // To DuckDB, a variant that holds null is NULL too, and those are not counted.
    let counted = |count: u64| or_null((ty.carried() != Some(Carried::Variant)).then_some(count));
    let values = format!(
        "{file},{table},{},{},{},{},{},{},{},NULL",
        column.field.0,
        column.size,
        counted(column.values),
        counted(column.nulls),
        dialect.text_or_null(min.as_deref())?,
        dialect.text_or_null(max.as_deref())?,
        or_null(ty.is_float().then_some(column.nans > 0))
    );
    batch.insert("file_column_stats", &values);
    Ok(summary)
}

pub(super) fn leaf_types(schema: &Schema) -> HashMap<FieldId, &Type> {
    let mut leaves = HashMap::new();
    collect_leaves(&schema.fields.iter().collect::<Vec<_>>(), &mut leaves);
    leaves
}

fn collect_leaves<'a>(fields: &[&'a Field], leaves: &mut HashMap<FieldId, &'a Type>) {
    for field in fields {
        if field.ty.is_nested() {
            collect_leaves(&field.ty.children(), leaves);
        } else {
            leaves.insert(field.id, &field.ty);
        }
    }
}
