//! Whether anything above an operator relies on which partition each row is in.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_expr::{Partitioning, PhysicalExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;

use super::aggregate::is_ordered;
use super::ordered::GroupLimitExec;
use crate::corrections::OpaqueExec;
use crate::plan::StockNode;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Routing {
    /// Any row may be in any partition, so long as the plan does not claim otherwise.
    Free,
    /// Rows must be where DataFusion's hash puts them.
    Relied,
}

impl Routing {
    /// What `plan` needs of its children, when this is needed of it. Not every operator declares what it relies
    /// on, so only those known not to are trusted.
    pub fn below(self, plan: &StockNode) -> Routing {
        if plan.is::<RepartitionExec>()
            || plan.is::<CoalescePartitionsExec>()
            || plan.is::<SortPreservingMergeExec>()
            || plan.is::<UnionExec>()
            || plan.is::<OpaqueExec>()
        {
            return Routing::Free;
        }
        let passes_on = plan.is::<ProjectionExec>()
            || plan.is::<FilterExec>()
            || plan.is::<SortExec>()
            || plan.is::<GroupLimitExec>()
            || plan.is::<LocalLimitExec>()
            || plan.is::<CooperativeExec>()
            || plan.is::<ScalarSubqueryExec>()
            || plan
                .downcast_ref::<AggregateExec>()
                .is_some_and(|node| *node.mode() == AggregateMode::Partial)
            || plan
                .downcast_ref::<HashJoinExec>()
                .is_some_and(|join| *join.partition_mode() == PartitionMode::CollectLeft);
        if passes_on { self } else { Routing::Relied }
    }

    /// As [`below`](Self::below), for an operator that is compiled. A join then has one table for all partitions.
    pub fn below_fused(self, plan: &StockNode) -> Routing {
        match plan.downcast_ref::<AggregateExec>() {
            Some(aggregate) if groups_joined_rows(aggregate) => Routing::Free,
            _ if plan.is::<HashJoinExec>() || plan.is::<CrossJoinExec>() => self,
            _ => self.below(plan),
        }
    }
}

/// Whether rows are parted by a column that is gone, which nothing can then rely on.
pub fn is_by_lost_column(partitioning: &Partitioning) -> bool {
    let is_lost =
        |key: &Arc<dyn PhysicalExpr>| key.exists(|part| Ok(part.is::<UnKnownColumn>())).unwrap_or(true);
    matches!(partitioning, Partitioning::Hash(keys, _) if keys.iter().any(is_lost))
}

/// Whether an aggregate was planned to find its groups already parted by the exchange of a join, which goes.
pub fn groups_joined_rows(aggregate: &AggregateExec) -> bool {
    *aggregate.mode() == AggregateMode::SinglePartitioned
        && !is_ordered(aggregate)
        && aggregate.input().exists(|node| Ok(node.is::<HashJoinExec>())).unwrap_or(false)
}
