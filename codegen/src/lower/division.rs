//! Integer division, which traps in hardware and has no vector instruction.

use arcweld_ir::{BinaryOp, ErrorKind, Literal, Scalar, Type};

use super::val::{Val, lane_of};
use super::{Lowering, callee};
use crate::ssa::{Binary, Lane, Unary, Value};

/// Adding this to a float of under 52 bits puts that integer in the low bits of the sum: 1.5 * 2^52.
const INTEGER_SHIFT: f64 = 6_755_399_441_055_744.0;

impl Lowering<'_> {
    /// `/` or `%`.
    pub fn divide(&self, op: BinaryOp, scalar: Scalar, a: &Val, b: &Val) -> Val {
        if self.lanes_of(a) == 1 || scalar.bits() != 64 {
            return self.checked_divide(op, scalar, a, b);
        }
        // Floats do not trap, so one test leaves every other case to the slow path.
        let is_unusual = self.or(self.either_exceeds(scalar, 51, a.one(), b.one()), self.eq(b.one(), 0));
        let as_floats = || self.divide_as_floats(op, a.one(), b.one()).into();
        self.rarely(self.under_guard(is_unusual), || self.checked_divide(op, scalar, a, b), as_floats)
    }

    fn checked_divide(&self, op: BinaryOp, scalar: Scalar, a: &Val, b: &Val) -> Val {
        let ty = Type::Scalar(scalar);
        let constant = |bits| self.literal(Literal::from_bits(scalar, bits), self.lanes_of(a));
        let mut traps = self.equal(&ty, b, &constant(0));
        self.raise_if(traps, ErrorKind::DivideByZero);
        if scalar.is_signed() {
            let overflows =
                self.and(self.equal(&ty, b, &constant(-1)), self.equal(&ty, a, &constant(scalar.bounds().0)));
            if op == BinaryOp::Div {
                self.raise_if(overflows, ErrorKind::Overflow);
            }
            traps = self.or(traps, overflows);
        }
        // Lanes that raise nothing must not trap either. This also makes `MIN % -1` zero.
        let b = self.pick(traps, &constant(1), b);
        if scalar == Scalar::I128 {
            self.divide_wide(op, a, &b)
        } else {
            self.divide_safely(op, scalar, a.one(), b.one()).into()
        }
    }

    fn divide_safely(&self, op: BinaryOp, scalar: Scalar, a: Value, b: Value) -> Value {
        let [quotient, remainder] =
            if scalar.is_signed() { [Binary::SDiv, Binary::SRem] } else { [Binary::UDiv, Binary::URem] };
        let exactly = || self.binary(if op == BinaryOp::Div { quotient } else { remainder }, a, b);
        match lane_of(scalar) {
            Lane::I64 => exactly(),
            _ if !self.ty(a).is_vector() => exactly(),
            // Backends multiply by the reciprocal of a constant.
            _ if self.known(b).is_some() => exactly(),
            lane => self.resize(
                lane,
                self.divide_as_floats(
                    op,
                    self.extend(scalar, Lane::I64, a),
                    self.extend(scalar, Lane::I64, b),
                ),
            ),
        }
    }

    /// Exact for words of up to 51 bits: a quotient is then too far from the next integer to round up to it.
    fn divide_as_floats(&self, op: BinaryOp, a: Value, b: Value) -> Value {
        let shift = self.float_like(self.bitcast(a), INTEGER_SHIFT);
        let [a, b] = [a, b]
            .map(|word| self.binary(Binary::FSub, self.bitcast(self.add(word, self.bitcast(shift))), shift));
        let quotient = self.unary(Unary::Trunc, self.binary(Binary::FDiv, a, b));
        let result = if op == BinaryOp::Div {
            quotient
        } else {
            self.binary(Binary::FSub, a, self.binary(Binary::FMul, quotient, b))
        };
        self.sub(self.bitcast(self.binary(Binary::FAdd, result, shift)), self.bitcast(shift))
    }

    fn divide_wide(&self, op: BinaryOp, a: &Val, b: &Val) -> Val {
        let in_full = || {
            let results = self.scratch(32);
            self.call_void(callee!(math::divide_i128), &[a.parts(), b.parts(), vec![results]].concat());
            self.read_pairs(1, results, if op == BinaryOp::Div { 0 } else { 16 })
        };
        let (a_low, b_low) = (a.pair().0, b.pair().0);
        let traps_as_words = self.eq(b_low, -1);
        let as_words = || self.sign_extended(self.divide_safely(op, Scalar::I64, a_low, b_low));
        match self.known(b_low) {
            Some(0 | -1) => in_full(),
            _ => self.rarely(self.or(self.any_is_wide(&[a, b]), traps_as_words), in_full, as_words),
        }
    }
}
