//! Snapshots as a history, and lakecull's own record in a snapshot's summary.

mod erasing;
mod footprint;

use chrono::DateTime;
use lakecull_core::{CommitRecord, HistoryEntry, OnceKey, Operation, SnapshotId};

pub(crate) use self::erasing::{lower_record, redact_record};
pub(crate) use self::footprint::footprint;
use crate::metadata::{Metadata, Snapshot, Summary};

const TAG: &str = "lakecull.tag";
const OPERATION: &str = "lakecull.operation";
const AUTHOR: &str = "lakecull.author";
const MESSAGE: &str = "lakecull.message";
const CONDITION: &str = "lakecull.condition";
const CLOCK: &str = "lakecull.clock";
const REQUEST: &str = "lakecull.request";
const ROWS_DELETED: &str = "lakecull.rows-deleted";
const ROWS_INSERTED: &str = "lakecull.rows-inserted";
const ROWS_UPDATED: &str = "lakecull.rows-updated";
/// Followed by `.N` for each key after the first.
const CALLER_KEY: &str = "lakecull.idempotency-key";
const UNDO_KEY: &str = "lakecull.undoes";

/// The summary's counts that a history shows, each with its noun and verb.
const CHANGES: [(&str, &str, &str); 4] = [
    ("added-data-files", "data file", "added"),
    ("deleted-data-files", "data file", "dropped"),
    ("added-delete-files", "delete file", "added"),
    ("removed-delete-files", "delete file", "removed"),
];

/// The branch's snapshots, oldest first.
pub(crate) fn entries(table: &Metadata) -> Vec<HistoryEntry> {
    let mut entries: Vec<HistoryEntry> = table.ancestry().map(entry).collect();
    // pyiceberg commits an upsert or an overwrite as snapshots that remove rows and then an `append`. Nothing marks them
    // as one change, so every foreign removal that leads straight to a foreign append may have new versions of its rows.
    let mut append_follows = false;
    for entry in &mut entries {
        let is_foreign = entry.record.is_none();
        if is_foreign && entry.removes_rows == Some(true) {
            entry.adds_rows |= append_follows;
        } else {
            append_follows = is_foreign && entry.adds_rows;
        }
    }
    entries.reverse();
    entries
}

/// The snapshot on the branch that carries one of these keys.
pub(crate) fn find(table: &Metadata, keys: &[OnceKey]) -> Option<HistoryEntry> {
    if keys.is_empty() {
        return None;
    }
    let is_ours = |snapshot: &&Snapshot| snapshot.summary.as_ref().is_some_and(|text| text.get().contains(TAG));
    let carries = |snapshot: &&Snapshot| {
        let summary = snapshot.summary();
        read_record(&summary)
            .is_some_and(|record| keys.iter().any(|key| record.once.contains(key) || erasing::once_had(&summary, key)))
    };
    table.ancestry().filter(is_ours).find(carries).map(entry)
}

fn entry(snapshot: &Snapshot) -> HistoryEntry {
    let summary = snapshot.summary();
    let record = read_record(&summary);
    let (adds_rows, removes_rows, moves_rows) = match (&record, summary.get("operation").map(String::as_str)) {
        (Some(own), _) => (own.rows_inserted > 0, own.rows_deleted > 0, own.operation.keeps_rows()),
        (None, Some("append")) => (true, false, false),
        (None, Some("replace")) => (false, false, true),
        (None, Some("delete")) => (summary.get("added-data-files").is_some_and(|count| count != "0"), true, false),
        // An overwrite, or a version 1 snapshot without a summary.
        (None, _) => (true, true, false),
    };
    HistoryEntry {
        snapshot: SnapshotId::new(snapshot.id),
        time: DateTime::from_timestamp_millis(snapshot.timestamp_ms),
        author: summary.get(AUTHOR).or_else(|| summary.get("engine-name").filter(|_| record.is_none())).cloned(),
        message: summary.get(MESSAGE).cloned(),
        summary: describe(&summary, record.as_ref()),
        adds_rows,
        removes_rows: Some(removes_rows),
        moves_rows,
        record,
    }
}

fn describe(summary: &Summary, record: Option<&CommitRecord>) -> String {
    if let Some(undone) = record.and_then(CommitRecord::undoes) {
        return format!("undo of snapshot {undone}");
    }
    let change = |(key, noun, verb): &(&str, &str, &str)| {
        let count: u64 = summary.get(*key)?.parse().ok().filter(|count| *count > 0)?;
        Some(format!("{count} {noun}{} {verb}", if count == 1 { "" } else { "s" }))
    };
    let changes: Vec<String> = CHANGES.iter().filter_map(change).collect();
    let operation = summary.get("operation").map_or("change", String::as_str);
    if changes.is_empty() { operation.to_owned() } else { format!("{operation}: {}", changes.join(", ")) }
}

/// Adds lakecull's record to a new snapshot's summary.
pub(crate) fn write_record(record: &CommitRecord, summary: &mut Summary) {
    let values = [
        (TAG, Some(record.tag.to_string())),
        (OPERATION, Some(record.operation.name().to_owned())),
        (AUTHOR, record.author.clone()),
        (MESSAGE, record.message.clone()),
        (CONDITION, record.condition.clone()),
        (CLOCK, record.clock_text()),
        (REQUEST, record.request.clone()),
        (ROWS_DELETED, Some(record.rows_deleted.to_string())),
        (ROWS_INSERTED, Some(record.rows_inserted.to_string())),
        (ROWS_UPDATED, (record.rows_updated > 0).then(|| record.rows_updated.to_string())),
    ];
    summary.extend(values.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    for (index, key) in record.once.iter().enumerate() {
        let (name, value) = match key {
            OnceKey::Caller(text) => (CALLER_KEY, text.clone()),
            OnceKey::Undo(snapshot) => (UNDO_KEY, snapshot.to_string()),
        };
        summary.insert(numbered(name, index), value);
    }
}

fn read_record(summary: &Summary) -> Option<CommitRecord> {
    let key = |index| {
        let undo =
            || summary.get(&numbered(UNDO_KEY, index))?.parse().ok().map(|id| OnceKey::Undo(SnapshotId::new(id)));
        summary.get(&numbered(CALLER_KEY, index)).cloned().map(OnceKey::Caller).or_else(undo)
    };
    Some(CommitRecord {
        tag: summary.get(TAG)?.parse().ok()?,
        operation: Operation::from_name(summary.get(OPERATION)?)?,
        author: summary.get(AUTHOR).cloned(),
        message: summary.get(MESSAGE).cloned(),
        condition: summary.get(CONDITION).cloned(),
        clock: summary.get(CLOCK).and_then(|text| CommitRecord::parse_clock(text)),
        request: summary.get(REQUEST).cloned(),
        once: (0..).map_while(key).collect(),
        rows_deleted: summary.get(ROWS_DELETED)?.parse().ok()?,
        rows_inserted: summary.get(ROWS_INSERTED)?.parse().ok()?,
        rows_updated: summary.get(ROWS_UPDATED).map_or(Some(0), |rows| rows.parse().ok())?,
    })
}

fn numbered(name: &str, index: usize) -> String {
    if index == 0 { name.to_owned() } else { format!("{name}.{index}") }
}
