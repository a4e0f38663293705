//! Operations on one register, whether it holds a scalar or lanes, and on `I128`.

use arcweld_codegen::ssa::{Binary, Condition, Lane, Unary};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::Emitter;
use super::held::{Held, scalar_type};

impl Emitter<'_> {
    pub(super) fn constant(&mut self, lane: Lane, bits: u64) -> Value {
        match lane {
            Lane::F32 => self.ins().f32const(Ieee32::with_bits(bits as u32)),
            Lane::F64 => self.ins().f64const(Ieee64::with_bits(bits)),
            _ => self.ins().iconst(scalar_type(lane), bits as i64),
        }
    }

    pub(super) fn unary(&mut self, op: Unary, lane: Lane, a: Value) -> Value {
        let ins = self.ins();
        match op {
            Unary::Not if lane == Lane::Bool => ins.icmp_imm_u(IntCC::Equal, a, 0),
            Unary::Not => ins.bnot(a),
            Unary::ByteSwap => ins.bswap(a),
            Unary::CountOnes => ins.popcnt(a),
            Unary::FNeg => ins.fneg(a),
            Unary::FAbs => ins.fabs(a),
            Unary::Sqrt => ins.sqrt(a),
            Unary::Floor => ins.floor(a),
            Unary::Ceil => ins.ceil(a),
            Unary::Trunc => ins.trunc(a),
        }
    }

    pub(super) fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let ins = self.ins();
        match op {
            Binary::Add => ins.iadd(a, b),
            Binary::Sub => ins.isub(a, b),
            Binary::Mul => ins.imul(a, b),
            Binary::And => ins.band(a, b),
            Binary::Or => ins.bor(a, b),
            Binary::Xor => ins.bxor(a, b),
            Binary::Shl => ins.ishl(a, b),
            Binary::SShr => ins.sshr(a, b),
            Binary::UShr => ins.ushr(a, b),
            Binary::SDiv => ins.sdiv(a, b),
            Binary::UDiv => ins.udiv(a, b),
            Binary::SRem => ins.srem(a, b),
            Binary::URem => ins.urem(a, b),
            Binary::SMulHigh => ins.smulhi(a, b),
            Binary::UMulHigh => ins.umulhi(a, b),
            Binary::SMin => ins.smin(a, b),
            Binary::SMax => ins.smax(a, b),
            Binary::UMin => ins.umin(a, b),
            Binary::UMax => ins.umax(a, b),
            Binary::FAdd => ins.fadd(a, b),
            Binary::FSub => ins.fsub(a, b),
            Binary::FMul => ins.fmul(a, b),
            Binary::FDiv => ins.fdiv(a, b),
        }
    }

    pub(super) fn compare(&mut self, condition: Condition, a: Value, b: Value) -> Value {
        let ins = self.ins();
        match condition {
            Condition::Eq => ins.icmp(IntCC::Equal, a, b),
            Condition::Ne => ins.icmp(IntCC::NotEqual, a, b),
            Condition::SLt => ins.icmp(IntCC::SignedLessThan, a, b),
            Condition::SLe => ins.icmp(IntCC::SignedLessThanOrEqual, a, b),
            Condition::ULt => ins.icmp(IntCC::UnsignedLessThan, a, b),
            Condition::ULe => ins.icmp(IntCC::UnsignedLessThanOrEqual, a, b),
            Condition::FEq => ins.fcmp(FloatCC::Equal, a, b),
            Condition::FNe => ins.fcmp(FloatCC::NotEqual, a, b),
            Condition::FLt => ins.fcmp(FloatCC::LessThan, a, b),
            Condition::FLe => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
        }
    }

    /// Selects floats as integers, because x86-64 would branch on them.
    pub(super) fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        let (a, b) = (self.bitcast(ty.as_int(), a), self.bitcast(ty.as_int(), b));
        let selected = self.ins().select(condition, a, b);
        self.bitcast(ty, selected)
    }

    /// A scalar as one Cranelift value, even if it is an `I128`.
    pub(super) fn whole(&mut self, scalar: Held) -> Value {
        match scalar {
            Held::Two(low, high) => self.ins().iconcat(low, high),
            _ => scalar.low(),
        }
    }

    pub(super) fn binary_i128(&mut self, op: Binary, a: Held, b: Held) -> Held {
        let b = match op {
            Binary::And | Binary::Or | Binary::Xor => {
                return self.zip(a, b, |this, a, b| this.binary(op, a, b));
            }
            Binary::Shl | Binary::SShr | Binary::UShr => b.low(),
            _ => self.whole(b),
        };
        let a = self.whole(a);
        let result = self.binary(op, a, b);
        let (low, high) = self.ins().isplit(result);
        Held::Two(low, high)
    }
}
