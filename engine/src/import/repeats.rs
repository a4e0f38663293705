//! Finds aggregates that a plan computes more than once, as it does for each use of a view or a `WITH` query.

use std::sync::Arc;

use arcweld_ir::with_stack;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::is_volatile;
use crate::corrections::OpaqueExec;
use crate::exec::{Replay, SharedExec};
use crate::parquet::ParquetScan;
use crate::plan::StockNode;
use crate::tables::MemoryScanExec;

/// Each aggregate is compared with this many others at most, so that planning stays linear.
const MOST_CANDIDATES: usize = 64;

/// The plan with a [`SharedExec`] above each copy of a repeated aggregate.
pub fn share_repeats(plan: StockNode) -> Result<StockNode> {
    let mut groups: Vec<Vec<StockNode>> = Vec::new();
    plan.apply(|node| {
        let is_whole =
            |aggregate: &AggregateExec| aggregate.mode().output_mode() == AggregateOutputMode::Final;
        if node.downcast_ref().is_some_and(is_whole) {
            if let Some(group) = groups.iter_mut().find(|group| give_same_rows(&group[0], node)) {
                group.push(node.clone());
                return Ok(TreeNodeRecursion::Jump);
            }
            groups.extend((groups.len() < MOST_CANDIDATES).then(|| vec![node.clone()]));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut copies: Vec<(StockNode, Arc<Replay>)> = Vec::new();
    for group in groups.into_iter().filter(|group| group.len() > 1) {
        let replay = Arc::new(Replay::new(group.len() * group[0].output_partitioning().partition_count()));
        copies.extend(group.into_iter().map(|node| (node, replay.clone())));
    }
    if copies.is_empty() {
        return Ok(plan);
    }
    let share = |node: StockNode| {
        Ok(match copies.iter().position(|(copy, _)| Arc::ptr_eq(copy, &node)) {
            Some(position) => {
                let (input, replay) = copies.swap_remove(position);
                Transformed::yes(Arc::new(SharedExec { input, replay }) as _)
            }
            None => Transformed::no(node),
        })
    };
    plan.transform_down(share).data()
}

/// Whether two plans are sure to give the same rows, in the same partitions and order.
fn give_same_rows(a: &StockNode, b: &StockNode) -> bool {
    let (left, right) = (a.children(), b.children());
    left.len() == right.len()
        && a.fetch() == b.fetch()
        && a.output_partitioning().partition_count() == b.output_partitioning().partition_count()
        && a.schema() == b.schema()
        && do_same_work(a, b)
        && !is_volatile(a)
        && left.into_iter().zip(right).all(|(a, b)| with_stack(|| give_same_rows(a, b)))
}

/// Only operators whose every setting is compared here count.
fn do_same_work(a: &StockNode, b: &StockNode) -> bool {
    fn both<T: ExecutionPlan>(a: &StockNode, b: &StockNode, are_same: impl Fn(&T, &T) -> bool) -> bool {
        a.downcast_ref().zip(b.downcast_ref()).is_some_and(|(a, b)| are_same(a, b))
    }
    let modifiers = |call: &Arc<AggregateFunctionExpr>| {
        (call.is_distinct(), call.ignore_nulls(), call.is_reversed(), call.order_bys().to_vec())
    };
    both(a, b, |a: &FilterExec, b| a.predicate() == b.predicate() && a.projection() == b.projection())
        || both(a, b, |a: &ProjectionExec, b| a.expr() == b.expr())
        || both(a, b, |a: &AggregateExec, b| {
            (a.mode(), a.group_expr(), a.aggr_expr(), a.filter_expr(), a.input_order_mode())
                == (b.mode(), b.group_expr(), b.aggr_expr(), b.filter_expr(), b.input_order_mode())
                && a.aggr_expr().iter().map(modifiers).eq(b.aggr_expr().iter().map(modifiers))
                && a.limit_options().or(b.limit_options()).is_none()
        })
        || both(a, b, |a: &HashJoinExec, b| {
            let filters =
                [a, b].map(|join| join.filter().map(|filter| (filter.expression(), filter.column_indices())));
            (a.on(), a.join_type(), a.partition_mode(), a.null_equality(), a.null_aware, &a.projection)
                == (b.on(), b.join_type(), b.partition_mode(), b.null_equality(), b.null_aware, &b.projection)
                && filters[0] == filters[1]
        })
        || both(a, b, |a: &RepartitionExec, b| {
            a.partitioning() == b.partitioning() && a.preserve_order() == b.preserve_order()
        })
        || both(a, b, |_: &CoalescePartitionsExec, _| true)
        || both(a, b, |_: &UnionExec, _| true)
        || both(a, b, |_: &OpaqueExec, _| true)
        || both(a, b, MemoryScanExec::reads_same_rows)
        || both(a, b, |a: &DataSourceExec, b| {
            let [a, b] = [a, b].map(|scan| scan.data_source().downcast_ref::<ParquetScan>());
            a.zip(b).is_some_and(|(a, b)| a.reads_same_rows(b))
        })
}
