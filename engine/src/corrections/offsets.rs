//! Keeps the sort under an `OFFSET` that has no `LIMIT`.
//!
//! DataFusion drops a sort whose order no operator requires, and its limit requires none. So any rows get skipped.
//! It also moves a sort from above such a limit to below it.

use std::sync::Arc;

use arcweld_ir::with_stack;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::Distribution;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirementExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::OpaqueExec;
use super::rewrite::is_off;
use crate::plan::StockNode;

/// It follows the rule that marks the order of the result, whose twin later removes all such marks.
#[derive(Debug)]
pub struct KeepSortedOffsets;

impl PhysicalOptimizerRule for KeepSortedOffsets {
    fn optimize(&self, plan: StockNode, config: &ConfigOptions) -> Result<StockNode> {
        if is_off(config) || !plan.exists(|node| Ok(offset(node).is_some()))? {
            return Ok(plan);
        }
        kept(plan, Above::NoSort)
    }

    fn name(&self) -> &str {
        "arcweld_keep_sorted_offsets"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Whether any operator further up sorts, or will have a sort added for it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Above {
    NoSort,
    Sort,
}

fn offset(node: &StockNode) -> Option<&GlobalLimitExec> {
    node.downcast_ref::<GlobalLimitExec>().filter(|limit| limit.skip() > 0)
}

fn kept(node: StockNode, above: Above) -> Result<StockNode> {
    let sorts = node.is::<SortExec>() || node.required_input_ordering().iter().any(Option::is_some);
    let keep =
        |child: &StockNode| with_stack(|| kept(child.clone(), if sorts { Above::Sort } else { above }));
    let children = node.children().into_iter().map(keep).collect::<Result<_>>()?;
    let node = replace_children_if_necessary(node, children)?;
    match offset(&node).map(GlobalLimitExec::fetch) {
        None => Ok(node),
        Some(None) if above == Above::Sort => requiring(node).map(OpaqueExec::above),
        Some(_) => requiring(node),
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
