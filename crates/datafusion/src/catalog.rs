use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::error::Result;
use lakecull_core::predicate::Assignment;
use lakecull_core::{Error, ErrorKind, TableName};
use lakecull_exec::ops::{Engine, Options, Report};

use crate::error::external;
use crate::provider::LakeTable;

/// The name of the schema in which a table is looked up as if it had been given none.
pub(crate) const NO_SCHEMA: &str = "";

/// A lake as a DataFusion catalog. Each statement looks its tables up afresh.
#[derive(Clone, Debug)]
pub struct LakeCatalog(pub(crate) Arc<SharedLake>);

/// What a catalog's tables and plans share.
#[derive(Debug)]
pub(crate) struct SharedLake {
    pub(crate) engine: Engine,
    pub(crate) options: Options,
    /// DataFusion lists tables synchronously, so these are the ones that existed at the start.
    listed: Vec<TableName>,
    pub(crate) last: Mutex<LastStatement>,
    /// Set in the catalog of a single statement if that is an UPDATE, which is planned as a DELETE.
    pub(crate) assignments: OnceLock<Vec<Assignment>>,
}

/// Results that DataFusion cannot pass on, kept for a caller that runs one statement at a time.
#[derive(Debug, Default)]
pub(crate) struct LastStatement {
    pub(crate) report: Option<Report>,
    pub(crate) unknown_table: Option<Error>,
}

impl LakeCatalog {
    /// A catalog whose statements change tables with these options.
    pub async fn open(engine: Engine, options: Options) -> lakecull_core::Result<Self> {
        let listed = engine.catalog().tables().await?;
        Self::new(engine, options, listed)
    }

    pub(crate) fn new(engine: Engine, options: Options, listed: Vec<TableName>) -> lakecull_core::Result<Self> {
        if options.zone != lakecull_core::Zone::UTC {
            return Err(Error::unsupported(
                "SQL statements read times in UTC and take no other time zone; write an offset, or AT TIME ZONE",
            ));
        }
        Ok(Self(Arc::new(SharedLake { engine, options, listed, last: Mutex::default(), assignments: OnceLock::new() })))
    }
}

impl SharedLake {
    pub(crate) fn last(&self) -> std::sync::MutexGuard<'_, LastStatement> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CatalogProvider for LakeCatalog {
    fn schema_names(&self) -> Vec<String> {
        let names: BTreeSet<String> = self.0.listed.iter().map(|table| table.namespace().join(".")).collect();
        names.into_iter().collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(LakeSchema { lake: Arc::clone(&self.0), name: name.to_owned() }))
    }
}

#[derive(Debug)]
struct LakeSchema {
    lake: Arc<SharedLake>,
    name: String,
}

impl LakeSchema {
    /// SQL has one level for a schema, so a dot in its name may also divide an Iceberg namespace.
    fn candidates(&self, table: &str) -> Vec<TableName> {
        let whole = TableName::new((self.name != NO_SCHEMA).then_some(&self.name), table);
        let levels = self.name.contains('.').then(|| TableName::new(self.name.split('.'), table));
        std::iter::once(whole).chain(levels).collect()
    }
}

#[async_trait]
impl SchemaProvider for LakeSchema {
    fn table_names(&self) -> Vec<String> {
        let here = self.lake.listed.iter().filter(|table| table.namespace().join(".") == self.name);
        here.map(|table| table.name().to_owned()).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        for candidate in self.candidates(name) {
            match self.lake.engine.describe(&candidate).await {
                Ok(table) => return Ok(Some(Arc::new(LakeTable::new(Arc::clone(&self.lake), table)))),
                Err(error) if error.kind() == ErrorKind::NotFound => self.lake.last().unknown_table = Some(error),
                Err(error) => return Err(external(error)),
            }
        }
        Ok(None)
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|listed| listed == name)
    }
}
