//! Operations that work lane by lane, on scalars and vectors alike.

use arcweld_codegen::ssa::{Binary, Condition, Lane, Ty, Unary};
use inkwell::values::{BasicValueEnum, InstructionOpcode as Opcode};
use inkwell::{FloatPredicate, IntPredicate};

use super::{Emitted, Emitter, instruction};

impl<'ctx> Emitter<'_, 'ctx> {
    pub(super) fn unary(&self, op: Unary, ty: Ty, a: BasicValueEnum<'ctx>) -> Emitted<'ctx> {
        let intrinsic = |name| self.intrinsic(name, &[a.get_type()], &[a]);
        match op {
            Unary::Not => self.binary(Binary::Xor, ty, a, self.constant(ty, u128::MAX)?),
            Unary::ByteSwap => intrinsic("llvm.bswap"),
            Unary::CountOnes => intrinsic("llvm.ctpop"),
            Unary::FNeg if ty.is_vector() => {
                Ok(self.builder.build_float_neg(a.into_vector_value(), "")?.into())
            }
            Unary::FNeg => Ok(self.builder.build_float_neg(a.into_float_value(), "")?.into()),
            Unary::FAbs => intrinsic("llvm.fabs"),
            Unary::Sqrt => intrinsic("llvm.sqrt"),
            Unary::Floor => intrinsic("llvm.floor"),
            Unary::Ceil => intrinsic("llvm.ceil"),
            Unary::Trunc => intrinsic("llvm.trunc"),
        }
    }

    pub(super) fn binary(
        &self,
        op: Binary,
        ty: Ty,
        a: BasicValueEnum<'ctx>,
        b: BasicValueEnum<'ctx>,
    ) -> Emitted<'ctx> {
        let plain = |opcode| Ok(self.builder.build_binop(opcode, a, b, "")?);
        let intrinsic = |name| self.intrinsic(name, &[a.get_type()], &[a, b]);
        let multiply_high = |extend| {
            let wide = Lane::I128.times(ty.lanes);
            let (a, b) = (self.cast(extend, a, wide)?, self.cast(extend, b, wide)?);
            self.high_half(self.binary(Binary::Mul, wide, a, b)?, ty)
        };
        match op {
            Binary::Add => plain(Opcode::Add),
            Binary::Sub => plain(Opcode::Sub),
            Binary::Mul => plain(Opcode::Mul),
            Binary::And => plain(Opcode::And),
            Binary::Or => plain(Opcode::Or),
            Binary::Xor => plain(Opcode::Xor),
            Binary::Shl => plain(Opcode::Shl),
            Binary::SShr => plain(Opcode::AShr),
            Binary::UShr => plain(Opcode::LShr),
            Binary::SDiv => plain(Opcode::SDiv),
            Binary::UDiv => plain(Opcode::UDiv),
            Binary::SRem => plain(Opcode::SRem),
            Binary::URem => plain(Opcode::URem),
            Binary::SMulHigh => multiply_high(Opcode::SExt),
            Binary::UMulHigh => multiply_high(Opcode::ZExt),
            Binary::SMin => intrinsic("llvm.smin"),
            Binary::SMax => intrinsic("llvm.smax"),
            Binary::UMin => intrinsic("llvm.umin"),
            Binary::UMax => intrinsic("llvm.umax"),
            Binary::FAdd => plain(Opcode::FAdd),
            Binary::FSub => plain(Opcode::FSub),
            Binary::FMul => plain(Opcode::FMul),
            Binary::FDiv => plain(Opcode::FDiv),
        }
    }

    pub(super) fn compare(
        &self,
        condition: Condition,
        a: BasicValueEnum<'ctx>,
        b: BasicValueEnum<'ctx>,
    ) -> Emitted<'ctx> {
        let builder = &self.builder;
        let integers = |predicate| {
            Ok(match a {
                BasicValueEnum::IntValue(a) => {
                    builder.build_int_compare(predicate, a, b.into_int_value(), "")?.into()
                }
                _ => builder
                    .build_int_compare(predicate, a.into_vector_value(), b.into_vector_value(), "")?
                    .into(),
            })
        };
        let floats = |predicate| {
            Ok(match a {
                BasicValueEnum::FloatValue(a) => {
                    builder.build_float_compare(predicate, a, b.into_float_value(), "")?.into()
                }
                _ => builder
                    .build_float_compare(predicate, a.into_vector_value(), b.into_vector_value(), "")?
                    .into(),
            })
        };
        match condition {
            Condition::Eq => integers(IntPredicate::EQ),
            Condition::Ne => integers(IntPredicate::NE),
            Condition::SLt => integers(IntPredicate::SLT),
            Condition::SLe => integers(IntPredicate::SLE),
            Condition::ULt => integers(IntPredicate::ULT),
            Condition::ULe => integers(IntPredicate::ULE),
            Condition::FEq => floats(FloatPredicate::OEQ),
            Condition::FNe => floats(FloatPredicate::UNE),
            Condition::FLt => floats(FloatPredicate::OLT),
            Condition::FLe => floats(FloatPredicate::OLE),
        }
    }

    pub(super) fn select(
        &self,
        ty: Ty,
        condition: BasicValueEnum<'ctx>,
        a: BasicValueEnum<'ctx>,
        b: BasicValueEnum<'ctx>,
    ) -> Emitted<'ctx> {
        let BasicValueEnum::IntValue(condition) = condition else {
            return Ok(self.builder.build_select(condition.into_vector_value(), a, b, "")?);
        };
        if ty.lane.is_float() && !ty.is_vector() && cfg!(target_arch = "x86_64") {
            // Before AVX-512, only integers have a conditional move.
            let bits = if ty.lane == Lane::F32 { Lane::I32 } else { Lane::I64 }.times(1);
            let (a, b) = (self.cast(Opcode::BitCast, a, bits)?, self.cast(Opcode::BitCast, b, bits)?);
            return self.cast(Opcode::BitCast, self.select(bits, condition.into(), a, b)?, ty);
        }
        let selected = self.builder.build_select(condition, a, b, "")?;
        // Otherwise LLVM branches around an operand that it thinks expensive. A folded select has no mark.
        if let Ok(select) = instruction(selected) {
            select
                .set_metadata(self.context.metadata_node(&[]), self.context.get_kind_id("unpredictable"))?;
        }
        Ok(selected)
    }
}
