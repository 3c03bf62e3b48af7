//! What one of lakecull's commits touched, and whether the lake still holds enough to take it back.

use std::collections::HashMap;
use std::fmt::Display;

use lakecull_core::{DataFileId, Error, Footprint, InlinedRowKey, Result, RowId, SnapshotId, TableState};
use lakecull_sql::Rows;

use super::record::{Record, Touched};
use super::{entries_query, entry, token_kinds};
use crate::db::Transaction;
use crate::ids::{Ids, table_number};
use crate::lake::LakeQuery;
use crate::script::Script;

/// No record that lakecull wrote names more, so a damaged one cannot exhaust memory.
const MAX_IDS: u64 = 20_000_000;

pub(crate) async fn footprint(
    reader: &mut Transaction<'_>,
    table: &TableState,
    snapshot: SnapshotId,
) -> Result<Footprint> {
    let (db, id, table_id) = (reader.db, snapshot.get(), table_number(&table.id)?);
    let refuse = |why: &dyn Display| Error::unsupported(format!("snapshot {id} cannot be undone: {why}"));
    let parent = id.saturating_sub(1);

    let mut script = Script::default();
    let lake = LakeQuery::ask(db, &mut script, Some(id), Some(table_id));
    let own = script.add(entries_query(db, &format!("c.snapshot_id = {id}")));
    let kept = script.add(format!("SELECT COUNT(*) FROM {} WHERE snapshot_id >= {parent}", db.table("snapshot")));
    let stores =
        script.add(format!("SELECT table_name FROM {} WHERE table_id = {table_id}", db.table("inlined_data_tables")));
    let answers = reader.run(script).await?;
    let lake = lake.read(db, &answers)?;

    let not_ours = || {
        Error::invalid(format!(
            "snapshot {id} is not a change that lakecull made to {}, so it cannot be undone; see the table's history",
            table.name
        ))
    };
    let row = answers[own].first().ok_or_else(not_ours)?;
    let record = entry(row, table_id)?.record.ok_or_else(not_ours)?;
    let touched = Record::parse(row.text(5)?, table_id).and_then(|record| record.touched);
    let touched = touched.ok_or_else(|| refuse(&"it touched more files than its record could list"))?;
    if answers[kept].first().map(|row| row.count(0)).transpose()? != lake.newest.id.abs_diff(parent).checked_add(1) {
        return Err(refuse(&format_args!(
            "snapshot {parent} or a later one has expired, and with it the old rows or the trace of an earlier undo"
        )));
    }
    let damaged = || Error::corrupt(format!("the record of snapshot {id} is damaged"));
    let ids = |text: &str| Ids::from_text(text, MAX_IDS).ok_or_else(damaged);
    let (files, added) = (ids(&touched.files)?, ids(&touched.added)?);
    let inlined = inlined_keys(&touched).ok_or_else(damaged)?;

    let mut script = Script::default();
    let (data_files, both) = (db.table("data_file"), files.iter().chain(added.iter()).collect::<Ids>());
    let ends = script
        .add(format!("SELECT data_file_id, end_snapshot FROM {data_files} WHERE {}", both.covering("data_file_id")));
    let later = (!added.is_empty()).then(|| {
        script.add(format!(
            "SELECT snapshot_id, changes_made FROM {} WHERE snapshot_id > {id} \
             AND changes_made LIKE '%:{table_id}%'",
            db.table("snapshot_changes")
        ))
    });
    let mut ended_rows = Vec::new();
    for store in answers[stores].iter().flat_map(|row| row.text(0)).filter(|name| touched.inlined.contains_key(*name)) {
        let end = lake.settings.format.inlined_columns().end_snapshot;
        let query = format!("SELECT 1 FROM {} WHERE {end} = {id} LIMIT 1", db.named_table(store)?);
        ended_rows.push((store, script.add(query)));
    }
    // A flush moves inlined rows, with their dates, into a file that is newer than the commit but begins before it.
    let flushed = (!inlined.is_empty()).then(|| {
        script.add(format!(
            "SELECT data_file_id FROM {data_files} WHERE table_id = {table_id} AND begin_snapshot <= {parent} \
             AND data_file_id >= (SELECT next_file_id FROM {} WHERE snapshot_id = {id})",
            db.table("snapshot")
        ))
    });
    let found = reader.run_last(script).await?;

    let end = |row: lakecull_sql::Row<'_>| Ok((row.integer(0)?, row.optional_integer(1)?));
    let ends: HashMap<i64, Option<i64>> = found[ends].iter().map(end).collect::<Result<_>>()?;
    if let Some(merged) = both.iter().find(|file| !ends.contains_key(file)) {
        return Err(refuse(&format_args!(
            "data file {merged}, which it touched or added, has been merged into another"
        )));
    }
    if let Some(mover) = rewrite_of(&added, &ends, &found[later], table_id) {
        return Err(refuse(&format_args!("snapshot {mover} has moved rows that it added into other files")));
    }
    let still_inlined =
        |key: &InlinedRowKey| ended_rows.iter().any(|(store, slot)| **store == *key.store && !found[*slot].is_empty());
    let (inlined, moved): (Vec<_>, Vec<_>) = inlined.into_iter().partition(still_inlined);
    let mut files: Vec<i64> = files.iter().collect();
    if !moved.is_empty() {
        if found[flushed].is_empty() {
            return Err(refuse(&"the inlined rows that it deleted are no longer in the lake"));
        }
        files.extend(found[flushed].iter().flat_map(|row| row.integer(0)));
    }
    Ok(Footprint {
        record,
        parent: SnapshotId::new(parent),
        files: files.into_iter().map(DataFileId::Number).collect(),
        inlined,
        added: added.iter().filter(|file| ends.get(file) == Some(&None)).map(DataFileId::Number).collect(),
    })
}

fn inlined_keys(touched: &Touched) -> Option<Vec<InlinedRowKey>> {
    let mut keys = Vec::new();
    for (store, by_snapshot) in &touched.inlined {
        let store: std::sync::Arc<str> = store.as_str().into();
        for (since, rows) in by_snapshot {
            let rows = Ids::from_text(rows, MAX_IDS - keys.len() as u64)?;
            let key = |row| InlinedRowKey { store: store.clone(), row: RowId(row), since: SnapshotId::new(*since) };
            keys.extend(rows.iter().map(key));
        }
    }
    Some(keys)
}

/// The compaction that ended one of the added files, if one did.
fn rewrite_of(added: &Ids, ends: &HashMap<i64, Option<i64>>, later: &Rows, table: i64) -> Option<i64> {
    let ended_at: Ids = added.iter().filter_map(|file| *ends.get(&file)?).collect();
    let rewrites =
        |tokens| token_kinds(tokens, table).any(|kind| kind == "rewrite_delete" || kind == "compacted_table");
    let compactions = later.iter().filter(|row| row.text(1).is_ok_and(rewrites));
    compactions.flat_map(|row| row.integer(0)).find(|snapshot| ended_at.contains(*snapshot))
}
