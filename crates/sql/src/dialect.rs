use std::fmt;

use lakecull_core::{Error, Result};

/// A kind of database, and how text is quoted for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the databases'")]
pub enum Dialect {
    Sqlite,
    Postgres,
    MySql,
}

impl Dialect {
    /// The database that an attach string or URL names. Text that names no server is taken for a file.
    pub fn of(address: &str) -> Self {
        match address.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
            Some("postgres" | "postgresql") => Self::Postgres,
            Some("mysql") => Self::MySql,
            _ => Self::Sqlite,
        }
    }

    /// The path in `sqlite:PATH` or `sqlite://PATH`, which is literal in both.
    pub fn file_of(address: &str) -> Option<&str> {
        let (_, path) = address.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("sqlite"))?;
        Some(path.strip_prefix("//").unwrap_or(path))
    }

    /// A table, column or schema name, quoted.
    pub fn name(self, name: &str) -> Result<String> {
        // SQLite reads an unknown name in double quotes as a string, but never one in backticks.
        let quote = if self == Self::Postgres { "\"" } else { "`" };
        Ok(format!("{quote}{}{quote}", without_nul(name)?.replace(quote, &quote.repeat(2))))
    }

    /// A string literal. It means the same whatever the server's settings for backslashes are.
    pub fn text(self, text: &str) -> Result<String> {
        let quoted = without_nul(text)?.replace('\'', "''");
        Ok(match self {
            Self::Postgres if text.contains('\\') => format!("E'{}'", quoted.replace('\\', "\\\\")),
            Self::MySql if text.contains('\\') => {
                format!("_utf8mb4 X'{}'", text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
            }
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
    fn a_nul_is_refused_since_it_would_end_the_script() {
        assert!(Dialect::Sqlite.text("a\0b").is_err());
        assert!(Dialect::Postgres.name("a\0b").is_err());
    }
}
