//! What lakecull records with each of its commits, and what a catalog can tell about anybody's.

use std::fmt;

use chrono::{DateTime, SecondsFormat, Utc};
use uuid::Uuid;

use crate::partition::PartitionSpec;
use crate::predicate::Clock;
use crate::{ColumnLookup, DataFileId, InlinedRowKey, SnapshotId};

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
    /// Rows were given new values.
    Update,
    /// An input's rows updated, deleted or joined the stored ones, by key.
    Merge,
    /// All but one row of each key were deleted.
    Dedupe,
    /// An earlier change was taken back.
    Undo,
    /// Small files were merged, and deleted rows taken out of the live files. No row changed.
    Compact,
    /// Deletes that contradicted each other were merged.
    Repair,
    /// Rows were taken out of every snapshot.
    Erase,
}

impl Operation {
    /// The word that catalogs store and people read.
    pub fn name(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Append => "append",
            Self::Overwrite => "overwrite",
            Self::Update => "update",
            Self::Merge => "merge",
            Self::Dedupe => "dedupe",
            Self::Undo => "undo",
            Self::Compact => "compact",
            Self::Repair => "repair",
            Self::Erase => "erase",
        }
    }

    /// Whether it is maintenance, which changes files and no row.
    pub fn keeps_rows(self) -> bool {
        matches!(self, Self::Compact | Self::Repair)
    }

    /// The inverse of [`name`](Self::name).
    #[doc(hidden)]
    pub fn from_name(name: &str) -> Option<Self> {
        [
            Self::Delete,
            Self::Append,
            Self::Overwrite,
            Self::Update,
            Self::Merge,
            Self::Dedupe,
            Self::Undo,
            Self::Compact,
            Self::Repair,
            Self::Erase,
        ]
        .into_iter()
        .find(|known| known.name() == name)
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
    /// The condition, without its keys and its text, blob and UUID literals. People read it, and undo tests rows against
    /// it. One that is over [`Self::MAX_CONDITION_BYTES`] long is cut short, and ends in `…`.
    pub condition: Option<String>,
    /// The time and the zone under which the condition was evaluated. Older records lack it.
    pub clock: Option<Clock>,
    /// A salted digest of the request, kept only beside an idempotency key. Older records lack it.
    pub request: Option<String>,
    /// The keys that no later commit on this table may repeat.
    pub once: Vec<OnceKey>,
    /// Live rows that were removed, the old versions of updated rows included.
    pub rows_deleted: u64,
    /// Rows that were added, the new versions of updated rows included.
    pub rows_inserted: u64,
    /// Rows that were updated, and so are in both of those counts.
    pub rows_updated: u64,
}

impl CommitRecord {
    /// The longest condition that is recorded whole.
    pub const MAX_CONDITION_BYTES: usize = 2000;

    /// The record of a change that has no details and changes no row.
    pub fn new(tag: Uuid, operation: Operation) -> Self {
        Self {
            tag,
            operation,
            author: None,
            message: None,
            condition: None,
            clock: None,
            request: None,
            once: Vec::new(),
            rows_deleted: 0,
            rows_inserted: 0,
            rows_updated: 0,
        }
    }

    /// The snapshot that this commit took back, if it is an undo.
    pub fn undoes(&self) -> Option<SnapshotId> {
        self.once.iter().find_map(|key| match key {
            OnceKey::Undo(snapshot) => Some(*snapshot),
            OnceKey::Caller(_) => None,
        })
    }

    /// The clock as catalogs store it: an RFC 3339 instant, a space, and the zone.
    pub fn clock_text(&self) -> Option<String> {
        let Clock { now, zone } = self.clock?;
        Some(format!("{} {zone}", now.to_rfc3339_opts(SecondsFormat::AutoSi, true)))
    }

    /// The inverse of [`clock_text`](Self::clock_text).
    pub fn parse_clock(text: &str) -> Option<Clock> {
        let (now, zone) = text.split_once(' ')?;
        Some(Clock { now: now.parse().ok()?, zone: zone.parse().ok()? })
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
    /// Whether it may have added rows, or new versions of rows.
    pub adds_rows: bool,
    /// Whether it is a delete or an update. None where the catalog announces a flush of inlined deletes in the same
    /// words as a delete, so that only the table's row count can tell.
    pub removes_rows: Option<bool>,
    /// Whether it is maintenance that moved rows into other files.
    pub moves_rows: bool,
    /// The details, if lakecull made it.
    pub record: Option<CommitRecord>,
}

/// What one of lakecull's own commits touched, as recorded by that commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// The commit's record.
    pub record: CommitRecord,
    /// The snapshot just before it; none for the first snapshot of an Iceberg table.
    pub parent: Option<SnapshotId>,
    /// The data files that lost rows, and perhaps others.
    pub files: Vec<DataFileId>,
    /// The inlined rows that ended.
    pub inlined: Vec<InlinedRowKey>,
    /// The data files that began.
    pub added: Vec<DataFileId>,
    /// The partition spec of the added files, where a load of the snapshot would give a later one.
    pub partitioning: Option<PartitionSpec>,
    /// How the commit found its columns in files, where columns can change without a snapshot. The parent's files must
    /// then be read with this, and under the commit's own schema.
    pub lookup: Option<ColumnLookup>,
}
