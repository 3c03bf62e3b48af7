use std::fmt;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::{DataFileId, InlinedRowKey, SnapshotId};

/// The kinds of change that lakecull commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Rows were deleted.
    Delete,
    /// Rows were added.
    Append,
    /// Rows were deleted and added in one snapshot.
    Overwrite,
    /// An earlier delete or overwrite was taken back.
    Undo,
}

impl Operation {
    /// The word that catalogs store and people read.
    pub fn name(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Append => "append",
            Self::Overwrite => "overwrite",
            Self::Undo => "undo",
        }
    }

    /// The inverse of [`name`](Self::name).
    #[doc(hidden)]
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Delete, Self::Append, Self::Overwrite, Self::Undo].into_iter().find(|known| known.name() == name)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Marks a change that must be committed at most once per table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OnceKey {
    /// The caller's idempotency key.
    Caller(String),
    /// The undo of this snapshot.
    Undo(SnapshotId),
}

/// What lakecull stores with a snapshot of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitRecord {
    /// Unique to one try at a commit, so that a writer whose reply was lost can recognise its own snapshot.
    pub tag: Uuid,
    /// The kind of change.
    pub operation: Operation,
    /// Who made it.
    pub author: Option<String>,
    /// The caller's message.
    pub message: Option<String>,
    /// The condition, for people to read: at most [`Self::MAX_CONDITION_BYTES`] long, and free of key values.
    pub condition: Option<String>,
    /// The keys that no later commit on this table may repeat.
    pub once: Vec<OnceKey>,
    /// Live rows that were removed.
    pub rows_deleted: u64,
    /// Rows that were added.
    pub rows_inserted: u64,
}

impl CommitRecord {
    /// The longest condition that is recorded whole.
    pub const MAX_CONDITION_BYTES: usize = 2000;

    /// The record of a change that has no details and changes no row.
    pub fn new(tag: Uuid, operation: Operation) -> Self {
        let (author, message, condition) = (None, None, None);
        Self { tag, operation, author, message, condition, once: Vec::new(), rows_deleted: 0, rows_inserted: 0 }
    }
}

/// One snapshot that changed a table, whoever made it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryEntry {
    /// The snapshot.
    pub snapshot: SnapshotId,
    /// When it was committed.
    pub time: Option<DateTime<Utc>>,
    /// Who committed it, if they said.
    pub author: Option<String>,
    /// Their message.
    pub message: Option<String>,
    /// What it did to the table, in a few words.
    pub summary: String,
    /// The details, if lakecull made it.
    pub record: Option<CommitRecord>,
}

/// What one of lakecull's own commits touched, as recorded by that commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// The commit's record.
    pub record: CommitRecord,
    /// The snapshot just before it.
    pub parent: SnapshotId,
    /// The data files that lost rows.
    pub files: Vec<DataFileId>,
    /// The inlined rows that ended.
    pub inlined: Vec<InlinedRowKey>,
    /// The data files that began and still hold live rows.
    pub added: Vec<DataFileId>,
}
