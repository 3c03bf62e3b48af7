use std::sync::Arc;

use lakecull_core::{Catalog, Result, TableName};
use lakecull_exec::ops::Engine;
use lakecull_storage::Storage;

use crate::{Change, Input, IntoTableName, LakeBuilder, Table, TableDefinition};

/// A DuckLake or an Iceberg catalog. Cloning is cheap, and clones share their connections.
#[derive(Clone, Debug)]
pub struct Lake {
    pub(crate) engine: Engine,
    pub(crate) address: Option<String>,
    pub(crate) data_path: Option<String>,
}

impl Lake {
    /// Opens an existing lake.
    ///
    /// The address is what DuckDB's `ATTACH` takes (`ducklake:sqlite:meta.sqlite`,
    /// `ducklake:postgres:dbname=lake host=db`, `ducklake:mysql:db=lake host=db`), a database URL (`postgres://…`), or
    /// an Iceberg catalog (`iceberg:sqlite:catalog.db`, `iceberg:postgres://…`, `iceberg:https://…`). A DuckLake
    /// that does not exist is [`NotFound`](crate::ErrorKind::NotFound); only [`LakeBuilder::create`] makes one.
    ///
    /// ```
    /// # async fn example() -> lakecull::Result<()> {
    /// let lake = lakecull::Lake::open("ducklake:sqlite:lake.sqlite").await?;
    /// for name in lake.tables().await? {
    ///     println!("{name}: {} rows", lake.table(name.clone())?.scan().count().await?);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn open(address: impl Into<String>) -> Result<Self> {
        Self::builder(address).open().await
    }

    /// Like [`open`](Self::open), with options.
    pub fn builder(address: impl Into<String>) -> LakeBuilder {
        LakeBuilder::new(address.into())
    }

    /// Like [`builder`](Self::builder), for the catalog that pyiceberg's `load_catalog(name)` would open.
    ///
    /// It reads `.pyiceberg.yaml` in `PYICEBERG_HOME`, the home folder or the working folder, and the
    /// `PYICEBERG_CATALOG__` variables. An unknown name is [`NotFound`](crate::ErrorKind::NotFound).
    ///
    /// ```
    /// # async fn example() -> lakecull::Result<()> {
    /// let audit = lakecull::Lake::from_pyiceberg("prod")?.branch("audit").open().await?;
    /// # Ok(()) }
    /// ```
    pub fn from_pyiceberg(name: &str) -> Result<LakeBuilder> {
        LakeBuilder::from_pyiceberg(name)
    }

    /// A lake on a catalog of your own. This is for backend authors, who implement the traits of `lakecull-core`;
    /// like those, it may change in any release.
    #[doc(hidden)]
    pub fn from_parts(catalog: Arc<dyn Catalog>, storage: Storage) -> Self {
        Self { engine: Engine::new(catalog, storage), address: None, data_path: None }
    }

    /// The address that the lake was opened with, less any password; none for a catalog of a backend author's own.
    pub fn address(&self) -> Option<&str> {
        self.address.as_deref()
    }

    /// The full names of the lake's tables. [`table_sizes`](Self::table_sizes) also counts their rows and files.
    pub async fn tables(&self) -> Result<Vec<TableName>> {
        self.engine.catalog().tables().await
    }

    /// The table called `name` or `schema.name`. It is looked up each time that it is used, not here.
    pub fn table(&self, name: impl IntoTableName) -> Result<Table> {
        Ok(Table { engine: self.engine.clone(), name: name.to_table_name()? })
    }

    /// Commits a new, empty table, and its schema or namespace if that is missing.
    ///
    /// A table of that name that exists already is returned as it is, whatever its columns.
    ///
    /// ```
    /// # async fn example(lake: lakecull::Lake) -> lakecull::Result<()> {
    /// use lakecull::arrow::datatypes::{DataType, Field, Schema};
    ///
    /// let columns = Schema::new(vec![Field::new("day", DataType::Date32, false), Field::new("kind", DataType::Utf8, true)]);
    /// let events = lake.create_table("events", lakecull::TableDefinition::new(&columns)?.partition_by("day")?).await?;
    /// # Ok(()) }
    /// ```
    pub async fn create_table(&self, name: impl IntoTableName, definition: TableDefinition) -> Result<Table> {
        let table = self.table(name)?;
        self.engine.catalog().create_table(&definition.named(table.name.clone(), self.data_path.clone())).await?;
        Ok(table)
    }

    /// Adds rows to a table that is created first if it is missing.
    ///
    /// If the rows then fail, the new table is dropped again, so that a corrected input can define it anew. A table that
    /// exists already keeps its own columns and partitioning, and this is a plain [`append`](Table::append).
    ///
    /// ```
    /// # async fn example(lake: lakecull::Lake) -> lakecull::Result<()> {
    /// use lakecull::{Input, ReadOptions, TableDefinition};
    ///
    /// let mut rows = Input::files(["events.csv"], ReadOptions::default());
    /// let definition = TableDefinition::infer(&mut rows).await?.partition_by("day")?;
    /// lake.create_and_append("events", definition, rows).await?;
    /// # Ok(()) }
    /// ```
    pub fn create_and_append(&self, name: impl IntoTableName, definition: TableDefinition, rows: Input) -> Change {
        let engine = self.engine.clone();
        let table = name.to_table_name().map(|name| definition.named(name, self.data_path.clone()));
        Change::new(move |options| async move {
            engine.create_and_append(&table?, Box::new(rows.or_storage(engine.storage())), options).await
        })
    }
}
