use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::erasure::Erasure;
use crate::partition::PartitionRequest;
use crate::predicate::BoundPredicate;
use crate::{
    ChangeSet, Expectations, FieldId, FileEntry, FileScope, Footprint, HistoryEntry, Maintenance, OnceKey, Result,
    Schema, SnapshotId, SortOrder, TableName, TableState, Zone,
};

/// A lake that can be read and changed.
pub trait Catalog: MetadataReader + MetadataWriter {}

impl<T: MetadataReader + MetadataWriter> Catalog for T {}

/// Reads a lake's metadata. No transaction outlives a call.
#[async_trait]
pub trait MetadataReader: Debug + Send + Sync {
    /// The full names of the tables at the newest snapshot.
    async fn tables(&self) -> Result<Vec<TableName>>;

    /// One consistent snapshot of a table. An unknown table or snapshot is `NotFound`.
    async fn load(&self, request: LoadRequest<'_>) -> Result<TableState>;

    /// The snapshots that changed a table and have not expired, oldest first.
    async fn history(&self, table: &TableName) -> Result<Vec<HistoryEntry>>;

    /// The snapshot that a reader of the table saw at this time. It is `NotFound` if that has expired, or may have.
    async fn snapshot_at(&self, table: &TableName, time: DateTime<Utc>) -> Result<SnapshotId>;

    /// Fails if the catalog was opened on a branch that the table lacks. A load then gives the state that the branch would
    /// start from, which suits a change and would mislead an audit.
    async fn confirm_branch(&self, table: &TableName) -> Result<()>;

    /// What is set for a table, for people to read.
    async fn settings(&self, table: &TableState) -> Result<TableSettings>;

    /// The commit on this table that carries one of these keys.
    async fn find_commit(&self, table: &TableState, keys: &[OnceKey]) -> Result<Option<HistoryEntry>>;

    /// What one of lakecull's commits touched, for undoing it on top of `table`.
    ///
    /// Fails if the snapshot is not such a commit, or if the history needed has expired or been rewritten.
    async fn footprint(&self, table: &TableState, snapshot: SnapshotId) -> Result<Footprint>;

    /// What maintenance must know of a table's data files.
    async fn file_entries(&self, table: &TableState, scope: FileScope) -> Result<Vec<FileEntry>>;

    /// Every file that the catalog knows in the table's folder.
    async fn inventory(&self, table: &TableState) -> Result<Inventory>;

    /// Fails if the table's files show that their calendar partitions were worked out in another zone than this.
    async fn confirm_partition_zone(&self, table: &TableState, zone: Zone) -> Result<()>;
}

/// Changes a lake. Operations differ only in the [`ChangeSet`] that they pass.
#[async_trait]
pub trait MetadataWriter: Debug + Send + Sync {
    /// Commits a new, empty table, and its schema or namespace if that is missing. `false` if the table exists.
    async fn create_table(&self, table: &NewTable) -> Result<bool>;

    /// Takes back [`create_table`](Self::create_table). `false`, with nothing done, if the name now leads to another
    /// table or to one that has had rows.
    async fn drop_empty_table(&self, table: &TableState) -> Result<bool>;

    /// Opens the commit's transaction and claims the next snapshot id. Inside it, looks for an earlier commit with
    /// one of the expected keys, and then passes the table's present state to [`Expectations::verify`].
    /// Where a claim blocks nobody and no key is expected, that may wait for [`PendingCommit::stage`].
    ///
    /// Losing the race for an id, a busy lock or a deadlock is no conflict: it is tried again here, up to a deadline.
    async fn begin(&self, expects: &Expectations) -> Result<Begun>;

    /// The changes that add no snapshot: expiry, and the catalog's part in a cleanup.
    fn maintenance(&self) -> Result<&dyn Maintenance>;

    /// The catalog's part in taking rows out of history.
    fn erasure(&self) -> Result<&dyn Erasure>;
}

/// How [`MetadataWriter::begin`] went, short of an error.
#[must_use]
pub enum Begun {
    /// The expectations hold.
    Claimed(Box<dyn PendingCommit>),
    /// This earlier commit carries one of the keys. Nothing is held.
    AlreadyCommitted(Box<HistoryEntry>),
}

/// An open commit. It may block every other writer of the lake, so it is held briefly. Dropping it rolls it back.
#[async_trait]
pub trait PendingCommit: Send {
    /// The id that the new snapshot will have. Staging a later [`ChangeSet::snapshot`] moves it there.
    fn snapshot(&self) -> SnapshotId;

    /// Loads the newest state of the table from inside the transaction, for a writer that keeps losing races.
    async fn reload(&mut self, request: LoadRequest<'_>) -> Result<TableState>;

    /// Registers and invalidates files, invisibly to others. It can still find a conflict.
    ///
    /// `expects` is what was given to `begin`, or else rests on the state from [`reload`](Self::reload).
    async fn stage(&mut self, expects: &Expectations, changes: &ChangeSet) -> Result<()>;

    /// Makes the staged change visible.
    ///
    /// Any error but `CommitUnknown` is proof that the change was not committed and never will be.
    async fn commit(self: Box<Self>) -> Result<()>;

    /// Rolls back. No lock is held once this returns.
    async fn abort(self: Box<Self>);
}

/// What to load.
#[derive(Clone, Copy)]
pub struct LoadRequest<'a> {
    /// The table.
    pub table: &'a TableName,
    /// The snapshot; the newest if none.
    pub snapshot: Option<SnapshotId>,
    /// Called once the schema is known, to say which rows and columns matter.
    pub filter: &'a dyn Filter,
}

/// Says which rows and columns of a table matter, given its schema.
pub trait Filter: Send + Sync {
    /// Binds to the schema. It is called inside a catalog transaction, so it does no I/O.
    fn select(&self, schema: &Schema) -> Result<Selection>;
}

impl<F: Fn(&Schema) -> Result<Selection> + Send + Sync> Filter for F {
    fn select(&self, schema: &Schema) -> Result<Selection> {
        self(schema)
    }
}

/// The rows and columns that an operation needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    /// The rows. Statistics are loaded for its columns only; if it is never TRUE, no file or inlined row is loaded.
    pub predicate: BoundPredicate,
    /// Top-level columns that will be returned, whether or not the predicate needs them.
    pub output: Vec<FieldId>,
    /// The zone in which a wall-clock time is read as an instant, after a column's type has changed.
    pub zone: Zone,
}

impl Selection {
    /// No rows: a load of the schema and layout alone.
    pub fn nothing() -> Self {
        Self { predicate: BoundPredicate::never(), output: Vec::new(), zone: Zone::UTC }
    }

    /// The top-level columns that the output or the predicate needs, in schema order.
    pub fn top_level_columns(&self, schema: &Schema) -> Result<Vec<FieldId>> {
        schema.columns_holding(&[&self.output, self.predicate.columns()].concat())
    }
}

/// A table to create.
#[derive(Clone, Debug)]
pub struct NewTable {
    /// Its name.
    pub name: TableName,
    /// Its columns. The catalog assigns field ids of its own.
    pub schema: Schema,
    /// Its partition keys.
    pub partition_by: Vec<PartitionRequest>,
    /// Where files go, for a format that has no lake-wide data path.
    pub data_path: Option<String>,
}

/// What a table's owners have set, beyond its columns and partitioning.
#[derive(Clone, Debug, Default)]
pub struct TableSettings {
    /// Each property or option that applies to it, under the format's own name.
    pub properties: BTreeMap<String, String>,
    /// The order that its files should have.
    pub sort_order: SortOrder,
    /// The names of its branches, in a format that has them.
    pub branches: Vec<String>,
}

/// The files that a catalog accounts for.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// The location, in any spelling, of each file that a snapshot of any table names, or that awaits cleanup. It may
    /// include files outside the table's folder.
    pub known: HashSet<String>,
}
