//! Reads and writes values as their [`Shape`] lays them out, and makes constants.

use std::mem::offset_of;
use std::sync::Arc;

use arcweld_ir::{Builder, Column, Literal, SIMD_LANES, Scalar, Type, Value as IrValue, Vector};

use super::Lowering;
use super::val::{Val, lane_of};
use crate::runtime::batcher::Batcher;
use crate::runtime::column::RawColumn;
use crate::runtime::marshal::zero_value;
use crate::runtime::memory::{Meter, Records};
use crate::runtime::table::Table;
use crate::shape::Shape;
use crate::ssa::{Inst, Lane, Value};

/// Where an appender's or a batcher's object has its length, which compiled code keeps in a register.
pub(super) fn len_offset(builder: &Builder) -> Option<usize> {
    match builder {
        Builder::Appender(_) => Some(offset_of!(Records, len)),
        Builder::Batcher(_) => Some(offset_of!(Batcher, len)),
        _ => None,
    }
}

impl Lowering<'_> {
    /// Reads `lanes` pairs of words that lie side by side.
    pub fn read_pairs(&self, lanes: u8, address: Value, offset: usize) -> Val {
        let ty = Lane::I64.times(lanes);
        let [first, second] = [0, 8 * usize::from(lanes)].map(|half| self.load(ty, address, offset + half));
        if lanes == 1 {
            return Val::Pair(first, second);
        }
        let [even, odd] = [0, 1].map(|parity| self.emit(ty, Inst::Unzip(first, second, parity)));
        Val::Pair(even, odd)
    }

    /// Reads `lanes` scalars that lie side by side.
    pub fn read_scalars(&self, scalar: Scalar, lanes: u8, address: Value, offset: usize) -> Val {
        match scalar {
            Scalar::I128 => self.read_pairs(lanes, address, offset),
            _ => self.load(lane_of(scalar).times(lanes), address, offset).into(),
        }
    }

    pub fn read(&self, shape: &Shape, address: Value, offset: usize) -> Val {
        match &shape.ty {
            Type::Scalar(scalar) => self.read_scalars(*scalar, 1, address, offset),
            Type::Simd(scalar) => self.read_scalars(*scalar, SIMD_LANES as u8, address, offset),
            Type::Opt(_) => {
                let is_some = self.load(Lane::Bool.times(1), address, offset + shape.flag());
                Val::flagged(Some(is_some), self.read(shape.inner(), address, offset))
            }
            Type::Struct(_) => Val::record(
                shape.fields.iter().map(|field| self.read(&field.shape, address, offset + field.offset)),
            ),
            Type::Builder(builder) if matches!(**builder, Builder::Merger(_)) => {
                self.read(shape.inner(), address, offset)
            }
            Type::Builder(builder) if let Some(len_offset) = len_offset(builder) => {
                let object = self.load_word(address, offset);
                Val::Pair(object, self.load_word(object, len_offset))
            }
            _ if shape.size == 16 => self.read_pairs(1, address, offset),
            _ => self.load_word(address, offset).into(),
        }
    }

    pub fn write(&self, shape: &Shape, address: Value, offset: usize, val: &Val) {
        match (&shape.ty, val) {
            (Type::Builder(builder), _) if matches!(**builder, Builder::Merger(_)) => {
                self.write(shape.inner(), address, offset, val)
            }
            (Type::Builder(builder), Val::Pair(object, len))
                if let Some(len_offset) = len_offset(builder) =>
            {
                self.store(*object, len_offset, *len);
                self.store(address, offset, *object);
            }
            (_, Val::Opt(is_some, payload)) => {
                self.store(address, offset + shape.flag(), *is_some);
                self.write(shape.inner(), address, offset, payload);
            }
            (_, Val::Struct(fields)) => {
                for (field, val) in shape.fields.iter().zip(&**fields) {
                    self.write(&field.shape, address, offset + field.offset, val);
                }
            }
            _ => self.write_words(address, offset, val),
        }
    }

    /// Writes one value, or a pair of words.
    pub fn write_words(&self, address: Value, offset: usize, val: &Val) {
        val.parts()
            .into_iter()
            .enumerate()
            .for_each(|(index, part)| self.store(address, offset + 8 * index, part));
    }

    pub fn literal(&self, literal: Literal, lanes: u8) -> Val {
        let constant = |bits| self.constant(lane_of(literal.ty()).times(lanes), bits);
        match literal.ty() {
            Scalar::I128 => Val::Pair(constant(literal.bits()), constant(literal.bits() >> 64)),
            _ => constant(literal.bits()).into(),
        }
    }

    /// The empty value of a type: 0, false, none, or one with no elements.
    pub fn zero(&self, ty: &Type) -> Val {
        match ty {
            Type::Scalar(scalar) => self.literal(Literal::from_bits(*scalar, 0), self.lanes.get()),
            Type::Simd(scalar) => self.literal(Literal::from_bits(*scalar, 0), SIMD_LANES as u8),
            Type::Opt(payload) => Val::flagged(Some(self.truth(false)), self.zero(payload)),
            Type::Struct(fields) => Val::record(fields.iter().map(|field| self.zero(field))),
            Type::Dict(..) => {
                let table = Table::new(self.unit.shape(ty), &Meter::new(None));
                self.pin(Arc::new(table.expect("an empty table is small"))).into()
            }
            Type::Column(_) => {
                let IrValue::Vector(Vector::Column(column)) = zero_value(ty) else {
                    unreachable!("{ty} is a column")
                };
                let raw = self.pin(Arc::new(RawColumn::new(&column)));
                self.pin::<Column<'static>>(column);
                raw.into()
            }
            _ => Val::Pair(self.word(0), self.word(0)),
        }
    }
}
