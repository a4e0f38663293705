//! Imports an aggregate: a partial and a final one with the exchange between them, or one alone.

mod distinct;
mod functions;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::DataFusionError;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, InputOrderMode, Partitioning, StatisticsArgs, StatisticsContext,
};

pub use self::distinct::ExpandDistinct;
pub use self::functions::{Family, Grouping, evaluator};
use super::expr;
use super::pipeline::{Chain, Draft};
use super::routing::groups_joined_rows;
use crate::columns::scalar_of;
use crate::corrections::OpaqueExec;
use crate::expr::Unsupported;
use crate::operators::aggregate::{Aggregate, Finish, GroupingSets, Pace, Scope};
use crate::plan::{Lanes, Pipeline, PipelineSink, StockNode};

/// For the best few groups of more rows than this, DataFusion's heap is quicker than a table of all groups.
const MOST_RANKED_ROWS: usize = 1 << 20;

pub fn import(plan: &StockNode, root: &AggregateExec) -> Result<Draft, Unsupported> {
    let pair = partial_below(root).filter(|(.., partial)| !is_ordered(root) && check(partial).is_ok());
    if pair.is_none() {
        check(root)?;
    }
    let (first_node, first) = pair.map_or((plan, root), |(_, node, partial)| (node, partial));
    let schema = first.input().schema();
    let keys = first.group_expr().expr().iter().map(|(key, _)| expr::import(key, &schema));
    let keys = keys.collect::<Result<Vec<_>, _>>()?;
    let (accumulators, measures) = functions::import(first)?;

    let mut chain = Chain::below(first_node);
    chain.replaced.push(first_node.clone());
    // The stock operators that make a worker's partials, if its input is not that already, and that finish them.
    let (partial, finishing) = match (pair, root.mode()) {
        (Some((exchange, ..)), _) => {
            chain.replaced.extend([exchange.clone(), plan.clone()]);
            if !is_ordered(first) {
                chain.lanes = Lanes::Shared(first_node.output_partitioning().partition_count());
            }
            let scope = Scope::All(plan.output_partitioning().partition_count());
            (Some(unranked(first_node)), Some((scope, vec![exchange.clone(), unranked(plan)])))
        }
        (None, AggregateMode::Partial) => (Some(unranked(plan)), None),
        (None, AggregateMode::PartialReduce) => (None, None),
        (None, AggregateMode::Final | AggregateMode::FinalPartitioned) => {
            (None, Some((Scope::Worker, vec![unranked(plan)])))
        }
        (None, AggregateMode::SinglePartitioned) if groups_joined_rows(root) => {
            let partitions = plan.output_partitioning().partition_count();
            let (partial, rest) =
                in_three_steps(root, partitions).map_err(|error| Unsupported(error.strip_backtrace()))?;
            chain.lanes = Lanes::Shared(partitions);
            (Some(partial), Some((Scope::All(partitions), rest)))
        }
        (None, AggregateMode::Single | AggregateMode::SinglePartitioned) => {
            let (partial, last) = in_two_steps(root).map_err(|error| Unsupported(error.strip_backtrace()))?;
            (Some(partial), Some((Scope::Worker, vec![last])))
        }
    };
    let partial_schema: SchemaRef = partial.as_ref().map_or(schema, |partial| partial.schema());
    let sets = partial.as_ref().filter(|_| first.group_expr().has_grouping_set());
    let sets = sets.map(|partial| grouping_sets(first, partial)).transpose()?;
    let pace = match first.limit_options() {
        _ if is_ordered(root) => Pace::InOrder,
        Some(options) if first.is_unordered_unfiltered_group_by_distinct() => Pace::UpTo(options.limit()),
        _ => Pace::Whole,
    };
    chain.twin.extend(partial);
    let finish = finishing.map(|(scope, twin)| Finish {
        schema: plan.schema(),
        measures,
        scope,
        twin,
        keys_are_unread: false.into(),
    });
    let sink = Aggregate { keys, sets, pace, accumulators, partial_schema, finish };
    Ok(Draft { chain, sink: PipelineSink::Aggregate(Arc::new(sink)) })
}

/// Whether its groups must come out as its sorted input goes by. A key that is only constant asks for nothing.
pub fn is_ordered(node: &AggregateExec) -> bool {
    let properties = node.properties();
    *node.input_order_mode() != InputOrderMode::Linear
        && (properties.output_ordering().is_some() || properties.boundedness.is_unbounded())
}

/// Tells the aggregate that ends `below` if `reader`, which alone takes its rows, looks at none of its keys.
pub fn spare_keys(below: &Pipeline, reader: &StockNode) {
    if let (PipelineSink::Aggregate(sink), Some(projection)) =
        (&below.sink, reader.downcast_ref::<ProjectionExec>())
        && let Some(finish) = &sink.finish
    {
        let mut read = projection.expr().iter().flat_map(|column| collect_columns(&column.expr));
        finish.keys_are_unread.store(read.all(|column| column.index() >= sink.key_count()), Relaxed);
    }
}

/// Whether a sort above it keeps only its first few groups.
fn is_ranked(node: &AggregateExec) -> bool {
    node.limit_options().is_some() && !node.is_unordered_unfiltered_group_by_distinct()
}

/// The aggregate, keeping all groups: one that drops some cannot share its input with one that does not.
fn unranked(plan: &StockNode) -> StockNode {
    let ranked = plan.downcast_ref::<AggregateExec>().filter(|node| is_ranked(node));
    ranked.map_or_else(|| plan.clone(), |node| Arc::new(node.with_new_limit_options(None)))
}

fn has_few_rows(plan: &StockNode) -> bool {
    let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new());
    statistics
        .is_ok_and(|statistics| statistics.num_rows.get_value().is_some_and(|rows| *rows <= MOST_RANKED_ROWS))
}

/// The sets of `node`, numbered as DataFusion does: a bit for each key, under a count of the equal sets before.
fn grouping_sets(node: &AggregateExec, partial: &StockNode) -> Result<GroupingSets, Unsupported> {
    let (groups, mut repeats) = (node.group_expr(), HashMap::new());
    let number = |set: &Vec<bool>| {
        let earlier = *repeats.entry(set.clone()).and_modify(|count| *count += 1).or_insert(0u64);
        set.iter().try_fold(earlier, |id, is_left_out| Some(id.checked_mul(2)? | u64::from(*is_left_out)))
    };
    let ids = groups.groups().iter().map(number).collect::<Option<_>>().filter(|_| groups.expr().len() <= 64);
    match (ids, scalar_of(partial.schema().field(groups.expr().len()).data_type())) {
        (Some(ids), Some(id_type)) => Ok(GroupingSets { ids, id_type, partial: partial.clone() }),
        _ => Err(Unsupported("its grouping sets have too many keys".to_owned())),
    }
}

fn check(node: &AggregateExec) -> Result<(), Unsupported> {
    let takes_partials = node.mode().input_mode() == AggregateInputMode::Partial;
    let reason = if is_ranked(node) && (takes_partials || !has_few_rows(node.input())) {
        "its heap keeps only the best few groups of a large input"
    } else if is_ordered(node) && takes_partials {
        "it only joins the ends of runs of sorted groups"
    } else if takes_partials && node.group_expr().has_grouping_set() {
        "it finds grouping sets in partial results"
    } else if !node.dynamic_expressions_produced().is_empty() {
        "its running min and max prune the scan"
    } else if node.schema().fields().is_empty() {
        "it has no columns"
    } else {
        return Ok(());
    };
    Err(Unsupported(reason.to_owned()))
}

/// The exchange under a final aggregate, and the partial aggregate under that.
fn partial_below(root: &AggregateExec) -> Option<(&StockNode, &StockNode, &AggregateExec)> {
    let exchange = root.input();
    let is_plain = match root.mode() {
        AggregateMode::Final => exchange.is::<CoalescePartitionsExec>() && exchange.fetch().is_none(),
        AggregateMode::FinalPartitioned => {
            exchange.downcast_ref::<RepartitionExec>().is_some_and(|exchange| {
                matches!(exchange.partitioning(), Partitioning::Hash(..)) && !exchange.preserve_order()
            })
        }
        _ => false,
    };
    let node = *exchange.children().first().filter(|_| is_plain)?;
    let node = node.downcast_ref::<OpaqueExec>().map_or(node, |opaque| &opaque.input);
    let partial =
        node.downcast_ref::<AggregateExec>().filter(|node| *node.mode() == AggregateMode::Partial)?;
    let is_pair =
        *root.group_expr() == partial.group_expr().as_final() && root.aggr_expr() == partial.aggr_expr();
    is_pair.then_some((exchange, node, partial))
}

/// A partial and a final aggregate that do what a single one does.
fn in_two_steps(single: &AggregateExec) -> Result<(StockNode, StockNode), DataFusionError> {
    let step = |mode, groups, input| {
        let (functions, filters) = (single.aggr_expr().to_vec(), single.filter_expr().to_vec());
        AggregateExec::try_new(mode, groups, functions, filters, input, single.input_schema())
    };
    let groups = single.group_expr();
    let partial: StockNode = Arc::new(step(AggregateMode::Partial, groups.clone(), single.input().clone())?);
    let last = step(AggregateMode::Final, groups.as_final(), partial.clone())?;
    Ok((partial, Arc::new(last)))
}

/// A partial aggregate, and the exchange and the final one after it, that do what a single one does.
fn in_three_steps(
    single: &AggregateExec,
    partitions: usize,
) -> Result<(StockNode, Vec<StockNode>), DataFusionError> {
    let (partial, last) = in_two_steps(single)?;
    let by_group = Partitioning::Hash(single.group_expr().output_exprs(), partitions);
    Ok((partial.clone(), vec![Arc::new(RepartitionExec::try_new(partial, by_group)?), last]))
}
