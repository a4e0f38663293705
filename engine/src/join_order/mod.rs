//! Chooses the order of joins and the side that each one builds. Estimates decide only how long a query takes.
//!
//! It works on the first physical plan, where every kind of table has its statistics. [`walk`] goes over the plan and
//! makes an [`estimate`] of each operator. It takes each tree of joins apart into a [`region`], whose [`graph`] says
//! how many rows any subset yields. [`search`] finds the cheapest tree, and [`assemble`] makes operators of it.
//! [`offers`] bring the keys of a filtered table into aggregated subqueries. Where a table has a unique key, an aggregate
//! may first become a [`group_join`], or drop its [`dependents`].

mod assemble;
mod cost;
mod dependents;
mod estimate;
mod graph;
mod group_join;
mod grouped;
mod offers;
mod region;
mod search;
mod selectivity;
mod walk;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::{PhysicalOptimizerContext, PhysicalOptimizerRule};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::HashJoinExec;

pub use self::selectivity::share_in_sample;
use self::walk::Walk;
use crate::Settings;
use crate::plan::StockNode;

/// The physical optimizer rule that stands in for DataFusion's [`JoinSelection`], and leaves to it the plans that
/// it does not order.
#[derive(Debug, Default)]
pub struct OrderJoins(JoinSelection);

impl PhysicalOptimizerRule for OrderJoins {
    fn optimize(&self, plan: StockNode, config: &ConfigOptions) -> Result<StockNode> {
        ordered(&plan, config)?.map_or_else(|| self.0.optimize(plan, config), Ok)
    }

    fn optimize_with_context(
        &self,
        plan: StockNode,
        context: &dyn PhysicalOptimizerContext,
    ) -> Result<StockNode> {
        ordered(&plan, context.config_options())?
            .map_or_else(|| self.0.optimize_with_context(plan, context), Ok)
    }

    fn name(&self) -> &str {
        "arcweld_join_order"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn ordered(plan: &StockNode, config: &ConfigOptions) -> Result<Option<StockNode>> {
    let settings = Settings::of(config);
    let is_wanted =
        settings.reorder_joins && config.optimizer.join_reordering && settings.backend.compiles()?;
    if !is_wanted
        || !plan.exists(|node| Ok(node.is::<HashJoinExec>()))?
        || plan.exists(|node| Ok(node.boundedness().is_unbounded()))?
    {
        return Ok(None);
    }
    let walk = Walk::default();
    if walk.largest_table(plan)?.is_none_or(|rows| rows < settings.reorder_threshold) {
        return Ok(None);
    }
    // Where tables disagree on a key of their metadata, the order of the joins decides which value the result has.
    Ok(Some(walk.order(plan, &[])?.node).filter(|ordered| ordered.schema() == plan.schema()))
}
