//! What already hides rows of a table's data files: delete files, and positions kept in the catalog.

use foldhash::HashMap;
use lakecull_core::{
    Carry, DatedPositions, DeleteId, DeleteSource, ExistingDelete, OnRetire, Positions, Result, SnapshotId,
};
use lakecull_sql::{Row, Rows};

use super::definition::{Definition, inlined_delete_table};
use super::entry::stored_file;
use crate::db::{Db, live_at};
use crate::ids::Ids;
use crate::script::{Script, Slot};

/// Despite its name, `row_id` is a position in the file.
pub(super) const INLINED_COLUMNS: &str = "file_id, row_id, begin_snapshot";
pub(super) const FILE_COLUMNS: &str = "data_file_id, delete_count, partial_max, delete_file_id, begin_snapshot, \
                                       format, path, path_is_relative, file_size_bytes, footer_size, encryption_key";

pub(super) fn ask_inlined(db: &Db, script: &mut Script, definition: &Definition) -> Option<Slot> {
    let mut from = db.table(&inlined_delete_table(definition.table.id));
    from.extend(definition.past.map(|at| format!(" WHERE begin_snapshot <= {at}")));
    definition.has_inlined_deletes.then(|| script.add_bulk(db.dialect, INLINED_COLUMNS, &from))
}

pub(super) fn ask_counts(db: &Db, script: &mut Script, definition: &Definition) -> Slot {
    script.add_bulk(db.dialect, "data_file_id, delete_count, partial_max", &live_delete_files(db, definition))
}

pub(super) fn ask_files(db: &Db, script: &mut Script, definition: &Definition, files: &Ids) -> Slot {
    script.add_bulk(
        db.dialect,
        FILE_COLUMNS,
        &format!("{} AND {}", live_delete_files(db, definition), files.covering("data_file_id")),
    )
}

fn live_delete_files(db: &Db, definition: &Definition) -> String {
    format!("{} WHERE table_id = {} AND {}", db.table("delete_file"), definition.table.id, live_at(definition.past))
}

/// The deletes of each data file.
#[derive(Debug)]
pub(super) struct Deletes(HashMap<i64, Vec<ExistingDelete>>);

impl Deletes {
    /// From the answer to [`ask_inlined`].
    pub(super) fn inlined(rows: &Rows) -> Result<Self> {
        let mut by_file: HashMap<i64, (DatedPositions, u64)> = HashMap::default();
        for row in rows.iter() {
            let (positions, listed) = by_file.entry(row.integer(0)?).or_default();
            positions.add(Some(SnapshotId::new(row.integer(2)?)), Positions::from([row.count(1)?]));
            *listed += 1;
        }
        let delete = |(positions, listed): (DatedPositions, u64)| {
            let since = positions.groups().next().and_then(|(date, _)| date);
            ExistingDelete {
                id: DeleteId::Name("inlined".into()),
                since,
                count: Some(listed).filter(|listed| *listed == positions.all().len()),
                source: DeleteSource::Inlined(positions),
                carry: Carry::IfOverlapping,
                on_retire: OnRetire::Folds,
            }
        };
        Ok(Self(by_file.into_iter().map(|(file, inlined)| (file, vec![delete(inlined)])).collect()))
    }

    /// Adds the answer to [`ask_files`].
    pub(super) fn add_files(&mut self, rows: &Rows, definition: &Definition, files: &Ids) -> Result<()> {
        for row in rows.iter() {
            let data_file = row.integer(0)?;
            if !files.contains(data_file) {
                continue;
            }
            let deletes = self.0.entry(data_file).or_default();
            deletes.reserve_exact(1);
            deletes.push(delete_file(row, &definition.table.folder, definition.past)?);
        }
        Ok(())
    }

    pub(super) fn take(&mut self, data_file: i64) -> Vec<ExistingDelete> {
        let mut deletes = self.0.remove(&data_file).unwrap_or_default();
        deletes.sort_unstable_by(|left, right| left.id.cmp(&right.id));
        deletes
    }

    /// The live rows in all of these files, if the inlined deletes and the answer to [`ask_counts`] settle that.
    ///
    /// Each file is its id and its record count, or none if some of its rows are later than the snapshot.
    pub(super) fn live_rows(
        &self,
        counts: &Rows,
        mut files: impl Iterator<Item = (i64, Option<u64>)>,
        past: Option<i64>,
    ) -> Result<Option<u64>> {
        let mut deleted: HashMap<i64, Option<u64>> =
            self.0.iter().map(|(file, deletes)| (*file, deletes.first().and_then(|only| only.count))).collect();
        for row in counts.iter() {
            let count = exact_count(row.optional_integer(1)?, row.optional_integer(2)?, past);
            // Two sources can share positions, so their counts cannot be added up.
            deleted.entry(row.integer(0)?).and_modify(|count| *count = None).or_insert(count);
        }
        Ok(files.try_fold(0_u64, |sum, (id, whole)| {
            sum.checked_add(whole?.checked_sub(deleted.get(&id).copied().unwrap_or(Some(0))?)?)
        }))
    }
}

/// Reads a row of [`FILE_COLUMNS`], for the snapshot `past` or the newest.
pub(super) fn delete_file(row: Row<'_>, folder: &str, past: Option<i64>) -> Result<ExistingDelete> {
    let file = stored_file(folder, row, 6, 10)?;
    let source = match row.optional_text(5)?.unwrap_or("parquet") {
        format if format.eq_ignore_ascii_case("parquet") => DeleteSource::Positions { file, shared: false },
        format if format.eq_ignore_ascii_case("puffin") => DeleteSource::Vector { file, blob: None },
        format => DeleteSource::Unreadable { file, format: format.into() },
    };
    Ok(ExistingDelete {
        id: DeleteId::Number(row.integer(3)?),
        source,
        since: Some(SnapshotId::new(row.integer(4)?)),
        count: exact_count(row.optional_integer(1)?, row.optional_integer(2)?, past),
        carry: Carry::Always,
        on_retire: OnRetire::Ends,
    })
}

/// A delete file can date positions after a past snapshot even when it has no `partial_max`: a flush writes such files.
fn exact_count(count: Option<i64>, partial_max: Option<i64>, past: Option<i64>) -> Option<u64> {
    let all_count = past.is_none_or(|at| partial_max.is_some_and(|latest| latest <= at));
    u64::try_from(count.filter(|_| all_count)?).ok()
}
