//! Feeds the dynamic filter by which a hash join prunes the scans under its probe side.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::{Accumulator, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, InListExpr, lit};
use datafusion::physical_expr::{PhysicalExpr, conjunction};
use datafusion_functions_aggregate_common::min_max::{MaxAccumulator, MinAccumulator};

use super::shape::Shape;
use crate::operators::join::{BuildRows, Prune};
use crate::plan::StockNode;

/// A scan prunes by each value of a list only up to this length.
const MAX_LISTED_KEYS: usize = 20;

type Predicate = Arc<dyn PhysicalExpr>;

/// `None` if no scan listens.
pub fn import(plan: &StockNode, shape: &Shape) -> Option<Prune> {
    let filter = filter_for(plan, &shape.probe)?;
    let keys: Vec<Predicate> = shape.on.iter().map(|(_, probe)| probe.clone()).collect();
    let (schema, nulls, is_null_aware) = (shape.probe.schema(), shape.nulls, shape.is_null_aware);
    Some(Box::new(move |rows: &BuildRows| {
        let Some(filter) = filter.downcast_ref::<DynamicFilterPhysicalExpr>() else { return Ok(()) };
        let mut tests = Vec::new();
        for (position, key) in keys.iter().enumerate() {
            let values: Vec<ArrayRef> =
                rows.chunks.iter().map(|chunk| chunk.keys[position].clone()).collect();
            let matches_null =
                nulls == NullEquality::NullEqualsNull && values.iter().any(|values| values.null_count() > 0);
            // `NOT IN` must see every probe row, if only to know that there is one.
            if !matches_null && !is_null_aware {
                tests.extend(tests_of(key, &values, &schema)?);
            }
        }
        filter.update(conjunction(tests))?;
        filter.mark_complete();
        Ok(())
    }))
}

/// A join's dynamic filter, if a scan in `plan` listens to it.
pub fn filter_for(join: &StockNode, plan: &StockNode) -> Option<Predicate> {
    join.dynamic_expressions_produced().pop().filter(|filter| is_used(filter, plan))
}

fn is_used(filter: &Predicate, probe: &StockNode) -> bool {
    let is_filter = |expr: &Predicate| Ok(expr.expression_id() == filter.expression_id());
    let mut stop_at_filter = |root: &Predicate| {
        Ok(if root.exists(is_filter)? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    let uses = |node: &StockNode| Ok(node.apply_expressions(&mut stop_at_filter)? == TreeNodeRecursion::Stop);
    probe.exists(uses).unwrap_or(true)
}

/// What holds of a key that is one of `values`.
fn tests_of(key: &Predicate, values: &[ArrayRef], schema: &Schema) -> Result<Vec<Predicate>> {
    let data_type = key.data_type(schema)?;
    let rows: usize = values.iter().map(|values| values.len() - values.null_count()).sum();
    if rows == 0 {
        return Ok(vec![lit(false)]);
    }
    // Statistics of floats say nothing of NaN, which joins.
    if values[0].data_type().is_floating() {
        return Ok(Vec::new());
    }
    let bound = |mut extreme: Box<dyn Accumulator>, op| -> Result<Predicate> {
        values.chunks(1).try_for_each(|values| extreme.update_batch(values))?;
        Ok(Arc::new(BinaryExpr::new(key.clone(), op, lit(extreme.evaluate()?.cast_to(&data_type)?))))
    };
    let mut tests = vec![
        bound(Box::new(MinAccumulator::try_new(values[0].data_type())?), Operator::GtEq)?,
        bound(Box::new(MaxAccumulator::try_new(values[0].data_type())?), Operator::LtEq)?,
    ];
    if values.iter().map(|values| values.len()).sum::<usize>() <= MAX_LISTED_KEYS {
        let list = concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        tests.push(Arc::new(InListExpr::try_new_from_array(key.clone(), list, false, schema)?));
    }
    Ok(tests)
}
