//! Types and constants.

use arcweld_codegen::ssa::{Lane, Ty};
use inkwell::types::{BasicTypeEnum, IntType, VectorType};

use super::{Emitted, Emitter};

impl<'ctx> Emitter<'_, 'ctx> {
    /// The integer that is as wide as a lane.
    fn integer(&self, lane: Lane) -> IntType<'ctx> {
        match lane {
            Lane::Bool => self.context.bool_type(),
            Lane::I8 => self.context.i8_type(),
            Lane::I16 => self.context.i16_type(),
            Lane::I32 | Lane::F32 => self.context.i32_type(),
            Lane::I64 | Lane::F64 => self.context.i64_type(),
            Lane::I128 => self.context.i128_type(),
        }
    }

    pub(super) fn ty(&self, ty: Ty) -> BasicTypeEnum<'ctx> {
        let float = if ty.lane == Lane::F32 { self.context.f32_type() } else { self.context.f64_type() };
        match (ty.lane.is_float(), ty.is_vector()) {
            (true, true) => float.vec_type(ty.lanes.into()).into(),
            (true, false) => float.into(),
            (false, true) => self.integer(ty.lane).vec_type(ty.lanes.into()).into(),
            (false, false) => self.integer(ty.lane).into(),
        }
    }

    /// These bits in every lane.
    pub(super) fn constant(&self, ty: Ty, bits: u128) -> Emitted<'ctx> {
        let integer =
            self.integer(ty.lane).const_int_arbitrary_precision(&[bits as u64, (bits >> 64) as u64]);
        let scalar = self.builder.build_bit_cast(integer, self.ty(ty.lane.times(1)), "")?;
        Ok(if ty.is_vector() {
            VectorType::const_vector(&vec![scalar; ty.lanes.into()]).into()
        } else {
            scalar
        })
    }

    /// This number in every lane of a float type.
    pub(super) fn float(&self, ty: Ty, number: f64) -> Emitted<'ctx> {
        let bits = if ty.lane == Lane::F32 { (number as f32).to_bits().into() } else { number.to_bits() };
        self.constant(ty, bits.into())
    }
}
