//! What one of lakecull's commits touched, from its record and from the catalog's own rows.

use std::sync::Arc;

use lakecull_core::{DataFileId, Error, Footprint, InlinedRowKey, Result, RowId, SnapshotId, TableState};
use lakecull_sql::Rows;

use super::record::Record;
use super::{entries_query, entry};
use crate::commit::skipped_after;
use crate::db::{Db, Transaction};
use crate::ids::{Ids, table_number};
use crate::lake::LakeQuery;
use crate::script::{Script, Slot};

/// No record that lakecull wrote names more ids, so a damaged one cannot exhaust memory.
pub(super) const MAX_IDS: u64 = 20_000_000;

/// Fails unless the snapshot is lakecull's, and the snapshots that an undo reads have not expired.
pub(crate) async fn footprint(
    reader: &mut Transaction<'_>,
    table: &TableState,
    snapshot: SnapshotId,
) -> Result<Footprint> {
    let (db, id, table_id) = (reader.db, snapshot.get(), table_number(&table.id)?);
    let parent = id.saturating_sub(1);

    let mut script = Script::default();
    let lake = LakeQuery::ask(db, &mut script, Some(id), Some(table_id));
    let own = script.add(entries_query(db, &format!("c.snapshot_id = {id}")));
    let count = |condition| format!("SELECT COUNT(*) FROM {} WHERE snapshot_id {condition}", db.table("snapshot"));
    let (parent_kept, later_kept) = (script.add(count(format!("= {parent}"))), script.add(count(format!("> {id}"))));
    let stores =
        script.add(format!("SELECT table_name FROM {} WHERE table_id = {table_id}", db.table("inlined_data_tables")));
    let results = reader.run(script).await?;
    let lake = lake.read(db, &results)?;

    let not_ours = || {
        Error::invalid(format!(
            "snapshot {id} is not a change that lakecull made to {}, so it cannot be undone; see the table's history",
            table.name
        ))
    };
    let row = results[own].first().ok_or_else(not_ours)?;
    let record = entry(row, table_id)?.record.ok_or_else(not_ours)?;
    let touched = Record::parse(row.text(5)?, table_id).and_then(|record| record.touched);
    let kept = |slot: Slot| results[slot].first().map_or(Ok(0), |row| row.count(0));
    let expired = |what: &str| Error::unsupported(format!("snapshot {id} cannot be undone: {what}"));
    if record.rows_deleted > 0 && kept(parent_kept)? == 0 {
        return Err(expired("the snapshot before it has expired, and with it the old rows"));
    }
    let missing = lake.newest.id.abs_diff(id).abs_diff(kept(later_kept)?);
    if missing > 0 && missing != skipped_after(reader, id).await? {
        return Err(expired("a later snapshot has expired, and with it the record of what that changed"));
    }

    let mut script = Script::default();
    let queries = FileQueries { db, table: table_id, parent, snapshot: id };
    let (mut ended_rows, mut flushed) = (Vec::new(), None);
    if touched.as_ref().is_none_or(|touched| !touched.inlined.is_empty()) {
        let columns = lake.settings.format.inlined_columns();
        let (row_id, begin, end) = (columns.row_id, columns.begin_snapshot, columns.end_snapshot);
        for row in results[stores].iter() {
            let store: Arc<str> = row.text(0)?.into();
            let name = db.named_table(&store)?;
            let slot = script.add(format!("SELECT {row_id}, {begin} FROM {name} WHERE {end} = {id}"));
            ended_rows.push((store, slot));
        }
        flushed = Some(script.add(queries.flushed_since()));
    }
    let unlisted = touched.is_none().then(|| (script.add(queries.may_have_lost_rows()), script.add(queries.added())));
    let found = reader.run_last(script).await?;

    let mut inlined = Vec::new();
    for (store, slot) in ended_rows {
        for row in found[slot].iter() {
            let (row, since) = (RowId(row.integer(0)?), SnapshotId::new(row.integer(1)?));
            inlined.push(InlinedRowKey { store: Arc::clone(&store), row, since });
        }
    }
    let damaged = || Error::corrupt(format!("the record of snapshot {id} is damaged"));
    let listed = |text: &str| Ids::from_text(text, MAX_IDS).ok_or_else(damaged);
    let (files, added) = match &touched {
        Some(touched) => (listed(&touched.files)?, listed(&touched.added)?),
        None => {
            let (files, added) = unlisted.unzip();
            (file_ids(&found[files])?, file_ids(&found[added])?)
        }
    };
    let files: Ids = files.iter().chain(file_ids(&found[flushed])?.iter()).collect();
    Ok(Footprint {
        record,
        parent: Some(SnapshotId::new(parent)),
        files: files.iter().map(DataFileId::Number).collect(),
        inlined,
        added: added.iter().map(DataFileId::Number).collect(),
        partitioning: None,
        lookup: None,
    })
}

/// Queries for the ids of data files that a snapshot is concerned with, beyond those that its record lists.
struct FileQueries<'a> {
    db: &'a Db,
    table: i64,
    parent: i64,
    snapshot: i64,
}

impl FileQueries<'_> {
    /// A flush moves ended inlined rows, with their dates, into a file that is newer than the snapshot but begins
    /// before it. The rows' ends go into a delete file, which tells such a file from most merged ones.
    fn flushed_since(&self) -> String {
        let (newer, has_deletes) = (self.next_file_id(self.snapshot), self.has_newer_delete_file());
        self.live_before(&format!("data_file_id >= {newer} AND (end_snapshot = {} OR {has_deletes})", self.snapshot))
    }

    /// A later delete replaces the snapshot's own delete file, so every file with a newer one is a candidate.
    fn may_have_lost_rows(&self) -> String {
        self.live_before(&format!("(end_snapshot = {} OR {})", self.snapshot, self.has_newer_delete_file()))
    }

    /// A merged file can be back-dated to the snapshot, but has a newer id.
    fn added(&self) -> String {
        let newer = self.next_file_id(self.snapshot);
        self.files_where(&format!("begin_snapshot = {} AND data_file_id < {newer}", self.snapshot))
    }

    fn live_before(&self, condition: &str) -> String {
        let parent = self.parent;
        self.files_where(&format!(
            "begin_snapshot <= {parent} AND (end_snapshot IS NULL OR end_snapshot > {parent}) AND {condition}"
        ))
    }

    fn files_where(&self, condition: &str) -> String {
        let files = self.db.table("data_file");
        format!("SELECT data_file_id FROM {files} WHERE table_id = {} AND {condition}", self.table)
    }

    fn has_newer_delete_file(&self) -> String {
        let (deletes, newer) = (self.db.table("delete_file"), self.next_file_id(self.parent));
        format!("data_file_id IN (SELECT d.data_file_id FROM {deletes} d WHERE d.delete_file_id >= {newer})")
    }

    fn next_file_id(&self, snapshot: i64) -> String {
        format!("(SELECT next_file_id FROM {} WHERE snapshot_id = {snapshot})", self.db.table("snapshot"))
    }
}

fn file_ids(rows: &Rows) -> Result<Ids> {
    rows.iter().map(|row| row.integer(0)).collect()
}
