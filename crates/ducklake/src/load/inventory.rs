use std::collections::HashMap;

use lakecull_core::{Inventory, Result, TableState};

use crate::db::Transaction;
use crate::lake::{as_folder, resolve_path};
use crate::script::Script;
use crate::settings::Settings;

/// Looks at every table, since a dropped table and its successor of the same name share a folder.
pub(crate) async fn inventory(reader: &mut Transaction<'_>, table: &TableState) -> Result<Inventory> {
    let db = reader.db;
    let mut script = Script::default();
    let settings = Settings::ask(db, &mut script);
    let mut select =
        |owner: &str, from: &str| script.add(format!("SELECT path, path_is_relative, {owner} FROM {}", db.table(from)));
    let (schemas, tables) = (select("schema_id", "schema"), select("schema_id, table_id", "table"));
    let files = [select("table_id", "data_file"), select("table_id", "delete_file")];
    let scheduled = select("data_file_id", "files_scheduled_for_deletion");
    let answers = reader.run_last(script).await?;

    let data_path = Settings::new(db, &answers[settings])?.data_path;
    let mut schema_folders = HashMap::new();
    for row in answers[schemas].iter() {
        schema_folders.insert(row.integer(2)?, as_folder(&resolve_path(&data_path, row, 0)?));
    }
    let mut table_folders = HashMap::new();
    for row in answers[tables].iter() {
        let base = schema_folders.get(&row.integer(2)?).unwrap_or(&data_path);
        table_folders.insert(row.integer(3)?, as_folder(&resolve_path(base, row, 0)?));
    }
    let mut inventory = Inventory::default();
    let mut note = |location: String| location.starts_with(&table.layout.folder) && inventory.known.insert(location);
    for row in files.into_iter().flat_map(|slot| answers[slot].iter()) {
        note(resolve_path(table_folders.get(&row.integer(2)?).unwrap_or(&data_path), row, 0)?);
    }
    for row in answers[scheduled].iter() {
        note(resolve_path(&data_path, row, 0)?);
    }
    Ok(inventory)
}
