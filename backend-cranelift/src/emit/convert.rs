//! Conversions between lane types.

use arcweld_codegen::ssa::{self, Conversion, Lane, Ty};
use cranelift_codegen::ir::types::{F32X4, F64X2, I32X4, I64X2};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::Emitter;
use super::held::{Held, scalar_type, vector_type};

#[derive(Clone, Copy)]
pub enum Sign {
    Signed,
    Unsigned,
}

impl Emitter<'_> {
    pub(super) fn convert(&mut self, conversion: Conversion, a: ssa::Value, to: Ty) -> Held {
        let (from, held) = (self.function.ty(a).lane, self.get(a));
        if to.is_vector() {
            return self.simd_convert(conversion, from, to.lane, held).unwrap_or_else(|| {
                self.by_lane(to.lane, |this, n| {
                    let scalar = this.lane(a, n);
                    this.scalar_convert(conversion, to.lane, scalar)
                })
            });
        }
        let source = if conversion == Conversion::HighHalf { held.high() } else { held.low() };
        let low = self.scalar_convert(conversion, to.lane, source);
        match (to.lane, conversion) {
            (Lane::I128, Conversion::SignExtend) => Held::Two(low, self.ins().sshr_imm_u(low, 63)),
            (Lane::I128, _) => Held::Two(low, self.constant(Lane::I64, 0)),
            _ => Held::One(low),
        }
    }

    fn scalar_convert(&mut self, conversion: Conversion, to: Lane, a: Value) -> Value {
        let ty = scalar_type(to);
        if self.type_of(a) == ty {
            return a;
        }
        match conversion {
            Conversion::SignExtend => self.ins().sextend(ty, a),
            Conversion::ZeroExtend => self.ins().uextend(ty, a),
            Conversion::Truncate | Conversion::HighHalf => self.ins().ireduce(ty, a),
            Conversion::SignedToFloat => self.ins().fcvt_from_sint(ty, a),
            Conversion::UnsignedToFloat => self.ins().fcvt_from_uint(ty, a),
            Conversion::FloatToSigned => self.ins().fcvt_to_sint_sat(ty, a),
            Conversion::FloatToUnsigned => self.ins().fcvt_to_uint_sat(ty, a),
            Conversion::FloatResize if to == Lane::F64 => self.ins().fpromote(ty, a),
            Conversion::FloatResize => self.ins().fdemote(ty, a),
            Conversion::Bitcast => self.bitcast(ty, a),
        }
    }

    fn simd_convert(&mut self, conversion: Conversion, from: Lane, to: Lane, a: Held) -> Option<Held> {
        use Conversion::*;
        use Lane::{Bool, F32, F64, I32, I64};
        let low = a.low();
        Some(match (conversion, from, to) {
            (ZeroExtend, Bool, _) => {
                // Negated rather than masked: the optimizer makes a count's `n + -mask` one subtraction.
                let mask = self.mask_for(to, a);
                self.map(mask, |this, mask| this.ins().ineg(mask))
            }
            (SignExtend, _, I64) => self.widen(Sign::Signed, low),
            (SignExtend, ..) => a,
            (ZeroExtend, ..) => {
                let low = self.unsigned(from, low);
                if to == I64 { self.widen(Sign::Unsigned, low) } else { Held::One(low) }
            }
            (Truncate, ..) => {
                let low = if from == I64 { self.low_halves(a) } else { low };
                Held::One(self.wrap(to, low))
            }
            (Bitcast, ..) => self.map(a, |this, a| this.bitcast(vector_type(to), a)),
            (SignedToFloat, I32, F32) => Held::One(self.ins().fcvt_from_sint(F32X4, low)),
            (UnsignedToFloat, I32, F32) => Held::One(self.ins().fcvt_from_uint(F32X4, low)),
            (SignedToFloat, I32, F64) => self.by_pair(low, |this, pair| {
                let wide = this.ins().swiden_low(pair);
                this.ins().fcvt_from_sint(F64X2, wide)
            }),
            (UnsignedToFloat, I32, F64) => self.by_pair(low, |this, pair| {
                let wide = this.ins().uwiden_low(pair);
                this.ins().fcvt_from_uint(F64X2, wide)
            }),
            (SignedToFloat, I64, F64) => self.map(a, Self::i64_to_f64),
            (UnsignedToFloat, I64, F64) => self.map(a, |this, a| this.ins().fcvt_from_uint(F64X2, a)),
            (FloatToSigned, F32, I32) => Held::One(self.ins().fcvt_to_sint_sat(I32X4, low)),
            (FloatToUnsigned, F32, I32) => Held::One(self.ins().fcvt_to_uint_sat(I32X4, low)),
            (FloatResize, F32, F64) => self.by_pair(low, |this, pair| this.ins().fvpromote_low(pair)),
            (FloatResize, F64, F32) => {
                let pairs = self.map(a, |this, a| this.ins().fvdemote(a));
                Held::One(self.shuffle(F32X4, pairs.low(), pairs.high(), [0, 1, 4, 5]))
            }
            _ => return None,
        })
    }

    /// Extends 32-bit lanes to 64 bits.
    pub(super) fn widen(&mut self, sign: Sign, a: Value) -> Held {
        match sign {
            Sign::Signed => Held::Two(self.ins().swiden_low(a), self.ins().swiden_high(a)),
            Sign::Unsigned => Held::Two(self.ins().uwiden_low(a), self.ins().uwiden_high(a)),
        }
    }

    /// Applies `widen`, which reads a register's two low lanes, to both pairs of lanes.
    fn by_pair(&mut self, a: Value, widen: impl Fn(&mut Self, Value) -> Value) -> Held {
        let high = self.shuffle(self.type_of(a), a, a, [2, 3, 2, 3]);
        self.map(Held::Two(a, high), widen)
    }

    /// On x86-64 Cranelift would convert each lane through a general register. This writes each half of an
    /// integer into the mantissa of a power of two, which is exact, and rounds once as it adds them.
    fn i64_to_f64(&mut self, a: Value) -> Value {
        if !cfg!(target_arch = "x86_64") {
            return self.ins().fcvt_from_sint(F64X2, a);
        }
        let power = |exponent: u32| (1_u128 << exponent) as f64;
        let float = |this: &mut Self, half, bias: f64| {
            let bias = this.repeated(I64X2, bias.to_bits() as i64);
            let bits = this.ins().bxor(half, bias);
            this.bitcast(F64X2, bits)
        };
        let (low_bias, high_bias) = (power(52), power(84) + power(63));
        let low_bits = self.repeated(I64X2, u32::MAX.into());
        let (low, high) = (self.ins().band(a, low_bits), self.ins().ushr_imm_u(a, 32));
        let (low, high) = (float(self, low, low_bias), float(self, high, high_bias));
        let biases = self.repeated(F64X2, (high_bias + low_bias).to_bits() as i64);
        let high = self.ins().fsub(high, biases);
        self.ins().fadd(high, low)
    }
}
