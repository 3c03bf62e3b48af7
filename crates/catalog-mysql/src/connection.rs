use async_trait::async_trait;
use futures::TryStreamExt;
use lakecull_sql::{Cell, Connection, ErrorClass, RowSink, SqlError};
use sqlx::mysql::{MySqlDatabaseError, MySqlRow};
use sqlx::{AssertSqlSafe, Either, Executor, Row};

pub(crate) struct MySqlConnection(pub(crate) sqlx::MySqlConnection);

#[async_trait]
impl Connection for MySqlConnection {
    async fn run(&mut self, script: &[String], sink: &mut RowSink<'_>) -> Result<Vec<u64>, SqlError> {
        let mut affected = Vec::with_capacity(script.len());
        let mut results = self.0.fetch_many(sqlx::raw_sql(AssertSqlSafe(script.join(";\n"))));
        while let Some(result) = results.try_next().await.map_err(|error| classify(&error))? {
            match result {
                Either::Left(done) => affected.push(done.rows_affected()),
                Either::Right(row) => sink(affected.len(), &cells(&row).map_err(|error| classify(&error))?),
            }
        }
        Ok(affected)
    }

    async fn close(self: Box<Self>) {
        let _ = sqlx::Connection::close(self.0).await;
    }
}

fn cells(row: &MySqlRow) -> Result<Vec<Cell<'_>>, sqlx::Error> {
    let cell = |column| Ok(row.try_get_unchecked::<Option<&[u8]>, _>(column)?.map_or(Cell::Null, Cell::Bytes));
    (0..row.len()).map(cell).collect()
}

pub(crate) fn classify(error: &sqlx::Error) -> SqlError {
    let Some(refusal) = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>())
    else {
        return match error {
            sqlx::Error::Tls(_) | sqlx::Error::Configuration(_) => SqlError::new(ErrorClass::Other, error.to_string()),
            _ => SqlError::new(ErrorClass::Lost, format!("the connection to MySQL failed: {error}")),
        };
    };
    let class = match refusal.number() {
        1046 => return SqlError::new(ErrorClass::Other, "the catalog's address must name a database, as in db=lake"),
        // Too many connections, lock timeout, deadlock, a table made since the transaction began.
        1040 | 1205 | 1213 | 1412 => ErrorClass::Busy,
        // A taken table or key.
        1050 | 1062 => ErrorClass::Duplicate,
        // No such database, column or table.
        1049 | 1054 | 1146 => ErrorClass::Missing,
        // The server is ending the session.
        1053 | 1152..=1161 | 1317 | 1927 | 4031 => ErrorClass::Lost,
        _ => ErrorClass::Other,
    };
    SqlError::new(class, format!("MySQL: {}", refusal.message()))
}
