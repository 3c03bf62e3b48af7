//! A lake's settings.

use lakecull_core::{Error, Result};
use lakecull_sql::{ErrorClass, Row, Rows, SqlError};

use crate::db::{Db, Transaction};
use crate::format::Format;
use crate::paths::{as_folder, expand_home, is_relative};
use crate::script::{Script, Slot};

/// The `metadata` table of a lake whose format is supported.
#[derive(Debug)]
pub(crate) struct Settings {
    entries: Vec<Setting>,
    pub(crate) format: Format,
    /// The folder that paths are resolved against, ending in `/`.
    pub(crate) data_path: String,
    pub(crate) data_path_kind: DataPathKind,
}

/// What decides where the data path leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DataPathKind {
    /// The recorded path or URL alone.
    Absolute,
    /// The working folder.
    Relative,
    /// The user's home folder.
    InHome,
    /// The caller, who gave another path than the recorded one.
    Overridden,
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
            Ok(results) => Self::new(reader.db, &results[slot]),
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
        let entries = rows.iter().map(entry).collect::<Result<Vec<_>>>()?;
        let format = Format::of(find(&entries, "version", None).ok_or_else(|| no_lake(db))?)?;
        let recorded = find(&entries, "data_path", None).map(as_folder);
        let (data_path, data_path_kind) = data_path(recorded.as_deref(), db.options.data_path.as_deref())?;
        Ok(Self { entries, format, data_path, data_path_kind })
    }

    pub(crate) fn of_lake(&self, key: &str) -> Option<&str> {
        find(&self.entries, key, None)
    }

    /// The narrowest setting that covers a table. A nested schema does not inherit the settings of its parent.
    pub(crate) fn of_table(&self, key: &str, schema: i64, table: i64) -> Option<&str> {
        let scopes = [Some(("table", table)), Some(("schema", schema)), None];
        scopes.into_iter().find_map(|scope| find(&self.entries, key, scope))
    }
}

fn find<'a>(entries: &'a [Setting], key: &str, scope: Option<(&str, i64)>) -> Option<&'a str> {
    let in_scope = |entry: &Setting| entry.scope.as_ref().map(|(kind, id)| (kind.as_str(), *id)) == scope;
    entries.iter().find(|entry| entry.key == key && in_scope(entry)).map(|entry| entry.value.as_str())
}

fn data_path(recorded: Option<&str>, overriding: Option<&str>) -> Result<(String, DataPathKind)> {
    let path = overriding.or(recorded).ok_or_else(|| Error::corrupt("the lake records no data path"))?;
    let kind = if recorded != Some(path) {
        DataPathKind::Overridden
    } else if path.starts_with('~') {
        DataPathKind::InHome
    } else if is_relative(path) {
        DataPathKind::Relative
    } else {
        DataPathKind::Absolute
    };
    Ok((expand_home(path)?, kind))
}

fn no_lake(db: &Db) -> Error {
    let schema = db.options.metadata_schema.as_ref().map(|name| format!(" (schema {name})")).unwrap_or_default();
    Error::not_found(format!(
        "{}{schema} holds no DuckLake: it has no ducklake_metadata table with a version in it; check the address and \
         the metadata schema, or create the lake",
        db.pool.address()
    ))
}
