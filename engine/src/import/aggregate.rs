//! Imports an aggregate: a partial and a final one with the exchange between them, or one alone.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::DataFusionError;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode, Partitioning};

use super::expr;
use super::pipeline::{Chain, Draft};
use super::routing::groups_joined_rows;
use crate::columns::value_type;
use crate::corrections::Corrected;
use crate::expr::Unsupported;
use crate::operators::aggregate::{
    Accumulator, Aggregate, Evaluate, Finish, Fold, Measure, Scope, WhenEmpty,
};
use crate::plan::{Lanes, PipelineSink, StockNode};

pub fn import(plan: &StockNode, root: &AggregateExec) -> Result<Draft, Unsupported> {
    check(root)?;
    let pair = partial_below(root).filter(|(.., partial)| check(partial).is_ok());
    let (first_node, first) = pair.map_or((plan, root), |(_, node, partial)| (node, partial));
    let schema = first.input().schema();
    let keys = first.group_expr().expr().iter().map(|(key, _)| expr::import(key, &schema));
    let keys = keys.collect::<Result<Vec<_>, _>>()?;
    let (accumulators, measures) = accumulators(first, &schema)?;

    let mut chain = Chain::below(first_node);
    chain.replaced.push(first_node.clone());
    // The stock operators that make a worker's partials, if its input is not that already, and that finish them.
    let (partial, finishing) = match (pair, root.mode()) {
        (Some((exchange, ..)), _) => {
            chain.replaced.extend([exchange.clone(), plan.clone()]);
            chain.lanes = Lanes::Shared(first_node.output_partitioning().partition_count());
            let scope = Scope::All(plan.output_partitioning().partition_count());
            (Some(first_node.clone()), Some((scope, vec![exchange.clone(), plan.clone()])))
        }
        (None, AggregateMode::Partial) => (Some(plan.clone()), None),
        (None, AggregateMode::PartialReduce) => (None, None),
        (None, AggregateMode::Final | AggregateMode::FinalPartitioned) => {
            (None, Some((Scope::Worker, vec![plan.clone()])))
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
    chain.twin.extend(partial);
    let finish = finishing.map(|(scope, twin)| Finish { schema: plan.schema(), measures, scope, twin });
    let sink = Aggregate { keys, accumulators, partial_schema, finish };
    Ok(Draft { chain, sink: PipelineSink::Aggregate(Arc::new(sink)) })
}

fn check(node: &AggregateExec) -> Result<(), Unsupported> {
    let reason = if node.group_expr().has_grouping_set() || !node.group_expr().is_single() {
        "grouping sets are not compiled"
    } else if node.limit_options().is_some() {
        "it keeps only the groups that a limit needs"
    } else if *node.input_order_mode() != InputOrderMode::Linear {
        "it streams its groups from sorted input"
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

/// The accumulators of all of a node's functions, in the order of their state fields.
fn accumulators(
    node: &AggregateExec,
    schema: &Schema,
) -> Result<(Vec<Accumulator>, Vec<Measure>), Unsupported> {
    let key_count = node.group_expr().expr().len();
    let (mut accumulators, mut measures) = (Vec::new(), Vec::new());
    for (function, filter) in node.aggr_expr().iter().zip(node.filter_expr()) {
        let (argument, folds) = recognize(function)?;
        let start = key_count + accumulators.len();
        for (column, &(fold, when_empty)) in (start..).zip(folds) {
            let accumulator = match node.mode().input_mode() {
                AggregateInputMode::Raw => {
                    let filter = filter.as_ref().map(|filter| expr::import(filter, schema)).transpose()?;
                    Accumulator { fold, argument: expr::import(&argument, schema)?, filter, when_empty }
                }
                AggregateInputMode::Partial => {
                    let state: Arc<dyn PhysicalExpr> =
                        Arc::new(Column::new(schema.field(column).name(), column));
                    let fold = if fold == Fold::Count { Fold::Sum } else { fold };
                    Accumulator { fold, argument: expr::import(&state, schema)?, filter: None, when_empty }
                }
            };
            if !can_fold(accumulator.fold, accumulator.argument.data_type()) {
                let data_type = accumulator.argument.data_type();
                return Err(Unsupported(format!("{} of {data_type} is not compiled", function.fun().name())));
            }
            accumulators.push(accumulator);
        }
        measures.push(Measure { columns: start..start + folds.len(), evaluate: evaluator(function) });
    }
    Ok((accumulators, measures))
}

type Folds = &'static [(Fold, WhenEmpty)];

/// The argument of a built-in function, and what each of its state fields holds.
fn recognize(function: &AggregateFunctionExpr) -> Result<(Arc<dyn PhysicalExpr>, Folds), Unsupported> {
    let name = function.fun().name();
    let inner = function.fun().inner();
    let stock = inner.downcast_ref::<Corrected>().map_or(inner, Corrected::stock);
    let folds: Folds = if stock.is::<Count>() {
        &[(Fold::Count, WhenEmpty::Zero)]
    } else if stock.is::<Sum>() {
        &[(Fold::Sum, WhenEmpty::Null)]
    } else if stock.is::<Min>() {
        &[(Fold::Min, WhenEmpty::Null)]
    } else if stock.is::<Max>() {
        &[(Fold::Max, WhenEmpty::Null)]
    } else if stock.is::<Avg>() {
        &[(Fold::Count, WhenEmpty::Null), (Fold::Sum, WhenEmpty::Null)]
    } else {
        return Err(Unsupported(format!("the aggregate function {name} is not compiled")));
    };
    match &function.expressions()[..] {
        _ if function.is_distinct() => Err(Unsupported(format!("{name}(DISTINCT ..) is not compiled"))),
        _ if !function.order_bys().is_empty() => {
            Err(Unsupported(format!("{name}(.. ORDER BY) is not compiled")))
        }
        [argument] => Ok((argument.clone(), folds)),
        _ => Err(Unsupported(format!("{name} of several arguments is not compiled"))),
    }
}

fn can_fold(fold: Fold, data_type: &DataType) -> bool {
    use DataType::*;
    match fold {
        Fold::Count => true,
        Fold::Sum => matches!(
            data_type,
            Int64 | UInt64 | Float64 | Duration(_) | Decimal32(..) | Decimal64(..) | Decimal128(..)
        ),
        Fold::Min | Fold::Max => {
            value_type(data_type) == data_type && !matches!(data_type, Interval(_) | Null)
        }
    }
}

/// Most functions' state is their value. For the others, DataFusion's own last step gives its own rounding and errors.
fn evaluator(function: &Arc<AggregateFunctionExpr>) -> Evaluate {
    let function = function.clone();
    Box::new(move |states: &[ArrayRef]| {
        if let [state] = states
            && state.data_type() == function.field().data_type()
        {
            return Ok(state.clone());
        }
        let groups: Vec<usize> = (0..states[0].len()).collect();
        let mut accumulator = function.create_groups_accumulator()?;
        accumulator.merge_batch(states, &groups, groups.len())?;
        accumulator.evaluate(EmitTo::All)
    })
}
