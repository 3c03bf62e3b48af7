//! Joins chosen rows of many data files, in order, into as few files as the layout allows.
//!
//! A large row group that loses no row has its chunks copied. All others are decoded once ([`pieces`]) and cut into full
//! row groups again ([`cutter`]). The rows that a caller sets aside come out of the same pass, into files of their own.

mod aside;
mod cutter;
mod order;
mod pieces;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use futures::future::{try_join3, try_join4};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{DataFile, Error, ErrorKind, NewDataFile, Positions, Result, Value, Zone};
use lakecull_storage::{Storage, Uploads};
use tokio::sync::{Semaphore, mpsc};

use self::aside::Aside;
use self::cutter::Cutter;
pub(crate) use self::order::RowOrder;
use self::order::sort_into;
use self::pieces::{Copying, Piece, PieceReader};
use super::source::SourceFile;
use super::{GROUP_BYTES, GroupBudget};
use crate::workers::reserve;
use crate::write::{Appendix, ColumnStream, FileOptions, WriterConfig, in_order, write_columns};

/// Splices are admitted up to this total, by a guess at their size when decoded. So a large one runs alone.
const ADMITTED_BYTES: u32 = 64 << 20;
const DECODED_PER_STORED_BYTE: u64 = 4;
/// What a source counts for at least, which bounds the files that are open.
const LEAST_SOURCE_BYTES: u64 = 512 << 10;

/// Some rows of one data file.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// It must carry every value that only the catalog has.
    pub(crate) file: Arc<DataFile>,
    /// The rows for [`Spliced::kept`].
    pub(crate) keep: Positions,
    /// Other rows, for [`Spliced::aside`].
    pub(crate) aside: Positions,
}

/// One run of a [`Splicer`].
pub(crate) struct Splice {
    pub(crate) parts: Vec<Part>,
    /// The sources are read under its schema.
    pub(crate) config: Arc<WriterConfig>,
    /// The partition of all the rows, which then keep their order unless the layout is sorted. Without one, the ordinary
    /// writer routes the kept rows, and none can be set aside.
    pub(crate) partition: Option<Vec<Value>>,
    /// Whether no trace of the rows that are left out may stay in a copied chunk.
    pub(crate) scrubs: bool,
    /// What each file of kept rows stores before its footer.
    pub(crate) appendix: Option<Arc<dyn Appendix>>,
    /// Whether [`Spliced::order`] must be known even if the rows are sorted.
    pub(crate) tracks_rows: bool,
}

/// The files of a [`Splice`], each list in the order of its rows.
#[derive(Debug)]
pub(crate) struct Spliced {
    pub(crate) kept: Vec<NewDataFile>,
    pub(crate) order: RowOrder,
    pub(crate) aside: Vec<NewDataFile>,
}

/// Runs splices. Any number may be under way at once: they wait for one another so as to stay within one memory budget.
#[derive(Clone)]
pub(crate) struct Splicer {
    storage: Storage,
    uploads: Uploads,
    zone: Zone,
    admitted: Arc<Semaphore>,
    groups: GroupBudget,
}

/// Where the kept rows go.
enum Destination {
    InOrder(Cutter),
    Stream(mpsc::Sender<Vec<ArrayRef>>),
}

impl Splicer {
    /// Reads from the guard's storage, and writes under the guard.
    pub(crate) fn new(uploads: Uploads, zone: Zone) -> Self {
        let (storage, admitted) = (uploads.storage().clone(), Arc::new(Semaphore::new(ADMITTED_BYTES as usize)));
        Self { storage, uploads, zone, admitted, groups: GroupBudget::new(GROUP_BYTES) }
    }

    /// Writes the files. `on_rows` is told of the rows as they are read.
    pub(crate) async fn run(&self, splice: Splice, on_rows: &(dyn Fn(u64) + Sync)) -> Result<Spliced> {
        let Splice { mut parts, config, partition, scrubs, appendix, tracks_rows } = splice;
        parts.retain(|part| !part.keep.is_empty() || !part.aside.is_empty());
        let size = |part: &Part| part.file.stored.size.saturating_mul(DECODED_PER_STORED_BYTE).max(LEAST_SOURCE_BYTES);
        let share = u32::try_from(parts.iter().map(size).fold(0, u64::saturating_add)).unwrap_or(u32::MAX);
        let _admitted = reserve(Arc::clone(&self.admitted), share.min(ADMITTED_BYTES)).await?;

        let (storage, zone) = (self.storage.clone(), self.zone);
        let is_sorted = !config.layout.sort_order.keys.is_empty();
        let keeps_order = partition.is_some() && !is_sorted;
        let (copying, keeps_codes) = (Copying::Never, keeps_order);
        let mut reader = PieceReader { storage, config: Arc::clone(&config), zone, scrubs, copying, keeps_codes };
        if keeps_order {
            reader.copying = reader.copying_for(&parts).await?;
        }
        let options = FileOptions { omit_page_index: reader.copying == Copying::WithoutPageIndex, appendix };
        let its_partition = partition.clone().unwrap_or_default();
        let (aside, stored_aside) = Aside::new(Arc::clone(&config), self.groups.clone(), its_partition, &self.uploads);
        let kept_rows = u32::try_from(parts.iter().map(|part| part.keep.len()).sum::<u64>()).ok();
        let pieces = reader.read(parts);

        let Some(partition) = partition else {
            let (writer, rows) = channel();
            let stored = write_columns(config, options, self.zone, Some(&self.uploads), rows);
            let ((), kept, aside) = try_join3(deal(pieces, writer, aside, on_rows), stored, stored_aside).await?;
            return Ok(Spliced { kept, order: RowOrder::Unknown, aside });
        };
        let (cutter, groups) = Cutter::new(Arc::clone(&config), self.groups.clone());
        let stored = cutter::store(Arc::clone(&config), groups, partition, options, &self.uploads);
        if !is_sorted {
            let dealt = deal(pieces, Destination::InOrder(cutter), aside, on_rows);
            let ((), kept, aside) = try_join3(dealt, stored, stored_aside).await?;
            return Ok(Spliced { kept, order: RowOrder::Unchanged, aside });
        }
        let (sorter, rows) = channel();
        let sorted = sort_into(cutter, &config, self.zone, rows, kept_rows.filter(|_| tracks_rows));
        let ((), order, kept, aside) =
            try_join4(deal(pieces, sorter, aside, on_rows), sorted, stored, stored_aside).await?;
        Ok(Spliced { kept: in_order(config.layout.sort_order.id, kept), order, aside })
    }

    /// The partition of a part's kept rows under the spec of `config`, if they all share one.
    pub(crate) async fn partition_of(&self, part: &Part, config: &Arc<WriterConfig>) -> Result<Option<Vec<Value>>> {
        let source = SourceFile::open(&self.storage, &part.file, part.keep.clone(), Arc::clone(config), self.zone);
        Arc::new(source.await?).only_partition(self.zone).await
    }
}

/// A destination whose rows come out as a stream.
fn channel() -> (Destination, ColumnStream<'static>) {
    let (sender, mut rows) = mpsc::channel(1);
    (Destination::Stream(sender), stream::poll_fn(move |context| rows.poll_recv(context)).map(Ok).boxed())
}

/// Hands each piece to the files that it belongs in.
async fn deal(
    mut pieces: BoxStream<'static, Result<Piece>>,
    mut kept: Destination,
    mut aside: Aside,
    on_rows: &(dyn Fn(u64) + Sync),
) -> Result<()> {
    while let Some(piece) = pieces.try_next().await? {
        on_rows(piece.rows());
        match (piece, &mut kept) {
            (Piece::Whole(group), Destination::InOrder(cutter)) => cutter.push_whole(group).await?,
            (Piece::Whole(_), Destination::Stream(_)) => return Err(Error::invalid("a copied group cannot be routed")),
            (Piece::Rows { kept: kept_rows, aside: aside_rows }, kept) => {
                aside.push_rows(aside_rows).await?;
                match kept {
                    Destination::InOrder(cutter) => cutter.push_rows(kept_rows).await?,
                    Destination::Stream(_) if row_count(&kept_rows) == 0 => {}
                    Destination::Stream(writer) => writer.send(kept_rows).await.map_err(|_| writer_stopped())?,
                }
            }
        }
    }
    if let Destination::InOrder(cutter) = &mut kept {
        cutter.cut().await?;
    }
    aside.finish().await
}

fn row_count(columns: &[ArrayRef]) -> usize {
    columns.first().map_or(0, |column| column.len())
}

fn memory_size(columns: &[ArrayRef]) -> usize {
    let size = |column: &ArrayRef| match column.as_any_dictionary_opt() {
        // The batches of a row group share a dictionary that is no larger than their codes.
        Some(coded) => 2 * coded.keys().get_array_memory_size(),
        None => column.get_array_memory_size(),
    };
    columns.iter().map(size).sum()
}

fn writer_stopped() -> Error {
    Error::new(ErrorKind::Cancelled, "the writer has stopped")
}
