use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use datafusion::prelude::SessionContext;

use crate::intercept::{DeleteNode, InterceptDelete};
use crate::scope::Scope;
use crate::{delete, functions};

/// Teaches a context to plan DELETE and TRUNCATE on lake tables. Doing so again changes nothing.
///
/// The context's own query planner goes on planning everything else, the subqueries of a DELETE included. The
/// functions `year`, `month` and `day` are added if it has none of those names.
pub fn install(context: &SessionContext) {
    let shared = context.state_ref();
    let mut state = shared.write();
    if state.analyzer().rules.iter().any(|rule| rule.name() == InterceptDelete.name()) {
        return;
    }
    let mut builder =
        SessionStateBuilder::new_from_existing(state.clone()).with_session_id(state.session_id().to_owned());
    let missing = functions::all().filter(|function| !state.scalar_functions().contains_key(function.name()));
    builder.scalar_functions().get_or_insert_default().extend(missing);
    let planner = LakePlanner { inner: Arc::clone(state.query_planner()) };
    *state = builder.with_analyzer_rule(Arc::new(InterceptDelete)).with_query_planner(Arc::new(planner)).build();
}

#[derive(Debug)]
struct LakePlanner {
    inner: Arc<dyn QueryPlanner + Send + Sync>,
}

#[async_trait]
impl QueryPlanner for LakePlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        // A DELETE plans its subqueries through here too, and they belong to its scope.
        let unscoped = session.as_any().downcast_ref::<SessionState>().filter(|_| Scope::of(session).is_none());
        let scoped = unscoped.cloned().map(|mut state| {
            state.config_mut().set_extension(Arc::new(Scope::default()));
            state
        });
        let session = scoped.as_ref().map_or(session, |state| state as &dyn Session);

        let is_delete = |plan: &LogicalPlan| matches!(plan, LogicalPlan::Extension(extension) if extension.node.as_any().is::<DeleteNode>());
        if plan.exists(|plan| Ok(is_delete(plan)))? {
            let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(DeletePlanner)]);
            return planner.create_physical_plan(plan, session).await;
        }
        self.inner.create_physical_plan(plan, session).await
    }
}

struct DeletePlanner;

#[async_trait]
impl ExtensionPlanner for DeletePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        _: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        match node.as_any().downcast_ref::<DeleteNode>() {
            Some(node) => Ok(Some(Arc::new(delete::plan(node, session).await?))),
            None => Ok(None),
        }
    }
}
