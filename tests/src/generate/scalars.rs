//! Operators on scalars that cannot fail, lifted over optionals and lanes.

use arcweld_ir::{BinaryOp, CastMode, Expr, LazyOp, Scalar, Type, UnaryOp, build};

use super::Generator;
use super::values::number;

const COMPARISONS: [BinaryOp; 6] =
    [BinaryOp::Eq, BinaryOp::Ne, BinaryOp::Lt, BinaryOp::Le, BinaryOp::Gt, BinaryOp::Ge];

/// `scalar` in the shape of `like`: plain, optional or `simd`.
pub(super) fn shaped(scalar: Scalar, like: &Type) -> Type {
    match like {
        Type::Simd(_) => Type::Simd(scalar),
        Type::Opt(_) => Type::from(scalar).optional(),
        _ => scalar.into(),
    }
}

/// A constant that can be the other operand of a value of type `like`.
pub(super) fn beside(like: &Type, value: i128) -> Expr {
    let literal = build::literal(number(like.scalar().expect("a scalar operand"), value));
    if matches!(like, Type::Simd(_)) { build::apply(arcweld_ir::Op::Broadcast, [literal]) } else { literal }
}

pub(super) fn has_order(ty: &Type) -> bool {
    !ty.any(&mut |part| matches!(part, Type::Dict(..) | Type::Column(_)))
}

impl Generator {
    pub(super) fn unary(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let applies = |op: &UnaryOp| {
            let applied = arcweld_ir::Param::new("x", ty.clone()).var().unary(*op);
            applied.ty() == ty && !applied.can_fail()
        };
        let ops: Vec<UnaryOp> = UnaryOp::ALL.iter().copied().filter(applies).collect();
        let op = (!ops.is_empty()).then(|| self.dice.construct(&ops))?;
        Some(self.expr(ty, depth).unary(op))
    }

    /// Two operands, of which at least one is optional if `ty` is. The second is often a constant.
    pub(super) fn operands(&mut self, ty: &Type, depth: usize) -> (Expr, Expr) {
        let first = self.expr(ty, depth);
        let second = match self.dice.below(6) {
            0 | 1 => self.constant(ty.required()),
            2 => self.expr(ty.required(), depth),
            _ => self.expr(ty, depth),
        };
        if self.dice.one_in(5) { (second, first) } else { (first, second) }
    }

    pub(super) fn binary(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        use BinaryOp::*;
        let op = self.dice.construct(match ty.scalar() {
            Some(Scalar::Bool) => &[And, Or, Xor, Min, Max],
            Some(scalar) if scalar.is_float() => &[Add, Add, Sub, Mul, Mul, Div, Rem, Min, Max, Pow],
            Some(_) => &[Add, Add, Sub, Mul, Mul, And, Or, Xor, Shl, Shr, Min, Max],
            None if *ty.required() == Type::Str => &[Min, Max],
            None => return None,
        });
        let (left, right) = self.operands(ty, depth);
        Some(left.binary(op, right))
    }

    pub(super) fn comparison(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let is_lanes = |ty: &Type| matches!(ty, Type::Simd(_));
        let known = self.type_where(|other| has_order(other) && is_lanes(other) == is_lanes(ty));
        let operand = match known.filter(|_| !self.dice.one_in(5)) {
            _ if ty.scalar() != Some(Scalar::Bool) => return None,
            Some(known) => known,
            None if is_lanes(ty) => Type::Simd(self.dice.lane()),
            None => Some(self.dice.key_type(1)).filter(|operand| !is_lanes(operand))?,
        };
        let (left, right) =
            self.operands(&if ty.is_optional() { operand.optional() } else { operand }, depth);
        let compared = left.binary(self.dice.construct(&COMPARISONS), right);
        Some(if compared.ty() == ty {
            compared
        } else {
            compared.value_or(build::literal(self.dice.one_in(4)))
        })
    }

    pub(super) fn logic(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        (*ty.required() == Type::BOOL).then(|| {
            let other = if self.dice.one_in(3) { &Type::BOOL } else { ty };
            let (left, right) = if self.dice.one_in(2) { (ty, other) } else { (other, ty) };
            self.expr(left, depth)
                .lazy(self.dice.construct(&[LazyOp::And, LazyOp::Or]), self.expr(right, depth))
        })
    }

    /// A scalar type that a cast to `ty` can start from.
    pub(super) fn source_of_cast(&mut self, ty: &Type) -> Scalar {
        let known = self.type_where(|other| other.scalar().is_some()).and_then(|other| other.scalar());
        let is_usable = |scalar: &Scalar| !matches!((ty, scalar), (Type::Simd(_), Scalar::I128));
        known
            .filter(is_usable)
            .filter(|_| self.dice.one_in(2))
            .unwrap_or_else(|| self.dice.scalar_where(|from| is_usable(&from)))
    }

    pub(super) fn cast(&mut self, ty: &Type, depth: usize) -> Option<Expr> {
        let to = ty.scalar()?;
        match self.dice.weighted(&[(3, CastMode::Wrapping), (2, CastMode::Try), (1, CastMode::Bits)]) {
            CastMode::Try if ty.is_optional() => {
                let from = self.source_of_cast(ty).into();
                let from = self.dice.maybe_optional(from);
                Some(self.expr(&from, depth).cast(CastMode::Try, to))
            }
            CastMode::Bits if to != Scalar::Bool => {
                let from = self.dice.scalar_where(|from| from != Scalar::Bool && from.bytes() == to.bytes());
                let mut operand = self.expr(&shaped(from, ty), depth);
                if from.is_float() {
                    // The bits of a NaN are unspecified, and `min` takes any number over a NaN.
                    operand = operand.binary(BinaryOp::Min, beside(&shaped(from, ty), i128::MAX));
                }
                Some(operand.cast(CastMode::Bits, to))
            }
            _ => {
                let from = shaped(self.source_of_cast(ty), ty);
                Some(self.expr(&from, depth).cast(CastMode::Wrapping, to))
            }
        }
    }
}
