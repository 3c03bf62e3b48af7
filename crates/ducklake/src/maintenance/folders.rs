//! Where each table keeps its files, dropped tables included.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use lakecull_core::{Result, TableName};
use lakecull_sql::Row;
use uuid::Uuid;

pub(super) use crate::paths::file_name;
use crate::paths::{as_folder, mark_of_uuid, resolve_path};
use crate::script::{Results, Script, Slot};

/// Every table that the catalog still has a row for, by id.
pub(super) struct Folders {
    pub(super) tables: BTreeMap<i64, Folder>,
    data_path: String,
}

pub(super) struct Folder {
    /// The table's last name.
    pub(super) table: TableName,
    pub(super) location: String,
    /// When the table was created, since 1970, if its UUID says.
    pub(super) created: Option<Duration>,
    pub(super) file_mark: Option<u32>,
}

pub(super) struct FoldersQuery {
    schemas: Slot,
    tables: Slot,
}

impl FoldersQuery {
    /// `table` gives the full name of a catalog table, which may be another lake's.
    pub(super) fn ask(script: &mut Script, table: impl Fn(&str) -> String) -> Self {
        Self {
            schemas: script
                .add(format!("SELECT path, path_is_relative, schema_id, schema_name FROM {}", table("schema"))),
            tables: script.add(format!(
                "SELECT path, path_is_relative, schema_id, table_name, table_id, table_uuid FROM {} \
                 ORDER BY begin_snapshot",
                table("table")
            )),
        }
    }

    pub(super) fn read(self, data_path: &str, results: &Results) -> Result<Folders> {
        let mut schemas = HashMap::new();
        for row in results[self.schemas].iter() {
            schemas.insert(row.integer(2)?, (row.text(3)?, as_folder(&resolve_path(data_path, row, 0)?)));
        }
        let mut tables = BTreeMap::new();
        for row in results[self.tables].iter() {
            let Some((schema, base)) = schemas.get(&row.integer(2)?) else { continue };
            let folder = Folder {
                table: TableName::new([*schema], row.text(3)?),
                location: as_folder(&resolve_path(base, row, 0)?),
                created: row.text(5).ok().and_then(time_of_uuid),
                file_mark: row.text(5).ok().and_then(mark_of_uuid),
            };
            tables.insert(row.integer(4)?, folder);
        }
        Ok(Folders { tables, data_path: data_path.to_owned() })
    }
}

impl Folders {
    /// The location in a row that starts with a file's `path`, `path_is_relative` and `table_id`.
    pub(super) fn locate(&self, file: Row<'_>) -> Result<String> {
        resolve_path(self.tables.get(&file.integer(2)?).map_or(&self.data_path, |folder| &folder.location), file, 0)
    }
}

/// When a time-ordered UUID was made, since 1970.
pub(super) fn time_of_uuid(text: &str) -> Option<Duration> {
    let uuid = Uuid::try_parse(text).ok().filter(|uuid| uuid.get_version_num() == 7)?;
    let (seconds, nanos) = uuid.get_timestamp()?.to_unix();
    Some(Duration::new(seconds, nanos))
}
