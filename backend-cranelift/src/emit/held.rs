//! How SSA values are held in Cranelift's.
//!
//! | SSA type | Held as |
//! |---|---|
//! | a boolean | an `i8` that is 0 or 1 |
//! | `I128` | two `i64`: the optimizer would turn a select of `i128` into a minimum that it cannot lower |
//! | a vector of 8-, 16- or 32-bit integers | an `i32x4`, each lane sign-extended |
//! | a vector of 64-bit lanes | two registers |
//! | a mask | whichever of an `i32x4`, two `i64x2` or bits it was made as; an `i32x4` as a parameter |

use arcweld_codegen::ssa::{Lane, Ty};
use cranelift_codegen::ir::types::{F32, F32X4, F64, F64X2, I8, I8X16, I16, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Type, Value};

use super::Emitter;

#[derive(Clone, Copy)]
pub enum Held {
    One(Value),
    /// The low half and the high half.
    Two(Value, Value),
    /// A mask as the low bits of an `i64`, whose other bits mean nothing.
    Bits(Value),
}

impl Held {
    /// A value of a type, from its register number 0 and, if it has one, number 1.
    pub fn build(ty: Ty, mut register: impl FnMut(u8) -> Value) -> Held {
        if ty.lane == Lane::I128 || (ty.is_vector() && ty.lane.bits() == 64) {
            Held::Two(register(0), register(1))
        } else {
            Held::One(register(0))
        }
    }

    pub fn low(self) -> Value {
        let (Held::One(low) | Held::Two(low, _) | Held::Bits(low)) = self;
        low
    }

    /// Its last register.
    pub fn high(self) -> Value {
        let (Held::One(high) | Held::Two(_, high) | Held::Bits(high)) = self;
        high
    }

    pub fn registers(self) -> impl Iterator<Item = Value> {
        [self.low(), self.high()].into_iter().take(if matches!(self, Held::Two(..)) { 2 } else { 1 })
    }
}

/// The type of each register of a scalar.
pub fn scalar_type(lane: Lane) -> Type {
    match lane {
        Lane::Bool | Lane::I8 => I8,
        Lane::I16 => I16,
        Lane::I32 => I32,
        Lane::I64 | Lane::I128 => I64,
        Lane::F32 => F32,
        Lane::F64 => F64,
    }
}

/// The type of each register of a vector.
pub fn vector_type(lane: Lane) -> Type {
    match lane {
        Lane::Bool | Lane::I8 | Lane::I16 | Lane::I32 => I32X4,
        Lane::I64 | Lane::I128 => I64X2,
        Lane::F32 => F32X4,
        Lane::F64 => F64X2,
    }
}

pub fn register_type(ty: Ty) -> Type {
    if ty.is_vector() { vector_type(ty.lane) } else { scalar_type(ty.lane) }
}

impl Emitter<'_> {
    /// Applies `f` to each register.
    pub(super) fn map(&mut self, a: Held, f: impl Fn(&mut Self, Value) -> Value) -> Held {
        self.zip(a, a, |this, a, _| f(this, a))
    }

    /// Applies `f` to the matching registers of two values that are held alike.
    pub(super) fn zip(&mut self, a: Held, b: Held, f: impl Fn(&mut Self, Value, Value) -> Value) -> Held {
        match a {
            Held::One(a) => Held::One(f(self, a, b.low())),
            Held::Two(low, high) => Held::Two(f(self, low, b.low()), f(self, high, b.high())),
            Held::Bits(a) => Held::Bits(f(self, a, b.low())),
        }
    }

    pub(super) fn type_of(&self, register: Value) -> Type {
        self.cursor.func.dfg.value_type(register)
    }

    /// The same bits as another type.
    pub(super) fn bitcast(&mut self, to: Type, a: Value) -> Value {
        if self.type_of(a) == to {
            return a;
        }
        self.ins().bitcast(to, MemFlagsData::new().with_endianness(Endianness::Little), a)
    }

    /// Picks four of the eight 32-bit lanes of `a` and then `b`.
    pub(super) fn shuffle(&mut self, to: Type, a: Value, b: Value, picks: [u8; 4]) -> Value {
        let bytes: Vec<u8> = picks.iter().flat_map(|pick| pick * 4..pick * 4 + 4).collect();
        let bytes = self.cursor.func.dfg.immediates.push(bytes.into());
        let (a, b) = (self.bitcast(I8X16, a), self.bitcast(I8X16, b));
        let shuffled = self.ins().shuffle(a, b, bytes);
        self.bitcast(to, shuffled)
    }

    /// The low 32 bits of each lane of a vector of 64-bit lanes.
    pub(super) fn low_halves(&mut self, wide: Held) -> Value {
        self.shuffle(I32X4, wide.low(), wide.high(), [0, 2, 4, 6])
    }
}
