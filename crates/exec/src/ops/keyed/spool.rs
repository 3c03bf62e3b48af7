//! Rows that wait in memory, or on disk in rounds.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use lakecull_core::Result;
use lakecull_core::predicate::KeyRows;

use super::{Key, join, memory_for, pick, unnamed};
use crate::write::{Spill, SpilledBatch};

/// With this many sampled keys for each round, rounds differ in size by about a tenth.
const SAMPLES_PER_ROUND: usize = 128;
/// Undivided rows go to files of this size. Each is freed once it has been divided, so the disk never holds two copies.
const FILE_BYTES: usize = 1 << 30;

/// Collects rows in order.
pub(in crate::ops) struct Spool {
    key: Key,
    /// The rows stay in memory if they need no more than this.
    limit: usize,
    bytes: usize,
    held: Vec<RecordBatch>,
    spilled: Vec<SpilledBatch>,
    /// The file that is being filled, and the bytes in it.
    file: Option<(Spill, usize)>,
    /// Keys that were drawn in proportion to the size of their rows.
    samples: Vec<RecordBatch>,
    is_encrypted: bool,
}

/// All the rows of a [`Spool`].
pub(in crate::ops) enum Spooled {
    InMemory(Vec<RecordBatch>),
    OnDisk(Rounds),
}

/// Rows on disk, divided by ranges of their key. Rows with equal keys keep their order.
pub(in crate::ops) struct Rounds {
    key: Key,
    limit: usize,
    /// The least key of each round but the first.
    starts: Arc<KeyRows>,
    batches: Vec<Vec<SpilledBatch>>,
    file: Spill,
    /// Batches that are collected so that each round gets a large piece, and each round's rows in them.
    waiting: Vec<RecordBatch>,
    waiting_rows: Vec<Vec<(usize, usize)>>,
    waiting_bytes: usize,
}

impl Spool {
    pub(in crate::ops) fn new(key: Key, limit: usize, is_encrypted: bool) -> Self {
        Self {
            key,
            limit,
            bytes: 0,
            held: Vec::new(),
            spilled: Vec::new(),
            file: None,
            samples: Vec::new(),
            is_encrypted,
        }
    }

    /// Whether this batch would stay in memory, in which case pushing it takes next to no time.
    pub(in crate::ops) fn has_room_for(&self, batch: &RecordBatch) -> bool {
        self.bytes + memory_for(batch) <= self.limit
    }

    pub(in crate::ops) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let Ok(rows @ 1..) = u32::try_from(batch.num_rows()) else { return Ok(()) };
        // A round is held twice while it is joined, and the writers' buffers are full by then.
        let bytes_per_sample = (self.limit / 4 / SAMPLES_PER_ROUND).max(1);
        let before = self.bytes;
        self.bytes += memory_for(&batch);
        let draws = before / bytes_per_sample..self.bytes / bytes_per_sample;
        let drawn: Vec<u32> = draws.map(|_| fastrand::u32(..rows)).collect();
        if !drawn.is_empty() {
            let keys = self.key.arrays(batch.columns());
            self.samples.push(unnamed(keys.iter().map(|keys| pick(keys, &drawn)).collect::<Result<_>>()?)?);
        }
        self.held.push(batch);
        if self.bytes > self.limit {
            std::mem::take(&mut self.held).iter().try_for_each(|batch| self.spill(batch))?;
        }
        Ok(())
    }

    fn spill(&mut self, batch: &RecordBatch) -> Result<()> {
        let (file, bytes) = match self.file.take().filter(|(_, bytes)| *bytes < FILE_BYTES) {
            Some(open) => open,
            None => (Spill::new(self.is_encrypted)?, 0),
        };
        self.spilled.push(file.write(batch)?);
        self.file = Some((file, bytes + memory_for(batch)));
        Ok(())
    }

    /// Ends the input. `inspect` is shown the keys of the rows if they are on disk, and can stop the work.
    pub(in crate::ops) fn finish(self, mut inspect: impl FnMut(&KeyRows) -> Result<()>) -> Result<Spooled> {
        let Self { key, limit, held, spilled, samples, is_encrypted, .. } = self;
        if spilled.is_empty() {
            return Ok(Spooled::InMemory(held));
        }
        let (samples, leading) = (join(samples)?, key.leading());
        let keys = leading.rows(samples.columns())?;
        let mut sorted: Vec<u32> = (0..=u32::MAX).take(samples.num_rows()).collect();
        sorted.sort_unstable_by(|left, right| keys.compare(*left as usize, &keys, *right as usize));
        let starts: Vec<u32> = sorted.into_iter().step_by(SAMPLES_PER_ROUND).skip(1).collect();
        let arrays = samples.columns().iter().map(|array| pick(array, &starts)).collect::<Result<Vec<_>>>()?;

        let mut rounds = Rounds::new(key, limit, Arc::new(leading.rows(&arrays)?), starts.len() + 1, is_encrypted)?;
        for batch in spilled {
            let batch = batch.read()?;
            inspect(&rounds.key.rows(batch.columns())?)?;
            rounds.push(batch)?;
        }
        rounds.flush()?;
        Ok(Spooled::OnDisk(rounds))
    }
}

impl Rounds {
    fn new(key: Key, limit: usize, starts: Arc<KeyRows>, count: usize, is_encrypted: bool) -> Result<Self> {
        let (batches, waiting_rows) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        Ok(Self {
            key,
            limit,
            starts,
            batches,
            file: Spill::new(is_encrypted)?,
            waiting: Vec::new(),
            waiting_rows,
            waiting_bytes: 0,
        })
    }

    /// Rounds for the same ranges, without rows.
    pub(in crate::ops) fn alike(&self) -> Result<Self> {
        Self::new(self.key.clone(), self.limit, Arc::clone(&self.starts), self.count(), self.file.is_encrypted())
    }

    pub(in crate::ops) fn count(&self) -> usize {
        self.batches.len()
    }

    /// Adds rows. They are in their rounds after a [`flush`](Self::flush).
    pub(in crate::ops) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let keys = self.key.rows(batch.columns())?;
        let starts: Vec<usize> = (0..self.count() - 1).collect();
        for row in 0..batch.num_rows() {
            let round = starts.partition_point(|start| self.starts.compare(*start, &keys, row).is_le());
            self.waiting_rows[round].push((self.waiting.len(), row));
        }
        self.waiting_bytes += memory_for(&batch);
        self.waiting.push(batch);
        if self.waiting_bytes > self.limit / 4 { self.flush() } else { Ok(()) }
    }

    pub(in crate::ops) fn flush(&mut self) -> Result<()> {
        let sources: Vec<&RecordBatch> = self.waiting.iter().collect();
        for (rows, batches) in self.waiting_rows.iter_mut().map(std::mem::take).zip(&mut self.batches) {
            if !rows.is_empty() {
                batches.push(self.file.write(&interleave_record_batch(&sources, &rows)?)?);
            }
        }
        (self.waiting, self.waiting_bytes) = (Vec::new(), 0);
        Ok(())
    }

    /// Reads the batches of one round.
    pub(in crate::ops) fn read(&self, round: usize) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        self.batches[round].clone().into_iter().map(|batch| batch.read())
    }
}
