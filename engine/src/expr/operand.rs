//! IR expressions with what is known of their values, and integer arithmetic that makes use of it.

use arcweld_ir::{BinaryOp, Binding, CastMode, Expr, Kind, Literal, Op, Scalar, Type, build};

/// The least and the greatest value.
pub(super) type Bounds = (i128, i128);

/// A value in the IR.
#[derive(Clone, Debug)]
pub struct Operand {
    /// It has the carrier of its Arrow type, optional or not. Narrower work shows as a widening cast.
    pub expr: Expr,
    /// For an integer, a range that it is known to be in.
    pub bounds: Option<Bounds>,
}

impl From<Expr> for Operand {
    fn from(expr: Expr) -> Operand {
        Operand { expr, bounds: None }
    }
}

/// What integer arithmetic does with a result that is out of its type's range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnOverflow {
    /// It keeps the low bits.
    Wrap,
    /// It raises an error.
    Fail,
}

pub(super) fn fits((low, high): Bounds, scalar: Scalar) -> bool {
    scalar.bounds().0 <= low && high <= scalar.bounds().1
}

pub(super) fn union(a: Bounds, b: Bounds) -> Bounds {
    (a.0.min(b.0), a.1.max(b.1))
}

/// The quickest type that holds `bounds`, or `widest` if no narrower one does.
pub(super) fn working_type(bounds: Bounds, widest: Scalar) -> Scalar {
    let suits = |scalar: &Scalar| scalar.bytes() < widest.bytes() && fits(bounds, *scalar);
    [Scalar::I32, Scalar::I64].into_iter().find(suits).unwrap_or(widest)
}

/// A constant with the low bits of `bits`.
pub(super) fn constant(scalar: Scalar, bits: i128) -> Expr {
    build::literal(Literal::from_bits(scalar, bits))
}

/// An integer constant of the same type as `like`.
pub(super) fn constant_like(like: &Expr, bits: i128) -> Expr {
    constant(like.ty().scalar().unwrap_or(Scalar::I64), bits)
}

/// The integer as another type, which keeps its low bits.
pub(super) fn resized(integer: Expr, to: Scalar) -> Expr {
    match integer.as_literal() {
        _ if integer.ty().scalar() == Some(to) => integer,
        Some(literal) => constant(to, literal.bits()),
        None => integer.cast(CastMode::Wrapping, to),
    }
}

/// The range of the exact result of `+`, `-` or `*`, if `i128` holds it.
pub(super) fn exact_bounds(op: BinaryOp, a: Bounds, b: Bounds) -> Option<Bounds> {
    let apply = match op {
        BinaryOp::Add => i128::checked_add,
        BinaryOp::Sub => i128::checked_sub,
        _ => i128::checked_mul,
    };
    let corners = [apply(a.0, b.0)?, apply(a.0, b.1)?, apply(a.1, b.0)?, apply(a.1, b.1)?];
    corners.into_iter().map(|corner| (corner, corner)).reduce(union)
}

impl Operand {
    /// The operand, known to be from `low` to `high` unless it is none.
    pub fn within(self, low: i128, high: i128) -> Operand {
        let (known_low, known_high) = self.range();
        let low = low.clamp(known_low, known_high);
        Operand { bounds: Some((low, high.clamp(low, known_high))), ..self }
    }

    /// The same integer, widened from the quickest type that holds it. Vectors multiply such operands in one step.
    pub fn narrowed(self) -> Operand {
        let narrow = self.low_bits(working_type(self.range(), self.scalar()));
        Operand { expr: resized(narrow, self.scalar()), ..self }
    }

    /// The expression without the casts that widen it.
    pub fn narrowest(&self) -> Expr {
        let mut expr = &self.expr;
        while let Kind::Apply(Op::Cast(CastMode::Wrapping, to), operands) = expr.kind()
            && operands[0].ty().scalar().is_some_and(|from| from.is_integer() && from.always_fits(*to))
            && to.is_integer()
        {
            expr = &operands[0];
        }
        expr.clone()
    }

    /// The operand as a variable that is added to `bindings`, unless it is already cheap to repeat.
    pub fn bound(&self, name: &str, bindings: &mut Vec<Binding>) -> Operand {
        fn is_cheap(expr: &Expr) -> bool {
            match expr.kind() {
                Kind::Literal(_) | Kind::Str(_) | Kind::Var(..) | Kind::Apply(Op::None(_), _) => true,
                Kind::Apply(Op::Field(_), operands) => is_cheap(&operands[0]),
                // A dictionary's entry, which may never be needed.
                Kind::Apply(Op::Lookup, operands) if matches!(operands[0].ty(), Type::Column(_)) => {
                    is_cheap(&Operand::from(operands[1].clone()).narrowest())
                }
                _ => false,
            }
        }
        self.map_narrowest(|narrow| {
            if is_cheap(&narrow) {
                return narrow;
            }
            let binding = Binding::new(name, narrow);
            let var = binding.var();
            bindings.push(binding);
            var
        })
    }

    /// The same value, or none, with `wrap` around its narrowest form.
    pub(super) fn map_narrowest(&self, wrap: impl FnOnce(Expr) -> Expr) -> Operand {
        let wrapped = wrap(self.narrowest());
        let expr = if self.is_integer() { resized(wrapped, self.scalar()) } else { wrapped };
        Operand { expr, bounds: self.is_integer().then(|| self.range()) }
    }

    pub(super) fn is_integer(&self) -> bool {
        self.expr.ty().scalar().is_some_and(Scalar::is_integer)
    }

    /// The type of an operand that is not a string.
    pub(super) fn scalar(&self) -> Scalar {
        self.expr.ty().scalar().unwrap_or(Scalar::I128)
    }

    /// The tightest range that an integer is known to be in.
    pub(super) fn range(&self) -> Bounds {
        let narrowest = self.narrowest();
        match (narrowest.as_literal(), self.bounds) {
            (Some(literal), _) => (literal.bits(), literal.bits()),
            (None, Some(bounds)) => bounds,
            (None, None) => narrowest.ty().scalar().unwrap_or(Scalar::I128).bounds(),
        }
    }

    /// The low bits of an integer, as the type `to`.
    pub(super) fn low_bits(&self, to: Scalar) -> Expr {
        resized(self.narrowest(), to)
    }

    /// An integer as the type `to`. It wraps if it does not fit.
    pub(super) fn converted(&self, to: Scalar) -> Operand {
        Operand { expr: self.low_bits(to), bounds: Some(self.range()).filter(|range| fits(*range, to)) }
    }

    /// Whether it is not none.
    pub(super) fn is_present(&self) -> Expr {
        if self.expr.ty().is_optional() { self.narrowest().is_some() } else { build::literal(true) }
    }

    /// Whether an integer that is cheap to repeat is in `bounds`. It is the constant `true` where that is known.
    pub(super) fn is_within(&self, (low, high): Bounds) -> Expr {
        let (least, greatest) = self.range();
        if high < least || greatest < low {
            return build::literal(false);
        }
        let working = working_type(self.range(), self.scalar());
        let test = |op, limit| self.low_bits(working).binary(op, constant(working, limit));
        let above = (least < low).then(|| test(BinaryOp::Ge, low));
        all(above.into_iter().chain((high < greatest).then(|| test(BinaryOp::Le, high))))
    }

    /// A constant of this integer's type.
    pub(super) fn constant(&self, value: i128) -> Operand {
        constant(self.scalar(), value).into()
    }

    /// `+`, `-` or `*` of integers of one type, unchecked and in a narrower type where their ranges allow.
    pub(super) fn combine(&self, op: BinaryOp, other: &Operand, on_overflow: OnOverflow) -> Operand {
        let scalar = self.scalar();
        let Some(bounds) = exact_bounds(op, self.range(), other.range()).filter(|exact| fits(*exact, scalar))
        else {
            let op = match (on_overflow, op) {
                (OnOverflow::Wrap, _) => op,
                (OnOverflow::Fail, BinaryOp::Add) => BinaryOp::CheckedAdd,
                (OnOverflow::Fail, BinaryOp::Sub) => BinaryOp::CheckedSub,
                (OnOverflow::Fail, _) => BinaryOp::CheckedMul,
            };
            return self.expr.clone().binary(op, other.expr.clone()).into();
        };
        if self.expr.as_literal().is_some() && other.expr.as_literal().is_some() {
            return self.constant(bounds.0);
        }
        // Only the result has to fit: these operators are exact in the low bits.
        let working = working_type(bounds, scalar);
        let expr = resized(self.low_bits(working).binary(op, other.low_bits(working)), scalar);
        Operand { expr, bounds: Some(bounds) }
    }

    pub(super) fn times(&self, factor: i128, on_overflow: OnOverflow) -> Operand {
        if factor == 1 {
            self.clone()
        } else {
            self.combine(BinaryOp::Mul, &self.constant(factor), on_overflow)
        }
    }

    /// The sum with a constant. It wraps.
    pub(super) fn plus(&self, term: i128) -> Operand {
        if term == 0 {
            self.clone()
        } else {
            self.combine(BinaryOp::Add, &self.constant(term), OnOverflow::Wrap)
        }
    }

    /// `/` or `%` of integers of one type, in a narrower type where their ranges allow.
    pub(super) fn divide(&self, op: BinaryOp, divisor: &Operand) -> Operand {
        let ((low, high), (least_divisor, greatest_divisor)) = (self.range(), divisor.range());
        let magnitude = high.max(low.saturating_neg());
        let bounds = match op {
            BinaryOp::Div if least_divisor > 0 => union((low / least_divisor, high / least_divisor), (0, 0)),
            BinaryOp::Div => (low.min(-magnitude), magnitude),
            _ => {
                let limit = greatest_divisor.max(least_divisor.saturating_neg()).max(1);
                (low.clamp(-limit, 0), high.clamp(0, limit))
            }
        };
        let working = working_type(union(bounds, union(self.range(), divisor.range())), self.scalar());
        let result = resized(self.low_bits(working).binary(op, divisor.low_bits(working)), self.scalar());
        Operand::from(result).within(bounds.0, bounds.1)
    }

    /// The quotient by a positive constant, rounded toward zero.
    pub(super) fn over(&self, divisor: i128) -> Operand {
        if divisor == 1 { self.clone() } else { self.divide(BinaryOp::Div, &self.constant(divisor)) }
    }

    /// A comparison of operands of one type, in a narrower type where their ranges allow.
    pub(super) fn compare(&self, op: BinaryOp, other: &Operand) -> Expr {
        if !self.is_integer() {
            return self.expr.clone().binary(op, other.expr.clone());
        }
        let working = working_type(union(self.range(), other.range()), self.scalar());
        self.low_bits(working).binary(op, other.low_bits(working))
    }
}

/// Whether all the plain booleans hold, with no branch.
pub(super) fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
    let open = conditions.into_iter().filter(|condition| !is_true(condition));
    open.reduce(|all, next| all & next).unwrap_or_else(|| build::literal(true))
}

pub(super) fn is_true(condition: &Expr) -> bool {
    condition.as_literal() == Some(true.into())
}
