//! Keeps the planner from trusting, above grouping sets, what it knew of their keys below.
//!
//! DataFusion carries a key's order, its constant value, its equals and its partitioning through an aggregate. With
//! several sets none of those holds: the sets come mixed, and each has NULL for the keys that it leaves out.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};

use super::OpaqueExec;
use super::rewrite::is_off;
use crate::plan::StockNode;

/// Puts an [`OpaqueExec`] above each partial aggregate of several sets. It must be the first physical rule.
#[derive(Debug)]
pub struct MixSets;

impl PhysicalOptimizerRule for MixSets {
    fn optimize(&self, plan: StockNode, config: &ConfigOptions) -> Result<StockNode> {
        let has_sets = |node: &StockNode| {
            node.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
                *aggregate.mode() == AggregateMode::Partial && aggregate.group_expr().groups().len() > 1
            })
        };
        if is_off(config) || !plan.exists(|node| Ok(has_sets(node)))? {
            return Ok(plan);
        }
        let mix = |node: StockNode| {
            Ok(if has_sets(&node) {
                Transformed::yes(OpaqueExec::above(node))
            } else {
                Transformed::no(node)
            })
        };
        plan.transform_up(mix).data()
    }

    fn name(&self) -> &str {
        "arcweld_mix_sets"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
