//! What the snapshots of a lake say about one table.

mod footprint;
mod record;
mod retarget;
mod time;

use chrono::{DateTime, Utc};
use lakecull_core::{HistoryEntry, OnceKey, Result, SnapshotId, TableName, TableState, Type, Value, Zone};
use lakecull_sql::Row;

pub(crate) use self::footprint::footprint;
pub(crate) use self::record::Record;
pub(crate) use self::retarget::retarget;
pub(crate) use self::time::snapshot_at;
use crate::db::{Db, Transaction};
use crate::ids::{Ids, table_number};
use crate::lake::Lake;
use crate::script::{Results, Script, Slot};

/// The words for each kind of token that names a table.
const WORDS: [(&str, &str); 10] = [
    ("altered_table", "altered"),
    ("deleted_from_table", "deleted rows"),
    ("inlined_delete", "deleted rows"),
    ("inserted_into_table", "inserted rows"),
    ("inlined_insert", "inserted rows"),
    ("inline_flush", "flushed inlined rows"),
    ("flushed_inlined", "flushed inlined rows"),
    ("merge_adjacent", "merged files"),
    ("rewrite_delete", "rewrote files"),
    ("compacted_table", "compacted files"),
];

/// The snapshots that changed a table, oldest first.
pub(crate) async fn of_table(reader: &mut Transaction<'_>, name: &TableName) -> Result<Vec<HistoryEntry>> {
    let db = reader.db;
    let table = Lake::read(reader, None).await?.resolve(reader, name).await?.id;
    // Tokens for a creation or a rename give a name, not an id.
    let (results, slot) =
        reader.ask(format!("SELECT begin_snapshot FROM {} WHERE table_id = {table}", db.table("table"))).await?;
    let named = results[slot].iter().map(|row| row.integer(0)).collect::<Result<Ids>>()?;
    let mut script = Script::default();
    // From format 1.1 on, expiry leaves a snapshot's row of changes behind.
    let condition = format!(
        "(changes_made LIKE '%:{table}%' OR {}) AND c.snapshot_id IN (SELECT snapshot_id FROM {})",
        named.covering("c.snapshot_id"),
        db.table("snapshot")
    );
    let slot = script.add(entries_query(db, &condition));
    let results = reader.run_last(script).await?;

    let mut entries = Vec::new();
    for row in results[slot].iter() {
        let mut entry = entry(row, table)?;
        if named.contains(entry.snapshot.get()) {
            let what = if named.iter().next() == Some(entry.snapshot.get()) { "created" } else { "renamed" };
            entry.summary =
                if entry.summary.is_empty() { what.to_owned() } else { format!("{what}, {}", entry.summary) };
        }
        entries.extend(Some(entry).filter(|entry| !entry.summary.is_empty()));
    }
    Ok(entries)
}

/// The commit on a table that carries one of these keys.
pub(crate) async fn find_commit(
    reader: &mut Transaction<'_>,
    table: &TableState,
    keys: &[OnceKey],
) -> Result<Option<HistoryEntry>> {
    let mut script = Script::default();
    let query = OnceQuery::ask(reader.db, &mut script, table_number(&table.id)?, keys);
    query.read(&reader.run_last(script).await?)
}

/// Looks for a commit on a table that carries one of some keys.
pub(crate) struct OnceQuery<'a> {
    table: i64,
    keys: &'a [OnceKey],
    slot: Option<Slot>,
}

impl<'a> OnceQuery<'a> {
    pub(crate) fn ask(db: &Db, script: &mut Script, table: i64, keys: &'a [OnceKey]) -> Self {
        let marks =
            keys.iter().flat_map(|key| [Some(record::search_mark(table, key)), record::erased_key_mark(table, key)]);
        let likes = marks.flatten().map(|mark| format!("commit_extra_info LIKE '%{mark}%'"));
        let condition = likes.collect::<Vec<_>>().join(" OR ");
        Self { table, keys, slot: (!keys.is_empty()).then(|| script.add(entries_query(db, &condition))) }
    }

    pub(crate) fn read(self, results: &Results) -> Result<Option<HistoryEntry>> {
        for row in results[self.slot].iter() {
            let (entry, stored) = (entry(row, self.table)?, Record::parse(row.text(5)?, self.table));
            let carries = |key| entry.record.as_ref().is_some_and(|record| record.once.contains(key));
            if self.keys.iter().any(|key| carries(key) || stored.as_ref().is_some_and(|stored| stored.once_had(key))) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}

fn entries_query(db: &Db, condition: &str) -> String {
    format!(
        "SELECT c.snapshot_id, (SELECT snapshot_time FROM {} s WHERE s.snapshot_id = c.snapshot_id), changes_made, \
         author, commit_message, commit_extra_info FROM {} c WHERE {condition} ORDER BY c.snapshot_id + 0",
        db.table("snapshot"),
        db.table("snapshot_changes")
    )
}

/// Reads a row of [`entries_query`]. The summary is empty if no token names the table.
fn entry(row: Row<'_>, table: i64) -> Result<HistoryEntry> {
    let text = |column| row.optional_text(column).ok().flatten();
    let (author, message) = (text(3).map(str::to_owned), text(4).map(str::to_owned));
    let record = text(5).and_then(|info| Record::parse(info, table)?.to_commit_record(&author, &message));
    let time = text(1).and_then(instant);
    let snapshot = SnapshotId::new(row.integer(0)?);

    // lakecull's own tokens claim more than it did, to make DuckDB cautious, so its record speaks instead.
    if let Some(own) = &record {
        let summary = own.undoes().map_or(own.operation.to_string(), |undone| format!("undo of snapshot {undone}"));
        let (adds_rows, removes_rows, moves_rows) = (own.rows_inserted > 0, Some(own.rows_deleted > 0), false);
        return Ok(HistoryEntry {
            snapshot,
            time,
            author,
            message,
            summary,
            adds_rows,
            removes_rows,
            moves_rows,
            record,
        });
    }

    let kinds: Vec<String> = token_kinds(text(2).unwrap_or_default(), table).collect();
    let has = |wanted: &[&str]| kinds.iter().any(|kind| wanted.contains(&kind.as_str()));
    let mut words: Vec<&str> = WORDS.iter().filter(|(kind, _)| has(&[kind])).map(|(_, words)| *words).collect();
    words.dedup();
    let adds_rows = has(&["inserted_into_table", "inlined_insert"]);
    let removes_rows = match (has(&["deleted_from_table"]), has(&["inlined_delete"])) {
        (false, false) => Some(false),
        // DuckDB also writes this token when it only moves inlined deletes into delete files.
        (true, false) if !adds_rows => None,
        _ => Some(true),
    };
    let moves_rows = has(&["merge_adjacent", "rewrite_delete", "compacted_table"]);
    let summary = words.join(", ");
    Ok(HistoryEntry { snapshot, time, author, message, summary, adds_rows, removes_rows, moves_rows, record })
}

/// The time in a catalog's timestamp column. One without an offset is taken for UTC.
pub(crate) fn instant(text: &str) -> Option<DateTime<Utc>> {
    match Value::parse(text, &Type::TimestampTz(arrow::datatypes::TimeUnit::Microsecond), Zone::UTC) {
        Ok(Value::Integer(micros)) => i64::try_from(micros).ok().and_then(DateTime::from_timestamp_micros),
        _ => None,
    }
}

/// The kinds of the tokens that name this table by its id, in lower case.
pub(crate) fn token_kinds(changes_made: &str, table: i64) -> impl Iterator<Item = String> {
    // Quoted names can hold commas and colons. They are the odd pieces between quotes, doubled quotes included.
    let tokens = changes_made.split('"').step_by(2).flat_map(|unquoted| unquoted.split(','));
    let named = tokens.filter_map(|token| token.split_once(':')).filter(move |(_, id)| id.parse() == Ok(table));
    named.map(|(kind, _)| kind.to_ascii_lowercase())
}
