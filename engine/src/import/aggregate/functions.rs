//! The aggregate functions that are compiled, and what each column of their states holds.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type, Schema};
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::bit_and_or_xor::{bit_and_udaf, bit_or_udaf, bit_xor_udaf};
use datafusion::functions_aggregate::bool_and_or::{BoolAnd, BoolOr};
use datafusion::functions_aggregate::correlation::Correlation;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::covariance::{CovariancePopulation, CovarianceSample};
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::stddev::{Stddev, StddevPop};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::functions_aggregate::variance::{VariancePopulation, VarianceSample};
use datafusion::logical_expr::{AggregateUDF, EmitTo, GroupsAccumulator, Operator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, IsNotNullExpr, lit};
use datafusion::physical_expr::{GroupsAccumulatorAdapter, PhysicalExpr, conjunction_opt};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};

use crate::columns::value_type;
use crate::corrections::Corrected;
use crate::expr::Unsupported;
use crate::import::expr;
use crate::operators::aggregate::{Accumulator, Evaluate, Fold, Measure, WhenEmpty};

/// Built-in functions that have the same state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Count,
    /// Its state is its value.
    Plain(Fold),
    Average,
    Variance,
    Covariance,
    Correlation,
}

/// What a column of a state is made of.
#[derive(Clone, Copy)]
enum Term {
    /// The argument at this position.
    Argument(usize),
    Product(usize, usize),
    /// A single row has no co-moment.
    Zero,
}

/// Whether an aggregate has keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    None,
    ByKeys,
}

impl Family {
    pub fn of(function: &AggregateUDF) -> Option<Family> {
        let stock = function.inner().downcast_ref::<Corrected>().map_or(function.inner(), Corrected::stock);
        let families = [
            (stock.is::<Count>(), Family::Count),
            (stock.is::<Sum>(), Family::Plain(Fold::Sum)),
            (stock.is::<Min>() || stock.is::<BoolAnd>(), Family::Plain(Fold::Min)),
            (stock.is::<Max>() || stock.is::<BoolOr>(), Family::Plain(Fold::Max)),
            (stock.is::<Avg>(), Family::Average),
            (stock.is::<VarianceSample>() || stock.is::<VariancePopulation>(), Family::Variance),
            (stock.is::<Stddev>() || stock.is::<StddevPop>(), Family::Variance),
            (stock.is::<CovarianceSample>() || stock.is::<CovariancePopulation>(), Family::Covariance),
            (stock.is::<Correlation>(), Family::Correlation),
            // Their type is private, but equality includes it.
            (*function == *bit_and_udaf(), Family::Plain(Fold::And)),
            (*function == *bit_or_udaf(), Family::Plain(Fold::Or)),
            (*function == *bit_xor_udaf(), Family::Plain(Fold::Xor)),
        ];
        families.into_iter().find_map(|(is_member, family)| is_member.then_some(family))
    }

    /// The columns of its state, of which the first is the accumulator `first`.
    fn state(self, first: usize, grouping: Grouping) -> Vec<(Fold, Term)> {
        let (x, y) = (Term::Argument(0), Term::Argument(1));
        let (count, mean) = ((Fold::Count, x), Fold::Mean { count: first });
        let comoment = |x, y| (Fold::Comoment { count: first, means: [first + x, first + y] }, Term::Zero);
        match self {
            Family::Count => vec![count],
            Family::Plain(fold) => vec![(fold, x)],
            Family::Average => vec![count, (Fold::Sum, x)],
            Family::Variance => vec![count, (mean, x), comoment(1, 1)],
            Family::Covariance => vec![count, (mean, x), (mean, y), comoment(1, 2)],
            Family::Correlation if grouping == Grouping::None => {
                vec![count, (mean, x), comoment(1, 1), (mean, y), comoment(3, 3), comoment(1, 3)]
            }
            // Whatever the names of its fields say, DataFusion's grouped state has plain sums.
            Family::Correlation => {
                let terms = [x, y, Term::Product(0, 1), Term::Product(0, 0), Term::Product(1, 1)];
                [count].into_iter().chain(terms.map(|term| (Fold::Sum, term))).collect()
            }
        }
    }

    fn when_empty(self) -> WhenEmpty {
        if matches!(self, Family::Plain(_) | Family::Average) { WhenEmpty::Null } else { WhenEmpty::Zero }
    }
}

impl Term {
    fn of(self, arguments: &[Arc<dyn PhysicalExpr>]) -> Arc<dyn PhysicalExpr> {
        match self {
            Term::Argument(position) => arguments[position].clone(),
            Term::Product(x, y) => {
                Arc::new(BinaryExpr::new(arguments[x].clone(), Operator::Multiply, arguments[y].clone()))
            }
            Term::Zero => lit(0.0),
        }
    }
}

/// The accumulators of all of a node's functions, in the order of their state fields.
pub fn import(node: &AggregateExec) -> Result<(Vec<Accumulator>, Vec<Measure>), Unsupported> {
    let (schema, key_count) = (node.input().schema(), node.group_expr().num_group_exprs());
    let grouping = if key_count == 0 { Grouping::None } else { Grouping::ByKeys };
    let (mut accumulators, mut measures) = (Vec::new(), Vec::new());
    for (function, filter) in node.aggr_expr().iter().zip(node.filter_expr()) {
        let (family, start) = (recognize(function)?, key_count + accumulators.len());
        let (arguments, when_empty) = (function.expressions(), family.when_empty());
        for (column, (fold, term)) in (start..).zip(family.state(accumulators.len(), grouping)) {
            let accumulator = match node.mode().input_mode() {
                AggregateInputMode::Raw => {
                    let filter =
                        row_filter(filter.clone(), &arguments).map(|filter| expr::import(&filter, &schema));
                    let argument = expr::import(&term.of(&arguments), &schema)?;
                    Accumulator { fold, argument, filter: filter.transpose()?, when_empty }
                }
                AggregateInputMode::Partial => {
                    let fold = if fold == Fold::Count { Fold::Sum } else { fold };
                    Accumulator {
                        fold,
                        argument: expr::import(&column_of(&schema, column), &schema)?,
                        filter: None,
                        when_empty,
                    }
                }
            };
            if !can_fold(accumulator.fold, accumulator.argument.data_type()) {
                let data_type = accumulator.argument.data_type();
                return Err(Unsupported(format!("{} of {data_type} is not compiled", function.fun().name())));
            }
            accumulators.push(accumulator);
        }
        let evaluate = evaluator(function.clone(), grouping);
        measures.push(Measure { columns: start..key_count + accumulators.len(), evaluate });
    }
    Ok((accumulators, measures))
}

fn column_of(schema: &Schema, column: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(schema.field(column).name(), column))
}

/// Which rows count. A function of several arguments skips those where any is NULL.
fn row_filter(
    filter: Option<Arc<dyn PhysicalExpr>>,
    arguments: &[Arc<dyn PhysicalExpr>],
) -> Option<Arc<dyn PhysicalExpr>> {
    let present = arguments.iter().map(|argument| Arc::new(IsNotNullExpr::new(argument.clone())) as _);
    conjunction_opt(filter.into_iter().chain(present.filter(|_| arguments.len() > 1)))
}

fn recognize(function: &AggregateFunctionExpr) -> Result<Family, Unsupported> {
    let (name, arguments) = (function.fun().name(), function.expressions());
    Err(Unsupported(match Family::of(function.fun()) {
        None => format!("the aggregate function {name} is not compiled"),
        Some(_) if function.is_distinct() => format!("this {name}(DISTINCT ..) is not compiled"),
        Some(_) if !function.order_bys().is_empty() => format!("{name}(.. ORDER BY) is not compiled"),
        Some(_) if arguments.is_empty() => format!("{name} of no arguments is not compiled"),
        Some(_) if arguments.len() > 1 && arguments.iter().any(is_volatile) => {
            format!("{name} of volatile arguments is not compiled")
        }
        Some(family) => return Ok(family),
    }))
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
        Fold::And | Fold::Or | Fold::Xor => data_type.is_integer(),
        Fold::Mean { .. } | Fold::Comoment { .. } => *data_type == Float64,
    }
}

/// Most functions' state is their value. For the others, DataFusion's own last step gives its own rounding and errors.
pub fn evaluator(function: Arc<AggregateFunctionExpr>, grouping: Grouping) -> Evaluate {
    let folds = Family::of(function.fun()).map_or(Vec::new(), |family| family.state(0, grouping));
    Box::new(move |states: &[ArrayRef]| {
        if let [state] = states
            && state.data_type() == function.field().data_type()
        {
            return Ok(state.clone());
        }
        let mut accumulator: Box<dyn GroupsAccumulator> =
            if grouping == Grouping::ByKeys && function.groups_accumulator_supported() {
                function.create_groups_accumulator()?
            } else {
                let function = function.clone();
                Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator()))
            };
        let groups: Vec<usize> = (0..states[0].len()).collect();
        let mut states = states.to_vec();
        for (state, (fold, _)) in states.iter_mut().zip(&folds) {
            if matches!(fold, Fold::Mean { .. }) {
                *state = centred(state);
            }
        }
        accumulator.merge_batch(&states, &groups, groups.len())?;
        accumulator.evaluate(EmitTo::All)
    })
}

/// Zero for each finite mean. No answer depends on one, but DataFusion's merge squares it, which may overflow.
fn centred(means: &ArrayRef) -> ArrayRef {
    let means = means.as_primitive::<Float64Type>();
    Arc::new(means.unary::<_, Float64Type>(|mean| if mean.is_finite() { 0.0 } else { mean }))
}
