//! Turns `if`, `&&`, `||` and `coalesce` into `select`, `&`, `|` and `value_or` where the side that they would
//! skip is cheap and harmless. `@(predicate: true)` waives the cost, and `@(predicate: false)` keeps the branch.
//!
//! An `if` around a merge stays, and so do the `&&`s between its conjuncts: backends stage those as filters.

use super::cost::Cost;
use super::effects::is_inert;
use super::walk::{Reach, for_children, map_children};
use crate::{BinaryOp, Expr, Kind, LazyOp, Op};

/// The most operations that are worth doing to save a branch.
const MAX_OPERATIONS: usize = 32;
/// The most nodes that are looked at to count them.
const MAX_NODES: usize = 4 * MAX_OPERATIONS;

pub(super) fn run(expr: &Expr) -> Expr {
    let is_filter = matches!(expr.kind(), Kind::If(..)) && expr.ty().is_builder();
    let expr =
        map_children(
            expr,
            |child, reach| {
                if is_filter && reach == Reach::Always { conjuncts(child) } else { run(child) }
            },
        );
    let (op, operands) = match expr.kind() {
        Kind::If(condition, then, otherwise) if !is_filter => (Op::Select, vec![condition, then, otherwise]),
        Kind::Lazy(LazyOp::And, left, right) => (Op::Binary(BinaryOp::And), vec![left, right]),
        Kind::Lazy(LazyOp::Or, left, right) => (Op::Binary(BinaryOp::Or), vec![left, right]),
        Kind::Lazy(LazyOp::Coalesce, left, right) => (Op::ValueOr, vec![left, right]),
        _ => return expr,
    };
    let skipped = &operands[1..];
    let is_wanted = expr.flag("predicate").unwrap_or_else(|| skipped.iter().all(|side| is_cheap(side)));
    if is_wanted && skipped.iter().all(|side| is_inert(side)) {
        expr.with_kind(Kind::Apply(op, operands.into_iter().cloned().collect()))
    } else {
        expr
    }
}

fn conjuncts(condition: &Expr) -> Expr {
    match condition.kind() {
        Kind::Lazy(LazyOp::And, ..) if condition.flag("predicate").is_none() => {
            map_children(condition, |conjunct, _| conjuncts(conjunct))
        }
        _ => run(condition),
    }
}

fn is_cheap(expr: &Expr) -> bool {
    expr.size() <= MAX_NODES && operations(expr) <= MAX_OPERATIONS
}

fn operations(expr: &Expr) -> usize {
    let mut count = match Cost::of_node(expr) {
        Cost::Free => 0,
        Cost::Cheap => 1,
        _ => return MAX_OPERATIONS + 1,
    };
    for_children(expr, |child, _| count += operations(child));
    count
}
