//! One file's search: which row groups need decoding, and how they are fetched and shared among the cores.

use std::ops::Range;
use std::sync::Arc;

use lakecull_core::predicate::{BoundPredicate, KeySet, Verdict};
use lakecull_core::{Facts, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Found;
use super::group::{GroupSearch, ScannedFile};
use crate::parquet_file::FileBytes;
use crate::parquet_file::columns::TableFile;
use crate::workers::{Task, cores, decode, reserve, spawn};

/// Small row groups are decoded together until a job has this many rows.
const JOB_ROWS: usize = 100_000;
/// A row group is shared among the cores only if each gets this many rows.
const SLICE_ROWS: usize = 250_000;
/// Remote row groups are fetched together up to this size.
const FETCH_BYTES: u64 = 4 << 20;
/// Below this, a round trip for remote Bloom filters and page indexes costs more than it can save.
const INDEX_WORTHY_BYTES: u64 = 2 << 20;
const BUDGET_BYTES: u32 = 64 << 20;

/// The remote bytes that scans may hold.
#[derive(Debug)]
pub(super) struct Budget(Arc<Semaphore>);

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES as usize)))
    }
}

/// The search of one file: the matches that its footer proves, and the row groups that remain to be decoded.
pub(super) struct Search {
    scope: Arc<ScannedFile>,
    found: Found,
    groups: Vec<GroupSearch>,
}

impl Search {
    /// Judges each row group by its statistics. A small local file is finished on the spot.
    pub(super) fn start(file: TableFile, predicate: &BoundPredicate, counted: Option<Arc<KeySet>>) -> Result<Self> {
        let scope = Arc::new(ScannedFile::new(file, predicate, counted)?);
        let parquet = &scope.file.parquet;
        let (mut found, mut groups) = (Found::default(), Vec::new());
        for (index, group) in parquet.groups.iter().enumerate().filter(|(_, group)| group.rows > 0) {
            let mut facts = Facts::default();
            for (id, column) in scope.columns() {
                facts.learn(id, column.facts(parquet, index, scope.file.zone));
            }
            match predicate.verdict(&facts) {
                Verdict::Skip => {}
                Verdict::All => _ = found.positions.insert_range(group.positions()),
                Verdict::Scan(rest) => groups.push(GroupSearch::new(&scope, index, rest, facts)),
            }
        }
        if !parquet.is_remote() && groups.iter().map(GroupSearch::rows).sum::<usize>() < 2 * JOB_ROWS {
            found |= run(std::mem::take(&mut groups), &FileBytes::direct(parquet))?;
        }
        Ok(Self { scope, found, groups })
    }

    pub(super) async fn finish(self, budget: &Budget) -> Result<Found> {
        let Self { scope, mut found, groups } = self;
        let parquet = &scope.file.parquet;
        let slices = cores().div_ceil(groups.len().max(1));
        let tasks = if parquet.is_remote() {
            let sized = groups.into_iter().map(|group| Ok((bytes(&group.chunk_ranges()?), group)));
            let fetch =
                |(bytes, groups)| spawn(search_remote(Arc::clone(&scope), groups, slices, budget.reserve(bytes)));
            batches(sized.collect::<Result<_>>()?, FETCH_BYTES).into_iter().map(fetch).collect()
        } else {
            jobs(groups, slices, &FileBytes::direct(parquet))
        };
        found |= union(tasks).await?;
        Ok(found)
    }
}

impl Budget {
    fn reserve(&self, bytes: u64) -> impl Future<Output = Result<OwnedSemaphorePermit>> + use<> {
        reserve(Arc::clone(&self.0), bytes.try_into().unwrap_or(u32::MAX).min(BUDGET_BYTES))
    }
}

async fn search_remote(
    scope: Arc<ScannedFile>,
    mut groups: Vec<GroupSearch>,
    slices: usize,
    reservation: impl Future<Output = Result<OwnedSemaphorePermit>>,
) -> Result<Found> {
    let _held = reservation.await?;
    let parquet = &scope.file.parquet;
    let chunks = |groups: &[GroupSearch]| groups.iter().map(GroupSearch::chunk_ranges).collect::<Result<Vec<_>>>();
    let indexes: Vec<Range<u64>> = groups.iter().flat_map(GroupSearch::index_ranges).collect();
    let mut found = Found::default();
    if !indexes.is_empty() && bytes(&chunks(&groups)?.concat()) >= INDEX_WORTHY_BYTES {
        let source = FileBytes::fetch(parquet, indexes).await?;
        (found, groups) = decode(&parquet.location, move || {
            groups.iter_mut().try_for_each(|group| group.narrow(&source, &mut found.positions))?;
            groups.retain(|group| group.rows() > 0);
            Ok((found, groups))
        })
        .await?;
    }
    let source = FileBytes::fetch(parquet, chunks(&groups)?.concat()).await?;
    found |= union(jobs(groups, slices, &source)).await?;
    Ok(found)
}

/// Queues the row groups, each large one in up to `slices` parts.
fn jobs(groups: Vec<GroupSearch>, slices: usize, source: &Arc<FileBytes>) -> Vec<Task<Found>> {
    let parts = groups.into_iter().flat_map(|group| {
        let count = slices.min(group.rows() / SLICE_ROWS).max(1);
        group.split(count)
    });
    let queue = |(_, groups)| {
        let source = Arc::clone(source);
        decode(&Arc::clone(&source.file).location, move || run(groups, &source))
    };
    batches(parts.map(|part| (part.rows() as u64, part)).collect(), JOB_ROWS as u64).into_iter().map(queue).collect()
}

fn run(groups: Vec<GroupSearch>, source: &Arc<FileBytes>) -> Result<Found> {
    let mut found = Found::default();
    for mut group in groups {
        if !source.file.is_remote() {
            group.narrow(source, &mut found.positions)?;
        }
        group.run(source, &mut found)?;
    }
    Ok(found)
}

/// Joins neighbours until each batch weighs at least `enough`.
fn batches<T>(items: Vec<(u64, T)>, enough: u64) -> Vec<(u64, Vec<T>)> {
    let mut batches: Vec<(u64, Vec<T>)> = Vec::new();
    for (weight, item) in items {
        match batches.last_mut() {
            Some((total, batch)) if *total < enough => {
                *total = total.saturating_add(weight);
                batch.push(item);
            }
            _ => batches.push((weight, vec![item])),
        }
    }
    batches
}

async fn union(tasks: Vec<Task<Found>>) -> Result<Found> {
    let mut all = Found::default();
    for task in tasks {
        all |= task.await?;
    }
    Ok(all)
}

fn bytes(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).fold(0, u64::saturating_add)
}
