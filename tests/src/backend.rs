//! What the suite needs of a backend.

use std::sync::Arc;

use async_trait::async_trait;
use lakecull_catalog_iceberg::IcebergCatalog;
use lakecull_core::{Catalog, Result};
use lakecull_ducklake::DuckLake;
use lakecull_sql::{Connector, IfMissing, Pool};
use lakecull_storage::Storage;

use crate::Database;

/// A table format on a database. Each check gets one of its own, with nothing in it yet.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// The database that holds the catalog.
    fn database(&self) -> &Database;

    /// Opens the catalog as a separate process would: it shares nothing with one that was opened before.
    async fn open(&self, wiring: Wiring) -> Result<Arc<dyn Catalog>>;
}

/// What a catalog must be built from, so that the suite can count, fail and hold its calls.
#[derive(Debug)]
#[non_exhaustive]
pub struct Wiring {
    /// The way to the backend's [`database`](Backend::database).
    pub connector: Arc<dyn Connector>,
    /// The way to its files.
    pub storage: Storage,
    /// The folder for its files.
    pub data_path: String,
    /// Whether a lake that does not exist is to be created.
    pub create: bool,
}

/// DuckLake, with its catalog in this database.
#[derive(Debug)]
pub struct DuckLakeOn(pub Database);

#[async_trait]
impl Backend for DuckLakeOn {
    fn database(&self) -> &Database {
        &self.0
    }

    async fn open(&self, wiring: Wiring) -> Result<Arc<dyn Catalog>> {
        let mut options = lakecull_ducklake::Options::default();
        Ok(Arc::new(if wiring.create {
            options.data_path = Some(wiring.data_path);
            DuckLake::create(wiring.connector, options).await?
        } else {
            DuckLake::open(wiring.connector, options).await?
        }))
    }
}

/// Iceberg tables of this format version, in a SQL catalog in this database.
#[derive(Debug)]
pub struct IcebergOn(pub Database, pub u8);

#[async_trait]
impl Backend for IcebergOn {
    fn database(&self) -> &Database {
        &self.0
    }

    async fn open(&self, wiring: Wiring) -> Result<Arc<dyn Catalog>> {
        let mut options = lakecull_catalog_iceberg::Options::default();
        options.set("warehouse", &wiring.data_path)?;
        options.set("format-version", &self.1.to_string())?;
        // Without this a table asks for serializable deletes, and the checks could not choose the level.
        options.set("property.write.delete.isolation-level", "snapshot")?;
        let pool = Pool::new(wiring.connector, if wiring.create { IfMissing::Create } else { IfMissing::Fail })?;
        Ok(Arc::new(IcebergCatalog::sql(pool, wiring.storage, options)))
    }
}
