//! Copies rows from existing data files into new ones, in the table's current schema and partition spec.
//!
//! [`Rewriter::rewrite`] replaces one file, a row group at a time. A row group that loses no row has its column chunks
//! copied as they are, wherever they suit the new file (`copy`); everything else is decoded and encoded again
//! (`group`). If the kept rows fall into several partitions, as after a change of spec, no row group can stay whole,
//! and they go through the ordinary writer. So do the rows of [`Rewriter::gather`].
//!
//! A [`Splicer`] joins many files, for compaction and erasure.

mod copy;
mod evolve;
mod group;
mod output;
mod provenance;
mod source;
mod splice;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{DataFile, Error, FieldId, Lineage, NewDataFile, Positions, Result, TableState, Zone};
use lakecull_storage::Uploads;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use self::copy::{ColumnCopy, CopyPlan};
pub(crate) use self::evolve::evolve_batch;
use self::evolve::rows_at_once;
use self::group::Step;
use self::output::NewGroup;
pub(crate) use self::provenance::Origin;
pub use self::provenance::{Provenance, provenance};
use self::source::SourceFile;
pub(crate) use self::splice::{Part, RowOrder, Splice, Splicer};
use crate::parquet_file::columns::require_rows_at;
use crate::read::{FileBatch, Reader, Rows};
use crate::workers::{compute, cores, reserve, spawn};
use crate::write::{ColumnStream, FileOptions, WriterConfig, in_order, write_columns};

/// A new row group ends once its encoded columns reach this size.
const GROUP_BYTES: u32 = 32 << 20;
/// The most row groups that are rewritten at once. Each is spread over the cores by column, so more cores need no more.
const MOST_GROUPS: usize = 12;
/// Source files are admitted by their size up to this total, since a file holds buffers of about its size for reading
/// and uploading, up to [`LARGE_FILE_BYTES`].
const OPEN_FILES_BYTES: u32 = 64 << 20;
const LARGE_FILE_BYTES: u32 = 32 << 20;
const SMALL_FILE_BYTES: u32 = 2 << 20;

/// One data file to be replaced by a copy of some of its rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RewriteTask {
    /// It must carry every value that only the catalog has. Iceberg always loads those; DuckLake, whose deletes never
    /// rewrite, loads them for the selection's columns only.
    pub(crate) source: Arc<DataFile>,
    /// The rows to copy.
    pub(crate) keep: Positions,
    /// The live rows that this change leaves out. The rest of the file had been deleted before.
    pub(crate) removed: Positions,
}

/// Writes rows of one snapshot to new files for another, or for the same.
///
/// Any number of calls may be under way at once: they wait for one another so as to stay within one memory budget.
pub(crate) struct Rewriter {
    reader: Reader,
    target: Arc<TableState>,
    zone: Zone,
    uploads: Option<Uploads>,
    /// Shared by all calls of `rewrite`. The first makes it, and fails if the table's types cannot be written.
    config: OnceCell<Arc<WriterConfig>>,
    open_files: Arc<Semaphore>,
    groups: GroupBudget,
}

/// The memory of the row groups that are being rewritten.
#[derive(Clone)]
struct GroupBudget {
    bytes: Arc<Semaphore>,
    /// How many fit at once.
    groups: usize,
    group_bytes: u32,
}

impl GroupBudget {
    fn new(group_bytes: u32) -> Self {
        let groups = (cores() + 1).min(MOST_GROUPS);
        Self { bytes: Arc::new(Semaphore::new(groups * group_bytes as usize)), groups, group_bytes }
    }

    /// The share of a row group: room for what it encodes, or for the remote bytes that it must hold if those are more.
    fn share(&self, fetched_bytes: u64) -> u32 {
        let all = self.groups as u64 * u64::from(self.group_bytes);
        u32::try_from(fetched_bytes.min(all)).unwrap_or(u32::MAX).max(self.group_bytes)
    }
}

impl Rewriter {
    /// Reads with `reader`, and writes in the schema and layout of `target`. Without `uploads` it only counts.
    pub(crate) fn new(reader: Reader, target: Arc<TableState>, zone: Zone, uploads: Option<Uploads>) -> Self {
        let (config, open_files) = (OnceCell::new(), Arc::new(Semaphore::new(OPEN_FILES_BYTES as usize)));
        Self { reader, target, zone, uploads, config, open_files, groups: GroupBudget::new(GROUP_BYTES) }
    }

    /// The files that replace the task's source. They hold its kept rows and no others, with the lineage that the
    /// layout asks for, and each records its [`Provenance`].
    pub(crate) async fn rewrite(&self, task: RewriteTask) -> Result<Vec<NewDataFile>> {
        let RewriteTask { source: entry, keep, removed } = task;
        if keep.is_empty() {
            return Ok(Vec::new());
        }
        require_rows_at(&entry, &keep)?;
        let new_config = async || WriterConfig::new(&self.target, self.target.layout.lineage).map(Arc::new);
        let config = Arc::clone(self.config.get_or_try_init(new_config).await?);
        let size = u32::try_from(entry.stored.size).unwrap_or(u32::MAX);
        let _admitted = reserve(Arc::clone(&self.open_files), size.clamp(SMALL_FILE_BYTES, LARGE_FILE_BYTES)).await?;

        let provenance = Provenance { source: entry.stored.location.clone(), removed };
        let appendix = Arc::new(compute(move || provenance.encode()).await?);
        let mut options = FileOptions { appendix: Some(appendix), omit_page_index: false };
        let read = self.reader.table();
        // A copy of a sorted file is sorted. Any other must be sorted now, if the table has an order to record.
        let order = self.target.layout.sort_order.id;
        if read.schema != self.target.schema || order.is_some_and(|id| entry.sort_order != Some(id)) {
            return self.rewrite_row_by_row(entry, keep, config, options).await;
        }
        let source = SourceFile::open(self.reader.storage(), &entry, keep, Arc::clone(&config), read.selection.zone);
        let source = Arc::new(source.await?);
        let Some(partition) = source.only_partition(self.zone).await? else {
            return self.rewrite_row_by_row(entry, source.keep().clone(), config, options).await;
        };
        let Some(uploads) = &self.uploads else {
            return Ok(vec![config.unwritten_file(partition, source.keep().len())]);
        };

        let CopyPlan { groups: copies, lacks_page_index } = CopyPlan::new(&source).await?;
        options.omit_page_index = lacks_page_index;
        let groups = new_groups(source, copies, self.groups.clone());
        Ok(in_order(order, output::store(config, groups, partition, options, uploads).await?))
    }

    /// Writes some rows of many files, and rows from the catalog, to as few files as the layout allows.
    ///
    /// The rows keep their ids if the layout stores ids, but they count as changed now. `from_catalog` holds the
    /// reader's columns by name, and row ids if the layout stores them.
    pub(crate) async fn gather(
        &self,
        from_files: Vec<(Arc<DataFile>, Positions)>,
        from_catalog: Vec<FileBatch>,
    ) -> Result<Vec<NewDataFile>> {
        if from_files.is_empty() && from_catalog.is_empty() {
            return Ok(Vec::new());
        }
        let lineage = if self.target.layout.lineage == Lineage::Fresh { Lineage::Fresh } else { Lineage::KeepsIds };
        let config = Arc::new(WriterConfig::new(&self.target, lineage)?);
        let rows = self.current_rows(from_files, from_catalog, lineage)?;
        let _memory = reserve(Arc::clone(&self.groups.bytes), self.groups.share(u64::MAX)).await?;
        write_columns(config, FileOptions::default(), self.zone, self.uploads.as_ref(), rows).await
    }

    async fn rewrite_row_by_row(
        &self,
        entry: Arc<DataFile>,
        keep: Positions,
        config: Arc<WriterConfig>,
        options: FileOptions,
    ) -> Result<Vec<NewDataFile>> {
        // The writer has limits of its own, which a file reaches once it is some tens of megabytes when decoded.
        let share = self.groups.share(entry.stored.size.saturating_mul(16));
        let _memory = reserve(Arc::clone(&self.groups.bytes), share).await?;
        let rows = self.current_rows(vec![(entry, keep)], Vec::new(), config.lineage)?;
        write_columns(config, options, self.zone, self.uploads.as_ref(), rows).await
    }

    /// These rows in the target's schema, followed by their lineage columns.
    fn current_rows(
        &self,
        from_files: Vec<(Arc<DataFile>, Positions)>,
        from_catalog: Vec<FileBatch>,
        lineage: Lineage,
    ) -> Result<ColumnStream<'static>> {
        let (then, now, zone) = (Arc::clone(&self.reader.table().schema), Arc::clone(&self.target.schema), self.zone);
        let kept: Vec<FieldId> = then.column_ids().into_iter().filter(|id| now.field(*id).is_ok()).collect();
        let from_files = from_files.into_iter().map(|(file, rows)| (file, Rows::At(rows)));
        let own_columns = kept.len();
        let from_files = self.reader.read_with_lineage(from_files, &kept, lineage).map_ok(move |batch| {
            let lineage_columns = batch.columns()[own_columns..].to_vec();
            (batch, lineage_columns)
        });
        let from_catalog =
            stream::iter(from_catalog).map(move |FileBatch { batch, row_ids }| match (lineage, row_ids) {
                (Lineage::Fresh, _) => Ok((batch, Vec::new())),
                (_, Some(ids)) => Ok((batch, vec![Arc::new(ids) as ArrayRef])),
                (_, None) => Err(Error::invalid("the inlined rows come without their ids")),
            });

        let most_rows = rows_at_once(&then, &now)?;
        let evolve = move |(batch, lineage_columns): (RecordBatch, Vec<ArrayRef>)| {
            let (then, now) = (Arc::clone(&then), Arc::clone(&now));
            stream::iter((0..batch.num_rows()).step_by(most_rows)).map(move |start| {
                let rows = most_rows.min(batch.num_rows() - start);
                let mut columns = evolve_batch(&batch.slice(start, rows), &then, &now, zone)?.columns().to_vec();
                columns.extend(lineage_columns.iter().map(|column| column.slice(start, rows)));
                Ok(columns)
            })
        };
        Ok(from_files.chain(from_catalog).map_ok(evolve).try_flatten().boxed())
    }
}

/// The new row groups of a source in order, with a few in the making at once.
fn new_groups(
    source: Arc<SourceFile>,
    mut copies: Vec<Vec<ColumnCopy>>,
    budget: GroupBudget,
) -> BoxStream<'static, Result<NewGroup>> {
    let at_once = budget.groups;
    // Shares are taken in file order, so the row group that is written next never waits for a later one.
    let admitted = stream::iter(source.kept_groups()).then(move |group| {
        let (source, copies) = (Arc::clone(&source), std::mem::take(&mut copies[group]));
        let parquet = source.parquet();
        let fetched = if parquet.is_remote() { parquet.group_bytes(group) } else { 0 };
        let memory = reserve(Arc::clone(&budget.bytes), budget.share(fetched));
        let most_bytes = budget.group_bytes as usize;
        async move {
            let memory = Arc::new(memory.await?);
            let step = group::start(Arc::clone(&source), group, copies, most_bytes);
            Ok::<_, Error>(spawn(async move { Ok(StartedGroup { step: step.await?, source: Some(source), memory }) }))
        }
    });
    admitted.boxed().try_buffered(at_once).map_ok(StartedGroup::into_groups).try_flatten().boxed()
}

/// The first new row group for some rows, and its share of the memory budget.
struct StartedGroup {
    step: Step,
    /// The file that its copied chunks are in.
    source: Option<Arc<SourceFile>>,
    memory: Arc<OwnedSemaphorePermit>,
}

impl StartedGroup {
    /// It, and the row groups that the rest of its rows need.
    fn into_groups(self) -> BoxStream<'static, Result<NewGroup>> {
        let Self { step: Step { chunks, rest }, source, memory } = self;
        let first = NewGroup { chunks, source, memory: Arc::clone(&memory) };
        let later = stream::try_unfold((rest, memory), |(rest, memory)| async move {
            let Some(rest) = rest else { return Ok(None) };
            let Step { chunks, rest } = rest.step().await?;
            Ok(Some((NewGroup { chunks, source: None, memory: Arc::clone(&memory) }, (rest, memory))))
        });
        stream::iter([Ok(first)]).chain(later).boxed()
    }
}
