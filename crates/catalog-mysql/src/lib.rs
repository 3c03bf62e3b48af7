//! MySQL as a catalog database.
//!
//! ```
//! let connector = lakecull_catalog_mysql::connector("mysql://ana:secret@db/lake")?;
//! assert_eq!(connector.address(), "mysql://ana@db/lake");
//! # Ok::<(), lakecull_core::Error>(())
//! ```

mod connection;
mod options;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lakecull_core::Result;
use lakecull_sql::{Connection, Connector, Dialect, ErrorClass, IfMissing, Settings, SqlError};
use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;

use crate::connection::MySqlConnection;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A connector for `mysql:key=value …` or `mysql://…`. It opens nothing yet.
///
/// What the address leaves out comes from the `MYSQL_*` environment variables, as with DuckDB. A password can also
/// come from the `[client]` group of `~/.my.cnf`.
pub fn connector(address: &str) -> Result<Arc<dyn Connector>> {
    let settings = Settings::parse(address)?;
    let address = settings.public().to_owned();
    let options = options::resolve(settings, &|name| std::env::var(name).ok())?;
    Ok(Arc::new(MySqlConnector { address, options }))
}

struct MySqlConnector {
    address: String,
    options: MySqlConnectOptions,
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
        let error = match tokio::time::timeout(CONNECT_TIMEOUT, self.options.connect()).await {
            Ok(Ok(connection)) => return Ok(Box::new(MySqlConnection(connection))),
            Ok(Err(error)) => connection::classify(&error),
            Err(_) => SqlError::new(ErrorClass::Lost, format!("no answer within {} s", CONNECT_TIMEOUT.as_secs())),
        };
        Err(SqlError::new(error.class(), format!("cannot connect to {}: {error}", self.address)))
    }
}

/// The driver's options would print the password.
impl fmt::Debug for MySqlConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MySqlConnector").field(&self.address).finish()
    }
}
