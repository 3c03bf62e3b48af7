use std::collections::HashMap;

use lakecull_core::{Inventory, Result};

use crate::db::Transaction;
use crate::paths::{as_folder, resolve_path};
use crate::script::Script;
use crate::settings::Settings;

/// Every file that the lake names. A file in one table's folder can belong to another: a dropped table shares a folder
/// with its successor of the same name, and an imported file can lie anywhere, under any spelling of its path.
pub(crate) async fn inventory(reader: &mut Transaction<'_>) -> Result<Inventory> {
    let db = reader.db;
    let mut script = Script::default();
    let settings = Settings::ask(db, &mut script);
    let mut select =
        |owner: &str, from: &str| script.add(format!("SELECT path, path_is_relative, {owner} FROM {}", db.table(from)));
    let (schemas, tables) = (select("schema_id", "schema"), select("schema_id, table_id", "table"));
    let files = [select("table_id", "data_file"), select("table_id", "delete_file")];
    let scheduled = select("data_file_id", "files_scheduled_for_deletion");
    let results = reader.run_last(script).await?;

    let data_path = Settings::new(db, &results[settings])?.data_path;
    let mut schema_folders = HashMap::new();
    for row in results[schemas].iter() {
        schema_folders.insert(row.integer(2)?, as_folder(&resolve_path(&data_path, row, 0)?));
    }
    let mut table_folders = HashMap::new();
    for row in results[tables].iter() {
        let base = schema_folders.get(&row.integer(2)?).unwrap_or(&data_path);
        table_folders.insert(row.integer(3)?, as_folder(&resolve_path(base, row, 0)?));
    }
    let mut inventory = Inventory::default();
    for row in files.into_iter().flat_map(|slot| results[slot].iter()) {
        inventory.known.insert(resolve_path(table_folders.get(&row.integer(2)?).unwrap_or(&data_path), row, 0)?);
    }
    for row in results[scheduled].iter() {
        inventory.known.insert(resolve_path(&data_path, row, 0)?);
    }
    Ok(inventory)
}
