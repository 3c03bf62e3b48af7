//! What a catalog does for expiry and cleanup. Neither adds a snapshot, and no catalog removes a file.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use crate::{Result, SnapshotId, TableName};

/// Shortens a lake's history, and says which files the rest of it needs.
///
/// Where a method takes no table, it covers every table of the lake. A cleanup asks for the
/// [scope](Self::cleanup_scope), lists its folders, and only then asks for the [ledger](Self::ledger), so that a file
/// committed in between counts as needed.
#[async_trait]
pub trait Maintenance: Send + Sync {
    /// Removes old snapshots from the metadata, and never the newest. Running it again after any error is safe.
    async fn expire(&self, request: &ExpireRequest) -> Result<Expired>;

    /// Where a cleanup may look for files. Fails if a table that was asked for by name forbids their removal.
    async fn cleanup_scope(&self, table: Option<&TableName>) -> Result<CleanupScope>;

    /// Reads afresh which files are needed. `listed` is every file that was found in the scope's folders.
    ///
    /// It fails rather than leave out a needed file, as when a manifest cannot be read.
    async fn ledger(&self, scope: &CleanupScope, listed: &[ListedFile]) -> Result<Ledger>;

    /// Files that a snapshot still needed after this time, where the ledger cannot date their release.
    async fn needed_since(&self, scope: &CleanupScope, time: DateTime<Utc>) -> Result<Vec<String>>;

    /// Drops the catalog's notes of these released files, which are now gone from storage or not the lake's to remove.
    async fn forget(&self, files: &[ReleasedFile]) -> Result<()>;
}

/// Which snapshots to expire.
#[derive(Clone, Debug)]
pub struct ExpireRequest {
    /// Only this table's. A format whose snapshots belong to the whole lake refuses it.
    pub table: Option<TableName>,
    /// The age past which a snapshot goes; by default, as the lake's or the table's settings say.
    pub older_than: Option<Duration>,
    /// The moment from which ages are measured.
    pub now: DateTime<Utc>,
    /// Report what would go, and change nothing.
    pub dry_run: bool,
}

/// What an expiry did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expired {
    /// The snapshots that went, oldest first within each table.
    pub snapshots: Vec<SnapshotId>,
    /// How many snapshots remain.
    pub snapshots_kept: u64,
    /// The tags and branches that went because of their own age limit.
    pub references: Vec<String>,
    /// How many files no snapshot needs any more, where that is known without reading storage.
    pub files_released: Option<u64>,
    /// Dead rows and deletes that were removed from the catalog itself.
    pub inlined_rows: u64,
    /// For people: why something old enough stayed, or a table was passed over.
    pub notes: Vec<String>,
}

/// Where a cleanup looks.
#[derive(Clone, Debug, Default)]
pub struct CleanupScope {
    /// The table that was asked for, if one was.
    pub table: Option<TableName>,
    /// The folders to list. They may repeat, and lie within each other.
    pub folders: Vec<TableFolder>,
    /// The folder of the whole lake, if the format has one. It is not listed, since others may keep files in it, but a
    /// released file below it is the lake's even after its table has been forgotten.
    pub lake_folder: Option<String>,
    /// How the name of every file that the format's writers make begins. No other file is removed.
    pub file_prefix: &'static str,
    /// How long a file stays after it was written or released, unless the caller says otherwise.
    pub default_grace: Duration,
    /// For people: why a table was passed over.
    pub notes: Vec<String>,
}

/// A folder that holds a table's files, at any depth.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableFolder {
    /// The table.
    pub table: TableName,
    /// The folder, ending in `/`.
    pub location: String,
}

/// A file in storage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedFile {
    /// The listed folder, as it was spelled, and then the file's path within it.
    pub location: String,
    /// Its length in bytes.
    pub size: u64,
    /// When it was last written, by the store's clock.
    pub modified: DateTime<Utc>,
}

/// What a catalog knows of files, at one moment. Locations may have any spelling.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// Every file that a remaining snapshot or the metadata needs, of any table that might keep files in the scope.
    pub needed: Vec<String>,
    /// The files that the catalog has noted for removal. A format that keeps no such notes has none.
    pub released: Vec<ReleasedFile>,
    /// The folders in which a file that is neither needed nor released may be somebody else's.
    pub doubts: Vec<Doubt>,
}

/// A file that the lake once named, and has noted for removal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReleasedFile {
    /// Where it is.
    pub location: String,
    /// When it was released, if that can be read.
    pub since: Option<DateTime<Utc>>,
    /// How the catalog finds its note again.
    pub key: String,
}

/// Why the unknown files of a folder must stay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    /// The folder, ending in `/`. The doubt covers everything below it.
    pub folder: String,
    /// For people: a clause that follows "because".
    pub reason: String,
    /// Whether the user can settle it, by saying that no other lake uses the folder.
    pub can_be_waived: bool,
}

impl Doubt {
    /// A doubt that rests on evidence, and cannot be waived.
    pub fn new(folder: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { folder: folder.into(), reason: reason.into(), can_be_waived: false }
    }
}

/// The last part of a location, whichever slash it is spelt with.
pub fn file_name(location: &str) -> &str {
    location.rsplit(['/', '\\']).next().unwrap_or(location)
}
