//! The catalog that Java's `JdbcCatalog` and pyiceberg's `SqlCatalog` keep in two tables.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use lakecull_core::{Error, ErrorKind, Result, TableName};
use lakecull_sql::{Dialect, ErrorClass, Pool, Rows, SqlError};
use lakecull_storage::{Storage, Uploads};
use tokio::sync::OnceCell;

use super::{Proposal, Registry, Swap};
use crate::Options;
use crate::metadata::{Draft, Metadata, Removal, Snapshot, Successor, is_relative};

const DEFAULT_CATALOG: &str = "default";
const LOCK_WAIT: Duration = Duration::from_secs(30);
const CREATE_TABLES: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS iceberg_tables (catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT \
     NULL, table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000), previous_metadata_location \
     VARCHAR(1000), iceberg_type VARCHAR(5), PRIMARY KEY (catalog_name, table_namespace, table_name))",
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (catalog_name VARCHAR(255) NOT NULL, namespace \
     VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000), PRIMARY KEY \
     (catalog_name, namespace, property_key))",
];

#[derive(Debug)]
pub(crate) struct SqlRegistry {
    pool: Pool,
    storage: Storage,
    wanted: Option<String>,
    warehouse: Option<String>,
    scope: OnceCell<Scope>,
}

/// Which rows of the database are ours.
#[derive(Debug)]
struct Scope {
    /// The catalog's name, as a literal.
    catalog: String,
    /// Older catalogs hold no views, and have no column to tell them from tables.
    has_types: bool,
}

impl Scope {
    fn tables(&self) -> String {
        let no_views = if self.has_types { " AND (iceberg_type IS NULL OR iceberg_type = 'TABLE')" } else { "" };
        format!("catalog_name = {}{no_views}", self.catalog)
    }
}

impl SqlRegistry {
    pub(crate) fn new(pool: Pool, storage: Storage, options: &Options) -> Self {
        let (wanted, warehouse) = (options.catalog.clone(), options.warehouse.clone());
        Self { pool, storage, wanted, warehouse, scope: OnceCell::new() }
    }

    async fn scope(&self, creating: bool) -> Result<&Scope> {
        self.scope.get_or_try_init(|| self.find_scope(creating)).await
    }

    async fn find_scope(&self, creating: bool) -> Result<Scope> {
        let address = self.pool.address();
        // Connect first, so that a missing database is not mistaken for a missing table.
        drop(self.pool.session().await?);
        let mut found = self.catalog_names().await;
        if creating && found.as_ref().is_err_and(is_missing) {
            for statement in CREATE_TABLES {
                // When two sessions create a table at once, PostgreSQL fails one despite IF NOT EXISTS.
                if self.query(statement).await.is_err() {
                    self.query(statement).await?;
                }
            }
            found = self.catalog_names().await;
        }
        let (rows, has_types) = match found {
            Err(error) if is_missing(&error) => {
                return Err(Error::not_found(format!(
                    "{address} holds no Iceberg catalog ({error}); check the address, or make one with `LakeBuilder::create`"
                )));
            }
            other => other?,
        };
        let names = rows.iter().map(|row| row.text(0)).collect::<Result<Vec<_>>>()?;
        let catalog = match (self.wanted.as_deref(), names.as_slice()) {
            (Some(wanted), _) if creating || names.is_empty() || names.contains(&wanted) => wanted,
            (None, []) => DEFAULT_CATALOG,
            (None, [only]) => only,
            (Some(wanted), _) => {
                let known = names.join(", ");
                return Err(Error::not_found(format!("{address} has no catalog '{wanted}'; it holds {known}")));
            }
            (None, _) => {
                return Err(Error::invalid(format!(
                    "{address} holds several Iceberg catalogs ({}); choose one with \
                     `LakeBuilder::catalog_option(\"catalog\", \"NAME\")`",
                    names.join(", ")
                )));
            }
        };
        Ok(Scope { catalog: self.pool.dialect().text(catalog)?, has_types })
    }

    /// The catalogs in the database, and whether `iceberg_tables` has a type column.
    async fn catalog_names(&self) -> Result<(Rows, bool), SqlError> {
        let names = |condition| {
            format!(
                "SELECT catalog_name FROM iceberg_tables WHERE {condition} UNION SELECT catalog_name FROM \
                 iceberg_namespace_properties ORDER BY 1"
            )
        };
        match self.query(&names("iceberg_type IS NULL OR 1 = 1")).await {
            Err(error) if is_missing(&error) => Ok((self.query(&names("1 = 1")).await?, false)),
            other => Ok((other?, true)),
        }
    }

    /// Runs a statement that is safe to repeat, waiting out other writers' locks.
    async fn query(&self, statement: &str) -> Result<Rows, SqlError> {
        let (mut backoff, mut reconnected) = (Backoff::new(), false);
        loop {
            match async { self.pool.session().await?.query(statement).await }.await {
                Err(error) if error.class() == ErrorClass::Busy && backoff.wait().await => {}
                Err(error) if error.class() == ErrorClass::Lost && !reconnected => {
                    self.pool.discard_idle();
                    reconnected = true;
                }
                outcome => return outcome,
            }
        }
    }

    /// Runs statements in one transaction. `Lost` if the last changes no row, or a key is taken.
    async fn change(&self, statements: &[String]) -> Swap {
        let begin: &[&str] = match self.pool.dialect() {
            Dialect::Sqlite => &["BEGIN IMMEDIATE"],
            Dialect::Postgres => &["BEGIN ISOLATION LEVEL READ COMMITTED", "SET LOCAL lock_timeout = '5s'"],
            Dialect::MySql | Dialect::DuckDb => &["START TRANSACTION"],
        };
        let script: Vec<String> = begin.iter().map(|&text| text.to_owned()).chain(statements.iter().cloned()).collect();
        let mut backoff = Backoff::new();
        loop {
            let mut sent = false;
            let error = match self.try_change(&script, &mut sent).await {
                Ok(true) => return Swap::Done,
                Ok(false) => return Swap::Lost,
                Err(error) => error,
            };
            match error.class() {
                ErrorClass::Busy if backoff.wait().await => {}
                ErrorClass::Busy => return Swap::Refused(Error::from(error).context("the catalog stayed locked")),
                ErrorClass::Duplicate => return Swap::Lost,
                _ => {
                    self.pool.discard_idle();
                    return if sent { Swap::Unknown(error.into()) } else { Swap::Refused(error.into()) };
                }
            }
        }
    }

    /// Sends COMMIT separately, so that a failure of an earlier statement certainly committed nothing.
    async fn try_change(&self, script: &[String], sent: &mut bool) -> Result<bool, SqlError> {
        let mut session = self.pool.session().await?;
        let mut outcome = session.run(script).await.map(|results| results.last().is_some_and(|rows| rows.affected > 0));
        if matches!(outcome, Ok(true)) {
            *sent = true;
            outcome = session.query("COMMIT").await.map(|_| true);
        }
        session.rollback().await;
        outcome
    }

    fn key(&self, name: &TableName) -> Result<(String, String)> {
        let dialect = self.pool.dialect();
        Ok((dialect.text(&name.namespace().join("."))?, dialect.text(name.name())?))
    }

    async fn row_of(&self, name: &TableName) -> Result<String> {
        let (namespace, table) = self.key(name)?;
        Ok(format!("{} AND table_namespace = {namespace} AND table_name = {table}", self.scope(false).await?.tables()))
    }

    async fn pointer(&self, name: &TableName) -> Result<Option<String>> {
        let row = self.row_of(name).await?;
        let rows = self.query(&format!("SELECT metadata_location FROM iceberg_tables WHERE {row}")).await?;
        rows.first().map(|row| row.text(0).map(str::to_owned)).transpose()
    }

    async fn location(&self, name: &TableName, namespace_row: &str, warehouse: Option<&str>) -> Result<String> {
        if let Some(warehouse) = warehouse {
            return Draft::location(warehouse, name.namespace(), name.name());
        }
        let query = format!("SELECT property_value FROM {namespace_row} AND property_key = 'location'");
        match (self.query(&query).await?.first(), &self.warehouse) {
            (Some(row), _) => Draft::location(row.text(0)?, &[], name.name()),
            (None, Some(warehouse)) => Draft::location(warehouse, name.namespace(), name.name()),
            (None, None) => Err(Error::invalid(format!(
                "the catalog does not say where the files of {name} go; give `LakeBuilder::data_path` or \
                 `LakeBuilder::catalog_option(\"warehouse\", \"FOLDER\")`"
            ))),
        }
    }
}

#[async_trait]
impl Registry for SqlRegistry {
    fn own_files(&self) -> Vec<String> {
        self.pool.sqlite_files()
    }

    async fn tables(&self) -> Result<Vec<TableName>> {
        let ours = self.scope(false).await?.tables();
        let rows = self.query(&format!("SELECT table_namespace, table_name FROM iceberg_tables WHERE {ours}")).await?;
        rows.iter().map(|row| Ok(TableName::new(row.text(0)?.split('.'), row.text(1)?))).collect()
    }

    async fn load(&self, name: &TableName, known: Option<&Arc<Metadata>>) -> Result<Option<Arc<Metadata>>> {
        let mut missing = None;
        while let Some(location) = self.pointer(name).await? {
            if let Some(known) = known.filter(|known| known.location == location) {
                return Ok(Some(Arc::clone(known)));
            }
            match self.storage.read(&location).await {
                Ok(bytes) => return Ok(Some(Arc::new(Metadata::parse(location, bytes).await?))),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                Err(error) if is_relative(&location) && missing.as_ref() == Some(&location) => {
                    return Err(error.with_kind(ErrorKind::InvalidInput).context(format!(
                        "the location of {name} is relative, so run this from the working folder of its other writers"
                    )));
                }
                Err(error) if missing.as_ref() == Some(&location) => {
                    return Err(error.with_kind(ErrorKind::Corrupt).context(format!("the metadata of {name} is gone")));
                }
                // Some writers remove the old file as soon as they have moved the pointer.
                Err(_) => missing = Some(location),
            }
        }
        Ok(None)
    }

    async fn create(&self, name: &TableName, draft: &Draft, warehouse: Option<&str>) -> Result<bool> {
        let scope = self.scope(true).await?;
        if self.pointer(name).await?.is_some() {
            return Ok(false);
        }
        let (catalog, (namespace, table)) = (&scope.catalog, self.key(name)?);
        let namespace_row =
            format!("iceberg_namespace_properties WHERE catalog_name = {catalog} AND namespace = {namespace}");
        let (file, content) = draft.metadata(&self.location(name, &namespace_row, warehouse).await?)?;
        let (type_column, type_value) = if scope.has_types { (", iceberg_type", ", 'TABLE'") } else { ("", "") };
        let statements = [
            format!(
                "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value) \
                 SELECT {catalog}, {namespace}, 'exists', 'true' WHERE NOT EXISTS (SELECT 1 FROM {namespace_row}) \
                 ON CONFLICT DO NOTHING"
            ),
            format!(
                "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location{type_column}) \
                 VALUES ({catalog}, {namespace}, {table}, {}{type_value})",
                self.pool.dialect().text(&file)?
            ),
        ];
        let written = Uploads::new(self.storage.clone());
        if let Err(error) = written.put_durably(vec![(file, content)]).await {
            return Err(error.with_files_left(written.discard().await));
        }
        let files = written.disarm_all();
        let refusal = match self.change(&statements).await {
            Swap::Done => return Ok(true),
            Swap::Unknown(error) => {
                return Err(error.context(format!("{name} may or may not have been created")).with_files_left(files));
            }
            Swap::Lost => None,
            Swap::Refused(error) | Swap::Declined(error) => Some(error),
        };
        written.rearm(files);
        let left = written.discard().await;
        refusal.map_or(Ok(false), |error| Err(error.with_files_left(left)))
    }

    async fn drop_table(&self, name: &TableName, head: &Metadata) -> Result<bool> {
        let (row, location) = (self.row_of(name).await?, self.pool.dialect().text(&head.location)?);
        let delete = format!("DELETE FROM iceberg_tables WHERE {row} AND metadata_location = {location}");
        match self.change(&[delete]).await {
            Swap::Done => {}
            Swap::Lost => return Ok(false),
            Swap::Refused(error) | Swap::Declined(error) | Swap::Unknown(error) => return Err(error),
        }
        if let Err(error) = self.storage.remove(&head.location).await {
            tracing::warn!("the metadata file of the dropped table {name} was left behind: {error}");
        }
        Ok(true)
    }

    fn propose(&self, head: &Metadata, snapshot: &Snapshot) -> Result<Proposal> {
        Ok(proposal(snapshot.id, head.successor(snapshot)?))
    }

    fn propose_removal(&self, head: &Metadata, removal: &Removal) -> Result<Proposal> {
        Ok(proposal(head.head.unwrap_or_default(), head.successor_without(removal)?))
    }

    async fn swap(&self, name: &TableName, head: &Metadata, proposal: &Proposal) -> Swap {
        let update = async {
            let dialect = self.pool.dialect();
            let (old, new) = (dialect.text(&head.location)?, dialect.text_or_null(proposal.location.as_deref())?);
            Ok(format!(
                "UPDATE iceberg_tables SET metadata_location = {new}, previous_metadata_location = {old} WHERE {} AND \
                 metadata_location = {old}",
                self.row_of(name).await?
            ))
        };
        match update.await {
            Ok(update) => self.change(&[update]).await,
            Err(error) => Swap::Refused(error),
        }
    }

    fn has_moved(&self, head: &Metadata, now: &Metadata) -> bool {
        now.location != head.location
    }

    fn check_safe(&self, head: &Metadata) -> Result<()> {
        let file = head.location.rsplit('/').next().unwrap_or_default();
        let version = file.strip_prefix('v').and_then(|rest| rest.split('.').next());
        if version.is_some_and(|version| version.parse::<u64>().is_ok()) {
            return Err(Error::unsupported(format!(
                "its metadata file {file} is that of a Hadoop table, whose writers commit by renaming files and would \
                 not see a change in the catalog; stop them, and commit to it once through the catalog with Spark"
            )));
        }
        Ok(())
    }
}

pub(super) fn proposal(snapshot: i64, Successor { location, content, outdated }: Successor) -> Proposal {
    Proposal { snapshot, location: Some(location), content, outdated }
}

fn is_missing(error: &SqlError) -> bool {
    error.class() == ErrorClass::Missing
}

/// Short, growing pauses until a deadline.
struct Backoff {
    deadline: Instant,
    longest_pause_ms: u64,
}

impl Backoff {
    fn new() -> Self {
        Self { deadline: Instant::now() + LOCK_WAIT, longest_pause_ms: 2 }
    }

    /// Pauses, and says whether there is time for another try.
    async fn wait(&mut self) -> bool {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(1..=self.longest_pause_ms))).await;
        self.longest_pause_ms = (self.longest_pause_ms * 2).min(50);
        Instant::now() < self.deadline
    }
}
