use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull_sql::{Cell, Connection, ErrorClass, RowSink, SqlError};
use sqlx::postgres::{PgColumn, PgConnection, PgRow};
use sqlx::{AssertSqlSafe, Column, Either, Executor, Row, ValueRef};

const BOOL_OID: u32 = 16;
const BYTEA_OID: u32 = 17;

pub(crate) struct PostgresConnection(pub(crate) PgConnection);

#[async_trait]
impl Connection for PostgresConnection {
    async fn run(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError> {
        let mut affected = Vec::with_capacity(script.len());
        let mut decoder = RowDecoder::default();
        let mut results = self.0.fetch_many(sqlx::raw_sql(AssertSqlSafe(script.join(";\n"))));
        while let Some(result) = results.try_next().await.map_err(|error| classify(&error))? {
            match result {
                Either::Left(done) => affected.push(done.rows_affected()),
                Either::Right(row) => decoder.decode(&row, affected.len(), sink).map_err(|error| classify(&error))?,
            }
        }
        Ok(affected)
    }

    async fn close(self: Box<Self>) {
        let _ = sqlx::Connection::close(self.0).await;
    }
}

/// Knows which columns of a statement are not plain text. They are looked up once, since a load has a row per file.
#[derive(Default)]
struct RowDecoder {
    statement: Option<usize>,
    booleans: Vec<usize>,
    blobs: Vec<usize>,
}

impl RowDecoder {
    fn of(row: &PgRow, statement: usize) -> Self {
        let with_type = |wanted| {
            let has_type = |column: &&PgColumn| column.type_info().oid().is_some_and(|oid| oid.0 == wanted);
            row.columns().iter().filter(has_type).map(Column::ordinal).collect()
        };
        Self { statement: Some(statement), booleans: with_type(BOOL_OID), blobs: with_type(BYTEA_OID) }
    }

    fn decode(&mut self, row: &PgRow, statement: usize, sink: &mut RowSink<'_>) -> Result<(), sqlx::Error> {
        if self.statement != Some(statement) {
            *self = Self::of(row, statement);
        }
        // The text protocol sends these in hex.
        let mut blobs: Vec<Option<Vec<u8>>> = Vec::new();
        for column in &self.blobs {
            blobs.push(row.try_get_unchecked(*column)?);
        }
        let mut cells = Vec::with_capacity(row.len());
        for column in 0..row.len() {
            let value = row.try_get_raw(column)?;
            cells.push(if value.is_null() { Cell::Null } else { value.as_bytes().map_or(Cell::Null, Cell::Bytes) });
        }
        for column in &self.booleans {
            if let Cell::Bytes(text) = cells[*column] {
                cells[*column] = Cell::Integer((text == b"t").into());
            }
        }
        for (column, blob) in self.blobs.iter().zip(&blobs) {
            cells[*column] = blob.as_deref().map_or(Cell::Null, Cell::Bytes);
        }
        sink(statement, &cells);
        Ok(())
    }
}

pub(crate) fn classify(error: &sqlx::Error) -> SqlError {
    let Some(refusal) = error.as_database_error() else {
        return match error {
            sqlx::Error::Tls(_) | sqlx::Error::Configuration(_) => SqlError::new(ErrorClass::Other, error.to_string()),
            _ => SqlError::new(ErrorClass::Lost, format!("the connection to PostgreSQL failed: {error}")),
        };
    };
    let class = match refusal.code().as_deref().unwrap_or_default() {
        // Serialization failure, deadlock, lock timeout, too many connections.
        "40001" | "40P01" | "55P03" | "53300" => ErrorClass::Busy,
        // A taken key, table or schema.
        "23505" | "42P07" | "42P06" => ErrorClass::Duplicate,
        // No such table, column, schema or database.
        "42P01" | "42703" | "3F000" | "3D000" => ErrorClass::Missing,
        // The server is ending the session.
        code if code.starts_with("08") || code.starts_with("57P") || code.starts_with("25P0") => ErrorClass::Lost,
        _ => ErrorClass::Other,
    };
    SqlError::new(class, format!("PostgreSQL: {}", refusal.message()))
}
