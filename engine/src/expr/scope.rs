//! The bindings of a stretch of code with no branches, and the ways that rules deal with NULLs and errors.

use arcweld_ir::{BinaryOp, Binding, CastMode, Expr, Type, build};

use super::error::Failure;
use super::operand::{OnOverflow, Operand, all, constant, is_true};

/// Values that run whenever the expression being built does.
#[derive(Default)]
pub(super) struct Scope {
    bindings: Vec<Binding>,
}

impl Scope {
    /// What `body` builds, with its bindings kept inside it.
    pub fn enclose(body: impl FnOnce(&mut Scope) -> Operand) -> Operand {
        let mut scope = Scope::default();
        let result = body(&mut scope);
        result.map_narrowest(|narrow| build::scope(scope.bindings, narrow))
    }

    /// The operand in a form that is cheap to repeat.
    pub fn keep(&mut self, operand: &Operand) -> Operand {
        operand.bound("t", &mut self.bindings)
    }

    /// The expression in a form that is cheap to repeat.
    pub fn share(&mut self, expr: Expr) -> Expr {
        self.keep(&expr.into()).expr
    }

    /// None if an argument is, and otherwise `body` of their values, which are cheap to repeat.
    pub fn lift(
        &mut self,
        args: &[Operand],
        body: impl FnOnce(&mut Scope, &[Operand]) -> Operand,
    ) -> Operand {
        let args: Vec<Operand> = args.iter().map(|arg| self.keep(arg)).collect();
        let present = all(args.iter().map(Operand::is_present));
        if is_true(&present) {
            return body(self, &args);
        }
        let mut inner = Scope::default();
        let values: Vec<Operand> = args.iter().map(|arg| inner.keep(&value_or_any(arg))).collect();
        let result = body(&mut inner, &values);
        if result.expr.can_fail() || inner.bindings.iter().any(|binding| binding.value.can_fail()) {
            return result.map_narrowest(|value| {
                let none = build::none(value.ty().required().clone());
                build::if_else(present, build::scope(inner.bindings, value.optional()), none)
            });
        }
        self.bindings.extend(inner.bindings);
        result.none_unless(present)
    }

    /// The quotient, rounded down, and the remainder of an integer and a positive constant.
    pub fn floor_div(&mut self, dividend: &Operand, divisor: i128) -> (Operand, Operand) {
        let dividend = self.keep(dividend);
        let (low, high) = dividend.range();
        let mut quotient = self.keep(&dividend.over(divisor));
        let rest = |quotient: &Operand| {
            dividend.combine(BinaryOp::Sub, &quotient.times(divisor, OnOverflow::Wrap), OnOverflow::Wrap)
        };
        if low < 0 {
            let borrow = rest(&quotient).compare(BinaryOp::Lt, &dividend.constant(0));
            let borrow = Operand::from(borrow.cast(CastMode::Wrapping, dividend.scalar())).within(0, 1);
            let floor = quotient.combine(BinaryOp::Sub, &borrow, OnOverflow::Wrap);
            quotient = self.keep(&floor.within(low.div_euclid(divisor), high.div_euclid(divisor)));
        }
        let remainder = self.keep(&rest(&quotient).within(0, divisor - 1));
        (quotient, remainder)
    }

    /// The quotient of an integer and a power of ten. Halves go away from zero.
    pub fn round_div(&mut self, dividend: &Operand, divisor: i128) -> Operand {
        if divisor == 1 {
            return dividend.clone();
        }
        // With one bit of fraction, the bit itself says whether to go away from zero.
        let halves = self.keep(&dividend.over(divisor / 2));
        let (low, high) = halves.range();
        halves.combine(BinaryOp::Sub, &halves.over(2), OnOverflow::Wrap).within(low / 2 - 1, high / 2 + 1)
    }
}

/// The operand's value, or any value in its range if it is none.
fn value_or_any(operand: &Operand) -> Operand {
    operand.map_narrowest(|narrow| {
        let any = match narrow.ty() {
            ty if !ty.is_optional() => return narrow,
            ty if operand.is_integer() => {
                let (low, high) = operand.range();
                constant(ty.scalar().unwrap_or(operand.scalar()), 0.clamp(low, high))
            }
            ty if *ty.required() == Type::Str => build::string(""),
            _ => constant(operand.scalar(), 0),
        };
        narrow.value_or(any)
    })
}

impl Operand {
    /// The operand where `condition` holds, and none elsewhere. It is evaluated either way.
    pub(super) fn none_unless(&self, condition: Expr) -> Operand {
        if is_true(&condition) {
            return self.clone();
        }
        self.map_narrowest(|value| {
            let none = build::none(value.ty().required().clone());
            build::select(condition, value.optional(), none)
        })
    }

    /// The operand where `condition` holds, and an error elsewhere.
    pub(super) fn fail_unless(&self, condition: Expr, failure: &Failure) -> Operand {
        if is_true(&condition) {
            return self.clone();
        }
        self.map_narrowest(|value| {
            let error = failure.raise(value.ty());
            build::if_else(condition, value, error)
        })
    }
}
