//! Vectors: SIMD instructions where Cranelift has them, and one lane at a time where it does not.

use arcweld_codegen::ssa::{self, Binary, Condition, Inst, Lane, Ty};
use cranelift_codegen::ir::types::{I8, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{InstBuilder, Type, Value};

use super::held::{Held, scalar_type, vector_type};
use super::{Emitter, LANES};

/// The number that the low bits of `bits` make as a signed integer lane.
pub fn signed(lane: Lane, bits: u128) -> i64 {
    let spare_bits = 64 - lane.bits();
    (bits as i64) << spare_bits >> spare_bits
}

impl Emitter<'_> {
    /// A register with the low bits of `bits` in every lane.
    pub(super) fn repeated(&mut self, ty: Type, bits: i64) -> Value {
        let lane = &bits.to_le_bytes()[..ty.lane_type().bytes() as usize];
        let constant = self.cursor.func.dfg.constants.insert(lane.repeat(ty.lane_count() as usize).into());
        self.ins().vconst(ty, constant)
    }

    pub(super) fn vector_constant(&mut self, lane: Lane, bits: u128) -> Held {
        if lane == Lane::Bool {
            return Held::Bits(self.ins().iconst(I64, signed(lane, bits)));
        }
        let register = self.repeated(vector_type(lane), signed(lane, bits));
        Held::build(lane.times(LANES), |_| register)
    }

    /// A scalar, widened as a vector holds it.
    fn as_lane(&mut self, lane: Lane, scalar: Value) -> Value {
        if lane.bits() < 32 { self.ins().sextend(I32, scalar) } else { scalar }
    }

    pub(super) fn splat(&mut self, lane: Lane, scalar: Value) -> Held {
        if lane == Lane::Bool {
            return Held::Bits(self.ins().bmask(I64, scalar));
        }
        let scalar = self.as_lane(lane, scalar);
        let register = self.ins().splat(vector_type(lane), scalar);
        Held::build(lane.times(LANES), |_| register)
    }

    /// The vector whose lane `n` is `scalar(n)`.
    pub(super) fn by_lane(&mut self, lane: Lane, scalar: impl Fn(&mut Self, u8) -> Value) -> Held {
        if lane == Lane::Bool {
            let booleans = [0, 1, 2, 3].map(|n| scalar(self, n));
            return self.mask_of(booleans);
        }
        let ty = vector_type(lane);
        let lanes_per_register = ty.lane_count() as u8;
        Held::build(lane.times(LANES), |half| {
            let next = |this: &mut Self, n| {
                let scalar = scalar(this, half * lanes_per_register + n);
                this.as_lane(lane, scalar)
            };
            let first = next(self, 0);
            let first = self.ins().scalar_to_vector(ty, first);
            (1..lanes_per_register).fold(first, |register, n| {
                let scalar = next(self, n);
                self.ins().insertlane(register, scalar, n)
            })
        })
    }

    /// The scalar in every lane of a vector, if it is known to have just one.
    fn uniform(&mut self, vector: ssa::Value) -> Option<Value> {
        match *self.definitions[vector.index()]? {
            Inst::Const(bits) => Some(self.constant(self.function.ty(vector).lane, bits as u64)),
            Inst::Splat(scalar) => Some(self.scalar(scalar)),
            _ => None,
        }
    }

    /// Lane `n` of a vector, as a scalar.
    pub(super) fn lane(&mut self, vector: ssa::Value, n: u8) -> Value {
        if let Some(scalar) = self.uniform(vector) {
            return scalar;
        }
        if let Some(Inst::FromLanes(lanes)) = self.definitions[vector.index()] {
            return self.scalar(lanes[usize::from(n)]);
        }
        match (self.function.ty(vector).lane, self.get(vector)) {
            (Lane::Bool, mask) => {
                let bits = self.mask_bits(mask);
                let shifted = self.ins().ushr_imm_u(bits, i64::from(n));
                let bit = self.ins().band_imm_u(shifted, 1);
                self.ins().ireduce(I8, bit)
            }
            (_, Held::Two(low, high)) => self.ins().extractlane(if n < 2 { low } else { high }, n % 2),
            (lane, held) => {
                let scalar = self.ins().extractlane(held.low(), n);
                if lane.bits() < 32 { self.ins().ireduce(scalar_type(lane), scalar) } else { scalar }
            }
        }
    }

    /// Lanes `first` and `first + 2` of a vector of 64-bit lanes.
    pub(super) fn unzip(&mut self, wide: Held, first: u8) -> Value {
        self.shuffle(I64X2, wide.low(), wide.high(), [0, 1, 4, 5].map(|pick| pick + 2 * first))
    }

    /// Restores the sign extension of 8- and 16-bit lanes.
    pub(super) fn wrap(&mut self, lane: Lane, register: Value) -> Value {
        if lane.bits() >= 32 {
            return register;
        }
        let spare_bits = i64::from(32 - lane.bits());
        let raised = self.ins().ishl_imm_u(register, spare_bits);
        self.ins().sshr_imm_u(raised, spare_bits)
    }

    /// Replaces the sign extension of 8- and 16-bit lanes with zeros.
    pub(super) fn unsigned(&mut self, lane: Lane, register: Value) -> Value {
        if lane.bits() >= 32 {
            return register;
        }
        let own_bits = self.repeated(I32X4, (1 << lane.bits()) - 1);
        self.ins().band(register, own_bits)
    }

    pub(super) fn vector_binary(&mut self, op: Binary, lane: Lane, a: ssa::Value, b: ssa::Value) -> Held {
        self.simd_binary(op, lane, self.get(a), b).unwrap_or_else(|| {
            self.by_lane(lane, |this, n| {
                let (a, b) = (this.lane(a, n), this.lane(b, n));
                this.binary(op, a, b)
            })
        })
    }

    fn simd_binary(&mut self, op: Binary, lane: Lane, a: Held, b: ssa::Value) -> Option<Held> {
        let unwrapped = match op {
            Binary::SMulHigh | Binary::UMulHigh => return None,
            Binary::SDiv | Binary::UDiv | Binary::SRem | Binary::URem => {
                let divisor = self.constant_bits(b).filter(|&bits| bits != 0 && lane.bits() <= 32)?;
                Held::One(self.divide_by_constant(op, lane, a.low(), divisor))
            }
            Binary::Shl | Binary::SShr | Binary::UShr => {
                let count = self.uniform(b)?;
                self.map(a, |this, a| {
                    let a = if op == Binary::UShr { this.unsigned(lane, a) } else { a };
                    this.binary(op, a, count)
                })
            }
            Binary::SMin | Binary::SMax if lane == Lane::I64 => self.zip(a, self.get(b), |this, a, b| {
                let is_less = this.compare(Condition::SLt, a, b);
                if op == Binary::SMin { this.blend(is_less, a, b) } else { this.blend(is_less, b, a) }
            }),
            // Sign extension keeps both orders, signed and unsigned.
            _ => self.zip(a, self.get(b), |this, a, b| this.binary(op, a, b)),
        };
        let can_overflow = matches!(
            op,
            Binary::Add
                | Binary::Sub
                | Binary::Mul
                | Binary::Shl
                | Binary::UShr
                | Binary::UDiv
                | Binary::URem
        );
        Some(if can_overflow { self.map(unwrapped, |this, a| this.wrap(lane, a)) } else { unwrapped })
    }

    /// Takes each lane from `a` where the mask is set, and else from `b`.
    fn blend(&mut self, mask: Value, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        let [mask, a, b] = [mask, a, b].map(|register| self.bitcast(ty.as_int(), register));
        // On x86-64 `bitselect` is mostly three instructions.
        let has_blend = self.isa.has_blendv_lowering(ty.as_int());
        let blended =
            if has_blend { self.ins().blendv(mask, a, b) } else { self.ins().bitselect(mask, a, b) };
        self.bitcast(ty, blended)
    }

    pub(super) fn vector_select(&mut self, ty: Ty, mask: Held, a: ssa::Value, b: ssa::Value) -> Held {
        let is_zero = |value| self.constant_bits(value) == Some(0);
        let zeros = (is_zero(a), is_zero(b));
        let (mask, a, b) = (self.mask_for(ty.lane, mask), self.get(a), self.get(b));
        Held::build(ty, |half| {
            let [mask, a, b] = [mask, a, b].map(|held| if half == 0 { held.low() } else { held.high() });
            let mask = self.bitcast(vector_type(ty.lane), mask);
            match zeros {
                (_, true) => self.ins().band(a, mask),
                (true, _) => self.ins().band_not(b, mask),
                _ => self.blend(mask, a, b),
            }
        })
    }
}
