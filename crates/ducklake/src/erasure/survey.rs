//! Reads every file and inlined row of every table id that has had a name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use lakecull_core::erasure::{PastFile, PastRows, PastTable, Survey};
use lakecull_core::{
    DataFile, Error, FieldId, FileEntry, Filter, InlinedRows, Payload, Result, Selection, SnapshotId, TableName,
    TableState,
};

use crate::db::Transaction;
use crate::format::InlinedColumns;
use crate::lake::{Lake, TableEntry};
use crate::load::{self, Definition, DefinitionQuery, LandmarkQuery, definition_of};
use crate::script::Script;

pub(super) async fn read(reader: &mut Transaction<'_>, name: &TableName, filter: &dyn Filter) -> Result<Survey> {
    reader.keep_open();
    let (mut lake, entries) = Lake::read_with_every_name(reader).await?;
    let tables = that_had_the_name(&lake, &entries, name)?;
    let Some(first) = tables.first() else {
        let missing = lake.resolve(reader, name).await.err();
        return Err(missing.unwrap_or_else(|| Error::not_found(format!("there is no table {name}"))));
    };
    let query = format!("SELECT min(snapshot_id) FROM {}", reader.db.table("snapshot"));
    let (results, oldest) = reader.ask(query).await?;
    let oldest = results[oldest].first().map(|row| row.integer(0)).transpose()?.map(SnapshotId::new);
    let mut survey = Survey {
        name: first.named.name.clone(),
        tables: Vec::new(),
        folders: tables.iter().map(|table| table.last.folder.clone()).collect::<BTreeSet<_>>().into_iter().collect(),
        oldest,
        warnings: Vec::new(),
        payload: Payload::default(),
    };
    for Bearer { named, last } in tables {
        if last.end.is_none() && named.end.is_some() {
            survey.warnings.push(format!("{} was once called {}, so it loses the rows too", last.name, named.name));
        }
        let read = read_table(reader, &mut lake, last, filter).await;
        survey.tables.push(read.map_err(|error| match named.end {
            Some(end) if !survey.tables.is_empty() => error.context(format!(
                "the table that was called {} until snapshot {end} is still in the history, and cannot be searched. \
                 Drop it if it has only been renamed, and expire the snapshots that hold it. The obstacle",
                named.name
            )),
            _ => error,
        })?);
    }
    Ok(survey)
}

/// A table that has had the name.
struct Bearer<'e> {
    /// Its last entry under that name.
    named: &'e TableEntry,
    /// Its last entry of all.
    last: &'e TableEntry,
}

/// The one that has had the name most recently comes first.
fn that_had_the_name<'e>(lake: &Lake, entries: &'e [TableEntry], name: &TableName) -> Result<Vec<Bearer<'e>>> {
    let schema = lake.schema_names(name)?;
    let until = |entry: &TableEntry| entry.end.unwrap_or(i64::MAX);
    let mut in_order: Vec<&TableEntry> = entries.iter().collect();
    in_order.sort_by_key(|entry| until(entry));
    let last: HashMap<i64, &TableEntry> = in_order.iter().map(|entry| (entry.id, *entry)).collect();
    let named = in_order.into_iter().filter(|entry| entry.is_called(&schema, name.name()));
    let named: BTreeMap<i64, &TableEntry> = named.map(|entry| (entry.id, entry)).collect();
    let mut tables: Vec<_> = named.into_values().map(|named| Bearer { named, last: last[&named.id] }).collect();
    tables.sort_by_key(|table| std::cmp::Reverse(until(table.named)));
    Ok(tables)
}

async fn read_table(
    reader: &mut Transaction<'_>,
    lake: &mut Lake,
    table: &TableEntry,
    filter: &dyn Filter,
) -> Result<PastTable> {
    let mut script = Script::default();
    let query = DefinitionQuery::ask(reader.db, &mut script, table.id)?;
    let landmarks = LandmarkQuery::ask(reader.db, &mut script, lake, table);
    let results = reader.run(script).await?;
    // A dropped table is read with the columns that it had last.
    lake.past = table.end.map(|dropped| dropped.saturating_sub(1));
    let definition = query.read(lake, table, &results);
    lake.past = None;
    let mut definition = Definition { past: None, holds_dead_rows: true, ..definition? };
    definition.layout.landmarks = landmarks.read(reader.db, lake, table, &results)?;

    let selection = filter.select(&definition.schema)?;
    let is_needed = !selection.predicate.is_never();
    let mut state = load::selected(reader, lake, definition, selection).await?;
    let (open, inlined) = (std::mem::take(&mut state.files), std::mem::take(&mut state.inlined));
    let mut past =
        PastTable { state: Arc::new(state), files: Vec::new(), key_deletes: Vec::new(), inlined: Vec::new() };
    if is_needed {
        let open: HashMap<_, _> = open.iter().map(|file| (&file.id, file)).collect();
        for entry in load::entries(reader, table.id, &table.folder, None).await? {
            let open = open.get(&entry.file.id).copied();
            past.files.push(Arc::new(past_file(entry, open, table)?));
        }
        past.inlined = with_ends(reader, &past.state, inlined).await?;
        refuse_reused_names(&past)?;
    }
    Ok(past)
}

/// `open` is the file as the selection reads it, unless statistics rule it out.
fn past_file(entry: FileEntry, open: Option<&Arc<DataFile>>, table: &TableEntry) -> Result<PastFile> {
    let past = entry.past.as_ref().ok_or_else(|| Error::corrupt("a data file has no lifetime"))?;
    let file = match open {
        Some(open) => {
            let (constants, facts) = (open.constants.clone(), open.facts.clone());
            Arc::new(DataFile { constants, facts, ..DataFile::clone(&entry.file) })
        }
        None => Arc::clone(&entry.file),
    };
    Ok(PastFile {
        file,
        other_deletes: past.ended_deletes.clone(),
        is_live: past.lifetime.end.is_none() && table.end.is_none(),
        is_ruled_out: open.is_none(),
        columns: past.columns.clone(),
        partition: entry.partition.clone(),
        is_owned: past.is_owned,
        dated: Some(Arc::new(entry)),
    })
}

async fn with_ends(
    reader: &mut Transaction<'_>,
    state: &TableState,
    stores: Vec<InlinedRows>,
) -> Result<Vec<PastRows>> {
    let (definition, mut script) = (definition_of(state)?, Script::default());
    let InlinedColumns { row_id, begin_snapshot, end_snapshot } = definition.format.inlined_columns();
    let mut slots = Vec::new();
    for rows in &stores {
        let store = rows.keys.first().map(|key| reader.db.named_table(&key.store)).transpose()?;
        slots.push(store.map(|store| {
            script.add(format!(
                "SELECT {row_id}, {begin_snapshot}, {end_snapshot} FROM {store} WHERE {end_snapshot} IS NOT NULL"
            ))
        }));
    }
    let results = reader.run(script).await?;
    let mut past = Vec::new();
    for (InlinedRows { keys, batch }, slot) in stores.into_iter().zip(slots) {
        let ends = results[slot].iter().map(|row| Ok(((row.integer(0)?, row.integer(1)?), row.integer(2)?)));
        let ends: HashMap<(i64, i64), i64> = ends.collect::<Result<_>>()?;
        let ends = keys.iter().map(|key| ends.get(&(key.row.0, key.since.get())).copied().or(definition.table.end));
        past.push(PastRows { ends: ends.map(|end| end.map(SnapshotId::new)).collect(), keys, batch });
    }
    Ok(past)
}

/// A condition finds its columns by id, so it would pass over the values that older snapshots show under the same name.
fn refuse_reused_names(table: &PastTable) -> Result<()> {
    let (definition, Selection { predicate, .. }) = (definition_of(&table.state)?, &table.state.selection);
    let in_files = table.files.iter().filter_map(|file| Some(file.lifetime()?.begin));
    let in_catalog = table.inlined.iter().flat_map(|rows| &rows.keys).map(|key| key.since);
    let Some(oldest) = in_files.chain(in_catalog).min() else { return Ok(()) };
    let tested = predicate.columns().iter().map(|id| definition.schema.path(*id)).collect::<Result<Vec<_>>>()?.concat();
    for field in &tested {
        let is_missed =
            |(other, until): &(FieldId, i64)| oldest.get() < *until && tested.iter().all(|one| one.id != *other);
        let Some((other, until)) = definition.columns.former_namesakes(field.id).find(is_missed) else { continue };
        let (fate, remedy) = match definition.schema.field(other) {
            Ok(renamed) => (format!("is now \"{}\"", renamed.name), "test both columns"),
            Err(_) => ("has been dropped".to_owned(), "erase by another column"),
        };
        return Err(Error::unsupported(format!(
            "another column was called \"{}\" until snapshot {until} and {fate}, so the condition would miss the values \
             of older rows; {remedy}, or if only the present one is meant, give it a name of its own first",
            field.name
        )));
    }
    Ok(())
}
