//! When the erased rows lived, and which other stored rows are earlier versions of them.
//!
//! An update keeps a row's id, so the version before it holds the same person's old values, although it may not match.
//! This module finds the versions with the id of a match, `ancestry` judges them, and `renumbering` checks
//! that the ids can be trusted.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::erasure::{PastFile, PastTable, RowCounts};
use lakecull_core::{
    DataFile, DatedPositions, ErrorKind, FileFormat, HistoryEntry, Lineage, Positions, Result, SnapshotId, TableState,
};
use roaring::RoaringTreemap;

use super::ancestry::{Kinship, Links, Span};
use super::renumbering::{self, Doubts};
use super::search::TableHits;
use crate::ops::engine::Engine;
use crate::ops::swap::all_rows;
use crate::parquet_file::columns::{Column, ROW_ID};
use crate::parquet_file::{FooterDetail, ParquetFile};
use crate::read::{Reader, Rows};

/// The files whose deletes and row ids are read at once.
pub(super) const FILES_AT_ONCE: usize = 16;

/// One stored version of a row.
struct Version {
    id: u64,
    span: Span,
    place: Spot,
}

enum Spot {
    File { index: usize, position: u64 },
    Inlined((usize, usize)),
}

impl Version {
    fn add_to(&self, hits: &mut TableHits) {
        match self.place {
            Spot::File { index, position } => _ = hits.files.entry(index).or_default().insert(position),
            Spot::Inlined(at) => _ = hits.inlined.insert(at),
        }
    }
}

/// Adds the earlier versions of the matching rows to `hits`. Returns the doubts about others, which stay.
///
/// `oldest` is the lake's oldest snapshot.
pub(super) async fn add_earlier(
    engine: &Engine,
    reader: &Reader,
    table: &PastTable,
    oldest: Option<i64>,
    hits: &mut TableHits,
) -> Result<Doubts> {
    let has_dead_rows = |index: &usize| !table.files[*index].is_live || table.files[*index].all_deletes().count() > 0;
    let with_dead_rows: Vec<usize> = (0..table.files.len()).filter(has_dead_rows).collect();
    if table.state.layout.lineage == Lineage::Fresh
        || (with_dead_rows.is_empty() && table.inlined.is_empty())
        || (hits.files.is_empty() && hits.inlined.is_empty())
    {
        return Ok(Doubts::new());
    }
    let is_dated = !table.inlined.is_empty() || table.files.iter().any(|file| file.dated.is_some());
    let history = if is_dated { history_of(engine, &table.state).await? } else { Vec::new() };
    let links = if is_dated { Links::of(&history, oldest) } else { Links::unique_ids() };
    let (earlier, mut doubts) = follow_ids(reader, table, with_dead_rows, &links, hits).await?;

    let mut going = hits.clone();
    earlier.iter().for_each(|version| version.add_to(&mut going));
    let followed: BTreeSet<i64> = earlier.iter().filter_map(|version| version.span.died).collect();
    let mut untrusted = renumbering::doubts(reader, table, &history, &going, &followed).await?;
    // What no snapshot sees can go, whoever it belongs to. The versions before it are not known, so all of them do.
    if let Some(unseen) = untrusted.keys().copied().rfind(|at| Some(*at) <= oldest) {
        renumbering::add_ended(reader, table, unseen, hits).await?;
        untrusted.retain(|at, _| *at > unseen);
    }

    // For each id, the latest link that cannot be trusted. What lies behind it stays.
    let mut breaks: HashMap<u64, Option<i64>> = HashMap::new();
    for version in earlier.iter().filter(|version| version.span.died.is_some_and(|at| untrusted.contains_key(&at))) {
        let latest = breaks.entry(version.id).or_default();
        *latest = version.span.died.max(*latest);
    }
    for version in earlier {
        if version.span.died <= oldest || breaks.get(&version.id).is_none_or(|at| version.span.died > *at) {
            version.add_to(hits);
        }
    }
    for (at, count) in untrusted {
        let known = doubts.entry(at).or_default();
        *known = count.max(*known);
    }
    Ok(doubts)
}

/// A dropped table's history cannot be asked for, so it counts as expired.
async fn history_of(engine: &Engine, table: &TableState) -> Result<Vec<HistoryEntry>> {
    match engine.describe(&table.name).await {
        Ok(now) if now.id == table.id => {}
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => return Ok(Vec::new()),
    }
    engine.catalog.history(&table.name).await
}

/// The versions that the ids of the matches lead back to, and the doubts about others with those ids.
async fn follow_ids(
    reader: &Reader,
    table: &PastTable,
    with_dead_rows: Vec<usize>,
    links: &Links,
    hits: &TableHits,
) -> Result<(Vec<Version>, Doubts)> {
    let (mut earlier, mut doubts) = (Vec::new(), Doubts::new());
    let (inlined_matches, other_inlined): (Vec<_>, Vec<_>) = inlined_versions(table)
        .partition(|version| matches!(version.place, Spot::Inlined(at) if hits.inlined.contains(&at)));

    // A row whose id follows from its position has never been updated, so most matches end here.
    let mut ids: RoaringTreemap = inlined_matches.iter().map(|version| version.id).collect();
    let reads: Vec<_> = hits.files.iter().map(|(index, at)| stored_ids(reader, table, *index, at)).collect();
    let mut reads = stream::iter(reads).buffer_unordered(FILES_AT_ONCE);
    while let Some(found) = reads.try_next().await? {
        ids |= found;
    }
    drop(reads);
    if ids.is_empty() {
        return Ok((earlier, doubts));
    }

    let reads = with_dead_rows.into_iter().map(|index| dead_versions(reader, table, index, hits, &ids));
    let mut dead: Vec<Version> =
        stream::iter(reads.collect::<Vec<_>>()).buffer_unordered(FILES_AT_ONCE).try_concat().await?;
    dead.extend(other_inlined.into_iter().filter(|version| version.span.died.is_some() && ids.contains(version.id)));
    if dead.is_empty() {
        return Ok((earlier, doubts));
    }

    let ids: RoaringTreemap = dead.iter().map(|version| version.id).collect();
    let mut matches = inlined_matches;
    for (index, positions) in &hits.files {
        let deaths = deaths(reader, &table.files[*index]).await?;
        matches.extend(versions_at(reader, table, *index, positions, &deaths, &ids).await?);
    }
    let mut by_id: HashMap<u64, (Vec<Span>, Vec<Version>)> = HashMap::new();
    matches.into_iter().for_each(|version| by_id.entry(version.id).or_default().0.push(version.span));
    dead.into_iter().for_each(|version| by_id.entry(version.id).or_default().1.push(version));

    for (matches, dead) in by_id.into_values() {
        let spans: Vec<Span> = dead.iter().map(|version| version.span).collect();
        for (kinship, version) in links.judge(&matches, &spans).into_iter().zip(dead) {
            match (kinship, version.span.died) {
                (Kinship::Earlier, _) => earlier.push(version),
                (Kinship::Doubtful, Some(died)) => *doubts.entry(died).or_default() += 1,
                _ => {}
            }
        }
    }
    Ok((earlier, doubts))
}

/// How the erased rows of one table were counted when they came and went.
#[derive(Default)]
pub(super) struct Tally {
    /// Those that the newest snapshot sees.
    pub(super) live: u64,
    pub(super) by_snapshot: BTreeMap<SnapshotId, RowCounts>,
}

impl Tally {
    pub(super) async fn of(reader: &Reader, table: &PastTable, hits: &TableHits) -> Result<Self> {
        let mut tally = Self::default();
        let reads: Vec<_> =
            hits.files.iter().map(|(index, at)| Self::of_file(reader, &table.files[*index], at)).collect();
        let mut reads = stream::iter(reads).buffer_unordered(FILES_AT_ONCE);
        while let Some(Self { live, by_snapshot }) = reads.try_next().await? {
            tally.live += live;
            for (snapshot, RowCounts { inserted, deleted }) in by_snapshot {
                tally.at(snapshot).inserted += inserted;
                tally.at(snapshot).deleted += deleted;
            }
        }
        for (batch, row) in &hits.inlined {
            let rows = &table.inlined[*batch];
            tally.at(rows.keys[*row].since).inserted += 1;
            match rows.ends[*row] {
                Some(end) => tally.at(end).deleted += 1,
                None => tally.live += 1,
            }
        }
        Ok(tally)
    }

    async fn of_file(reader: &Reader, file: &PastFile, erased: &Positions) -> Result<Self> {
        let deaths = deaths(reader, file).await?;
        let mut tally = Self { live: erased.difference_len(&deaths.all()), ..Self::default() };
        let Some(lifetime) = file.lifetime() else { return Ok(tally) };
        for (date, positions) in deaths.groups() {
            if let Some(date) = date.filter(|_| !positions.is_disjoint(erased)) {
                tally.at(date).deleted += positions.intersection_len(erased);
            }
        }
        if lifetime.latest == lifetime.begin {
            tally.at(lifetime.begin).inserted += erased.len();
        } else {
            for_each_row(reader, file, erased, |_, _, born| tally.at(SnapshotId::new(born)).inserted += 1).await?;
        }
        Ok(tally)
    }

    fn at(&mut self, snapshot: SnapshotId) -> &mut RowCounts {
        self.by_snapshot.entry(snapshot).or_default()
    }
}

/// The rows of a file that the newest snapshot does not see, each with its date if the catalog has dates.
pub(super) async fn deaths(reader: &Reader, past: &PastFile) -> Result<DatedPositions> {
    let lifetime = past.lifetime();
    let deletes = match lifetime {
        Some(_) => past.all_deletes().cloned().collect(),
        None if past.is_live => past.file.deletes.clone(),
        None => Vec::new(),
    };
    let deletes = reader.deletes(&Arc::new(DataFile { deletes, ..DataFile::clone(&past.file) })).await?;
    let end = lifetime.and_then(|lifetime| lifetime.end);
    let mut dated = DatedPositions::new(end, if past.is_live { Positions::new() } else { all_rows(&past.file) });
    for delete in deletes {
        for (date, positions) in delete.positions.groups() {
            // No snapshot sees a delete file before it begins, whatever dates it holds.
            dated.add(date.max(delete.entry.since), positions.clone());
        }
    }
    Ok(DatedPositions::merge([dated]))
}

fn inlined_versions(table: &PastTable) -> impl Iterator<Item = Version> {
    table.inlined.iter().enumerate().flat_map(|(batch, rows)| {
        rows.keys.iter().zip(&rows.ends).enumerate().map(move |(row, (key, end))| Version {
            id: key.row.0.cast_unsigned(),
            span: Span { born: key.since.get(), died: end.map(SnapshotId::get), is_positional: false },
            place: Spot::Inlined((batch, row)),
        })
    })
}

/// The ids of these rows of a file; none if all must be first versions. A merged file can hold others without their ids.
async fn stored_ids(reader: &Reader, table: &PastTable, index: usize, positions: &Positions) -> Result<RoaringTreemap> {
    let (file, mut ids) = (&table.files[index], RoaringTreemap::new());
    if file.lifetime().is_some_and(|life| life.latest > life.begin) || stores_ids(reader, file).await? {
        for_each_row(reader, file, positions, |_, id, _| _ = ids.insert(id)).await?;
    }
    Ok(ids)
}

/// The dead rows of a file that have one of these ids, and do not match themselves.
async fn dead_versions(
    reader: &Reader,
    table: &PastTable,
    index: usize,
    hits: &TableHits,
    ids: &RoaringTreemap,
) -> Result<Vec<Version>> {
    let file = &table.files[index];
    let mut candidates = all_rows(&file.file);
    if !stores_ids(reader, file).await? {
        let Some(first) = file.file.first_row_id.map(|first| first.0.cast_unsigned()) else { return Ok(Vec::new()) };
        let mut own = RoaringTreemap::new();
        own.insert_range(first..first.saturating_add(file.file.record_count));
        candidates = (own & ids).iter().map(|id| id - first).collect();
    }
    if let Some(matching) = hits.files.get(&index) {
        candidates -= matching;
    }
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let deaths = deaths(reader, file).await?;
    versions_at(reader, table, index, &(candidates & deaths.all()), &deaths, ids).await
}

/// Those among some rows of a file that have one of these ids.
async fn versions_at(
    reader: &Reader,
    table: &PastTable,
    index: usize,
    positions: &Positions,
    deaths: &DatedPositions,
    ids: &RoaringTreemap,
) -> Result<Vec<Version>> {
    let (file, mut versions) = (&table.files[index], Vec::new());
    if positions.is_empty() || file.file.format != FileFormat::Parquet {
        return Ok(versions);
    }
    let is_positional = !stores_ids(reader, file).await?;
    for_each_row(reader, file, positions, |position, id, born| {
        if ids.contains(id) {
            let died = match file.dated {
                Some(_) => deaths.groups().find(|(_, dead)| dead.contains(position)).and_then(|(date, _)| date),
                // Ids are unique where files are not dated, so a version is earlier than each with a higher number.
                None => Some(SnapshotId::new(born.saturating_add(1))),
            };
            let span = Span { born, died: died.map(SnapshotId::get), is_positional };
            versions.push(Version { id, span, place: Spot::File { index, position } });
        }
    })
    .await?;
    Ok(versions)
}

/// Visits the position, the id and the birth of each of these rows that has an id.
pub(super) async fn for_each_row(
    reader: &Reader,
    past: &PastFile,
    positions: &Positions,
    mut visit: impl FnMut(u64, u64, i64),
) -> Result<()> {
    let born_together = past.lifetime().filter(|life| life.latest == life.begin).map(|life| life.begin.get());
    let lineage = if born_together.is_some() { Lineage::KeepsIds } else { Lineage::KeepsIdsAndVersions };
    let rows = [(Arc::clone(&past.file), Rows::At(positions.clone()))];
    let (mut batches, mut positions) = (reader.read_with_lineage(rows.into_iter(), &[], lineage), positions.iter());
    while let Some(batch) = batches.try_next().await? {
        let mut columns = batch.columns().iter().map(|column| column.as_primitive::<Int64Type>().iter());
        let (ids, mut births) = (columns.next().into_iter().flatten(), columns.next());
        for (id, position) in ids.zip(&mut positions) {
            let born = births.as_mut().map_or(born_together, |births| births.next().flatten());
            if let (Some(id), Some(born)) = (id, born) {
                visit(position, id.cast_unsigned(), born);
            }
        }
    }
    Ok(())
}

pub(super) async fn stores_ids(reader: &Reader, past: &PastFile) -> Result<bool> {
    if past.file.format != FileFormat::Parquet {
        return Ok(false);
    }
    let has_column = |file: ParquetFile| Ok(Column::index_of(&file, ROW_ID.0).is_some());
    ParquetFile::open(reader.storage(), &past.file.stored, FooterDetail::ForReading, has_column).await
}
