//! Runs of one partition's rows, wherever they wait.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, AsArray, GenericListViewArray, OffsetSizeTrait, RecordBatch, downcast_dictionary_array, downcast_run_array,
};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::DataType;
use lakecull_core::Result;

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
///
/// A value that rows share, as in a dictionary, a run or a view, counts for each of them, since converting copies it.
pub fn row_bytes(batch: &RecordBatch) -> usize {
    let bytes: usize = batch.columns().iter().map(|column| array_bytes(column, 0..batch.num_rows())).sum();
    bytes.div_ceil(batch.num_rows().max(1)).max(1)
}

fn array_bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    if rows.is_empty() {
        return 0;
    }
    let count = rows.len();
    // The low 32 bits of a view are its value's length.
    let viewed = |views: &[u128]| {
        let lengths = views.iter().map(|view| usize::try_from(view & u128::from(u32::MAX)).unwrap_or(0));
        size_of_val(views) + lengths.sum::<usize>()
    };
    let values = match array.data_type() {
        DataType::Utf8 => offset_bytes(array.as_string::<i32>().offsets(), rows, |bytes| bytes.len()),
        DataType::LargeUtf8 => offset_bytes(array.as_string::<i64>().offsets(), rows, |bytes| bytes.len()),
        DataType::Binary => offset_bytes(array.as_binary::<i32>().offsets(), rows, |bytes| bytes.len()),
        DataType::LargeBinary => offset_bytes(array.as_binary::<i64>().offsets(), rows, |bytes| bytes.len()),
        DataType::Utf8View => viewed(&array.as_string_view().views()[rows]),
        DataType::BinaryView => viewed(&array.as_binary_view().views()[rows]),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            offset_bytes(list.offsets(), rows, |items| array_bytes(list.values(), items))
        }
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            offset_bytes(list.offsets(), rows, |items| array_bytes(list.values(), items))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            offset_bytes(map.offsets(), rows, |entries| array_bytes(map.entries(), entries))
        }
        DataType::ListView(_) => list_view_bytes(array.as_list_view::<i32>(), rows),
        DataType::LargeListView(_) => list_view_bytes(array.as_list_view::<i64>(), rows),
        DataType::FixedSizeList(..) => {
            let list = array.as_fixed_size_list();
            let length = usize::try_from(list.value_length()).unwrap_or(0);
            array_bytes(list.values(), rows.start * length..rows.end * length)
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(|column| array_bytes(column, rows.clone())).sum(),
        DataType::Dictionary(..) => downcast_dictionary_array! {
            array => rows.filter_map(|row| array.key(row)).map(|key| array_bytes(array.values(), key..key + 1)).sum(),
            _ => 0
        },
        DataType::RunEndEncoded(..) => downcast_run_array! {
            array => rows.map(|row| array.get_physical_index(row)).map(|run| array_bytes(array.values(), run..run + 1)).sum(),
            _ => 0
        },
        DataType::Boolean => count.div_ceil(8),
        DataType::FixedSizeBinary(width) => count * usize::try_from(*width).unwrap_or(0),
        other => count * other.primitive_width().unwrap_or(0),
    };
    values + array.nulls().map_or(0, |_| count.div_ceil(8))
}

/// The size of the rows' offsets, and of the items that they span.
fn offset_bytes<O: OffsetSizeTrait>(
    offsets: &[O],
    rows: Range<usize>,
    item_bytes: impl Fn(Range<usize>) -> usize,
) -> usize {
    size_of::<O>() * rows.len() + item_bytes(offsets[rows.start].as_usize()..offsets[rows.end].as_usize())
}

fn list_view_bytes<O: OffsetSizeTrait>(list: &GenericListViewArray<O>, rows: Range<usize>) -> usize {
    let items = |row| list.value_offset(row).as_usize()..(list.value_offset(row) + list.value_size(row)).as_usize();
    rows.map(|row| size_of::<O>() + array_bytes(list.values(), items(row))).sum()
}
