use std::fmt;
use std::path::Path;

use lakecull_core::{Error, Result};

use crate::is_duckdb_file;

/// A kind of database, and how text is quoted for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the databases'")]
pub enum Dialect {
    Sqlite,
    Postgres,
    MySql,
    DuckDb,
}

impl Dialect {
    /// The database that an attach string or URL names. Text that names no server is taken for a file.
    pub fn of(address: &str) -> Self {
        match address.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
            Some("postgres" | "postgresql") => Self::Postgres,
            Some("mysql") => Self::MySql,
            Some("duckdb") => Self::DuckDb,
            _ => Self::Sqlite,
        }
    }

    /// Like [`of`](Self::of), for a DuckLake. There a bare path is of the kind of its file, and a new file is DuckDB's
    /// unless its name says otherwise.
    pub fn of_ducklake(address: &str) -> Self {
        let path = Path::new(address);
        let is_bare = Self::of(address) == Self::Sqlite && Self::file_of(address).is_none();
        let says_sqlite = path.extension().is_some_and(|extension| extension == "sqlite" || extension == "sqlite3");
        if is_bare && (is_duckdb_file(path) || !(path.exists() || says_sqlite)) {
            Self::DuckDb
        } else {
            Self::of(address)
        }
    }

    /// The path in `sqlite:PATH`, `sqlite://PATH` or the same with `duckdb`. It is literal in all of them.
    pub fn file_of(address: &str) -> Option<&str> {
        let is_file = |scheme: &str| ["sqlite", "duckdb"].iter().any(|name| scheme.eq_ignore_ascii_case(name));
        let (_, path) = address.split_once(':').filter(|(scheme, _)| is_file(scheme))?;
        Some(path.strip_prefix("//").unwrap_or(path))
    }

    /// A table, column or schema name, quoted.
    pub fn name(self, name: &str) -> Result<String> {
        // SQLite reads an unknown name in double quotes as a string, but never one in backticks.
        let quote = if matches!(self, Self::Postgres | Self::DuckDb) { "\"" } else { "`" };
        Ok(format!("{quote}{}{quote}", without_nul(name)?.replace(quote, &quote.repeat(2))))
    }

    /// A string literal. It means the same whatever the server's settings for backslashes are.
    pub fn text(self, text: &str) -> Result<String> {
        let quoted = without_nul(text)?.replace('\'', "''");
        let hex = || text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
        Ok(match self {
            Self::Postgres if text.contains('\\') => format!("E'{}'", quoted.replace('\\', "\\\\")),
            Self::MySql if text.contains('\\') => format!("_utf8mb4 X'{}'", hex()),
            // The `duckdb` program reads lines, and takes some of them for commands.
            Self::DuckDb if text.contains(char::is_control) => format!("decode(from_hex('{}'))", hex()),
            _ => format!("'{quoted}'"),
        })
    }

    /// Like [`text`](Self::text), with `NULL` for none.
    pub fn text_or_null(self, text: Option<&str>) -> Result<String> {
        text.map_or_else(|| Ok("NULL".to_owned()), |text| self.text(text))
    }
}

fn without_nul(text: &str) -> Result<&str> {
    if text.contains('\0') {
        let start: String = text.chars().take(60).collect();
        return Err(Error::invalid(format!("{start:?} holds a NUL character, which a catalog cannot store")));
    }
    Ok(text)
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
            Self::MySql => "MySQL",
            Self::DuckDb => "DuckDB",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_stay_text() {
        assert_eq!(Dialect::Sqlite.text(r"a\'b").unwrap(), r"'a\''b'");
        assert_eq!(Dialect::Postgres.text(r"a\'b").unwrap(), r"E'a\\''b'");
        assert_eq!(Dialect::MySql.text(r"a\'").unwrap(), "_utf8mb4 X'615c27'");
        assert_eq!(Dialect::Postgres.name("a\"b").unwrap(), "\"a\"\"b\"");
        assert_eq!(Dialect::MySql.name("a`b").unwrap(), "`a``b`");
    }

    #[test]
    fn a_value_for_duckdb_stays_on_its_line() {
        assert_eq!(Dialect::DuckDb.text("'\n.").unwrap(), "decode(from_hex('270a2e'))");
        assert_eq!(Dialect::DuckDb.text(r"a\'b").unwrap(), r"'a\''b'");
    }

    #[test]
    fn a_nul_is_refused_since_it_would_end_the_script() {
        assert!(Dialect::Sqlite.text("a\0b").is_err());
        assert!(Dialect::Postgres.name("a\0b").is_err());
    }
}
