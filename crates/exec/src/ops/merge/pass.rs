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
use lakecull_core::{Error, ErrorKind, NewDataFile, Result, TableState};
use tokio::sync::mpsc;

use super::events::{Candidates, Events};
use super::feed::{Feed, Kept};
use crate::ops::context::ChangeContext;
use crate::ops::keyed::{Rounds, unnamed};
use crate::ops::progress::Stage;
use crate::ops::report::MergeCounts;
use crate::ops::stored::{RowMarks, StoredRows, lineage_of_new_versions};
use crate::read::{FileBatch, Reader};
use crate::workers::{compute, cores};
use crate::write::write_rows;

/// The rows from which the columns to read are chosen.
const SAMPLE_ROWS: usize = 256;
/// Fewer matches than this are read whole, without a sample.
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

/// Works out the merge, and writes the new rows.
#[tracing::instrument(name = "merge", skip_all)]
pub(super) async fn run(
    context: &ChangeContext,
    table: &Arc<TableState>,
    feed: &Feed,
) -> Result<(Tally, Vec<NewDataFile>)> {
    // Updated rows keep their ids and inserted rows get new ones, which one file of a DuckLake cannot mix.
    let ((updates, updated), (inserts, inserted)) = (mpsc::channel(2), mpsc::channel(2));
    let write = |mut rows: mpsc::Receiver<FileBatch>| {
        let rows = stream::poll_fn(move |waker| rows.poll_recv(waker)).map(Ok);
        write_rows(table, context.clock.zone, context.destination(), rows.boxed())
    };
    let (none, counts) = (RowMarks::none(table)?, MergeCounts { read: feed.rows, ..MergeCounts::default() });
    let tally = Tally { matched: none.clone(), removed: none, updated: 0, keys: 0, counts };
    let pass = Pass {
        context,
        feed,
        reader: context.engine.reader(table),
        updates,
        inserts,
        tally,
        rows_removed: 0,
        rows_done: 0,
    };
    let (tally, mut files, more) = try_join3(pass.run(), write(updated), write(inserted)).await?;
    files.extend(more);
    Ok((tally, files))
}

struct Pass<'a> {
    context: &'a ChangeContext,
    feed: &'a Feed,
    reader: Reader,
    updates: mpsc::Sender<FileBatch>,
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
}

impl Pass<'_> {
    async fn run(mut self) -> Result<Tally> {
        let rows = RowMarks::selected(self.context, &self.reader).await?;
        match &self.feed.kept {
            Kept::Nowhere => {}
            Kept::InMemory(events) => self.in_memory(Arc::clone(events), &rows).await?,
            Kept::OnDisk(rounds) => self.on_disk(rounds, &rows).await?,
        }
        self.tally.counts.superseded = self.feed.rows - self.tally.keys;
        Ok(self.tally)
    }

    /// An event that has every column needs the stored ones only to learn whether it changes anything. So where one
    /// column shows that for most rows, the others are decoded only for the rest.
    async fn in_memory(&mut self, events: Arc<Events>, rows: &RowMarks) -> Result<()> {
        let (shape, mut round) = (&self.feed.shape, self.begin(events)?);
        let every: Vec<usize> = (0..shape.fields.len()).collect();
        let mut first = every.clone();
        if rows.len() >= FEW_ROWS
            && let Some(sample) = self.read(&rows.first(SAMPLE_ROWS), &every).try_next().await?
        {
            let undecided;
            (round.likeliest, undecided) = round.events.survey(&sample)?;
            if undecided <= sample.places.len() / 2 {
                let telling = [shape.stored_order, round.likeliest];
                first.retain(|position| shape.key.positions.contains(position) || telling.contains(&Some(*position)));
            }
        }
        self.apply(&mut round, self.read(rows, &first)).await?;
        let rest = self.read(&round.undecided, &every);
        self.apply(&mut round, rest).await?;
        self.finish(round).await
    }

    async fn on_disk(&mut self, rounds: &Rounds, rows: &RowMarks) -> Result<()> {
        let (table, limit) = (Arc::clone(self.reader.table()), self.context.options.spill_after);
        let mut batches = rows.read(&self.reader, &table.schema.column_ids(), lineage_of_new_versions(&table));
        let (mut stored, mut done, total) = (rounds.alike()?, 0, rows.len());
        while let Some(StoredRows { batch, row_ids, places, .. }) = batches.try_next().await? {
            done += places.len() as u64;
            self.context.options.tell(Stage::Scanning, done, Some(total));
            let numbers =
                [Arc::new(places) as ArrayRef].into_iter().chain(row_ids.map(|ids| Arc::new(ids) as ArrayRef));
            let batch = unnamed(batch.columns().iter().cloned().chain(numbers).collect())?;
            stored = compute(move || stored.push(batch).map(|()| stored)).await?;
        }
        let stored = compute(move || stored.flush().map(|()| stored)).await?;

        let most_bytes = if self.feed.is_ragged { usize::MAX } else { limit / 2 };
        for number in 0..rounds.count() {
            let (shape, batches) = (Arc::clone(&self.feed.shape), rounds.read(number));
            let Some(events) = compute(move || Events::load(shape, batches, most_bytes)).await? else { continue };
            let mut round = self.begin(Arc::new(events))?;
            self.apply(&mut round, spooled_candidates(stored.read(number), table.schema.fields.len())).await?;
            self.finish(round).await?;
        }
        Ok(())
    }

    fn begin(&self, events: Arc<Events>) -> Result<Round> {
        let (likeliest, undecided) = (self.feed.shape.stored_order, RowMarks::none(self.reader.table())?);
        Ok(Round { is_matched: vec![false; events.len()], events, likeliest, undecided })
    }

    /// Reads the columns at these positions.
    fn read(&self, rows: &RowMarks, positions: &[usize]) -> BoxStream<'static, Result<Candidates>> {
        let (fields, positions) = (&self.feed.shape.fields, positions.to_vec());
        let (ids, width): (Vec<_>, _) = (positions.iter().map(|position| fields[*position].id).collect(), fields.len());
        let candidates = move |StoredRows { batch, row_ids, places, .. }| {
            let mut columns = vec![None; width];
            for (position, array) in positions.iter().zip(batch.columns()) {
                columns[*position] = Some(Arc::clone(array));
            }
            Candidates { columns, row_ids, places: places.values().to_vec() }
        };
        rows.read(&self.reader, &ids, lineage_of_new_versions(self.reader.table())).map_ok(candidates).boxed()
    }

    async fn apply(&mut self, round: &mut Round, stored: BoxStream<'static, Result<Candidates>>) -> Result<()> {
        let (events, likeliest) = (Arc::clone(&round.events), round.likeliest);
        let outcomes = stored.map_ok(move |stored| {
            let events = Arc::clone(&events);
            compute(move || events.apply(&stored, likeliest))
        });
        let mut outcomes = outcomes.try_buffered(cores()).boxed();
        while let Some(outcome) = outcomes.try_next().await? {
            for (_, event) in &outcome.matched {
                self.rows_done += u64::from(!std::mem::replace(&mut round.is_matched[*event as usize], true));
            }
            self.tally.matched.mark(outcome.matched.iter().map(|(place, _)| *place));
            self.rows_removed += outcome.removed.len() as u64;
            self.tally.removed.mark(outcome.removed);
            round.undecided.mark(outcome.undecided);
            self.tally.counts.unchanged += outcome.unchanged;
            self.tally.counts.late += outcome.late;
            if let Some(rows) = outcome.updated {
                self.tally.updated += rows.batch.num_rows() as u64;
                self.write(&self.updates, rows).await?;
            }
        }
        Ok(())
    }

    /// Inserts the events that no stored row has matched.
    async fn finish(&mut self, Round { events, is_matched, .. }: Round) -> Result<()> {
        let (inserts, absent) = events.unmatched(&is_matched);
        self.tally.keys += events.distinct_keys();
        self.tally.counts.absent += absent;
        let steps: Vec<Vec<u32>> = inserts.chunks(STEP_ROWS).map(<[u32]>::to_vec).collect();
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
                places: step.column(width).as_primitive::<UInt64Type>().values().to_vec(),
                row_ids: step.columns().get(width + 1).map(|ids| ids.as_primitive().clone()),
            })
        })
    });
    steps.try_flatten().boxed()
}
