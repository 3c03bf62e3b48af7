use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    ColumnarValue, Expr, TableProviderFilterPushDown, TableType, Volatility, create_udf, lit,
};
use datafusion::physical_plan::ExecutionPlan;
use lakecull_core::predicate::BoundPredicate;
use lakecull_core::{ColumnDefault, Field, FieldId, Selection, TableState, Zone, value};

use crate::apply::{ChangeKind, PlannedChange};
use crate::catalog::SharedLake;
use crate::change::ChangeExec;
use crate::condition::Translator;
use crate::error::{external, refusal};
use crate::scan::ScanExec;
use crate::scope::Scope;

/// A table with the columns that it had when the statement named it.
#[derive(Debug)]
pub(crate) struct LakeTable {
    pub(crate) lake: Arc<SharedLake>,
    pub(crate) described: Arc<TableState>,
    schema: SchemaRef,
    defaults: HashMap<String, Expr>,
}

impl LakeTable {
    pub(crate) fn new(lake: Arc<SharedLake>, described: Arc<TableState>) -> Self {
        // A column that cannot be read keeps its place, and is refused when a statement needs it.
        let to_arrow = |field: &Field| match field.to_arrow() {
            Ok(readable) if !field.ty.has_opaque() => readable,
            _ => ArrowField::new(&field.name, DataType::Null, true),
        };
        let fields = &described.schema.fields;
        let arrow: Vec<ArrowField> = fields.iter().map(to_arrow).collect();
        let defaults =
            fields.iter().zip(&arrow).filter_map(|(field, arrow)| Some((field.name.clone(), default(field, arrow)?)));
        Self { defaults: defaults.collect(), schema: Arc::new(ArrowSchema::new(arrow)), lake, described }
    }

    /// The ids of the columns at these indexes.
    pub(crate) fn column_ids(&self, indexes: impl IntoIterator<Item = usize>) -> Vec<FieldId> {
        indexes.into_iter().filter_map(|index| self.described.schema.fields.get(index)).map(|field| field.id).collect()
    }

    pub(crate) async fn load(
        &self,
        scope: &Scope,
        predicate: BoundPredicate,
        output: Vec<FieldId>,
    ) -> Result<Arc<TableState>> {
        self.described.schema.confirm_readable(&[predicate.columns(), &output[..]].concat()).map_err(external)?;
        let selection = Selection { predicate, output, zone: Zone::UTC };
        scope.load(&self.lake.engine, &self.described, selection).await.map_err(external)
    }
}

/// DataFusion would otherwise fill a column that an INSERT leaves out with NULL.
fn default(field: &Field, arrow: &ArrowField) -> Option<Expr> {
    let literal = match &field.write_default {
        ColumnDefault::Value(value) if value.is_null() => return None,
        ColumnDefault::Value(value) => value::repeat(value, &field.ty, 1).ok(),
        ColumnDefault::WallClock(_) | ColumnDefault::Expression(_) => None,
    };
    let literal = literal.and_then(|array| ScalarValue::try_from_array(&array, 0).ok());
    Some(literal.map_or_else(
        || {
            let message =
                format!("the default of column \"{}\" cannot be evaluated here; give the column a value", field.name);
            let refuse = Arc::new(move |_: &[ColumnarValue]| Err(refusal(message.clone())));
            create_udf("unknown_default", Vec::new(), arrow.data_type().clone(), Volatility::Volatile, refuse)
                .call(Vec::new())
        },
        lit,
    ))
}

const NOT_INSTALLED: &str = "this statement needs lakecull's query planner; register the lake with `Lake::register`";

#[async_trait]
impl TableProvider for LakeTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let translator = Translator::new(&self.described, None);
        let support = |filter: &&Expr| match translator.translate(filter).is_exact() {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let translator = Translator::new(&self.described, Some(session));
        let predicate = BoundPredicate::all(filters.iter().map(|filter| translator.translate(filter).may));
        let output =
            projection.map_or_else(|| self.described.schema.column_ids(), |columns| self.column_ids(columns.clone()));
        let scope = Scope::of(session).unwrap_or_default();
        let table = self.load(&scope, predicate, output).await?;
        scope.note_read(&table).await;
        let scan = ScanExec::new(&self.lake.engine, table, session.config().target_partitions(), false)?;
        Ok(Arc::new(scan.with_limit(limit)))
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // Without the planner, nothing has checked the query's arithmetic and casts.
        let scope = Scope::of(session).ok_or_else(|| refusal(NOT_INSTALLED))?;
        self.described.schema.confirm_readable(&self.described.schema.column_ids()).map_err(external)?;
        let kind = match operation {
            InsertOp::Append => ChangeKind::Append { rows: input },
            InsertOp::Overwrite => ChangeKind::Overwrite { rows: input },
            InsertOp::Replace => {
                return Err(refusal("REPLACE INTO is not supported; overwrite the rows by their keys"));
            }
        };
        let (lake, table) = (Arc::clone(&self.lake), Arc::clone(&self.described));
        Ok(Arc::new(ChangeExec::new(PlannedChange { lake, table, scope, kind })))
    }

    /// The filters that arrive here are only those that survived optimisation, so they are never acted on.
    async fn delete_from(&self, _: &dyn Session, _: Vec<Expr>) -> Result<Arc<dyn ExecutionPlan>> {
        Err(refusal(NOT_INSTALLED))
    }

    async fn truncate(&self, _: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        Err(refusal(NOT_INSTALLED))
    }
}
