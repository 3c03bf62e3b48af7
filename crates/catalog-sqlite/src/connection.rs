use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull_sql::{Cell, Connection, ErrorClass, RowSink, SqlError};
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Either, Executor, Row, TypeInfo, ValueRef};

const BUSY: i32 = 5;
const LOCKED: i32 = 6;
const IO_ERROR: i32 = 10;
const FULL: i32 = 13;
const LOCKING_PROTOCOL: i32 = 15;
const NOT_A_DATABASE: i32 = 26;

/// Opens the file in this process.
pub(crate) async fn open(path: &Path, create: bool) -> Result<Box<dyn Connection>, SqlError> {
    let options = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(create)
        .busy_timeout(Duration::ZERO)
        .row_buffer_size(4096)
        .disable_statement_logging();
    match options.connect().await {
        Ok(inner) => Ok(Box::new(SqliteConnection { inner, path: path.to_owned() })),
        Err(error) => match classify(&error, path) {
            error if error.class() == ErrorClass::Other => Err(crate::cannot_open(path, &error)),
            error => Err(error),
        },
    }
}

struct SqliteConnection {
    inner: sqlx::SqliteConnection,
    path: PathBuf,
}

#[async_trait]
impl Connection for SqliteConnection {
    async fn run(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError> {
        let mut affected = Vec::with_capacity(script.len());
        let mut results = self.inner.fetch_many(sqlx::raw_sql(AssertSqlSafe(script.join(";\n"))));
        while let Some(result) = results.try_next().await.map_err(|error| classify(&error, &self.path))? {
            match result {
                Either::Left(done) => affected.push(done.rows_affected()),
                Either::Right(row) => hand_over(&row, affected.len(), sink)
                    .map_err(|error| SqlError::new(ErrorClass::Other, error.to_string()))?,
            }
        }
        Ok(affected)
    }

    async fn close(self: Box<Self>) {
        let _ = sqlx::Connection::close(self.inner).await;
    }
}

fn hand_over(row: &SqliteRow, statement: usize, sink: &mut RowSink<'_>) -> Result<(), sqlx::error::BoxDynError> {
    let (mut cells, mut floats) = (Vec::with_capacity(row.len()), Vec::new());
    for column in 0..row.len() {
        let value = row.try_get_raw(column)?;
        cells.push(match value.type_info().name() {
            _ if value.is_null() => Cell::Null,
            "INTEGER" => Cell::Integer(row.try_get_unchecked(column)?),
            "REAL" => {
                // SQLite's own text for a float may drop digits.
                floats.push((column, format!("{:?}", row.try_get_unchecked::<f64, _>(column)?)));
                Cell::Null
            }
            _ => Cell::Bytes(row.try_get_unchecked(column)?),
        });
    }
    for (column, text) in &floats {
        cells[*column] = Cell::Bytes(text.as_bytes());
    }
    sink(statement, &cells);
    Ok(())
}

fn classify(error: &sqlx::Error, path: &Path) -> SqlError {
    let Some(error) = error.as_database_error() else {
        return SqlError::new(ErrorClass::Lost, format!("SQLite failed on {}: {error}", path.display()));
    };
    let extended_code: i32 = error.code().and_then(|code| code.parse().ok()).unwrap_or_default();
    let class = match extended_code & 0xff {
        BUSY | LOCKED | LOCKING_PROTOCOL => ErrorClass::Busy,
        NOT_A_DATABASE => return SqlError::new(ErrorClass::Foreign, crate::describe_foreign(path)),
        // A disk can fail on either side of the moment at which a commit takes effect.
        IO_ERROR | FULL => ErrorClass::Lost,
        _ if error.is_unique_violation() => ErrorClass::Duplicate,
        _ if error.message().starts_with("no such ") => ErrorClass::Missing,
        _ => ErrorClass::Other,
    };
    SqlError::new(class, format!("SQLite, on {}: {}", path.display(), error.message()))
}
