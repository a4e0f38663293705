//! Turns `select`, `&`, `|` and `value_or` into `if`, `&&`, `||` and `coalesce` where that skips expensive work
//! which cannot fail. `@(predicate: true)` keeps the strict form.

use super::cost::Cost;
use super::walk::{Reach, map_children};
use crate::{BinaryOp, Expr, Kind, LazyOp, Op, Type};

pub(super) fn run(body: &Expr) -> Expr {
    rewrite(body).0
}

/// What is known of a whole subtree, gathered on the way up so that none is searched twice.
#[derive(Clone, Copy, Default)]
struct Work {
    is_expensive: bool,
    consumes_builder: bool,
    is_skippable: bool,
}

impl Work {
    fn is_worth_skipping(self) -> bool {
        self.is_expensive && self.is_skippable
    }
}

fn rewrite(expr: &Expr) -> (Expr, Work) {
    let mut is_expensive = Cost::of_node(expr) >= Cost::Expensive;
    let mut consumes_builder = matches!(expr.kind(), Kind::Var(_, ty) if ty.is_builder());
    let mut children = [Work::default(); 3];
    let mut slots = children.iter_mut();
    let expr = map_children(expr, |child, reach| {
        let (child, work) = rewrite(child);
        is_expensive |= work.is_expensive;
        consumes_builder |= work.consumes_builder && reach != Reach::Repeated;
        if let Some(slot) = slots.next() {
            *slot = work;
        }
        child
    });
    let is_skippable = !consumes_builder && !expr.can_fail() && !expr.is_volatile();
    let lazy = lazy_form(&expr, children).filter(|_| expr.flag("predicate") != Some(true));
    let expr = lazy.map_or_else(|| expr.clone(), |kind| expr.with_kind(kind));
    (expr, Work { is_expensive, consumes_builder, is_skippable })
}

fn lazy_form(expr: &Expr, [first, second, third]: [Work; 3]) -> Option<Kind> {
    let Kind::Apply(op, operands) = expr.kind() else { return None };
    match (op, &operands[..]) {
        (Op::Binary(op @ (BinaryOp::And | BinaryOp::Or)), [x, y]) if *expr.ty().required() == Type::BOOL => {
            let op = if *op == BinaryOp::And { LazyOp::And } else { LazyOp::Or };
            if second.is_worth_skipping() {
                Some(Kind::Lazy(op, x.clone(), y.clone()))
            } else {
                (first.is_worth_skipping() && !second.is_expensive)
                    .then(|| Kind::Lazy(op, y.clone(), x.clone()))
            }
        }
        (Op::ValueOr, [x, y]) if second.is_worth_skipping() => {
            Some(Kind::Lazy(LazyOp::Coalesce, x.clone(), y.clone()))
        }
        (Op::Select, [condition, x, y]) if *condition.ty() == Type::BOOL => {
            let pays =
                second.is_skippable && third.is_skippable && (second.is_expensive || third.is_expensive);
            pays.then(|| Kind::If(condition.clone(), x.clone(), y.clone()))
        }
        _ => None,
    }
}
