//! A lake's settings.

use lakecull_core::{Error, Result};
use lakecull_sql::{ErrorClass, Row, Rows, SqlError};

use crate::db::{Db, Transaction};
use crate::lake::{FORMAT_VERSION, Table, as_folder};
use crate::script::{Script, Slot};

/// The `metadata` table of a lake whose format is supported.
#[derive(Debug)]
pub(crate) struct Settings {
    entries: Vec<Setting>,
    /// The folder that paths are resolved against, ending in `/`.
    pub(crate) data_path: String,
}

#[derive(Debug)]
struct Setting {
    key: String,
    value: String,
    scope: Option<(String, i64)>,
}

impl Settings {
    pub(crate) async fn read(reader: &mut Transaction<'_>) -> Result<Self> {
        let mut script = Script::default();
        let slot = Self::ask(reader.db, &mut script);
        match reader.run_last(script).await {
            Ok(answers) => Self::new(reader.db, &answers[slot]),
            Err(error) if SqlError::class_of(&error) == Some(ErrorClass::Missing) => Err(no_lake(reader.db)),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn ask(db: &Db, script: &mut Script) -> Slot {
        // The first versions of the format have only the first two columns, and must be refused by their number.
        script.add(format!("SELECT * FROM {}", db.table("metadata")))
    }

    pub(crate) fn new(db: &Db, rows: &Rows) -> Result<Self> {
        let entry = |row: Row<'_>| {
            let scope = row.optional_text(2)?.map(str::to_owned).zip(row.optional_integer(3)?);
            Ok(Setting { key: row.text(0)?.to_owned(), value: row.text(1)?.to_owned(), scope })
        };
        let mut settings = Self { entries: rows.iter().map(entry).collect::<Result<_>>()?, data_path: String::new() };
        match settings.of_lake("version") {
            Some(FORMAT_VERSION) => {}
            None => return Err(no_lake(db)),
            Some(other) => {
                let remedy = if other.starts_with("0.") {
                    "migrate it by attaching it in DuckDB with (AUTOMATIC_MIGRATION true)"
                } else {
                    "it needs a newer lakecull"
                };
                return Err(Error::unsupported(format!(
                    "the lake has DuckLake format version {other}, and only {FORMAT_VERSION} is supported; {remedy}"
                )));
            }
        }
        if settings.of_lake("encrypted") == Some("true") {
            return Err(Error::unsupported(
                "the lake is encrypted, and only DuckDB can read the files that it encrypts; change it with DuckDB",
            ));
        }
        let data_path = db.options.data_path.as_deref().or(settings.of_lake("data_path"));
        settings.data_path = as_folder(data_path.ok_or_else(|| Error::corrupt("the lake records no data path"))?);
        Ok(settings)
    }

    pub(crate) fn of_lake(&self, key: &str) -> Option<&str> {
        self.in_scope(key, None)
    }

    /// The narrowest setting that covers a table.
    pub(crate) fn of_table(&self, key: &str, table: &Table) -> Option<&str> {
        let scopes = [Some(("table", table.id)), Some(("schema", table.schema_id)), None];
        scopes.into_iter().find_map(|scope| self.in_scope(key, scope))
    }

    fn in_scope(&self, key: &str, scope: Option<(&str, i64)>) -> Option<&str> {
        let in_scope = |entry: &Setting| entry.scope.as_ref().map(|(kind, id)| (kind.as_str(), *id)) == scope;
        self.entries.iter().find(|entry| entry.key == key && in_scope(entry)).map(|entry| entry.value.as_str())
    }
}

fn no_lake(db: &Db) -> Error {
    let schema = db.options.metadata_schema.as_ref().map(|name| format!(" (schema {name})")).unwrap_or_default();
    Error::not_found(format!(
        "{}{schema} holds no DuckLake: it has no ducklake_metadata table with a version in it; check the address and \
         the metadata schema, or create the lake",
        db.pool.address()
    ))
}
