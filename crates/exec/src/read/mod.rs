//! Reading data and delete files, and encoding the latter.
#![allow(unused_variables, clippy::todo)]

use std::fmt::Debug;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{
    DataFile, DeleteContent, DeleteEncoding, FieldId, OldDelete, Positions, Result, Schema, SnapshotId, TableState,
    Zone,
};
use lakecull_storage::Storage;

/// One data file to search.
#[derive(Clone, Debug)]
pub struct ScanTask {
    /// The file. Its deletes play no part.
    pub file: Arc<DataFile>,
    /// The table's columns.
    pub schema: Arc<Schema>,
    /// What is left of the predicate after the file's statistics.
    pub predicate: BoundPredicate,
    /// The zone for columns that became instants after the file was written.
    pub zone: Zone,
}

/// Finds the rows of a file that match. It is called for many files at once, and bounds its own work and memory.
#[async_trait]
pub trait ScanRunner: Debug + Send + Sync {
    /// The positions for which the predicate is TRUE, deleted or not. A missing file is `NotFound`.
    async fn scan(&self, storage: &Storage, task: ScanTask) -> Result<Positions>;
}

/// Scans on this machine's cores.
#[derive(Debug, Default)]
pub struct LocalScanner(());

#[async_trait]
impl ScanRunner for LocalScanner {
    async fn scan(&self, storage: &Storage, task: ScanTask) -> Result<Positions> {
        todo!()
    }
}

/// The merge-on-read reader of one snapshot. Cloning is cheap, and a delete file that several data files share is
/// fetched once.
#[derive(Clone, Debug)]
pub struct Reader(());

/// Which rows of a data file to read.
#[derive(Clone, Debug)]
pub enum Rows {
    /// The live rows for which this is TRUE.
    Live(BoundPredicate),
    /// These positions, deleted or not.
    At(Positions),
}

/// Some rows of one data file, in file order.
#[derive(Clone, Debug)]
pub struct FileBatch {
    /// The columns that were asked for, as [`Schema::to_arrow`] describes them.
    pub batch: RecordBatch,
    /// The id of each row, if asked for.
    pub row_ids: Option<Int64Array>,
}

impl Reader {
    /// A reader of this snapshot.
    pub fn new(storage: Storage, table: Arc<TableState>) -> Self {
        todo!()
    }

    /// Every delete on a file, with its positions, whatever their dates.
    pub async fn deletes(&self, file: &Arc<DataFile>) -> Result<Vec<OldDelete>> {
        todo!()
    }

    /// The positions that are live at this snapshot and for which the predicate is TRUE.
    pub async fn live(&self, file: &Arc<DataFile>, predicate: &BoundPredicate) -> Result<Positions> {
        todo!()
    }

    /// The number of rows that the file's own footer gives.
    pub async fn physical_rows(&self, file: &DataFile) -> Result<u64> {
        todo!()
    }

    /// Streams these top-level columns of some rows of one file.
    pub fn read(
        &self,
        file: Arc<DataFile>,
        rows: Rows,
        columns: &[FieldId],
        row_ids: bool,
    ) -> BoxStream<'static, Result<FileBatch>> {
        todo!()
    }

    /// Streams the inlined rows that the snapshot's selection asks for.
    pub fn inlined(&self) -> BoxStream<'static, Result<RecordBatch>> {
        todo!()
    }

    /// Streams all that the snapshot's selection asks for: the files in order, then the inlined rows.
    pub fn scan(&self) -> BoxStream<'static, Result<RecordBatch>> {
        todo!()
    }

    /// The number of rows that [`scan`](Self::scan) would give, from as little reading as possible.
    pub async fn count(&self) -> Result<u64> {
        todo!()
    }
}

/// A delete file, ready to store.
#[derive(Clone, Debug)]
pub struct EncodedDelete {
    /// The whole file.
    pub bytes: Bytes,
    /// The extension of its name, without the dot.
    pub extension: &'static str,
    /// The length of a Parquet footer, without the closing 8 bytes.
    pub footer_size: Option<u32>,
    /// How many positions it lists.
    pub count: u64,
    /// The bytes of the deletion vector within the file.
    pub blob: Option<Range<u64>>,
    /// The earliest and latest date in it, if it dates its positions.
    pub dates: Option<RangeInclusive<SnapshotId>>,
}

/// Encodes the delete file of the data file at `data_location`.
///
/// Under [`DeleteEncoding::DatedPositions`], content that absorbs older deletes is dated, its new positions with
/// `snapshot`. [`DeleteEncoding::Refused`] is an `Unsupported` error.
pub fn encode_delete(
    encoding: &DeleteEncoding,
    data_location: &str,
    content: &DeleteContent,
    snapshot: Option<SnapshotId>,
) -> Result<EncodedDelete> {
    todo!()
}
