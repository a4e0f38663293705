//! Decimal sums that cannot wrap: DataFusion's own accumulators on 256 bits, with a check of the result.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use crate::decimal;

/// An accumulator for the widest decimal, which takes and gives a narrower one. Its state stays wide.
#[derive(Debug)]
pub struct WideSum<A> {
    wide: A,
    result: DataType,
}

pub fn widened(field: &FieldRef) -> FieldRef {
    Arc::new(Field::clone(field).with_data_type(decimal::widest(field.data_type())))
}

/// Wraps the accumulator that `create` makes for the wide type.
pub fn around<A>(
    args: AccumulatorArgs,
    create: impl FnOnce(AccumulatorArgs) -> Result<A>,
) -> Result<Box<WideSum<A>>> {
    let result = args.return_type().clone();
    let wide = create(AccumulatorArgs { return_field: widened(&args.return_field), ..args })?;
    Ok(Box::new(WideSum { wide, result }))
}

fn widen(values: &[ArrayRef]) -> Result<[ArrayRef; 1]> {
    Ok([Arc::new(decimal::widen(&values[0])?)])
}

impl Accumulator for WideSum<Box<dyn Accumulator>> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.wide.update_batch(&widen(values)?)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.wide.retract_batch(&widen(values)?)
    }

    fn supports_retract_batch(&self) -> bool {
        self.wide.supports_retract_batch()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = self.wide.evaluate()?.to_array()?;
        ScalarValue::try_from_array(&decimal::narrow(sum.as_primitive(), &self.result)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.wide.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.wide.merge_batch(states)
    }

    fn size(&self) -> usize {
        self.wide.size()
    }
}

impl GroupsAccumulator for WideSum<Box<dyn GroupsAccumulator>> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.wide.update_batch(&widen(values)?, groups, filter, group_count)
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        self.wide.convert_to_state(&widen(values)?, filter)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        decimal::narrow(self.wide.evaluate(emit_to)?.as_primitive(), &self.result)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.wide.state(emit_to)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.wide.merge_batch(states, groups, group_count)
    }

    fn size(&self) -> usize {
        self.wide.size()
    }
}
