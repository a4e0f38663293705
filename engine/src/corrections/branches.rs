//! Keeps a boolean `CASE` lazy where a branch can fail.
//!
//! DataFusion rewrites `CASE WHEN g THEN e END` into `g AND e`, which computes `e` for rows that `g` excludes. It
//! leaves `CASE true WHEN g THEN e END` alone.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan, lit};

use super::rewrite::{Correction, node_has, rewrite_expressions};
use crate::fallible::can_fail;

pub const KEEP_BRANCHES: Correction =
    Correction { name: "arcweld_keep_branches", concerns, applies, correct };

fn concerns(expr: &Expr) -> bool {
    match expr {
        Expr::Case(case) => case.expr.is_none(),
        Expr::ScalarFunction(call) => matches!(call.name(), "coalesce" | "nvl" | "nvl2"),
        _ => false,
    }
}

fn applies(expr: &Expr, schema: &DFSchema) -> bool {
    as_case(expr, schema).is_some_and(|case| has_guarded_failure(&case, schema))
}

fn correct(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up_with_subqueries(|node| match node_has(&node, concerns)? {
        true => rewrite_expressions(node, keep_branches),
        false => Ok(Transformed::no(node)),
    })
}

pub fn keep_branches(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expr.transform_up(|part| Ok(keep_lazy(part, schema)))
}

fn keep_lazy(expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    match as_case(&expr, schema).filter(|case| has_guarded_failure(case, schema)) {
        Some(case) => Transformed::yes(Expr::Case(Case { expr: Some(Box::new(lit(true))), ..case })),
        None => Transformed::no(expr),
    }
}

/// The `CASE` that an expression is or becomes, if DataFusion may go on to make logic of it.
fn as_case(expr: &Expr, schema: &DFSchema) -> Option<Case> {
    let is_boolean = || expr.get_type(schema).is_ok_and(|result| result == DataType::Boolean);
    let arm =
        |tested: &Expr, result: &Expr| (Box::new(tested.clone().is_not_null()), Box::new(result.clone()));
    match expr {
        _ if !concerns(expr) => None,
        // Constant results become boolean when the CASE is compared with another constant.
        Expr::Case(case) => {
            let has_constant_results = case.when_then_expr.iter().all(|(_, then)| !then.any_column_refs());
            (has_constant_results || is_boolean()).then(|| case.clone())
        }
        Expr::ScalarFunction(call) if is_boolean() => {
            let (last, earlier) = call.args.split_last()?;
            let arms = match (call.name(), earlier) {
                ("nvl2", [tested, result]) => vec![arm(tested, result)],
                _ => earlier.iter().map(|argument| arm(argument, argument)).collect(),
            };
            Some(Case::new(None, arms, Some(Box::new(last.clone()))))
        }
        _ => None,
    }
}

/// The first condition is computed for every row in any case.
fn has_guarded_failure(case: &Case, schema: &DFSchema) -> bool {
    let parts = case.when_then_expr.iter().flat_map(|(when, then)| [when, then]).chain(&case.else_expr);
    parts.skip(1).any(|part| can_fail(part, schema))
}
