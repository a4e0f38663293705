//! Swaps in our own accumulators where those of `sum`, `min` and `max` are wrong.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, GroupsAccumulator, LogicalPlan,
    ReversedUDAF, SetMonotonicity, Signature, StatisticsArgs, WindowFunctionDefinition,
};
use datafusion::optimizer::AnalyzerRule;

use super::{float_extremes, wide_sum};
use crate::{BackendChoice, Settings, decimal};

/// The analyzer rule. It goes by type, after coercion, so it covers SQL and data frames alike.
#[derive(Debug)]
pub struct CorrectAggregates;

impl AnalyzerRule for CorrectAggregates {
    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        if Settings::of(config).backend == BackendChoice::Off {
            return Ok(plan);
        }
        let correct_node = |node: LogicalPlan| {
            let schema = match &node {
                LogicalPlan::Aggregate(aggregate) => aggregate.input.schema().clone(),
                LogicalPlan::Window(window) => window.input.schema().clone(),
                _ => return Ok(Transformed::no(node)),
            };
            node.map_expressions(|expr| expr.transform_down(|expr| correct(expr, &schema)))
        };
        plan.transform_down_with_subqueries(correct_node).data()
    }

    fn name(&self) -> &str {
        "arcweld_correct_aggregates"
    }
}

fn correct(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let (function, arguments) = match &mut expr {
        Expr::AggregateFunction(call) => (&mut call.func, &call.params.args),
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function, &call.params.args),
            WindowFunctionDefinition::WindowUDF(_) => return Ok(Transformed::no(expr)),
        },
        _ => return Ok(Transformed::no(expr)),
    };
    let stock = function.inner();
    let is_wrong = match &arguments[..] {
        [argument] if stock.is::<Sum>() => decimal::sum_can_overflow(&argument.get_type(schema)?),
        [argument] if stock.is::<Min>() || stock.is::<Max>() => argument.get_type(schema)?.is_floating(),
        _ => false,
    };
    if is_wrong {
        *function = Corrected::of(function);
    }
    // Such calls do not nest.
    Ok(Transformed::new(expr, is_wrong, TreeNodeRecursion::Jump))
}

/// A stock function under its own name, with a decimal sum that is 256 bits wide until its end, and grouped float
/// extremes in the total order.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Corrected(AggregateUDF);

impl Corrected {
    /// The correction of `sum`, `min` or `max`.
    pub fn of(function: &AggregateUDF) -> Arc<AggregateUDF> {
        Arc::new(Corrected(function.clone()).into())
    }

    /// The function that it corrects.
    pub fn stock(&self) -> &Arc<dyn AggregateUDFImpl> {
        self.0.inner()
    }

    fn is_wide_sum(&self, result: &FieldRef) -> bool {
        self.stock().is::<Sum>() && result.data_type().is_decimal()
    }
}

impl AggregateUDFImpl for Corrected {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn state_fields(&self, mut args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if self.is_wide_sum(&args.return_field) {
            args.return_field = wide_sum::widened(&args.return_field);
        }
        self.0.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if self.is_wide_sum(&args.return_field) {
            return Ok(wide_sum::around(args, |args| self.0.accumulator(args))?);
        }
        self.0.accumulator(args)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if self.is_wide_sum(&args.return_field) {
            return Ok(wide_sum::around(args, |args| self.0.create_sliding_accumulator(args))?);
        }
        self.0.create_sliding_accumulator(args)
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        if self.is_wide_sum(&args.return_field) {
            return Ok(wide_sum::around(args, |args| self.0.create_groups_accumulator(args))?);
        }
        let corrected = float_extremes::accumulator(self.stock().as_ref(), args.return_type());
        corrected.map_or_else(|| self.0.create_groups_accumulator(args), Ok)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        self.stock().reverse_expr()
    }

    fn is_descending(&self) -> Option<bool> {
        self.0.is_descending()
    }

    fn set_monotonicity(&self, data_type: &DataType) -> SetMonotonicity {
        self.stock().set_monotonicity(data_type)
    }

    fn value_from_stats(&self, args: &StatisticsArgs) -> Option<ScalarValue> {
        // A sum in the statistics may have wrapped.
        self.0.value_from_stats(args).filter(|_| !self.stock().is::<Sum>())
    }
}
