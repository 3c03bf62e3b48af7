//! MySQL as a catalog database.
//!
//! ```
//! let connector = lakecull_catalog_mysql::connector("mysql://ana:secret@db/lake")?;
//! assert_eq!(connector.address(), "mysql://ana@db/lake");
//! # Ok::<(), lakecull_core::Error>(())
//! ```

mod connection;
mod option_file;
mod options;
mod tls;

use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use lakecull_core::Result;
use lakecull_sql::{Connection, Connector, Dialect, ErrorClass, IfMissing, Settings, Sources, SqlError};

use crate::connection::MySqlConnection;
use crate::options::Options;

/// A connector for `mysql:key=value …` or `mysql://…`. It opens nothing yet.
///
/// What the address leaves out comes from the `MYSQL_*` environment variables, as with DuckDB. A password can also
/// come from the `[client]` group of `~/.my.cnf`.
pub fn connector(address: &str) -> Result<Arc<dyn Connector>> {
    let settings = Settings::parse(address)?;
    let address = settings.public().to_owned();
    let options = options::resolve(Sources::new(settings))?;
    Ok(Arc::new(MySqlConnector { address, options }))
}

struct MySqlConnector {
    address: String,
    options: Options,
}

#[async_trait]
impl Connector for MySqlConnector {
    fn dialect(&self) -> Dialect {
        Dialect::MySql
    }

    fn address(&self) -> &str {
        &self.address
    }

    async fn connect(&self, _: IfMissing) -> Result<Box<dyn Connection>, SqlError> {
        let Options { driver, password, trust, timeout } = &self.options;
        let error = match tokio::time::timeout(*timeout, tls::connect(driver, password, trust)).await {
            Ok(Ok(connection)) => return Ok(Box::new(MySqlConnection(connection))),
            // A certificate or a file that was turned down will be turned down again.
            Ok(Err(sqlx::Error::Io(error)))
                if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput) =>
            {
                SqlError::new(ErrorClass::Other, error.to_string())
            }
            Ok(Err(error)) => connection::classify(&error),
            Err(_) => SqlError::new(ErrorClass::Lost, format!("no answer within {} s", timeout.as_secs())),
        };
        Err(SqlError::new(error.class(), format!("cannot connect to {}: {error}", self.address)))
    }
}

/// Leaves out the options, which hold the password.
impl fmt::Debug for MySqlConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MySqlConnector").field(&self.address).finish()
    }
}
