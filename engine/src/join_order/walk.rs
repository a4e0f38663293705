//! Goes over a plan from its tables up, estimates each operator, and orders the joins.

use std::sync::Arc;

use arcweld_ir::with_stack;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext, replace_children_if_necessary};

use super::assemble::assemble;
use super::dependents::drop_dependents;
use super::estimate::{Domain, Origin, Planned, Values, bounded};
use super::graph::Graph;
use super::group_join::group_first;
use super::grouped::Grouped;
use super::offers::{Offer, has_groups_on_top, offers_below, offers_to, take_offers};
use super::region::{Region, index_of, key_columns};
use super::selectivity::{estimated, sampled};
use crate::fallible::physical_can_fail;
use crate::import::is_volatile;
use crate::plan::{StockNode, is_file_scan};
use crate::tables::MemoryScanExec;

#[derive(Default)]
pub struct Walk {
    statistics: StatisticsContext,
}

impl Walk {
    /// Its rows, or `None` if the size of some table is unknown.
    pub fn largest_table(&self, plan: &StockNode) -> Result<Option<usize>> {
        let mut largest = Some(0);
        plan.apply(|node| {
            if node.children().is_empty() {
                let statistics = self.statistics.compute(node.as_ref(), &StatisticsArgs::new())?;
                largest = largest.zip(statistics.num_rows.get_value()).map(|(most, rows)| most.max(*rows));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(largest)
    }

    pub fn order(&self, node: &StockNode, offers: &[Offer]) -> Result<Planned> {
        let offers =
            if offers.is_empty() || node.fetch().is_some() || is_volatile(node) { &[] } else { offers };
        with_stack(|| {
            if node.children().is_empty() {
                let statistics = self.statistics.compute(node.as_ref(), &StatisticsArgs::new())?;
                let table = Planned::table(node.clone(), &statistics);
                Ok(if is_repeatable(node) { table.repeatable() } else { table })
            } else if Region::starts_at(node) {
                self.region(node, &[])
            } else if let Some(filter) = node.downcast_ref::<FilterExec>()
                && filter.projection().is_none()
            {
                self.filter(node, filter, offers)
            } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
                let sources: Vec<_> = projection.expr().iter().map(|item| index_of(&item.expr)).collect();
                let input = self.order(projection.input(), &offers_below(offers, &sources))?;
                Ok(Planned { columns: values_from(&input, &sources), node: over(node, [&input])?, ..input })
            } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>()
                && aggregate.group_expr().is_single()
            {
                self.aggregate(node, aggregate, offers)
            } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
                self.fixed_join(join)
            } else {
                self.other(node)
            }
        })
    }

    fn filter(&self, node: &StockNode, filter: &FilterExec, offers: &[Offer]) -> Result<Planned> {
        let (input, predicate) = (self.order(filter.input(), offers)?, filter.predicate());
        let share = match input.node.downcast_ref() {
            Some(scan) => sampled(predicate, &input.columns, scan),
            None => estimated(predicate, &input.columns),
        };
        let filtered = Planned { node: over(node, [&input])?, rows: bounded(input.rows * share), ..input };
        let can_repeat = is_repeatable(filter.input())
            && node.fetch().is_none()
            && !physical_can_fail(predicate, &filter.input().schema());
        Ok(if can_repeat { filtered.repeatable() } else { filtered })
    }

    fn aggregate(&self, node: &StockNode, aggregate: &AggregateExec, offers: &[Offer]) -> Result<Planned> {
        if let Some(rewritten) = self.by_unique_key(aggregate)? {
            return self.order(&rewritten, offers);
        }
        let keys: Vec<_> = aggregate.group_expr().expr().iter().map(|(key, _)| index_of(key)).collect();
        let (input, offers) = (aggregate.input(), offers_below(offers, &keys));
        let takes_offers = aggregate.mode().input_mode() == AggregateInputMode::Raw
            && !offers.is_empty()
            && input.properties().output_ordering().is_none();
        let input = if takes_offers { self.region(input, &offers)? } else { self.order(input, &offers)? };
        let mut columns = values_from(&input, &keys);
        let rows = columns.iter().map(|values| values.domain.size()).product::<f64>().min(input.rows);
        columns
            .resize(node.schema().fields().len(), Values { origin: Origin::Groups, ..Values::unknown(rows) });
        Ok(Planned { node: over(node, [&input])?, rows, unfiltered_rows: rows, columns })
    }

    /// Other operators that give an aggregate's rows with less work, if a table's unique key allows any.
    fn by_unique_key(&self, aggregate: &AggregateExec) -> Result<Option<StockNode>> {
        let Some(grouped) = Grouped::of(aggregate).filter(|grouped| !grouped.keys.is_empty()) else {
            return Ok(None);
        };
        match group_first(&grouped, |input| self.order(input, &[]))? {
            None => drop_dependents(&grouped, || Ok(self.largest_table(aggregate.input())?.unwrap_or(0))),
            joined => Ok(joined),
        }
    }

    /// The region under `root`, with a semi join for each offer that pays.
    fn region(&self, root: &StockNode, offers: &[Offer]) -> Result<Planned> {
        let mut region = Region::of(root)?;
        // Those that can take an offer come last, when the others have theirs to make.
        let mut turns: Vec<usize> = (0..region.relations.len()).collect();
        turns.sort_by_cached_key(|relation| has_groups_on_top(&region.relations[*relation].node));
        let mut inputs: Vec<Option<Planned>> = vec![None; turns.len()];
        for turn in turns {
            let node = &region.relations[turn].node;
            let offers = if has_groups_on_top(node) { offers_to(&region, &inputs, turn) } else { Vec::new() };
            inputs[turn] = Some(self.order(node, &offers)?);
        }
        let mut inputs: Vec<Planned> = inputs.into_iter().flatten().collect();
        take_offers(offers, &mut region, &mut inputs)?;
        assemble(&Graph::new(&region, &inputs), &root.schema())
    }

    /// A hash join that keeps its two inputs, and builds the smaller.
    fn fixed_join(&self, join: &HashJoinExec) -> Result<Planned> {
        use JoinType::*;
        let (left, join_type) = (self.order(join.left(), &[])?, *join.join_type());
        let needs_only_matches = matches!(join_type, Inner | Left | LeftSemi | LeftAnti | LeftMark)
            && join.null_equality() == NullEquality::NullEqualsNothing
            && !join.null_aware;
        let offers = key_columns(join).filter(|_| needs_only_matches);
        let offers = offers.filter_map(|(own, other)| Some((other, left.columns[own].superset.clone()?)));
        let right = self.order(join.right(), &offers.collect::<Vec<_>>())?;

        let domain = |(a, b): (usize, usize)| {
            Domain::shared([left.columns[a].domain, right.columns[b].domain].into_iter())
        };
        let pairs =
            left.rows * right.rows / key_columns(join).map(|key| domain(key).size()).fold(1.0, f64::max);
        let rows = bounded(match join_type {
            Inner => pairs,
            Left => pairs.max(left.rows),
            Right => pairs.max(right.rows),
            Full => pairs.max(left.rows).max(right.rows),
            LeftSemi => pairs.min(left.rows),
            RightSemi => pairs.min(right.rows),
            LeftAnti | LeftMark => left.rows,
            RightAnti | RightMark => right.rows,
        });
        let (_, sources) = build_join_schema(&left.node.schema(), &right.node.schema(), &join_type);
        let values = |column: usize| match sources[column].side {
            JoinSide::Left => left.columns[sources[column].index].clone(),
            JoinSide::Right => right.columns[sources[column].index].clone(),
            JoinSide::None => Values::unknown(rows),
        };
        let columns = match &join.projection {
            Some(picks) => picks.iter().copied().map(values).collect(),
            None => (0..sources.len()).map(values).collect(),
        };

        let swaps = right.rows < left.rows && join_type.supports_swap() && !join.null_aware;
        let mode = PartitionMode::CollectLeft;
        let join = join
            .builder()
            .with_new_children(vec![left.node, right.node])?
            .with_partition_mode(mode)
            .build()?;
        let node = if swaps { join.swap_inputs(mode)? } else { Arc::new(join) };
        Ok(Planned { node, rows, unfiltered_rows: rows, columns })
    }

    fn other(&self, node: &StockNode) -> Result<Planned> {
        let inputs =
            node.children().into_iter().map(|child| self.order(child, &[])).collect::<Result<Vec<_>>>()?;
        let (mut node, sizes) = (over(node, &inputs)?, inputs.iter().map(|input| input.rows));
        let is_left_larger = inputs.get(1).is_some_and(|right| right.rows < inputs[0].rows);
        let rows = if let Some(join) = node.downcast_ref::<CrossJoinExec>() {
            node = if is_left_larger { join.swap_inputs()? } else { node };
            sizes.product()
        } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            node =
                if is_left_larger && join.join_type().supports_swap() { join.swap_inputs()? } else { node };
            sizes.fold(1.0, f64::max)
        } else if node.is::<UnionExec>() {
            sizes.sum()
        } else {
            node.fetch().map_or(inputs[0].rows, |fetch| inputs[0].rows.min(fetch as f64))
        };
        Ok(Planned::unknown(node, rows))
    }
}

fn over<'a>(node: &StockNode, inputs: impl IntoIterator<Item = &'a Planned>) -> Result<StockNode> {
    replace_children_if_necessary(node.clone(), inputs.into_iter().map(|input| input.node.clone()).collect())
}

/// The values of columns, some of which are those of the input.
fn values_from(input: &Planned, sources: &[Option<usize>]) -> Vec<Values> {
    let values =
        |source: &Option<usize>| source.map_or(Values::unknown(input.rows), |at| input.columns[at].clone());
    sources.iter().map(values).collect()
}

/// Whether it is a scan that gives the same rows each time.
fn is_repeatable(node: &StockNode) -> bool {
    node.fetch().is_none() && (node.is::<MemoryScanExec>() || is_file_scan(node))
}
