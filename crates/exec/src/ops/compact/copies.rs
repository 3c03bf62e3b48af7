//! The files that replace one bin.
//!
//! Where files have a past, the rows that were deleted go to files of their own, which end with their last row. So no
//! snapshot needs the sources any more, and each reads as before.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{
    DataFile, DatedPositions, DeleteEncoding, FileEntry, Layout, Lifetime, Lineage, NewDataFile, Positions,
    Replacement, Result, SortOrder, Swap, TableState, Value, WrittenDelete, Zone,
};
use lakecull_storage::Uploads;
use serde::{Deserialize, Serialize};

use super::FILES_IN_FLIGHT;
use super::bins::Bin;
use crate::ops::plan::Moves;
use crate::ops::swap::{Swapper, all_rows, before, deal_out, renumber};
use crate::ops::work::{OnRows, Work, without_predicate};
use crate::rewrite::{Part, RowOrder, Splice};
use crate::write::WriterConfig;

/// Writes the copies of each bin.
#[derive(Serialize, Deserialize)]
pub(in crate::ops) struct CompactWork {
    #[serde(serialize_with = "without_predicate")]
    pub(super) table: Arc<TableState>,
    pub(super) zone: Zone,
}

#[async_trait]
impl Work for CompactWork {
    type Task = Bin;
    type Output = Copies;
    type Worker = Swapper;
    /// The splicer admits fewer when they are large.
    const AT_ONCE: usize = 16;

    fn sources(bin: &Bin) -> Vec<&DataFile> {
        bin.sources.iter().map(|source| &*source.file).collect()
    }

    fn worker(&self, uploads: Uploads) -> Swapper {
        Swapper::new(&self.table, self.zone, uploads)
    }

    async fn run(&self, swapper: &Swapper, bin: Bin, on_rows: OnRows<'_>) -> Result<Copies> {
        Copies::write(bin, &self.table, swapper, on_rows).await
    }
}

/// A bin whose live rows have been written.
#[derive(Serialize, Deserialize)]
pub(in crate::ops) struct Copies {
    /// It does not come back from a cluster, which would lose the catalog's notes on its files.
    #[serde(skip)]
    pub(super) bin: Bin,
    /// One for each of the bin's sources.
    deaths: Vec<Deaths>,
    live: Vec<NewDataFile>,
    order: RowOrder,
    /// For each of `live`, the rows that were deleted after they had been copied.
    late_deletes: Vec<Option<WrittenDelete>>,
    dead: Vec<Replacement>,
}

/// The deleted rows of one source.
#[derive(Serialize, Deserialize)]
struct Deaths {
    /// Those that the live copies leave out.
    purged: DatedPositions,
    /// Those that other writers have deleted since.
    late: DatedPositions,
}

impl Copies {
    async fn write(bin: Bin, table: &TableState, swapper: &Swapper, on_rows: OnRows<'_>) -> Result<Self> {
        let reads: Vec<_> = bin.sources.iter().map(|source| swapper.deaths(source)).collect();
        let purged: Vec<DatedPositions> = stream::iter(reads).buffered(FILES_IN_FLIGHT).try_collect().await?;
        let part = |(source, purged): (&Arc<FileEntry>, &DatedPositions)| {
            let dead = purged.all();
            let keep = all_rows(&source.file) - &dead;
            if source.past.is_none() {
                on_rows(dead.len());
            }
            Part {
                file: Arc::clone(&source.file),
                keep,
                aside: source.past.as_ref().map_or(Positions::new(), |_| dead),
            }
        };
        let splice = splice(&bin, bin.sources.iter().zip(&purged).map(part).collect(), table, swapper).await?;
        let spliced = swapper.splicer.run(splice, on_rows).await?;
        let dead = dead_files(&bin, &purged, spliced.aside, swapper).await?;
        let deaths = purged.into_iter().map(|purged| Deaths { purged, late: DatedPositions::default() }).collect();
        let late_deletes = vec![None; spliced.kept.len()];
        Ok(Self { bin, deaths, live: spliced.kept, order: spliced.order, late_deletes, dead })
    }

    /// Brings the copies up to date with their sources, by deleting from them what has been deleted from those.
    ///
    /// False if that cannot be done, so that the copies are of no use.
    pub(super) async fn catch_up(
        &mut self,
        now: &[&Arc<DataFile>],
        table: &TableState,
        swapper: &Swapper,
    ) -> Result<bool> {
        let changed = (0..now.len()).filter(|index| now[*index].deletes != self.bin.sources[*index].file.deletes);
        let reads: Vec<_> = changed.map(|index| deaths_now(index, now[index], swapper)).collect();
        let changed: Vec<_> = stream::iter(reads).buffered(FILES_IN_FLIGHT).try_collect().await?;
        let mut has_grown = false;
        for (index, deaths_now) in changed {
            let deaths = &mut self.deaths[index];
            let Some(late) = deaths.late_given(deaths_now) else { return Ok(false) };
            has_grown |= late != deaths.late;
            deaths.late = late;
        }
        for (source, file) in self.bin.sources.iter_mut().zip(now) {
            *source = as_it_is_now(source, file);
        }
        if !has_grown {
            return Ok(true);
        }

        let (mut late, mut first) = (DatedPositions::default(), 0);
        for (source, deaths) in self.bin.sources.iter().zip(&self.deaths) {
            let copied = all_rows(&source.file) - deaths.purged.all();
            renumber(&deaths.late, &copied, first, &mut late);
            first += copied.len();
        }
        let can_mask = !matches!(table.layout.deletes, DeleteEncoding::Refused(_));
        let Some(late) = self.order.follow(late).filter(|_| can_mask) else { return Ok(false) };
        self.late_deletes.clear();
        for (file, late) in deal_out(self.live.clone(), &late) {
            self.late_deletes.push(swapper.write_deletes(&file.stored, late).await?);
        }
        Ok(true)
    }

    pub(super) fn add_to(&self, moves: &mut Moves) {
        let live = self.live.iter().cloned().zip(self.late_deletes.iter().cloned());
        let sources = self.sources();
        if sources.clone().all(|(source, _)| source.past.is_none()) {
            moves.sources.extend(sources.map(|(source, _)| Arc::clone(&source.file)));
            for (file, deletes) in live {
                moves.carried.extend(deletes.map(|deletes| (file.stored.location.clone(), deletes)));
                moves.copies.push(file);
            }
            return;
        }
        let with_live_rows = sources.filter(|(source, purged)| *purged < source.file.record_count);
        let mut replacements = self.dead.clone();
        if let Some(lifetime) = span(with_live_rows.map(|(source, _)| source)) {
            replacements.extend(live.map(|(file, deletes)| Replacement {
                file,
                lifetime,
                deletes,
                inherited: Vec::new(),
            }));
        }
        moves.swaps.push(Swap::Files { sources: self.bin.sources.clone(), replacements });
    }

    /// Each source, and how many of its rows the live copies leave out.
    pub(super) fn sources(&self) -> impl Iterator<Item = (&FileEntry, u64)> + Clone {
        let count = |deaths: &Deaths| deaths.purged.groups().map(|(_, positions)| positions.len()).sum();
        self.bin.sources.iter().map(Arc::as_ref).zip(self.deaths.iter().map(count))
    }

    pub(super) fn live_files(&self) -> &[NewDataFile] {
        &self.live
    }

    pub(super) fn dead_files(&self) -> &[Replacement] {
        &self.dead
    }
}

impl Deaths {
    /// The late deaths, given all of the source's. None if a row has come back, or a purged one has another date.
    fn late_given(&self, now: DatedPositions) -> Option<DatedPositions> {
        let (purged, dead_now) = (self.purged.all(), now.all());
        let known = DatedPositions::merge([self.purged.clone(), self.late.clone(), now]);
        let (mut earlier, mut late) = (DatedPositions::default(), DatedPositions::default());
        for (date, positions) in known.groups() {
            earlier.add(date, positions & &purged);
            late.add(date, positions - &purged);
        }
        (earlier == self.purged && known.all() == dead_now).then_some(late)
    }
}

async fn deaths_now(index: usize, file: &Arc<DataFile>, swapper: &Swapper) -> Result<(usize, DatedPositions)> {
    let entry = FileEntry { file: Arc::clone(file), partition: Default::default(), added_by: None, past: None };
    Ok((index, swapper.deaths(&entry).await?))
}

/// A source with the deletes of a later load.
fn as_it_is_now(source: &Arc<FileEntry>, now: &Arc<DataFile>) -> Arc<FileEntry> {
    let mut entry = Arc::clone(source);
    if source.past.is_none() {
        Arc::make_mut(&mut entry).file = Arc::clone(now);
    } else if source.file.deletes != now.deletes {
        let FileEntry { file, past, .. } = Arc::make_mut(&mut entry);
        let old = std::mem::replace(&mut Arc::make_mut(file).deletes, now.deletes.clone());
        // They may have been ended rather than replaced. Either way their positions have been read.
        past.iter_mut().for_each(|past| past.ended_deletes.extend(old.iter().cloned()));
    }
    entry
}

/// How a bin's rows are written.
async fn splice(bin: &Bin, parts: Vec<Part>, table: &TableState, swapper: &Swapper) -> Result<Splice> {
    let target_file_size = bin.file_size(table.layout.target_file_size);
    let row_group_rows = bin.row_group_rows(&table.layout);
    let (config, partition) = match bin.sources.first().and_then(|source| source.past.as_ref()) {
        Some(past) => {
            let mut destination = swapper.destination(&bin.sources, target_file_size)?;
            destination.layout.row_group_rows = row_group_rows;
            let mut keys = past.sort_order.iter().flat_map(|order| &order.keys).cloned().collect::<Vec<_>>();
            // A column that these files do not have yet holds one value throughout.
            keys.retain(|key| destination.schema.field(key.source).is_ok());
            destination.layout.sort_order = SortOrder { id: None, keys };
            // Rows of one snapshot need no dates, and DuckDB's change feed misdates its first delete from a file with them.
            let is_of_one_snapshot =
                span(bin.sources.iter().map(Arc::as_ref)).is_some_and(|all| all.begin == all.latest);
            let lineage = if is_of_one_snapshot { Lineage::KeepsIds } else { Lineage::KeepsIdsAndVersions };
            (Arc::new(WriterConfig::new(&destination, lineage)?), Some(Vec::new()))
        }
        None => {
            let layout = Layout { target_file_size, row_group_rows, ..table.layout.clone() };
            let config = Arc::new(WriterConfig::new(&TableState { layout, ..table.clone() }, table.layout.lineage)?);
            let partition = current_partition(bin, &parts, &config, swapper).await?;
            (config, partition)
        }
    };
    Ok(Splice { parts, config, partition, scrubs: false, appendix: None, tracks_rows: bin.is_contested })
}

/// The bin's partition under the current spec, if its files were written under that. Otherwise each row is routed anew.
async fn current_partition(
    bin: &Bin,
    parts: &[Part],
    config: &Arc<WriterConfig>,
    swapper: &Swapper,
) -> Result<Option<Vec<Value>>> {
    let layout = &config.layout;
    if config.partition_sources().is_empty() {
        return Ok(Some(vec![Value::Null; layout.partitioning.fields.len()]));
    }
    let stored = bin.sources.first().map(|source| &source.partition).filter(|one| one.spec == layout.partitioning.id);
    let smallest = parts.iter().filter(|part| !part.keep.is_empty()).min_by_key(|part| part.file.stored.size);
    let (Some(stored), Some(part)) = (stored, smallest) else { return Ok(None) };
    let Some(values) = swapper.splicer.partition_of(part, config).await? else { return Ok(None) };
    Ok((layout.partition_texts(&config.table, &values)? == stored.values).then_some(values))
}

/// Dates the files of a bin's deleted rows.
async fn dead_files(
    bin: &Bin,
    purged: &[DatedPositions],
    files: Vec<NewDataFile>,
    swapper: &Swapper,
) -> Result<Vec<Replacement>> {
    let with_deaths = bin.sources.iter().zip(purged).filter(|(_, purged)| purged.groups().next().is_some());
    let Some(Lifetime { begin, latest, .. }) = span(with_deaths.clone().map(|(source, _)| &**source)) else {
        return Ok(Vec::new());
    };
    let (mut deaths, mut first) = (DatedPositions::default(), 0);
    for (_, purged) in with_deaths {
        let copied = purged.all();
        renumber(purged, &copied, first, &mut deaths);
        first += copied.len();
    }
    let mut replacements = Vec::new();
    for (file, deaths) in deal_out(files, &deaths) {
        let end = deaths.groups().next_back().and_then(|(date, _)| date).map_or(begin, |last| last.max(begin));
        let lifetime = Lifetime { begin, latest: latest.min(end), end: Some(end) };
        let deletes = swapper.write_deletes(&file.stored, before(deaths, lifetime.end)).await?;
        replacements.push(Replacement { file, lifetime, deletes, inherited: Vec::new() });
    }
    Ok(replacements)
}

/// The lifetime of a file that holds rows of all these live sources.
fn span<'a>(sources: impl Iterator<Item = &'a FileEntry>) -> Option<Lifetime> {
    sources.filter_map(|source| Some(source.past.as_ref()?.lifetime)).reduce(|all, one| Lifetime {
        begin: all.begin.min(one.begin),
        latest: all.latest.max(one.latest),
        end: None,
    })
}
