//! SQLite as a catalog database.
//!
//! ```
//! let connector = lakecull_catalog_sqlite::connector("sqlite:meta.sqlite")?;
//! assert_eq!(connector.address(), "sqlite:meta.sqlite");
//! # Ok::<(), lakecull_core::Error>(())
//! ```

mod connection;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lakecull_core::{Error, Result};
use lakecull_sql::{Connection, Connector, Dialect, ErrorClass, IfMissing, Settings, SqlError};
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use crate::connection::SqliteConnection;

/// A connector for `sqlite:PATH`, `sqlite://PATH`, or the bare path of an existing SQLite file. It opens nothing yet.
///
/// Its connections never wait for a lock: they report [`ErrorClass::Busy`] at once. A writer that waits inside SQLite
/// holds a pending lock meanwhile, and that fails DuckDB's commits.
pub fn connector(address: &str) -> Result<Arc<dyn Connector>> {
    if address.starts_with("md:") || address.starts_with("duckdb:") {
        // MotherDuck's address can hold a token, so it is not repeated.
        return Err(Error::unsupported(format!("a catalog inside DuckDB cannot be opened; {}", move_to_sqlite("OLD"))));
    }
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
        let cannot_open = |error: &dyn std::fmt::Display| {
            SqlError::new(ErrorClass::Other, format!("cannot open the catalog {shown}: {error}"))
        };
        if let Some(folder) = self.path.parent().filter(|_| create) {
            std::fs::create_dir_all(folder).map_err(|error| cannot_open(&error))?;
        }
        let options = SqliteConnectOptions::new()
            .filename(&self.path)
            .create_if_missing(create)
            .busy_timeout(Duration::ZERO)
            .row_buffer_size(4096)
            .disable_statement_logging();
        match options.connect().await {
            Ok(inner) => Ok(Box::new(SqliteConnection { inner, path: self.path.clone() })),
            Err(error) => match connection::classify(&error, &self.path) {
                error if error.class() == ErrorClass::Other => Err(cannot_open(&error)),
                error => Err(error),
            },
        }
    }
}

/// Says what a file is that SQLite has turned down.
///
/// Closing a file drops the locks that this process holds on it, so a real SQLite file must never be opened here.
fn describe_foreign(path: &Path) -> String {
    let mut header = [0; 12];
    let readable = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    let shown = path.display().to_string();
    if readable && header.ends_with(b"DUCK") {
        format!("{shown} is a DuckDB database, which only DuckDB can open; {}", move_to_sqlite(&shown))
    } else {
        format!("{shown} is not a SQLite database, so it holds no lake")
    }
}

/// The statements that copy a catalog from a DuckDB file to SQLite.
///
/// The copied tables of inlined rows have DOUBLE columns, in which SQLite turns NaN into NULL. So they are flushed
/// first, and tables with a float column stop inlining. The flush silently skips tables with `auto_compact` off.
fn move_to_sqlite(old: &str) -> String {
    let with_floats = "FROM old.ducklake_column WHERE column_type LIKE 'float%'";
    format!(
        "to move the catalog to SQLite, stop its writers, run this in DuckDB and then use ducklake:sqlite:meta.sqlite: \
         ATTACH 'ducklake:{0}' AS to_move; CALL ducklake_flush_inlined_data('to_move'); DETACH to_move; \
         ATTACH '{0}' AS old (READ_ONLY); ATTACH 'sqlite:meta.sqlite' AS new; BEGIN; \
         SELECT error('auto_compact is off, so the flush left rows inlined: turn it on and start again') \
         FROM old.ducklake_metadata WHERE key = 'auto_compact' AND value = 'false'; \
         COPY FROM DATABASE old TO new; \
         DELETE FROM new.ducklake_metadata WHERE key = 'data_inlining_row_limit' AND scope = 'table' \
         AND scope_id IN (SELECT table_id {with_floats}); \
         INSERT INTO new.ducklake_metadata SELECT DISTINCT 'data_inlining_row_limit', '0', 'table', table_id \
         {with_floats}; COMMIT;",
        old.replace('\'', "''")
    )
}
