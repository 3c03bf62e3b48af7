//! From a DELETE's condition to its physical plan. This loads a snapshot, and changes nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::ExecutionPlan;
use lakecull_core::FieldId;
use lakecull_core::predicate::BoundPredicate;

use crate::apply::{ChangeKind, PlannedChange};
use crate::checked::checked_condition;
use crate::condition::{DataFusionTest, Translator, confirm_null_aware, sound, subquery_of};
use crate::error::{external, refusal};
use crate::fold::{folded, without_simplifier};
use crate::history::recorded;
use crate::intercept::DeleteNode;
use crate::positions::{self, POSITION, PositionedRows, SOURCE};
use crate::scope::Scope;

pub(crate) async fn plan(node: &DeleteNode, session: &dyn Session) -> Result<PlannedChange> {
    let table = &node.table;
    let (state, scope) = (session.as_any().downcast_ref::<SessionState>().zip(Scope::of(session)))
        .ok_or_else(|| refusal("a DELETE must be planned with a SessionState"))?;
    let columns = columns_of(node, &node.condition)?;
    table.described.schema.confirm_readable(&columns).map_err(external)?;
    let arrow = table.described.schema.to_arrow(&columns).map_err(external)?;

    let schema = Arc::new(DFSchema::try_from_qualified_schema(node.qualifier.clone(), &table.schema())?);
    let condition = checked_condition(sound(node.condition.clone(), &schema)?, Arc::clone(&schema))?;
    let condition = folded(condition, schema, state)?;
    let translation = Translator::new(&table.described, Some(session)).translate(&condition);
    let text = recorded(&node.condition, &translation, &table.described.schema)?;
    let lake = Arc::clone(&table.lake);

    if node.condition.exists(|expr| Ok(subquery_of(expr).is_some()))? {
        let selected = table.load(&scope, translation.may, columns).await?;
        let engine = table.lake.engine.metered();
        let rows =
            PositionedRows { engine: engine.clone(), table: Arc::clone(&selected), schema: positions::extend(&arrow) };
        let address = [SOURCE, POSITION].map(|name| Expr::Column(Column::new(Some(node.qualifier.clone()), name)));
        let query = LogicalPlanBuilder::scan(node.qualifier.clone(), provider_as_source(Arc::new(rows)), None)?
            .filter(condition)?
            .project(address)?
            .build()?;
        let query = plan_query(query, state).await?;
        let kind = ChangeKind::DeleteFound { condition: text, query, reader: engine };
        return Ok(PlannedChange { lake, table: selected, scope, kind });
    }

    let volatile = condition.is_volatile();
    let predicate = if translation.is_exact() {
        translation.must
    } else {
        let schema = DFSchema::try_from_qualified_schema(node.qualifier.clone(), &arrow)?;
        let test = DataFusionTest::new(
            &table.described.schema,
            columns,
            arrow,
            session.create_physical_expr(condition, &schema)?,
        );
        translation.completed_by(BoundPredicate::opaque(Arc::new(test.map_err(external)?)))
    };
    let selected = table.load(&scope, predicate, Vec::new()).await?;
    Ok(PlannedChange { lake, table: selected, scope, kind: ChangeKind::Delete { condition: text, volatile } })
}

/// The table's columns that a condition reads, those that its subqueries refer back to included.
fn columns_of(node: &DeleteNode, condition: &Expr) -> Result<Vec<FieldId>> {
    let schema = node.table.schema();
    let mut indexes = BTreeSet::new();
    let mut note = |expr: &Expr| {
        if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = expr {
            indexes.extend(schema.index_of(&column.name).ok());
        }
    };
    condition.apply(|expr| {
        note(expr);
        subquery_of(expr).into_iter().flat_map(|subquery| &subquery.outer_ref_columns).for_each(&mut note);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(node.table.column_ids(indexes))
}

/// As the session would plan it, but for the simplifier.
async fn plan_query(query: LogicalPlan, state: &SessionState) -> Result<Arc<dyn ExecutionPlan>> {
    let analyzed = state.analyzer().execute_and_check(query, state.config_options(), |_, _| {})?;
    let optimised = without_simplifier(state.optimizer()).optimize(analyzed, state, |_, _| {})?;
    confirm_null_aware(&optimised)?;
    state.query_planner().create_physical_plan(&optimised, state).await
}
