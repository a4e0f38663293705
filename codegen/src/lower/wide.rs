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

    /// Adds to an `i128` in memory. Its high half is left alone unless it changes, as it seldom does.
    pub fn wide_add_to(&self, address: Value, offset: usize, term: &Val) {
        let (low, carry) = self
            .wide_sum(Binary::Add, &Val::Pair(self.load_word(address, offset), self.word(0)), term)
            .pair();
        self.store(address, offset, low);
        self.when_rarely(self.ne(carry, 0), || {
            self.store(address, offset + 8, self.add(self.load_word(address, offset + 8), carry))
        });
    }

    fn wide_checked_product(&self, a: &Val, b: &Val) -> Val {
        let (a_low, b_low) = (a.pair().0, b.pair().0);
        let in_full = || {
            let product = self.scratch(16);
            let results = self.each_lane(&[a.parts(), b.parts()].concat(), |halves| {
                let overflows =
                    self.call(Ty::WORD, callee!(math::multiply_i128), &[halves, &[product]].concat());
                [self.read_pairs(1, product, 0).parts(), vec![overflows]].concat()
            });
            self.raise_if(self.ne(results[2], 0), ErrorKind::Overflow);
            Val::Pair(results[0], results[1])
        };
        let of_words = || match self.ty(a_low).is_vector() {
            true => self.product_by_quarters(a_low, b_low),
            false => self.halves(
                self.mul(self.resize_signed(Lane::I128, a_low), self.resize_signed(Lane::I128, b_low)),
            ),
        };
        let of_any = || self.rarely(self.under_guard(self.any_is_wide(&[a, b])), in_full, of_words);
        let lanes = self.ty(a_low).lanes;
        if lanes == 1 {
            return of_any();
        } else if lanes < 16 {
            // Most decimals are small and not negative, and then one instruction multiplies them.
            let excess = self.or(self.or(a.pair().1, b.pair().1), self.ushr(self.or(a_low, b_low), 32));
            let of_halves = || {
                let product = self.mul(self.and(a_low, u32::MAX), self.and(b_low, u32::MAX));
                Val::Pair(product, self.like(product, 0))
            };
            return self.either(self.any(self.under_guard(self.ne(excess, 0))), of_any, of_halves);
        }
        // Registers this wide multiply words and convert them to floats, which show that a product fits a word.
        let [a_float, b_float] =
            [a_low, b_low].map(|word| self.convert(Conversion::SignedToFloat, Lane::F64, word));
        let magnitude = self.and(self.bitcast(self.binary(Binary::FMul, a_float, b_float)), i64::MAX);
        let may_not_fit =
            self.or(self.any_is_wide(&[a, b]), self.ule(2f64.powi(62).to_bits() as i64, magnitude));
        self.rarely(self.under_guard(may_not_fit), of_any, || self.sign_extended(self.mul(a_low, b_low)))
    }

    /// The whole product of signed words, from the 32-bit multiplications that vectors have.
    fn product_by_quarters(&self, a: Value, b: Value) -> Val {
        let (low, high) = (|word| self.and(word, u32::MAX), |word| self.ushr(word, 32));
        let lowest = self.mul(low(a), low(b));
        let first = self.add(self.mul(high(a), low(b)), high(lowest));
        let second = self.add(self.mul(low(a), high(b)), low(first));
        let unsigned = self.add(self.add(self.mul(high(a), high(b)), high(first)), high(second));
        let for_signs = self.add(self.and(self.sshr(a, 63), b), self.and(self.sshr(b, 63), a));
        Val::Pair(self.or(self.shl(second, 32), low(lowest)), self.sub(unsigned, for_signs))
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
