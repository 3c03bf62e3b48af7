//! The one merge-on-read reader.

mod deletes;
mod live;
mod rows;

use std::future::ready;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::predicate::{BoundPredicate, Columns, KeySet, Verdict};
use lakecull_core::{
    DataFile, FieldId, InlinedRows, Lineage, OldDelete, Positions, Result, SnapshotId, TableState, add_counts,
    count_without_reading,
};
use lakecull_storage::Storage;

use self::deletes::DeleteLoader;
use self::live::LazyFile;
use super::scan::{Found, Scanner};
use crate::parquet_file::columns::require_parquet;
use crate::parquet_file::{FooterDetail, ParquetFile};
use crate::workers::{compute, spawn};

/// The files whose footers, deletes and matches are worked out ahead of their rows.
const FILES_AHEAD: usize = 16;
/// The files that are counted at once.
const FILES_COUNTED: usize = 64;

/// The merge-on-read reader of one snapshot. Cloning is cheap, and a delete file that several data files share is
/// fetched once.
#[derive(Clone, Debug)]
pub struct Reader(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    storage: Storage,
    table: Arc<TableState>,
    scanner: Scanner,
    deletes: DeleteLoader,
}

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
    /// The columns that were asked for, as [`Schema::to_arrow`](lakecull_core::Schema::to_arrow) describes them.
    pub batch: RecordBatch,
    /// The id of each row, if asked for. It is NULL where Iceberg has assigned none.
    pub row_ids: Option<Int64Array>,
}

impl FileBatch {
    /// Its columns, followed by its row ids if it has them.
    pub(crate) fn into_columns(self) -> Vec<ArrayRef> {
        let row_ids = self.row_ids.map(|ids| Arc::new(ids) as ArrayRef);
        self.batch.columns().iter().cloned().chain(row_ids).collect()
    }
}

impl Reader {
    /// A reader of this snapshot.
    pub(crate) fn new(storage: Storage, table: Arc<TableState>) -> Self {
        Self(Arc::new(Shared { storage, table, scanner: Scanner::default(), deletes: DeleteLoader::default() }))
    }

    /// Where its files are.
    pub(crate) fn storage(&self) -> &Storage {
        &self.0.storage
    }

    /// The snapshot that it reads.
    pub(crate) fn table(&self) -> &Arc<TableState> {
        &self.0.table
    }

    /// Every delete on a file, with its positions, whatever their dates.
    pub(crate) async fn deletes(&self, file: &Arc<DataFile>) -> Result<Vec<OldDelete>> {
        self.0.deletes.all(&self.file(file)).await
    }

    /// The positions that are live at this snapshot and for which the predicate is TRUE.
    pub async fn live(&self, file: &Arc<DataFile>, predicate: &BoundPredicate) -> Result<Positions> {
        self.file(file).live(predicate).await
    }

    /// The positions that a DuckLake's snapshot added, deleted or not. None if the file does not date its rows.
    pub(crate) async fn added_in(&self, file: &Arc<DataFile>, snapshot: SnapshotId) -> Result<Option<Positions>> {
        self.file(file).added_in(snapshot).await
    }

    /// The positions for which the predicate is TRUE, deleted or not.
    pub(crate) async fn matches(
        &self,
        file: &Arc<DataFile>,
        predicate: BoundPredicate,
        counted: Option<Arc<KeySet>>,
    ) -> Result<Found> {
        let Shared { storage, table, scanner, .. } = &*self.0;
        scanner.scan(storage, file, &table.schema, table.selection.zone, predicate, counted).await
    }

    /// Those of these positions for which the predicate is TRUE. No other row is tested, so no other can make it fail.
    pub(crate) async fn matches_among(
        &self,
        file: &Arc<DataFile>,
        rows: Positions,
        predicate: &BoundPredicate,
    ) -> Result<Positions> {
        let schema = &self.0.table.schema;
        let columns = schema.columns_holding(predicate.columns())?;
        let mut batches = self.read(Arc::clone(file), Rows::At(rows.clone()), &columns, false);
        let (mut positions, mut matching) = (rows.into_iter(), Positions::new());
        while let Some(rows) = batches.try_next().await? {
            let (schema, predicate) = (Arc::clone(schema), predicate.clone());
            let test = move || predicate.evaluate(&Columns::from_batch(&schema, &rows.batch, predicate.columns())?);
            let matches = compute(test).await?;
            matching.extend(matches.iter().zip(&mut positions).filter_map(|(matches, at)| matches.then_some(at)));
        }
        Ok(matching)
    }

    /// The number of rows that the file's own footer gives.
    pub(crate) async fn physical_rows(&self, file: &DataFile) -> Result<u64> {
        require_parquet(file)?;
        ParquetFile::open(&self.0.storage, &file.stored, FooterDetail::ForReading, |parquet| Ok(parquet.rows())).await
    }

    /// Streams these top-level columns of some rows of one file.
    pub fn read(
        &self,
        file: Arc<DataFile>,
        rows: Rows,
        columns: &[FieldId],
        row_ids: bool,
    ) -> BoxStream<'static, Result<FileBatch>> {
        let lineage = if row_ids { Lineage::KeepsIds } else { Lineage::Fresh };
        let split = move |mut batch: RecordBatch| {
            let row_ids = row_ids.then(|| batch.remove_column(batch.num_columns() - 1).as_primitive().clone());
            FileBatch { batch, row_ids }
        };
        self.read_with_lineage([(file, rows)].into_iter(), columns, lineage).map_ok(split).boxed()
    }

    /// Streams these top-level columns of some rows of each file in turn, followed by the columns of this lineage.
    pub(crate) fn read_with_lineage(
        &self,
        files: impl Iterator<Item = (Arc<DataFile>, Rows)> + Send + 'static,
        columns: &[FieldId],
        lineage: Lineage,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (reader, columns) = (self.clone(), Arc::<[FieldId]>::from(columns));
        let plan = move |(file, rows)| spawn(rows::plan(reader.file(&file), rows, Arc::clone(&columns), lineage));
        rows::stream(stream::iter(files.map(plan)).buffered(FILES_AHEAD))
    }

    /// Streams the inlined rows that the snapshot's selection asks for.
    pub fn inlined(&self) -> BoxStream<'static, Result<RecordBatch>> {
        let table = Arc::clone(&self.0.table);
        let batches = stream::iter(0..table.inlined.len()).map(move |index| select(&table, &table.inlined[index]));
        batches.try_filter(|batch| ready(batch.num_rows() > 0)).boxed()
    }

    /// Streams all that the snapshot's selection asks for: the files in order, then the inlined rows.
    pub fn scan(&self) -> BoxStream<'static, Result<RecordBatch>> {
        let table = Arc::clone(&self.0.table);
        let live = move |index: usize| (Arc::clone(&table.files[index]), Rows::Live(table.selection.predicate.clone()));
        let files = (0..self.0.table.files.len()).map(live);
        self.read_with_lineage(files, &self.0.table.selection.output, Lineage::Fresh).chain(self.inlined()).boxed()
    }

    /// The number of rows that [`scan`](Self::scan) would give, from as little reading as possible.
    pub async fn count(&self) -> Result<u64> {
        let table = &self.0.table;
        let predicate = &table.selection.predicate;
        let (mut total, mut unknown) = (0, Vec::new());
        for file in &table.files {
            // The catalog's counts include rows and deletes that are dated after an older snapshot.
            let undated = !file.has_later_rows && (table.dated_through.is_none() || file.deletes.is_empty());
            match (predicate.verdict(&file.facts), count_without_reading(file).filter(|_| undated)) {
                (Verdict::Skip, _) => {}
                (Verdict::All, Some(count)) => total = add_counts(total, count)?,
                _ => unknown.push(Arc::clone(file)),
            }
        }
        for rows in &table.inlined {
            total = add_counts(total, matches(table, rows)?.true_count() as u64)?;
        }
        let (reader, predicate) = (self.clone(), predicate.clone());
        let counts = stream::iter(unknown).map(move |file| {
            let (file, predicate) = (reader.file(&file), predicate.clone());
            spawn(async move { Ok(file.live(&predicate).await?.len()) })
        });
        counts
            .buffer_unordered(FILES_COUNTED)
            .boxed()
            .try_fold(total, |total, count| ready(add_counts(total, count)))
            .await
    }

    fn file(&self, entry: &Arc<DataFile>) -> LazyFile {
        LazyFile::new(self.clone(), Arc::clone(entry))
    }
}

fn matches(table: &TableState, rows: &InlinedRows) -> Result<BooleanArray> {
    let predicate = &table.selection.predicate;
    let columns = Columns::from_batch(&table.schema, &rows.batch, predicate.columns())?;
    Ok(BooleanArray::new(predicate.evaluate(&columns)?, None))
}

/// The selected rows and columns of some inlined rows.
fn select(table: &TableState, rows: &InlinedRows) -> Result<RecordBatch> {
    let schema = table.schema.to_arrow(&table.selection.output)?;
    let columns = schema
        .fields()
        .iter()
        .map(|field| Ok(Arc::clone(rows.batch.column(rows.batch.schema().index_of(field.name())?))));
    let columns = columns.collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.batch.num_rows()));
    Ok(filter_record_batch(&RecordBatch::try_new_with_options(schema, columns, &options)?, &matches(table, rows)?)?)
}
