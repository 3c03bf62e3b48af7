use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull_sql::{Cell, Connection, ErrorClass, RowSink, SqlError};
use sqlx::postgres::{PgConnection, PgRow};
use sqlx::{AssertSqlSafe, Column, Either, Executor, Row};

const BOOL_OID: u32 = 16;
const BYTEA_OID: u32 = 17;

pub(crate) struct PostgresConnection(pub(crate) PgConnection);

#[async_trait]
impl Connection for PostgresConnection {
    async fn run(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError> {
        let mut affected = Vec::with_capacity(script.len());
        let mut results = self.0.fetch_many(sqlx::raw_sql(AssertSqlSafe(script.join(";\n"))));
        while let Some(result) = results.try_next().await.map_err(|error| classify(&error))? {
            match result {
                Either::Left(done) => affected.push(done.rows_affected()),
                Either::Right(row) => hand_over(&row, affected.len(), sink).map_err(|error| classify(&error))?,
            }
        }
        Ok(affected)
    }

    async fn close(self: Box<Self>) {
        let _ = sqlx::Connection::close(self.0).await;
    }
}

fn hand_over(row: &PgRow, statement: usize, sink: &mut RowSink<'_>) -> Result<(), sqlx::Error> {
    let oid = |column: usize| row.column(column).type_info().oid().map(|oid| oid.0);
    // The text protocol sends these in hex.
    let blobs = (0..row.len()).filter(|column| oid(*column) == Some(BYTEA_OID));
    let blobs: Vec<Option<Vec<u8>>> = blobs.map(|column| row.try_get_unchecked(column)).collect::<Result<_, _>>()?;
    let mut blobs = blobs.iter();
    let mut cells = Vec::with_capacity(row.len());
    for column in 0..row.len() {
        let text = row.try_get_raw(column)?.as_bytes().ok();
        cells.push(match oid(column) {
            Some(BYTEA_OID) => blobs.next().and_then(Option::as_deref).map_or(Cell::Null, Cell::Bytes),
            Some(BOOL_OID) => text.map_or(Cell::Null, |text| Cell::Integer((text == b"t").into())),
            _ => text.map_or(Cell::Null, Cell::Bytes),
        });
    }
    sink(statement, &cells);
    Ok(())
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
