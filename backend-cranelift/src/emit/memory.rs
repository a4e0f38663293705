//! Loads and stores, which touch just their value's bytes.

use arcweld_codegen::ssa::{self, Lane, Ty};
use cranelift_codegen::ir::types::{I8X16, I32, I32X4, I64X2};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

use super::Emitter;
use super::held::{Held, register_type, scalar_type};

const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();

impl Emitter<'_> {
    /// The address and offset of a value's register number `half`.
    fn place(&mut self, ty: Ty, half: u8, address: Value, offset: i32) -> (Value, i32) {
        let step = i32::from(half) * register_type(ty).bytes() as i32;
        match offset.checked_add(step) {
            Some(offset) => (address, offset),
            None => (self.ins().iadd_imm_s(address, i64::from(step)), offset),
        }
    }

    pub(super) fn load(&mut self, ty: Ty, address: Value, offset: i32) -> Held {
        match ty.lane {
            Lane::I8 if ty.is_vector() => {
                let word = self.ins().load(I32, UNALIGNED, address, offset);
                let register = self.ins().scalar_to_vector(I32X4, word);
                let bytes = self.bitcast(I8X16, register);
                let shorts = self.ins().swiden_low(bytes);
                Held::One(self.ins().swiden_low(shorts))
            }
            Lane::I16 if ty.is_vector() => Held::One(self.ins().sload16x4(UNALIGNED, address, offset)),
            _ => Held::build(ty, |half| {
                let (address, offset) = self.place(ty, half, address, offset);
                self.ins().load(register_type(ty), UNALIGNED, address, offset)
            }),
        }
    }

    pub(super) fn gather(&mut self, lane: Lane, base: Value, offsets: ssa::Value) -> Held {
        self.by_lane(lane, |this, n| {
            let offset = this.lane(offsets, n);
            let address = this.ins().iadd(base, offset);
            this.ins().load(scalar_type(lane), UNALIGNED, address, 0)
        })
    }

    pub(super) fn store(&mut self, value: ssa::Value, address: Value, offset: i32) {
        let (ty, mut held) = (self.function.ty(value), self.get(value));
        if ty.is_vector() && ty.lane.bits() < 32 {
            held = Held::One(self.pack(ty.lane, held.low()));
        }
        for (half, register) in (0..).zip(held.registers()) {
            let (address, offset) = self.place(ty, half, address, offset);
            self.ins().store(UNALIGNED, register, address, offset);
        }
    }

    /// Four 8- or 16-bit lanes as one integer. They are sign-extended, so narrowing never saturates.
    fn pack(&mut self, lane: Lane, register: Value) -> Value {
        let shorts = self.ins().snarrow(register, register);
        let (packed, ty) =
            if lane == Lane::I8 { (self.ins().snarrow(shorts, shorts), I32X4) } else { (shorts, I64X2) };
        let packed = self.bitcast(ty, packed);
        self.ins().extractlane(packed, 0)
    }
}
