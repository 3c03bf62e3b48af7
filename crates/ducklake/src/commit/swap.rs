//! Exchanging files in every snapshot: the sources' rows leave the catalog, and back-dated ones take their place.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lakecull_core::erasure::{DeleteEdit, NewDelete};
use lakecull_core::{
    Carried, ConflictReason, DataFile, DeleteId, Error, FileEntry, Lifetime, Lineage, Replacement, Result, SnapshotId,
    Swap, WrittenDelete,
};

use super::added::{insert_column_statistics, leaf_types};
use super::batch::{Batch, path_columns};
use crate::db::{advance, or_null};
use crate::file_keys::key_column;
use crate::history::retarget;
use crate::ids::{Ids, file_number};
use crate::load::{self, inlined_delete_table};
use crate::paths::file_name;
use crate::settings::Settings;

const ROWS_PER_STATEMENT: usize = 5_000;

/// Most of these tables have no index, so each statement reads all of one. This many make under a megabyte of SQL.
const CONDITIONS_PER_STATEMENT: usize = 16;

/// Writes the swaps of one table into a claimed snapshot.
pub(crate) struct Exchange<'e, 't, 'a> {
    pub(crate) batch: &'e mut Batch<'t, 'a>,
    pub(crate) settings: &'e Settings,
    pub(crate) table: i64,
    pub(crate) folder: &'e str,
    pub(crate) next_file_id: &'e mut i64,
}

/// The ids of the catalog rows that go.
#[derive(Default)]
struct Removed {
    data_files: Vec<i64>,
    delete_files: Vec<i64>,
    with_inlined_deletes: Vec<i64>,
    /// The ids and locations of the data files that the lake wrote.
    owned: Vec<(i64, String)>,
}

impl Exchange<'_, '_, '_> {
    /// Stages the swaps, unless a source is no longer as it was read. Then it stages nothing, and returns that source.
    pub(crate) async fn stage(mut self, swaps: &[Swap]) -> Result<Option<(ConflictReason, Arc<DataFile>)>> {
        if swaps.is_empty() {
            return Ok(None);
        }
        let sources = || swaps.iter().flat_map(Swap::sources);
        let ids = sources().map(|source| file_number(&source.file.id)).collect::<Result<Ids>>()?;
        let current = load::entries(self.batch.transaction().await?, self.table, self.folder, Some(&ids)).await?;
        let current: HashMap<_, _> = current.iter().map(|entry| (&entry.file.id, entry)).collect();
        for source in sources() {
            if let Some(reason) = source.conflict_with(current.get(&source.file.id).copied()) {
                return Ok(Some((reason, Arc::clone(&source.file))));
            }
        }

        // DuckDB caches a table's statistics under this counter, so it moves even if no file is added.
        self.new_file_id()?;
        let (mut removed, mut new_ids) = (Removed::default(), Vec::new());
        for swap in swaps {
            for source in swap.sources().iter().filter_map(|source| current.get(&source.file.id)) {
                self.take_out(source, matches!(swap, Swap::Files { .. }), &mut removed)?;
                self.batch.send_if_full().await?;
            }
            new_ids.push(self.put_in(swap)?);
            self.batch.send_if_full().await?;
        }
        self.forget_variant_shapes(swaps);
        self.release(std::mem::take(&mut removed.owned)).await?;
        self.remove(removed).await?;
        retarget(self.batch, self.table, swaps, &new_ids).await?;
        Ok(None)
    }

    /// The table's statistics may say that every file has shredded a variant alike, and the replacements shred none.
    fn forget_variant_shapes(&mut self, swaps: &[Swap]) {
        let replaced = swaps.iter().filter(|swap| matches!(swap, Swap::Files { .. }));
        let schemas = replaced.filter_map(|swap| swap.sources().first()?.past.as_ref()?.columns.as_deref());
        let variants = schemas.flat_map(leaf_types).filter(|(_, ty)| ty.carried() == Some(Carried::Variant));
        let (statistics, table) = (self.batch.db.table("table_column_stats"), self.table);
        for (columns, _) in variants.map(|(field, _)| i64::from(field.0)).collect::<Ids>().exactly("column_id") {
            self.batch.execute(format!("DELETE FROM {statistics} WHERE table_id = {table} AND {columns}"));
        }
    }

    /// Notes the rows of a source's deletes for removal, and of the source itself if `whole`, and schedules the delete files.
    fn take_out(&mut self, source: &FileEntry, whole: bool, removed: &mut Removed) -> Result<()> {
        let id = file_number(&source.file.id)?;
        for delete in source.all_deletes() {
            match (&delete.id, delete.source.file()) {
                (DeleteId::Number(delete_id), Some(stored)) => {
                    removed.delete_files.push(*delete_id);
                    self.schedule(*delete_id, &stored.location)?;
                }
                _ => removed.with_inlined_deletes.push(id),
            }
        }
        if whole {
            removed.data_files.push(id);
            if source.past.as_ref().is_some_and(|past| past.is_owned) {
                removed.owned.push((id, source.file.stored.location.clone()));
            }
        }
        Ok(())
    }

    /// Schedules data files, except those that some table has imported: DuckDB's cleanup removes whatever is scheduled.
    ///
    /// An import may spell the path in any way, so the unique name decides.
    async fn release(&mut self, files: Vec<(i64, String)>) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let data_files = self.batch.db.table("data_file");
        let query = format!("SELECT path FROM {data_files} WHERE mapping_id IS NOT NULL AND path LIKE '%ducklake-%'");
        let (results, paths) = self.batch.transaction().await?.ask(query).await?;
        let imported = results[paths].iter().map(|row| row.text(0).map(file_name)).collect::<Result<HashSet<_>>>()?;
        for (id, location) in files.iter().filter(|(_, location)| !imported.contains(file_name(location))) {
            self.schedule(*id, location)?;
            self.batch.send_if_full().await?;
        }
        Ok(())
    }

    fn schedule(&mut self, id: i64, location: &str) -> Result<()> {
        let db = self.batch.db;
        let path = path_columns(db, location, &self.settings.data_path)?;
        self.batch.insert("files_scheduled_for_deletion", &format!("{id},{path},{}", db.now()));
        Ok(())
    }

    /// Registers a swap's new files, and returns the ids of the data files among them.
    fn put_in(&mut self, swap: &Swap) -> Result<Vec<i64>> {
        let source = swap.sources().first().and_then(|source| Some((source, source.past.as_ref()?)));
        let (source, past) = source.ok_or_else(|| Error::invalid("a swap needs a source with a past"))?;
        match swap {
            Swap::Deletes { with, .. } => {
                self.insert_delete_file(file_number(&source.file.id)?, with, past.lifetime.end)?;
                Ok(Vec::new())
            }
            Swap::Files { replacements, .. } => {
                replacements.iter().map(|replacement| self.insert_data_file(source, replacement)).collect()
            }
        }
    }

    fn insert_data_file(&mut self, like: &FileEntry, replacement: &Replacement) -> Result<i64> {
        let Replacement { file, lifetime: Lifetime { begin, latest, end }, deletes, inherited } = replacement;
        let (db, table, id) = (self.batch.db, self.table, self.new_file_id()?);
        // With a `row_id_start`, DuckDB's next merge would ignore the stored ids and number the rows afresh.
        let values = format!(
            "{id},{table},{begin},{},NULL,{},'parquet',{},{},{},NULL,{},{},NULL,{}",
            or_null(*end),
            path_columns(db, &file.stored.location, self.folder)?,
            file.record_count,
            file.stored.size,
            or_null(file.stored.footer_size),
            or_null(like.partition.spec),
            key_column(&file.stored),
            or_null((file.lineage == Lineage::KeepsIdsAndVersions).then_some(latest)),
        );
        self.batch.insert("data_file", &values);
        for (index, text) in like.partition.values.iter().enumerate() {
            let text = db.dialect.text_or_null(text.as_deref())?;
            self.batch.insert("file_partition_value", &format!("{id},{table},{index},{text}"));
        }
        let columns = like.past.as_ref().and_then(|past| past.columns.as_deref());
        let leaves = leaf_types(columns.ok_or_else(|| Error::invalid("a swap's source has no faithful copy"))?);
        for column in &file.columns {
            if let Some(ty) = leaves.get(&column.field) {
                insert_column_statistics(self.batch, id, table, column, ty)?;
            }
        }
        if let Some(deletes) = deletes {
            self.insert_delete_file(id, deletes, *end)?;
        }
        for edit in inherited {
            self.inherit_delete(id, edit)?;
        }
        Ok(id)
    }

    /// It copies the lifetime from the old delete file's row, so it must run before that is removed.
    fn inherit_delete(&mut self, data_file: i64, edit: &DeleteEdit) -> Result<()> {
        let db = self.batch.db;
        match (&edit.new, &edit.old.id) {
            (None, _) => {}
            (Some(NewDelete::File(written)), DeleteId::Number(old)) => {
                let statement = format!(
                    "INSERT INTO {0} (delete_file_id, table_id, begin_snapshot, end_snapshot, data_file_id, path, \
                     path_is_relative, format, delete_count, file_size_bytes, footer_size, encryption_key, partial_max) \
                     SELECT {1}, table_id, begin_snapshot, end_snapshot, {data_file}, {2}, 'parquet', {3}, {4}, {5}, \
                     {6}, partial_max FROM {0} WHERE delete_file_id = {old}",
                    db.table("delete_file"),
                    self.new_file_id()?,
                    path_columns(db, &written.stored.location, self.folder)?,
                    written.count,
                    written.stored.size,
                    or_null(written.stored.footer_size),
                    key_column(&written.stored),
                );
                self.batch.execute(statement);
            }
            (Some(NewDelete::Inlined(positions)), _) => {
                let dated =
                    positions.groups().flat_map(|(date, group)| group.iter().map(move |at| (at, or_null(date))));
                let rows: Vec<String> =
                    dated.map(|(position, date)| format!("({data_file},{position},{date})")).collect();
                let store = db.table(&inlined_delete_table(self.table));
                for rows in rows.chunks(ROWS_PER_STATEMENT) {
                    let rows = rows.join(",");
                    self.batch.execute(format!("INSERT INTO {store} (file_id, row_id, begin_snapshot) VALUES {rows}"));
                }
            }
            (Some(NewDelete::File(_)), DeleteId::Name(_)) => {
                return Err(Error::invalid("a delete file cannot stand in for inlined deletes"));
            }
        }
        Ok(())
    }

    fn insert_delete_file(&mut self, data_file: i64, written: &WrittenDelete, end: Option<SnapshotId>) -> Result<()> {
        let dates = written.dates.as_ref().ok_or_else(|| Error::invalid("a swap's delete file must date its rows"))?;
        let values = format!(
            "{},{},{},{},{data_file},{},'parquet',{},{},{},{},{}",
            self.new_file_id()?,
            self.table,
            dates.start(),
            or_null(end),
            path_columns(self.batch.db, &written.stored.location, self.folder)?,
            written.count,
            written.stored.size,
            or_null(written.stored.footer_size),
            key_column(&written.stored),
            dates.end()
        );
        self.batch.insert("delete_file", &values);
        Ok(())
    }

    async fn remove(&mut self, removed: Removed) -> Result<()> {
        let Removed { data_files, delete_files, with_inlined_deletes, .. } = removed;
        let inlined_deletes = inlined_delete_table(self.table);
        let of_data_files = ["data_file", "file_column_stats", "file_variant_stats", "file_partition_value"];
        let removals: [(&[&str], &str, Vec<i64>); 3] = [
            (&of_data_files, "data_file_id", data_files),
            (&["delete_file"], "delete_file_id", delete_files),
            (&[&inlined_deletes], "file_id", with_inlined_deletes),
        ];
        for (tables, column, ids) in removals {
            let conditions: Vec<_> = Ids::from_iter(ids).exactly(column).map(|(condition, _)| condition).collect();
            for condition in conditions.chunks(CONDITIONS_PER_STATEMENT).map(|some| some.join(" OR ")) {
                for table in tables {
                    self.batch.execute(format!("DELETE FROM {} WHERE {condition}", self.batch.db.table(table)));
                }
                self.batch.send_if_full().await?;
            }
        }
        Ok(())
    }

    fn new_file_id(&mut self) -> Result<i64> {
        let id = *self.next_file_id;
        *self.next_file_id = advance(id, 1)?;
        Ok(id)
    }
}
