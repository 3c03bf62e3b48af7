//! A condition with a subquery runs as an ordinary query, over rows that say where they are.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, InlinedRowKey, Matches, Positions, TableState};
use lakecull_exec::ops::{Engine, FoundRows};
use lakecull_exec::read::Rows;

use crate::error::from_datafusion;
use crate::scan::ScanExec;

/// An index into the snapshot's files. Past their end, it counts on through the batches of inlined rows.
pub(crate) const SOURCE: &str = "__lakecull_source";
/// The row's position in that file or batch.
pub(crate) const POSITION: &str = "__lakecull_position";

pub(crate) fn extend(schema: &Schema) -> SchemaRef {
    let added = [SOURCE, POSITION].map(|name| Arc::new(Field::new(name, DataType::UInt64, false)));
    Arc::new(Schema::new(schema.fields().iter().cloned().chain(added).collect::<Vec<_>>()))
}

/// The rows that a loaded snapshot selects, each followed by its source and position.
#[derive(Debug)]
pub(crate) struct PositionedRows {
    pub(crate) engine: Engine,
    pub(crate) table: Arc<TableState>,
    pub(crate) schema: SchemaRef,
}

#[async_trait]
impl TableProvider for PositionedRows {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let partitions = session.config().target_partitions();
        let scan = Arc::new(ScanExec::new(&self.engine, Arc::clone(&self.table), partitions, true)?);
        let Some(projection) = projection else { return Ok(scan) };
        let columns = projection.iter().map(|index| {
            let name = self.schema.field(*index).name();
            ProjectionExpr::new(Arc::new(Column::new(name, *index)), name)
        });
        Ok(Arc::new(ProjectionExec::try_new(columns, scan)?))
    }
}

pub(crate) fn stream(
    engine: &Engine,
    table: &Arc<TableState>,
    files: Vec<usize>,
    with_inlined: bool,
    schema: SchemaRef,
) -> BoxStream<'static, lakecull_core::Result<RecordBatch>> {
    let inlined = table.inlined.iter().filter(|_| with_inlined).zip(table.files.len()..);
    let inlined: Vec<_> = inlined.map(|(rows, source)| located(&rows.batch, &schema, source, 0..)).collect();
    let (reader, table) = (engine.reader(table), Arc::clone(table));
    let per_file = stream::iter(files).then(move |source| {
        let (reader, table, schema) = (reader.clone(), Arc::clone(&table), Arc::clone(&schema));
        async move {
            let file = &table.files[source];
            let live = reader.live(file, &table.selection.predicate).await?;
            let batches = reader.read(Arc::clone(file), Rows::At(live.clone()), &table.selection.output, false);
            let mut positions = live.into_iter();
            Ok::<_, Error>(batches.map(move |rows| located(&rows?.batch, &schema, source, &mut positions)))
        }
    });
    per_file.try_flatten().chain(stream::iter(inlined)).boxed()
}

fn located(
    batch: &RecordBatch,
    schema: &SchemaRef,
    source: usize,
    positions: impl Iterator<Item = u64>,
) -> lakecull_core::Result<RecordBatch> {
    let rows = batch.num_rows();
    let addresses: [ArrayRef; 2] = [
        Arc::new(UInt64Array::from_value(source as u64, rows)),
        Arc::new(UInt64Array::from(positions.take(rows).collect::<Vec<_>>())),
    ];
    let columns =
        schema.fields().iter().rev().skip(addresses.len()).rev().filter_map(|field| batch.column_by_name(field.name()));
    Ok(RecordBatch::try_new(Arc::clone(schema), columns.cloned().chain(addresses).collect())?)
}

/// Gathers the sources and positions that a query returns.
pub(crate) async fn collect(
    table: &TableState,
    mut addresses: SendableRecordBatchStream,
) -> lakecull_core::Result<FoundRows> {
    let unknown = || Error::invalid("the query returned a row that the table does not have");
    let mut found = vec![Positions::new(); table.files.len() + table.inlined.len()];
    while let Some(batch) = addresses.try_next().await.map_err(from_datafusion)? {
        let column = |index: usize| batch.columns().get(index)?.as_primitive_opt::<UInt64Type>();
        let (sources, positions) = column(0).zip(column(1)).ok_or_else(unknown)?;
        for (source, position) in sources.values().iter().zip(positions.values()) {
            usize::try_from(*source)
                .ok()
                .and_then(|source| found.get_mut(source))
                .ok_or_else(unknown)?
                .insert(*position);
        }
    }
    let in_catalog = found.split_off(table.files.len());
    let keys = table.inlined.iter().zip(&in_catalog).flat_map(|(rows, positions)| {
        rows.keys.iter().zip(0..).filter(|(_, position)| positions.contains(*position)).map(|(key, _)| key.clone())
    });
    let inlined: Vec<InlinedRowKey> = keys.collect();
    let files =
        table.files.iter().zip(found).map(|(file, positions)| (file.id.clone(), Arc::new(Matches::Some(positions))));
    Ok(FoundRows { files: files.collect(), inlined, scanned: true })
}
