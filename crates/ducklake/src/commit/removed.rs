//! Recording the rows that a change removes.

use std::collections::BTreeMap;

use lakecull_core::{
    Carry, ConflictReason, DataFile, DeleteId, Error, FileChange, InlinedRowKey, OnRetire, Result, SnapshotId,
    WrittenDelete,
};
use lakecull_sql::Dialect;

use super::batch::path_columns;
use super::staging::Staging;
use crate::db::or_null;
use crate::file_keys::key_column;
use crate::format::InlinedColumns;
use crate::ids::{Ids, file_number};
use crate::load::inlined_delete_table;

const KEYS_PER_STATEMENT: usize = 2_000;

pub(super) async fn stage_files(staging: &mut Staging<'_, '_, '_>, changes: &[FileChange]) -> Result<()> {
    let (db, snapshot) = (staging.batch.db, staging.snapshot);
    let (mut retired, mut ended, mut replaced, mut folded) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for change in changes {
        let (file, written) = (change.file(), change.written());
        let (id, retires) = (file_number(&file.id)?, !matches!(change, FileChange::Mask { .. }));
        retired.extend(retires.then_some(id));
        for delete in &file.deletes {
            let absorbed = written.is_some_and(|written| written.absorbs.contains(&delete.id));
            let must_move = if retires { delete.on_retire == OnRetire::Folds } else { delete.carry == Carry::Always };
            match (&delete.id, delete.source.file()) {
                _ if must_move && !absorbed => return Err(falsifies_history(file, "leaves out older deletes")),
                (DeleteId::Number(old), Some(stored)) if absorbed => {
                    replaced.push(*old);
                    let path = path_columns(db, &stored.location, &staging.settings.data_path)?;
                    staging.batch.insert("files_scheduled_for_deletion", &format!("{old},{path},{}", db.now()));
                }
                (DeleteId::Number(old), _) => ended.push(*old),
                (DeleteId::Name(_), _) => folded.extend(absorbed.then_some(id)),
            }
        }
        if let Some(written) = written {
            register(staging, file, written, retires)?;
        }
        staging.batch.send_if_full().await?;
    }

    let end = |table| format!("UPDATE {} SET end_snapshot = {snapshot} WHERE end_snapshot IS NULL", db.table(table));
    let remove = format!("DELETE FROM {} WHERE end_snapshot IS NULL", db.table("delete_file"));
    change_each(staging, &end("data_file"), "data_file_id", retired, ConflictReason::FileGone).await?;
    change_each(staging, &end("delete_file"), "delete_file_id", ended, ConflictReason::DeletesChanged).await?;
    change_each(staging, &remove, "delete_file_id", replaced, ConflictReason::DeletesChanged).await?;
    for (files, _) in Ids::from_iter(folded).exactly("file_id") {
        staging.batch.execute(format!("DELETE FROM {} WHERE {files}", db.table(&inlined_delete_table(staging.table))));
        staging.batch.send_if_full().await?;
    }
    Ok(())
}

/// A file that takes over older deletes stands in for them at every snapshot, so it begins when the first of them did
/// and dates each position. Ending the old entry instead would repeat rows in DuckDB's change feed.
fn register(staging: &mut Staging<'_, '_, '_>, file: &DataFile, written: &WrittenDelete, retires: bool) -> Result<()> {
    let snapshot = staging.snapshot;
    let latest = written.dates.as_ref().map(|dates| dates.end().get());
    if !retires && latest.is_some_and(|latest| latest != snapshot) {
        return Err(falsifies_history(file, "is dated for another snapshot"));
    }
    let absorbed = || file.deletes.iter().filter(|delete| written.absorbs.contains(&delete.id));
    if latest.is_none() && absorbed().any(|delete| delete.count != Some(0)) {
        return Err(falsifies_history(file, "does not date the older deletes"));
    }
    let earliest = absorbed().filter_map(|delete| delete.since).min().filter(|_| latest.is_some());
    let values = format!(
        "{},{},{},{},{},{},'parquet',{},{},{},{},{}",
        staging.new_file_id()?,
        staging.table,
        earliest.map_or(snapshot, SnapshotId::get),
        or_null(retires.then_some(snapshot)),
        file_number(&file.id)?,
        path_columns(staging.batch.db, &written.stored.location, &staging.expects.base.layout.folder)?,
        written.count,
        written.stored.size,
        or_null(written.stored.footer_size),
        key_column(&written.stored),
        or_null(latest)
    );
    staging.batch.insert("delete_file", &values);
    Ok(())
}

pub(super) async fn stage_inlined_rows(staging: &mut Staging<'_, '_, '_>, keys: &[InlinedRowKey]) -> Result<()> {
    let mut by_store: BTreeMap<&str, Vec<&InlinedRowKey>> = BTreeMap::new();
    for key in keys {
        by_store.entry(&key.store).or_default().push(key);
    }
    let InlinedColumns { row_id, begin_snapshot, end_snapshot } = staging.settings.format.inlined_columns();
    for (store, keys) in by_store {
        let (table, snapshot) = (staging.batch.db.named_table(store)?, staging.snapshot);
        for keys in keys.chunks(KEYS_PER_STATEMENT) {
            // An update reuses the row id, so a version is known by its snapshot too.
            let pairs: Vec<String> = keys.iter().map(|key| format!("({},{})", key.row.0, key.since)).collect();
            let list = if staging.batch.db.dialect == Dialect::MySql { "" } else { "VALUES " };
            let statement = format!(
                "UPDATE {table} SET {end_snapshot} = {snapshot} \
                 WHERE {end_snapshot} IS NULL AND ({row_id}, {begin_snapshot}) IN ({list}{})",
                pairs.join(",")
            );
            let conflict = staging.expects.conflict(ConflictReason::InlinedRowChanged, None);
            staging.batch.execute_on(keys.len() as u64, statement, conflict);
            staging.batch.send_if_full().await?;
        }
    }
    Ok(())
}

/// Runs a statement for these ids, and expects it to change one row for each.
async fn change_each(
    staging: &mut Staging<'_, '_, '_>,
    statement: &str,
    column: &str,
    ids: Vec<i64>,
    otherwise: ConflictReason,
) -> Result<()> {
    for (condition, rows) in Ids::from_iter(ids).exactly(column) {
        let conflict = staging.expects.conflict(otherwise, None);
        staging.batch.execute_on(rows, format!("{statement} AND {condition}"), conflict);
        staging.batch.send_if_full().await?;
    }
    Ok(())
}

fn falsifies_history(file: &DataFile, why: &str) -> Error {
    Error::invalid(format!("the change to {} {why}, so it would falsify the table's history", file.stored.location))
}
