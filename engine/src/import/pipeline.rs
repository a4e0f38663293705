//! Finds the longest pipeline that ends at an operator.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::JoinType;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};

use super::join::{self, Imported};
use super::routing::Routing;
use super::{aggregate, expr, is_volatile, ordered};
use crate::expr::{SqlExpr, Unsupported};
use crate::operators::{Filter, Operator, Output, Project};
use crate::parquet::narrowed;
use crate::plan::{Lanes, Pipeline, PipelineSink, PlacedJoin, Source, StockNode};
use crate::tables::MemoryScanExec;

/// A [`Pipeline`] that has no source yet.
pub struct Draft {
    pub chain: Chain,
    pub sink: PipelineSink,
}

impl Draft {
    /// The operator whose rows it reads.
    pub fn input(&self) -> &StockNode {
        &self.chain.input
    }

    /// The pipeline, in a stage whose children from `first_build` on are the build sides of its joins.
    pub fn reading(self, source: Source, first_build: usize) -> Pipeline {
        let Chain { input, lanes, operators, joins, replaced, twin } = self.chain;
        let place = |(index, (operator, imported)): (usize, &(usize, Imported))| PlacedJoin {
            join: imported.join.clone(),
            operator: *operator,
            build: first_build + index,
            planned_probe: imported.probe.clone(),
            prunes_builds: joins[..index].iter().any(|(_, earlier)| imported.prunes(&earlier.build)),
        };
        Pipeline {
            source,
            source_schema: input.schema(),
            ends_in_nulls: input
                .downcast_ref::<HashJoinExec>()
                .is_some_and(|join| matches!(join.join_type(), JoinType::Left | JoinType::Full)),
            planned_source: input,
            lanes,
            operators,
            joins: joins.iter().enumerate().map(place).collect(),
            sink: self.sink,
            replaced,
            twin,
        }
    }
}

/// The pipeline that ends at `plan`, or `None` if that is not an operator to compile.
pub fn import(plan: &StockNode) -> Result<Option<Draft>, Unsupported> {
    if let Some(root) = plan.downcast_ref::<AggregateExec>() {
        return aggregate::import(plan, root).map(Some);
    }
    if let Some(draft) = ordered::import(plan) {
        return draft.map(Some);
    }
    let Some(last) = link(plan)? else { return Ok(None) };
    let (schema, fetch) = match &last {
        Link::Join(imported) if imported.join.leftovers.is_some() => (imported.schema.clone(), None),
        _ => (plan.schema(), plan.fetch()),
    };
    let chain = Chain::extend(vec![(plan.clone(), last)], plan, Routing::Free);
    let output = Output::new(schema, &chain.operators, fetch);
    Ok((!output.is_trivial()).then(|| Draft { chain, sink: PipelineSink::Output(Arc::new(output)) }))
}

/// What one stock operator becomes in a chain.
enum Link {
    Operator(Box<dyn Operator>),
    Join(Imported),
    /// Workers share lanes in its place.
    Exchange,
}

/// The operators that can run in one loop before some other, in the order that rows pass them.
pub struct Chain {
    pub input: StockNode,
    pub lanes: Lanes,
    pub operators: Vec<Box<dyn Operator>>,
    /// Each join, and its position among the operators.
    pub joins: Vec<(usize, Imported)>,
    pub replaced: Vec<StockNode>,
    pub twin: Vec<StockNode>,
}

impl Chain {
    /// The chain that feeds `consumer`.
    pub fn below(consumer: &StockNode) -> Chain {
        Chain::extend(Vec::new(), consumer, Routing::Free.below_fused(consumer))
    }

    /// The chain that ends with `links`, last first, or else just under `top`. It ends where `routing` is needed.
    fn extend(mut links: Vec<(StockNode, Link)>, top: &StockNode, routing: Routing) -> Chain {
        let (mut feeds_join, mut feeds_partitioned_join) = (false, false);
        let input = loop {
            let (above, link_above) = links.last().map_or((top, None), |(node, link)| (node, Some(link)));
            let node = match link_above {
                // A join that may be left to DataFusion at run time has its pipeline to itself.
                Some(Link::Join(imported)) if imported.join.spilling.is_some() => {
                    break imported.probe.clone();
                }
                Some(Link::Join(imported)) => imported.probe.clone(),
                _ => above.children()[0].clone(),
            };
            feeds_join |= matches!(link_above, Some(Link::Join(_)));
            feeds_partitioned_join |= link_above.is_some() && is_partitioned_join(above);
            // What comes after a fetch must not see the rows that it leaves out, so a fetch ends its own pipeline.
            // A step could not pause in a join after something volatile.
            if node.fetch().is_some() || (feeds_join && is_volatile(&node)) {
                break node;
            }
            let link = match link(&node) {
                Ok(Some(Link::Join(Imported { join, .. })))
                    if join.leftovers.is_some() || join.spilling.is_some() =>
                {
                    break node;
                }
                Ok(Some(link)) => link,
                _ if is_round_robin(&node) => Link::Exchange,
                _ if feeds_partitioned_join && routing == Routing::Free && is_unordered_exchange(&node) => {
                    Link::Exchange
                }
                _ => break node,
            };
            links.push((node, link));
        };
        let (operators, joins, replaced, twin) = Default::default();
        let mut chain = Chain { input, lanes: Lanes::Own, operators, joins, replaced, twin };
        if !matches!(links.last(), Some((_, Link::Join(imported))) if imported.join.spilling.is_some()) {
            chain.start_in_memory();
            // Rows that only go on to be sorted would be widened for nothing.
            if top.is::<AggregateExec>() || links.iter().any(|(_, link)| !matches!(link, Link::Exchange)) {
                chain.start_narrow();
            }
        }
        links.into_iter().rev().for_each(|(node, link)| chain.push(node, link));
        chain
    }

    /// Workers take each other's blocks of a table in memory, and read them as they are stored.
    fn start_in_memory(&mut self) {
        let Some(scan) = self.input.downcast_ref::<MemoryScanExec>() else { return };
        self.lanes = scan.interchangeable_partitions().map_or(Lanes::Own, Lanes::Shared);
        if let Some(widen) = scan.split() {
            let (operator, widen): (_, StockNode) = (Box::new(widen.operator()), Arc::new(widen));
            self.input = widen.children()[0].clone();
            self.push(widen, Link::Operator(operator));
        }
    }

    /// Reads the columns of Parquet files in their narrow forms.
    fn start_narrow(&mut self) {
        if let Some(widening) = narrowed(&self.input)
            && self.add_projection(&widening).is_ok()
        {
            self.input = widening.children()[0].clone();
        }
    }

    /// Adds a projection that the plan does not have.
    pub fn add_projection(&mut self, node: &StockNode) -> Result<(), Unsupported> {
        self.operators.extend(operator(node)?);
        self.twin.push(node.clone());
        Ok(())
    }

    fn push(&mut self, node: StockNode, link: Link) {
        self.replaced.push(node.clone());
        match link {
            Link::Operator(operator) => self.operators.push(operator),
            Link::Join(imported) => {
                self.operators.push(Box::new(imported.join.clone()));
                self.joins.push((self.operators.len() - 1, imported));
            }
            Link::Exchange => {
                self.lanes = Lanes::Shared(node.output_partitioning().partition_count());
                return;
            }
        }
        self.twin.push(node);
    }

    /// Whether a row may come out in another partition than the planned one, even if it came in in that.
    pub fn moves_rows(&self) -> bool {
        self.lanes != Lanes::Own || self.joins.iter().any(|(_, imported)| imported.join.leftovers.is_some())
    }
}

fn is_partitioned_join(plan: &StockNode) -> bool {
    plan.downcast_ref::<HashJoinExec>()
        .is_some_and(|join| *join.partition_mode() == PartitionMode::Partitioned)
}

/// Workers that share lanes keep the order of one input partition, as this exchange does.
fn is_unordered_exchange(plan: &StockNode) -> bool {
    plan.downcast_ref::<RepartitionExec>().is_some_and(|exchange| !exchange.preserve_order())
}

fn is_round_robin(plan: &StockNode) -> bool {
    is_unordered_exchange(plan) && matches!(plan.output_partitioning(), Partitioning::RoundRobinBatch(_))
}

fn link(plan: &StockNode) -> Result<Option<Link>, Unsupported> {
    Ok(match join::import(plan)? {
        Some(join) => Some(Link::Join(join)),
        None => operator(plan)?.map(Link::Operator),
    })
}

fn operator(plan: &StockNode) -> Result<Option<Box<dyn Operator>>, Unsupported> {
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        let schema = filter.input().schema();
        let all = || (0..schema.fields().len()).collect();
        let columns = filter.projection().as_ref().map_or_else(all, |columns| columns.to_vec());
        return Ok(Some(Box::new(Filter { predicate: expr::import(filter.predicate(), &schema)?, columns })));
    }
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let schema = projection.input().schema();
        let columns = projection.expr().iter().map(|column| projected(&column.expr, &schema));
        return Ok(Some(Box::new(Project { columns: columns.collect::<Result<_, _>>()? })));
    }
    Ok(None)
}

/// A column can be handed on whatever its type is.
fn projected(value: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<SqlExpr, Unsupported> {
    match value.downcast_ref::<Column>() {
        Some(column) => Ok(SqlExpr::column(column.index(), schema.field(column.index()).data_type().clone())),
        None => expr::import(value, schema),
    }
}
