use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use lakecull_core::erasure::Erasure;
use lakecull_core::{
    Begun, Error, ErrorKind, Expectations, FileEntry, FileScope, Footprint, HistoryEntry, Inventory, LoadRequest,
    Maintenance, MetadataReader, MetadataWriter, NewTable, OnceKey, Result, SnapshotId, TableName, TableSettings,
    TableState, Zone, nearest,
};
use lakecull_sql::Pool;
use lakecull_storage::Storage;

use crate::load::{self, Fetched, TableNotes, notes};
use crate::metadata::{Draft, MAIN, Metadata};
use crate::registry::{BranchRegistry, Registry, RestRegistry, SqlRegistry};
use crate::{Options, commit, history, inventory};

const DEFAULT_NAMESPACE: &str = "default";

/// An Iceberg catalog. Making one does no I/O, and cloning is cheap.
///
/// A table's `main` branch is read and changed, unless [`on_branch`](Self::on_branch) names another. A name without a
/// namespace means the only table of that name.
#[derive(Clone, Debug)]
pub struct IcebergCatalog {
    pub(crate) registry: Arc<dyn Registry>,
    pub(crate) storage: Storage,
    options: Arc<Options>,
    /// None for `main`.
    branch: Option<String>,
}

impl IcebergCatalog {
    /// The catalog that Spark (`type=jdbc`) and pyiceberg (`type=sql`) keep in a SQLite or PostgreSQL database.
    pub fn sql(pool: Pool, storage: Storage, options: Options) -> Self {
        Self::new(SqlRegistry::new(pool, storage.clone(), &options), storage, options)
    }

    /// The REST catalog at `url`: all that comes before `/v1`, or `glue`, `glue:ACCOUNT`, or the ARN of a Glue catalog or
    /// of a table bucket.
    ///
    /// Credentials that the server vends are configured on `storage` and its clones, so data files must be read
    /// through one of those.
    pub fn rest(url: &str, storage: Storage, options: Options) -> Result<Self> {
        Ok(Self::new(RestRegistry::new(url, storage.clone(), &options)?, storage, options))
    }

    pub(crate) fn new(registry: impl Registry + 'static, storage: Storage, options: Options) -> Self {
        Self { registry: Arc::new(registry), storage, options: Arc::new(options), branch: None }
    }

    /// Reads and changes this branch of each table. A table's first commit on it starts it at the head of `main`.
    #[must_use]
    pub fn on_branch(self, branch: &str) -> Self {
        if branch == MAIN {
            return self;
        }
        let registry = Arc::new(BranchRegistry { inner: self.registry, branch: branch.to_owned() });
        Self { registry, branch: Some(branch.to_owned()), ..self }
    }

    /// Expiry, cleanup and erasure work on the snapshots of all branches at once.
    fn on_every_branch(&self, what: &str) -> Result<&Self> {
        match self.branch {
            Some(_) => Err(Error::invalid(format!("{what} every branch of a table; leave out `LakeBuilder::branch`"))),
            None => Ok(self),
        }
    }

    /// The table that a name leads to, under the name that the catalog has for it.
    pub(crate) async fn find(&self, name: &TableName) -> Result<(TableName, Arc<Metadata>)> {
        if !name.namespace().is_empty()
            && let Some(metadata) = self.registry.load(name, None).await?
        {
            return Ok((name.clone(), metadata));
        }
        let tables = match name.namespace() {
            [] => self.registry.tables().await.map_err(|error| match error.kind() {
                ErrorKind::Unavailable => {
                    error.context(format!("cannot tell which table {name} means; give its full name"))
                }
                _ => error,
            })?,
            // This only finds another letter case or a hint, so the right to list is not needed.
            namespace => self.registry.tables_near(namespace).await.unwrap_or_default(),
        };
        if let Some(full) = resolve(name, &tables)?
            && let Some(metadata) = self.registry.load(full, None).await?
        {
            return Ok((full.clone(), metadata));
        }
        let near = nearest(name.name(), tables.iter().map(TableName::name));
        let near = tables.iter().find(|table| Some(table.name()) == near);
        let hint = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
        Err(Error::not_found(format!("there is no table {name}{hint}")))
    }
}

/// As in DuckDB, an exact name wins, and otherwise ASCII case is ignored.
fn resolve<'a>(name: &TableName, tables: &'a [TableName]) -> Result<Option<&'a TableName>> {
    for same in [str::eq, str::eq_ignore_ascii_case] {
        let in_namespace = |table: &TableName| {
            name.namespace().is_empty() || same(&name.namespace().join("."), &table.namespace().join("."))
        };
        let alike: Vec<&TableName> =
            tables.iter().filter(|table| same(table.name(), name.name()) && in_namespace(table)).collect();
        match alike.as_slice() {
            [] => {}
            [only] => return Ok(Some(only)),
            [one, other, ..] => {
                return Err(Error::invalid(format!("{name} could be {one} or {other}; give its full name")));
            }
        }
    }
    Ok(None)
}

#[async_trait]
impl MetadataReader for IcebergCatalog {
    async fn tables(&self) -> Result<Vec<TableName>> {
        let mut tables = self.registry.tables().await?;
        tables.sort_by(|left, right| (left.namespace(), left.name()).cmp(&(right.namespace(), right.name())));
        Ok(tables)
    }

    async fn load(&self, request: LoadRequest<'_>) -> Result<TableState> {
        let (name, metadata) = self.find(request.table).await?;
        self.registry.check_usable(&name, &metadata)?;
        let schema_id = match request.snapshot {
            None => None,
            Some(id) => {
                let missing =
                    || Error::not_found(format!("{name} has no snapshot {id}: it never had, or it has expired"));
                metadata.snapshot(id.get()).ok_or_else(missing)?.schema_id
            }
        };
        let schema = Arc::clone(metadata.schema(schema_id.unwrap_or(metadata.schema_id))?);
        let selection = request.filter.select(&schema)?;
        let mut state = load::outline(name, &metadata, schema, selection)?;
        state.snapshot = request.snapshot.or(state.snapshot);
        load::fill(&self.storage, metadata, state, &Fetched::new()).await
    }

    async fn history(&self, table: &TableName) -> Result<Vec<HistoryEntry>> {
        Ok(history::entries(&self.find(table).await?.1))
    }

    async fn snapshot_at(&self, table: &TableName, time: DateTime<Utc>) -> Result<SnapshotId> {
        self.find(table).await?.1.snapshot_at(time)
    }

    async fn confirm_branch(&self, table: &TableName) -> Result<()> {
        let Some(branch) = &self.branch else { return Ok(()) };
        let (name, metadata) = self.find(table).await?;
        if metadata.branch_head().is_some() {
            return Ok(());
        }
        let others = metadata.branches().join(", ");
        Err(Error::not_found(format!(
            "{name} has no branch '{branch}', which only a change that commits would start; it has {}",
            if others.is_empty() { "none" } else { &others }
        )))
    }

    async fn settings(&self, table: &TableState) -> Result<TableSettings> {
        Ok(notes::<TableNotes>(&table.payload)?.metadata.settings())
    }

    async fn find_commit(&self, table: &TableState, keys: &[OnceKey]) -> Result<Option<HistoryEntry>> {
        if keys.is_empty() {
            return Ok(None);
        }
        let loaded = &notes::<TableNotes>(&table.payload)?.metadata;
        let now = self.registry.load(&table.name, Some(loaded)).await?;
        Ok(now.filter(|now| now.id() == table.id).and_then(|now| history::find(&now, keys)))
    }

    async fn footprint(&self, table: &TableState, snapshot: SnapshotId) -> Result<Footprint> {
        history::footprint(&self.storage, table, snapshot).await
    }

    async fn file_entries(&self, table: &TableState, _scope: FileScope) -> Result<Vec<FileEntry>> {
        load::file_entries(table)
    }

    async fn inventory(&self, table: &TableState) -> Result<Inventory> {
        let (_, metadata) = self.find(&table.name).await?;
        inventory::take(&self.storage, metadata).await
    }

    async fn confirm_partition_zone(&self, _table: &TableState, _zone: Zone) -> Result<()> {
        // Iceberg's time transforms are defined in UTC, whatever the session's zone.
        Ok(())
    }
}

#[async_trait]
impl MetadataWriter for IcebergCatalog {
    async fn create_table(&self, table: &NewTable) -> Result<bool> {
        let mut name = table.name.clone();
        match self.find(&name).await {
            Ok(_) => return Ok(false),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        if name.namespace().is_empty() {
            name = TableName::new([DEFAULT_NAMESPACE], name.name());
        }
        self.registry.create(&name, &Draft::new(table, &self.options)?, table.data_path.as_deref()).await
    }

    async fn drop_empty_table(&self, table: &TableState) -> Result<bool> {
        match self.registry.load(&table.name, None).await? {
            Some(head) if head.id() == table.id && head.snapshots().next().is_none() => {
                self.registry.drop_table(&table.name, &head).await
            }
            _ => Ok(false),
        }
    }

    fn maintenance(&self) -> Result<&dyn Maintenance> {
        Ok(self.on_every_branch("expiry and cleanup cover")?)
    }

    fn erasure(&self) -> Result<&dyn Erasure> {
        Ok(self.on_every_branch("an erasure covers")?)
    }

    async fn begin(&self, expects: &Expectations) -> Result<Begun> {
        commit::begin(Arc::clone(&self.registry), self.storage.clone(), Box::new(self.clone()), expects).await
    }
}
