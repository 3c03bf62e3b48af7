//! Merges sorted runs, holding one block of each.

use std::cmp::Ordering;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use lakecull_core::Result;

use super::keys::{Keyed, Keys};
use crate::workers::compute;
use crate::write::spill::{Spill, SpilledBatch};

/// Sorted rows, as blocks that are not empty.
pub(super) type Run = VecDeque<SpilledBatch>;

/// The rows of several runs, in order.
pub(super) struct Merge {
    keys: Arc<Keys>,
    runs: Vec<Run>,
    /// The block at hand of each run that has rows left.
    cursors: BinaryHeap<Cursor>,
    block_bytes: usize,
}

struct Cursor {
    run: usize,
    block: Keyed,
    row: usize,
}

impl Merge {
    pub(super) fn new(keys: Arc<Keys>, runs: Vec<Run>, block_bytes: usize) -> Result<Self> {
        let mut merge = Self { keys, runs, cursors: BinaryHeap::new(), block_bytes };
        (0..merge.runs.len()).try_for_each(|run| merge.read_block(run))?;
        Ok(merge)
    }

    /// Stores the rows as one run. Each block is a job of its own, so that the work can be cancelled.
    pub(super) async fn into_run(mut self, mut spill: Spill) -> Result<Run> {
        let mut run = Run::new();
        loop {
            let stored;
            (stored, self, spill) =
                compute(move || Ok((self.next_block()?.map(|block| spill.write(&block)), self, spill))).await?;
            let Some(stored) = stored else { return Ok(run) };
            run.push_back(stored?);
        }
    }

    fn read_block(&mut self, run: usize) -> Result<()> {
        if let Some(stored) = self.runs[run].pop_front() {
            self.cursors.push(Cursor { run, block: self.keys.attach(stored.read()?)?, row: 0 });
        }
        Ok(())
    }

    /// A block ends early where one of its sources does, so that no spent block has to be kept.
    fn next_block(&mut self) -> Result<Option<RecordBatch>> {
        let (mut sources, mut source_of_run) = (Vec::new(), vec![None; self.runs.len()]);
        let (mut rows, mut bytes, mut spent) = (Vec::new(), 0, None);
        while bytes < self.block_bytes
            && spent.is_none()
            && let Some(mut first) = self.cursors.peek_mut()
        {
            let source = *source_of_run[first.run].get_or_insert_with(|| {
                sources.push(first.block.batch.clone());
                sources.len() - 1
            });
            rows.push((source, first.row));
            bytes += first.block.row_bytes;
            if first.row + 1 < first.block.batch.num_rows() {
                first.row += 1;
            } else {
                spent = Some(PeekMut::pop(first).run);
            }
        }
        spent.map_or(Ok(()), |run| self.read_block(run))?;
        let sources: Vec<&RecordBatch> = sources.iter().collect();
        Ok((!rows.is_empty()).then(|| interleave_record_batch(&sources, &rows)).transpose()?)
    }
}

impl Iterator for Merge {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_block().transpose()
    }
}

/// The heap gives its greatest first, which must be the least key, and among equal keys the earliest run.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.block.keys.row(other.row), other.run).cmp(&(self.block.keys.row(self.row), self.run))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
