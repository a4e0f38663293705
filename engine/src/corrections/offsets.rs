//! Keeps the sort under an `OFFSET` that has no `LIMIT`.
//!
//! DataFusion drops a sort whose order no operator requires, and its limit requires none. So any rows get skipped.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::Distribution;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirementExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::rewrite::is_off;
use crate::plan::StockNode;

/// It follows the rule that marks the order of the result, whose twin later removes all such marks.
#[derive(Debug)]
pub struct KeepSortedOffsets;

impl PhysicalOptimizerRule for KeepSortedOffsets {
    fn optimize(&self, plan: StockNode, config: &ConfigOptions) -> Result<StockNode> {
        let skips =
            |node: &StockNode| node.downcast_ref::<GlobalLimitExec>().is_some_and(|limit| limit.skip() > 0);
        if is_off(config) || !plan.exists(|node| Ok(skips(node)))? {
            return Ok(plan);
        }
        let keep =
            |node| Ok(if skips(&node) { Transformed::yes(requiring(node)?) } else { Transformed::no(node) });
        plan.transform_up(keep).data()
    }

    fn name(&self) -> &str {
        "arcweld_keep_sorted_offsets"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// An operator, with a mark on the sort that feeds it, if one does.
fn requiring(parent: StockNode) -> Result<StockNode> {
    let input = parent.children()[0].clone();
    let input = match input.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_none()) {
        Some(sort) => {
            let order = Some(sort.expr().clone().into());
            Arc::new(OutputRequirementExec::new(input, order, Distribution::SinglePartition, None))
        }
        None if input.is::<ProjectionExec>() => requiring(input)?,
        None => input,
    };
    replace_children_if_necessary(parent, vec![input])
}
