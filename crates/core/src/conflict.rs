use std::fmt;

use crate::{DataFileId, SnapshotId, TableName};

/// Which concurrent changes a commit tolerates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// Conflicts when the schema, or a file or inlined row that it touches, has changed.
    #[default]
    Snapshot,
    /// Also conflicts with added rows that its condition might match.
    Serializable,
}

/// Another writer changed something that a commit depended on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub(crate) table: TableName,
    pub(crate) reason: ConflictReason,
    pub(crate) file: Option<(DataFileId, String)>,
    pub(crate) winner: Option<SnapshotId>,
}

/// What the other writer did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConflictReason {
    /// The table was dropped, renamed or created again.
    TableReplaced,
    /// Its columns changed.
    SchemaChanged,
    /// Its partition spec changed.
    PartitioningChanged,
    /// The snapshot that was read is no longer an ancestor of the newest one.
    HistoryRewritten,
    /// A data file was dropped, merged or rewritten.
    FileGone,
    /// A data file has other deletes than it had.
    DeletesChanged,
    /// An inlined row was deleted, updated or flushed.
    InlinedRowChanged,
    /// Rows that the condition might match were added.
    RowsAdded,
    /// Its format version changed.
    FormatChanged,
    /// A change with the same idempotency key was committed.
    KeyCommitted,
    /// Other writers kept committing first, until the table's own retry budget ran out.
    Outpaced,
}

impl Conflict {
    /// The table.
    pub fn table(&self) -> &TableName {
        &self.table
    }

    /// What happened to it.
    pub fn reason(&self) -> ConflictReason {
        self.reason
    }

    /// The location of the data file concerned, if it was one.
    pub fn file(&self) -> Option<&str> {
        self.file.as_ref().map(|(_, location)| location.as_str())
    }

    /// The catalog's id for that file.
    #[doc(hidden)]
    pub fn file_id(&self) -> Option<&DataFileId> {
        self.file.as_ref().map(|(id, _)| id)
    }

    /// The snapshot that got there first, where the catalog can tell.
    pub fn winner(&self) -> Option<SnapshotId> {
        self.winner
    }

    /// Names the snapshot that got there first.
    #[must_use]
    #[doc(hidden)]
    pub fn with_winner(mut self, winner: Option<SnapshotId>) -> Self {
        self.winner = winner;
        self
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.reason {
            ConflictReason::TableReplaced => "dropped, renamed or replaced the table",
            ConflictReason::SchemaChanged => "changed its columns",
            ConflictReason::PartitioningChanged => "changed its partitioning",
            ConflictReason::HistoryRewritten => "rolled back or expired the snapshot that was read",
            ConflictReason::FileGone => "dropped or compacted a data file",
            ConflictReason::DeletesChanged => "deleted from the same data file",
            ConflictReason::InlinedRowChanged => "changed or flushed the same inlined row",
            ConflictReason::RowsAdded => "added rows that the condition might match",
            ConflictReason::FormatChanged => "changed its format version",
            ConflictReason::KeyCommitted => "committed a change with the same idempotency key",
            ConflictReason::Outpaced => "kept committing first, until the table's retry budget ran out",
        };
        let winner = self.winner.map_or("another writer".to_owned(), |winner| format!("snapshot {winner}"));
        let file = self.file().map(|location| format!(" ({location})")).unwrap_or_default();
        write!(f, "conflict on {}: {winner} {what}{file}; nothing was committed, so run it again", self.table)
    }
}
