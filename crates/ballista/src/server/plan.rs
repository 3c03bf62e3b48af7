//! The job as Ballista sees it: a plan whose tasks are only the numbers of shares, and the codec that carries the plan.
//!
//! Nothing else passes through Ballista, so its state, its logs and its files can hold no value.

use std::fmt;
use std::sync::{Arc, LazyLock};

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::arrow::array::{AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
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
use futures::{StreamExt, TryStreamExt};

use super::worker::Worker;
use crate::wire::Id;

/// No message of Ballista's own can begin with a zero, which is not a protobuf field number.
const MARK: &[u8] = b"\0lakecull";

static SHARES: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("share", DataType::UInt32, false)])));

/// The plan for these shares of a job.
///
/// Each is a partition of an in-memory table, which is a leaf that the scheduler knows how to divide.
pub(super) fn encode(job: Id, shares: &[u32]) -> Result<Vec<u8>> {
    let partition = |share: &u32| {
        Ok(vec![RecordBatch::try_new(Arc::clone(&SHARES), vec![Arc::new(UInt32Array::from(vec![*share]))])?])
    };
    let partitions = shares.iter().map(partition).collect::<Result<Vec<_>>>()?;
    let input = MemorySourceConfig::try_new_exec(&partitions, Arc::clone(&SHARES), None)?;
    let mut bytes = Vec::new();
    let plan = Arc::new(ShareExec::new(job, input, None));
    PhysicalPlanNode::try_from_physical_plan(plan, &Codec::new(None))?.try_encode(&mut bytes)?;
    Ok(bytes)
}

/// Runs each share that passes through it.
#[derive(Debug)]
struct ShareExec {
    job: Id,
    input: Arc<dyn ExecutionPlan>,
    worker: Option<Arc<Worker>>,
    properties: Arc<PlanProperties>,
}

impl ShareExec {
    fn new(job: Id, input: Arc<dyn ExecutionPlan>, worker: Option<Arc<Worker>>) -> Self {
        let partitioning = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let columns = EquivalenceProperties::new(Arc::clone(&SHARES));
        let properties = PlanProperties::new(columns, partitioning, EmissionType::Incremental, Boundedness::Bounded);
        Self { job, input, worker, properties: Arc::new(properties) }
    }
}

impl DisplayAs for ShareExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: job={}", self.name(), self.job)
    }
}

impl ExecutionPlan for ShareExec {
    fn name(&self) -> &str {
        "ShareExec"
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
        Ok(Arc::new(Self::new(self.job, only(&children)?, self.worker.clone())))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (job, Some(worker)) = (self.job, self.worker.clone()) else {
            return internal_err!("only an executor runs shares");
        };
        let done = self.input.execute(partition, context)?.and_then(move |batch| {
            let worker = Arc::clone(&worker);
            async move {
                let shares = batch.columns().first().and_then(AsArray::as_primitive_opt::<UInt32Type>);
                for share in shares.map(|shares| shares.values().to_vec()).unwrap_or_default() {
                    Arc::clone(&worker).run(job, share).await;
                }
                Ok(batch)
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), done.boxed())))
    }
}

fn only(inputs: &[Arc<dyn ExecutionPlan>]) -> Result<Arc<dyn ExecutionPlan>> {
    let [input] = inputs else { return internal_err!("ShareExec takes one input, not {}", inputs.len()) };
    Ok(Arc::clone(input))
}

/// It carries Ballista's own plans as well.
#[derive(Debug)]
pub(super) struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    /// None on the scheduler.
    worker: Option<Arc<Worker>>,
}

impl Codec {
    pub(super) fn new(worker: Option<Arc<Worker>>) -> Self {
        Self { ballista: BallistaPhysicalExtensionCodec::default(), worker }
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(Ok(job)) = bytes.strip_prefix(MARK).map(TryInto::try_into) else {
            return self.ballista.try_decode(bytes, inputs, context, converter);
        };
        Ok(Arc::new(ShareExec::new(Id(u128::from_le_bytes(job)), only(inputs)?, self.worker.clone())))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(ours) = node.downcast_ref::<ShareExec>() else {
            return self.ballista.try_encode(node, bytes, converter);
        };
        bytes.extend([MARK, &ours.job.0.to_le_bytes()].concat());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shares::MOST_TASKS;

    #[test]
    fn the_largest_plan_fits_a_message() {
        let shares: Vec<u32> = (0..MOST_TASKS).map(|_| u32::MAX).collect();
        let plan = encode(Id::fresh(), &shares).unwrap();
        assert!(plan.len() < 8 << 20, "{} bytes", plan.len());
    }
}
