//! The present state of just those files and inlined rows that a change touches.

use std::sync::Arc;

use lakecull_core::{DataFile, Expectations, Result, Selection, TableState, Zone};

use super::definition::InlinedTable;
use super::deletes::{self, Deletes};
use super::inlined::RowsQuery;
use super::{Definition, definition_of, empty_state};
use crate::db::Transaction;
use crate::ids::{Ids, file_number};
use crate::lake::Lake;
use crate::script::Script;

/// Everything in a data file's entry but its deletes is immutable, so only those are read again.
pub(crate) async fn touched(
    reader: &mut Transaction<'_>,
    lake: &Lake,
    definition: Definition,
    expects: &Expectations,
) -> Result<TableState> {
    let db = reader.db;
    let mut state = empty_state(lake, definition, Selection::nothing())?;
    let definition = definition_of(&state)?;
    let ids = expects.files.iter().map(|file| file_number(&file.id)).collect::<Result<Ids>>()?;

    let mut script = Script::default();
    let (mut live, mut delete_files, mut inlined_deletes) = (None, None, None);
    if !ids.is_empty() {
        let (table, wanted) = (db.table("data_file"), ids.covering("data_file_id"));
        let from = format!("{table} WHERE {wanted} AND end_snapshot IS NULL");
        live = Some(script.add_bulk(db.dialect, "data_file_id", &from));
        delete_files = Some(deletes::ask_files(db, &mut script, definition, &ids));
        inlined_deletes = deletes::ask_inlined(db, &mut script, definition);
    }
    let is_touched = |table: &&InlinedTable| expects.inlined.iter().any(|key| key.store == table.name);
    let rows = RowsQuery::ask_keys(db, &mut script, definition, definition.inlined_tables.iter().filter(is_touched))?;
    let results = reader.run(script).await?;

    let live = results[live].iter().map(|row| row.integer(0)).collect::<Result<Ids>>()?;
    let mut deletes = Deletes::inlined(&results[inlined_deletes])?;
    deletes.add_files(&results[delete_files], definition, &ids)?;
    let mut files = Vec::with_capacity(expects.files.len());
    for file in &expects.files {
        let id = file_number(&file.id)?;
        if live.contains(id) {
            let deletes = deletes.take(id);
            let is_unchanged = deletes == file.deletes;
            files.push(if is_unchanged {
                Arc::clone(file)
            } else {
                Arc::new(DataFile { deletes, ..DataFile::clone(file) })
            });
        }
    }
    (state.inlined, state.files) = (rows.read(&results, db.dialect, Zone::UTC)?, files);
    Ok(state)
}
