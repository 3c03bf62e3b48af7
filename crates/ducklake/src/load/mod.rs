//! Reading one snapshot of one table.

pub(crate) mod bounds;
mod definition;
mod deletes;
mod entries;
mod entry;
mod facts;
mod files;
pub(crate) mod inlined;
mod landmarks;
mod mapping;
mod sieve;
pub(crate) mod sort;
mod touched;

use std::sync::Arc;

use lakecull_core::{LoadRequest, Payload, Result, Selection, SnapshotId, TableId, TableState};

pub(crate) use self::definition::{Definition, DefinitionQuery, inlined_delete_table};
pub(crate) use self::entries::{entries, file_entries};
pub(crate) use self::landmarks::LandmarkQuery;
pub(crate) use self::touched::touched;
use crate::db::{Transaction, advance, live_at};
use crate::ids::not_ours;
use crate::lake::Lake;
use crate::script::Script;

/// Loads a table in a read transaction.
pub(crate) async fn table(reader: &mut Transaction<'_>, request: LoadRequest<'_>) -> Result<TableState> {
    let lake = Lake::read(reader, request.snapshot.map(SnapshotId::get)).await?;
    table_in(reader, &lake, request).await
}

/// Loads a table of a lake that this transaction has read.
pub(crate) async fn table_in(
    reader: &mut Transaction<'_>,
    lake: &Lake,
    request: LoadRequest<'_>,
) -> Result<TableState> {
    let table = lake.resolve(reader, request.table).await?;
    let mut script = Script::default();
    let query = DefinitionQuery::ask(reader.db, &mut script, table.id)?;
    let landmarks = LandmarkQuery::ask(reader.db, &mut script, lake, table);
    let results = reader.run(script).await?;
    let mut definition = query.read(lake, table, &results)?;
    definition.layout.landmarks = landmarks.read(reader.db, lake, table, &results)?;
    let selection = request.filter.select(&definition.schema)?;
    selected(reader, lake, definition, selection).await
}

/// The files and inlined rows that a selection needs.
pub(crate) async fn selected(
    reader: &mut Transaction<'_>,
    lake: &Lake,
    definition: Definition,
    selection: Selection,
) -> Result<TableState> {
    let mut state = empty_state(lake, definition, selection)?;
    let payload = state.payload.clone();
    let definition = payload.get::<Definition>().ok_or_else(not_ours)?;
    if state.selection.predicate.is_never() {
        let mut script = Script::default();
        let (files, id, live) = (reader.db.table("data_file"), definition.table.id, live_at(definition.past));
        let count = script.add(format!("SELECT COUNT(*) FROM {files} WHERE table_id = {id} AND {live}"));
        state.files_skipped = reader.run_last(script).await?[count].first().map_or(Ok(0), |row| row.count(0))?;
    } else {
        files::load(reader, definition, &mut state).await?;
    }
    Ok(state)
}

/// A state without files or rows. Its payload is the definition.
fn empty_state(lake: &Lake, definition: Definition, selection: Selection) -> Result<TableState> {
    Ok(TableState {
        name: definition.table.name.clone(),
        id: TableId::Number(definition.table.id),
        snapshot: Some(SnapshotId::new(lake.past.unwrap_or(lake.newest.id))),
        next_snapshot: Some(SnapshotId::new(advance(lake.newest.id, 1)?)),
        dated_through: lake.past.map(SnapshotId::new),
        keeps_history: true,
        schema: Arc::clone(&definition.schema),
        selection,
        files: Vec::new(),
        files_skipped: 0,
        row_count: None,
        inlined: Vec::new(),
        layout: definition.layout.clone(),
        payload: Payload::new(definition),
    })
}

/// What was read about the table along with a state.
pub(crate) fn definition_of(state: &TableState) -> Result<&Definition> {
    state.payload.get().ok_or_else(not_ours)
}
