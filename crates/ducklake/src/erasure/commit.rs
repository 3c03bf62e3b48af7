//! An erasure's one transaction.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use lakecull_core::erasure::{HistoryEdit, PastTable, Survey, TableEdit};
use lakecull_core::predicate::Columns;
use lakecull_core::{
    ChangeSet, ConflictReason, DataFile, Error, ErrorKind, Expectations, InlinedRowKey, Result, Schema, Selection,
    SnapshotId, Swap,
};
use lakecull_sql::{Dialect, ErrorClass, SqlError};

use super::{records, statistics, survey, table_ids};
use crate::commit::{Batch, Claim, Description, Exchange, claim, finish_if_staged, path_columns, with_claim};
use crate::db::{Db, Transaction, advance};
use crate::format::InlinedColumns;
use crate::history::Record;
use crate::ids::{Ids, file_number, table_number};
use crate::load::definition_of;

const KEYS_PER_STATEMENT: usize = 2_000;
/// With these, DuckDB aborts every open delete, update, insert, merge and rewrite of the table.
const TOKENS: [&str; 3] = ["deleted_from_table", "inlined_delete", "inlined_insert"];

pub(super) async fn commit(db: &Db, survey: &Survey, edit: &HistoryEdit<'_>) -> Result<Option<SnapshotId>> {
    if edit.is_empty() {
        // Clearing twice does no harm, so a lost reply simply repeats it.
        with_claim(db, |writer| Box::pin(clear(writer, survey, edit))).await?;
        return Ok(None);
    }
    let (writer, snapshot) = with_claim(db, |writer| Box::pin(claim_and_stage(writer, survey, edit))).await?;
    finish_if_staged(db, writer.session, Some(snapshot), edit.record.tag).await?;
    Ok(Some(SnapshotId::new(snapshot)))
}

/// Clears statistics and records, and commits without a snapshot. The claim only keeps other writers out meanwhile.
async fn clear(writer: &mut Transaction<'_>, survey: &Survey, edit: &HistoryEdit<'_>) -> Result<()> {
    let (claim, ..) = claim(writer, None, |_| Ok(())).await?;
    let mut batch = Batch::new(writer);
    clear_values(&mut batch, survey, edit).await?;
    batch.execute(format!("DELETE FROM {} WHERE snapshot_id = {}", batch.db.table("snapshot"), claim.snapshot.id));
    batch.transaction().await?.ask("COMMIT".to_owned()).await.map(drop)
}

async fn clear_values(batch: &mut Batch<'_, '_>, survey: &Survey, edit: &HistoryEdit<'_>) -> Result<()> {
    for (table, edit) in survey.tables.iter().zip(&edit.tables) {
        statistics::clear(batch, table_number(&table.state.id)?, !edit.is_empty()).await?;
    }
    records::clear(batch, survey, edit).await
}

async fn claim_and_stage(writer: &mut Transaction<'_>, survey: &Survey, edit: &HistoryEdit<'_>) -> Result<i64> {
    let (claim, ..) = claim(writer, None, |_| Ok(())).await?;
    let first = survey.tables.first().ok_or_else(|| Error::invalid("the survey names no table"))?;
    let entry = &definition_of(&first.state)?.table;
    let required = claim.lake.settings.of_table("require_commit_message", entry.schema_id, entry.id) == Some("true");
    if required && edit.record.message.as_deref().is_none_or(str::is_empty) {
        return Err(Error::invalid("this lake sets require_commit_message, so the erasure needs `Change::message`"));
    }
    let staged = async {
        confirm_unchanged(writer, survey, edit).await?;
        stage(writer, &claim, survey, edit).await
    };
    match staged.await {
        // An open flush locks inlined rows before it claims a snapshot. It cannot commit while this waits for it.
        Err(error) if SqlError::class_of(&error) == Some(ErrorClass::Busy) => {
            Err(conflict(first, ConflictReason::InlinedRowChanged, None))
        }
        outcome => outcome.map(|()| claim.snapshot.id),
    }
}

/// Surveys again under the claim. The swap itself checks the files that it takes out.
async fn confirm_unchanged(writer: &mut Transaction<'_>, survey: &Survey, edit: &HistoryEdit<'_>) -> Result<()> {
    let first = &survey.tables[0];
    let same_selection = |schema: &Schema| -> Result<Selection> {
        let table = survey.tables.iter().find(|table| *table.state.schema == *schema);
        table
            .map(|table| table.state.selection.clone())
            .ok_or_else(|| conflict(first, ConflictReason::SchemaChanged, None))
    };
    let now = match survey::read(writer, &survey.name, &same_selection).await {
        Err(error) if error.kind() == ErrorKind::NotFound && SqlError::class_of(&error).is_none() => {
            return Err(conflict(first, ConflictReason::TableReplaced, None));
        }
        outcome => outcome?,
    };
    if table_ids(&now)? != table_ids(survey)? {
        return Err(conflict(first, ConflictReason::TableReplaced, None));
    }
    for (then, table_edit) in survey.tables.iter().zip(&edit.tables) {
        for now in now.tables.iter().filter(|now| now.state.id == then.state.id) {
            let ends = |table: &'_ PastTable| -> HashMap<InlinedRowKey, Option<SnapshotId>> {
                table.inlined.iter().flat_map(|rows| rows.keys.iter().cloned().zip(rows.ends.clone())).collect()
            };
            let (ends_then, ends_now) = (ends(then), ends(now));
            if table_edit.inlined.iter().any(|key| ends_then.get(key) != ends_now.get(key)) {
                return Err(conflict(then, ConflictReason::InlinedRowChanged, None));
            }
            if !edit.tolerates_new_rows {
                confirm_no_new_rows(then, now, &ends_then)?;
            }
        }
    }
    Ok(())
}

fn confirm_no_new_rows(
    then: &PastTable,
    now: &PastTable,
    known_rows: &HashMap<InlinedRowKey, Option<SnapshotId>>,
) -> Result<()> {
    let known: HashSet<_> = then.files.iter().map(|file| &file.file.id).collect();
    if let Some(new) = now.files.iter().find(|file| !file.is_ruled_out && !known.contains(&file.file.id)) {
        return Err(conflict(then, ConflictReason::RowsAdded, Some(&new.file)));
    }
    let (schema, predicate) = (&now.state.schema, &now.state.selection.predicate);
    for rows in &now.inlined {
        let matches = predicate.evaluate(&Columns::from_batch(schema, &rows.batch, predicate.columns())?)?;
        if matches.set_indices().any(|row| !known_rows.contains_key(&rows.keys[row])) {
            return Err(conflict(then, ConflictReason::RowsAdded, None));
        }
    }
    Ok(())
}

async fn stage(writer: &mut Transaction<'_>, claim: &Claim, survey: &Survey, edit: &HistoryEdit<'_>) -> Result<()> {
    let (settings, mut snapshot, mut batch) = (&claim.lake.settings, claim.snapshot, Batch::new(writer));
    // DuckDB caches a table's statistics under this counter, so it moves even if only inlined rows go.
    snapshot.next_file_id = advance(snapshot.next_file_id, 1)?;
    let (mut tokens, mut originals, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for (table, table_edit) in survey.tables.iter().zip(&edit.tables) {
        let entry = &definition_of(&table.state)?.table;
        let next_file_id = &mut snapshot.next_file_id;
        let exchange = Exchange { batch: &mut batch, settings, table: entry.id, folder: &entry.folder, next_file_id };
        if let Some((reason, file)) = exchange.stage(&table_edit.swaps).await? {
            return Err(conflict(table, reason, Some(&file)));
        }
        delete_inlined_rows(&mut batch, table, table_edit).await?;
        let sources = table_edit.swaps.iter().flat_map(Swap::sources);
        for source in sources.filter(|source| source.past.as_ref().is_some_and(|past| !past.is_owned)) {
            let location = &source.file.stored.location;
            if edit.removes_imported {
                let id = file_number(&source.file.id)?;
                let path = path_columns(batch.db, location, &settings.data_path)?;
                batch.insert("files_scheduled_for_deletion", &format!("{id},{path},{}", batch.db.now()));
                originals.push(id);
            } else if !edit.secrets.occur_in(location) {
                kept.push(location.clone());
            }
        }
        if entry.end.is_none() || tokens.is_empty() {
            tokens.extend(TOKENS.map(|kind| format!("{kind}:{}", entry.id)));
        }
    }
    clear_values(&mut batch, survey, edit).await?;

    let first = table_number(&survey.tables[0].state.id)?;
    let record = Record::new(first, &ChangeSet::new(edit.record.clone()), 0..0)?;
    let description = Description {
        tokens,
        author: edit.record.author.as_deref(),
        message: edit.record.message.as_deref(),
        extra_info: record
            .of_erasure(&table_ids(survey)?, &Ids::from_iter(originals), kept)
            .into_text(batch.db.dialect)?,
    };
    batch.finish(snapshot, description).await
}

async fn delete_inlined_rows(batch: &mut Batch<'_, '_>, table: &PastTable, edit: &TableEdit) -> Result<()> {
    let InlinedColumns { row_id, begin_snapshot, .. } = definition_of(&table.state)?.format.inlined_columns();
    let mut by_store: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for key in &edit.inlined {
        by_store.entry(&key.store).or_default().push(format!("({},{})", key.row.0, key.since));
    }
    let list = if batch.db.dialect == Dialect::MySql { "" } else { "VALUES " };
    for (store, pairs) in by_store {
        for pairs in pairs.chunks(KEYS_PER_STATEMENT) {
            let (store, listed) = (batch.db.named_table(store)?, pairs.join(","));
            let statement = format!("DELETE FROM {store} WHERE ({row_id}, {begin_snapshot}) IN ({list}{listed})");
            let otherwise =
                Expectations::new(Arc::clone(&table.state)).conflict(ConflictReason::InlinedRowChanged, None);
            batch.execute_on(pairs.len() as u64, statement, otherwise);
            batch.send_if_full().await?;
        }
    }
    Ok(())
}

fn conflict(table: &PastTable, reason: ConflictReason, file: Option<&DataFile>) -> Error {
    Expectations::new(Arc::clone(&table.state)).conflict(reason, file).into()
}
