//! SQLite as a catalog database.
//!
//! ```
//! let connector = lakecull_catalog_sqlite::connector("sqlite:meta.sqlite")?;
//! assert_eq!(connector.address(), "sqlite:meta.sqlite");
//! # Ok::<(), lakecull_core::Error>(())
//! ```

mod connection;
#[cfg(unix)]
mod helper;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::{Error, Result};
use lakecull_sql::{Connection, Connector, Dialect, ErrorClass, IfMissing, Settings, SqlError};

#[cfg(unix)]
pub use crate::helper::{serve, use_helpers};

/// A connector for `sqlite:PATH`, `sqlite://PATH`, or the bare path of an existing SQLite file. It opens nothing yet.
///
/// Its connections never wait for a lock: they report [`ErrorClass::Busy`] at once. A writer that waits inside SQLite
/// holds a pending lock meanwhile, and that fails DuckDB's commits.
pub fn connector(address: &str) -> Result<Arc<dyn Connector>> {
    let (path, declared) = Dialect::file_of(address).map_or((address, false), |path| (path, true));
    // Messages name a catalog's file, so a mistyped server address must not be taken for one.
    if Settings::may_hold_secret(path) && !Path::new(path).is_file() {
        return Err(Error::invalid(
            "the catalog's address must start with sqlite:, postgres: or mysql:, and after sqlite: comes only a path",
        ));
    }
    if path.is_empty() || path == ":memory:" {
        return Err(Error::invalid("a SQLite catalog needs the path of its file, as in sqlite:meta.sqlite"));
    }
    // A shell leaves the `~` of `sqlite:~/meta.sqlite` alone, and creating that catalog would make a folder named `~`.
    if path.starts_with('~') && !Path::new(path).is_file() {
        return Err(Error::invalid(format!("the ~ in {path} is not expanded; write the catalog's path in full")));
    }
    // An absolute path survives a change of directory, and SQLite never takes it for a `file:` URI.
    let path = std::path::absolute(path).map_err(|error| Error::invalid(format!("cannot resolve {path}: {error}")))?;
    Ok(Arc::new(SqliteConnector { address: address.to_owned(), path, declared }))
}

#[derive(Debug)]
struct SqliteConnector {
    address: String,
    path: PathBuf,
    /// Whether the address says `sqlite:`. Without that, DuckDB would create a database of its own kind.
    declared: bool,
}

#[async_trait]
impl Connector for SqliteConnector {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn address(&self) -> &str {
        &self.address
    }

    async fn connect(&self, if_missing: IfMissing) -> Result<Box<dyn Connection>, SqlError> {
        let shown = self.path.display();
        let create = if_missing == IfMissing::Create && self.declared;
        if !create && matches!(self.path.try_exists(), Ok(false)) {
            let remedy = if self.declared { "check the path" } else { "a new catalog needs sqlite: before its path" };
            return Err(SqlError::new(ErrorClass::Missing, format!("there is no catalog file {shown}; {remedy}")));
        }
        if self.path.is_dir() {
            return Err(SqlError::new(ErrorClass::Foreign, format!("{shown} is a folder; name the catalog's file")));
        }
        if let Some(folder) = self.path.parent().filter(|_| create) {
            std::fs::create_dir_all(folder).map_err(|error| cannot_open(&self.path, &error))?;
        }
        #[cfg(unix)]
        if let Some(command) = helper::helper_command() {
            return helper::open(command, &self.path, create).await;
        }
        connection::open(&self.path, create).await
    }
}

fn cannot_open(path: &Path, error: &dyn std::fmt::Display) -> SqlError {
    SqlError::new(ErrorClass::Other, format!("cannot open the catalog {}: {error}", path.display()))
}

/// Says what a file is that SQLite has turned down.
fn describe_foreign(path: &Path) -> String {
    let shown = path.display();
    if lakecull_sql::is_duckdb_file(path) {
        format!("{shown} is a DuckDB database; if it holds a DuckLake, leave out sqlite: and write ducklake:{shown}")
    } else {
        format!("{shown} is not a SQLite database, nor a DuckDB one, so it holds no lake")
    }
}
