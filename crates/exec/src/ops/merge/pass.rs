//! One attempt's pass over the stored rows that have an event's key.
//!
//! Events in memory meet those rows as they are decoded. Events on disk are in rounds, so the stored rows are divided
//! into the same rounds first. Either way the table is searched once.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use futures::future::try_join3;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, ErrorKind, NewDataFile, Result, TableState, WriteMode};
use tokio::sync::mpsc;

use super::events::{Candidates, Events, Shape};
use super::feed::{Feed, Kept};
use super::readings::Readings;
use super::search::{self, Matched};
use crate::ops::attempt::Attempt;
use crate::ops::context::ChangeContext;
use crate::ops::keyed::{Rounds, unnamed};
use crate::ops::progress::Stage;
use crate::ops::removal::{Removal, RemovalError, RowRemover};
use crate::ops::report::MergeCounts;
use crate::ops::stored::{RowMarks, StoredRows, lineage_of_new_versions};
use crate::read::{FileBatch, Reader};
use crate::workers::{compute, cores};
use crate::write::write_rows;

/// The rows from which the columns to read are chosen.
const SAMPLE_ROWS: usize = 256;
/// Fewer matches than this get no sample, and files with fewer rows between them are read in one go.
const FEW_ROWS: u64 = 4096;
/// The rows that are compared, or inserted, in one step.
const STEP_ROWS: usize = 8192;

/// What a merge does to one snapshot.
pub(super) struct Tally {
    /// The stored rows that have an event.
    pub(super) matched: RowMarks,
    /// Those that are deleted or updated.
    pub(super) removed: RowMarks,
    pub(super) updated: u64,
    /// The different keys in the input.
    pub(super) keys: u64,
    pub(super) counts: MergeCounts,
}

/// Works out the merge, writes the new rows, and removes the old ones.
#[tracing::instrument(name = "merge", skip_all)]
pub(super) async fn run(
    attempt: &mut Attempt<'_>,
    table: &Arc<TableState>,
    feed: &Feed,
    remover: &mut RowRemover,
) -> Result<(Tally, Vec<NewDataFile>, Result<Removal, RemovalError>)> {
    let context = attempt.context;
    // Updated rows keep their ids and inserted rows get new ones, which one file of a DuckLake cannot mix.
    let ((updates, updated), (inserts, inserted)) = (mpsc::channel(2), mpsc::channel(2));
    let write = |mut rows: mpsc::Receiver<FileBatch>| {
        let rows = stream::poll_fn(move |waker| rows.poll_recv(waker)).map(Ok);
        write_rows(table, context.clock.zone, context.destination(), rows.boxed())
    };
    let (none, counts) = (RowMarks::none(table)?, MergeCounts { read: feed.rows, ..MergeCounts::default() });
    let tally = Tally { matched: none.clone(), removed: none, updated: 0, keys: 0, counts };
    let pass =
        Pass { context, feed, reader: context.engine.reader(table), inserts, tally, rows_removed: 0, rows_done: 0 };

    // Delete files are written while the writers finish. Copies of data files wait, since both need much memory.
    let mode = table.layout.modes.as_ref().map(|modes| context.options.mode.unwrap_or(modes.merge.mode));
    let decide = async {
        let tally = pass.run(updates).await?;
        let found = tally.removed.clone().into_found();
        let removal = match mode {
            Some(WriteMode::CopyOnWrite) => None,
            _ => Some(remover.remove_found(attempt, table, &found).await),
        };
        Ok::<_, Error>((tally, found, removal))
    };
    let ((tally, found, removal), mut files, more) = try_join3(decide, write(updated), write(inserted)).await?;
    files.extend(more);
    let removal = match removal {
        Some(removal) => removal,
        None => remover.remove_found(attempt, table, &found).await,
    };
    Ok((tally, files, removal))
}

struct Pass<'a> {
    context: &'a ChangeContext,
    feed: &'a Feed,
    reader: Reader,
    inserts: mpsc::Sender<FileBatch>,
    tally: Tally,
    rows_removed: u64,
    /// The events that have been dealt with, for the progress.
    rows_done: u64,
}

/// A set of events while stored rows are shown to it.
struct Round {
    events: Arc<Events>,
    is_matched: Vec<bool>,
    /// The column that is compared first.
    likeliest: Option<usize>,
    undecided: RowMarks,
    updates: mpsc::Sender<FileBatch>,
}

impl Pass<'_> {
    async fn run(mut self, updates: mpsc::Sender<FileBatch>) -> Result<Tally> {
        match &self.feed.kept {
            Kept::Nowhere => {}
            Kept::InMemory(events) => self.in_memory(Arc::clone(events), updates).await?,
            Kept::OnDisk(rounds) => self.on_disk(rounds, updates).await?,
        }
        self.tally.counts.superseded = self.feed.rows - self.tally.keys;
        Ok(self.tally)
    }

    /// An event that has every column needs the stored ones only to learn whether it changes anything. So where a few
    /// columns show that for most rows, the others are decoded only for the rest.
    async fn in_memory(&mut self, events: Arc<Events>, updates: mpsc::Sender<FileBatch>) -> Result<()> {
        let Matched { rows, events: paired } = search::run(self.context, &self.reader, &events).await?;
        let (shape, mut round) = (&self.feed.shape, self.begin(events, updates)?);
        let (width, are_whole) = (shape.fields.len(), round.events.are_whole());
        let every: Vec<usize> = (0..width).collect();
        let mut telling = None;
        if rows.len() < FEW_ROWS {
            telling = (are_whole && rows.rows_around() >= FEW_ROWS).then(|| likely_to_differ(shape));
        } else if let Some(sample) = self.read(&rows.first(SAMPLE_ROWS), &every, None).try_next().await? {
            let undecided;
            (round.likeliest, undecided) = round.events.survey(&sample)?;
            if undecided <= sample.places.len() / 2 {
                telling = Some(shape.stored_order.into_iter().chain(round.likeliest).collect());
            }
        }

        let telling = telling.unwrap_or(every);
        let Readings { first, second } =
            Readings::new(width, &shape.key.positions, &telling, are_whole, paired.is_some());
        let stored = self.read(&rows, &first, paired);
        self.apply(&mut round, stored, second.is_none()).await?;
        if let Some(second) = second {
            let rest = self.read(&round.undecided, &second, None);
            self.apply(&mut round, rest, true).await?;
        }
        self.finish(round).await
    }

    async fn on_disk(&mut self, rounds: &Rounds, updates: mpsc::Sender<FileBatch>) -> Result<()> {
        let rows = RowMarks::selected(self.context, &self.reader).await?;
        let (table, limit) = (Arc::clone(self.reader.table()), self.context.options.spill_after);
        let mut batches = rows.read(&self.reader, &table.schema.column_ids(), lineage_of_new_versions(&table));
        let (mut stored, mut done, total) = (rounds.alike()?, 0, rows.len());
        while let Some(StoredRows { batch, row_ids, places, .. }) = batches.try_next().await? {
            done += places.len() as u64;
            self.context.options.tell(Stage::Scanning, done, Some(total));
            let numbers =
                [Arc::new(places) as ArrayRef].into_iter().chain(row_ids.map(|ids| Arc::new(ids) as ArrayRef));
            let batch = unnamed(batch.columns().iter().cloned().chain(numbers).collect())?;
            stored = compute(move || stored.add(&batch).map(|()| stored)).await?;
        }
        let stored = compute(move || stored.flush().map(|()| stored)).await?;

        let most_bytes = if self.feed.is_ragged { usize::MAX } else { limit / 2 };
        for number in 0..rounds.count() {
            let (shape, batches) = (Arc::clone(&self.feed.shape), rounds.read(number));
            let Some(events) = compute(move || Events::load(shape, batches, most_bytes)).await? else { continue };
            let mut round = self.begin(Arc::new(events), updates.clone())?;
            self.apply(&mut round, spooled_candidates(stored.read(number), table.schema.fields.len()), true).await?;
            self.finish(round).await?;
        }
        Ok(())
    }

    fn begin(&self, events: Arc<Events>, updates: mpsc::Sender<FileBatch>) -> Result<Round> {
        let (likeliest, undecided) = (self.feed.shape.stored_order, RowMarks::none(self.reader.table())?);
        Ok(Round { is_matched: vec![false; events.len()], events, likeliest, undecided, updates })
    }

    /// Reads the columns at these positions. `events` has the event of each row, if those are known.
    fn read(
        &self,
        rows: &RowMarks,
        positions: &[usize],
        events: Option<Vec<u32>>,
    ) -> BoxStream<'static, Result<Candidates>> {
        let (fields, positions) = (&self.feed.shape.fields, positions.to_vec());
        let (ids, width): (Vec<_>, _) = (positions.iter().map(|position| fields[*position].id).collect(), fields.len());
        let mut events = events.map(Vec::into_iter);
        let candidates = move |StoredRows { batch, row_ids, places, .. }| {
            let mut columns = vec![None; width];
            for (position, array) in positions.iter().zip(batch.columns()) {
                columns[*position] = Some(Arc::clone(array));
            }
            let events = events.as_mut().map(|events| events.take(places.len()).collect());
            Candidates { columns, events, row_ids, places: places.values().to_vec() }
        };
        rows.read(&self.reader, &ids, lineage_of_new_versions(self.reader.table())).map_ok(candidates).boxed()
    }

    async fn apply(
        &mut self,
        round: &mut Round,
        stored: BoxStream<'static, Result<Candidates>>,
        is_last: bool,
    ) -> Result<()> {
        let (events, likeliest) = (Arc::clone(&round.events), round.likeliest);
        let outcomes = stored.map_ok(move |stored| {
            let events = Arc::clone(&events);
            compute(move || events.apply(&stored, likeliest, is_last))
        });
        let mut outcomes = outcomes.try_buffered(2 * cores()).boxed();
        while let Some(outcome) = outcomes.try_next().await? {
            for (_, event) in &outcome.matched {
                self.rows_done += u64::from(!std::mem::replace(&mut round.is_matched[*event as usize], true));
            }
            self.tally.matched.mark_many(outcome.matched.iter().map(|(place, _)| *place).collect());
            self.rows_removed += outcome.removed.len() as u64;
            self.tally.removed.mark_many(outcome.removed);
            round.undecided.mark_many(outcome.undecided);
            self.tally.counts.unchanged += outcome.unchanged;
            self.tally.counts.late += outcome.late;
            if let Some(rows) = outcome.updated {
                self.tally.updated += rows.batch.num_rows() as u64;
                self.write(&round.updates, rows).await?;
            }
        }
        Ok(())
    }

    /// Inserts the events that no stored row has matched.
    async fn finish(&mut self, Round { events, is_matched, updates, .. }: Round) -> Result<()> {
        // After the last round this lets the file of updates be finished, and its buffers freed, during the inserts.
        drop(updates);
        let (steps, absent) = events.unmatched(&is_matched, STEP_ROWS);
        self.tally.keys += events.distinct_keys();
        self.tally.counts.absent += absent;
        let batches = stream::iter(steps).map(move |step| {
            let events = Arc::clone(&events);
            compute(move || events.inserts(&step))
        });
        let mut batches = batches.buffered(cores()).boxed();
        while let Some(rows) = batches.try_next().await? {
            self.rows_done += rows.batch.num_rows() as u64;
            self.write(&self.inserts, rows).await?;
        }
        Ok(())
    }

    async fn write(&self, writer: &mpsc::Sender<FileBatch>, rows: FileBatch) -> Result<()> {
        let options = &self.context.options;
        options.tell(Stage::Writing, self.rows_done, Some(self.feed.rows));
        // Past the row limit, counting goes on for the message but nothing more is written.
        if self.context.max_rows().is_some_and(|limit| self.rows_removed > limit) {
            return Ok(());
        }
        writer.send(rows).await.map_err(|_| Error::new(ErrorKind::Cancelled, "the writer has stopped"))
    }
}

/// The columns to compare first where there is no sample: the order column, or else those that are quick to decode.
fn likely_to_differ(shape: &Shape) -> Vec<usize> {
    match shape.stored_order {
        Some(order) => vec![order],
        None => (0..shape.fields.len()).filter(|position| shape.is_narrow(*position)).collect(),
    }
}

/// Stored rows from the spool, where their `width` columns are followed by their places and any row ids.
fn spooled_candidates(
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    width: usize,
) -> BoxStream<'static, Result<Candidates>> {
    let batches = stream::try_unfold(batches, |mut batches| {
        compute(move || Ok(batches.next().transpose()?.map(|batch| (batch, batches))))
    });
    let steps = batches.map_ok(move |batch| {
        stream::iter((0..batch.num_rows()).step_by(STEP_ROWS)).map(move |start| {
            let step = batch.slice(start, STEP_ROWS.min(batch.num_rows() - start));
            Ok(Candidates {
                columns: step.columns()[..width].iter().cloned().map(Some).collect(),
                events: None,
                places: step.column(width).as_primitive::<UInt64Type>().values().to_vec(),
                row_ids: step.columns().get(width + 1).map(|ids| ids.as_primitive().clone()),
            })
        })
    });
    steps.try_flatten().boxed()
}
