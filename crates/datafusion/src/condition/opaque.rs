use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::physical_expr::PhysicalExpr;
use lakecull_core::predicate::{Columns, OpaqueTest};
use lakecull_core::{FieldId, Result, Schema, Type};

use crate::error::from_datafusion;

/// A whole condition, as DataFusion evaluates it.
#[derive(Debug)]
pub(crate) struct DataFusionTest {
    columns: Vec<FieldId>,
    types: Vec<Type>,
    schema: SchemaRef,
    condition: Arc<dyn PhysicalExpr>,
}

impl DataFusionTest {
    /// `condition` reads batches of `schema`, which holds these top-level `columns` of the table.
    pub(crate) fn new(
        table: &Schema,
        columns: Vec<FieldId>,
        schema: SchemaRef,
        condition: Arc<dyn PhysicalExpr>,
    ) -> Result<Self> {
        let types = columns.iter().map(|id| Ok(table.field(*id)?.ty.clone())).collect::<Result<_>>()?;
        Ok(Self { columns, types, schema, condition })
    }
}

impl OpaqueTest for DataFusionTest {
    fn columns(&self) -> &[FieldId] {
        &self.columns
    }

    fn evaluate(&self, columns: &Columns) -> Result<BooleanArray> {
        let arrays =
            self.columns.iter().zip(&self.types).map(|(id, ty)| columns.get_as(*id, ty)).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(columns.rows()));
        let batch = RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options)?;
        let result = self.condition.evaluate(&batch).and_then(|result| result.into_array(columns.rows()));
        Ok(cast(&result.map_err(from_datafusion)?, &DataType::Boolean)?.as_boolean().clone())
    }
}
