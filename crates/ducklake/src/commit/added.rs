//! Recording the files that a change adds.

use std::collections::HashMap;

use lakecull_core::{Error, Field, FieldId, NewDataFile, Result, Type};

use super::batch::path_columns;
use super::stage::Staging;
use super::statistics::{Extent, TableStatistics};
use crate::db::or_null;
use crate::load::definition_of;

pub(super) async fn stage(
    staging: &mut Staging<'_, '_, '_>,
    files: &[NewDataFile],
    mut statistics: TableStatistics,
) -> Result<()> {
    let (db, table, base) = (staging.batch.db, staging.table, &staging.expects.base);
    let spec = &base.layout.partitioning;
    let key_types = spec.fields.iter().map(|key| key.transform.result_type(&base.schema.field(key.source)?.ty));
    let key_types = key_types.collect::<Result<Vec<_>>>()?;
    let mut leaves = HashMap::new();
    collect_leaves(&base.schema.fields.iter().collect::<Vec<_>>(), &mut leaves);

    for file in files {
        if file.partition.len() != key_types.len() {
            return Err(Error::invalid(format!("{} does not follow the table's partitioning", file.stored.location)));
        }
        let id = staging.new_file_id()?;
        let values = format!(
            "{id},{table},{},NULL,NULL,{},'parquet',{},{},{},{},{},NULL,NULL,NULL",
            staging.snapshot,
            path_columns(db, &file.stored.location, &base.layout.folder)?,
            file.record_count,
            file.stored.size,
            or_null(file.stored.footer_size),
            or_null(statistics.add_file(file)?),
            or_null(spec.id.filter(|_| !key_types.is_empty())),
        );
        staging.batch.insert("data_file", &values);
        for (index, (value, ty)) in file.partition.iter().zip(&key_types).enumerate() {
            let text = (!value.is_null()).then(|| value.to_text(ty)).transpose()?;
            let text = db.dialect.text_or_null(text.as_deref())?;
            staging.batch.insert("file_partition_value", &format!("{id},{table},{index},{text}"));
        }
        for column in &file.columns {
            let Some(ty) = leaves.get(&column.field) else { continue };
            let extent = Extent::of(column);
            let [min, max] = extent.bounds(ty, db.dialect);
            let values = format!(
                "{id},{table},{},{},{},{},{},{},{},NULL",
                column.field.0,
                column.size,
                column.values,
                column.nulls,
                db.dialect.text_or_null(min.as_deref())?,
                db.dialect.text_or_null(max.as_deref())?,
                or_null(ty.is_float().then_some(column.nans > 0))
            );
            staging.batch.insert("file_column_stats", &values);
            statistics.add_column(column.field, extent);
        }
        staging.batch.send_if_full().await?;
    }
    statistics.write(&mut staging.batch, definition_of(base)?, &leaves)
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
