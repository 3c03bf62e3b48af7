//! PostgreSQL as a catalog database.
//!
//! It connects as libpq does, which no Rust driver lets its caller arrange. So it is built on `postgres-protocol`, which
//! has the messages and SCRAM, and needs only the login and the simple query of that protocol.
//!
//! ```
//! let connector = lakecull_catalog_postgres::connector("postgres:dbname=lake host=db password=secret")?;
//! assert_eq!(connector.address(), "postgres:dbname=lake host=db");
//! # Ok::<(), lakecull_core::Error>(())
//! ```

mod connect;
mod connection;
mod login;
mod options;
mod passfile;
mod service;
mod socket;
mod tls;
mod wire;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::Result;
use lakecull_sql::{Connection, Connector, Dialect, IfMissing, Settings, Sources, SqlError};

use crate::options::Options;

/// A connector for `postgres:key=value …` or `postgres://…`. It opens nothing yet.
///
/// What the address leaves out comes from its service, the `PG*` environment variables and the password file.
pub fn connector(address: &str) -> Result<Arc<dyn Connector>> {
    let settings = Settings::parse(address)?;
    let address = settings.public().to_owned();
    Ok(Arc::new(PostgresConnector { address, options: options::resolve(Sources::new(settings))? }))
}

struct PostgresConnector {
    address: String,
    options: Options,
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
        match connect::connect(&self.options).await {
            Ok(connection) => Ok(Box::new(connection)),
            Err(error) => Err(SqlError::new(error.class(), format!("cannot connect to {}: {error}", self.address))),
        }
    }
}

/// Leaves out the options, which hold the password.
impl fmt::Debug for PostgresConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresConnector").field(&self.address).finish()
    }
}
