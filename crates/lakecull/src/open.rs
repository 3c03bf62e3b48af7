//! From the text that names a lake to its catalog.

use std::fmt;
use std::sync::Arc;

use lakecull_core::{Catalog, Error, Result};
use lakecull_ducklake::DuckLake;
use lakecull_exec::ops::Engine;
use lakecull_sql::{Connector, Dialect};
use lakecull_storage::Storage;
use object_store::ObjectStore;

use crate::Lake;

/// Options for opening a [`Lake`].
#[derive(Clone)]
#[must_use]
pub struct LakeBuilder {
    address: String,
    create: bool,
    data_path: Option<String>,
    override_data_path: Option<String>,
    metadata_schema: Option<String>,
    branch: Option<String>,
    catalog_options: Vec<(String, String)>,
    /// A catalog of pyiceberg's configuration. The `LAKECULL_ICEBERG_*` variables may hold another one's secrets.
    #[cfg_attr(not(feature = "iceberg"), allow(dead_code))]
    is_named: bool,
    stores: Vec<(String, Arc<dyn ObjectStore>)>,
    storage_options: Vec<(String, Vec<(String, String)>)>,
}

impl LakeBuilder {
    pub(crate) fn new(address: String) -> Self {
        Self {
            address,
            create: false,
            data_path: None,
            override_data_path: None,
            metadata_schema: None,
            branch: None,
            catalog_options: Vec::new(),
            is_named: false,
            stores: Vec::new(),
            storage_options: Vec::new(),
        }
    }

    #[cfg(feature = "iceberg")]
    pub(crate) fn from_pyiceberg(name: &str) -> Result<Self> {
        let catalog = lakecull_catalog_iceberg::NamedCatalog::load(name)?;
        Ok(Self {
            catalog_options: catalog.options,
            is_named: true,
            ..Self::new(format!("iceberg:{}", catalog.address))
        })
    }

    #[cfg(not(feature = "iceberg"))]
    pub(crate) fn from_pyiceberg(_name: &str) -> Result<Self> {
        Err(feature_is_off("iceberg"))
    }

    /// Creates the lake if it does not exist. Nothing else ever does. A server's database must exist already.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// With [`create`](Self::create), the folder or URL for the files of a new DuckLake, or of new Iceberg tables.
    /// A DuckLake records a local path as an absolute one, so that it works from any working folder.
    pub fn data_path(self, path: impl Into<String>) -> Self {
        Self { data_path: Some(path.into()), ..self }
    }

    /// Looks for an existing DuckLake's files here instead of under its recorded data path, like DuckDB's
    /// `OVERRIDE_DATA_PATH`. New files go here too, so a change first confirms that the table's files are here.
    pub fn override_data_path(self, path: impl Into<String>) -> Self {
        Self { override_data_path: Some(path.into()), ..self }
    }

    /// The schema, or MySQL database, that holds a DuckLake's catalog, like DuckDB's `METADATA_SCHEMA`.
    pub fn metadata_schema(self, schema: impl Into<String>) -> Self {
        Self { metadata_schema: Some(schema.into()), ..self }
    }

    /// Sets an option of an Iceberg catalog: `catalog`, `format-version`, `property.KEY`, or one that Java and pyiceberg
    /// have, such as `warehouse`, `token`, `credential`, `header.NAME`, `rest.signing-name` or `s3.endpoint`. It
    /// overrides the matching `LAKECULL_ICEBERG_*` environment variable. [`Lake::from_pyiceberg`] reads none of those.
    pub fn catalog_option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.catalog_options.push((name.into(), value.into()));
        self
    }

    /// Reads and changes this branch of Iceberg tables instead of `main`, so that a change can be audited before it is
    /// published.
    ///
    /// A table's first commit on the branch starts it at the head of `main`. Until then a [scan](crate::Table::scan) is
    /// [`NotFound`](crate::ErrorKind::NotFound), while a change or a subquery reads `main`. Expiry, cleanup and erasure
    /// cover every branch, and refuse this.
    pub fn branch(self, name: impl Into<String>) -> Self {
        Self { branch: Some(name.into()), ..self }
    }

    /// Serves every location that starts with `prefix`, such as `s3://bucket/`, from this store instead of one
    /// configured from the environment. The store is given all of the path that follows the bucket.
    pub fn object_store(mut self, prefix: impl Into<String>, store: Arc<dyn ObjectStore>) -> Self {
        self.stores.push((prefix.into(), store));
        self
    }

    /// Configures the storage under `prefix`, such as `s3://` or `s3://bucket/`, with `object_store`'s keys, such as
    /// `aws_region`. They override the environment's.
    pub fn storage_options(
        mut self,
        prefix: impl Into<String>,
        options: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let options = options.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.storage_options.push((prefix.into(), options.collect()));
        self
    }

    /// Makes an input read its URLs through the stores that are set here. An open lake does that by itself, so only
    /// [`TableDefinition::infer`](crate::TableDefinition::infer) needs it.
    pub fn serve_input(&self, input: crate::Input) -> Result<crate::Input> {
        Ok(input.or_storage(&self.storage()?))
    }

    /// Connects to the catalog.
    pub async fn open(self) -> Result<Lake> {
        if self.data_path.is_some() && !self.create {
            return Err(Error::invalid(
                "`LakeBuilder::data_path` needs `LakeBuilder::create`; for an existing lake whose files have moved, use \
                 `LakeBuilder::override_data_path`",
            ));
        }
        if self.override_data_path.is_some() && self.create {
            return Err(Error::invalid(
                "`LakeBuilder::override_data_path` is for an existing lake; with `LakeBuilder::create`, use \
                 `LakeBuilder::data_path`",
            ));
        }
        if self.branch.as_ref().is_some_and(|name| name.trim().is_empty()) {
            return Err(Error::invalid("`LakeBuilder::branch` is empty; give a branch's name, or none for main"));
        }
        let storage = self.storage()?;
        let (catalog, address) = match after_prefix(&self.address, "iceberg:") {
            Some(catalog) => self.iceberg(catalog, &storage)?,
            None => self.ducklake(after_prefix(&self.address, "ducklake:").unwrap_or(&self.address)).await?,
        };
        Ok(Lake { engine: Engine::new(catalog, storage), address: Some(address), data_path: self.data_path })
    }

    fn storage(&self) -> Result<Storage> {
        let storage = Storage::default();
        for (prefix, options) in &self.storage_options {
            storage.configure(prefix, options)?;
        }
        for (prefix, store) in &self.stores {
            storage.register(prefix, Arc::clone(store));
        }
        Ok(storage)
    }

    async fn ducklake(&self, catalog: &str) -> Result<(Arc<dyn Catalog>, String)> {
        if self.branch.is_some() {
            return Err(Error::unsupported(
                "`LakeBuilder::branch` is for Iceberg, and a DuckLake has no branches; look first with `Change::dry_run`",
            ));
        }
        if let Some((name, _)) = self.catalog_options.first() {
            return Err(Error::invalid(format!("the catalog option '{name}' is for Iceberg, and this is a DuckLake")));
        }
        let connector = connector(Dialect::of_ducklake(catalog), catalog)?;
        let address = format!("ducklake:{}", connector.address());
        let options = lakecull_ducklake::Options {
            data_path: self.data_path.clone().or_else(|| self.override_data_path.clone()),
            metadata_schema: self.metadata_schema.clone(),
            ..Default::default()
        };
        let lake = match self.create {
            true => DuckLake::create(connector, options).await?,
            false => DuckLake::open(connector, options).await?,
        };
        Ok((Arc::new(lake), address))
    }

    #[cfg(feature = "iceberg")]
    fn iceberg(&self, catalog: &str, storage: &Storage) -> Result<(Arc<dyn Catalog>, String)> {
        use lakecull_catalog_iceberg::{IcebergCatalog, Options, is_rest_address};
        use lakecull_sql::{IfMissing, Pool};

        if self.metadata_schema.is_some() {
            return Err(Error::invalid("a metadata schema is for DuckLake, and this is an Iceberg catalog"));
        }
        if self.override_data_path.is_some() {
            return Err(Error::invalid(
                "an Iceberg table records the full path of each file, so none can be overridden",
            ));
        }
        let on_branch = |catalog| Arc::new(self.branch.as_deref().into_iter().fold(catalog, IcebergCatalog::on_branch));
        let mut options = if self.is_named { Options::default() } else { Options::from_env()? };
        for (name, value) in &self.catalog_options {
            options.set(name, value)?;
        }
        options.configure(storage)?;
        if is_rest_address(catalog) {
            let rest = IcebergCatalog::rest(catalog, storage.clone(), options)?;
            return Ok((on_branch(rest), format!("iceberg:{}", without_userinfo(catalog))));
        }
        let catalog = &lakecull_catalog_iceberg::database_address(catalog)?;
        if let (None, Some(file)) = (&options.warehouse, Dialect::file_of(catalog)) {
            let folder = std::path::absolute(format!("{file}.files"))
                .map_err(|error| Error::invalid(format!("the path '{file}' cannot be resolved: {error}")))?;
            options.warehouse = Some(folder.to_string_lossy().into_owned());
        }
        let connector = match Dialect::of(catalog) {
            Dialect::DuckDb => return Err(Error::invalid("a DuckDB file can hold a DuckLake, but no Iceberg catalog")),
            dialect => connector(dialect, catalog)?,
        };
        let address = format!("iceberg:{}", connector.address());
        let pool = Pool::new(connector, if self.create { IfMissing::Create } else { IfMissing::Fail })?;
        Ok((on_branch(IcebergCatalog::sql(pool, storage.clone(), options)), address))
    }

    #[cfg(not(feature = "iceberg"))]
    fn iceberg(&self, _catalog: &str, _storage: &Storage) -> Result<(Arc<dyn Catalog>, String)> {
        Err(feature_is_off("iceberg"))
    }
}

/// Shows no address and no option, since either can hold a secret.
impl fmt::Debug for LakeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LakeBuilder").field("create", &self.create).finish_non_exhaustive()
    }
}

#[cfg_attr(
    not(any(feature = "duckdb", feature = "sqlite", feature = "postgres", feature = "mysql")),
    allow(unused_variables)
)]
fn connector(dialect: Dialect, catalog: &str) -> Result<Arc<dyn Connector>> {
    match dialect {
        #[cfg(feature = "duckdb")]
        Dialect::DuckDb => lakecull_catalog_duckdb::connector(catalog),
        #[cfg(not(feature = "duckdb"))]
        Dialect::DuckDb => Err(feature_is_off("duckdb")),
        #[cfg(feature = "sqlite")]
        Dialect::Sqlite => lakecull_catalog_sqlite::connector(catalog),
        #[cfg(not(feature = "sqlite"))]
        Dialect::Sqlite => Err(feature_is_off("sqlite")),
        #[cfg(feature = "postgres")]
        Dialect::Postgres => lakecull_catalog_postgres::connector(catalog),
        #[cfg(not(feature = "postgres"))]
        Dialect::Postgres => Err(feature_is_off("postgres")),
        #[cfg(feature = "mysql")]
        Dialect::MySql => lakecull_catalog_mysql::connector(catalog),
        #[cfg(not(feature = "mysql"))]
        Dialect::MySql => Err(feature_is_off("mysql")),
    }
}

#[cfg(not(all(feature = "duckdb", feature = "sqlite", feature = "postgres", feature = "mysql", feature = "iceberg")))]
fn feature_is_off(feature: &str) -> Error {
    Error::unsupported(format!("this catalog needs the `{feature}` feature, which this build of lakecull lacks"))
}

fn after_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

#[cfg(feature = "iceberg")]
fn without_userinfo(url: &str) -> String {
    match (url.split_once("://"), url.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, host))) => format!("{scheme}://{host}"),
        _ => url.to_owned(),
    }
}
