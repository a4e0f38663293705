//! Keeps a stock top-k from taking one zero of a float for the other.
//!
//! It sorts -0.0 first, but drops rows by comparisons, to which the zeros are equal. So each float key is followed by
//! its reciprocal, which tells them apart and changes no order.

use std::any::Any;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, cast, lit};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;

use crate::columns::value_type;
use crate::plan::StockNode;

/// The filter by which a top-k prunes its scans.
pub fn pruning_filter(sort: &SortExec) -> Option<Arc<DynamicFilterPhysicalExpr>> {
    (sort.dynamic_expressions_produced().pop()? as Arc<dyn Any + Send + Sync>).downcast().ok()
}

/// An operator that DataFusion is to run, corrected if it is such a top-k.
pub fn tell_zeros_apart(node: StockNode) -> Result<StockNode> {
    let Some((sort, filter)) = node.downcast_ref().and_then(|sort| Some((sort, pruning_filter(sort)?)))
    else {
        return Ok(node);
    };
    let (schema, mut keys) = (sort.input().schema(), Vec::new());
    for key in sort.expr() {
        keys.push(key.clone());
        if value_type(&key.expr.data_type(&schema)?).is_floating() {
            let float = cast(key.expr.clone(), &schema, DataType::Float64)?;
            let reciprocal = BinaryExpr::new(lit(1.0), Operator::Divide, float);
            keys.push(PhysicalSortExpr::new(Arc::new(reciprocal), key.options));
        }
    }
    let Some(keys) = LexOrdering::new(keys).filter(|keys| keys != sort.expr()) else { return Ok(node) };
    let corrected =
        SortExec::new(keys, sort.input().clone()).with_preserve_partitioning(sort.preserve_partitioning());
    Ok(Arc::new(corrected.with_fetch(sort.fetch()).with_dynamic_filter_expr(filter)?))
}
