//! A table's data files as every snapshot sees them, for a swap.

use std::sync::Arc;

use foldhash::HashMap;
use lakecull_core::{
    ColumnLookup, ConstantColumn, DataFile, DataFileId, ExistingDelete, Facts, FieldId, FileEntry, FilePast, FileScope,
    Lifetime, Payload, Result, RowId, Schema, Selection, SnapshotId, SortOrder, StoredPartition, TableState, Value,
};
use lakecull_sql::{Row, Rows};

use super::definition::inlined_delete_table;
use super::definition_of;
use super::deletes::{self, Deletes};
use super::entry::{file_format, stored_file};
use super::mapping::Mappings;
use super::sort;
use crate::columns::{Columns, StoredColumns};
use crate::db::Transaction;
use crate::ids::{Ids, file_number};
use crate::paths::file_name;
use crate::script::Script;

/// The entries of a loaded table's files, as they are now.
pub(crate) async fn file_entries(
    reader: &mut Transaction<'_>,
    state: &TableState,
    scope: FileScope,
) -> Result<Vec<FileEntry>> {
    let table = &definition_of(state)?.table;
    if scope == FileScope::EverySnapshot {
        return entries(reader, table.id, &table.folder, None).await;
    }
    let loaded = state.files.iter().map(|file| file_number(&file.id)).collect::<Result<Ids>>()?;
    let mut found = entries(reader, table.id, &table.folder, Some(&loaded)).await?;
    found.retain(|entry| entry.past.as_ref().is_some_and(|past| past.lifetime.end.is_none()));
    Ok(found)
}

/// The entries of all of a table's data files or of `only` some, in id order. The table may have been dropped.
pub(crate) async fn entries(
    reader: &mut Transaction<'_>,
    table: i64,
    folder: &str,
    only: Option<&Ids>,
) -> Result<Vec<FileEntry>> {
    let db = reader.db;
    let wanted = only.map(|ids| format!(" AND {}", ids.covering("data_file_id"))).unwrap_or_default();
    let mut script = Script::default();
    let mut select = |columns: &str, from: &str| {
        script.add_bulk(db.dialect, columns, &format!("{} WHERE table_id = {table}{wanted}", db.table(from)))
    };
    let files = select(
        "data_file_id, path, path_is_relative, file_size_bytes, footer_size, row_id_start, file_format, partition_id, \
         record_count, mapping_id, begin_snapshot, partial_max, end_snapshot, encryption_key",
        "data_file",
    );
    let delete_files = select(&format!("{}, end_snapshot", deletes::FILE_COLUMNS), "delete_file");
    let partition_values = select("data_file_id, partition_key_index, partition_value", "file_partition_value");
    let (columns, mappings) = (script.add(Columns::query(db, table)), script.add(Mappings::query(db, table)));
    let sort_keys = script.add(sort::query(db, table));
    let has_inlined_deletes = script.add(db.probe(&inlined_delete_table(table))?);
    let results = reader.run(script).await?;

    let mut inlined_deletes = Deletes::inlined(&Rows::default())?;
    if !results[has_inlined_deletes].is_empty() {
        let wanted = only.map(|ids| format!(" WHERE {}", ids.covering("file_id"))).unwrap_or_default();
        let from = db.table(&inlined_delete_table(table)) + &wanted;
        let mut script = Script::default();
        let listed = script.add_bulk(db.dialect, deletes::INLINED_COLUMNS, &from);
        inlined_deletes = Deletes::inlined(&reader.run_last(script).await?[listed])?;
    }

    let columns = Columns::new(&results[columns])?;
    let mut maker = EntryMaker {
        folder,
        sort_order: sort::sort_order(&results[sort_keys], &columns.schema(None)?)?.map(Arc::new),
        null_typed: columns.null_typed().collect(),
        stored_columns: StoredColumns::new(&columns),
        columns: &columns,
        mappings: Mappings::new(&results[mappings])?,
        delete_files: delete_files_by_file(&results[delete_files], folder)?,
        inlined_deletes,
        partition_values: partition_values_by_file(&results[partition_values])?,
    };
    let mut rows = results[files].iter().map(|row| Ok((row.integer(0)?, row))).collect::<Result<Vec<_>>>()?;
    rows.retain(|(id, _)| only.is_none_or(|ids| ids.contains(*id)));
    rows.sort_unstable_by_key(|(id, _)| *id);
    rows.into_iter().map(|(id, row)| maker.entry(id, row)).collect()
}

/// A delete file, and the first snapshot that no longer sees it.
type DeleteFile = (ExistingDelete, Option<SnapshotId>);

/// The index of a partition key, and its text.
type PartitionValue = (i64, Option<String>);

/// Joins a data file's row with the rows of other catalog tables that belong to it.
struct EntryMaker<'a> {
    folder: &'a str,
    columns: &'a Columns,
    sort_order: Option<Arc<SortOrder>>,
    null_typed: Vec<FieldId>,
    stored_columns: StoredColumns<'a>,
    mappings: Mappings,
    delete_files: HashMap<i64, Vec<DeleteFile>>,
    inlined_deletes: Deletes,
    partition_values: HashMap<i64, Vec<PartitionValue>>,
}

impl EntryMaker<'_> {
    fn entry(&mut self, id: i64, row: Row<'_>) -> Result<FileEntry> {
        let stored = stored_file(self.folder, row, 1, 13)?;
        let (mapping, begin) = (row.optional_integer(9)?, row.integer(10)?);
        let latest = row.optional_integer(11)?.map_or(begin, |latest| latest.max(begin));
        let end = row.optional_integer(12)?.map(SnapshotId::new);
        let columns = self.stored_columns.of_rows_from(begin, latest)?;
        let (lookup, constants) = self.find_columns(mapping, &stored.location, columns.as_deref(), latest)?;

        let delete_files = self.delete_files.remove(&id).unwrap_or_default();
        let deletes_overlap = any_overlap(&delete_files, end);
        let (mut deletes, mut ended_deletes) = (self.inlined_deletes.take(id), Vec::new());
        for (delete, delete_end) in delete_files {
            let ends_first = delete_end.is_some_and(|delete_end| end.is_none_or(|end| delete_end < end));
            if ends_first { &mut ended_deletes } else { &mut deletes }.push(delete);
        }
        deletes.sort_unstable_by(|left, right| left.id.cmp(&right.id));

        let mut values = self.partition_values.remove(&id).unwrap_or_default();
        values.sort_unstable();
        let values = values.into_iter().map(|(_, value)| value).collect();
        let is_owned = mapping.is_none() && file_name(&stored.location).starts_with("ducklake-");
        let file = DataFile {
            id: DataFileId::Number(id),
            stored,
            format: file_format(row.optional_text(6)?),
            record_count: row.count(8)?,
            first_row_id: row.optional_integer(5)?.map(RowId),
            version: Some(begin),
            has_later_rows: false,
            dates_rows: row.optional_integer(11)?.is_some(),
            sort_order: None,
            lookup,
            constants,
            facts: Facts::default(),
            deletes,
            payload: Payload::default(),
        };
        let lifetime = Lifetime { begin: SnapshotId::new(begin), latest: SnapshotId::new(latest), end };
        Ok(FileEntry {
            file: Arc::new(file),
            partition: StoredPartition { spec: row.optional_integer(7)?, values },
            added_by: None,
            past: Some(FilePast {
                lifetime,
                columns,
                sort_order: self.sort_order.clone(),
                ended_deletes,
                deletes_overlap,
                is_owned,
            }),
        })
    }

    fn find_columns(
        &self,
        mapping: Option<i64>,
        location: &str,
        columns: Option<&Schema>,
        latest: i64,
    ) -> Result<(ColumnLookup, Vec<ConstantColumn>)> {
        let (lookup, mut constants) = match mapping {
            None => (ColumnLookup::IdsElsePosition, Vec::new()),
            Some(id) => {
                let no_columns = Schema::default();
                let columns = columns.unwrap_or(&no_columns);
                let all = Selection { output: columns.column_ids(), ..Selection::nothing() };
                self.mappings.get(id)?.apply(location, columns, &all)?
            }
        };
        for field in self.null_typed.iter().filter(|field| self.columns.is_always_null(**field, latest)) {
            constants.push(ConstantColumn { field: *field, value: Value::Null, overrides_file: true });
        }
        Ok((lookup, constants))
    }
}

/// Each data file's are in the order in which they began.
fn delete_files_by_file(rows: &Rows, folder: &str) -> Result<HashMap<i64, Vec<DeleteFile>>> {
    let mut by_file: HashMap<i64, Vec<DeleteFile>> = HashMap::default();
    for row in rows.iter() {
        let end = row.optional_integer(11)?.map(SnapshotId::new);
        by_file.entry(row.integer(0)?).or_default().push((deletes::delete_file(row, folder, None)?, end));
    }
    for files in by_file.values_mut() {
        files.sort_unstable_by(|(left, _), (right, _)| (left.since, &left.id).cmp(&(right.since, &right.id)));
    }
    Ok(by_file)
}

/// Whether some snapshot that sees the data file sees two of its delete files, given in the order in which they began.
fn any_overlap(delete_files: &[DeleteFile], data_end: Option<SnapshotId>) -> bool {
    let is_before = |begin: Option<SnapshotId>, end: Option<SnapshotId>| end.is_none() || begin < end;
    let seen = delete_files.iter().filter(|(file, end)| is_before(file.since, *end) && is_before(file.since, data_end));
    seen.clone().zip(seen.skip(1)).any(|((_, earlier_end), (later, _))| is_before(later.since, *earlier_end))
}

fn partition_values_by_file(rows: &Rows) -> Result<HashMap<i64, Vec<PartitionValue>>> {
    let mut by_file: HashMap<i64, Vec<_>> = HashMap::default();
    for row in rows.iter() {
        by_file.entry(row.integer(0)?).or_default().push((row.integer(1)?, row.optional_text(2)?.map(str::to_owned)));
    }
    Ok(by_file)
}
