//! Turns a row group into column chunks, several columns at a time.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use futures::future::try_join_all;
use lakecull_core::{Result, WrittenColumn};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use tokio::sync::OwnedSemaphorePermit;

use super::buffer::RowGroup;
use super::check::to_stored;
use super::encoding_failed;
use super::piece::{Piece, gather};
use super::route::Partition;
use super::shape::{Shape, leaves};
use super::stats::{Floats, summarise};
use crate::workers::compute;
use crate::workers::cores;

/// Less than this is not worth a thread of its own.
const BYTES_PER_WORKER: usize = 512 << 10;

pub(super) struct Encoded {
    pub(super) partition: Arc<Partition>,
    pub(super) is_last: bool,
    /// One per leaf, in file order.
    pub(super) chunks: Vec<(ArrowColumnChunk, WrittenColumn)>,
    pub(super) memory: OwnedSemaphorePermit,
}

pub(super) async fn encode(shape: Arc<Shape>, group: RowGroup, memory: OwnedSemaphorePermit) -> Result<Encoded> {
    let RowGroup { partition, pieces, is_last, .. } = group;
    let workers = (pieces.iter().map(Piece::bytes).sum::<usize>() / BYTES_PER_WORKER).min(shape.fields.len());
    let job = Arc::new(compute(move || Job::new(shape, gather(pieces)?)).await?);
    let workers = (0..workers.clamp(1, cores())).map(|_| {
        let job = Arc::clone(&job);
        compute(move || job.work())
    });
    let mut columns: Vec<_> = try_join_all(workers).await?.into_iter().flatten().collect();
    columns.sort_by_key(|(index, _)| *index);
    Ok(Encoded { partition, is_last, chunks: columns.into_iter().flat_map(|(_, chunks)| chunks).collect(), memory })
}

type Chunks = Vec<(ArrowColumnChunk, WrittenColumn)>;

struct Job {
    shape: Arc<Shape>,
    batches: Vec<RecordBatch>,
    /// Top-level columns that no worker has taken, with the encoders of their leaves. The largest is last.
    waiting: Mutex<Vec<(usize, Vec<ArrowColumnWriter>)>>,
}

impl Job {
    fn new(shape: Arc<Shape>, batches: Vec<RecordBatch>) -> Result<Self> {
        let mut writers = shape.column_writers()?.into_iter();
        let columns = shape.fields.iter().map(|field| writers.by_ref().take(leaves(field).len()).collect());
        let mut waiting: Vec<_> = columns.enumerate().collect();
        waiting.sort_by_key(|(index, _)| batches.first().map(|batch| batch.column(*index).get_buffer_memory_size()));
        Ok(Self { shape, batches, waiting: Mutex::new(waiting) })
    }

    fn work(&self) -> Result<Vec<(usize, Chunks)>> {
        let columns = std::iter::from_fn(|| self.waiting.lock().unwrap_or_else(PoisonError::into_inner).pop());
        columns.map(|(index, writers)| Ok((index, self.column(index, writers)?))).collect()
    }

    fn column(&self, index: usize, mut writers: Vec<ArrowColumnWriter>) -> Result<Chunks> {
        let (field, stored) = (&self.shape.fields[index], self.shape.stored.field(index));
        let mut floats = Floats::default();
        for array in self.batches.iter().map(|batch| batch.column(index)) {
            floats.observe(field, array)?;
            let levels = compute_leaves(stored, &to_stored(array, stored)?);
            for (writer, leaf) in writers.iter_mut().zip(levels.map_err(encoding_failed)?) {
                writer.write(&leaf).map_err(encoding_failed)?;
            }
        }
        let chunks = writers.into_iter().zip(leaves(field)).map(|(writer, leaf)| {
            let mut chunk = writer.close().map_err(encoding_failed)?;
            let column = summarise(leaf, chunk.close_mut(), &floats)?;
            Ok((chunk, column))
        });
        chunks.collect()
    }
}
