//! Lets an inner `WHERE` guard an outer one that can fail.
//!
//! When DataFusion pushes one filter onto another it makes one `AND` of them, whose terms may run in any order and on
//! every row. So the terms that can fail go into a `CASE` on the inner predicate first.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Case, Expr, Filter, LogicalPlan, lit};
use datafusion::optimizer::OptimizerConfig;

use crate::fallible::can_fail;

/// Merges a stack of filters, if any but the lowest can fail.
pub fn merge_guarded(node: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    let (mut predicates, mut input) = (Vec::new(), &node);
    while let LogicalPlan::Filter(filter) = input {
        predicates.push(&filter.predicate);
        input = &filter.input;
    }
    let Some((lowest, above)) = predicates.split_last() else { return Ok(Transformed::no(node)) };
    if !above.iter().any(|predicate| can_fail(predicate, input.schema())) {
        return Ok(Transformed::no(node));
    }
    // From the top down, so that each predicate is written twice at most.
    let mut terms: Vec<Expr> = Vec::new();
    for predicate in above.iter().chain([lowest]) {
        let mut inner: Vec<Expr> = split_conjunction(predicate).into_iter().cloned().collect();
        terms.retain(|term| !inner.contains(term) || term.is_volatile());
        let (risky, safe): (Vec<_>, Vec<_>) =
            terms.into_iter().partition(|term| can_fail(term, input.schema()));
        let guarded = conjunction(risky).map(|risky| guard(predicate, risky));
        // The inner terms also stand alone, to be pushed further, but for those that must be computed just once.
        inner.retain(|term| guarded.is_none() || !term.is_volatile());
        terms = inner.into_iter().chain(safe).chain(guarded).collect();
    }
    let merged = Filter::try_new(conjunction(terms).unwrap_or(lit(true)), Arc::new(input.clone()))?;
    Ok(Transformed::yes(LogicalPlan::Filter(merged)))
}

/// DataFusion makes no `AND` of a `CASE` that has a subject.
fn guard(condition: &Expr, risky: Expr) -> Expr {
    let arm = (Box::new(lit(true)), Box::new(risky));
    Expr::Case(Case::new(Some(Box::new(condition.clone())), vec![arm], Some(Box::new(lit(false)))))
}
