//! What goes with the oldest snapshots: every catalog row that ended no later than the first one kept.

use std::collections::HashSet;

use lakecull_core::Result;

use super::FILE_PREFIX;
use super::folders::{Folders, file_name};
use crate::commit::{Batch, path_columns};
use crate::db::{Db, Transaction};
use crate::format::Format;
use crate::ids::Ids;
use crate::load::inlined_delete_table;
use crate::script::{Results, Script, Slot};

const OF_A_DATA_FILE: [&str; 4] = ["data_file", "file_column_stats", "file_variant_stats", "file_partition_value"];
/// A table's ended columns, names and partition specs stay as long as it does, since its files are read through them.
const OF_A_TABLE: [&str; 12] = [
    "table",
    "table_stats",
    "table_column_stats",
    "column",
    "column_tag",
    "column_mapping",
    "partition_info",
    "partition_column",
    "sort_info",
    "sort_expression",
    "schema_versions",
    "inlined_data_tables",
];
const ENDED_ALONE: [&str; 4] = ["schema", "view", "tag", "macro"];
/// Rows without a lifetime, each with the table of its owners and the column that joins them.
const OWNED: [(&str, &str, &str); 3] = [
    ("macro_impl", "macro", "macro_id"),
    ("macro_parameters", "macro", "macro_id"),
    ("name_mapping", "column_mapping", "mapping_id"),
];

/// The rows that no snapshot from `oldest_kept` on can see.
pub(super) struct Sweep {
    oldest_kept: i64,
    format: Format,
    tables: Ids,
    data_files: Ids,
    delete_files: Ids,
    /// The id and location of each of those files that the lake's own writers made.
    released: Vec<(i64, String)>,
    /// Tables of inlined rows and deletes, each with a condition for rows that go.
    inlined: Vec<(String, String)>,
    pub(super) inlined_rows: u64,
    /// Those of them whose table goes.
    emptied: Vec<String>,
}

impl Sweep {
    pub(super) async fn find(
        reader: &mut Transaction<'_>,
        format: Format,
        folders: &Folders,
        oldest_kept: i64,
    ) -> Result<Self> {
        let (db, mut script) = (reader.db, Script::default());
        let tables = script.add(format!(
            "SELECT table_id FROM {} GROUP BY table_id \
             HAVING COUNT(end_snapshot) = COUNT(*) AND MAX(end_snapshot) <= {oldest_kept}",
            db.table("table")
        ));
        let mut files = |more: &str, from| {
            let columns = format!("path, path_is_relative, table_id, end_snapshot, data_file_id, {more}");
            script.add_bulk(db.dialect, &columns, &db.table(from))
        };
        let (data_files, delete_files) = (files("mapping_id", "data_file"), files("delete_file_id", "delete_file"));
        let stores = script.add(format!("SELECT table_id, table_name FROM {}", db.table("inlined_data_tables")));
        let probe = |table: &i64| Ok((*table, script.add(db.probe(&inlined_delete_table(*table))?)));
        let probes = folders.tables.keys().map(probe).collect::<Result<Vec<_>>>()?;
        let results = reader.run(script).await?;

        let mut sweep = Self {
            oldest_kept,
            format,
            tables: results[tables].iter().map(|row| row.integer(0)).collect::<Result<_>>()?,
            data_files: Ids::default(),
            delete_files: Ids::default(),
            released: Vec::new(),
            inlined: Vec::new(),
            inlined_rows: 0,
            emptied: Vec::new(),
        };
        let kept_files = sweep.add_files(folders, &results, data_files, delete_files)?;
        let stores = results[stores].iter().map(|row| Ok((row.integer(0)?, db.named_table(row.text(1)?)?)));
        let with_deletes = probes.into_iter().filter(|(_, probe)| !results[*probe].is_empty()).map(|(table, _)| table);
        sweep.add_inlined(reader, stores.collect::<Result<_>>()?, with_deletes.collect(), &kept_files).await?;
        Ok(sweep)
    }

    pub(super) fn files_released(&self) -> u64 {
        self.released.len() as u64
    }

    /// Returns the ids of the data files that stay.
    fn add_files(&mut self, folders: &Folders, results: &Results, data: Slot, deletes: Slot) -> Result<HashSet<i64>> {
        let (mut kept, mut data_files, mut delete_files) = (HashSet::new(), Vec::new(), Vec::new());
        let rows = results[data].iter().map(|row| (row, true)).chain(results[deletes].iter().map(|row| (row, false)));
        for (row, is_data) in rows {
            let (table, data_file) = (row.integer(2)?, row.integer(4)?);
            let has_ended = row.optional_integer(3)?.is_some_and(|end| end <= self.oldest_kept);
            // DuckDB leaves a delete file's row open when it drops the data file.
            if !has_ended && !self.tables.contains(table) && (is_data || kept.contains(&data_file)) {
                kept.extend(is_data.then_some(data_file));
                continue;
            }
            let id = if is_data { data_file } else { row.integer(5)? };
            if is_data { &mut data_files } else { &mut delete_files }.push(id);
            // DuckDB's cleanup removes whatever is scheduled, so an imported file must never be.
            let location = folders.locate(row)?;
            let is_mapped = is_data && row.optional_integer(5)?.is_some();
            let is_inside = folders.tables.get(&table).is_some_and(|folder| location.starts_with(&folder.location));
            if is_inside && !is_mapped && file_name(&location).starts_with(FILE_PREFIX) {
                self.released.push((id, location));
            }
        }
        (self.data_files, self.delete_files) = (Ids::from_iter(data_files), Ids::from_iter(delete_files));
        Ok(kept)
    }

    /// DuckDB's own expiry leaves dead inlined rows and deletes, so these may date from long before this one.
    async fn add_inlined(
        &mut self,
        reader: &mut Transaction<'_>,
        stores: Vec<(i64, String)>,
        with_deletes: Vec<i64>,
        kept_files: &HashSet<i64>,
    ) -> Result<()> {
        let (db, mut script) = (reader.db, Script::default());
        let ended = format!("{} <= {}", self.format.inlined_columns().end_snapshot, self.oldest_kept);
        let mut counts = Vec::new();
        for (table, store) in stores {
            let condition = if self.tables.contains(table) { "1 = 1" } else { &ended };
            counts.push((
                script.add(format!("SELECT COUNT(*) FROM {store} WHERE {condition}")),
                store.clone(),
                condition,
            ));
            self.emptied.extend(self.tables.contains(table).then_some(store));
        }
        let mut by_file = Vec::new();
        for table in with_deletes {
            let store = db.table(&inlined_delete_table(table));
            by_file
                .push((script.add(format!("SELECT file_id, COUNT(*) FROM {store} GROUP BY file_id")), store.clone()));
            self.emptied.extend(self.tables.contains(table).then_some(store));
        }
        let results = reader.run(script).await?;

        for (slot, store, condition) in counts {
            let rows = results[slot].first().map_or(Ok(0), |row| row.count(0))?;
            self.inlined_rows += rows;
            self.inlined.extend((rows > 0).then(|| (store, condition.to_owned())));
        }
        for (slot, store) in by_file {
            let mut gone = Vec::new();
            for row in results[slot].iter() {
                if !kept_files.contains(&row.integer(0)?) {
                    gone.push(row.integer(0)?);
                    self.inlined_rows += row.count(1)?;
                }
            }
            self.inlined.extend(Ids::from_iter(gone).in_few_scans("file_id").map(|files| (store.clone(), files)));
        }
        Ok(())
    }

    /// Removes the rows and schedules the files. Returns the catalog tables that are now empty and unused.
    pub(super) async fn write(self, writer: &mut Transaction<'_>, data_path: &str) -> Result<Vec<String>> {
        let (db, mut batch) = (writer.db, Batch::new(writer));
        for (table, condition) in self.removals(db) {
            batch.execute(format!("DELETE FROM {table} WHERE {condition}"));
            batch.send_if_full().await?;
        }
        let now = db.now();
        for (id, location) in &self.released {
            let path = path_columns(db, location, data_path)?;
            batch.insert("files_scheduled_for_deletion", &format!("{id},{path},{now}"));
            batch.send_if_full().await?;
        }
        batch.transaction().await?;
        Ok(self.emptied)
    }

    /// Each table with a condition for rows that go, owners before what they own.
    fn removals(&self, db: &Db) -> Vec<(String, String)> {
        let mut removals = self.inlined.clone();
        let mut remove = |tables: &[&str], condition: String| {
            removals.extend(tables.iter().map(|table| (db.table(table), condition.clone())));
        };
        remove(&["snapshot", "snapshot_changes"], format!("snapshot_id < {}", self.oldest_kept));
        self.data_files.in_few_scans("data_file_id").for_each(|files| remove(&OF_A_DATA_FILE, files));
        self.delete_files.in_few_scans("delete_file_id").for_each(|files| remove(&["delete_file"], files));
        self.tables.in_few_scans("table_id").for_each(|tables| remove(&OF_A_TABLE, tables));
        remove(&ENDED_ALONE, format!("end_snapshot <= {}", self.oldest_kept));
        if self.format == Format::V1_1 {
            remove(&["view_column_tag"], format!("end_snapshot <= {}", self.oldest_kept));
        }
        for (table, owners, id) in OWNED {
            remove(&[table], format!("{id} NOT IN (SELECT {id} FROM {})", db.table(owners)));
        }
        removals
    }
}
