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
mod tls;

use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use lakecull_core::Result;
use lakecull_sql::{Connection, Connector, Dialect, ErrorClass, IfMissing, Settings, Sources, SqlError};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor};

use crate::connection::PostgresConnection;
use crate::options::Options;

/// A connector for `postgres:key=value …` or `postgres://…`. It opens nothing yet.
///
/// What the address leaves out comes from the `PG*` environment variables and the password file, as with libpq.
pub fn connector(address: &str) -> Result<Arc<dyn Connector>> {
    let settings = Settings::parse(address)?;
    let address = settings.public().to_owned();
    Ok(Arc::new(PostgresConnector { address, options: options::resolve(Sources::new(settings))? }))
}

struct PostgresConnector {
    address: String,
    options: Options,
}

impl PostgresConnector {
    async fn open(&self) -> Result<PostgresConnection, sqlx::Error> {
        let Options { driver, hostaddr, trust, target, .. } = &self.options;
        let mut connection = match trust {
            Some(trust) => tls::connect(driver, *hostaddr, trust).await?,
            None => driver.connect().await?,
        };
        if let Some(target) = target {
            let probe = sqlx::raw_sql(AssertSqlSafe(format!("SELECT 1 WHERE {target}")));
            if connection.fetch_all(probe).await?.is_empty() {
                return Err(sqlx::Error::Configuration("the server is not what target_session_attrs asks for".into()));
            }
        }
        Ok(PostgresConnection(connection))
    }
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
        let timeout = self.options.timeout;
        let error = match tokio::time::timeout(timeout, self.open()).await {
            Ok(Ok(connection)) => return Ok(Box::new(connection)),
            // A certificate that was turned down will be turned down again.
            Ok(Err(sqlx::Error::Io(error))) if error.kind() == io::ErrorKind::InvalidData => {
                SqlError::new(ErrorClass::Other, error.to_string())
            }
            Ok(Err(error)) => connection::classify(&error),
            Err(_) => SqlError::new(ErrorClass::Lost, format!("no answer within {} s", timeout.as_secs())),
        };
        Err(SqlError::new(error.class(), format!("cannot connect to {}: {error}", self.address)))
    }
}

/// Leaves out the options, which hold the password.
impl fmt::Debug for PostgresConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresConnector").field(&self.address).finish()
    }
}
