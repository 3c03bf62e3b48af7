//! Streaming chosen rows of data files in order, with a few row groups decoded ahead.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, FieldId, Lineage, Positions, Result};

use super::{LazyFile, Rows};
use crate::bitmap::mask_of;
use crate::parquet_file::FileBytes;
use crate::parquet_file::columns::{Batches, Column, TableFile, lineage_fields, require_rows_at};
use crate::workers::{Task, cores, decode, spawn};

/// How much of a row group is decoded before the consumer asks for more.
const STEP_BYTES: usize = 4 << 20;
/// If just one row group of a file is read, and it has this size, the cores share its columns.
const SHARED_BYTES: u64 = 1 << 20;

/// What to read of one file.
pub(super) struct FilePlan {
    file: TableFile,
    positions: Positions,
    schema: SchemaRef,
    /// One for each field of `schema`.
    columns: Vec<Arc<Column>>,
}

/// Plans to read some top-level fields, followed by the lineage columns. None if there is no row to read.
pub(super) async fn plan(
    file: LazyFile,
    rows: Rows,
    fields: Arc<[FieldId]>,
    lineage: Lineage,
) -> Result<Option<FilePlan>> {
    let table = file.reader.table();
    let flavor = table.layout.flavor;
    let mut schema = table.schema.to_arrow(&fields)?;
    for field in lineage_fields(lineage, flavor) {
        schema = Arc::new(ArrowSchema::new([schema.fields(), &[Arc::new(field.to_arrow()?)][..]].concat()));
    }
    let positions = match rows {
        Rows::At(positions) => positions,
        Rows::Live(predicate) => file.live(&predicate).await?,
    };
    if positions.is_empty() {
        return Ok(None);
    }
    require_rows_at(&file.entry, &positions)?;
    let file = file.open().await?.clone();
    let location = file.parquet.location.clone();
    decode(&location, move || {
        let mut columns = fields.iter().map(|id| file.column(*id).map(Arc::new)).collect::<Result<Vec<_>>>()?;
        columns.extend(file.lineage_columns(lineage, flavor)?.into_iter().map(Arc::new));
        Ok(Some(FilePlan { file, positions, schema, columns }))
    })
    .await
}

pub(super) fn stream(
    plans: impl Stream<Item = Result<Option<FilePlan>>> + Send + 'static,
) -> BoxStream<'static, Result<RecordBatch>> {
    let groups = plans.map_ok(|plan| stream::iter(plan.map(wanted_groups).unwrap_or_default()).map(Ok)).try_flatten();
    let started =
        groups.map_ok(|(plan, group)| spawn(start(plan, group))).boxed().try_buffered(cores().clamp(2, 8) + 1);
    started.map_ok(Decoded::into_stream).try_flatten().boxed()
}

fn wanted_groups(plan: FilePlan) -> Vec<(Arc<FilePlan>, usize)> {
    let plan = Arc::new(plan);
    let groups = plan.file.parquet.groups.iter().enumerate();
    let wanted = groups.filter(|(_, group)| plan.positions.range_cardinality(group.positions()) > 0);
    wanted.map(|(index, _)| (Arc::clone(&plan), index)).collect()
}

async fn start(plan: Arc<FilePlan>, index: usize) -> Result<Decoded> {
    let parquet = Arc::clone(&plan.file.parquet);
    let ranges = plan.columns.iter().map(|column| column.ranges(&parquet, index)).collect::<Result<Vec<_>>>()?;
    let source = FileBytes::fetch(&parquet, ranges.concat()).await?;
    let group = parquet.groups[index];
    let is_alone = plan.positions.range_cardinality(group.positions()) == plan.positions.len();
    let is_shared = is_alone && parquet.group_bytes(index) >= SHARED_BYTES;
    let open = move || {
        let wanted = mask_of(&plan.positions, group.first, group.rows);
        let batches = Batches::new(&source, index, plan.columns.clone(), &wanted, plan.file.zone)?;
        Ok(GroupReader { plan, batches })
    };
    if !is_shared {
        return decode(&parquet.location, || open()?.step()).await;
    }
    let GroupReader { plan, batches } = decode(&parquet.location, open).await?;
    let reader = GroupReader { plan, batches: batches.started_on_all_cores().await? };
    decode(&parquet.location, || reader.step()).await
}

/// Some batches of a row group, and the reader of any that follow.
struct Decoded {
    ready: Vec<RecordBatch>,
    rest: Option<GroupReader>,
}

impl Decoded {
    fn into_stream(self) -> BoxStream<'static, Result<RecordBatch>> {
        // The next batches start to decode before these are handed on, so decoding overlaps with the consumer.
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
}

impl GroupReader {
    fn step(mut self) -> Result<Decoded> {
        let (mut ready, mut bytes) = (Vec::new(), 0);
        while bytes < STEP_BYTES {
            let Some((rows, arrays)) = self.batches.next_batch()? else { break };
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            let batch = RecordBatch::try_new_with_options(Arc::clone(&self.plan.schema), arrays, &options)?;
            // Rows count too, so that a step of no columns ends.
            bytes += batch.get_array_memory_size() + rows;
            ready.push(batch);
        }
        Ok(Decoded { ready, rest: (!self.batches.is_finished()).then_some(self) })
    }
}
