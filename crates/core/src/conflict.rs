use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use crate::predicate::{Columns, Verdict};
use crate::{
    DataFile, DataFileId, DeleteSource, ExistingDelete, InlinedRowKey, OnceKey, Result, SnapshotId, TableName,
    TableState,
};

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

/// What must still be true of a table for a change to be committed.
#[derive(Clone, Debug)]
pub struct Expectations {
    /// The state that the change was planned from.
    pub base: Arc<TableState>,
    /// The data files that it masks or drops, as they were loaded.
    pub files: Vec<Arc<DataFile>>,
    /// The inlined rows that it ends.
    pub inlined: Vec<InlinedRowKey>,
    /// Whether rows added since `base` matter.
    pub isolation: Isolation,
    /// Whether the change adds files, which must follow the current partition spec.
    pub adds_rows: bool,
    /// Whether the condition read the table itself, so that any change to the rows is a conflict.
    /// `base` then holds every live file.
    pub reads_table: bool,
    /// Keys that no earlier commit on the table may carry.
    pub once: Vec<OnceKey>,
}

impl Expectations {
    /// Expects nothing but the same table and schema.
    pub fn new(base: Arc<TableState>) -> Self {
        Self {
            base,
            files: Vec::new(),
            inlined: Vec::new(),
            isolation: Isolation::Snapshot,
            adds_rows: false,
            reads_table: false,
            once: Vec::new(),
        }
    }

    /// Whether [`verify`](Self::verify) must be shown files and inlined rows beyond the touched ones.
    pub fn sees_added_rows(&self) -> bool {
        self.isolation == Isolation::Serializable || self.reads_table
    }

    /// The conflict rules, all of them.
    ///
    /// `current` is what the table's name leads to now, read inside the commit's transaction; none if that is
    /// nothing. If its schema is unchanged it must hold every touched file and inlined row that is still live. When
    /// [`sees_added_rows`](Self::sees_added_rows), it must be a whole load with the base's selection.
    pub fn verify(&self, current: Option<&TableState>) -> Result<Option<Conflict>> {
        let Some(current) = current.filter(|current| current.id == self.base.id) else {
            return Ok(Some(self.conflict(ConflictReason::TableReplaced, None)));
        };
        if current.schema != self.base.schema {
            return Ok(Some(self.conflict(ConflictReason::SchemaChanged, None)));
        }
        if self.adds_rows && current.layout.partitioning != self.base.layout.partitioning {
            return Ok(Some(self.conflict(ConflictReason::PartitioningChanged, None)));
        }
        match self.changed_file(current).or_else(|| self.changed_inlined_row(current)) {
            None if self.sees_added_rows() => self.added_rows(current),
            found => Ok(found),
        }
    }

    /// A conflict on this table, for a reason that only the catalog can see.
    pub fn conflict(&self, reason: ConflictReason, file: Option<&DataFile>) -> Conflict {
        let file = file.map(|file| (file.id.clone(), file.stored.location.clone()));
        Conflict { table: self.base.name.clone(), reason, file, winner: None }
    }

    fn changed_file(&self, current: &TableState) -> Option<Conflict> {
        let live: HashMap<&DataFileId, &Arc<DataFile>> = current.files.iter().map(|file| (&file.id, file)).collect();
        let watched = if self.reads_table { &self.base.files } else { &self.files };
        watched.iter().find_map(|file| {
            let reason = match live.get(&file.id) {
                None => ConflictReason::FileGone,
                Some(now) if !self.same_deletes(file, now) => ConflictReason::DeletesChanged,
                Some(_) => return None,
            };
            Some(self.conflict(reason, Some(file)))
        })
    }

    fn same_deletes(&self, before: &DataFile, now: &DataFile) -> bool {
        // Deleting by key commutes with deleting by position, unless the condition looked at those rows.
        let matters =
            |delete: &&ExistingDelete| self.reads_table || !matches!(delete.source, DeleteSource::Equality { .. });
        let same = |old: &ExistingDelete, new: &ExistingDelete| old.id == new.id && old.source == new.source;
        let (before, now) = (before.deletes.iter().filter(matters), now.deletes.iter().filter(matters));
        before.clone().count() == now.clone().count() && before.clone().all(|old| now.clone().any(|new| same(old, new)))
    }

    fn changed_inlined_row(&self, current: &TableState) -> Option<Conflict> {
        let live = inlined_keys(current);
        let all_live = self.inlined.iter().all(|key| live.contains(key))
            && (!self.reads_table || inlined_keys(&self.base).is_subset(&live));
        (!all_live).then(|| self.conflict(ConflictReason::InlinedRowChanged, None))
    }

    fn added_rows(&self, current: &TableState) -> Result<Option<Conflict>> {
        let predicate = &self.base.selection.predicate;
        // A merge back-dates its file, so "added" goes by what the base held, not by when a file began.
        let known: HashSet<&DataFileId> = self.base.files.iter().map(|file| &file.id).collect();
        let might_match = |file: &DataFile| !matches!(predicate.verdict(&file.facts), Verdict::Skip);
        if let Some(file) = current.files.iter().find(|file| !known.contains(&file.id) && might_match(file)) {
            return Ok(Some(self.conflict(ConflictReason::RowsAdded, Some(file))));
        }
        let known = inlined_keys(&self.base);
        for rows in &current.inlined {
            let matches =
                predicate.evaluate(&Columns::from_batch(&current.schema, &rows.batch, predicate.columns())?)?;
            if rows.keys.iter().zip(&matches).any(|(key, matches)| matches && !known.contains(key)) {
                return Ok(Some(self.conflict(ConflictReason::RowsAdded, None)));
            }
        }
        Ok(None)
    }
}

fn inlined_keys(state: &TableState) -> HashSet<&InlinedRowKey> {
    state.inlined.iter().flat_map(|rows| &rows.keys).collect()
}

/// Another writer changed something that a commit depended on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    table: TableName,
    reason: ConflictReason,
    file: Option<(DataFileId, String)>,
    winner: Option<SnapshotId>,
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
    pub fn file_id(&self) -> Option<&DataFileId> {
        self.file.as_ref().map(|(id, _)| id)
    }

    /// The snapshot that got there first, where the catalog can tell.
    pub fn winner(&self) -> Option<SnapshotId> {
        self.winner
    }

    /// Names the snapshot that got there first.
    #[must_use]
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
