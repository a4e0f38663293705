//! Orders a query's joins by cost before Ballista cuts it into stages, so that fewer rows are shuffled.

use std::sync::Arc;

use arcweld::OrderJoins;
use async_trait::async_trait;
use ballista_core::extension::SessionConfigExt;
use ballista_core::utils::default_session_builder;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

/// The rule by which Ballista leaves the method of each join open until it has measured the inputs.
const ADAPTIVE_JOINS: &str = "DelayJoinSelectionRule";

/// A scheduler's session. Its plans have only stock operators, so any executor can run them.
pub fn session(config: SessionConfig) -> Result<SessionState> {
    let stock = SessionStateBuilder::from(default_session_builder(config)?);
    Ok(stock.with_query_planner(Arc::new(OrderingPlanner)).build())
}

/// Ballista replaces a session's optimizer rules with its own, but keeps its planner.
#[derive(Debug)]
struct OrderingPlanner;

#[async_trait]
impl QueryPlanner for OrderingPlanner {
    async fn create_physical_plan(
        &self,
        logical: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let planner = DefaultPhysicalPlanner::default();
        match session.as_any().downcast_ref().and_then(with_join_order) {
            Some(ordering) => planner.create_physical_plan(logical, &ordering).await,
            None => planner.create_physical_plan(logical, session).await,
        }
    }
}

/// Our rule plans for one machine, so it serves only where Ballista will choose anew how each join runs.
fn with_join_order(state: &SessionState) -> Option<SessionState> {
    let mut rules = state.physical_optimizers().to_vec();
    let adaptive = rules.iter().position(|rule| rule.name() == ADAPTIVE_JOINS)?;
    rules.insert(adaptive, Arc::new(OrderJoins::default()));
    state.config().ballista_config().adaptive_join_enabled().then(|| {
        let mut ordering =
            SessionStateBuilder::from(state.clone()).with_physical_optimizer_rules(rules).build();
        ordering.config_mut().options_mut().optimizer.prefer_hash_join = true;
        ordering
    })
}
