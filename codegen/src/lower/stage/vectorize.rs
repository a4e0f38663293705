//! Decides what can be lowered for a vector of rows.

use arcweld_ir::{BinaryOp, Builder, Expr, Kind, MergeOp, Op, Scalar, Symbol, Type, UnaryOp, with_stack};

use crate::lower::collections::is_constant_vector;
use crate::lower::strings::viewed_variable;

/// How the values of a loop's own variable can be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// As vectors of lanes.
    Lanes,
    /// As vectors of string views.
    Views,
    OneRow,
}

/// Whether some of the lanes may be off where an expression is evaluated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lanes {
    All,
    Masked,
}

/// Whether a value of this type can be a vector of lanes.
fn has_lanes(ty: &Type) -> bool {
    !ty.any(&mut |part| !matches!(part, Type::Scalar(_) | Type::Opt(_) | Type::Struct(_)))
}

/// Whether vectors of it are stored by one instruction, and its flags by another.
pub(super) fn is_narrow(ty: &Type) -> bool {
    matches!(ty.required(), Type::Scalar(scalar) if *scalar != Scalar::I128)
}

/// `access` is `None` for a variable that is not one of the loop's own.
pub(super) struct Vectorizer<F: Fn(&Symbol) -> Option<Access>> {
    pub builder: Symbol,
    pub machine_lanes: u8,
    pub access: F,
}

impl<F: Fn(&Symbol) -> Option<Access>> Vectorizer<F> {
    pub fn accepts(&self, expr: &Expr, lanes: Lanes) -> bool {
        let all = |exprs: &[&Expr], lanes| exprs.iter().all(|expr| with_stack(|| self.accepts(expr, lanes)));
        (expr.ty().is_builder() || has_lanes(expr.ty()))
            && match expr.kind() {
                Kind::Literal(_) => true,
                Kind::Var(symbol, _) => (self.access)(symbol).is_none_or(|access| access == Access::Lanes),
                Kind::Let(..) => all(&expr.kind().children(), lanes),
                Kind::If(condition, then, otherwise) => {
                    all(&[condition], lanes) && all(&[then, otherwise], Lanes::Masked)
                }
                Kind::Lazy(_, left, right) => all(&[left], lanes) && all(&[right], Lanes::Masked),
                Kind::Apply(op, operands)
                    if viewed_variable(op, operands).and_then(&self.access) == Some(Access::Views) =>
                {
                    true
                }
                Kind::Apply(op @ (Op::Len | Op::Lookup), operands) => {
                    self.is_table(&operands[0])
                        && (*op == Op::Len
                            || (is_narrow(expr.ty())
                                && !expr.ty().is_optional()
                                && all(&[&operands[1]], lanes)))
                }
                Kind::Apply(op, operands) => {
                    self.accepts_op(op, operands, lanes) && all(&expr.kind().children(), lanes)
                }
                Kind::Str(_) | Kind::For(_) | Kind::Iterate(..) | Kind::Sort(..) => false,
            }
    }

    /// Whether it is a vector that is the same for all rows.
    fn is_table(&self, expr: &Expr) -> bool {
        match expr.kind() {
            Kind::Var(symbol, Type::Vec(_)) => (self.access)(symbol).is_none(),
            Kind::Apply(op, operands) => is_constant_vector(op, operands),
            _ => false,
        }
    }

    /// Whether it is the loop's builder, or a field of it, with nothing merged yet.
    fn is_untouched(&self, builder: &Expr) -> bool {
        match builder.kind() {
            Kind::Var(symbol, _) => *symbol == self.builder,
            Kind::Apply(Op::Field(_), operands) => self.is_untouched(&operands[0]),
            _ => false,
        }
    }

    fn accepts_op(&self, op: &Op, operands: &[Expr], lanes: Lanes) -> bool {
        let scalar = operands.first().and_then(|first| first.ty().scalar());
        let (is_wide, is_float) = (scalar == Some(Scalar::I128), scalar.is_some_and(Scalar::is_float));
        match op {
            // These call a function for each lane, which is wasted on those that are off.
            Op::Unary(op) if *op >= UnaryOp::Exp => lanes == Lanes::All,
            Op::Binary(BinaryOp::Rem | BinaryOp::Pow) if is_float => lanes == Lanes::All,
            // It takes some twenty instructions, which beats one scalar multiplication only in wide registers.
            Op::Binary(BinaryOp::CheckedMul) => !is_wide || self.machine_lanes >= 8,
            Op::Binary(BinaryOp::Mul | BinaryOp::Div | BinaryOp::Rem) => !is_wide,
            Op::Binary(BinaryOp::Shl | BinaryOp::Shr) => !is_wide || operands[1].as_literal().is_some(),
            Op::Cast(_, to) => !(is_wide && to.is_float() || is_float && *to == Scalar::I128),
            Op::Merge => match operands[0].ty() {
                Type::Builder(builder) => self.accepts_merge(builder, &operands[0], lanes),
                _ => false,
            },
            Op::Unary(_) | Op::Binary(_) | Op::Select | Op::MakeStruct | Op::Field(_) => true,
            Op::Some | Op::None(_) | Op::IsSome | Op::ValueOr | Op::Unwrap | Op::Assert | Op::Raise(..) => {
                true
            }
            _ => false,
        }
    }

    fn accepts_merge(&self, builder: &Builder, expr: &Expr, lanes: Lanes) -> bool {
        // Rows are appended in order only if each appends just once.
        let appends_each_row = lanes == Lanes::All && self.is_untouched(expr);
        match builder {
            Builder::Merger(fold) => fold.leaves().all(|(ty, op)| is_narrow(ty) || op != MergeOp::Mul),
            Builder::Appender(item) => appends_each_row && is_narrow(item) && !item.is_optional(),
            Builder::Batcher(row) => appends_each_row && row.leaves().into_iter().all(is_narrow),
            _ => false,
        }
    }
}
