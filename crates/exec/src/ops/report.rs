use lakecull_core::{Operation, SnapshotId, TableName, Zone};

use super::sample::Sample;

/// What a change did, or in a dry run would do. Counts are exact.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The table's full name.
    pub table: TableName,
    /// The kind of change.
    pub operation: Operation,
    /// The new snapshot; none if nothing was committed. When `replayed`, the earlier one.
    pub snapshot: Option<SnapshotId>,
    /// An earlier commit had already made this change. The snapshot and row counts are its own.
    pub replayed: bool,
    /// Live rows that were removed.
    pub rows_deleted: u64,
    /// Rows that were added.
    pub rows_inserted: u64,
    /// Rows that were given new values. They are in neither of the two counts above.
    pub rows_updated: u64,
    /// The table's live rows before the change, where the catalog knows the number.
    pub rows_before: Option<u64>,
    /// Data files that were ruled out unread.
    pub files_skipped: u64,
    /// Data files that had to be searched.
    pub files_scanned: u64,
    /// Data files that were retired, read or not.
    pub files_dropped: u64,
    /// Those among `files_dropped` that statistics alone showed to match.
    pub files_dropped_unread: u64,
    /// Data files that stay, with more rows hidden.
    pub files_masked: u64,
    /// Data files that were replaced by copies without the deleted rows.
    pub files_rewritten: u64,
    /// Delete files that were registered.
    pub delete_files_written: u64,
    /// Data files that were registered, copies included.
    pub data_files_written: u64,
    /// Bytes of data and delete files fetched from storage, over all attempts.
    pub bytes_read: u64,
    /// Bytes of data and delete files stored, over all attempts.
    pub bytes_written: u64,
    /// Tries at the commit.
    pub attempts: u32,
    /// For a delete by keys, what became of them.
    pub keys: Option<KeyCounts>,
    /// For a merge, what became of the input's rows that changed nothing.
    pub input: Option<MergeCounts>,
    /// The time zone, if the condition, the input's values or their partitions depended on it.
    pub time_zone: Option<Zone>,
    /// Whether the snapshot can be undone, as long as no later change stands in the way.
    pub undoable: bool,
    /// In a dry run that asked for them, some of the stored rows that it would delete or update.
    pub sample: Option<Sample>,
    /// What would make such a change faster.
    pub hints: Vec<String>,
    /// Trouble that did not stop the change.
    pub warnings: Vec<String>,
}

/// What became of a list of keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyCounts {
    /// Keys that were read, repeats included and blank ones not.
    pub read: u64,
    /// Keys with a blank part, which match nothing.
    pub blank: u64,
    /// Different keys among those read.
    pub distinct: u64,
    /// Different keys that deleted no row.
    pub unmatched: u64,
}

/// The rows of a merge's input, and why some of them changed nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeCounts {
    /// Rows that were read.
    pub read: u64,
    /// Rows that gave way to another row with their key.
    pub superseded: u64,
    /// Stored rows that had the input's values already.
    pub unchanged: u64,
    /// Stored rows that were newer than the input's.
    pub late: u64,
    /// Deletes of a key that the table lacks.
    pub absent: u64,
}

impl Report {
    pub(super) fn new(table: TableName, operation: Operation) -> Self {
        Self {
            table,
            operation,
            snapshot: None,
            replayed: false,
            rows_deleted: 0,
            rows_inserted: 0,
            rows_updated: 0,
            rows_before: None,
            files_skipped: 0,
            files_scanned: 0,
            files_dropped: 0,
            files_dropped_unread: 0,
            files_masked: 0,
            files_rewritten: 0,
            delete_files_written: 0,
            data_files_written: 0,
            bytes_read: 0,
            bytes_written: 0,
            attempts: 0,
            keys: None,
            input: None,
            time_zone: None,
            undoable: false,
            sample: None,
            hints: Vec::new(),
            warnings: Vec::new(),
        }
    }
}
