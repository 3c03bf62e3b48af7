//! Runs of one partition's rows, wherever they wait.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::DataType;
use lakecull_core::Result;

use super::check::spanned;
use super::spill::SpilledBatch;

/// A run shorter than this is merged with its neighbours, since each batch has a fixed cost downstream.
const SHORT_RUN: usize = 1024;
const MERGED_ROWS: usize = 8192;
const MERGED_BYTES: usize = 4 << 20;

/// A batch in memory, shared by the partitions that have rows in it.
pub(super) struct SharedBatch {
    pub(super) batch: RecordBatch,
    /// What pieces index into; none for the batch's own order.
    pub(super) order: Option<Vec<usize>>,
    /// All that it keeps alive, bookkeeping included.
    pub(super) memory: usize,
}

/// Where a piece's rows are kept.
#[derive(Clone)]
pub(super) enum Kept {
    InMemory(Arc<SharedBatch>),
    OnDisk(SpilledBatch),
}

/// Consecutive rows of one partition within one batch.
#[derive(Clone)]
pub(super) struct Piece {
    pub(super) kept: Kept,
    pub(super) rows: Range<usize>,
    /// The mean size of a row; at least 1.
    pub(super) row_bytes: usize,
}

impl Piece {
    pub(super) fn bytes(&self) -> usize {
        self.rows.len() * self.row_bytes
    }

    /// Removes and returns the first rows.
    pub(super) fn split_off_front(&mut self, rows: usize) -> Self {
        let front = Self { rows: self.rows.start..self.rows.start + rows, ..self.clone() };
        self.rows.start += rows;
        front
    }
}

/// The rows of these pieces, in order.
pub(super) fn to_batches(pieces: impl IntoIterator<Item = Piece>) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    let mut short = Merger::default();
    for Piece { kept, rows, row_bytes } in pieces {
        let shared = match kept {
            Kept::InMemory(shared) => shared,
            Kept::OnDisk(spilled) => Arc::new(SharedBatch { batch: spilled.read()?, order: None, memory: 0 }),
        };
        if shared.order.is_none() && rows.len() >= SHORT_RUN {
            batches.extend(short.finish()?);
            batches.push(shared.batch.slice(rows.start, rows.len()));
            continue;
        }
        let source = short.sources.len();
        short.bytes += rows.len() * row_bytes;
        short.rows.extend(rows.map(|at| (source, shared.order.as_ref().map_or(at, |order| order[at]))));
        short.sources.push(shared);
        if short.rows.len() >= MERGED_ROWS || short.bytes >= MERGED_BYTES {
            batches.extend(short.finish()?);
        }
    }
    batches.extend(short.finish()?);
    Ok(batches)
}

#[derive(Default)]
struct Merger {
    sources: Vec<Arc<SharedBatch>>,
    rows: Vec<(usize, usize)>,
    bytes: usize,
}

impl Merger {
    fn finish(&mut self) -> Result<Option<RecordBatch>> {
        let Self { sources, rows, .. } = std::mem::take(self);
        let sources: Vec<&RecordBatch> = sources.iter().map(|shared| &shared.batch).collect();
        Ok((!rows.is_empty()).then(|| interleave_record_batch(&sources, &rows)).transpose()?)
    }
}

/// The mean size of a row in memory, at least 1. A slice is charged only for its own part of the buffers.
pub fn row_bytes(batch: &RecordBatch) -> usize {
    let bytes: usize = batch.columns().iter().map(|column| array_bytes(column)).sum();
    bytes.div_ceil(batch.num_rows().max(1)).max(1)
}

fn array_bytes(array: &dyn Array) -> usize {
    let offsets = size_of::<i32>() * array.len();
    match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            offsets + array_bytes(&spanned(list.values(), list.offsets()))
        }
        DataType::Map(..) => offsets + array_bytes(&spanned(array.as_map().entries(), array.as_map().offsets())),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|column| array_bytes(column)).sum(),
        _ => array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size()),
    }
}
