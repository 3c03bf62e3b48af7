//! What is true of a whole lake: its snapshots and the names of its tables.

use lakecull_core::{Error, Result, TableName, nearest};
use lakecull_sql::Row;

use crate::db::{Db, Transaction, live_at};
use crate::script::{Answers, Script, Slot};
use crate::settings::Settings;

pub(crate) const FORMAT_VERSION: &str = "1.0";
pub(crate) const DEFAULT_SCHEMA: &str = "main";

pub(crate) fn as_folder(path: &str) -> String {
    if path.is_empty() || path.ends_with(['/', '\\']) { path.to_owned() } else { format!("{path}/") }
}

/// Resolves the path in this column of a row, whose next column says whether it is relative.
pub(crate) fn resolve_path(base: &str, row: Row<'_>, column: usize) -> Result<String> {
    Ok(match (row.optional_text(column)?, row.flag(column + 1)?) {
        (None, _) => base.to_owned(),
        (Some(path), Some(false)) => path.to_owned(),
        (Some(path), _) => [base, path].concat(),
    })
}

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

/// A schema.
#[derive(Debug)]
pub(crate) struct Namespace {
    pub(crate) id: i64,
    pub(crate) name: String,
    folder: String,
}

/// A table under one of its names.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub(crate) id: i64,
    pub(crate) name: TableName,
    pub(crate) folder: String,
    pub(crate) schema_id: i64,
    begin: i64,
    end: Option<i64>,
}

/// A lake as one transaction sees it.
#[derive(Debug)]
pub(crate) struct Lake {
    pub(crate) settings: Settings,
    pub(crate) newest: Snapshot,
    /// The snapshot that was asked for, unless that is the newest.
    pub(crate) past: Option<i64>,
    namespaces: Vec<Namespace>,
    tables: Vec<Table>,
}

/// The questions that a [`Lake`] answers.
pub(crate) struct LakeQuery {
    at: Option<i64>,
    settings: Slot,
    newest: Slot,
    wanted: Option<Slot>,
    namespaces: Slot,
    tables: Slot,
}

impl LakeQuery {
    pub(crate) fn ask(db: &Db, script: &mut Script, at: Option<i64>, only_table: Option<i64>) -> Self {
        let snapshots = db.table("snapshot");
        let not_ended = at.map_or(live_at(None), |at| format!("(end_snapshot IS NULL OR end_snapshot > {at})"));
        let only = only_table.map(|id| format!(" AND table_id = {id}")).unwrap_or_default();
        Self {
            at,
            settings: Settings::ask(db, script),
            newest: script.add(format!(
                "SELECT snapshot_id, schema_version, next_catalog_id, next_file_id, snapshot_time IS NULL \
                 FROM {snapshots} ORDER BY snapshot_id DESC LIMIT 1"
            )),
            wanted: at.map(|at| script.add(format!("SELECT 1 FROM {snapshots} WHERE snapshot_id = {at}"))),
            namespaces: script.add(format!(
                "SELECT schema_id, schema_name, path, path_is_relative FROM {} WHERE {not_ended}",
                db.table("schema")
            )),
            tables: script.add(format!(
                "SELECT table_id, schema_id, table_name, path, path_is_relative, begin_snapshot, end_snapshot \
                 FROM {} WHERE {not_ended}{only}",
                db.table("table")
            )),
        }
    }

    pub(crate) fn read(self, db: &Db, answers: &Answers) -> Result<Lake> {
        let settings = Settings::new(db, &answers[self.settings])?;
        let row = answers[self.newest].first().ok_or_else(|| Error::corrupt("the lake has no snapshot"))?;
        let newest = Snapshot {
            id: row.integer(0)?,
            schema_version: row.integer(1)?,
            next_catalog_id: row.integer(2)?,
            next_file_id: row.integer(3)?,
            is_claim: row.flag(4)? == Some(true),
        };
        if let Some(at) = self.at.filter(|_| answers[self.wanted].is_empty()) {
            let why = if (0..newest.id).contains(&at) { "has expired" } else { "does not exist" };
            return Err(Error::not_found(format!("snapshot {at} {why}; the newest is {}", newest.id)));
        }
        let namespace = |row: Row<'_>| {
            let folder = as_folder(&resolve_path(&settings.data_path, row, 2)?);
            Ok(Namespace { id: row.integer(0)?, name: row.text(1)?.to_owned(), folder })
        };
        let mut namespaces = answers[self.namespaces].iter().map(namespace).collect::<Result<Vec<_>>>()?;
        namespaces.sort_by_key(|namespace| namespace.id);
        let mut tables = Vec::new();
        for row in answers[self.tables].iter() {
            let schema_id = row.integer(1)?;
            let Ok(index) = namespaces.binary_search_by_key(&schema_id, |namespace| namespace.id) else { continue };
            tables.push(Table {
                id: row.integer(0)?,
                name: TableName::new([&namespaces[index].name], row.text(2)?),
                folder: as_folder(&resolve_path(&namespaces[index].folder, row, 3)?),
                schema_id,
                begin: row.integer(5)?,
                end: row.optional_integer(6)?,
            });
        }
        Ok(Lake { settings, newest, past: self.at.filter(|at| *at != newest.id), namespaces, tables })
    }
}

impl Lake {
    pub(crate) async fn read(reader: &mut Transaction<'_>, at: Option<i64>) -> Result<Self> {
        let mut script = Script::default();
        let query = LakeQuery::ask(reader.db, &mut script, at, None);
        query.read(reader.db, &reader.run(script).await?)
    }

    pub(crate) fn table_names(&self) -> Vec<TableName> {
        let mut names: Vec<TableName> = self.live_tables().map(|table| table.name.clone()).collect();
        names.sort_by(|left, right| (left.namespace(), left.name()).cmp(&(right.namespace(), right.name())));
        names
    }

    pub(crate) fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.iter().find(|namespace| namespace.name.eq_ignore_ascii_case(name))
    }

    /// The table that had this name at the snapshot; failing that, the one that has been given the name since.
    pub(crate) fn find(&self, name: &TableName) -> Result<Option<&Table>> {
        let schema = schema_of(name)?;
        let named = |table: &&Table| {
            table.name.name().eq_ignore_ascii_case(name.name())
                && table.name.namespace().iter().all(|own| own.eq_ignore_ascii_case(schema))
        };
        Ok(self.live_tables().filter(named).max_by_key(|table| table.name.name() == name.name()).or_else(|| {
            let renamed = self.tables.iter().filter(named).find(|table| table.end.is_none())?;
            self.live_tables().any(|table| table.id == renamed.id).then_some(renamed)
        }))
    }

    /// Like [`find`](Self::find), with an error that says what the name is or might have meant.
    pub(crate) async fn resolve(&self, reader: &mut Transaction<'_>, name: &TableName) -> Result<&Table> {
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
        let Some(namespace) = self.namespace(schema_of(name)?) else { return Ok(()) };
        let (views, live) = (reader.db.table("view"), live_at(self.past));
        let query = format!("SELECT view_name FROM {views} WHERE schema_id = {} AND {live}", namespace.id);
        let (answers, slot) = reader.ask(query).await?;
        if answers[slot].iter().any(|row| row.text(0).is_ok_and(|view| view.eq_ignore_ascii_case(name.name()))) {
            return Err(Error::unsupported(format!("{name} is a view; name the table that holds its rows")));
        }
        Ok(())
    }

    fn live_tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| self.past.is_none_or(|at| table.begin <= at))
    }
}

pub(crate) fn schema_of(name: &TableName) -> Result<&str> {
    match name.namespace() {
        [] => Ok(DEFAULT_SCHEMA),
        [schema] => Ok(schema),
        _ => Err(Error::invalid(format!(
            "{name} has too many parts; write name or schema.name, without the name that DuckDB attaches the lake as"
        ))),
    }
}
