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
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, displayable, execute_stream,
};
use futures::{TryStreamExt, stream};
use lakecull_core::predicate::{BoundPredicate, Verdict};
use lakecull_core::{Error, Operation, Selection, TableState};
use lakecull_exec::ops::{Engine, PlannedChange, Replace, Report};
use lakecull_input::Input;

use crate::catalog::Lake;
use crate::error::{external, from_datafusion};
use crate::positions;
use crate::scan::plan_properties;
use crate::scope::Scope;

#[derive(Clone, Debug)]
pub(crate) enum Work {
    /// Deletes the rows that the snapshot's selection picks.
    Delete {
        condition: String,
        volatile: bool,
    },
    /// Deletes the rows that a query returns. It is no child, so that it is not optimised a second time.
    DeleteFound {
        condition: String,
        query: Arc<dyn ExecutionPlan>,
        scope: Arc<Scope>,
        engine: Engine,
    },
    Append,
    Overwrite(Arc<Scope>),
}

#[derive(Clone, Debug)]
pub(crate) struct ChangeExec {
    lake: Arc<Lake>,
    /// The snapshot of plan time, which the commit checks for conflicts.
    table: Arc<TableState>,
    work: Work,
    input: Option<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ChangeExec {
    pub(crate) fn new(
        lake: Arc<Lake>,
        table: Arc<TableState>,
        work: Work,
        input: Option<Arc<dyn ExecutionPlan>>,
    ) -> Self {
        let schema = Arc::new(Schema::new(vec![Field::new("count", DataType::UInt64, false)]));
        let properties = plan_properties(schema, 1, EmissionType::Final);
        Self { lake, table, work, input, properties, metrics: ExecutionPlanMetricsSet::new() }
    }

    async fn run(&self, context: Arc<TaskContext>) -> lakecull_core::Result<Report> {
        let (engine, options) = (&self.lake.engine, self.lake.options.clone());
        let planned = |table, condition: &str| PlannedChange {
            table,
            condition: condition.to_owned(),
            found: None,
            insert: None,
            reads_table: false,
            volatile: false,
        };
        self.lake.last().retries_itself = matches!(self.work, Work::Delete { .. });
        match &self.work {
            Work::Delete { condition, volatile } => {
                engine
                    .apply(
                        PlannedChange { volatile: *volatile, ..planned(Arc::clone(&self.table), condition) },
                        options,
                    )
                    .await
            }
            Work::DeleteFound { condition, query, scope, engine: reading } => {
                let places = execute_stream(Arc::clone(query), context).map_err(from_datafusion)?;
                let found = Some(options.cancel.unless_cancelled(positions::collect(&self.table, places)).await?);
                let whole = self.whole_table_if_read(scope).await?;
                let reads_table = whole.is_some();
                let table = whole.unwrap_or_else(|| Arc::clone(&self.table));
                let mut report =
                    engine.apply(PlannedChange { found, reads_table, ..planned(table, condition) }, options).await?;
                report.bytes_read = report.bytes_read.saturating_add(reading.usage().bytes_read);
                Ok(report)
            }
            Work::Append => engine.append(&self.table.name, self.rows(context)?, options).await,
            // Rows made from the table's own would undo whatever was committed since they were read.
            Work::Overwrite(scope) => match (self.whole_table_if_read(scope).await?, self.rows(context)?) {
                (Some(table), rows) => {
                    engine
                        .apply(
                            PlannedChange { insert: Some(rows), reads_table: true, ..planned(table, "true") },
                            options,
                        )
                        .await
                }
                (None, rows) => {
                    self.lake.last().retries_itself = true;
                    engine.overwrite(&self.table.name, rows, Replace::All, options).await
                }
            },
        }
    }

    /// Every file of the statement's snapshot, if the statement reads the table that it changes.
    async fn whole_table_if_read(&self, scope: &Scope) -> lakecull_core::Result<Option<Arc<TableState>>> {
        if !scope.has_read(&self.table).await {
            return Ok(None);
        }
        let everything = Selection { predicate: BoundPredicate::always(), ..Selection::nothing() };
        scope.load(&self.lake.engine, &self.table, everything).await.map(Some)
    }

    fn rows(&self, context: Arc<TaskContext>) -> lakecull_core::Result<Input> {
        let input = self.input.clone().ok_or_else(|| Error::invalid("the INSERT has lost its input"))?;
        let rows = execute_stream(input, context).map_err(from_datafusion)?;
        Ok(Input::stream(rows.schema(), rows.map_err(from_datafusion)))
    }

    /// Publishes the report as metrics, and returns the row that DataFusion expects of a statement.
    fn publish(&self, report: Report) -> Result<RecordBatch> {
        let counts = [
            ("rows_deleted", report.rows_deleted),
            ("rows_inserted", report.rows_inserted),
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
        let count = if report.operation == Operation::Delete { report.rows_deleted } else { report.rows_inserted };
        self.lake.last().report = Some(report);
        Ok(RecordBatch::try_new(self.schema(), vec![Arc::new(UInt64Array::from(vec![count]))])?)
    }

    /// How many files statistics rule out, settle whole, and leave to be read.
    fn fates(&self) -> (u64, u64, u64) {
        let (mut skipped, mut dropped, mut scanned) = (self.table.files_skipped, 0, 0);
        for file in &self.table.files {
            match self.table.selection.predicate.verdict(&file.facts) {
                Verdict::Skip => skipped += 1,
                Verdict::All if matches!(self.work, Work::Delete { .. }) => dropped += 1,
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
        write!(f, "table={}", self.table.name)?;
        if matches!(self.work, Work::Delete { .. } | Work::DeleteFound { .. }) {
            let (skipped, dropped, scanned) = self.fates();
            write!(
                f,
                "{separator}files_skipped={skipped}{separator}files_dropped={dropped}{separator}files_scanned={scanned}"
            )?;
        }
        if let (Work::DeleteFound { query, .. }, false) = (&self.work, format == DisplayFormatType::TreeRender) {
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
        match self.work {
            Work::Delete { .. } | Work::DeleteFound { .. } => "LakeDeleteExec",
            Work::Append => "LakeAppendExec",
            Work::Overwrite(_) => "LakeOverwriteExec",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.input.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        self.input.iter().map(|_| false).collect()
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        // Rows that a statement sorts make files whose statistics prune well, so the sort must not be optimised away.
        self.input.iter().map(|input| input.properties().output_ordering().cloned().map(Into::into)).collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.pop(), ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        if partition != 0 {
            return internal_err!("{} has one partition", self.name());
        }
        let plan = self.clone();
        let count = async move { plan.publish(plan.run(context).await.map_err(external)?) };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(count))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
