//! Rows that wait in memory, or on disk in rounds.

use arrow::array::RecordBatch;
use lakecull_core::Result;
use lakecull_core::predicate::KeyRows;

use super::divider::{Divided, Divider};
use super::{Key, join, memory_for, pick, unnamed};
use crate::in_turn;
use crate::write::{Spill, SpilledBatch};

/// With this many sampled keys for each round, rounds differ in size by about a tenth.
const SAMPLES_PER_ROUND: usize = 128;
/// Undivided rows go to files of this size. Each is freed once it has been divided, so the disk never holds two copies.
const FILE_BYTES: usize = 1 << 30;
/// Enough to keep another thread dividing while this one writes.
const BATCHES_AHEAD: usize = 16;

/// Collects rows in order.
pub(in crate::ops) struct Spool {
    key: Key,
    /// The rows stay in memory if they need no more than this.
    limit: usize,
    bytes: usize,
    held: Vec<RecordBatch>,
    /// The batches of each file.
    spilled: Vec<Vec<SpilledBatch>>,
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
    limit: usize,
    divider: Divider,
    batches: Vec<Vec<SpilledBatch>>,
    file: Spill,
    /// Batches that are collected so that each round gets a large piece.
    waiting: Vec<Divided>,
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
        let (file, bytes, mut batches) = match self.file.take().filter(|(_, bytes)| *bytes < FILE_BYTES) {
            Some((file, bytes)) => (file, bytes, self.spilled.pop().unwrap_or_default()),
            None => (Spill::new(self.is_encrypted)?, 0, Vec::new()),
        };
        batches.push(file.write(batch)?);
        self.spilled.push(batches);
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

        let divider = Divider::new(key.clone(), leading.rows(&arrays)?, starts.len() + 1);
        let mut rounds = Rounds::new(divider.clone(), limit, is_encrypted)?;
        for batches in spilled {
            let divide = |index: usize| Ok(std::iter::once(divider.divide(&batches[index].read()?)));
            in_turn::read(batches.len(), BATCHES_AHEAD, divide, |divided| {
                inspect(&key.rows(divided.batch.columns())?)?;
                rounds.push(divided)
            })?;
        }
        rounds.flush()?;
        Ok(Spooled::OnDisk(rounds))
    }
}

impl Rounds {
    fn new(divider: Divider, limit: usize, is_encrypted: bool) -> Result<Self> {
        let (batches, file) = (vec![Vec::new(); divider.rounds()], Spill::new(is_encrypted)?);
        Ok(Self { limit, divider, batches, file, waiting: Vec::new(), waiting_bytes: 0 })
    }

    /// Rounds for the same ranges, without rows.
    pub(in crate::ops) fn alike(&self) -> Result<Self> {
        Self::new(self.divider.clone(), self.limit, self.file.is_encrypted())
    }

    pub(in crate::ops) fn count(&self) -> usize {
        self.batches.len()
    }

    /// Adds rows. They are in their rounds after a [`flush`](Self::flush).
    pub(in crate::ops) fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.push(self.divider.divide(batch)?)
    }

    fn push(&mut self, divided: Divided) -> Result<()> {
        self.waiting_bytes += memory_for(&divided.batch);
        self.waiting.push(divided);
        if self.waiting_bytes > self.limit / 4 { self.flush() } else { Ok(()) }
    }

    pub(in crate::ops) fn flush(&mut self) -> Result<()> {
        for (round, batches) in self.batches.iter_mut().enumerate() {
            let pieces: Vec<RecordBatch> = self.waiting.iter().filter_map(|divided| divided.rows_of(round)).collect();
            if !pieces.is_empty() {
                batches.push(self.file.write(&join(pieces)?)?);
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
