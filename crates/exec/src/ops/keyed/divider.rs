//! Sorts the rows of one batch by their round.
//!
//! A batch fits the cache, so this is several times as fast as picking a round's rows out of many batches.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use lakecull_core::Result;
use lakecull_core::predicate::KeyRows;

use super::Key;

/// The ranges of the key that make the rounds.
#[derive(Clone)]
pub(super) struct Divider {
    key: Key,
    /// The least key of each round but the first.
    starts: Arc<KeyRows>,
    /// The numbers of those keys, for a binary search.
    numbers: Arc<[usize]>,
}

/// A batch in which each round's rows lie together, in their former order.
pub(super) struct Divided {
    pub(super) batch: RecordBatch,
    /// The round of each row.
    rounds: Vec<usize>,
}

impl Divider {
    pub(super) fn new(key: Key, starts: KeyRows, rounds: usize) -> Self {
        Self { key, starts: Arc::new(starts), numbers: (0..rounds - 1).collect() }
    }

    pub(super) fn rounds(&self) -> usize {
        self.numbers.len() + 1
    }

    pub(super) fn divide(&self, batch: &RecordBatch) -> Result<Divided> {
        let keys = self.key.rows(batch.columns())?;
        let round_of = |row| self.numbers.partition_point(|start| self.starts.compare(*start, &keys, row).is_le());
        let mut rows: Vec<(usize, u32)> = (0..batch.num_rows()).map(round_of).zip(0..=u32::MAX).collect();
        rows.sort_by_key(|(round, _)| *round);
        let (rounds, order): (Vec<usize>, Vec<u32>) = rows.into_iter().unzip();
        Ok(Divided { batch: take_record_batch(batch, &UInt32Array::from(order))?, rounds })
    }
}

impl Divided {
    /// None if the round has no row here.
    pub(super) fn rows_of(&self, round: usize) -> Option<RecordBatch> {
        let [start, end] = [round, round + 1].map(|next| self.rounds.partition_point(|round| *round < next));
        (start < end).then(|| self.batch.slice(start, end - start))
    }
}
