//! Divides lanes of up to 32 bits by a constant, with the multiplications of Granlund and Montgomery
//! ("Division by Invariant Integers using Multiplication", 1994). Cranelift does this only for scalars.

use arcweld_codegen::ssa::{Binary, Lane};
use cranelift_codegen::ir::types::I32X4;
use cranelift_codegen::ir::{InstBuilder, Value};

use super::Emitter;
use super::convert::Sign;
use super::vector::signed;

fn ceil_log2(n: u64) -> i64 {
    i64::from(n.next_power_of_two().ilog2())
}

impl Emitter<'_> {
    /// The quotient or the remainder, for a divisor other than zero.
    pub(super) fn divide_by_constant(&mut self, op: Binary, lane: Lane, a: Value, divisor: u128) -> Value {
        let (a, divisor, quotient) = if matches!(op, Binary::SDiv | Binary::SRem) {
            let divisor = signed(lane, divisor);
            (a, divisor, self.signed_quotient(a, divisor))
        } else {
            let a = self.unsigned(lane, a);
            (a, divisor as i64, self.unsigned_quotient(a, divisor as u64))
        };
        if matches!(op, Binary::SDiv | Binary::UDiv) {
            return quotient;
        }
        let divisor = self.repeated(I32X4, divisor);
        let multiple = self.ins().imul(quotient, divisor);
        self.ins().isub(a, multiple)
    }

    fn signed_quotient(&mut self, a: Value, divisor: i64) -> Value {
        let magnitude = divisor.unsigned_abs();
        let log = ceil_log2(magnitude).max(1);
        // A lane holds this factor less 2^32, so `a` is added back.
        let high = self.multiply_high(Sign::Signed, a, (1 << (31 + log)) / magnitude + 1);
        let scaled = self.ins().iadd(high, a);
        let floor = self.ins().sshr_imm_u(scaled, log - 1);
        let sign = self.ins().sshr_imm_u(a, 31);
        if divisor < 0 { self.ins().isub(sign, floor) } else { self.ins().isub(floor, sign) }
    }

    fn unsigned_quotient(&mut self, a: Value, divisor: u64) -> Value {
        let log = ceil_log2(divisor);
        if divisor.is_power_of_two() {
            return self.ins().ushr_imm_u(a, log);
        }
        let high = self.multiply_high(Sign::Unsigned, a, (((1 << log) - divisor) << 32) / divisor + 1);
        // `(a + high) / 2`, without its overflow.
        let gap = self.ins().isub(a, high);
        let half_gap = self.ins().ushr_imm_u(gap, 1);
        let mean = self.ins().iadd(high, half_gap);
        self.ins().ushr_imm_u(mean, log - 1)
    }

    /// The high 32 bits of each lane's product with the low 32 bits of `factor`.
    fn multiply_high(&mut self, sign: Sign, a: Value, factor: u64) -> Value {
        let factor = self.repeated(I32X4, factor as i64);
        let (a, factor) = (self.widen(sign, a), self.widen(sign, factor));
        let products = self.zip(a, factor, |this, a, factor| this.ins().imul(a, factor));
        self.shuffle(I32X4, products.low(), products.high(), [1, 3, 5, 7])
    }
}
