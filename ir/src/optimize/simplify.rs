//! Algebraic identities. Each holds to the bit for floats, and for none.

use super::effects::is_inert;
use super::fold::{truth, without_some};
use super::loops::merged_item;
use super::walk::{as_apply, bottom_up, is_constant, is_path};
use crate::{
    BinaryOp, Builder, CastMode, Expr, Kind, LazyOp, Literal, MergeOp, Op, Scalar, Type, UnaryOp, build,
    eval, with_stack,
};

pub(super) fn run(body: &Expr) -> Expr {
    bottom_up(body, &mut simplify)
}

fn simplify(expr: &Expr) -> Option<Expr> {
    let simpler = match expr.kind() {
        Kind::If(condition, then, otherwise) => choice(condition, then, otherwise).or_else(|| filter(expr)),
        Kind::Lazy(LazyOp::Coalesce, left, right) => with_default(left, right),
        Kind::Lazy(op, left, right) => {
            let strict = if *op == LazyOp::And { BinaryOp::And } else { BinaryOp::Or };
            with_constant(strict, left, without_some(right).as_literal()?)
        }
        Kind::Apply(op, operands) => operator(op, operands),
        _ => None,
    }?;
    Some(if expr.ty().is_optional() { simpler.optional() } else { simpler })
}

fn operator(op: &Op, operands: &[Expr]) -> Option<Expr> {
    let is_lifted =
        matches!(op, Op::Unary(_) | Op::Binary(_) | Op::Cast(..)) && *op != Op::Binary(BinaryOp::Compare);
    if is_lifted && operands.iter().any(|operand| !without_some(operand).is(operand)) {
        let plain = build::apply(op.clone(), operands.iter().map(|operand| without_some(operand).clone()));
        return Some(simplify(&plain).unwrap_or(plain));
    }
    match (op, operands) {
        (Op::Unary(op), [x]) => unary(*op, x),
        (Op::Binary(op), [x, y]) if let Some(constant) = y.as_literal() => with_constant(*op, x, constant),
        (Op::Binary(op), [x, y]) if commutes(*op) => with_constant(*op, y, x.as_literal()?),
        (Op::Cast(mode, to), [x]) => cast(*mode, *to, x),
        (Op::Select, [condition, x, y]) => choice(condition, x, y),
        (Op::ValueOr, [x, y]) => with_default(x, y),
        (Op::Result, [builder]) => written_out(builder),
        _ => None,
    }
}

/// Whether the operands can change places.
pub(super) fn commutes(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(op, Add | Mul | CheckedAdd | CheckedMul | And | Or | Xor | Eq | Ne)
}

fn unary(op: UnaryOp, operand: &Expr) -> Option<Expr> {
    match (op, as_apply(operand)?) {
        (UnaryOp::Neg | UnaryOp::Not, (Op::Unary(inner), [x])) if *inner == op => Some(x.clone()),
        (UnaryOp::Not, (Op::Binary(comparison), [x, y])) => {
            let opposite = match comparison {
                BinaryOp::Eq => BinaryOp::Ne,
                BinaryOp::Ne => BinaryOp::Eq,
                // A NaN is neither less than a number nor at least as great.
                _ if x.ty().scalar().is_some_and(Scalar::is_float) => return None,
                BinaryOp::Lt => BinaryOp::Ge,
                BinaryOp::Le => BinaryOp::Gt,
                BinaryOp::Gt => BinaryOp::Le,
                BinaryOp::Ge => BinaryOp::Lt,
                _ => return None,
            };
            Some(x.clone().binary(opposite, y.clone()))
        }
        _ => None,
    }
}

/// `x op constant`.
fn with_constant(op: BinaryOp, x: &Expr, constant: Literal) -> Option<Expr> {
    use BinaryOp::*;
    if let Some(float) = constant.as_float() {
        return with_float(op, x, float, constant.ty());
    }
    let value = constant.bits();
    let is_all_ones = constant == Literal::from_bits(constant.ty(), -1);
    let absorbs = match op {
        Add | Sub | CheckedAdd | CheckedSub | Or | Xor | Shl | Shr if value == 0 => return Some(x.clone()),
        Mul | CheckedMul | Div if value == 1 => return Some(x.clone()),
        And if is_all_ones => return Some(x.clone()),
        Add | Mul
            if let Some((Op::Binary(inner), [x, first])) = as_apply(x)
                && *inner == op =>
        {
            let both = eval::binary(op, first.as_literal()?, constant).ok()?;
            return Some(x.clone().binary(op, build::literal(both)));
        }
        _ if op.is_comparison() => {
            let narrow = widened(x)?;
            let constant = eval::cast(CastMode::Try, narrow.ty().scalar()?, constant).ok()??;
            return Some(narrow.clone().binary(op, build::literal(constant)));
        }
        Mul | CheckedMul | And => value == 0,
        Or => is_all_ones,
        _ => false,
    };
    // Only three-valued logic lets a constant absorb a none.
    let is_known = !x.ty().is_optional() || constant.ty() == Scalar::Bool;
    (absorbs && is_known && is_inert(x)).then(|| build::literal(constant))
}

fn with_float(op: BinaryOp, x: &Expr, constant: f64, ty: Scalar) -> Option<Expr> {
    const MANTISSA: u64 = (1 << 52) - 1;
    match op {
        BinaryOp::Mul | BinaryOp::Div if constant == 1.0 => Some(x.clone()),
        // `-0.0 + 0.0` is `0.0`, so only these zeros change nothing.
        BinaryOp::Add if constant == 0.0 && constant.is_sign_negative() => Some(x.clone()),
        BinaryOp::Sub if constant == 0.0 && constant.is_sign_positive() => Some(x.clone()),
        // The reciprocal of a power of two is exact, at either width if it is a normal `f32`.
        BinaryOp::Div if constant.to_bits() & MANTISSA == 0 && (constant.recip() as f32).is_normal() => {
            let reciprocal = eval::cast(CastMode::Wrapping, ty, constant.recip().into()).ok()??;
            Some(x.clone() * build::literal(reciprocal))
        }
        _ => None,
    }
}

/// The operand of a cast between integers that keeps every value.
fn widened(expr: &Expr) -> Option<&Expr> {
    let (Op::Cast(CastMode::Wrapping, to), [x]) = as_apply(expr)? else { return None };
    let from = x.ty().scalar()?;
    (from.is_integer() && to.is_integer() && from.always_fits(*to)).then_some(x)
}

fn cast(mode: CastMode, to: Scalar, operand: &Expr) -> Option<Expr> {
    let narrow = widened(operand).filter(|_| mode != CastMode::Bits).unwrap_or(operand);
    let from = narrow.ty().scalar()?;
    if from == to {
        return Some(narrow.clone());
    }
    let cannot_miss = matches!(mode, CastMode::Checked | CastMode::Try) && from.always_fits(to);
    let mode = if cannot_miss { CastMode::Wrapping } else { mode };
    (cannot_miss || !narrow.is(operand)).then(|| narrow.clone().cast(mode, to))
}

/// `if` or `select`.
fn choice(condition: &Expr, then: &Expr, otherwise: &Expr) -> Option<Expr> {
    match (truth(then), truth(otherwise)) {
        (Some(true), Some(false)) => Some(condition.clone()),
        (Some(false), Some(true)) => Some(!condition.clone()),
        _ => {
            let are_alike = (is_path(then) || is_constant(then)) && then == otherwise;
            (are_alike && is_inert(condition)).then(|| then.clone())
        }
    }
}

/// Brings a conditional merge to the form `if(a && b, merge(builder, ..), builder)`.
fn filter(expr: &Expr) -> Option<Expr> {
    let Kind::If(condition, then, otherwise) = expr.kind() else { return None };
    let (condition, then, otherwise) = match then.kind() {
        _ if !expr.ty().is_builder() => return None,
        Kind::If(second, merge, skip) if is_path(skip) && skip == otherwise => {
            (condition.clone().lazy(LazyOp::And, second.clone()), merge, skip)
        }
        _ if is_path(then) && !is_path(otherwise) => (!condition.clone(), otherwise, then),
        _ => return None,
    };
    Some(expr.with_kind(Kind::If(condition, then.clone(), otherwise.clone())))
}

/// `value_or` or `coalesce`. A three-valued conjunction is true just when each conjunct is.
fn with_default(optional: &Expr, default: &Expr) -> Option<Expr> {
    match optional.kind() {
        _ if matches!(default.kind(), Kind::Apply(Op::None(_), _)) => Some(optional.clone()),
        Kind::Lazy(LazyOp::And, left, right)
            if default.as_literal() == Some(false.into()) && !right.can_fail() =>
        {
            let holds = |conjunct: &Expr| match with_stack(|| with_default(conjunct, default)) {
                Some(conjunction) => conjunction,
                None if conjunct.ty().is_optional() => conjunct.clone().value_or(default.clone()),
                None => conjunct.clone(),
            };
            optional.ty().is_optional().then(|| holds(left).lazy(LazyOp::And, holds(right)))
        }
        _ => None,
    }
}

/// The result of a new builder after a few merges, such as unrolling leaves.
fn written_out(mut builder: &Expr) -> Option<Expr> {
    let mut items = Vec::new();
    while let (Op::Merge, [earlier, _]) = as_apply(builder)? {
        items.push(merged_item(builder, earlier)?.clone());
        builder = earlier;
    }
    items.reverse();
    let (Op::NewBuilder(kind), []) = as_apply(builder)? else { return None };
    match &**kind {
        Builder::Appender(item) => Some(build::apply(Op::MakeVector(item.clone()), items)),
        Builder::Merger(fold) if let (Type::Scalar(scalar), [MergeOp::Add]) = (fold.ty(), fold.ops()) => {
            Some(
                items
                    .into_iter()
                    .fold(build::literal(Literal::from_bits(*scalar, 0)), |sum, item| sum + item),
            )
        }
        _ => None,
    }
}
