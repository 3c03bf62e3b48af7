//! DuckLake catalogs of formats 0.4, 1.0 and 1.1: their tables, value encodings and commit protocol, written once for
//! every database.
//!
//! A [`DuckLake`] is opened on a [`Connector`] from one of the driver crates, and is a
//! [`Catalog`](lakecull_core::Catalog). It never changes a lake's format.

mod backoff;
mod catalog_tables;
mod columns;
mod commit;
mod create;
mod db;
mod describe;
mod drop_table;
mod erasure;
mod file_keys;
mod format;
#[cfg(test)]
mod fuzz;
mod half_commits;
mod history;
mod ids;
mod lake;
mod load;
mod maintenance;
mod options;
mod packed;
mod partition_zone;
mod paths;
mod script;
mod settings;
mod type_names;

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use lakecull_core::erasure::Erasure;
use lakecull_core::{
    Begun, Expectations, FileEntry, FileScope, Footprint, HistoryEntry, Inventory, LoadRequest, Maintenance,
    MetadataReader, MetadataWriter, NewTable, OnceKey, Result, SnapshotId, TableName, TableSettings, TableState, Zone,
};
use lakecull_sql::{Connector, IfMissing};

use crate::db::Db;
pub use crate::options::Options;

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
        let mut db = Db::new(connector, IfMissing::Create, options)?;
        // Left in the options, the path would count as an override of the recorded one.
        let data_path = db.options.data_path.take();
        create::lake(&db, data_path.as_deref()).await?;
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

    async fn snapshot_at(&self, _table: &TableName, time: DateTime<Utc>) -> Result<SnapshotId> {
        self.0.read(|reader| Box::pin(history::snapshot_at(reader, time))).await
    }

    async fn confirm_branch(&self, _table: &TableName) -> Result<()> {
        Ok(())
    }

    async fn settings(&self, table: &TableState) -> Result<TableSettings> {
        self.0.read(|reader| Box::pin(describe::settings(reader, table))).await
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

    async fn file_entries(&self, table: &TableState, scope: FileScope) -> Result<Vec<FileEntry>> {
        self.0.read(|reader| Box::pin(load::file_entries(reader, table, scope))).await
    }

    async fn inventory(&self, _table: &TableState) -> Result<Inventory> {
        self.0.read(|reader| Box::pin(maintenance::inventory(reader))).await
    }

    async fn confirm_partition_zone(&self, table: &TableState, zone: Zone) -> Result<()> {
        if partition_zone::columns_of_instants(table).is_empty() {
            return Ok(());
        }
        self.0.read(|reader| Box::pin(partition_zone::confirm(reader, table, zone))).await
    }
}

#[async_trait]
impl MetadataWriter for DuckLake {
    async fn create_table(&self, table: &NewTable) -> Result<bool> {
        create::table(&self.0, table).await
    }

    async fn drop_empty_table(&self, table: &TableState) -> Result<bool> {
        drop_table::drop_empty_table(&self.0, table).await
    }

    fn erasure(&self) -> Result<&dyn Erasure> {
        Ok(self)
    }

    async fn begin(&self, expects: &Expectations) -> Result<Begun> {
        commit::begin(&self.0, expects).await
    }

    fn maintenance(&self) -> Result<&dyn Maintenance> {
        Ok(self)
    }
}
