//! A table's options and sort order, for people to read.

use lakecull_core::{Result, TableSettings, TableState};

use crate::db::Transaction;
use crate::load::{definition_of, sort};
use crate::script::Script;
use crate::settings::Settings;

/// The lake's facts about itself, which share a catalog table with its options.
const NOT_OPTIONS: [&str; 3] = ["version", "created_by", "data_path"];

pub(crate) async fn settings(reader: &mut Transaction<'_>, state: &TableState) -> Result<TableSettings> {
    let (db, table, mut script) = (reader.db, &definition_of(state)?.table, Script::default());
    let (stored, sort_keys) = (Settings::ask(db, &mut script), script.add(sort::query(db, table.id)));
    let results = reader.run_last(script).await?;
    let settings = Settings::new(db, &results[stored])?;
    let mut described = TableSettings {
        sort_order: sort::sort_order(&results[sort_keys], &state.schema)?.unwrap_or_default(),
        ..TableSettings::default()
    };
    for row in results[stored].iter() {
        let key = row.text(0)?;
        if let Some(value) = settings.of_table(key, table.schema_id, table.id).filter(|_| !NOT_OPTIONS.contains(&key)) {
            described.properties.insert(key.to_owned(), value.to_owned());
        }
    }
    Ok(described)
}
