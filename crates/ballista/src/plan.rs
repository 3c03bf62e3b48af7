//! The job as Ballista sees it: a plan that turns tickets into replies, and the codec that carries the plan.

use std::fmt;
use std::sync::{Arc, LazyLock};

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::arrow::array::{AsArray, BinaryArray, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use datafusion_proto::physical_plan::{AsExecutionPlan, PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, ErrorKind};

use crate::wire::{self, Ticket};
use crate::worker::Worker;

/// A reply is cut into rows of this size, since Ballista's messages are limited to 16 MiB.
const PIECE_BYTES: usize = 1 << 20;
/// No message of Ballista's own can begin with a zero, which is not a protobuf field number.
const MARK: &[u8] = b"\0lakecull";

static TICKETS: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(["task", "start", "end"].map(|name| Field::new(name, DataType::UInt64, false)).to_vec()))
});
static REPLIES: LazyLock<SchemaRef> = LazyLock::new(|| {
    let fields = [("task", DataType::UInt64), ("piece", DataType::Binary)];
    Arc::new(Schema::new(fields.map(|(name, ty)| Field::new(name, ty, false)).to_vec()))
});

/// The codec that a Ballista scheduler and its executors need, as their `override_physical_codec`.
///
/// It carries Ballista's own plans as well. An executor reaches storage by its environment variables.
pub fn codec() -> Arc<dyn PhysicalExtensionCodec> {
    Arc::new(Codec::default())
}

/// The plan for these tasks of the job in `folder`.
///
/// Each ticket is a partition of an in-memory table, which is a leaf that the scheduler knows how to divide.
pub(crate) fn encode(folder: &str, tickets: &[&Ticket]) -> Result<Vec<u8>> {
    let partition = |ticket: &&Ticket| {
        let cells = [ticket.task, ticket.bytes.start, ticket.bytes.end];
        let columns = cells.map(|cell| Arc::new(UInt64Array::from(vec![cell])) as _);
        Ok(vec![RecordBatch::try_new(Arc::clone(&TICKETS), columns.into())?])
    };
    let partitions = tickets.iter().map(partition).collect::<Result<Vec<_>>>()?;
    let input = MemorySourceConfig::try_new_exec(&partitions, Arc::clone(&TICKETS), None)?;
    let codec = Codec::default();
    let plan = SettleExec::new(folder.into(), input, Arc::clone(&codec.worker));
    let mut bytes = Vec::new();
    PhysicalPlanNode::try_from_physical_plan(Arc::new(plan), &codec)?.try_encode(&mut bytes)?;
    Ok(bytes)
}

/// The task and the piece of its reply in each row of the plan's output.
pub(crate) fn pieces(batch: &RecordBatch) -> Option<impl Iterator<Item = (u64, &[u8])>> {
    let [tasks, pieces] = batch.columns() else { return None };
    let (tasks, pieces) = (tasks.as_primitive_opt::<UInt64Type>()?, pieces.as_binary_opt::<i32>()?);
    Some((0..batch.num_rows()).map(|row| (tasks.value(row), pieces.value(row))))
}

fn tickets(batch: &RecordBatch) -> Result<Vec<Ticket>> {
    let columns: Vec<_> = batch.columns().iter().filter_map(AsArray::as_primitive_opt::<UInt64Type>).collect();
    let [task, start, end] = columns[..] else { return internal_err!("these are no tickets: {}", batch.schema()) };
    let ticket = |row| Ticket { task: task.value(row), bytes: start.value(row)..end.value(row) };
    Ok((0..batch.num_rows()).map(ticket).collect())
}

fn rows(task: u64, reply: &[u8]) -> Vec<Result<RecordBatch>> {
    let row = |piece| {
        let (task, piece) = (UInt64Array::from(vec![task]), BinaryArray::from_vec(vec![piece]));
        Ok(RecordBatch::try_new(Arc::clone(&REPLIES), vec![Arc::new(task), Arc::new(piece)])?)
    };
    reply.chunks(PIECE_BYTES).map(row).collect()
}

/// Ballista runs a task again after an I/O error, and fails the job at once after any other.
fn task_failure(error: &Error) -> DataFusionError {
    let text = wire::failure_text(error);
    match error.kind() {
        ErrorKind::Unavailable => DataFusionError::IoError(std::io::Error::other(text)),
        _ => DataFusionError::Execution(text),
    }
}

#[derive(Debug)]
struct SettleExec {
    folder: Arc<str>,
    input: Arc<dyn ExecutionPlan>,
    worker: Arc<Worker>,
    properties: Arc<PlanProperties>,
}

impl SettleExec {
    fn new(folder: Arc<str>, input: Arc<dyn ExecutionPlan>, worker: Arc<Worker>) -> Self {
        let partitioning = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let columns = EquivalenceProperties::new(Arc::clone(&REPLIES));
        let properties = PlanProperties::new(columns, partitioning, EmissionType::Incremental, Boundedness::Bounded);
        Self { folder, input, worker, properties: Arc::new(properties) }
    }
}

impl DisplayAs for SettleExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: folder={:?}", self.name(), self.folder)
    }
}

impl ExecutionPlan for SettleExec {
    fn name(&self) -> &str {
        "LakeSettleExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(Arc::clone(&self.folder), only(&children)?, Arc::clone(&self.worker))))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (folder, worker) = (Arc::clone(&self.folder), Arc::clone(&self.worker));
        let batches = self.input.execute(partition, context)?.map(|batch| tickets(&batch?));
        let tickets = batches.map_ok(|tickets| stream::iter(tickets).map(Ok::<_, DataFusionError>)).try_flatten();
        let replies = tickets.and_then(move |ticket| {
            let (folder, worker) = (Arc::clone(&folder), Arc::clone(&worker));
            async move {
                let reply = worker.run(&folder, &ticket).await.map_err(|error| task_failure(&error))?;
                Ok(stream::iter(rows(ticket.task, &reply)))
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), replies.try_flatten())))
    }
}

fn only(inputs: &[Arc<dyn ExecutionPlan>]) -> Result<Arc<dyn ExecutionPlan>> {
    let [input] = inputs else { return internal_err!("LakeSettleExec takes one input, not {}", inputs.len()) };
    Ok(Arc::clone(input))
}

#[derive(Debug, Default)]
struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    worker: Arc<Worker>,
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(folder) = bytes.strip_prefix(MARK) else {
            return self.ballista.try_decode(bytes, inputs, context, converter);
        };
        let folder = str::from_utf8(folder).map_err(|error| internal_datafusion_err!("the job's folder: {error}"))?;
        Ok(Arc::new(SettleExec::new(folder.into(), only(inputs)?, Arc::clone(&self.worker))))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(ours) = node.downcast_ref::<SettleExec>() else {
            return self.ballista.try_encode(node, bytes, converter);
        };
        bytes.extend([MARK, ours.folder.as_bytes()].concat());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shares::MOST_TASKS;

    #[test]
    fn the_largest_plan_fits_a_message() {
        let ticket = Ticket { task: u64::MAX, bytes: 0..u64::MAX };
        let plan = encode(&"x".repeat(4096), &(0..MOST_TASKS).map(|_| &ticket).collect::<Vec<_>>()).unwrap();
        assert!(plan.len() < 8 << 20, "{} bytes", plan.len());
    }

    #[test]
    fn a_long_reply_is_cut_into_pieces_that_join_again() {
        let reply: Vec<u8> = (0..=250).cycle().take(20 * PIECE_BYTES + 1).collect();
        let batches = rows(7, &reply).into_iter().collect::<Result<Vec<_>>>().unwrap();
        let found: Vec<_> = batches.iter().flat_map(|batch| pieces(batch).unwrap()).collect();
        assert!(found.iter().all(|(task, piece)| *task == 7 && piece.len() <= PIECE_BYTES));
        assert!(found.iter().map(|(_, piece)| *piece).collect::<Vec<_>>().concat() == reply);
    }
}
