//! Turns the pieces of a splice into row groups, several at a time, and stores them in order.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{NewDataFile, Result, Value};
use lakecull_storage::Uploads;
use tokio::sync::mpsc;

use super::pieces::WholeGroup;
use super::{memory_size, row_count, writer_stopped};
use crate::rewrite::group::{self, Step};
use crate::rewrite::{GroupBudget, StartedGroup, output};
use crate::workers::{Task, compute, map_on_cores, reserve, spawn};
use crate::write::{Chunk, ColumnEncoder, FileOptions, WriterConfig, check};

/// Less than this is not worth a thread of its own.
const BYTES_PER_THREAD: usize = 512 << 10;

/// Row groups that are being made, in file order.
pub(super) type GroupQueue = mpsc::Receiver<Task<StartedGroup>>;

/// Gathers rows until they fill a row group. Dropping it ends its queue.
pub(super) struct Cutter {
    config: Arc<WriterConfig>,
    budget: GroupBudget,
    queue: mpsc::Sender<Task<StartedGroup>>,
    waiting: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
}

impl Cutter {
    pub(super) fn new(config: Arc<WriterConfig>, budget: GroupBudget) -> (Self, GroupQueue) {
        let (queue, groups) = mpsc::channel(budget.groups);
        (Self { config, budget, queue, waiting: Vec::new(), rows: 0, bytes: 0 }, groups)
    }

    pub(super) async fn push_rows(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        let (rows, most_rows) = (row_count(&columns), self.config.layout.row_group_rows.max(1));
        let (row_bytes, mut done) = (memory_size(&columns) / rows.max(1), 0);
        while done < rows {
            let taken = (rows - done).min(most_rows - self.rows);
            self.waiting.push(columns.iter().map(|column| column.slice(done, taken)).collect());
            (self.rows, self.bytes, done) = (self.rows + taken, self.bytes + taken * row_bytes, done + taken);
            if self.rows == most_rows || self.bytes >= self.budget.group_bytes as usize {
                self.cut().await?;
            }
        }
        Ok(())
    }

    pub(super) async fn push_whole(&mut self, whole: WholeGroup) -> Result<()> {
        self.cut().await?;
        let WholeGroup { source, group, copies } = whole;
        let parquet = source.parquet();
        let share = self.budget.share(if parquet.is_remote() { parquet.group_bytes(group) } else { 0 });
        let step = group::start(Arc::clone(&source), group, copies, self.budget.group_bytes as usize);
        let memory = Arc::new(reserve(Arc::clone(&self.budget.bytes), share).await?);
        self.start(async move { Ok(StartedGroup { step: step.await?, source: Some(source), memory }) }).await
    }

    /// Makes a row group of the rows that wait.
    pub(super) async fn cut(&mut self) -> Result<()> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        let (batches, bytes) = (std::mem::take(&mut self.waiting), std::mem::take(&mut self.bytes));
        let share = u32::try_from(bytes).unwrap_or(u32::MAX).min(self.budget.group_bytes);
        let memory = Arc::new(reserve(Arc::clone(&self.budget.bytes), share).await?);
        let chunks = encode(Arc::clone(&self.config), batches, bytes / BYTES_PER_THREAD);
        self.start(async move {
            Ok(StartedGroup { step: Step { chunks: chunks.await?, rest: None }, source: None, memory })
        })
        .await
    }

    async fn start(&self, group: impl Future<Output = Result<StartedGroup>> + Send + 'static) -> Result<()> {
        self.queue.reserve().await.map_err(|_| writer_stopped())?.send(spawn(group));
        Ok(())
    }
}

/// One chunk per leaf, in file order.
async fn encode(config: Arc<WriterConfig>, batches: Vec<Vec<ArrayRef>>, threads: usize) -> Result<Vec<Chunk>> {
    let shared = Arc::clone(&config);
    let encoders = compute(move || ColumnEncoder::for_row_group(&shared)).await?;
    let mut columns: Vec<_> = encoders.into_iter().enumerate().map(|(index, one)| (index, one, Vec::new())).collect();
    for batch in batches {
        columns.iter_mut().zip(batch).for_each(|((_, _, arrays), array)| arrays.push(array));
    }
    // The largest columns start first, so that no thread is left with one at the end.
    columns.sort_by_cached_key(|(_, _, arrays)| Reverse(memory_size(arrays)));
    let encode_column = move |(index, mut encoder, arrays): (usize, ColumnEncoder, Vec<ArrayRef>)| {
        for array in arrays {
            check(&config.fields[index], &array)?;
            encoder.write(&array)?;
        }
        Ok((index, encoder.finish()?))
    };
    Ok(group::in_file_order(map_on_cores(columns, threads, encode_column).await?))
}

/// Writes a queue's row groups to files of one partition.
pub(super) async fn store(
    config: Arc<WriterConfig>,
    mut queue: GroupQueue,
    partition: Vec<Value>,
    options: FileOptions,
    uploads: &Uploads,
) -> Result<Vec<NewDataFile>> {
    let started = stream::poll_fn(move |context| queue.poll_recv(context)).then(|task| task);
    let groups = started.map_ok(StartedGroup::into_groups).try_flatten().boxed();
    output::store(config, groups, partition, options, uploads).await
}
