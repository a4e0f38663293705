//! Operators that can raise, each with a guard under which it does not.

use arcweld_ir::{
    BinaryOp, Binding, CastMode, ErrorKind, Expr, Fallibility, LazyOp, Op, Scalar, Type, UnaryOp, build,
};

use super::Generator;
use super::scalars::{beside, shaped};
use crate::host_functions;

/// `let operands..; if(guard, value, ..)`.
pub(super) struct Risk {
    pub(super) operands: Vec<Binding>,
    pub(super) guard: Expr,
    pub(super) value: Expr,
}

#[derive(Clone, Copy, Hash)]
enum Hazard {
    Division,
    Overflow,
    Negation,
    Cast,
    Unwrap,
    Index,
    Key,
    Slice,
    Raise,
    Host,
}

const HAZARDS: [(usize, Hazard); 10] = [
    (8, Hazard::Division),
    (8, Hazard::Overflow),
    (2, Hazard::Negation),
    (4, Hazard::Cast),
    (2, Hazard::Unwrap),
    (2, Hazard::Index),
    (1, Hazard::Key),
    (3, Hazard::Slice),
    (2, Hazard::Raise),
    (5, Hazard::Host),
];

/// `let` for each operand, and then the guard and the value that `make` builds from their variables.
fn risk<const N: usize>(operands: [Expr; N], make: impl FnOnce([Expr; N]) -> (Expr, Expr)) -> Risk {
    let mut bindings = Vec::new();
    // Constants stay in place, since backends have shortcuts for them.
    let (guard, value) = make(operands.map(|operand| {
        if operand.size() == 1 {
            return operand;
        }
        bindings.push(Binding::new("t", operand));
        bindings[bindings.len() - 1].var()
    }));
    Risk { operands: bindings, guard, value }
}

/// `least <= x && x <= greatest`. It holds for a none, on which lifted operators never raise.
fn within(x: &Expr, least: Expr, greatest: Expr) -> Expr {
    holds(least.binary(BinaryOp::Le, x.clone()).lazy(LazyOp::And, x.clone().binary(BinaryOp::Le, greatest)))
}

fn holds(condition: Expr) -> Expr {
    if condition.ty().is_optional() { condition.value_or(build::literal(true)) } else { condition }
}

fn len(sequence: &Expr) -> Expr {
    build::apply(Op::Len, [sequence.clone()])
}

impl Generator {
    pub(super) fn drops_guard(&mut self) -> bool {
        self.is_careless && !self.dice.one_in(3)
    }

    /// A fallible expression, behind its guard unless the case is careless.
    pub(super) fn guarded(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        if let Type::Simd(scalar) = ty {
            return scalar.is_integer().then(|| self.fallible_lanes(ty, *scalar, depth));
        }
        let Risk { operands, guard, value } = self.risk(ty, depth)?;
        let body = match self.dice.below(3) {
            _ if self.drops_guard() => value,
            0 if *ty.required() == Type::BOOL => guard.lazy(LazyOp::And, value),
            1 if *ty.required() == Type::BOOL => (!guard).lazy(LazyOp::Or, value),
            _ => {
                let branches = build::if_else(guard, value, self.expr(ty, 0));
                self.hinted(branches, "predicate")
            }
        };
        Some(build::scope(operands, body))
    }

    /// Lanes have no guard, so their operands are masked into range.
    fn fallible_lanes(&mut self, ty: &Type, scalar: Scalar, depth: usize) -> Expr {
        use BinaryOp::*;
        let (mut left, mut right) = self.operands(ty, depth);
        if !self.drops_guard() {
            (left, right) = (left & beside(ty, 7) | beside(ty, 8), right & beside(ty, 7) | beside(ty, 1));
        }
        match self.dice.below(5) {
            0 => left.cast(CastMode::Checked, Scalar::I8).cast(CastMode::Checked, scalar),
            1 if scalar.is_signed() => {
                left.unary(self.dice.pick(&[UnaryOp::CheckedNeg, UnaryOp::CheckedAbs]))
            }
            _ => left.binary(self.dice.pick(&[Div, Rem, CheckedAdd, CheckedSub, CheckedMul]), right),
        }
    }

    /// A risk whose value has type `ty`, which is not `simd`.
    pub(super) fn risk(&mut self, ty: &Type, depth: usize) -> Option<Risk> {
        if *ty.required() == Type::BOOL && !self.dice.one_in(3) {
            // As in `b != 0 && a / b > 1`.
            let operand = shaped(self.dice.scalar_where(Scalar::is_integer), ty);
            let risk = self.risk(&operand, depth)?;
            return Some(Risk {
                value: risk.value.binary(BinaryOp::Gt, self.constant(operand.required())),
                ..risk
            });
        }
        let integer = ty.scalar().filter(|scalar| scalar.is_integer());
        Some(match self.dice.weighted(&HAZARDS) {
            Hazard::Division => self.division(ty, integer?, depth),
            Hazard::Overflow => self.checked_arithmetic(ty, integer?, depth),
            Hazard::Negation => {
                let least = beside(ty, integer.filter(|scalar| scalar.is_signed())?.bounds().0);
                let op = self.dice.pick(&[UnaryOp::CheckedNeg, UnaryOp::CheckedAbs]);
                risk([self.expr(ty, depth)], |[x]| {
                    (holds(x.clone().binary(BinaryOp::Ne, least)), x.unary(op))
                })
            }
            Hazard::Cast => {
                let (to, from) = (ty.scalar()?, shaped(self.source_of_cast(ty), ty));
                risk([self.expr(&from, depth)], |[x]| {
                    (x.clone().cast(CastMode::Try, to).is_some(), x.cast(CastMode::Checked, to))
                })
            }
            Hazard::Unwrap if !ty.is_optional() => {
                risk([self.optional(ty, depth)?], |[x]| (x.clone().is_some(), build::apply(Op::Unwrap, [x])))
            }
            Hazard::Index => risk([self.sequence_of(ty, depth)?, self.position(depth)], |[sequence, at]| {
                let last = len(&sequence) - build::literal(1i64);
                (within(&at, build::literal(0i64), last), build::apply(Op::Lookup, [sequence, at]))
            }),
            Hazard::Key => risk(self.dict_and_key(Some(ty), depth)?, |operands| {
                (build::apply(Op::KeyExists, operands.clone()), build::apply(Op::Lookup, operands))
            }),
            Hazard::Slice if matches!(ty, Type::Str | Type::Vec(_) | Type::Column(_)) => risk(
                [self.expr(ty, depth), self.position(depth), self.position(0)],
                |[sequence, start, count]| {
                    let is_counted = count.clone().binary(BinaryOp::Ge, build::literal(0i64));
                    let guard =
                        within(&start, build::literal(0i64), len(&sequence)).lazy(LazyOp::And, is_counted);
                    (guard, build::apply(Op::Slice, [sequence, start, count]))
                },
            ),
            Hazard::Raise => {
                let kind = self.dice.pick(&[ErrorKind::Overflow, ErrorKind::InvalidCast, ErrorKind::Host]);
                let raised = build::raise(ty.clone(), kind, "on purpose");
                risk([self.condition(depth), self.expr(ty, depth)], |[condition, x]| match *ty {
                    Type::BOOL => (condition.clone(), build::apply(Op::Assert, [condition])),
                    _ => (condition.clone(), build::if_else(condition, x, raised)),
                })
            }
            Hazard::Host if integer == Some(Scalar::I32) => {
                let mut functions = host_functions().iter();
                let function =
                    functions.find(|function| function.signature().fallibility == Fallibility::MayFail)?;
                risk([self.expr(ty, depth)], |[x]| {
                    (holds(x.clone().binary(BinaryOp::Ge, build::literal(0))), build::call(function, [x]))
                })
            }
            _ => return None,
        })
    }

    fn division(&mut self, ty: &Type, scalar: Scalar, depth: usize) -> Risk {
        let op = self.dice.pick(&[BinaryOp::Div, BinaryOp::Rem]);
        risk(self.operands(ty, depth).into(), |[left, right]| {
            let differs = |x: &Expr, value| holds(x.clone().binary(BinaryOp::Ne, beside(ty, value)));
            let mut guard = differs(&right, 0);
            if op == BinaryOp::Div && scalar.is_signed() {
                guard = guard.lazy(LazyOp::And, differs(&right, -1) | differs(&left, scalar.bounds().0));
            }
            (guard, left.binary(op, right))
        })
    }

    /// The guards of sums and differences are exact, and that of a product lets through any two factors of up to
    /// half the width.
    fn checked_arithmetic(&mut self, ty: &Type, scalar: Scalar, depth: usize) -> Risk {
        use BinaryOp::*;
        let op = self.dice.pick(&[CheckedAdd, CheckedSub, CheckedMul]);
        risk(self.operands(ty, depth).into(), |[left, right]| {
            let is_negative = || right.clone().binary(Lt, beside(ty, 0));
            let guard = match op {
                CheckedAdd => {
                    holds((left.clone() + right.clone()).binary(Lt, left.clone()).binary(Eq, is_negative()))
                }
                CheckedSub => {
                    holds((left.clone() - right.clone()).binary(Gt, left.clone()).binary(Eq, is_negative()))
                }
                _ => {
                    let root = scalar.bounds().1.isqrt();
                    let least = if scalar.is_signed() { -root } else { 0 };
                    let is_small = |x| within(x, beside(ty, least), beside(ty, root));
                    is_small(&left).lazy(LazyOp::And, is_small(&right))
                }
            };
            (guard, left.binary(op, right))
        })
    }

    /// An index that is often, but not always, in the bounds of a short sequence.
    pub(super) fn position(&mut self, depth: usize) -> Expr {
        match self.dice.below(4) {
            0 => build::literal(self.dice.pick(&[0i64, 1, 2, 4, 12, 13])),
            1 => self.expr(&Type::I64, depth),
            _ => self.expr(&Type::I64, depth / 2) & build::literal(self.dice.pick(&[1i64, 3, 15])),
        }
    }
}
