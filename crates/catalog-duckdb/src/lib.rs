//! A DuckDB file as a catalog database, through the user's own `duckdb` program.
//!
//! Each connection is a child process. A DuckDB file takes one writing process and no other, so a connection attaches
//! the file when a transaction begins and detaches it when that ends. An idle connection holds no lock.
//!
//! ```
//! let connector = lakecull_catalog_duckdb::connector("meta.ducklake")?;
//! assert_eq!(connector.address(), "meta.ducklake");
//! # Ok::<(), lakecull_core::Error>(())
//! ```

mod connection;
mod output;
mod rewrite;
mod shell;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use lakecull_core::{Error, Result};
use lakecull_sql::{Connection, Connector, Dialect, ErrorClass, IfMissing, Settings, SqlError};

use crate::connection::DuckDbConnection;

/// A connector for `PATH` or `duckdb:PATH`. It opens nothing yet.
///
/// The program is the one that `LAKECULL_DUCKDB` names, or else `duckdb` on the `PATH`. Connections never wait for the
/// file's lock: they report [`ErrorClass::Busy`] at once.
pub fn connector(address: &str) -> Result<Arc<dyn Connector>> {
    let path = Dialect::file_of(address).unwrap_or(address);
    let exists = Path::new(path).is_file();
    // Messages name a catalog's file, so a mistyped server address, or MotherDuck's with its token, is not taken for one.
    if !exists && (names_another_database(path) || Settings::may_hold_secret(path)) {
        return Err(Error::invalid(
            "the catalog's address must be the path of a DuckDB file, or start with sqlite:, postgres: or mysql:",
        ));
    }
    // DuckDB takes `ducklake:WORD` for the name of a secret, so it would not find a lake that was created there.
    if !exists && address.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(Error::not_found(format!(
            "there is no catalog file '{address}', and DuckDB's secrets are not read; give the catalog's path or \
             address, as in ducklake:meta.ducklake"
        )));
    }
    if path.is_empty() || path == ":memory:" {
        return Err(Error::invalid("a DuckDB catalog needs the path of its file, as in ducklake:meta.ducklake"));
    }
    // A shell leaves the `~` of `ducklake:~/meta.ducklake` alone, and creating that would make a folder named `~`.
    if !exists && path.starts_with('~') {
        return Err(Error::invalid(format!("the ~ in {path} is not expanded; write the catalog's path in full")));
    }
    // An absolute path survives a change of directory.
    let path = std::path::absolute(path).map_err(|error| Error::invalid(format!("cannot resolve {path}: {error}")))?;
    match path.into_os_string().into_string() {
        Ok(path) => Ok(Arc::new(DuckDbConnector { address: address.to_owned(), path })),
        Err(path) => Err(Error::invalid(format!("DuckDB cannot open {}, which is not UTF-8", path.display()))),
    }
}

/// Whether the text starts like `md:` or `s3:`. One letter before the colon is a Windows drive.
fn names_another_database(path: &str) -> bool {
    let is_word = |word: &str| word.len() > 1 && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    path.split_once(':').is_some_and(|(prefix, _)| is_word(prefix))
}

#[derive(Debug)]
struct DuckDbConnector {
    address: String,
    path: String,
}

#[async_trait]
impl Connector for DuckDbConnector {
    fn dialect(&self) -> Dialect {
        Dialect::DuckDb
    }

    fn address(&self) -> &str {
        &self.address
    }

    async fn connect(&self, if_missing: IfMissing) -> Result<Box<dyn Connection>, SqlError> {
        let path = Path::new(&self.path);
        if path.is_dir() {
            let message = format!("{} is a folder; name the catalog's file", self.path);
            return Err(SqlError::new(ErrorClass::Foreign, message));
        }
        if if_missing == IfMissing::Fail {
            connection::must_exist(&self.path)?;
        }
        let mut connection = DuckDbConnection::start(self.path.clone()).await?;
        if if_missing == IfMissing::Create && !path.exists() {
            connection.create_file().await?;
        }
        Ok(Box::new(connection))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_a_path_is_refused_without_showing_a_secret() {
        for address in ["md:lake?motherduck_token=hush", "postgress:host=db hush", "s3://hush/meta.ducklake", "duckdb:"]
        {
            let message = connector(address).unwrap_err().to_string();
            assert!(message.contains("path") && !message.contains("hush"), "{message}");
        }
        assert!(connector("my_secret").unwrap_err().to_string().contains("secrets are not read"));
        assert!(connector("~/meta.ducklake").unwrap_err().to_string().contains("in full"));
        assert!(connector("duckdb:meta").is_ok());
    }
}
