//! Imports window functions.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::functions_window::lead_lag::WindowShift;
use datafusion::functions_window::rank::Rank;
use datafusion::functions_window::row_number::RowNumber;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, StandardWindowExpr, StandardWindowFunctionExpr,
};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode, WindowExpr};

use super::{Widened, draft, refuse, unsupported};
use crate::corrections::Corrected;
use crate::expr::Unsupported;
use crate::import::aggregate::{Grouping, evaluator};
use crate::import::pipeline::Draft;
use crate::operators::ordered::Task;
use crate::operators::ordered::window::{Function, Ranking, Reach, Running, Total, Window};
use crate::plan::StockNode;

/// The furthest that a compiled `lag` or `lead` looks.
const MOST_SHIFT: usize = 1 << 28;

pub fn import(plan: &StockNode) -> Option<Result<Draft, Unsupported>> {
    functions_of(plan).map(|functions| fuse(plan, functions))
}

/// The functions of a window operator.
pub fn functions_of(plan: &StockNode) -> Option<&[Arc<dyn WindowExpr>]> {
    let bounded = plan.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr);
    bounded.or_else(|| plan.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr))
}

/// The first of some functions, if all have its partitions and its order.
pub fn shared_window(functions: &[Arc<dyn WindowExpr>]) -> Option<&Arc<dyn WindowExpr>> {
    functions.first().filter(|first| {
        functions
            .iter()
            .all(|each| each.partition_by() == first.partition_by() && each.order_by() == first.order_by())
    })
}

fn fuse(plan: &StockNode, functions: &[Arc<dyn WindowExpr>]) -> Result<Draft, Unsupported> {
    let input = plan.children()[0];
    let Some(first) = shared_window(functions) else { return refuse("its functions have different windows") };
    if let Some(bounded) = plan.downcast_ref::<BoundedWindowAggExec>() {
        let is_one_stream =
            first.partition_by().is_empty() && input.pipeline_behavior() != EmissionType::Final;
        if bounded.input_order_mode != InputOrderMode::Sorted
            || is_one_stream
            || input.boundedness().is_unbounded()
        {
            return refuse("it streams its rows without a sort");
        }
    }
    let mut widened = Widened::new(input);
    let window = Window {
        partition_by: first.partition_by().iter().map(|key| widened.read(key)).collect::<Result<_, _>>()?,
        order_by: first.order_by().iter().map(|key| widened.read(&key.expr)).collect::<Result<_, _>>()?,
        functions: functions.iter().map(|each| function(&**each, &mut widened)).collect::<Result<_, _>>()?,
        twin: plan.clone(),
        input_schema: input.schema(),
        schema: plan.schema(),
    };
    draft(std::slice::from_ref(plan), &widened.plan()?, Task::Window(Arc::new(window)))
}

fn as_call(function: &dyn WindowExpr) -> Option<&WindowUDFExpr> {
    function.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr().as_any().downcast_ref()
}

/// Which ranking a function is, if any.
pub fn ranking(function: &dyn WindowExpr) -> Option<Ranking> {
    let called = as_call(function)?.fun().inner();
    match called.downcast_ref::<Rank>() {
        Some(rank) if *rank == Rank::basic() => Some(Ranking::Rank),
        Some(rank) if *rank == Rank::dense_rank() => Some(Ranking::DenseRank),
        _ => called.is::<RowNumber>().then_some(Ranking::RowNumber),
    }
}

fn function(function: &dyn WindowExpr, widened: &mut Widened) -> Result<Function, Unsupported> {
    if let Some(ranking) = ranking(function) {
        return Ok(Function::Rank(ranking));
    }
    match (as_call(function), function.as_any().downcast_ref::<PlainAggregateWindowExpr>()) {
        (Some(call), _) if call.fun().inner().is::<WindowShift>() => shift(call, widened),
        (Some(call), _) => refuse(&format!("the window function {} is not compiled", call.fun().name())),
        (None, Some(aggregate)) => running(aggregate, widened).map(Function::Running),
        (None, None) => refuse("sliding frames are not compiled"),
    }
}

fn shift(call: &WindowUDFExpr, widened: &mut Widened) -> Result<Function, Unsupported> {
    let literal =
        |argument: &Arc<dyn PhysicalExpr>| Some(argument.downcast_ref::<Literal>()?.value().clone());
    let distance = match call.args().get(1).map(literal) {
        None => 1,
        Some(Some(ScalarValue::Int64(Some(offset)))) if offset.unsigned_abs() <= MOST_SHIFT as u64 => {
            offset.abs()
        }
        Some(_) => return refuse("the offset of its lag or lead is not a small integer"),
    };
    // Only the evaluator knows whether the planner reversed the call, and whether it skips NULLs: then it may
    // need any row on its side.
    let evaluator = call.create_evaluator().map_err(unsupported)?;
    if distance == 0
        || evaluator.get_range(2 * MOST_SHIFT, 4 * MOST_SHIFT).map_err(unsupported)?.len() > MOST_SHIFT + 1
    {
        return refuse("a lag or lead that ignores NULLs or has no offset is not compiled");
    }
    let data_type = call.field().map_err(unsupported)?.data_type().clone();
    let default = match call.args().get(2).map(literal) {
        None => ScalarValue::Null,
        Some(Some(default)) => default,
        Some(None) => return refuse("the default of its lag or lead is not a constant"),
    };
    let default =
        if default.is_null() { ScalarValue::try_from(&data_type) } else { default.cast_to(&data_type) };
    Ok(Function::Shift {
        column: widened.carried(&call.expressions()[0])?,
        offset: if evaluator.is_causal() { -distance } else { distance },
        default: default.and_then(|default| default.to_array()).map_err(unsupported)?,
    })
}

fn running(window: &PlainAggregateWindowExpr, widened: &mut Widened) -> Result<Running, Unsupported> {
    let (frame, function) = (window.get_window_frame(), window.get_aggregate_expr());
    let reach = match (&frame.end_bound, frame.units) {
        (WindowFrameBound::CurrentRow, WindowFrameUnits::Rows) => Reach::Row,
        (WindowFrameBound::CurrentRow, _) => Reach::Peers,
        (end @ WindowFrameBound::Following(_), _) if end.is_unbounded() => Reach::Partition,
        _ => return refuse("a frame that ends at an offset is not compiled"),
    };
    let (name, inner) = (function.fun().name(), function.fun().inner());
    let stock = inner.downcast_ref::<Corrected>().map_or(inner, Corrected::stock);
    let known: [(bool, &[Total]); 5] = [
        (stock.is::<Count>(), &[Total::Count]),
        (stock.is::<Sum>(), &[Total::Sum]),
        (stock.is::<Min>(), &[Total::Min]),
        (stock.is::<Max>(), &[Total::Max]),
        (stock.is::<Avg>(), &[Total::Divisor, Total::Sum]),
    ];
    let Some((_, totals)) = known.into_iter().find(|(is_it, _)| *is_it) else {
        return refuse(&format!("the aggregate function {name} is not compiled in a window"));
    };
    // The filter is the expression's last field, and nothing else shows it.
    let has_filter = !format!("{window:?}").ends_with("filter: None }");
    let ([argument], false) = (&function.expressions()[..], has_filter || function.is_distinct()) else {
        return refuse(&format!(
            "{name} with DISTINCT, FILTER or several arguments is not compiled in a window"
        ));
    };
    let data_type = argument.data_type(&widened.input.schema()).map_err(unsupported)?;
    if !totals.iter().all(|total| can_total(*total, &data_type)) {
        return refuse(&format!("{name} of {data_type} is not compiled in a window"));
    }
    let fields = function.state_fields().map_err(unsupported)?;
    let states =
        totals.iter().zip(fields).map(|(total, field)| (*total, field.data_type().clone())).collect();
    let finish = evaluator(Arc::new(function.clone()), Grouping::ByKeys);
    Ok(Running { column: widened.read(argument)?, reach, states, finish })
}

fn can_total(total: Total, data_type: &DataType) -> bool {
    use DataType::*;
    match total {
        Total::Count | Total::Divisor => true,
        Total::Sum => {
            matches!(data_type, Int64 | UInt64 | Float64 | Decimal32(..) | Decimal64(..) | Decimal128(..))
        }
        Total::Min | Total::Max => !matches!(data_type, Dictionary(..) | Interval(_)),
    }
}
