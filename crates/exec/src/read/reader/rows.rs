//! Streaming chosen rows of data files in order, with a few row groups decoded ahead.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int64Type, SchemaRef};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, FieldId, Positions, Result, Type};

use super::{FileBatch, LazyFile, Rows};
use crate::read::bits::mask_of;
use crate::read::columns::{Batches, Column, TableFile};
use crate::read::file::Source;
use crate::workers::{Task, cores, decode, spawn};

/// The field id of the column in which a file stores its rows' ids, in DuckLake and Iceberg alike.
const ROW_ID: i32 = 2_147_483_540;
/// How much of a row group is decoded before the consumer asks for more.
const STEP_BYTES: usize = 4 << 20;

/// What to read of one file.
pub(super) struct FilePlan {
    file: TableFile,
    positions: Positions,
    schema: SchemaRef,
    /// Those of `schema`, then the stored row ids if they are wanted and the file has them.
    columns: Vec<Arc<Column>>,
    row_ids: bool,
}

/// None if there is no row to read.
pub(super) async fn plan(
    file: LazyFile,
    rows: Rows,
    fields: Arc<[FieldId]>,
    row_ids: bool,
) -> Result<Option<FilePlan>> {
    let schema = file.reader.0.table.schema.to_arrow(&fields)?;
    let positions = match rows {
        Rows::At(positions) => positions,
        Rows::Live(predicate) => file.live(&predicate).await?,
    };
    let Some(last) = positions.max() else { return Ok(None) };
    if last >= file.entry.record_count {
        return Err(Error::corrupt(format!("{} has no row at position {last}", file.entry.stored.location)));
    }
    let file = file.open().await?.clone();
    let location = file.parquet.location.clone();
    decode(&location, move || {
        let mut columns = fields.iter().map(|id| file.column(*id).map(Arc::new)).collect::<Result<Vec<_>>>()?;
        if let Some(index) = Column::index_of(&file.parquet, ROW_ID).filter(|_| row_ids) {
            columns.push(Arc::new(Column::at(&file.parquet, index, Type::Int64)?));
        }
        Ok(Some(FilePlan { file, positions, schema, columns, row_ids }))
    })
    .await
}

pub(super) fn stream(
    plans: impl Stream<Item = Result<Option<FilePlan>>> + Send + 'static,
) -> BoxStream<'static, Result<FileBatch>> {
    let groups = plans.map_ok(|plan| stream::iter(plan.map(wanted_groups).unwrap_or_default()).map(Ok)).try_flatten();
    let started =
        groups.map_ok(|(plan, group)| spawn(start(plan, group))).boxed().try_buffered(cores().clamp(2, 8) + 1);
    started.map_ok(Step::into_stream).try_flatten().boxed()
}

fn wanted_groups(plan: FilePlan) -> Vec<(Arc<FilePlan>, usize)> {
    let plan = Arc::new(plan);
    let groups = plan.file.parquet.groups.iter().enumerate();
    let wanted =
        groups.filter(|(_, group)| plan.positions.range_cardinality(group.first..group.first + group.rows as u64) > 0);
    wanted.map(|(index, _)| (Arc::clone(&plan), index)).collect()
}

async fn start(plan: Arc<FilePlan>, index: usize) -> Result<Step> {
    let parquet = Arc::clone(&plan.file.parquet);
    let ranges = plan.columns.iter().map(|column| column.ranges(&parquet, index)).collect::<Result<Vec<_>>>()?;
    let source = Source::fetch(&parquet, ranges.concat()).await?;
    decode(&parquet.location, move || {
        let group = source.file.groups[index];
        let wanted = mask_of(&plan.positions, group.first, group.rows);
        let batches = Batches::new(&source, index, plan.columns.clone(), &wanted, plan.file.zone)?;
        GroupReader { plan, batches, wanted, first: group.first }.step()
    })
    .await
}

/// Some batches of a row group, and the reader of any that follow.
struct Step {
    ready: Vec<FileBatch>,
    rest: Option<GroupReader>,
}

impl Step {
    fn into_stream(self) -> BoxStream<'static, Result<FileBatch>> {
        // Each step is queued before the batches of the one before are handed on.
        let advance = |step: Self| {
            let next = step.rest.map(|rest| decode(&Arc::clone(&rest.plan).file.parquet.location, || rest.step()));
            (stream::iter(step.ready).map(Ok), next)
        };
        let (first, next) = advance(self);
        let later = stream::try_unfold(next, move |next: Option<Task<Self>>| async move {
            let Some(task) = next else { return Ok::<_, Error>(None) };
            Ok(Some(advance(task.await?)))
        });
        first.chain(later.try_flatten()).boxed()
    }
}

struct GroupReader {
    plan: Arc<FilePlan>,
    batches: Batches,
    /// The rows from position `first` on. Both advance as row ids are handed out.
    wanted: BooleanBuffer,
    first: u64,
}

impl GroupReader {
    fn step(mut self) -> Result<Step> {
        let (mut ready, mut bytes) = (Vec::new(), 0);
        while bytes < STEP_BYTES {
            let Some((rows, mut arrays)) = self.batches.next_batch()? else { break };
            let stored_ids = arrays.split_off(self.plan.schema.fields().len()).pop();
            let row_ids = self.plan.row_ids.then(|| self.row_ids(rows, stored_ids)).transpose()?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            let batch = RecordBatch::try_new_with_options(Arc::clone(&self.plan.schema), arrays, &options)?;
            bytes += batch.get_array_memory_size() + rows * size_of::<i64>();
            ready.push(FileBatch { batch, row_ids });
        }
        Ok(Step { ready, rest: (!self.batches.is_finished()).then_some(self) })
    }

    /// The ids of the next rows: those stored, and otherwise the file's first id plus the position.
    fn row_ids(&mut self, rows: usize, stored: Option<ArrayRef>) -> Result<Int64Array> {
        let entry = &self.plan.file.entry;
        let stored = stored.as_ref().map(|ids| ids.as_primitive::<Int64Type>());
        let mut stored = stored.into_iter().flatten();
        let mut passed = 0;
        let ids = self.wanted.set_indices().take(rows).map(|offset| {
            passed = offset + 1;
            stored.next().flatten().or_else(|| entry.first_row_id?.0.checked_add_unsigned(self.first + offset as u64))
        });
        let ids: Vec<i64> = ids.collect::<Option<_>>().ok_or_else(|| {
            Error::corrupt(format!("neither the catalog nor {} gives the ids of its rows", entry.stored.location))
        })?;
        self.wanted = self.wanted.slice(passed, self.wanted.len() - passed);
        self.first += passed as u64;
        Ok(ids.into())
    }
}
