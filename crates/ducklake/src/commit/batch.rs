//! Writes, gathered into few statements and few round trips.

use lakecull_core::{Conflict, Error, Result};

use crate::catalog_tables::insert_into;
use crate::db::{Db, Transaction};
use crate::lake::Snapshot;
use crate::script::{Script, Slot};

/// A script is sent once it is this long: a quarter of the smallest default packet limit, MySQL 5.7's.
const SCRIPT_BYTES: usize = 1 << 20;

/// The writes of one commit that have not been sent yet.
pub(crate) struct Batch<'t, 'a> {
    pub(crate) db: &'a Db,
    writer: &'t mut Transaction<'a>,
    script: Script,
    /// Statements that must change an exact number of rows, and what it means if they do not.
    counted: Vec<(Slot, u64, Conflict)>,
    /// The rows to insert into each table, as SQL. They are sent after the other statements, in any order.
    inserts: Vec<(&'static str, String)>,
    bytes: usize,
}

/// What `snapshot_changes` says about a snapshot.
pub(crate) struct Description<'a> {
    pub(crate) tokens: Vec<String>,
    pub(crate) author: Option<&'a str>,
    pub(crate) message: Option<&'a str>,
    pub(crate) extra_info: String,
}

impl<'t, 'a> Batch<'t, 'a> {
    pub(crate) fn new(writer: &'t mut Transaction<'a>) -> Self {
        Self { db: writer.db, writer, script: Script::default(), counted: Vec::new(), inserts: Vec::new(), bytes: 0 }
    }

    /// Adds a row, with its values in the order of format 1.0's columns.
    pub(crate) fn insert(&mut self, table: &'static str, values: &str) {
        self.bytes += values.len() + 3;
        match self.inserts.iter_mut().find(|(name, _)| *name == table) {
            Some((_, rows)) => rows.extend([",(", values, ")"]),
            None => self.inserts.push((table, format!("({values})"))),
        }
    }

    pub(crate) fn execute(&mut self, statement: String) -> Slot {
        self.bytes += statement.len();
        self.script.add(statement)
    }

    pub(crate) fn execute_on(&mut self, rows: u64, statement: String, otherwise: Conflict) {
        let slot = self.execute(statement);
        self.counted.push((slot, rows, otherwise));
    }

    pub(crate) async fn send_if_full(&mut self) -> Result<()> {
        if self.bytes >= SCRIPT_BYTES { self.send().await } else { Ok(()) }
    }

    /// The transaction, for reading. All writes so far have been sent.
    pub(crate) async fn transaction(&mut self) -> Result<&mut Transaction<'a>> {
        if self.bytes > 0 {
            self.send().await?;
        }
        Ok(self.writer)
    }

    /// Completes the claimed snapshot, and sends whatever is left.
    pub(crate) async fn finish(mut self, snapshot: Snapshot, description: Description<'_>) -> Result<()> {
        let (db, Snapshot { id, schema_version, next_catalog_id, next_file_id, .. }) = (self.db, snapshot);
        self.execute(format!(
            "UPDATE {} SET snapshot_time = {}, schema_version = {schema_version}, next_catalog_id = {next_catalog_id}, \
             next_file_id = {next_file_id} WHERE snapshot_id = {id}",
            db.table("snapshot"),
            db.now()
        ));
        let tokens = description.tokens.join(",");
        let texts = [Some(&*tokens), description.author, description.message, Some(&description.extra_info)];
        let texts = texts.into_iter().map(|text| db.dialect.text_or_null(text)).collect::<Result<Vec<_>>>()?;
        self.insert("snapshot_changes", &format!("{id},{}", texts.join(",")));
        self.send().await
    }

    async fn send(&mut self) -> Result<()> {
        let mut script = std::mem::take(&mut self.script);
        for (table, rows) in self.inserts.drain(..) {
            script.add(insert_into(self.db, table)? + &rows);
        }
        self.bytes = 0;
        let results = self.writer.run(script).await?;
        match self.counted.drain(..).find(|(slot, rows, _)| results[*slot].affected != *rows) {
            Some((_, _, conflict)) => Err(Error::from(conflict)),
            None => Ok(()),
        }
    }
}

/// A location as the two columns `path` and `path_is_relative`.
pub(crate) fn path_columns(db: &Db, location: &str, base: &str) -> Result<String> {
    let relative = location.strip_prefix(base);
    Ok(format!("{},{}", db.dialect.text(relative.unwrap_or(location))?, relative.is_some()))
}
