//! Writing rows to data files.
//!
//! Rows are checked, routed to their partitions and buffered until they make a row group. Row groups are encoded on
//! all cores, and appended to their files in the order in which they were cut.

mod buffer;
mod check;
mod encode;
mod file;
mod path;
mod piece;
mod route;
pub(crate) mod shape;
mod spill;
mod stats;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use lakecull_core::{Error, ErrorKind, NewDataFile, Result, StoredFile, TableState, Zone};
use lakecull_storage::{Uploads, joined};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinHandle;

use self::buffer::{Buffer, RowGroup};
pub use self::check::{from_zero, spanned};
use self::encode::{Encoded, encode};
use self::file::Files;
pub use self::piece::row_bytes;
use self::route::Router;
use self::shape::Shape;
use crate::read::FileBatch;
use crate::workers::compute;
use crate::workers::cores;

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
}

const LIMITS: Limits = Limits {
    buffered_bytes: 56 << 20,
    row_group_bytes: 32 << 20,
    in_flight_bytes: 64 << 20,
    open_files: 4,
    partitions: 100_000,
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
    write_within(LIMITS, table, zone, uploads, rows).await
}

async fn write_within(
    limits: Limits,
    table: &TableState,
    zone: Zone,
    uploads: Option<&Uploads>,
    rows: BoxStream<'_, Result<FileBatch>>,
) -> Result<Vec<NewDataFile>> {
    let mut rows = rows.try_filter(|rows| future::ready(rows.batch.num_rows() > 0));
    let Some(first) = rows.try_next().await? else { return Ok(Vec::new()) };
    let shape = Arc::new(Shape::new(table, first.row_ids.is_some())?);
    let router = Router::new(Arc::clone(&shape), zone, limits.partitions)?;
    let rows = stream::iter([Ok(first)]).chain(rows).boxed();
    let Some(uploads) = uploads else { return count(&shape, router, rows).await };

    let buffer = Buffer::new(limits, table.layout.row_group_rows);
    let (queue, encoded) = mpsc::channel(2 * cores());
    let budget = Arc::new(Semaphore::new(limits.in_flight_bytes as usize));
    let encoder = Encoder { shape: Arc::clone(&shape), limits, budget, queue };
    let stored = store(Files::new(shape, uploads.clone()), encoded);
    Ok(future::try_join(cut(router, buffer, rows, encoder), stored).await?.1)
}

async fn count(
    shape: &Shape,
    mut router: Router,
    mut rows: BoxStream<'_, Result<FileBatch>>,
) -> Result<Vec<NewDataFile>> {
    while let Some(batch) = rows.try_next().await? {
        router = compute(move || router.route(batch).map(|_| router)).await?;
    }
    let files = router.into_counts().map(|(partition, record_count)| NewDataFile {
        stored: StoredFile { location: String::new(), size: 0, footer_size: None },
        record_count,
        partition,
        columns: Vec::new(),
        lineage: shape.lineage(),
    });
    Ok(files.collect())
}

async fn cut(
    mut router: Router,
    mut buffer: Buffer,
    mut rows: BoxStream<'_, Result<FileBatch>>,
    encoder: Encoder,
) -> Result<()> {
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
    shape: Arc<Shape>,
    limits: Limits,
    budget: Arc<Semaphore>,
    queue: mpsc::Sender<JoinHandle<Result<Encoded>>>,
}

impl Encoder {
    async fn start(&self, group: RowGroup) -> Result<()> {
        let stopped = || Error::new(ErrorKind::Cancelled, "the writer has stopped");
        let weight = u32::try_from(group.memory).unwrap_or(u32::MAX).min(self.limits.in_flight_bytes);
        let memory = Arc::clone(&self.budget).acquire_many_owned(weight).await.map_err(|_| stopped())?;
        let slot = self.queue.reserve().await.map_err(|_| stopped())?;
        slot.send(tokio::spawn(encode(Arc::clone(&self.shape), group, memory)));
        Ok(())
    }
}

/// Nothing here is spawned, so no write can begin once this future is gone.
async fn store(files: Files, encoded: mpsc::Receiver<JoinHandle<Result<Encoded>>>) -> Result<Vec<NewDataFile>> {
    let complete = stream::try_unfold((files, encoded), |(mut files, mut encoded)| async move {
        while let Some(task) = encoded.recv().await {
            if let Some(file) = files.append(joined(task.await)??).await? {
                return Ok(Some((file.close(), (files, encoded))));
            }
        }
        Ok(None)
    });
    complete.try_buffered(CONCURRENT_CLOSES).try_collect().await
}

fn encoding_failed(error: parquet::errors::ParquetError) -> Error {
    Error::unsupported(format!("the rows cannot be written as Parquet: {error}")).with_source(error)
}
