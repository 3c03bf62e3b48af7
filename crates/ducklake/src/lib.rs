//! DuckLake 1.0 catalogs: their tables, value encodings and commit protocol, written once for every database.
//!
//! A [`DuckLake`] is opened on a [`Connector`] from one of the driver crates, and is a
//! [`Catalog`](lakecull_core::Catalog).

mod columns;
mod commit;
mod create;
mod db;
#[cfg(test)]
mod fuzz;
mod history;
mod ids;
mod lake;
mod load;
mod packed;
mod patience;
mod script;
mod settings;
mod type_names;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lakecull_core::{
    Begun, Expectations, Footprint, HistoryEntry, Inventory, LoadRequest, MetadataReader, MetadataWriter, NewTable,
    OnceKey, Result, SnapshotId, TableName, TableState,
};
use lakecull_sql::{Connector, IfMissing};

use crate::db::Db;

/// How a lake is opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// For [`DuckLake::open`], a folder to use instead of the recorded one. For [`DuckLake::create`], the folder to
    /// record; it defaults to `<catalog file>.files/`, and a catalog on a server has no default.
    pub data_path: Option<String>,
    /// The PostgreSQL schema or MySQL database that holds the catalog's tables. The default is `public` on PostgreSQL
    /// and the connection's database on MySQL.
    pub metadata_schema: Option<String>,
    /// How long to wait for other writers before giving up.
    pub lock_wait: Duration,
    /// How long an open commit may do nothing before it is rolled back, so that it cannot block the lake for ever.
    pub claim_limit: Duration,
}

impl Default for Options {
    fn default() -> Self {
        // A waiter outlasts a stalled claim.
        let (lock_wait, claim_limit) = (Duration::from_secs(60), Duration::from_secs(45));
        Self { data_path: None, metadata_schema: None, lock_wait, claim_limit }
    }
}

/// One lake. Cloning is cheap, and clones share their connections.
#[derive(Clone, Debug)]
pub struct DuckLake(Arc<Db>);

impl DuckLake {
    /// Opens a lake, and checks that its format is supported. It creates nothing.
    pub async fn open(connector: Arc<dyn Connector>, options: Options) -> Result<Self> {
        let db = Db::new(connector, IfMissing::Fail, options)?;
        db.read(|reader| Box::pin(settings::Settings::read(reader))).await?;
        Ok(Self(Arc::new(db)))
    }

    /// Creates a lake, or opens the one that is there. An existing lake with another data path is refused.
    pub async fn create(connector: Arc<dyn Connector>, options: Options) -> Result<Self> {
        let db = Db::new(connector, IfMissing::Create, options)?;
        create::lake(&db).await?;
        Ok(Self(Arc::new(db)))
    }
}

#[async_trait]
impl MetadataReader for DuckLake {
    async fn tables(&self) -> Result<Vec<TableName>> {
        self.0.read(|reader| Box::pin(async { Ok(lake::Lake::read(reader, None).await?.table_names()) })).await
    }

    async fn load(&self, request: LoadRequest<'_>) -> Result<TableState> {
        self.0.read(|reader| Box::pin(load::table(reader, request))).await
    }

    async fn history(&self, table: &TableName) -> Result<Vec<HistoryEntry>> {
        self.0.read(|reader| Box::pin(history::of_table(reader, table))).await
    }

    async fn find_commit(&self, table: &TableState, keys: &[OnceKey]) -> Result<Option<HistoryEntry>> {
        if keys.is_empty() {
            return Ok(None);
        }
        self.0.read(|reader| Box::pin(history::find_commit(reader, table, keys))).await
    }

    async fn footprint(&self, table: &TableState, snapshot: SnapshotId) -> Result<Footprint> {
        self.0.read(|reader| Box::pin(history::footprint(reader, table, snapshot))).await
    }

    async fn inventory(&self, table: &TableState) -> Result<Inventory> {
        self.0.read(|reader| Box::pin(load::inventory(reader, table))).await
    }
}

#[async_trait]
impl MetadataWriter for DuckLake {
    async fn create_table(&self, table: &NewTable) -> Result<bool> {
        create::table(&self.0, table).await
    }

    async fn begin(&self, expects: &Expectations) -> Result<Begun> {
        commit::begin(&self.0, expects).await
    }
}
