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
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use futures::future::BoxFuture;
use lakecull_core::Result;
use lakecull_sql::{Connection, Connector, Dialect, ErrorClass, IfMissing, Settings, Sources, SqlError};
use sqlx::ConnectOptions;

use crate::connection::MySqlConnection;
use crate::options::Options;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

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
        let Options { driver, password, trust } = &self.options;
        let connecting = match trust {
            Some(trust) => Box::pin(tls::connect(driver, password, trust)) as BoxFuture<'_, _>,
            None => Box::pin(driver.connect()),
        };
        let error = match tokio::time::timeout(CONNECT_TIMEOUT, connecting).await {
            Ok(Ok(connection)) => return Ok(Box::new(MySqlConnection(connection))),
            // A certificate that was turned down will be turned down again.
            Ok(Err(sqlx::Error::Io(error))) if error.kind() == io::ErrorKind::InvalidData => {
                SqlError::new(ErrorClass::Other, error.to_string())
            }
            Ok(Err(error)) => connection::classify(&error),
            Err(_) => SqlError::new(ErrorClass::Lost, format!("no answer within {} s", CONNECT_TIMEOUT.as_secs())),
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
