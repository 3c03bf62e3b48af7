//! The authors, messages and records of earlier commits.

use std::collections::HashMap;

use lakecull_core::Result;
use lakecull_core::erasure::{HistoryEdit, Place, Remnant, RowCounts, Secrets, Survey};
use lakecull_sql::Row;

use super::table_ids;
use crate::commit::Batch;
use crate::db::{Db, Transaction};
use crate::history::{Record, token_kinds};
use crate::ids::{Ids, table_number};
use crate::script::Script;

/// How an erasure's record starts to say what it is, as a pattern for LIKE.
const ERASURE: &str = r#"'%"operation":"erase"%'"#;
const TEXTS: [&str; 3] = ["author", "commit_message", "commit_extra_info"];

/// Takes the secrets out of every commit's texts, and the erased rows out of the counts of lakecull's own.
pub(super) async fn clear(batch: &mut Batch<'_, '_>, survey: &Survey, edit: &HistoryEdit<'_>) -> Result<()> {
    let (db, tables, mut erased) = (batch.db, table_ids(survey)?, HashMap::new());
    for (table, edit) in survey.tables.iter().zip(&edit.tables) {
        let id = table_number(&table.state.id)?;
        erased.extend(edit.by_snapshot.iter().map(|(snapshot, counts)| ((id, snapshot.get()), *counts)));
    }
    let mut script = Script::default();
    let commits = script.add_bulk(db.dialect, &columns(), &with_texts(db));
    let results = batch.transaction().await?.run(script).await?;
    for row in results[commits].iter() {
        let cleared = cleared(db, row, &tables, edit.secrets, &erased)?;
        let changed = TEXTS.iter().zip(cleared).filter_map(|(column, text)| Some((column, text?)));
        let changed = changed.map(|(column, text)| Ok(format!("{column} = {}", db.dialect.text(&text)?)));
        let changed = changed.collect::<Result<Vec<_>>>()?.join(", ");
        if !changed.is_empty() {
            let (changes, snapshot) = (db.table("snapshot_changes"), row.integer(0)?);
            batch.execute(format!("UPDATE {changes} SET {changed} WHERE snapshot_id = {snapshot}"));
            batch.send_if_full().await?;
        }
    }
    Ok(())
}

pub(super) async fn audit(reader: &mut Transaction<'_>, tables: &Ids, secrets: &Secrets) -> Result<Remnant> {
    let (db, mut script, mut count) = (reader.db, Script::default(), 0);
    let commits = script.add_bulk(db.dialect, &columns(), &with_texts(db));
    for row in reader.run(script).await?[commits].iter() {
        count += u64::from(cleared(db, row, tables, secrets, &HashMap::new())?.iter().any(Option::is_some));
    }
    Ok(Remnant::new(Place::CommitRecord, count, "commits quote a key in their message or record; erase again"))
}

fn columns() -> String {
    format!("snapshot_id, changes_made, {}", TEXTS.join(", "))
}

fn with_texts(db: &Db) -> String {
    format!("{} WHERE COALESCE({}) IS NOT NULL", db.table("snapshot_changes"), TEXTS.join(", "))
}

/// The new value of each of a commit's [`TEXTS`] that must change. `erased` is by table and snapshot.
fn cleared(
    db: &Db,
    row: Row<'_>,
    tables: &Ids,
    secrets: &Secrets,
    erased: &HashMap<(i64, i64), RowCounts>,
) -> Result<[Option<String>; 3]> {
    let text = |column| row.optional_text(column).ok().flatten();
    let tokens = text(1).unwrap_or_default();
    let is_about_table = tables.iter().any(|table| token_kinds(tokens, table).next().is_some());
    let redact = |text: &str| if is_about_table { secrets.redact(text) } else { secrets.redact_words(text) };
    let info = match text(4).map(|info| (info, Record::parse_any(info))) {
        Some((_, Some(mut record))) => {
            let counts = erased.get(&(record.table(), row.integer(0)?)).copied().unwrap_or_default();
            record.clear(counts, &redact).then(|| record.into_text(db.dialect)).transpose()?
        }
        Some((info, None)) if !Record::is_tag_only(info) => redact(info),
        _ => None,
    };
    Ok([text(2).and_then(redact), text(3).and_then(redact), info])
}

/// A query that gives a row if an erasure has been committed after a snapshot, on any table.
pub(crate) fn erasure_since(db: &Db, snapshot: i64) -> String {
    let changes = db.table("snapshot_changes");
    format!("SELECT snapshot_id FROM {changes} WHERE snapshot_id > {snapshot} AND commit_extra_info LIKE {ERASURE}")
}

/// The records of the erasures of these tables.
pub(super) async fn of_erasures(reader: &mut Transaction<'_>, tables: &Ids) -> Result<Vec<Record>> {
    let changes = reader.db.table("snapshot_changes");
    let query = format!("SELECT commit_extra_info FROM {changes} WHERE commit_extra_info LIKE {ERASURE}");
    let (results, slot) = reader.ask(query).await?;
    let records = results[slot].iter().filter_map(|row| Record::parse_any(row.text(0).ok()?));
    Ok(records.filter(|record| tables.contains(record.table())).collect())
}
