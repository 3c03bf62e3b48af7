//! Collects each partition's rows into row groups.
//!
//! A few partitions stream: their row groups leave as they fill. The others wait for the end of the input, in a
//! temporary file if need be. So in any order of input, a partition gets at most one file more than its size needs.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashSet;
use lakecull_core::Result;

use super::Limits;
use super::piece::{Kept, Piece, SharedBatch, row_bytes, to_batches};
use super::route::{Partition, Routed};
use super::spill::Spill;

/// Roughly what an Arrow array costs apart from its values.
pub(super) const ARRAY_OVERHEAD: usize = 256;

pub(super) struct BufferedGroup {
    pub(super) partition: Arc<Partition>,
    pub(super) pieces: Vec<Piece>,
    /// What it keeps alive until it is stored.
    pub(super) memory: usize,
    /// Whether its file must be closed after it.
    pub(super) is_last: bool,
}

pub(super) struct RowBuffer {
    limits: Limits,
    row_group_rows: usize,
    /// By [`Partition::index`].
    queues: Vec<Queue>,
    streaming: Vec<usize>,
    /// No less than the memory of the batches that the queues refer to.
    memory: usize,
    batches_seen: u64,
    spill: Option<Spill>,
    is_encrypted: bool,
}

struct Queue {
    partition: Arc<Partition>,
    /// Those on disk come first. Never empty while the partition streams, so that a last row group closes its file.
    pieces: VecDeque<Piece>,
    rows: usize,
    bytes: usize,
    /// The numbers of the first and the latest batch that gave it rows.
    first_fed: u64,
    last_fed: u64,
    has_streamed: bool,
}

impl RowBuffer {
    pub(super) fn new(limits: Limits, row_group_rows: usize, is_encrypted: bool) -> Self {
        let (queues, streaming) = Default::default();
        let row_group_rows = row_group_rows.max(1);
        Self { limits, row_group_rows, queues, streaming, memory: 0, batches_seen: 0, spill: None, is_encrypted }
    }

    /// Takes a batch, and returns the row groups that can be written now.
    pub(super) fn push(&mut self, Routed { batch, order, shares }: Routed) -> Result<Vec<BufferedGroup>> {
        self.batches_seen += 1;
        let row_bytes = row_bytes(&batch);
        let memory = batch.num_rows() * row_bytes
            + batch.num_columns() * ARRAY_OVERHEAD
            + order.as_deref().map_or(0, size_of_val)
            + shares.len() * size_of::<Piece>();
        self.memory += memory;
        let shared = Arc::new(SharedBatch { batch, order, memory });
        for (partition, rows) in &shares {
            if partition.index == self.queues.len() {
                self.queues.push(Queue::new(Arc::clone(partition), self.batches_seen));
            }
            let queue = &mut self.queues[partition.index];
            queue.last_fed = self.batches_seen;
            queue.push(Piece { kept: Kept::InMemory(Arc::clone(&shared)), rows: rows.clone(), row_bytes });
        }

        let mut full = Vec::new();
        let (rows, bytes) = (self.row_group_rows, self.limits.row_group_bytes);
        for (partition, _) in &shares {
            while self.queues[partition.index].overflows(rows, bytes) && self.may_stream(partition.index, &mut full) {
                full.extend(self.queues[partition.index].cut(rows, bytes));
            }
        }
        for group in &mut full {
            group.memory = group.memory.max(memory_behind(&group.pieces));
        }
        self.make_room()?;
        Ok(full)
    }

    /// The remaining row groups, partition by partition.
    pub(super) fn drain(self) -> impl Iterator<Item = BufferedGroup> {
        let (rows, bytes) = (self.row_group_rows, self.limits.row_group_bytes);
        self.queues.into_iter().flat_map(move |mut queue| std::iter::from_fn(move || queue.cut(rows, bytes)))
    }

    /// Whether a partition may have an open file. If all are taken, it gets that of a partition that has had no row
    /// since its own first one, which in sorted input is complete.
    fn may_stream(&mut self, index: usize, full: &mut Vec<BufferedGroup>) -> bool {
        if self.queues[index].has_streamed {
            return self.streaming.contains(&index);
        }
        if self.streaming.len() >= self.limits.open_files {
            let began = self.queues[index].first_fed;
            let idle = self.streaming.iter().position(|other| self.queues[*other].last_fed < began);
            let Some(idle) = idle else { return false };
            let queue = &mut self.queues[self.streaming.swap_remove(idle)];
            full.extend(std::iter::from_fn(|| queue.cut(self.row_group_rows, self.limits.row_group_bytes)));
        }
        self.streaming.push(index);
        self.queues[index].has_streamed = true;
        true
    }

    fn make_room(&mut self) -> Result<()> {
        if self.memory <= self.limits.buffered_bytes {
            return Ok(());
        }
        self.memory = memory_behind(self.queues.iter().flat_map(|queue| queue.pieces.range(queue.on_disk()..)));
        // Spilling starts below the limit, so that a nearly full buffer is not counted again for every batch.
        if self.memory <= self.limits.buffered_bytes / 4 * 3 {
            return Ok(());
        }
        let spill = match &self.spill {
            Some(spill) => spill,
            None => self.spill.insert(Spill::new(self.is_encrypted)?),
        };
        self.queues.iter_mut().try_for_each(|queue| queue.spill(spill))?;
        self.memory = 0;
        Ok(())
    }
}

impl Queue {
    fn new(partition: Arc<Partition>, batch: u64) -> Self {
        let pieces = VecDeque::new();
        Self { partition, pieces, rows: 0, bytes: 0, first_fed: batch, last_fed: batch, has_streamed: false }
    }

    fn push(&mut self, piece: Piece) {
        self.rows += piece.rows.len();
        self.bytes += piece.bytes();
        self.pieces.push_back(piece);
    }

    /// Whether rows would remain after a cut.
    fn overflows(&self, rows: usize, bytes: usize) -> bool {
        self.rows > rows || (self.bytes > bytes && self.rows > 1)
    }

    /// The next row group within these limits, of at least one row.
    fn cut(&mut self, most_rows: usize, most_bytes: usize) -> Option<BufferedGroup> {
        let (mut pieces, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while let Some(next) = self.pieces.front_mut() {
            let room = (most_rows - rows).min(most_bytes.saturating_sub(bytes) / next.row_bytes);
            let piece = next.split_off_front(room.max(usize::from(rows == 0)).min(next.rows.len()));
            if piece.rows.is_empty() {
                break;
            }
            if next.rows.is_empty() {
                self.pieces.pop_front();
            }
            rows += piece.rows.len();
            bytes += piece.bytes();
            pieces.push(piece);
        }
        self.rows -= rows;
        self.bytes -= bytes;
        let partition = Arc::clone(&self.partition);
        (rows > 0).then_some(BufferedGroup { partition, pieces, memory: bytes, is_last: self.rows == 0 })
    }

    fn on_disk(&self) -> usize {
        self.pieces.partition_point(|piece| matches!(piece.kept, Kept::OnDisk(_)))
    }

    fn spill(&mut self, spill: &Spill) -> Result<()> {
        let in_memory = self.pieces.split_off(self.on_disk());
        self.rows -= in_memory.iter().map(|piece| piece.rows.len()).sum::<usize>();
        self.bytes -= in_memory.iter().map(Piece::bytes).sum::<usize>();
        for batch in to_batches(in_memory)? {
            let kept = Kept::OnDisk(spill.write(&batch)?);
            self.push(Piece { kept, rows: 0..batch.num_rows(), row_bytes: row_bytes(&batch) });
        }
        Ok(())
    }
}

/// The memory that these pieces keep alive: each holds on to its whole batch.
fn memory_behind<'a>(pieces: impl IntoIterator<Item = &'a Piece>) -> usize {
    let mut seen = HashSet::default();
    let memory = pieces.into_iter().map(|piece| match &piece.kept {
        Kept::InMemory(shared) if seen.insert(Arc::as_ptr(shared)) => shared.memory,
        _ => 0,
    });
    memory.sum()
}
