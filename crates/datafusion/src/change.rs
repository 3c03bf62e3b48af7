//! The execution plan of every statement that changes a table. Nothing happens until its stream is polled.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::internal_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{OrderingRequirements, PhysicalExpr};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, displayable};
use futures::stream;
use lakecull_core::Operation;
use lakecull_core::predicate::Verdict;
use lakecull_exec::ops::Report;

use crate::apply::{ChangeKind, PlannedChange};
use crate::error::external;
use crate::scan::plan_properties;

#[derive(Clone, Debug)]
pub(crate) struct ChangeExec {
    pub(crate) change: PlannedChange,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ChangeExec {
    pub(crate) fn new(change: PlannedChange) -> Self {
        let schema = Arc::new(Schema::new(vec![Field::new("count", DataType::UInt64, false)]));
        let properties = plan_properties(schema, 1, EmissionType::Final);
        Self { change, properties, metrics: ExecutionPlanMetricsSet::new() }
    }

    /// Publishes the report as metrics, and returns the row that DataFusion expects of a statement.
    fn publish(&self, report: Report) -> Result<RecordBatch> {
        let counts = [
            ("rows_deleted", report.rows_deleted),
            ("rows_inserted", report.rows_inserted),
            ("rows_updated", report.rows_updated),
            ("files_skipped", report.files_skipped),
            ("files_scanned", report.files_scanned),
            ("files_dropped", report.files_dropped),
            ("delete_files_written", report.delete_files_written),
            ("bytes_read", report.bytes_read),
            ("attempts", report.attempts.into()),
        ];
        for (name, count) in counts {
            MetricBuilder::new(&self.metrics).global_counter(name).add(usize::try_from(count).unwrap_or(usize::MAX));
        }
        let count = match report.operation {
            Operation::Delete => report.rows_deleted,
            Operation::Update => report.rows_updated,
            _ => report.rows_inserted,
        };
        self.change.lake.last().report = Some(report);
        Ok(RecordBatch::try_new(self.schema(), vec![Arc::new(UInt64Array::from(vec![count]))])?)
    }

    /// How many files statistics rule out, match whole, and leave to be read.
    fn file_counts(&self) -> (u64, u64, u64) {
        let (mut skipped, mut dropped, mut scanned) = (self.change.table.files_skipped, 0, 0);
        for file in &self.change.table.files {
            match self.change.table.selection.predicate.verdict(&file.facts) {
                Verdict::Skip => skipped += 1,
                Verdict::All if matches!(self.change.kind, ChangeKind::Delete { .. }) => dropped += 1,
                _ => scanned += 1,
            }
        }
        (skipped, dropped, scanned)
    }
}

impl DisplayAs for ChangeExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = match format {
            DisplayFormatType::TreeRender => "\n",
            _ => write!(f, "{}: ", self.name()).map(|()| ", ")?,
        };
        write!(f, "table={}", self.change.table.name)?;
        if matches!(self.change.kind, ChangeKind::Delete { .. } | ChangeKind::DeleteFound { .. }) {
            let (skipped, dropped, scanned) = self.file_counts();
            write!(
                f,
                "{separator}files_skipped={skipped}{separator}files_dropped={dropped}{separator}files_scanned={scanned}"
            )?;
        }
        if let (ChangeKind::DeleteFound { query, .. }, false) =
            (&self.change.kind, format == DisplayFormatType::TreeRender)
        {
            displayable(query.as_ref())
                .indent(false)
                .to_string()
                .lines()
                .try_for_each(|line| write!(f, "\n  {line}"))?;
        }
        Ok(())
    }
}

impl ExecutionPlan for ChangeExec {
    fn name(&self) -> &str {
        match self.change.kind {
            _ if self.change.is_update() => "LakeUpdateExec",
            ChangeKind::Delete { .. } | ChangeKind::DeleteFound { .. } => "LakeDeleteExec",
            ChangeKind::Append { .. } => "LakeAppendExec",
            ChangeKind::Overwrite { .. } => "LakeOverwriteExec",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        match &self.change.kind {
            ChangeKind::Append { rows } | ChangeKind::Overwrite { rows } => vec![rows],
            // The query of a DELETE is optimised already, and as a child it would be optimised again.
            ChangeKind::Delete { .. } | ChangeKind::DeleteFound { .. } => Vec::new(),
        }
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children().len()]
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        // Rows that a statement sorts make files whose statistics prune well, so the sort must not be optimised away.
        self.children().iter().map(|input| input.properties().output_ordering().cloned().map(Into::into)).collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let mut plan = Self::clone(&self);
        if let ChangeKind::Append { rows } | ChangeKind::Overwrite { rows } = &mut plan.change.kind
            && let Some(child) = children.pop()
        {
            *rows = child;
        }
        Ok(Arc::new(plan))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        if partition != 0 {
            return internal_err!("{} has one partition", self.name());
        }
        let plan = self.clone();
        let count = async move { plan.publish(plan.change.apply(context).await.map_err(external)?) };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(count))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
