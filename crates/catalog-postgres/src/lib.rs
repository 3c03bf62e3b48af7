//! PostgreSQL as a catalog database.
//!
//! ```
//! let connector = lakecull_catalog_postgres::connector("postgres:dbname=lake host=db password=secret")?;
//! assert_eq!(connector.address(), "postgres:dbname=lake host=db");
//! # Ok::<(), lakecull_core::Error>(())
//! ```

mod connection;
mod options;
mod passfile;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lakecull_core::Result;
use lakecull_sql::{Connection, Connector, Dialect, ErrorClass, IfMissing, Settings, SqlError};
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;

use crate::connection::PostgresConnection;

/// A connector for `postgres:key=value …` or `postgres://…`. It opens nothing yet.
///
/// What the address leaves out comes from the `PG*` environment variables and the password file, as with libpq.
pub fn connector(address: &str) -> Result<Arc<dyn Connector>> {
    let settings = Settings::parse(address)?;
    let address = settings.public().to_owned();
    let (options, timeout) = options::resolve(settings, &|name| std::env::var(name).ok())?;
    Ok(Arc::new(PostgresConnector { address, options, timeout }))
}

struct PostgresConnector {
    address: String,
    options: PgConnectOptions,
    timeout: Duration,
}

#[async_trait]
impl Connector for PostgresConnector {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn address(&self) -> &str {
        &self.address
    }

    async fn connect(&self, _: IfMissing) -> Result<Box<dyn Connection>, SqlError> {
        let error = match tokio::time::timeout(self.timeout, self.options.connect()).await {
            Ok(Ok(connection)) => return Ok(Box::new(PostgresConnection(connection))),
            Ok(Err(error)) => connection::classify(&error),
            Err(_) => SqlError::new(ErrorClass::Lost, format!("no answer within {} s", self.timeout.as_secs())),
        };
        Err(SqlError::new(error.class(), format!("cannot connect to {}: {error}", self.address)))
    }
}

/// The driver's options would print the password.
impl fmt::Debug for PostgresConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresConnector").field(&self.address).finish()
    }
}
