//! Keeps the planner from trusting, above grouping sets, what it knew of their keys below.
//!
//! DataFusion carries a key's order, its constant value, its equals and its partitioning through an aggregate. With
//! several sets none of those holds: the sets come mixed, and each has NULL for the keys that it leaves out.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, StatisticsArgs,
};

use super::rewrite::is_off;
use crate::plan::StockNode;

/// Puts a [`MixedSetsExec`] above each partial aggregate of several sets. It must be the first physical rule.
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
            Ok(match node.downcast_ref::<MixedSetsExec>() {
                // A plan may be optimized twice.
                Some(outer) if outer.partial.is::<MixedSetsExec>() => Transformed::yes(outer.partial.clone()),
                _ if has_sets(&node) => Transformed::yes(MixedSetsExec::above(node)),
                _ => Transformed::no(node),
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

/// Hands on the very streams of a partial aggregate, and promises nothing about their rows.
#[derive(Debug)]
pub struct MixedSetsExec {
    pub partial: StockNode,
    properties: Arc<PlanProperties>,
}

impl MixedSetsExec {
    fn above(partial: StockNode) -> StockNode {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(partial.schema()),
            Partitioning::UnknownPartitioning(partial.output_partitioning().partition_count()),
            partial.pipeline_behavior(),
            partial.boundedness(),
        );
        Arc::new(MixedSetsExec { partial, properties: Arc::new(properties) })
    }
}

impl DisplayAs for MixedSetsExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if format == DisplayFormatType::TreeRender { "" } else { self.name() })
    }
}

impl ExecutionPlan for MixedSetsExec {
    fn name(&self) -> &str {
        "MixedSetsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&StockNode> {
        vec![&self.partial]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<StockNode>) -> Result<StockNode> {
        let Ok([partial]) = <[_; 1]>::try_from(children) else { return internal_err!("expected one child") };
        Ok(MixedSetsExec::above(partial))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.partial.execute(partition, context)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    /// A key's bounds and count of nulls do not hold either.
    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::clone(&inputs[0]).to_inexact()))
    }
}
