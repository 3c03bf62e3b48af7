//! SELECT: the merge-on-read reader as an execution plan.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::TryStreamExt;
use lakecull_core::predicate::Verdict;
use lakecull_core::{Facts, TableState};
use lakecull_exec::ops::Engine;

use crate::error::external;
use crate::positions;

#[derive(Debug)]
pub(crate) struct ScanExec {
    engine: Engine,
    table: Arc<TableState>,
    /// Indexes into the table's files. The first partition also has the inlined rows.
    partitions: Vec<Vec<usize>>,
    /// Whether each row is followed by where it is.
    with_positions: bool,
    limit: Option<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// The properties of a plan that ends, and promises no order.
pub(crate) fn plan_properties(schema: SchemaRef, partitions: usize, emission: EmissionType) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    Arc::new(PlanProperties::new(EquivalenceProperties::new(schema), partitioning, emission, Boundedness::Bounded))
}

impl ScanExec {
    pub(crate) fn new(
        engine: &Engine,
        table: Arc<TableState>,
        partitions: usize,
        with_positions: bool,
    ) -> Result<Self> {
        let mut schema = table.schema.to_arrow(&table.selection.output).map_err(external)?;
        if with_positions {
            schema = positions::extend(&schema);
        }
        let partitions = balanced(&table, partitions.clamp(1, table.files.len().max(1)));
        Ok(Self {
            engine: engine.clone(),
            properties: plan_properties(schema, partitions.len(), EmissionType::Incremental),
            table,
            partitions,
            with_positions,
            limit: None,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub(crate) fn with_limit(self, limit: Option<usize>) -> Self {
        Self { limit, ..self }
    }

    fn row_count(&self) -> Precision<usize> {
        let whole_table = matches!(self.table.selection.predicate.verdict(&Facts::default()), Verdict::All);
        let stored = self.table.files.iter().fold(0, |rows: u64, file| rows.saturating_add(file.record_count));
        let inlined: usize = self.table.inlined.iter().map(|rows| rows.keys.len()).sum();
        match self.table.row_count.filter(|_| whole_table && self.limit.is_none()).map(usize::try_from) {
            Some(Ok(rows)) => Precision::Exact(rows),
            _ => Precision::Inexact(usize::try_from(stored).unwrap_or(usize::MAX).saturating_add(inlined)),
        }
    }
}

/// Deals the files out, largest first, each to the partition that has the fewest rows so far.
fn balanced(table: &TableState, count: usize) -> Vec<Vec<usize>> {
    let mut largest_first: Vec<usize> = (0..table.files.len()).collect();
    largest_first.sort_by_key(|index| Reverse(table.files[*index].record_count));
    let mut partitions = vec![(0u64, Vec::new()); count];
    for index in largest_first {
        if let Some((rows, files)) = partitions.iter_mut().min_by_key(|(rows, _)| *rows) {
            *rows = rows.saturating_add(table.files[index].record_count);
            files.push(index);
        }
    }
    partitions.iter_mut().for_each(|(_, files)| files.sort_unstable());
    partitions.into_iter().map(|(_, files)| files).collect()
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (table, schema) = (&self.table, self.schema());
        let columns: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "LakeScanExec: table={}, columns=[{}]", table.name, columns.join(", "))?;
        write!(f, ", files_skipped={}, files_scanned={}", table.files_skipped, table.files.len())?;
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "LakeScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let files =
            self.partitions.get(partition).ok_or_else(|| internal_datafusion_err!("no partition {partition}"))?;
        let with_inlined = partition == 0;
        let batches = if self.with_positions {
            positions::stream(&self.engine, &self.table, files.clone(), with_inlined, self.schema())
        } else {
            let mut part = TableState::clone(&self.table);
            part.files = files.iter().map(|index| Arc::clone(&self.table.files[*index])).collect();
            part.inlined.retain(|_| with_inlined);
            self.engine.reader(&Arc::new(part)).scan()
        };
        let batches = Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(external)));
        Ok(Box::pin(LimitStream::new(batches, 0, self.limit, BaselineMetrics::new(&self.metrics, partition))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let unknown = Statistics::new_unknown(&self.schema());
        let is_whole = args.partition().is_none() || self.partitions.len() == 1;
        Ok(Arc::new(if is_whole { unknown.with_num_rows(self.row_count()) } else { unknown }))
    }
}
