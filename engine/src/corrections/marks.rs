//! Plans `IN` and `EXISTS` in a select list or an aggregate, which DataFusion does only in a filter.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::rewrite::{node_has, rewrite_expressions};

fn is_test(expr: &Expr) -> bool {
    matches!(expr, Expr::Exists(_) | Expr::InSubquery(_))
}

/// Has each test read the mark of a join below the node.
pub fn join_marks(node: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    if !matches!(node, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_)) || !node_has(&node, is_test)? {
        return Ok(Transformed::no(node));
    }
    let mut input = node.inputs()[0].clone();
    let marked = rewrite_expressions(node, |expr, _| {
        expr.transform_up(|part| {
            let Some((join, mark)) = mark_join(&input, &part, config)? else {
                return Ok(Transformed::no(part));
            };
            input = join;
            Ok(Transformed::yes(mark))
        })
    })?;
    marked.map_data(|node| node.with_new_exprs(node.expressions(), vec![input]))
}

/// The join and the mark that DataFusion would use for this test inside a filter's predicate.
fn mark_join(
    input: &LogicalPlan,
    test: &Expr,
    config: &dyn OptimizerConfig,
) -> Result<Option<(LogicalPlan, Expr)>> {
    if !is_test(test) {
        return Ok(None);
    }
    let filter = Filter::try_new(test.clone().is_true(), Arc::new(input.clone()))?;
    let planned = DecorrelatePredicateSubquery::new().rewrite(LogicalPlan::Filter(filter), config)?.data;
    if let LogicalPlan::Projection(projection) = &planned
        && let LogicalPlan::Filter(Filter { predicate: Expr::IsTrue(mark), input: join, .. }) =
            &*projection.input
    {
        return Ok(Some((LogicalPlan::clone(join), Expr::clone(mark))));
    }
    Ok(None)
}
