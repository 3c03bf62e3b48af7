//! Follows the rows that a commit inserted through the snapshots after it.
//!
//! A row changes files when a copy-on-write change or a compaction keeps it, and when one change removes it and an undo restores it.
//! Iceberg has no row ids before version 3, so a copied row is recognised by its values.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use arrow::row::{RowConverter, SortField};
use futures::TryStreamExt;
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{CommitRecord, DataFileId, Error, HistoryEntry, Operation, Positions, Result, Schema, SnapshotId};

use super::past::{History, rewritten};
use super::rows::{RowSet, files_by_id};

/// Positions in data files. No file is listed without positions.
pub(super) type Located = HashMap<DataFileId, Positions>;

/// Where the followed rows have got to.
#[derive(Default)]
pub(super) struct Trace {
    /// Those that are still live.
    pub(super) live: Located,
    /// The snapshots that removed some of them and may have written them again, changed or not, where they cannot be
    /// followed.
    pub(super) replaced_by: Vec<SnapshotId>,
    /// For each of lakecull's commits that removed some: all that it removed, and the followed rows among them.
    removed_by: HashMap<SnapshotId, (RowSet, Located)>,
}

/// Follows rows through these snapshots. Fails if another engine's compaction moved any of them.
pub(super) async fn follow(history: &History<'_>, rows: &RowSet, through: &[HistoryEntry]) -> Result<Trace> {
    let mut trace = Trace { live: located(rows), ..Trace::default() };
    for entry in through {
        match &entry.record {
            Some(record) if record.operation.keeps_rows() => trace.pass_compaction(history, entry).await?,
            Some(record) => trace.pass_own_commit(history, entry.snapshot, record).await?,
            None => trace.pass_foreign_commit(history, entry).await?,
        }
    }
    Ok(trace)
}

impl Trace {
    async fn pass_own_commit(
        &mut self,
        history: &History<'_>,
        snapshot: SnapshotId,
        record: &CommitRecord,
    ) -> Result<()> {
        let restored = record.undoes().and_then(|undone| self.removed_by.remove(&undone));
        if restored.is_none() && (record.rows_deleted == 0 || self.live.is_empty()) {
            return Ok(());
        }
        let footprint = history.footprint(snapshot).await?;
        if restored.is_none() && !footprint.files.iter().any(|file| self.live.contains_key(file)) {
            return Ok(());
        }
        let commit = history.commit(snapshot, &footprint).await?;

        let removed = take(&mut self.live, &commit.removed);
        if !removed.is_empty() {
            // An overwrite's input may have been worked out from the rows that it replaces, as an update's is.
            let replaces =
                record.rows_updated > 0 || (record.operation == Operation::Overwrite && record.rows_inserted > 0);
            if replaces && !history.is_undone(snapshot) {
                self.replaced_by.push(snapshot);
            }
            self.removed_by.insert(snapshot, (commit.removed, removed));
        }
        for copied in &commit.copied {
            let kept = take(&mut self.live, &copied.from);
            put(&mut self.live, find_copies(history, snapshot, (&copied.from, &kept), &copied.to).await?);
        }
        if let Some((originals, followed)) = restored {
            put(&mut self.live, find_copies(history, snapshot, (&originals, &followed), &commit.inserted).await?);
        }
        Ok(())
    }

    async fn pass_compaction(&mut self, history: &History<'_>, entry: &HistoryEntry) -> Result<()> {
        if self.live.is_empty() || !entry.moves_rows {
            return Ok(());
        }
        let footprint = history.footprint(entry.snapshot).await?;
        if footprint.files.iter().any(|file| self.live.contains_key(file)) {
            let moved = history.moved(entry.snapshot, &footprint).await?;
            let followed = take(&mut self.live, &moved.from);
            put(&mut self.live, find_copies(history, entry.snapshot, (&moved.from, &followed), &moved.to).await?);
        }
        Ok(())
    }

    async fn pass_foreign_commit(&mut self, history: &History<'_>, entry: &HistoryEntry) -> Result<()> {
        if self.live.is_empty() || (entry.removes_rows == Some(false) && !entry.moves_rows) {
            return Ok(());
        }
        let state = history.state(entry.snapshot).await?;
        let (reader, files) = (history.engine.reader(&state), files_by_id(&state));
        let (mut lost_rows, mut lost_file) = (false, false);
        for (id, positions) in &mut self.live {
            let live = match files.get(id) {
                Some(file) => reader.live(file, &BoundPredicate::always()).await?,
                None => Positions::new(),
            };
            lost_file |= !files.contains_key(id);
            lost_rows |= !positions.is_subset(&live);
            *positions &= live;
        }
        self.live.retain(|_, positions| !positions.is_empty());

        if lost_file && entry.moves_rows {
            let mover = entry.snapshot;
            return Err(Error::unsupported(format!("snapshot {mover} has moved rows that it added into other files")));
        }
        if lost_rows && entry.adds_rows {
            self.replaced_by.push(entry.snapshot);
        }
        Ok(())
    }
}

pub(super) fn located(rows: &RowSet) -> Located {
    rows.files.iter().map(|(file, positions)| (file.id.clone(), positions.clone())).collect()
}

/// Adds rows. A compacted file can hold some of them already.
fn put(into: &mut Located, rows: Located) {
    for (file, positions) in rows {
        *into.entry(file).or_default() |= positions;
    }
}

/// Takes out of `from` the rows that are in `rows`, and returns them.
pub(super) fn take(from: &mut Located, rows: &RowSet) -> Located {
    let mut taken = Located::new();
    for (file, positions) in &rows.files {
        let Some(held) = from.remove(&file.id) else { continue };
        for (part, destination) in [(&held & positions, &mut taken), (&held - positions, &mut *from)] {
            if !part.is_empty() {
                destination.insert(file.id.clone(), part);
            }
        }
    }
    taken
}

/// Finds some of the `originals` among the `copies` that a snapshot made of all of them.
///
/// Equal rows are paired off in order. So two appends of the same row never claim the same copy.
async fn find_copies(
    history: &History<'_>,
    snapshot: SnapshotId,
    (originals, followed): (&RowSet, &Located),
    copies: &RowSet,
) -> Result<Located> {
    let count = |rows: &Located| rows.values().map(Positions::len).sum::<u64>();
    match count(followed) {
        0 => return Ok(Located::new()),
        all if all == copies.len() => return Ok(located(copies)),
        _ => {}
    }
    let mut names = RowNames::new(history, &copies.table.schema);
    // The followed rows may be few among all that a compaction moved.
    let mut only_followed = RowSet::empty(&originals.table);
    for (file, _) in &originals.files {
        only_followed.add(file, followed.get(&file.id).cloned().unwrap_or_default());
    }
    let mut hashes = HashSet::new();
    names.for_each(&only_followed, |_, _, (hash, _)| _ = hashes.insert(hash)).await?;
    names.only = Some(hashes);
    let mut wanted = HashSet::new();
    names
        .for_each(originals, |file, position, name| {
            if followed.get(file).is_some_and(|positions| positions.contains(position)) {
                wanted.insert(name);
            }
        })
        .await?;
    let mut found = Located::new();
    names
        .for_each(copies, |file, position, name| {
            if wanted.contains(&name) {
                found.entry(file.clone()).or_default().insert(position);
            }
        })
        .await?;
    if count(&found) == count(followed) { Ok(found) } else { Err(rewritten(snapshot)) }
}

/// A 128-bit hash of a row's values, and the number of equal rows up to and including it.
type RowName = ([u64; 2], u64);

/// Names rows by their values under one schema.
struct RowNames<'a> {
    history: &'a History<'a>,
    schema: &'a Schema,
    hashers: [RandomState; 2],
    /// If set, rows with another hash are passed over.
    only: Option<HashSet<[u64; 2]>>,
}

impl<'a> RowNames<'a> {
    fn new(history: &'a History<'a>, schema: &'a Schema) -> Self {
        Self { history, schema, hashers: Default::default(), only: None }
    }

    /// Visits the rows that are in files. lakecull never inlines a row, so it follows none of the others.
    async fn for_each(&self, rows: &RowSet, mut visit: impl FnMut(&DataFileId, u64, RowName)) -> Result<()> {
        let types = self.schema.fields.iter().map(|field| Ok(SortField::new(field.ty.to_arrow()?)));
        let converter = RowConverter::new(types.collect::<Result<_>>()?)?;
        let mut seen: HashMap<[u64; 2], u64> = HashMap::new();
        for (file, positions) in &rows.files {
            let mut of_file = RowSet::empty(&rows.table);
            of_file.add(file, positions.clone());
            let mut batches = of_file.read(self.history.engine, self.schema, self.history.zone);
            let mut positions = positions.clone().into_iter();
            while let Some(batch) = batches.try_next().await? {
                for (row, position) in converter.convert_columns(batch.columns())?.iter().zip(&mut positions) {
                    let hash = self.hashers.each_ref().map(|hasher| hasher.hash_one(row.data()));
                    if self.only.as_ref().is_some_and(|only| !only.contains(&hash)) {
                        continue;
                    }
                    let equal_rows = seen.entry(hash).or_default();
                    *equal_rows += 1;
                    visit(&file.id, position, (hash, *equal_rows));
                }
            }
        }
        Ok(())
    }
}
