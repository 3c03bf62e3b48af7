//! What is true of a whole lake: its snapshots and the names of its tables.

use std::collections::BTreeMap;

use lakecull_core::{Error, Result, TableName, nearest};
use lakecull_sql::Rows;

use crate::db::{Db, Transaction, live_at};
use crate::format::Format;
use crate::paths::{as_folder, mark_of_uuid, resolve_path};
use crate::script::{Results, Script, Slot};
use crate::settings::Settings;

pub(crate) const DEFAULT_SCHEMA: &str = "main";
/// Far deeper than real schemas nest. Parents that form a circle reach it too.
const MAX_SCHEMA_DEPTH: usize = 64;

/// A snapshot with its counters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Snapshot {
    pub(crate) id: i64,
    pub(crate) schema_version: i64,
    pub(crate) next_catalog_id: i64,
    pub(crate) next_file_id: i64,
    /// Whether it is a claim: a row that gets its time only when it is about to be committed.
    pub(crate) is_claim: bool,
}

/// A row of `ducklake_schema`.
#[derive(Debug)]
pub(crate) struct SchemaEntry {
    pub(crate) id: i64,
    /// The names of the schemas that it is nested in, outermost first, and then its own.
    pub(crate) names: Vec<String>,
    folder: String,
}

/// A row of `ducklake_table`: a table under one of its names.
#[derive(Clone, Debug)]
pub(crate) struct TableEntry {
    pub(crate) id: i64,
    pub(crate) name: TableName,
    pub(crate) folder: String,
    pub(crate) file_mark: Option<u32>,
    pub(crate) schema_id: i64,
    begin: i64,
    /// The snapshot that renamed or dropped the table.
    pub(crate) end: Option<i64>,
}

impl TableEntry {
    pub(crate) fn is_called(&self, schema: &[&str], name: &str) -> bool {
        self.name.name().eq_ignore_ascii_case(name) && same_names(self.name.namespace(), schema)
    }
}

/// A lake as one transaction sees it.
#[derive(Debug)]
pub(crate) struct Lake {
    pub(crate) settings: Settings,
    pub(crate) newest: Snapshot,
    /// The snapshot that was asked for, unless that is the newest.
    pub(crate) past: Option<i64>,
    schemas: Vec<SchemaEntry>,
    tables: Vec<TableEntry>,
}

/// The queries that a [`Lake`] is read from.
pub(crate) struct LakeQuery {
    at: Option<i64>,
    settings: Slot,
    newest: Slot,
    wanted: Option<Slot>,
    schemas: Slot,
    tables: Slot,
}

impl LakeQuery {
    pub(crate) fn ask(db: &Db, script: &mut Script, at: Option<i64>, only_table: Option<i64>) -> Self {
        let not_ended = at.map_or(live_at(None), |at| format!("(end_snapshot IS NULL OR end_snapshot > {at})"));
        Self::ask_where(db, script, at, only_table, &not_ended)
    }

    /// `not_ended` is the condition on schemas and tables.
    fn ask_where(db: &Db, script: &mut Script, at: Option<i64>, only_table: Option<i64>, not_ended: &str) -> Self {
        let snapshots = db.table("snapshot");
        let only = only_table.map(|id| format!(" AND table_id = {id}")).unwrap_or_default();
        Self {
            at,
            settings: Settings::ask(db, script),
            newest: script.add(format!(
                "SELECT snapshot_id, schema_version, next_catalog_id, next_file_id, snapshot_time IS NULL \
                 FROM {snapshots} ORDER BY snapshot_id DESC LIMIT 1"
            )),
            wanted: at.map(|at| script.add(format!("SELECT 1 FROM {snapshots} WHERE snapshot_id = {at}"))),
            // Only format 1.1 has the last column, `parent_schema_id`, and the format is not known yet.
            schemas: script.add(format!("SELECT * FROM {} WHERE {not_ended}", db.table("schema"))),
            tables: script.add(format!(
                "SELECT table_id, schema_id, table_name, path, path_is_relative, begin_snapshot, end_snapshot, table_uuid \
                 FROM {} WHERE {not_ended}{only}",
                db.table("table")
            )),
        }
    }

    pub(crate) fn read(self, db: &Db, results: &Results) -> Result<Lake> {
        let settings = Settings::new(db, &results[self.settings])?;
        let row = results[self.newest].first().ok_or_else(|| Error::corrupt("the lake has no snapshot"))?;
        let newest = Snapshot {
            id: row.integer(0)?,
            schema_version: row.integer(1)?,
            next_catalog_id: row.integer(2)?,
            next_file_id: row.integer(3)?,
            is_claim: row.flag(4)? == Some(true),
        };
        if let Some(at) = self.at.filter(|_| results[self.wanted].is_empty()) {
            let why = if (0..newest.id).contains(&at) { "has expired" } else { "does not exist" };
            return Err(Error::not_found(format!("snapshot {at} {why}; the newest is {}", newest.id)));
        }
        let schemas = schema_entries(&results[self.schemas], &settings.data_path)?;
        let mut tables = Vec::new();
        for row in results[self.tables].iter() {
            let schema_id = row.integer(1)?;
            let Ok(index) = schemas.binary_search_by_key(&schema_id, |schema| schema.id) else { continue };
            tables.push(TableEntry {
                id: row.integer(0)?,
                name: TableName::new(&schemas[index].names, row.text(2)?),
                folder: as_folder(&resolve_path(&schemas[index].folder, row, 3)?),
                file_mark: row.text(7).ok().and_then(mark_of_uuid),
                schema_id,
                begin: row.integer(5)?,
                end: row.optional_integer(6)?,
            });
        }
        Ok(Lake { settings, newest, past: self.at.filter(|at| *at != newest.id), schemas, tables })
    }
}

impl Lake {
    pub(crate) async fn read(reader: &mut Transaction<'_>, at: Option<i64>) -> Result<Self> {
        let mut script = Script::default();
        let query = LakeQuery::ask(reader.db, &mut script, at, None);
        query.read(reader.db, &reader.run(script).await?)
    }

    /// The lake at its newest snapshot, and every table under every name that the catalog remembers.
    pub(crate) async fn read_with_every_name(reader: &mut Transaction<'_>) -> Result<(Self, Vec<TableEntry>)> {
        let (db, mut script) = (reader.db, Script::default());
        let now = LakeQuery::ask(db, &mut script, None, None);
        let ever = LakeQuery::ask_where(db, &mut script, None, None, "1 = 1");
        let results = reader.run(script).await?;
        Ok((now.read(db, &results)?, ever.read(db, &results)?.tables))
    }

    pub(crate) fn table_names(&self) -> Vec<TableName> {
        let mut names: Vec<TableName> = self.live_tables().map(|table| table.name.clone()).collect();
        names.sort_by(|left, right| (left.namespace(), left.name()).cmp(&(right.namespace(), right.name())));
        names
    }

    pub(crate) fn schema(&self, names: &[&str]) -> Option<&SchemaEntry> {
        self.schemas.iter().find(|schema| same_names(&schema.names, names))
    }

    pub(crate) fn table_with_id(&self, id: i64) -> Option<&TableEntry> {
        self.live_tables().find(|table| table.id == id)
    }

    /// The names that lead to a table's schema, outermost first.
    pub(crate) fn schema_names<'n>(&self, table: &'n TableName) -> Result<Vec<&'n str>> {
        match table.namespace() {
            [] => Ok(vec![DEFAULT_SCHEMA]),
            [_, _, ..] if self.settings.format == Format::V1_0 => Err(Error::invalid(format!(
                "{table} has too many parts; write name or schema.name, without the name that DuckDB attaches the \
                 lake as"
            ))),
            names => Ok(names.iter().map(String::as_str).collect()),
        }
    }

    /// The table that had this name at the snapshot; failing that, the one that has been given the name since.
    pub(crate) fn find(&self, name: &TableName) -> Result<Option<&TableEntry>> {
        let schema = self.schema_names(name)?;
        let named = |table: &&TableEntry| table.is_called(&schema, name.name());
        Ok(self.live_tables().filter(named).max_by_key(|table| table.name.name() == name.name()).or_else(|| {
            let renamed = self.tables.iter().filter(named).find(|table| table.end.is_none())?;
            self.live_tables().any(|table| table.id == renamed.id).then_some(renamed)
        }))
    }

    /// Like [`find`](Self::find), with an error that says what the name is or might have meant.
    pub(crate) async fn resolve(&self, reader: &mut Transaction<'_>, name: &TableName) -> Result<&TableEntry> {
        if let Some(table) = self.find(name)? {
            return Ok(table);
        }
        self.refuse_view(reader, name).await?;
        let names = self.table_names();
        let when = self.past.map(|at| format!(" at snapshot {at}")).unwrap_or_default();
        let near = nearest(name.name(), names.iter().map(TableName::name));
        let hint = match names.iter().find(|known| Some(known.name()) == near) {
            Some(near) => format!("did you mean {near}?"),
            None if names.is_empty() => "the lake has no tables".to_owned(),
            None => {
                let shown: Vec<String> = names.iter().take(20).map(TableName::to_string).collect();
                format!("the tables are {}{}", shown.join(", "), if names.len() > 20 { " and more" } else { "" })
            }
        };
        Err(Error::not_found(format!("there is no table {name}{when}; {hint}")))
    }

    pub(crate) async fn refuse_view(&self, reader: &mut Transaction<'_>, name: &TableName) -> Result<()> {
        let Some(schema) = self.schema(&self.schema_names(name)?) else { return Ok(()) };
        let (views, live) = (reader.db.table("view"), live_at(self.past));
        let query = format!("SELECT view_name FROM {views} WHERE schema_id = {} AND {live}", schema.id);
        let (results, slot) = reader.ask(query).await?;
        if results[slot].iter().any(|row| row.text(0).is_ok_and(|view| view.eq_ignore_ascii_case(name.name()))) {
            return Err(Error::unsupported(format!("{name} is a view; name the table that holds its rows")));
        }
        Ok(())
    }

    fn live_tables(&self) -> impl Iterator<Item = &TableEntry> {
        self.tables.iter().filter(|table| self.past.is_none_or(|at| table.begin <= at))
    }
}

/// In id order. A nested schema's path is relative to the data path, not to its parent's.
fn schema_entries(rows: &Rows, data_path: &str) -> Result<Vec<SchemaEntry>> {
    const NAME: usize = 4;
    const PATH: usize = 5;
    const PARENT: usize = 7;
    let by_id = rows.iter().map(|row| Ok((row.integer(0)?, row))).collect::<Result<BTreeMap<_, _>>>()?;
    let mut schemas = Vec::new();
    for (id, row) in &by_id {
        let mut names = vec![row.text(NAME)?.to_owned()];
        let mut next = row.optional_integer(PARENT)?;
        while let Some(parent) = next {
            let Some(parent) = by_id.get(&parent).filter(|_| names.len() < MAX_SCHEMA_DEPTH) else {
                return Err(Error::corrupt(format!(
                    "the parents of schema {id} are missing, form a circle, or nest more than {MAX_SCHEMA_DEPTH} deep"
                )));
            };
            names.push(parent.text(NAME)?.to_owned());
            next = parent.optional_integer(PARENT)?;
        }
        names.reverse();
        schemas.push(SchemaEntry { id: *id, names, folder: as_folder(&resolve_path(data_path, *row, PATH)?) });
    }
    Ok(schemas)
}

fn same_names(left: &[String], right: &[&str]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(left, right)| left.eq_ignore_ascii_case(right))
}
