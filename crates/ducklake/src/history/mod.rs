//! What the snapshots of a lake say about one table.

mod footprint;
mod record;

use chrono::DateTime;
use lakecull_core::{
    CommitRecord, HistoryEntry, OnceKey, Result, SnapshotId, TableName, TableState, Type, Value, Zone,
};
use lakecull_sql::Row;

pub(crate) use self::footprint::footprint;
pub(crate) use self::record::Record;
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

pub(crate) async fn of_table(reader: &mut Transaction<'_>, name: &TableName) -> Result<Vec<HistoryEntry>> {
    let db = reader.db;
    let table = Lake::read(reader, None).await?.resolve(reader, name).await?.id;
    // Tokens for a creation or a rename give a name, not an id.
    let (answers, slot) =
        reader.ask(format!("SELECT begin_snapshot FROM {} WHERE table_id = {table}", db.table("table"))).await?;
    let named = answers[slot].iter().map(|row| row.integer(0)).collect::<Result<Ids>>()?;
    let mut script = Script::default();
    let condition = format!("changes_made LIKE '%:{table}%' OR {}", named.covering("c.snapshot_id"));
    let slot = script.add(entries_query(db, &condition));
    let answers = reader.run_last(script).await?;

    let mut entries = Vec::new();
    for row in answers[slot].iter() {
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
        let like = |key| format!("commit_extra_info LIKE '%{}%'", record::search_mark(table, key));
        let condition = keys.iter().map(like).collect::<Vec<_>>().join(" OR ");
        Self { table, keys, slot: (!keys.is_empty()).then(|| script.add(entries_query(db, &condition))) }
    }

    pub(crate) fn read(self, answers: &Results) -> Result<Option<HistoryEntry>> {
        for row in answers[self.slot].iter() {
            let entry = entry(row, self.table)?;
            if entry.record.as_ref().is_some_and(|record| record.once.iter().any(|key| self.keys.contains(key))) {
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

/// From a row of [`entries_query`]. The summary is empty if no token names the table.
fn entry(row: Row<'_>, table: i64) -> Result<HistoryEntry> {
    let text = |column| row.optional_text(column).ok().flatten();
    let (author, message) = (text(3).map(str::to_owned), text(4).map(str::to_owned));
    let record = text(5).and_then(|info| Record::parse(info, table)?.to_commit_record(&author, &message));
    let summary = record.as_ref().map(own_summary).unwrap_or_else(|| {
        let kinds: Vec<String> = token_kinds(text(2).unwrap_or_default(), table).collect();
        let mut words: Vec<&str> =
            WORDS.iter().filter(|(kind, _)| kinds.iter().any(|found| found == kind)).map(|(_, words)| *words).collect();
        words.dedup();
        words.join(", ")
    });
    let instant = Type::TimestampTz(arrow::datatypes::TimeUnit::Microsecond);
    let time = match text(1).map(|time| Value::parse(time, &instant, Zone::UTC)) {
        Some(Ok(Value::Integer(micros))) => i64::try_from(micros).ok().and_then(DateTime::from_timestamp_micros),
        _ => None,
    };
    Ok(HistoryEntry { snapshot: SnapshotId::new(row.integer(0)?), time, author, message, summary, record })
}

/// lakecull's own tokens say more than it did, to make DuckDB cautious, so they are not used here.
fn own_summary(record: &CommitRecord) -> String {
    let undone = record.once.iter().find_map(|key| match key {
        OnceKey::Undo(snapshot) => Some(format!("undo of snapshot {snapshot}")),
        OnceKey::Caller(_) => None,
    });
    undone.unwrap_or_else(|| record.operation.to_string())
}

/// The kinds of the tokens that name this table by its id, in lower case.
pub(crate) fn token_kinds(changes_made: &str, table: i64) -> impl Iterator<Item = String> {
    // Quoted names can hold commas and colons. They are the odd pieces between quotes, doubled quotes included.
    let tokens = changes_made.split('"').step_by(2).flat_map(|unquoted| unquoted.split(','));
    let named = tokens.filter_map(|token| token.split_once(':')).filter(move |(_, id)| id.parse() == Ok(table));
    named.map(|(kind, _)| kind.to_ascii_lowercase())
}
