//! Finds the longest pipeline that ends at an operator.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};

use super::{aggregate, expr};
use crate::expr::{SqlExpr, Unsupported};
use crate::operators::{Filter, Operator, Output, Project};
use crate::plan::{Lanes, Pipeline, PipelineSink, Source, StockNode};

/// A [`Pipeline`] that has no source yet.
pub struct Draft {
    pub chain: Chain,
    pub sink: PipelineSink,
}

impl Draft {
    /// The operator whose rows it reads.
    pub fn input(&self) -> &StockNode {
        self.chain.replaced[0].children()[0]
    }

    pub fn reading(self, source: Source) -> Pipeline {
        let source_schema = self.input().schema();
        let Chain { lanes, operators, replaced, twin } = self.chain;
        Pipeline { source, source_schema, lanes, operators, sink: self.sink, replaced, twin }
    }
}

/// The pipeline that ends at `plan`, or `None` if that is not an operator to compile.
pub fn import(plan: &StockNode) -> Result<Option<Draft>, Unsupported> {
    if let Some(root) = plan.downcast_ref::<AggregateExec>() {
        return aggregate::import(plan, root).map(Some);
    }
    let Some(last) = operator(plan)? else { return Ok(None) };
    let mut chain = Chain::below(plan);
    chain.push(plan, last);
    let output = Output::new(plan.schema(), &chain.operators, plan.fetch());
    Ok((!output.is_trivial()).then(|| Draft { chain, sink: PipelineSink::Output(Arc::new(output)) }))
}

/// The operators that can run in one loop before some other, in the order that rows pass them.
pub struct Chain {
    pub lanes: Lanes,
    pub operators: Vec<Box<dyn Operator>>,
    pub replaced: Vec<StockNode>,
    pub twin: Vec<StockNode>,
}

impl Chain {
    /// The chain that feeds `consumer`.
    pub fn below(consumer: &StockNode) -> Chain {
        let mut steps = Vec::new();
        let mut node = consumer.children()[0];
        // What comes after a fetch must not see the rows that it leaves out, so a fetch ends its own pipeline.
        while node.fetch().is_none() {
            match operator(node) {
                Ok(Some(operator)) => steps.push((node, Some(operator))),
                _ if is_round_robin(node) => steps.push((node, None)),
                _ => break,
            }
            node = node.children()[0];
        }
        let mut chain =
            Chain { lanes: Lanes::Own, operators: Vec::new(), replaced: Vec::new(), twin: Vec::new() };
        for (node, operator) in steps.into_iter().rev() {
            match operator {
                Some(operator) => chain.push(node, operator),
                None => {
                    chain.lanes = Lanes::Shared(node.output_partitioning().partition_count());
                    chain.replaced.push(node.clone());
                }
            }
        }
        chain
    }

    fn push(&mut self, node: &StockNode, operator: Box<dyn Operator>) {
        self.operators.push(operator);
        self.replaced.push(node.clone());
        self.twin.push(node.clone());
    }
}

/// Workers that share lanes keep the order of one input partition, as this exchange does.
fn is_round_robin(plan: &StockNode) -> bool {
    plan.downcast_ref::<RepartitionExec>().is_some_and(|exchange| {
        matches!(exchange.partitioning(), Partitioning::RoundRobinBatch(_)) && !exchange.preserve_order()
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
