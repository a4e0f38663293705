//! Operations that move lanes.

use arcweld_codegen::ssa::{Binary, Lane, Ty};
use inkwell::AddressSpace;
use inkwell::types::VectorType;
use inkwell::values::{BasicValueEnum, InstructionOpcode};

use super::{Emitted, Emitter};

impl<'ctx> Emitter<'_, 'ctx> {
    /// A vector that starts with these lanes.
    pub(super) fn vector(
        &self,
        ty: Ty,
        lanes: impl IntoIterator<Item = BasicValueEnum<'ctx>>,
    ) -> Emitted<'ctx> {
        let mut vector = self.ty(ty).into_vector_type().get_poison();
        for (n, lane) in (0..).zip(lanes) {
            vector = self.builder.build_insert_element(vector, lane, self.word(n), "")?;
        }
        Ok(vector.into())
    }

    /// Picks lanes of `a` and then `b`.
    pub(super) fn shuffle(
        &self,
        a: BasicValueEnum<'ctx>,
        b: BasicValueEnum<'ctx>,
        picks: impl Iterator<Item = u8>,
    ) -> Emitted<'ctx> {
        let picks: Vec<_> = picks.map(|pick| self.context.i32_type().const_int(pick.into(), false)).collect();
        let (a, b) = (a.into_vector_value(), b.into_vector_value());
        Ok(self.builder.build_shuffle_vector(a, b, VectorType::const_vector(&picks), "")?.into())
    }

    pub(super) fn splat(&self, ty: Ty, scalar: BasicValueEnum<'ctx>) -> Emitted<'ctx> {
        let first = self.vector(ty, [scalar])?;
        self.shuffle(first, first, (0..ty.lanes).map(|_| 0))
    }

    pub(super) fn gather(
        &self,
        ty: Ty,
        base: BasicValueEnum<'ctx>,
        offsets: BasicValueEnum<'ctx>,
    ) -> Emitted<'ctx> {
        let words = Lane::I64.times(ty.lanes);
        let addresses = self.binary(Binary::Add, words, self.splat(words, base)?, offsets)?;
        let pointers = self.context.ptr_type(AddressSpace::default()).vec_type(ty.lanes.into());
        let pointers = self.builder.build_cast(InstructionOpcode::IntToPtr, addresses, pointers, "")?;
        let (all_lanes, unused) = (self.constant(Lane::Bool.times(ty.lanes), 1)?, self.constant(ty, 0)?);
        self.intrinsic(
            "llvm.masked.gather",
            &[self.ty(ty), pointers.get_type()],
            &[pointers, all_lanes, unused],
        )
    }
}
