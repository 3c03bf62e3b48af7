use std::path::{Path, PathBuf};

use lakecull::arrow::array::RecordBatch;
use lakecull::arrow::util::display::{ArrayFormatter, FormatOptions};
use lakecull::datafusion::error::{DataFusionError, Result};
use lakecull::datafusion::prelude::{SessionConfig, SessionContext};
use lakecull::{Error, ErrorKind, Input, Lake, Report, SqlOutcome, TableDefinition};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Format {
    DuckLake,
    Iceberg,
}

/// A lake in a folder of its own, registered as the default catalog of a context.
pub(crate) struct Fixture {
    pub(crate) lake: Lake,
    pub(crate) context: SessionContext,
    folder: TempDir,
}

pub(crate) fn config() -> SessionConfig {
    SessionConfig::new().with_default_catalog_and_schema("lake", "main").with_target_partitions(2)
}

impl Fixture {
    pub(crate) async fn new(format: Format) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let prefix = match format {
            Format::DuckLake => "ducklake",
            Format::Iceberg => "iceberg",
        };
        let address = format!("{prefix}:sqlite:{}", folder.path().join("lake.sqlite").display());
        let lake = Lake::builder(address).create(true).open().await.unwrap();
        let fixture = Self { lake, context: SessionContext::new_with_config(config()), folder };
        fixture.create("seed", "SELECT 1 AS n", "").await;
        fixture.lake.register(&fixture.context, "lake").await.unwrap();
        fixture
    }

    /// Table `t` has the ids below 300, in three files of a hundred, and `k` is the id's last digit.
    pub(crate) async fn with_table(format: Format) -> Self {
        let fixture = Self::new(format).await;
        fixture.create("t", "SELECT value AS id, value / 100 AS part, value % 10 AS k FROM range(300)", "part").await;
        fixture
    }

    /// Makes a table of a query's rows.
    pub(crate) async fn create(&self, name: &str, query: &str, partition_by: &str) {
        let rows = SessionContext::new_with_config(config()).sql(query).await.unwrap().collect().await.unwrap();
        let columns = rows[0]
            .schema()
            .fields()
            .iter()
            .map(|field| field.as_ref().clone().with_nullable(true))
            .collect::<Vec<_>>();
        let mut definition = TableDefinition::new(&lakecull::arrow::datatypes::Schema::new(columns)).unwrap();
        if !partition_by.is_empty() {
            definition = definition.partition_by(partition_by).unwrap();
        }
        let table = self.lake.create_table(format!("main.{name}"), definition).await.unwrap();
        table.append(Input::batches(rows)).await.unwrap();
    }

    pub(crate) async fn count(&self, condition: &str) -> u64 {
        self.lake.table("t").unwrap().scan().filter(condition).count().await.unwrap()
    }

    pub(crate) async fn snapshots(&self) -> usize {
        self.lake.table("t").unwrap().history().await.unwrap().len()
    }

    pub(crate) fn files(&self) -> Vec<PathBuf> {
        fn below(folder: &Path) -> Vec<PathBuf> {
            let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            entries.flat_map(|path| if path.is_dir() { below(&path) } else { vec![path] }).collect()
        }
        let mut files = below(&self.folder.path().join("lake.sqlite.files"));
        files.sort();
        files
    }
}

pub(crate) fn text(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let rows = |batch: &RecordBatch| {
        let columns: Vec<_> =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
        (0..batch.num_rows())
            .map(|row| columns.iter().map(|column| column.value(row).to_string()).collect())
            .collect::<Vec<_>>()
    };
    batches.iter().flat_map(rows).collect()
}

pub(crate) async fn query(context: &SessionContext, sql: &str) -> Result<Vec<Vec<String>>> {
    Ok(text(&context.sql(sql).await?.collect().await?))
}

pub(crate) fn kind(error: &DataFusionError) -> ErrorKind {
    match error.find_root() {
        DataFusionError::External(ours) => ours.downcast_ref::<Error>().unwrap().kind(),
        other => panic!("not one of lakecull's errors: {other}"),
    }
}

pub(crate) fn report(outcome: lakecull::Result<SqlOutcome>) -> Report {
    match outcome.unwrap() {
        SqlOutcome::Changed { report, .. } => report,
        other => panic!("not a change: {other:?}"),
    }
}
