//! What Iceberg calls a catalog: the service that maps a table's name to its current metadata, and moves it on.

mod branch;
mod rest;
mod sql;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use lakecull_core::{Error, Result, TableName};
use lakecull_storage::Storage;

pub(crate) use self::branch::BranchRegistry;
pub(crate) use self::rest::RestRegistry;
pub use self::rest::is_rest_address;
pub(crate) use self::sql::SqlRegistry;
use crate::CONCURRENT_REQUESTS;
use crate::metadata::{Draft, Metadata, NewHistory, Removal, Snapshot};

/// All that differs between kinds of catalog. Names are full and exact.
#[async_trait]
pub(crate) trait Registry: Debug + Send + Sync {
    async fn tables(&self) -> Result<Vec<TableName>>;

    /// Enough tables to find one in this namespace under another letter case, or to suggest a name.
    async fn tables_near(&self, _namespace: &[String]) -> Result<Vec<TableName>> {
        self.tables().await
    }

    /// The table's current metadata, which may be `known` itself if that is still current.
    async fn load(&self, name: &TableName, known: Option<&Arc<Metadata>>) -> Result<Option<Arc<Metadata>>>;

    /// Creates the table, and its namespace if need be. `false` if the name is taken.
    async fn create(&self, name: &TableName, draft: &Draft, warehouse: Option<&str>) -> Result<bool>;

    /// Drops the table, which has no snapshot at `head`. `false` if the catalog finds that it has moved on or gone.
    async fn drop_table(&self, name: &TableName, head: &Metadata) -> Result<bool>;

    /// What would make `snapshot` the head of a table that is now at `head`.
    fn propose(&self, head: &Metadata, snapshot: &Snapshot) -> Result<Proposal>;

    /// What would take snapshots and references out of a table that is now at `head`.
    fn propose_removal(&self, head: &Metadata, removal: &Removal) -> Result<Proposal>;

    /// What would give a table that is now at `head` the history that follows an erasure. A catalog that keeps only a pointer
    /// takes a whole new metadata file.
    fn propose_erasure(&self, head: &Metadata, history: &NewHistory) -> Result<Proposal> {
        Ok(sql::proposal(history.witness(head), head.successor_erased(history)?))
    }

    /// Whether a server writes the metadata files, so that a client can only ask it for changes.
    fn owns_history(&self) -> bool {
        false
    }

    /// The files of a SQLite catalog, which no search of a table's folder may open.
    fn own_files(&self) -> Vec<String> {
        Vec::new()
    }

    /// Asks the catalog to move the table from `head` to the proposal. That can succeed only once, so a resend is safe.
    async fn swap(&self, name: &TableName, head: &Metadata, proposal: &Proposal) -> Swap;

    /// Whether a swap from `head` that is still on its way can no longer succeed, now that the table is at `now`.
    fn has_moved(&self, head: &Metadata, now: &Metadata) -> bool;

    /// Refuses a table that others may change behind the catalog's back.
    fn check_safe(&self, head: &Metadata) -> Result<()>;
}

impl dyn Registry {
    /// Refuses a table that lakecull must not touch.
    pub(crate) fn check_usable(&self, name: &TableName, head: &Metadata) -> Result<()> {
        let checked = head.check_not_encrypted().and_then(|()| self.check_safe(head));
        checked.map_err(|error| error.context(format!("cannot use {name}")))
    }
}

/// The source of an error about something that a catalog lists among its tables, and that is in another format.
#[derive(Debug)]
pub(crate) struct NotIceberg;

impl std::error::Error for NotIceberg {}

impl std::fmt::Display for NotIceberg {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it is not an Iceberg table")
    }
}

impl From<NotIceberg> for Error {
    fn from(cause: NotIceberg) -> Self {
        Self::unsupported(cause.to_string()).with_source(cause)
    }
}

/// A commit, as one kind of catalog takes it.
pub(crate) struct Proposal {
    /// A snapshot that the table has afterwards: the new one, if there is one.
    pub(crate) snapshot: i64,
    /// Where `content` must be stored before the swap; none if it is the body of a request.
    pub(crate) location: Option<String>,
    pub(crate) content: Bytes,
    /// The old metadata files that are to go once the swap is certain. A server removes its own.
    pub(crate) outdated: Vec<String>,
}

impl Proposal {
    /// The commit stands whatever happens here, and a cleanup finds what is left.
    pub(crate) async fn remove_outdated(&self, storage: &Storage) {
        let remove = |location: String| async move {
            if let Err(error) = storage.remove(&location).await {
                tracing::warn!("an old metadata file was left behind: {error}");
            }
        };
        stream::iter(self.outdated.clone()).for_each_concurrent(CONCURRENT_REQUESTS, remove).await;
    }
}

/// How one request for a swap went.
#[must_use]
pub(crate) enum Swap {
    Done,
    /// Another writer was first, and the request certainly had no effect.
    Lost,
    /// The answer is a refusal, but a proxy may have sent the request twice and dropped the answer of a success.
    Declined(Error),
    /// The request certainly had no effect.
    Refused(Error),
    /// The request may have taken effect, or may yet.
    Unknown(Error),
}
