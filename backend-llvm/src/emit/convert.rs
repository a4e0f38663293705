//! Conversions between types.

use std::num::NonZeroU32;

use arcweld_codegen::ssa::{Binary, Condition, Conversion, Inst, Lane, Ty, Value};
use inkwell::types::IntType;
use inkwell::values::{BasicValueEnum, InstructionOpcode as Opcode};

use super::{Emitted, Emitter, Error};

const I128: Ty = Lane::I128.times(1);

impl<'ctx> Emitter<'_, 'ctx> {
    pub(super) fn cast(&self, opcode: Opcode, a: BasicValueEnum<'ctx>, to: Ty) -> Emitted<'ctx> {
        Ok(self.builder.build_cast(opcode, a, self.ty(to), "")?)
    }

    pub(super) fn convert(
        &self,
        conversion: Conversion,
        a: BasicValueEnum<'ctx>,
        from: Ty,
        to: Ty,
    ) -> Emitted<'ctx> {
        let unsigned_max = u128::MAX >> (128 - to.lane.bits());
        let signed_max = (unsigned_max / 2) as i128;
        match conversion {
            Conversion::SignExtend => self.cast(Opcode::SExt, a, to),
            Conversion::ZeroExtend => self.cast(Opcode::ZExt, a, to),
            Conversion::Truncate => self.cast(Opcode::Trunc, a, to),
            Conversion::HighHalf => self.high_half(a, to),
            Conversion::SignedToFloat => self.cast(Opcode::SIToFP, a, to),
            Conversion::UnsignedToFloat => self.cast(Opcode::UIToFP, a, to),
            Conversion::FloatToSigned => {
                self.saturate(Opcode::FPToSI, a, from, to, (!signed_max, signed_max))
            }
            Conversion::FloatToUnsigned => {
                self.saturate(Opcode::FPToUI, a, from, to, (0, unsigned_max as i128))
            }
            Conversion::FloatResize if to.lane == Lane::F64 => self.cast(Opcode::FPExt, a, to),
            Conversion::FloatResize => self.cast(Opcode::FPTrunc, a, to),
            Conversion::Bitcast => self.cast(Opcode::BitCast, a, to),
        }
    }

    /// On x86-64 `llvm.fptosi.sat` would convert a vector one lane at a time. The plain conversion is poison
    /// out of range, but only in lanes that a select then replaces.
    fn saturate(
        &self,
        opcode: Opcode,
        a: BasicValueEnum<'ctx>,
        from: Ty,
        to: Ty,
        (min, max): (i128, i128),
    ) -> Emitted<'ctx> {
        let is_low = self.compare(Condition::FLt, a, self.float(from, min as f64)?)?;
        let is_high = self.compare(Condition::FLe, self.float(from, (max + 1) as f64)?, a)?;
        let is_nan = self.compare(Condition::FNe, a, a)?;
        let mut converted = self.cast(opcode, a, to)?;
        for (applies, replacement) in [(is_low, min), (is_high, max), (is_nan, 0)] {
            converted = self.select(to, applies, self.constant(to, replacement as u128)?, converted)?;
        }
        Ok(converted)
    }

    pub(super) fn high_half(&self, a: BasicValueEnum<'ctx>, to: Ty) -> Emitted<'ctx> {
        let wide = Lane::I128.times(to.lanes);
        self.cast(Opcode::Trunc, self.binary(Binary::UShr, wide, a, self.constant(wide, 64)?)?, to)
    }

    pub(super) fn concat(&self, low: Value, high: Value) -> Emitted<'ctx> {
        // A product of two sign extensions is one instruction, but only if LLVM sees them as such.
        if let Some(&Inst::Binary(Binary::SShr, shifted, count)) = self.definitions[high.index()]
            && shifted == low
            && self.definitions[count.index()] == Some(&Inst::Const(63))
        {
            return self.cast(Opcode::SExt, self.get(low), I128);
        }
        let (low, high) = (self.get(low), self.get(high));
        let (low, high) = (self.cast(Opcode::ZExt, low, I128)?, self.cast(Opcode::ZExt, high, I128)?);
        let high = self.binary(Binary::Shl, I128, high, self.constant(I128, 64)?)?;
        self.binary(Binary::Or, I128, high, low)
    }

    /// The integer with a bit for each lane of a mask.
    fn bits_of(&self, mask: Ty) -> Result<IntType<'ctx>, Error> {
        Ok(self.context.custom_width_int_type(NonZeroU32::try_from(u32::from(mask.lanes))?)?)
    }

    pub(super) fn mask_to_bits(&self, mask: BasicValueEnum<'ctx>, ty: Ty) -> Emitted<'ctx> {
        self.cast(Opcode::ZExt, self.builder.build_bit_cast(mask, self.bits_of(ty)?, "")?, Ty::WORD)
    }

    pub(super) fn bits_to_mask(&self, word: BasicValueEnum<'ctx>, ty: Ty) -> Emitted<'ctx> {
        if ty.lanes > 8 {
            let bits = self.builder.build_cast(Opcode::Trunc, word, self.bits_of(ty)?, "")?;
            return self.cast(Opcode::BitCast, bits, ty);
        }
        // Without mask registers, LLVM would make that cast a lane at a time.
        let words = if ty.lanes == 8 { Lane::I16 } else { Lane::I32 }.times(ty.lanes);
        let own_bits = (0..ty.lanes).map(|lane| self.constant(words.lane.times(1), 1 << lane));
        let own_bits = self.vector(words, own_bits.collect::<Result<Vec<_>, _>>()?)?;
        let copies = self.splat(words, self.cast(Opcode::Trunc, word, words.lane.times(1))?)?;
        self.compare(Condition::Eq, self.binary(Binary::And, words, copies, own_bits)?, own_bits)
    }
}
