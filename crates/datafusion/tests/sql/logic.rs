//! The statements of `slt/`, through `Lake::sql`, on both formats.

use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull::{Error, Lake, SqlOutcome};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::fixture::{Fixture, Format, text};

struct Database(Lake);

#[async_trait]
impl AsyncDB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let rows = match self.0.sql(sql).await? {
            SqlOutcome::Changed { report, .. } => {
                return Ok(DBOutput::StatementComplete(
                    report.rows_deleted + report.rows_inserted + report.rows_updated,
                ));
            }
            SqlOutcome::Rows(rows) => text(&rows.try_collect::<Vec<_>>().await?),
            other => panic!("unexpected: {other:?}"),
        };
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)], rows })
    }

    async fn shutdown(&mut self) {}
}

const PEOPLE: &str = "SELECT * FROM (VALUES (1, 'Ada', 10), (2, 'bob', 20), (3, 'Cy', NULL), (4, NULL, 20), (5, 'eve', 0), \
                      (6, 'Ada', 10)) AS v(id, name, score)";
const NUMBERS: &str = "SELECT column1 AS id, column2::DOUBLE AS d, column2::FLOAT AS f, column3::DECIMAL(6,2) AS fee FROM (VALUES \
                       (1, '0.0', '4.99'), (2, '-0.0', '5.00'), (3, 'NaN', '5.01'), (4, '-NaN', NULL), (5, '0.7', '0'), (6, NULL, '0'))";
const TIMES: &str = "SELECT column1 AS id, arrow_cast(column2, 'Timestamp(µs)') AS ts FROM (VALUES \
                     (1, '2024-01-01T05:00:00'), (2, '2024-01-01T11:00:00'), (3, '9999-12-31T00:00:00'))";

const LARGE: &str = "SELECT value AS id, 9223372036854775807 - value AS a, -9223372036854775807 - value AS b, \
                     2147483647::INT AS i, repeat('9', 38)::DECIMAL(38,0) AS wide FROM range(2)";
const TYPED: &str = "SELECT 0::INT AS i, 0::DECIMAL(6,2) AS fee, 0::FLOAT AS f, 0::DOUBLE AS d, DATE '2024-01-01' AS day, \
                     arrow_cast(0, 'Timestamp(µs)') AS ts, false AS flag, 'a' AS s, named_struct('w', 0) AS box";

async fn run(file: &str) {
    for format in [Format::DuckLake, Format::Iceberg] {
        let fixture = Fixture::new(format).await;
        fixture.create("original", PEOPLE, "").await;
        fixture.create("people", PEOPLE, "score").await;
        fixture.create("numbers", NUMBERS, "").await;
        fixture.create("times", TIMES, "").await;
        if file == "checked.slt" {
            fixture.create("large", LARGE, "").await;
            fixture.create("typed", TYPED, "").await;
        }
        let mut runner = Runner::new(|| std::future::ready(Ok(Database(fixture.lake.clone()))));
        let path = format!("{}/tests/sql/slt/{file}", env!("CARGO_MANIFEST_DIR"));
        if let Err(error) = runner.run_file_async(path).await {
            panic!("on {format:?}: {}", error.display(false));
        }
    }
}

#[tokio::test]
async fn statements() {
    run("statements.slt").await;
}

#[tokio::test]
async fn updates() {
    run("updates.slt").await;
}

#[tokio::test]
async fn subqueries() {
    run("subqueries.slt").await;
}

#[tokio::test]
async fn refusals() {
    run("refusals.slt").await;
}

#[tokio::test]
async fn values() {
    run("values.slt").await;
}

#[tokio::test]
async fn simplifier() {
    run("simplifier.slt").await;
}

#[tokio::test]
async fn checked() {
    run("checked.slt").await;
}
