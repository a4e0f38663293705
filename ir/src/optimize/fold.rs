//! Computes what is constant, through `let`s too. An operation that would raise stays, to raise when reached.

use super::Map;
use super::effects::{is_inert, may_drop};
use super::walk::{as_apply, is_constant, map_children, rejoin_lets};
use crate::{BinaryOp, Binding, Expr, Kind, LazyOp, Op, Symbol, Type, build, eval, with_stack};

pub(super) fn run(body: &Expr) -> Expr {
    rewrite(body, &mut Map::default())
}

fn rewrite(expr: &Expr, constants: &mut Map<Symbol, Expr>) -> Expr {
    match expr.kind() {
        Kind::Var(symbol, _) => constants.get(symbol).unwrap_or(expr).clone(),
        Kind::Let(bindings, body) => with_stack(|| {
            let mut kept = Vec::with_capacity(bindings.len());
            for Binding { symbol, value } in bindings {
                let (symbol, value) = (symbol.clone(), rewrite(value, constants));
                if is_constant(&value) {
                    constants.insert(symbol, value);
                } else {
                    kept.push(Binding { symbol, value });
                }
            }
            rejoin_lets(expr, kept, rewrite(body, constants))
        }),
        _ => {
            let expr = map_children(expr, |child, _| rewrite(child, constants));
            match fold(&expr) {
                Some(folded) if expr.ty().is_optional() => folded.optional(),
                Some(folded) => folded,
                None => expr,
            }
        }
    }
}

/// `x` for `some(x)`, and otherwise the expression itself.
pub(super) fn without_some(expr: &Expr) -> &Expr {
    match as_apply(expr) {
        Some((Op::Some, [inner])) => inner,
        _ => expr,
    }
}

/// The value of `true`, `false`, `some(true)` or `some(false)`.
pub(super) fn truth(expr: &Expr) -> Option<bool> {
    without_some(expr).as_literal()?.get()
}

fn is_none(expr: &Expr) -> bool {
    matches!(expr.kind(), Kind::Apply(Op::None(_), _))
}

/// The node's value. Where the node is optional, that may still lack its `some`.
fn fold(expr: &Expr) -> Option<Expr> {
    match expr.kind() {
        Kind::If(condition, then, otherwise) => {
            Some(if truth(condition)? { then } else { otherwise }.clone())
        }
        Kind::Lazy(LazyOp::Coalesce, left, right) if is_none(left) => Some(right.clone()),
        Kind::Lazy(LazyOp::Coalesce, left, _) => present(left),
        Kind::Lazy(op, left, right) => {
            Some(if truth(left)? == (*op == LazyOp::Or) { left } else { right }.clone())
        }
        Kind::Apply(op, operands) => operator(op, operands, expr.ty()),
        _ => None,
    }
}

fn present(optional: &Expr) -> Option<Expr> {
    let inner = without_some(optional);
    (!inner.is(optional)).then(|| inner.clone())
}

fn operator(op: &Op, operands: &[Expr], ty: &Type) -> Option<Expr> {
    let none = || build::none(ty.required().clone());
    let literal = |operand: &Expr| without_some(operand).as_literal();
    let is_lifted = match op {
        Op::Binary(BinaryOp::And | BinaryOp::Or) => *ty.required() != Type::BOOL,
        Op::Binary(op) => *op != BinaryOp::Compare,
        _ => matches!(op, Op::Unary(_) | Op::Cast(..)),
    };
    if is_lifted && operands.iter().any(is_none) {
        return operands.iter().all(is_inert).then(none);
    }
    match (op, operands) {
        (Op::Unary(op), [x]) => eval::unary(*op, literal(x)?).ok().map(build::literal),
        (Op::Binary(op), [x, y])
            if let (Kind::Str(x), Kind::Str(y)) = (without_some(x).kind(), without_some(y).kind()) =>
        {
            eval::comparison(*op, x, y).map(build::literal)
        }
        (Op::Binary(op), [x, y]) => eval::binary(*op, literal(x)?, literal(y)?).ok().map(build::literal),
        (Op::Cast(mode, to), [x]) => {
            Some(eval::cast(*mode, *to, literal(x)?).ok()?.map_or_else(none, build::literal))
        }
        (Op::Select, [condition, x, y]) => {
            let (taken, other) = if truth(condition)? { (x, y) } else { (y, x) };
            may_drop(other).then(|| taken.clone())
        }
        (Op::IsSome, [x]) if is_none(x) => Some(build::literal(false)),
        (Op::IsSome, [x]) => is_inert(&present(x)?).then(|| build::literal(true)),
        (Op::ValueOr, [x, y]) if is_none(x) => Some(y.clone()),
        (Op::ValueOr, [x, y]) => present(x).filter(|_| may_drop(y)),
        (Op::Unwrap, [x]) => present(x),
        (Op::Assert, [condition]) => truth(condition)?.then(|| condition.clone()),
        (Op::Len, [x]) => match x.kind() {
            Kind::Str(bytes) => Some(build::literal(bytes.len() as i64)),
            Kind::Apply(Op::MakeVector(_), items) if is_inert(x) => Some(build::literal(items.len() as i64)),
            _ => None,
        },
        (Op::Lookup, [x, at]) => {
            let (Op::MakeVector(_), items) = as_apply(x)? else { return None };
            let item = items.get(usize::try_from(at.as_literal()?.bits()).ok()?)?;
            is_inert(x).then(|| item.clone())
        }
        _ => None,
    }
}
