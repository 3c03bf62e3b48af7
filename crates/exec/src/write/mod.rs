//! Writing rows to data files.
//!
//! Rows are sorted if the table asks for that, checked, routed to their partitions and buffered until they make a row
//! group. Row groups are encoded on all cores, and appended to their files in the order in which they were cut.

mod buffer;
mod builder;
mod check;
mod config;
mod encode;
mod export;
mod files;
mod flat;
mod path;
mod piece;
mod route;
mod schema;
mod sort;
mod spill;
mod stats;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::TimeUnit;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use lakecull_core::{Error, ErrorKind, Lineage, NewDataFile, Result, TableState, Type, Zone};
use lakecull_storage::Uploads;
use tokio::sync::{Semaphore, mpsc};

use self::buffer::{BufferedGroup, RowBuffer};
pub(crate) use self::builder::{Appendix, Chunk, ChunkData, FileBuilder, FileOptions, Segment};
pub(crate) use self::check::check;
pub use self::check::{from_zero, spanned};
pub(crate) use self::config::WriterConfig;
pub(crate) use self::encode::ColumnEncoder;
use self::encode::{EncodedGroup, encode};
pub use self::export::ParquetExport;
use self::files::OpenFiles;
pub use self::piece::row_bytes;
use self::route::Router;
pub(crate) use self::schema::leaves;
use self::sort::{SORT_LIMITS, SortLimits, sort};
pub(crate) use self::spill::{Spill, SpilledBatch};
pub(crate) use self::stats::{Measurements, counted};
use crate::read::FileBatch;
use crate::workers::{Task, compute, cores, reserve, spawn};

/// Batches of rows, each as the columns of [`WriterConfig::fields`].
pub(crate) type ColumnStream<'a> = BoxStream<'a, Result<Vec<ArrayRef>>>;

const CONCURRENT_CLOSES: usize = 16;

/// What bounds the writer's memory, whatever the number of cores and partitions. Sizes are of rows in Arrow form.
#[derive(Clone, Copy, Debug)]
struct Limits {
    /// Rows that wait for their row group to fill. Beyond this they go to a temporary file.
    buffered_bytes: usize,
    row_group_bytes: usize,
    /// Row groups between the buffer and storage.
    in_flight_bytes: u32,
    /// Files that are written while input still arrives. Each holds a descriptor or an upload buffer.
    open_files: usize,
    partitions: usize,
    sorting: SortLimits,
}

const LIMITS: Limits = Limits {
    buffered_bytes: 56 << 20,
    row_group_bytes: 32 << 20,
    in_flight_bytes: 64 << 20,
    open_files: 4,
    partitions: 100_000,
    sorting: SORT_LIMITS,
};

/// Writes rows to new data files, by the table's layout, in bounded memory.
///
/// Each batch holds all of the table's columns, as [`Schema::to_arrow`](lakecull_core::Schema::to_arrow) describes
/// them. If the batches have row ids, the files store them. A NULL in a NOT NULL column is refused. Without
/// `uploads`, for a dry run, the rows are checked and counted and nothing is written anywhere; the files returned
/// then have partition values and counts, but no location.
pub(crate) async fn write_rows(
    table: &TableState,
    zone: Zone,
    uploads: Option<&Uploads>,
    rows: BoxStream<'_, Result<FileBatch>>,
) -> Result<Vec<NewDataFile>> {
    let mut rows = rows.try_filter(|rows| future::ready(rows.batch.num_rows() > 0));
    let Some(first) = rows.try_next().await? else { return Ok(Vec::new()) };
    let lineage = if first.row_ids.is_some() { Lineage::KeepsIds } else { Lineage::Fresh };
    let config = Arc::new(WriterConfig::new(table, lineage)?);
    let rows = stream::iter([Ok(first)]).chain(rows).map_ok(FileBatch::into_columns);
    write_columns(config, FileOptions::default(), zone, uploads, rows.boxed()).await
}

/// Fails if the table has a column or a partition key that cannot be written.
pub fn confirm_writable(table: &TableState) -> Result<()> {
    let config = Arc::new(WriterConfig::new(table, table.layout.lineage)?);
    for column in &config.fields {
        if leaves(column).iter().any(|leaf| leaf.ty == Type::Time(TimeUnit::Nanosecond)) {
            let name = &column.name;
            return Err(Error::unsupported(format!("column \"{name}\" holds TIME_NS values, which cannot be written")));
        }
    }
    Router::new(config, Zone::UTC, LIMITS.partitions).map(drop)
}

/// As [`write_rows`], for rows that come with the lineage columns that `config` asks for.
pub(crate) async fn write_columns(
    config: Arc<WriterConfig>,
    options: FileOptions,
    zone: Zone,
    uploads: Option<&Uploads>,
    rows: ColumnStream<'_>,
) -> Result<Vec<NewDataFile>> {
    write_within(LIMITS, config, options, zone, uploads, rows).await
}

async fn write_within(
    limits: Limits,
    config: Arc<WriterConfig>,
    options: FileOptions,
    zone: Zone,
    uploads: Option<&Uploads>,
    rows: ColumnStream<'_>,
) -> Result<Vec<NewDataFile>> {
    let router = Router::new(Arc::clone(&config), zone, limits.partitions)?;
    let Some(uploads) = uploads else { return count(&config, router, rows).await };

    let order = config.layout.sort_order.id;
    let rows =
        if config.layout.sort_order.keys.is_empty() { rows } else { sort(limits.sorting, &config, zone, rows).await? };
    let buffer = RowBuffer::new(limits, config.layout.row_group_rows, config.layout.is_encrypted);
    let (queue, encoded) = mpsc::channel(2 * cores());
    let budget = Arc::new(Semaphore::new(limits.in_flight_bytes as usize));
    let encoder = Encoder { config: Arc::clone(&config), limits, budget, queue };
    let stored = store(OpenFiles::new(config, options, uploads.clone()), encoded);
    Ok(in_order(order, future::try_join(cut(router, buffer, rows, encoder), stored).await?.1))
}

/// Reads all of the rows and gives them back in the layout's order. Columns beyond those of `config` travel along.
pub(crate) async fn sorted(
    config: &Arc<WriterConfig>,
    zone: Zone,
    rows: ColumnStream<'_>,
) -> Result<ColumnStream<'static>> {
    sort(LIMITS.sorting, config, zone, rows).await
}

/// Marks files as obeying the sort order with this id.
pub(crate) fn in_order(sort_order: Option<i64>, files: Vec<NewDataFile>) -> Vec<NewDataFile> {
    files.into_iter().map(|file| NewDataFile { sort_order, ..file }).collect()
}

async fn count(config: &WriterConfig, mut router: Router, mut rows: ColumnStream<'_>) -> Result<Vec<NewDataFile>> {
    while let Some(batch) = rows.try_next().await? {
        router = compute(move || router.route(batch).map(|_| router)).await?;
    }
    Ok(router.into_counts().map(|(partition, rows)| config.unwritten_file(partition, rows)).collect())
}

/// Cuts the rows into row groups, and starts to encode each.
async fn cut(mut router: Router, mut buffer: RowBuffer, mut rows: ColumnStream<'_>, encoder: Encoder) -> Result<()> {
    while let Some(batch) = rows.try_next().await? {
        let full;
        (full, router, buffer) = compute(move || Ok((buffer.push(router.route(batch)?)?, router, buffer))).await?;
        for group in full {
            encoder.start(group).await?;
        }
    }
    for group in buffer.drain() {
        encoder.start(group).await?;
    }
    Ok(())
}

struct Encoder {
    config: Arc<WriterConfig>,
    limits: Limits,
    budget: Arc<Semaphore>,
    queue: mpsc::Sender<Task<EncodedGroup>>,
}

impl Encoder {
    /// Waits until the row group fits in the memory budget and the queue, then encodes it in the background.
    async fn start(&self, group: BufferedGroup) -> Result<()> {
        let share = u32::try_from(group.memory).unwrap_or(u32::MAX).min(self.limits.in_flight_bytes);
        let memory = reserve(Arc::clone(&self.budget), share).await?;
        let slot =
            self.queue.reserve().await.map_err(|_| Error::new(ErrorKind::Cancelled, "the writer has stopped"))?;
        slot.send(spawn(encode(Arc::clone(&self.config), group, memory)));
        Ok(())
    }
}

/// Appends the row groups to their files. Nothing here is spawned, so no write can begin once this future is dropped.
async fn store(files: OpenFiles, encoded: mpsc::Receiver<Task<EncodedGroup>>) -> Result<Vec<NewDataFile>> {
    let complete = stream::try_unfold((files, encoded), |(mut files, mut encoded)| async move {
        while let Some(task) = encoded.recv().await {
            if let Some(file) = files.append(task.await?).await? {
                return Ok(Some((file.close(), (files, encoded))));
            }
        }
        Ok(None)
    });
    complete.try_buffered(CONCURRENT_CLOSES).try_collect().await
}

pub(crate) fn encoding_failed(error: parquet::errors::ParquetError) -> Error {
    Error::unsupported(format!("the rows cannot be written as Parquet: {error}")).with_source(error)
}
