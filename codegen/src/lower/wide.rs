//! Operators on `i128`, which is a pair of words. Only those that decimals use most work on vectors.

use arcweld_ir::{BinaryOp, ErrorKind};

use super::val::Val;
use super::{Lowering, callee};
use crate::ssa::{Binary, Conversion, Inst, Lane, Ty, Value};

impl Lowering<'_> {
    fn whole(&self, val: &Val) -> Value {
        let (low, high) = val.pair();
        self.emit(Lane::I128.times(1), Inst::Concat(low, high))
    }

    fn halves(&self, whole: Value) -> Val {
        let [low, high] =
            [Conversion::Truncate, Conversion::HighHalf].map(|half| self.convert(half, Lane::I64, whole));
        Val::Pair(low, high)
    }

    /// A signed word as an `i128`.
    pub fn sign_extended(&self, word: Value) -> Val {
        Val::Pair(word, self.sshr(word, 63))
    }

    /// Whether any of some `i128`s does not fit a signed word.
    pub fn any_is_wide(&self, vals: &[&Val]) -> Value {
        let excess = |val: &&Val| self.xor(val.pair().1, self.sshr(val.pair().0, 63));
        self.ne(vals.iter().map(excess).reduce(|a, b| self.or(a, b)).expect("there is a value"), 0)
    }

    pub fn wide_less(&self, a: &Val, b: &Val) -> Value {
        let ((a_low, a_high), (b_low, b_high)) = (a.pair(), b.pair());
        if !self.ty(a_low).is_vector() {
            return self.slt(self.whole(a), self.whole(b));
        }
        self.or(self.slt(a_high, b_high), self.and(self.eq(a_high, b_high), self.ult(a_low, b_low)))
    }

    pub fn wide_binary(&self, op: BinaryOp, a: &Val, b: &Val) -> Val {
        match op {
            BinaryOp::Add => self.wide_sum(Binary::Add, a, b),
            BinaryOp::Sub => self.wide_sum(Binary::Sub, a, b),
            BinaryOp::CheckedAdd | BinaryOp::CheckedSub => {
                let result =
                    self.wide_sum(if op == BinaryOp::CheckedAdd { Binary::Add } else { Binary::Sub }, a, b);
                self.raise_if(
                    self.signed_overflow(op, a.pair().1, b.pair().1, result.pair().1),
                    ErrorKind::Overflow,
                );
                result
            }
            BinaryOp::Mul => self.halves(self.mul(self.whole(a), self.whole(b))),
            BinaryOp::CheckedMul => self.wide_checked_product(a, b),
            _ => self.wide_shift(op, a, self.and(b.pair().0, 127)),
        }
    }

    fn wide_sum(&self, op: Binary, a: &Val, b: &Val) -> Val {
        let ((a_low, a_high), (b_low, b_high)) = (a.pair(), b.pair());
        if !self.ty(a_low).is_vector() {
            return self.halves(self.binary(op, self.whole(a), self.whole(b)));
        }
        let (low, high) = (self.binary(op, a_low, b_low), self.binary(op, a_high, b_high));
        let carries = if op == Binary::Add { self.ult(low, b_low) } else { self.ult(a_low, b_low) };
        Val::Pair(low, self.binary(op, high, self.resize(Lane::I64, carries)))
    }

    fn wide_checked_product(&self, a: &Val, b: &Val) -> Val {
        let in_full = || {
            let product = self.scratch(16);
            let overflows = self.call(
                Ty::WORD,
                callee!(math::multiply_i128),
                &[a.parts(), b.parts(), vec![product]].concat(),
            );
            self.raise_if(self.ne(overflows, 0), ErrorKind::Overflow);
            self.read_pairs(1, product, 0)
        };
        let widened = |val: &Val| self.resize_signed(Lane::I128, val.pair().0);
        self.rarely(self.any_is_wide(&[a, b]), in_full, || self.halves(self.mul(widened(a), widened(b))))
    }

    /// A constant count works on vectors too.
    fn wide_shift(&self, op: BinaryOp, a: &Val, count: Value) -> Val {
        let (low, high) = a.pair();
        match (op == BinaryOp::Shl, self.known(count)) {
            (_, Some(0)) => a.clone(),
            (true, Some(count @ 64..)) => Val::Pair(self.like(low, 0), self.shl(low, count - 64)),
            (false, Some(count @ 64..)) => Val::Pair(self.sshr(high, count - 64), self.sshr(high, 63)),
            (true, Some(count)) => {
                Val::Pair(self.shl(low, count), self.or(self.shl(high, count), self.ushr(low, 64 - count)))
            }
            (false, Some(count)) => {
                Val::Pair(self.or(self.ushr(low, count), self.shl(high, 64 - count)), self.sshr(high, count))
            }
            (is_left, None) => {
                let count = self.whole(&Val::Pair(count, self.word(0)));
                self.halves(self.binary(
                    if is_left { Binary::Shl } else { Binary::SShr },
                    self.whole(a),
                    count,
                ))
            }
        }
    }
}
