//! Finds the snapshots across which a DuckLake's row ids cannot be trusted to lead to a row's earlier version.
//!
//! DuckDB's merge can number the rows that DuckDB has updated by their position. Such a version then has no link to the
//! one before it, or has a link to another row, and a later copy of the file hides the sign. But an update ends one version
//! and begins the next in one snapshot. So the versions that a snapshot ended and began are paired by their values in the
//! condition's columns, and only what is left over is in doubt.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::row::{RowConverter, SortField};
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::erasure::PastTable;
use lakecull_core::predicate::Columns;
use lakecull_core::{DatedPositions, FieldId, FileFormat, HistoryEntry, Operation, Positions, Result, SnapshotId};

use super::search::TableHits;
use super::versions::{FILES_AT_ONCE, deaths, for_each_row, stores_ids};
use crate::ops::swap::all_rows;
use crate::read::{Reader, Rows};

/// For each snapshot, how many of the versions that it ended may or may not be an erased row's.
pub(super) type Doubts = BTreeMap<i64, u64>;

/// The doubts about the rows that are `going`. `followed` are the snapshots across which a row id has added to them.
pub(super) async fn doubts(
    reader: &Reader,
    table: &PastTable,
    history: &[HistoryEntry],
    going: &TableHits,
    followed: &BTreeSet<i64>,
) -> Result<Doubts> {
    let (mut suspects, mut doubts) = (suspects(reader, table, history, going).await?, Doubts::new());
    if suspects.is_empty() {
        return Ok(doubts);
    }
    let deaths = deaths_by_file(reader, table).await?;
    let versions = Versions { reader, table, going, deaths: &deaths };

    // Each count is of the versions that ended, less those that began.
    let (mut values, mut ids) = (HashMap::<(i64, u64), i64>::new(), HashMap::<(i64, u64), i64>::new());
    for (event, step) in [(Event::Ended, 1), (Event::Began, -1)] {
        let count = |at, id, value| {
            *values.entry((at, value)).or_default() += step;
            *ids.entry((at, id)).or_default() += step;
        };
        versions.visit(Fate::Goes, event, &suspects, count).await?;
    }
    // If the rows that go are not linked one to one, a link may lead to another row.
    doubts.extend(ids.iter().filter(|((at, _), net)| **net != 0 && followed.contains(at)).map(|((at, _), _)| (*at, 1)));

    // A row that goes has appeared. That is an insert, unless one that stays has vanished.
    suspects = values.iter().filter(|(_, net)| **net < 0).map(|((at, _), _)| *at).collect();
    let mut vanished = HashMap::<(i64, u64), u64>::new();
    let add = |at, _, value| *vanished.entry((at, value)).or_default() += 1;
    versions.visit(Fate::Stays, Event::Ended, &suspects, add).await?;
    suspects = vanished.keys().map(|(at, _)| *at).collect();
    let pair = |at, _, value| {
        if let Some(count) = vanished.get_mut(&(at, value)) {
            *count = count.saturating_sub(1);
        }
    };
    versions.visit(Fate::Stays, Event::Began, &suspects, pair).await?;
    for ((at, _), count) in vanished.into_iter().filter(|(_, count)| *count > 0) {
        *doubts.entry(at).or_default() += count;
    }
    Ok(doubts)
}

/// Adds every version that had ended by this snapshot to `hits`.
pub(super) async fn add_ended(reader: &Reader, table: &PastTable, by: i64, hits: &mut TableHits) -> Result<()> {
    let has_ended = |date: Option<SnapshotId>| date.is_some_and(|date| date.get() <= by);
    for (index, deaths) in deaths_by_file(reader, table).await?.iter().enumerate() {
        for (_, positions) in deaths.groups().filter(|(date, _)| has_ended(*date)) {
            *hits.files.entry(index).or_default() |= positions;
        }
    }
    for (batch, rows) in table.inlined.iter().enumerate() {
        hits.inlined.extend((0..rows.ends.len()).filter(|row| has_ended(rows.ends[*row])).map(|row| (batch, row)));
    }
    Ok(())
}

async fn deaths_by_file(reader: &Reader, table: &PastTable) -> Result<Vec<DatedPositions>> {
    let reads: Vec<_> = table.files.iter().map(|file| deaths(reader, file)).collect();
    stream::iter(reads).buffered(FILES_AT_ONCE).try_collect().await
}

/// The snapshots that began a version which goes, and which may have been renumbered since.
async fn suspects(
    reader: &Reader,
    table: &PastTable,
    history: &[HistoryEntry],
    going: &TableHits,
) -> Result<BTreeSet<i64>> {
    // A merged file dates its rows, but a compaction's copy of it need not.
    let is_compacted = from_first_merge(history).iter().any(|entry| is_own(entry, Operation::Compact));
    let mut suspects = BTreeSet::new();
    for (index, positions) in &going.files {
        let (past, mut births) = (&table.files[*index], BTreeSet::new());
        if past.file.format != FileFormat::Parquet || !(past.file.dates_rows || is_compacted) {
            continue;
        }
        let has_ids = stores_ids(reader, past).await?;
        if past.file.dates_rows || has_ids {
            for_each_row(reader, past, positions, |_, _, born| _ = births.insert(born)).await?;
        }
        suspects.extend(births.into_iter().filter(|born| may_be_renumbered(history, *born, has_ids)));
    }
    Ok(suspects)
}

/// Whether that can have happened to a version in a file that may stem from a merge.
fn may_be_renumbered(history: &[HistoryEntry], born: i64, has_ids: bool) -> bool {
    let Ok(index) = history.binary_search_by_key(&born, |entry| entry.snapshot.get()) else { return true };
    let entry = &history[index];
    // lakecull's new versions have no `row_id_start`, so a merge keeps their ids.
    let may_update =
        entry.record.is_none() && (entry.moves_rows || (entry.adds_rows && entry.removes_rows != Some(false)));
    // The merge that renumbers stores no ids, so a file that has them must be a later copy.
    let copies =
        |entry: &HistoryEntry| is_merge(entry) || is_own(entry, Operation::Compact) || is_own(entry, Operation::Erase);
    may_update && (!has_ids || from_first_merge(&history[index + 1..]).iter().skip(1).any(copies))
}

fn from_first_merge(history: &[HistoryEntry]) -> &[HistoryEntry] {
    &history[history.iter().position(is_merge).unwrap_or(history.len())..]
}

/// DuckDB's other way to move rows, a rewrite, begins new versions and stores their ids.
fn is_merge(entry: &HistoryEntry) -> bool {
    entry.moves_rows && entry.summary != "rewrote files"
}

fn is_own(entry: &HistoryEntry, operation: Operation) -> bool {
    entry.record.as_ref().is_some_and(|record| record.operation == operation)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Goes,
    Stays,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Event {
    Began,
    Ended,
}

/// Every stored version of a table's rows.
struct Versions<'a> {
    reader: &'a Reader,
    table: &'a PastTable,
    going: &'a TableHits,
    /// One for each file.
    deaths: &'a [DatedPositions],
}

impl Versions<'_> {
    /// Visits the snapshot, the id and the [digest](Self::digests) of each that began or ended in one of these snapshots.
    async fn visit(
        &self,
        fate: Fate,
        event: Event,
        snapshots: &BTreeSet<i64>,
        mut visit: impl FnMut(i64, u64, u64),
    ) -> Result<()> {
        if snapshots.is_empty() {
            return Ok(());
        }
        let columns = self.table.state.schema.columns_holding(&self.fields())?;
        for (index, past) in self.table.files.iter().enumerate() {
            let found = self.in_file(index, fate, event, snapshots).await?;
            if found.is_empty() {
                continue;
            }
            let mut digests = Vec::with_capacity(found.len());
            if !columns.is_empty() {
                let rows = Rows::At(found.iter().map(|(position, ..)| *position).collect());
                let mut batches = self.reader.read(Arc::clone(&past.file), rows, &columns, false);
                while let Some(rows) = batches.try_next().await? {
                    digests.extend(self.digests(&rows.batch)?);
                }
            }
            digests.resize(found.len(), 0);
            for ((_, at, id), digest) in found.into_iter().zip(digests) {
                visit(at, id, digest);
            }
        }
        for (batch, rows) in self.table.inlined.iter().enumerate() {
            for (row, (key, digest)) in rows.keys.iter().zip(self.digests(&rows.batch)?).enumerate() {
                let at = if event == Event::Began { Some(key.since) } else { rows.ends[row] };
                let is_wanted = self.going.inlined.contains(&(batch, row)) == (fate == Fate::Goes);
                if let Some(at) = at.map(SnapshotId::get).filter(|at| is_wanted && snapshots.contains(at)) {
                    visit(at, key.row.0.cast_unsigned(), digest);
                }
            }
        }
        Ok(())
    }

    /// The position, the snapshot and the id of each such version in one file, in order.
    async fn in_file(
        &self,
        index: usize,
        fate: Fate,
        event: Event,
        snapshots: &BTreeSet<i64>,
    ) -> Result<Vec<(u64, i64, u64)>> {
        let (past, mut found) = (&self.table.files[index], Vec::new());
        let Some(life) = past.lifetime().filter(|_| past.file.format == FileFormat::Parquet) else { return Ok(found) };
        let going = self.going.files.get(&index).cloned().unwrap_or_default();
        let mut rows = if fate == Fate::Goes { going } else { all_rows(&past.file) - going };
        let mut ended: Vec<(i64, &Positions)> = Vec::new();
        if event == Event::Ended {
            ended.extend(self.deaths[index].groups().filter_map(|(date, dead)| Some((date?.get(), dead))));
            ended.retain(|(at, _)| snapshots.contains(at));
            rows &= ended.iter().fold(Positions::new(), |all, (_, dead)| all | *dead);
        } else if snapshots.range(life.begin.get()..).next().is_none_or(|at| *at > life.latest.get()) {
            rows.clear();
        }
        if rows.is_empty() {
            return Ok(found);
        }
        for_each_row(self.reader, past, &rows, |position, id, born| {
            let at = match event {
                Event::Began => snapshots.contains(&born).then_some(born),
                Event::Ended => ended.iter().find(|(_, dead)| dead.contains(position)).map(|(at, _)| *at),
            };
            found.extend(at.map(|at| (position, at, id)));
        })
        .await?;
        Ok(found)
    }

    /// The condition's columns, less the row id, which is what is in question.
    fn fields(&self) -> Vec<FieldId> {
        self.table.state.selection.predicate.columns().iter().copied().filter(|id| *id != FieldId::ROW_ID).collect()
    }

    /// A hash of each row's values in the condition's columns.
    fn digests(&self, batch: &RecordBatch) -> Result<Vec<u64>> {
        let (fields, mut digests) = (self.fields(), vec![0_u64; batch.num_rows()]);
        let columns = Columns::from_batch(&self.table.state.schema, batch, &fields)?;
        for field in fields {
            let values = columns.get(field)?;
            let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
            let rows = converter.convert_columns(std::slice::from_ref(values))?;
            for (digest, row) in digests.iter_mut().zip(rows.iter()) {
                *digest = BuildHasherDefault::<DefaultHasher>::default().hash_one((*digest, row));
            }
        }
        Ok(digests)
    }
}
