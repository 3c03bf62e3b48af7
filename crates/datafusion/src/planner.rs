use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::optimizer::{AnalyzerRule, Optimizer};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::change::ChangeExec;
use crate::condition::confirm_null_aware;
use crate::fold::without_simplifier;
use crate::intercept::{CheckPrepared, DeleteNode, InterceptChanges, lake_change};
use crate::scope::Scope;
use crate::{calendar, delete};

/// Teaches a context to plan DELETE and TRUNCATE on lake tables, and to check INSERT. Doing so again changes nothing.
///
/// The context's own query planner goes on planning everything else, the subqueries of a DELETE included. The
/// functions `year`, `month` and `day` are added if it has none of those names. Statements that were
/// prepared before are forgotten.
pub fn install(context: &SessionContext) {
    let shared = context.state_ref();
    let mut state = shared.write();
    if state.analyzer().rules.iter().any(|rule| rule.name() == InterceptChanges.name()) {
        return;
    }
    let builder = SessionStateBuilder::new_from_existing(state.clone()).with_session_id(state.session_id().to_owned());
    let inner = Some(Arc::clone(state.query_planner()));
    let mut rules = state.optimizer().rules.clone();
    rules.insert(0, Arc::new(CheckPrepared));
    let mut extended = builder.with_optimizer_rules(rules).with_query_planner(Arc::new(LakePlanner { inner })).build();
    // Building registers the functions again in any order, so a built-in's alias can displace the user's own.
    displaced(state.scalar_functions(), extended.scalar_functions()).for_each(|own| drop(extended.register_udf(own)));
    displaced(state.aggregate_functions(), extended.aggregate_functions())
        .for_each(|own| drop(extended.register_udaf(own)));
    displaced(state.window_functions(), extended.window_functions()).for_each(|own| drop(extended.register_udwf(own)));
    *state = with_lake_rules(extended);
}

/// A session with DataFusion's functions and ours, whose queries go by the same rules as its DELETEs.
pub(crate) fn session(config: SessionConfig) -> SessionState {
    let builder = SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_optimizer_rules(without_simplifier(&Optimizer::new()).rules)
        .with_query_planner(Arc::new(LakePlanner { inner: None }));
    let mut state = with_lake_rules(builder.build());
    state.mark_start_execution();
    state
}

fn with_lake_rules(mut state: SessionState) -> SessionState {
    state.add_analyzer_rule(Arc::new(InterceptChanges));
    for function in calendar::functions() {
        if !state.scalar_functions().contains_key(function.name()) {
            drop(state.register_udf(function));
        }
    }
    state
}

fn displaced<T>(before: &HashMap<String, Arc<T>>, after: &HashMap<String, Arc<T>>) -> std::vec::IntoIter<Arc<T>> {
    let lost = before.iter().filter(|(name, old)| after.get(*name).is_none_or(|new| !Arc::ptr_eq(old, new)));
    lost.map(|(_, old)| Arc::clone(old)).collect::<Vec<_>>().into_iter()
}

#[derive(Debug)]
struct LakePlanner {
    /// The user's own.
    inner: Option<Arc<dyn QueryPlanner + Send + Sync>>,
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

        if plan.exists(|step| Ok(lake_change(step).is_some()))? {
            confirm_null_aware(plan)?;
        }
        let is_delete = |plan: &LogicalPlan| matches!(plan, LogicalPlan::Extension(extension) if extension.node.as_any().is::<DeleteNode>());
        match &self.inner {
            Some(inner) if !plan.exists(|plan| Ok(is_delete(plan)))? => inner.create_physical_plan(plan, session).await,
            _ => {
                let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(DeletePlanner)]);
                planner.create_physical_plan(plan, session).await
            }
        }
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
            Some(node) => Ok(Some(Arc::new(ChangeExec::new(delete::plan(node, session).await?)))),
            None => Ok(None),
        }
    }
}
