//! Traversals that know how often each child is evaluated.
//!
//! A *region* is an expression with all that is evaluated exactly once along with it. Each branch, each lazy
//! operand and each lambda's body starts a region of its own.

use crate::{Binding, Expr, Kind, Op, build, with_stack};

/// How often an expression is evaluated for each evaluation of one around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    /// Exactly once.
    #[default]
    Always,
    /// At most once.
    Guarded,
    /// Any number of times.
    Repeated,
}

/// The reach of each child in turn.
fn reaches(kind: &Kind) -> impl FnMut() -> Reach + use<> {
    let (mut strict, rest) = match kind {
        Kind::If(..) | Kind::Lazy(..) => (1, Reach::Guarded),
        Kind::For(l) => {
            (l.iters.iter().map(|iter| iter.children().count()).sum::<usize>() + 1, Reach::Repeated)
        }
        Kind::Iterate(..) | Kind::Sort(..) => (1, Reach::Repeated),
        _ => (0, Reach::Always),
    };
    move || {
        let reach = if strict > 0 { Reach::Always } else { rest };
        strict = strict.saturating_sub(1);
        reach
    }
}

/// Visits each child, in the order of evaluation.
pub(super) fn for_children<'a>(expr: &'a Expr, mut visit: impl FnMut(&'a Expr, Reach)) {
    let mut reach = reaches(expr.kind());
    with_stack(|| match expr.kind() {
        Kind::Apply(_, operands) => operands.iter().for_each(|operand| visit(operand, Reach::Always)),
        kind => kind.children().into_iter().for_each(|child| visit(child, reach())),
    });
}

/// As [`Expr::map_children`], but it builds nothing unless a child changes: most passes change few nodes.
pub(super) fn map_children<'a>(expr: &'a Expr, mut rewrite: impl FnMut(&'a Expr, Reach) -> Expr) -> Expr {
    if expr.size() == 1 {
        return expr.clone();
    }
    let mut changes = Vec::new();
    let mut position = 0;
    for_children(expr, |child, reach| {
        let rewritten = rewrite(child, reach);
        if !rewritten.is(child) {
            changes.push((position, rewritten));
        }
        position += 1;
    });
    if changes.is_empty() {
        return expr.clone();
    }
    let mut changes = changes.into_iter().peekable();
    let mut positions = 0..;
    expr.with_kind(expr.kind().map_children(|child| {
        let position = positions.next();
        changes.next_if(|(at, _)| Some(*at) == position).map_or_else(|| child.clone(), |(_, new)| new)
    }))
}

/// Applies `rule` to each node, children first. It gives `None` to keep a node.
pub(super) fn bottom_up(expr: &Expr, rule: &mut impl FnMut(&Expr) -> Option<Expr>) -> Expr {
    let expr = map_children(expr, |child, _| bottom_up(child, rule));
    rule(&expr).unwrap_or(expr)
}

/// The bindings at the head of an expression, if any, and what follows them.
pub(super) fn split_lets(expr: &Expr) -> (&[Binding], &Expr) {
    match expr.kind() {
        Kind::Let(bindings, body) => (bindings, body),
        _ => (&[], expr),
    }
}

/// `body` under `bindings`, which is `original` itself if that is made of the same parts.
pub(super) fn rejoin_lets(original: &Expr, bindings: Vec<Binding>, body: Expr) -> Expr {
    let (old_bindings, old_body) = split_lets(original);
    let is_same = body.is(old_body)
        && bindings.len() == old_bindings.len()
        && bindings.iter().zip(old_bindings).all(|(new, old)| new.value.is(&old.value));
    if is_same { original.clone() } else { build::scope(bindings, body) }
}

/// The operator and the operands of a strict operation.
pub(super) fn as_apply(expr: &Expr) -> Option<(&Op, &[Expr])> {
    match expr.kind() {
        Kind::Apply(op, operands) => Some((op, operands)),
        _ => None,
    }
}

/// Whether it is a variable, or a field a few levels inside one.
pub(super) fn is_path(expr: &Expr) -> bool {
    match as_apply(expr) {
        Some((Op::Field(_), [record])) => expr.depth() <= 4 && is_path(record),
        _ => matches!(expr.kind(), Kind::Var(..)),
    }
}

/// Whether it is a scalar or a string constant, optional or not.
pub(super) fn is_constant(expr: &Expr) -> bool {
    match as_apply(expr) {
        Some((Op::Some, [inner])) => is_constant(inner),
        Some((op, _)) => matches!(op, Op::None(_)),
        None => matches!(expr.kind(), Kind::Literal(_) | Kind::Str(_)),
    }
}
