//! Finds the stored rows that have the key of an event in memory.
//!
//! A few keys are left to the scanner, which can rule out single pages. Many keys touch most pages anyway, so the stored
//! keys are looked up in the events' own index. That gives each row's event too, and the keys need not be read again.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::{BoundPredicate, Columns, Verdict};
use lakecull_core::{DataFile, Facts, FieldId, Positions, Result};
use tokio::sync::Semaphore;

use super::events::Events;
use crate::bitmap::PositionCollector;
use crate::ops::context::ChangeContext;
use crate::ops::progress::Stage;
use crate::ops::stored::{RowMarks, rows_in_files};
use crate::parquet_file::FooterDetail;
use crate::parquet_file::columns::TableFile;
use crate::read::{Reader, Rows};
use crate::workers::{compute, cores, reserve, spawn};

/// Keys are many if there are this many, and one for every `ROWS_PER_KEY` stored rows.
const MANY_KEYS: u64 = 4096;
const ROWS_PER_KEY: u64 = 256;
/// Each row's event is kept only up to this many rows for each key, so that memory follows the input and not the table.
const MATCHES_PER_KEY: u64 = 4;
/// A file of up to this many rows has one row group as a rule, so its footer would prove no more than the catalog does.
const ONE_GROUP_ROWS: u64 = 1 << 17;
/// The files that are searched at once share this many permits.
const PERMITS: usize = 64;
const ROWS_PER_PERMIT: u64 = 1 << 14;
/// However large a file is, only a few of its row groups are decoded at a time.
const MOST_PERMITS_PER_FILE: u32 = 16;

/// The live rows that have an event's key.
pub(super) struct Matched {
    pub(super) rows: RowMarks,
    /// The event of each row, in the order of their places, if the search has shown them.
    pub(super) events: Option<Vec<u32>>,
}

/// The predicate of the table's selection must be the events' keys.
pub(super) async fn run(context: &ChangeContext, reader: &Reader, events: &Arc<Events>) -> Result<Matched> {
    let keys = events.distinct_keys();
    if keys >= MANY_KEYS.max(rows_in_files(reader.table()) / ROWS_PER_KEY) {
        let lookup = Lookup {
            reader: reader.clone(),
            events: Arc::clone(events),
            key: events.key_fields(),
            permits: Arc::new(Semaphore::new(PERMITS)),
            matches: AtomicU64::new(0),
            most_matches: keys * MATCHES_PER_KEY,
        };
        if let Some(matched) = Arc::new(lookup).in_table(context).await? {
            return Ok(matched);
        }
    }
    Ok(Matched { rows: RowMarks::selected(context, reader).await?, events: None })
}

/// Looks up stored keys among the events. It gives up, with none, once there are too many matches.
struct Lookup {
    reader: Reader,
    events: Arc<Events>,
    key: Vec<FieldId>,
    permits: Arc<Semaphore>,
    matches: AtomicU64,
    most_matches: u64,
}

/// Rows of one data file or inlined batch, and the event of each.
type Paired = (Positions, Vec<u32>);

impl Lookup {
    async fn in_table(self: Arc<Self>, context: &ChangeContext) -> Result<Option<Matched>> {
        let table = Arc::clone(self.reader.table());
        let mut found = vec![Paired::default(); table.files.len()];
        let lookup = Arc::clone(&self);
        let search = move |index: usize| {
            let (lookup, file) = (Arc::clone(&lookup), Arc::clone(&lookup.reader.table().files[index]));
            spawn(async move { Ok((index, lookup.in_file(&file).await?)) })
        };
        let mut searches = stream::iter(0..table.files.len()).map(search).buffer_unordered(PERMITS).boxed();
        let (mut done, total) = (0u64, rows_in_files(&table));
        while let Some((index, paired)) = searches.try_next().await? {
            let Some(paired) = paired else { return Ok(None) };
            found[index] = paired;
            done = done.saturating_add(table.files[index].record_count);
            context.options.tell(Stage::Scanning, done, Some(total));
        }
        for rows in &table.inlined {
            let columns = Columns::from_batch(&table.schema, &rows.batch, &self.key)?;
            let key = self.key.iter().map(|id| columns.get(*id).cloned()).collect::<Result<Vec<_>>>()?;
            let pairs = self.events.pairs(&key)?;
            let positions = pairs.iter().map(|(row, _)| u64::from(*row)).collect();
            found.push((positions, pairs.iter().map(|(_, event)| *event).collect()));
        }
        let (positions, events): (Vec<Positions>, Vec<Vec<u32>>) = found.into_iter().unzip();
        Ok(Some(Matched { rows: RowMarks::at(&table, positions)?, events: Some(events.concat()) }))
    }

    async fn in_file(&self, file: &Arc<DataFile>) -> Result<Option<Paired>> {
        if matches!(self.reader.table().selection.predicate.verdict(&file.facts), Verdict::Skip) {
            return Ok(Some(Paired::default()));
        }
        let share = u32::try_from(file.record_count / ROWS_PER_PERMIT).unwrap_or(u32::MAX);
        let _permits = reserve(Arc::clone(&self.permits), share.clamp(1, MOST_PERMITS_PER_FILE)).await?;
        let (stretches, mut wanted) = (self.open_stretches(file).await?, Positions::new());
        for stretch in &stretches {
            wanted.insert_range(stretch.clone());
        }

        let events = Arc::clone(&self.events);
        let batches = self.reader.read(Arc::clone(file), Rows::At(wanted), &self.key, false).map_ok(move |rows| {
            let events = Arc::clone(&events);
            compute(move || Ok((rows.batch.num_rows() as u64, events.pairs(rows.batch.columns())?)))
        });
        let mut batches = batches.try_buffered(cores().clamp(2, 8)).boxed();
        let (mut pairs, mut before) = (Vec::new(), 0u64);
        while let Some((rows, more)) = batches.try_next().await? {
            let count = more.len() as u64;
            if self.matches.fetch_add(count, Ordering::Relaxed) + count > self.most_matches {
                return Ok(None);
            }
            pairs.extend(more.into_iter().map(|(row, event)| (before + u64::from(row), event)));
            before += rows;
        }
        if pairs.is_empty() {
            return Ok(Some(Paired::default()));
        }

        let live = self.reader.live(file, &BoundPredicate::always()).await?;
        let live = (live.len() < file.record_count).then_some(live);
        compute(move || Ok(Some(positioned(pairs, &stretches, live.as_ref())))).await
    }

    /// The positions of the row groups that statistics do not rule out, in order.
    async fn open_stretches(&self, file: &Arc<DataFile>) -> Result<Vec<Range<u64>>> {
        if file.record_count <= ONE_GROUP_ROWS {
            let all = 0..file.record_count;
            return Ok(vec![all]);
        }
        let table = self.reader.table();
        let (key, predicate) = (self.key.clone(), table.selection.predicate.clone());
        let judge = move |file: TableFile| open_groups(&file, &key, &predicate);
        let (storage, zone) = (self.reader.storage(), table.selection.zone);
        TableFile::open(storage, file, &table.schema, zone, FooterDetail::ForReading, judge).await
    }
}

fn open_groups(file: &TableFile, key: &[FieldId], predicate: &BoundPredicate) -> Result<Vec<Range<u64>>> {
    let columns = key.iter().map(|id| file.column(*id)).collect::<Result<Vec<_>>>()?;
    let mut open = Vec::new();
    for (index, group) in file.parquet.groups.iter().enumerate().filter(|(_, group)| group.rows > 0) {
        let mut facts = Facts::default();
        for (id, column) in key.iter().zip(&columns) {
            facts.learn(*id, column.facts(&file.parquet, index, file.zone));
        }
        if !matches!(predicate.verdict(&facts), Verdict::Skip) {
            open.push(group.positions());
        }
    }
    Ok(open)
}

/// Turns rows that are counted through the stretches into positions. With `live`, other rows are left out.
fn positioned(pairs: Vec<(u64, u32)>, stretches: &[Range<u64>], live: Option<&Positions>) -> Paired {
    let (mut positions, mut events) = (PositionCollector::default(), Vec::with_capacity(pairs.len()));
    let (mut pairs, mut before) = (pairs.into_iter().peekable(), 0);
    for stretch in stretches {
        let end = before + (stretch.end - stretch.start);
        while let Some((row, event)) = pairs.next_if(|(row, _)| *row < end) {
            let position = stretch.start + (row - before);
            if live.is_none_or(|live| live.contains(position)) {
                positions.push(position);
                events.push(event);
            }
        }
        before = end;
    }
    (positions.finish(), events)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_events_past_skipped_groups_and_deleted_rows() {
        let (pairs, stretches) = (vec![(0, 9), (9, 8), (10, 7), (15, 7), (19, 5)], [10..20, 50..55, 55..60]);
        let all = positioned(pairs.clone(), &stretches, None);
        assert_eq!(all, (Positions::from_iter([10_u64, 19, 50, 55, 59]), vec![9, 8, 7, 7, 5]));

        let live: Positions = (0..60_u64).filter(|position| ![19, 55].contains(position)).collect();
        let some = positioned(pairs, &stretches, Some(&live));
        assert_eq!(some, (Positions::from_iter([10_u64, 50, 59]), vec![9, 7, 5]));
    }
}
