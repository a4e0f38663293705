//! What is lost or risked when an expression is evaluated more or less often.

use super::walk::{Reach, for_children};
use crate::{Expr, Kind, Op};

/// Whether it uses up a builder variable, and so must stay on just the paths where it is.
pub(super) fn consumes_builder(expr: &Expr) -> bool {
    let mut found = matches!(expr.kind(), Kind::Var(_, ty) if ty.is_builder());
    // A lambda can reach no builder from outside.
    for_children(expr, |child, reach| found = found || (reach != Reach::Repeated && consumes_builder(child)));
    found
}

/// Whether evaluating it on more paths, or on fewer, changes nothing but the time taken.
pub(super) fn is_inert(expr: &Expr) -> bool {
    !expr.can_fail() && !expr.is_volatile() && !consumes_builder(expr)
}

/// Whether it can go when its value is unused. An `assert` or a `raise` is there for its error, and stays.
pub(super) fn may_drop(expr: &Expr) -> bool {
    let is_check = |part: &Expr| matches!(part.kind(), Kind::Apply(Op::Assert | Op::Raise(..), _));
    !(consumes_builder(expr) || (expr.can_fail() && expr.descendants().any(is_check)))
}
