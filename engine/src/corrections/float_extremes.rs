//! Grouped `min` and `max` of floats in the total order, which the ungrouped ones already use.

use std::cmp::Ordering;

use datafusion::arrow::array::{ArrowNativeTypeOp, ArrowPrimitiveType};
use datafusion::arrow::datatypes::{DataType, Float16Type, Float32Type, Float64Type};
use datafusion::logical_expr::{AggregateUDFImpl, GroupsAccumulator};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

/// The accumulator for `function`, if that is `min` or `max` and the type is a float.
pub fn accumulator(
    function: &dyn AggregateUDFImpl,
    data_type: &DataType,
) -> Option<Box<dyn GroupsAccumulator>> {
    let better = if function.is_descending()? { Ordering::Greater } else { Ordering::Less };
    match data_type {
        DataType::Float16 => Some(keeping::<Float16Type>(better)),
        DataType::Float32 => Some(keeping::<Float32Type>(better)),
        DataType::Float64 => Some(keeping::<Float64Type>(better)),
        _ => None,
    }
}

fn keeping<T: ArrowPrimitiveType + Send>(better: Ordering) -> Box<dyn GroupsAccumulator> {
    let worst =
        if better == Ordering::Less { T::Native::MAX_TOTAL_ORDER } else { T::Native::MIN_TOTAL_ORDER };
    let keep_better = move |best: &mut T::Native, value: T::Native| {
        if value.compare(*best) == better {
            *best = value;
        }
    };
    Box::new(PrimitiveGroupsAccumulator::<T, _>::new(&T::DATA_TYPE, keep_better).with_starting_value(worst))
}
