//! A table's history, and the rows that lakecull's commits in it removed and inserted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{
    ColumnLookup, DataFile, DataFileId, DeleteEncoding, Error, FieldId, FileFormat, Filter, Footprint, HistoryEntry,
    Operation, Positions, Result, Schema, Selection, SnapshotId, TableState, Zone,
};

use super::rows::{RowSet, files_by_id};
use crate::ops::engine::Engine;
use crate::rewrite::{Origin, provenance};

/// The history that leads to one loaded state of a table.
pub(super) struct History<'a> {
    pub(super) engine: &'a Engine,
    pub(super) now: &'a Arc<TableState>,
    pub(super) zone: Zone,
    /// Oldest first. Only this order counts, because Iceberg's snapshot ids are random.
    entries: Vec<HistoryEntry>,
    undone: HashSet<SnapshotId>,
    /// The newest erasure. None is among the entries: it changes every snapshot alike, so it is no step between two.
    pub(super) last_erasure: Option<SnapshotId>,
}

/// The rows that one of lakecull's commits changed.
pub(super) struct PastCommit {
    /// The rows that it removed, in the snapshot before it.
    pub(super) removed: RowSet,
    /// The rows that it inserted or restored, in its own snapshot.
    pub(super) inserted: RowSet,
    /// The rows that it kept, of each file that it rewrote.
    pub(super) copied: Vec<Copied>,
}

/// The surviving rows of a file that a copy-on-write change rewrote.
pub(super) struct Copied {
    pub(super) from: RowSet,
    pub(super) to: RowSet,
}

/// The positions that a rewrite left out of a file, and the files that it wrote.
type Copies = (Positions, Vec<Arc<DataFile>>);

impl<'a> History<'a> {
    pub(super) async fn load(engine: &'a Engine, now: &'a Arc<TableState>, zone: Zone) -> Result<Self> {
        let mut entries = engine.catalog.history(&now.name).await?;
        // Snapshots newer than `now` make the commit conflict, and are left to the next attempt.
        match now.next_snapshot {
            Some(next) => entries.retain(|entry| entry.snapshot < next),
            None => entries.truncate(
                entries.iter().position(|entry| Some(entry.snapshot) == now.snapshot).map_or(0, |last| last + 1),
            ),
        }
        let undone = entries.iter().filter_map(|entry| entry.record.as_ref()?.undoes()).collect();
        let is_erasure =
            |entry: &HistoryEntry| entry.record.as_ref().is_some_and(|own| own.operation == Operation::Erase);
        let last_erasure = entries.iter().rfind(|entry| is_erasure(entry)).map(|entry| entry.snapshot);
        entries.retain(|entry| !is_erasure(entry));
        Ok(Self { engine, now, zone, entries, undone, last_erasure })
    }

    /// A snapshot's entry and those after it. Empty if the snapshot is not in the history.
    pub(super) fn starting_at(&self, snapshot: SnapshotId) -> &[HistoryEntry] {
        let index = self.entries.iter().position(|entry| entry.snapshot == snapshot);
        index.map_or(&[], |index| &self.entries[index..])
    }

    pub(super) fn is_undone(&self, snapshot: SnapshotId) -> bool {
        self.undone.contains(&snapshot)
    }

    pub(super) async fn footprint(&self, snapshot: SnapshotId) -> Result<Footprint> {
        self.engine.catalog.footprint(self.now, snapshot).await
    }

    /// The table at a snapshot, with every file and inlined row.
    pub(super) async fn state(&self, snapshot: SnapshotId) -> Result<Arc<TableState>> {
        self.load_at(snapshot, &|_: &Schema| Ok(self.every_row(Vec::new()))).await
    }

    /// The rows of `snapshot` that were not in `earlier`. Of the inlined ones, only the `columns` are loaded.
    pub(super) async fn rows_since(
        &self,
        earlier: SnapshotId,
        snapshot: SnapshotId,
        columns: &Schema,
    ) -> Result<RowSet> {
        let wanted = |schema: &Schema| {
            Ok(self.every_row(schema.column_ids().into_iter().filter(|id| columns.field(*id).is_ok()).collect()))
        };
        let (before, after) = (self.state(earlier).await?, self.load_at(snapshot, &wanted).await?);
        let (old_reader, new_reader) = (self.engine.reader(&before), self.engine.reader(&after));
        let (old_files, always, mut rows) = (files_by_id(&before), BoundPredicate::always(), RowSet::empty(&after));
        for file in &after.files {
            let old_rows = match old_files.get(&file.id) {
                // DuckDB's merges and flushes put the rows of several snapshots in one file.
                Some(old) if old.has_later_rows => old_reader.live(old, &always).await?,
                Some(_) => continue,
                None => Positions::new(),
            };
            rows.add(file, new_reader.live(file, &always).await? - old_rows);
        }
        let old_keys: HashSet<_> = before.inlined.iter().flat_map(|rows| &rows.keys).collect();
        let keys = after.inlined.iter().flat_map(|rows| &rows.keys);
        rows.inlined = keys.filter(|key| !old_keys.contains(key)).cloned().collect();
        Ok(rows)
    }

    /// The table's columns and layout at a snapshot.
    pub(super) async fn definition(&self, snapshot: SnapshotId) -> Result<Arc<TableState>> {
        self.load_at(snapshot, &|_: &Schema| Ok(Selection::nothing())).await
    }

    /// Compares the states on either side of a commit. Fails unless they bear out the row counts of its record.
    ///
    /// Only the footprint's files are compared, because DuckDB dates some of its own deletes too early.
    pub(super) async fn commit(&self, snapshot: SnapshotId, footprint: &Footprint) -> Result<PastCommit> {
        let record = &footprint.record;
        let after = self.state(snapshot).await?;
        let before = match footprint.parent.filter(|_| record.rows_deleted > 0) {
            Some(parent) => {
                let before = self.load_at(parent, &|schema: &Schema| Ok(self.every_row(self.readable(schema)))).await?;
                match &footprint.lookup {
                    Some(lookup) => self.under_columns(&before, &after.schema, lookup)?,
                    None => before,
                }
            }
            None => Arc::clone(&after),
        };
        let (old_files, new_files) = (files_by_id(&before), files_by_id(&after));
        let find = |files: &HashMap<&DataFileId, &Arc<DataFile>>, id| {
            files.get(id).map(|file| Arc::clone(file)).ok_or_else(|| rewritten(snapshot))
        };

        let added = footprint.added.iter().map(|id| find(&new_files, id)).collect::<Result<Vec<_>>>()?;
        let has_copies = RowSet::whole_files(&after, added.clone()).len() != record.rows_inserted;
        let mut inserted = Vec::new();
        let mut copies: HashMap<String, Copies> = HashMap::new();
        for file in added {
            let origin = if has_copies { provenance(&self.engine.storage, &file.stored).await? } else { None };
            match origin {
                Some(origin) => copies.entry(origin.source).or_insert((origin.removed, Vec::new())).1.push(file),
                None => inserted.push(file),
            }
        }

        let (old_reader, new_reader) = (self.engine.reader(&before), self.engine.reader(&after));
        let (mut removed, mut copied) = (RowSet::empty(&before), Vec::new());
        for id in footprint.files.iter().filter(|_| record.rows_deleted > 0) {
            let file = find(&old_files, id)?;
            let live = old_reader.live(&file, &BoundPredicate::always()).await?;
            let kept = if let Some(masked) = new_files.get(id) {
                new_reader.live(masked, &BoundPredicate::always()).await?
            } else if let Some((left_out, files)) = self.copies_of(&file, &mut copies).await? {
                let (kept, mut from) = (&live - left_out, RowSet::empty(&before));
                from.add(&file, kept.clone());
                copied.push(Copied { from, to: RowSet::whole_files(&after, files) });
                kept
            } else {
                Positions::new()
            };
            removed.add(&file, live - kept);
        }
        let ended: HashSet<_> = footprint.inlined.iter().collect();
        let inlined = before.inlined.iter().flat_map(|rows| &rows.keys);
        removed.inlined = inlined.filter(|key| ended.contains(key)).cloned().collect();

        let mut inserted = RowSet::whole_files(&after, inserted);
        // Compaction has put the rows among those of other snapshots, each with its date.
        if has_copies && after.layout.deletes == DeleteEncoding::DatedPositions {
            for (file, all) in std::mem::take(&mut inserted.files) {
                inserted.add(&file, new_reader.added_in(&file, snapshot).await?.unwrap_or(all));
            }
        }
        if (removed.len(), inserted.len()) != (record.rows_deleted, record.rows_inserted) {
            return Err(rewritten(snapshot));
        }
        Ok(PastCommit { removed, inserted, copied })
    }

    /// The rows that a compaction moved to other files. None did where it exchanged files in every snapshot.
    pub(super) async fn moved(&self, snapshot: SnapshotId, footprint: &Footprint) -> Result<Copied> {
        let parent = footprint.parent.ok_or_else(|| rewritten(snapshot))?;
        let live_rows = async |state: Arc<TableState>, ids: &[DataFileId]| {
            let (reader, files, mut rows) = (self.engine.reader(&state), files_by_id(&state), RowSet::empty(&state));
            for id in ids {
                let file = files.get(id).ok_or_else(|| rewritten(snapshot))?;
                rows.add(file, reader.live(file, &BoundPredicate::always()).await?);
            }
            Ok::<_, Error>(rows)
        };
        let from = live_rows(self.state(parent).await?, &footprint.files).await?;
        Ok(Copied { from, to: live_rows(self.state(snapshot).await?, &footprint.added).await? })
    }

    /// Takes out the copies that were made of a file, under its own name or one that it had before an erasure.
    async fn copies_of(&self, file: &DataFile, copies: &mut HashMap<String, Copies>) -> Result<Option<Copies>> {
        if copies.is_empty() || copies.contains_key(&file.stored.location) || file.format != FileFormat::Parquet {
            return Ok(copies.remove(&file.stored.location));
        }
        let origin = Origin::read(&self.engine.storage, &file.stored).await?;
        Ok(origin.formerly.iter().enumerate().find_map(|(index, former)| {
            let (left_out, files) = copies.remove(&former.source)?;
            Some((origin.renumber(index, left_out), files))
        }))
    }

    /// A snapshot as it read once the table had these later columns.
    fn under_columns(
        &self,
        state: &TableState,
        schema: &Arc<Schema>,
        lookup: &ColumnLookup,
    ) -> Result<Arc<TableState>> {
        let mut later = TableState { schema: Arc::clone(schema), ..state.clone() };
        later.selection.output = self.readable(schema);
        for file in &mut later.files {
            let file = Arc::make_mut(file);
            file.lookup = lookup.clone();
            for constant in &mut file.constants {
                if let (Ok(old), Ok(new)) = (state.schema.field(constant.field), schema.field(constant.field)) {
                    constant.value = constant.value.evolve(&old.ty, &new.ty, self.zone)?;
                }
            }
        }
        Ok(Arc::new(later))
    }

    async fn load_at(&self, snapshot: SnapshotId, filter: &dyn Filter) -> Result<Arc<TableState>> {
        let state = self.engine.load(&self.now.name, Some(snapshot), filter).await?;
        if state.id != self.now.id {
            return Err(Error::unsupported(format!("at snapshot {snapshot}, another table was called {}", state.name)));
        }
        Ok(state)
    }

    fn every_row(&self, output: Vec<FieldId>) -> Selection {
        Selection { predicate: BoundPredicate::always(), output, zone: self.zone }
    }

    /// The columns of an older schema, less those that cannot be read and have been dropped since.
    fn readable(&self, schema: &Schema) -> Vec<FieldId> {
        let needed =
            schema.fields.iter().filter(|field| field.to_arrow().is_ok() || self.now.schema.field(field.id).is_ok());
        needed.map(|field| field.id).collect()
    }
}

pub(super) fn rewritten(snapshot: SnapshotId) -> Error {
    Error::unsupported(format!("maintenance has merged or rewritten the files that snapshot {snapshot} changed"))
}
