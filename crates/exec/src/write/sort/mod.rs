//! Puts rows in the table's sort order, partition by partition.
//!
//! Rows that fit in memory are sorted there. More are sorted in runs, which wait in a temporary file and are then
//! merged. Rows with equal keys keep their order.

mod keys;
mod merge;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::interleave_record_batch;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Result, Zone};

use self::keys::{Keyed, Keys};
use self::merge::{Merge, Run};
use super::spill::Spill;
use super::{ColumnStream, WriterConfig};
use crate::workers::compute;

/// What bounds the sorter's memory. Sizes are of rows in Arrow form, with their keys.
#[derive(Clone, Copy, Debug)]
pub(super) struct SortLimits {
    /// The rows that are sorted in memory.
    pub(super) run_bytes: usize,
    /// The rows of a run that are read back at once.
    pub(super) block_bytes: usize,
    /// The runs that are merged at once; at least 2.
    pub(super) runs: usize,
}

pub(super) const SORT_LIMITS: SortLimits = SortLimits { run_bytes: 32 << 20, block_bytes: 512 << 10, runs: 64 };

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Reads all of the rows, and gives them back in the order that the layout asks for.
pub(super) async fn sort(
    limits: SortLimits,
    config: &Arc<WriterConfig>,
    zone: Zone,
    mut rows: ColumnStream<'_>,
) -> Result<ColumnStream<'static>> {
    let keys = Arc::new(Keys::new(Arc::clone(config), zone)?);
    let is_encrypted = config.layout.is_encrypted;
    let mut sorter =
        Sorter { limits, keys, held: Vec::new(), held_bytes: 0, runs: Vec::new(), spill: None, is_encrypted };
    while let Some(columns) = rows.try_next().await? {
        sorter = compute(move || sorter.push(columns).map(|()| sorter)).await?;
    }
    let batches = stream::try_unfold(sorter.finish().await?, |mut batches| {
        compute(move || Ok(batches.next().transpose()?.map(|batch| (batch.columns().to_vec(), batches))))
    });
    Ok(batches.boxed())
}

struct Sorter {
    limits: SortLimits,
    keys: Arc<Keys>,
    held: Vec<Keyed>,
    held_bytes: usize,
    /// In the order of the input.
    runs: Vec<Run>,
    spill: Option<Spill>,
    is_encrypted: bool,
}

impl Sorter {
    fn push(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        let rows = self.keys.attach(self.keys.batch(columns)?)?;
        self.held_bytes += rows.memory();
        self.held.push(rows);
        if self.held_bytes >= self.limits.run_bytes { self.end_run() } else { Ok(()) }
    }

    fn end_run(&mut self) -> Result<()> {
        let sorted = self.sort_held();
        let spill = match &self.spill {
            Some(spill) => spill,
            None => self.spill.insert(Spill::new(self.is_encrypted)?),
        };
        self.runs.push(sorted.map(|block| spill.write(&block?)).collect::<Result<_>>()?);
        Ok(())
    }

    /// Gives up the rows in memory, as sorted blocks.
    fn sort_held(&mut self) -> Batches {
        let (held, block_bytes) = (std::mem::take(&mut self.held), self.limits.block_bytes);
        self.held_bytes = 0;
        let rows_of = |(batch, rows): (usize, &Keyed)| (0..rows.batch.num_rows()).map(move |row| (batch, row));
        let mut order: Vec<(usize, usize)> = held.iter().enumerate().flat_map(rows_of).collect();
        order.sort_by_key(|(batch, row)| held[*batch].keys.row(*row));
        let mut order = order.into_iter();
        Box::new(std::iter::from_fn(move || {
            let (mut block, mut bytes) = (Vec::new(), 0);
            while bytes < block_bytes
                && let Some((batch, row)) = order.next()
            {
                bytes += held[batch].row_bytes;
                block.push((batch, row));
            }
            let sources: Vec<&RecordBatch> = held.iter().map(|rows| &rows.batch).collect();
            (!block.is_empty()).then(|| Ok(interleave_record_batch(&sources, &block)?))
        }))
    }

    async fn finish(mut self) -> Result<Batches> {
        if self.runs.is_empty() {
            return compute(move || Ok(self.sort_held())).await;
        }
        let Self { limits, keys, mut runs, is_encrypted, .. } = compute(move || self.end_run().map(|()| self)).await?;
        let merge = |runs: &[Run]| {
            let (keys, runs) = (Arc::clone(&keys), runs.to_vec());
            compute(move || Merge::new(keys, runs, limits.block_bytes))
        };
        while runs.len() > limits.runs {
            // Each pass has a file of its own, so that the last one's space is freed.
            let (spill, mut longer) = (Spill::new(is_encrypted)?, Vec::new());
            for some in runs.chunks(limits.runs) {
                longer.push(merge(some).await?.into_run(spill.clone()).await?);
            }
            runs = longer;
        }
        Ok(Box::new(merge(&runs).await?))
    }
}
