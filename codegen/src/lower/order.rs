//! The canonical order. On [`Type::Scalar`] it works lane by lane.

use arcweld_ir::{SIMD_LANES, Scalar, Type};

use super::val::Val;
use super::{Lowering, callee};
use crate::ssa::{Condition, Lane, Ty, Value};

impl Lowering<'_> {
    pub fn is_nan(&self, float: Value) -> Value {
        self.compare(Condition::FNe, float, float)
    }

    /// A signed integer that sorts as the float does.
    fn float_key(&self, float: Value) -> Value {
        let (bits, width) = (self.bitcast(float), self.ty(float).lane.bits());
        let flipped = self.xor(bits, self.ushr(self.sshr(bits, width - 1), 1));
        self.select(self.is_nan(float), (1i128 << (width - 1)) - 1, flipped)
    }

    /// The fields of a struct or the lanes of a `simd`, each with its type.
    pub fn members(&self, ty: &Type, val: &Val) -> Vec<(Type, Val)> {
        match ty {
            Type::Simd(scalar) => (0..SIMD_LANES as u8)
                .map(|lane| (Type::Scalar(*scalar), self.extract(val.one(), lane).into()))
                .collect(),
            Type::Struct(fields) => fields.iter().cloned().zip(val.fields().iter().cloned()).collect(),
            _ => unreachable!("{ty} has no members"),
        }
    }

    pub fn equal(&self, ty: &Type, a: &Val, b: &Val) -> Value {
        match (ty, a, b) {
            (Type::Scalar(Scalar::Bool), ..) => self.not(self.xor(a.one(), b.one())),
            (Type::Scalar(scalar), ..) if scalar.is_float() => {
                self.eq(self.float_key(a.one()), self.float_key(b.one()))
            }
            (Type::Scalar(_), Val::Pair(a, x), Val::Pair(b, y)) => self.and(self.eq(*x, *y), self.eq(*a, *b)),
            (Type::Scalar(_), ..) => self.eq(a.one(), b.one()),
            (Type::Str, ..) => self.strings_equal(a, b),
            (Type::Opt(payload), Val::Opt(a_is_some, a), Val::Opt(b_is_some, b)) => {
                let alike = self.or(self.not(*a_is_some), self.equal(payload, a, b));
                self.and(self.not(self.xor(*a_is_some, *b_is_some)), alike)
            }
            (Type::Vec(_), ..) => self.eq(self.order(ty, a, b), 0),
            _ => {
                let pairs = self.members(ty, a).into_iter().zip(self.members(ty, b));
                pairs.fold(self.truth(true), |all, ((ty, a), (_, b))| self.and(all, self.equal(&ty, &a, &b)))
            }
        }
    }

    pub fn less(&self, ty: &Type, a: &Val, b: &Val) -> Value {
        match ty {
            Type::Scalar(Scalar::Bool) => self.and(self.not(a.one()), b.one()),
            Type::Scalar(Scalar::I128) => self.wide_less(a, b),
            Type::Scalar(scalar) if scalar.is_float() => {
                self.slt(self.float_key(a.one()), self.float_key(b.one()))
            }
            Type::Scalar(scalar) if scalar.is_signed() => self.slt(a.one(), b.one()),
            Type::Scalar(_) => self.ult(a.one(), b.one()),
            _ => self.slt(self.order(ty, a, b), 0),
        }
    }

    /// -1, 0 or 1, from whether the first of two values is less and whether it is greater.
    pub fn sign(&self, is_less: Value, is_greater: Value) -> Value {
        self.sub(self.resize(Lane::I32, is_greater), self.resize(Lane::I32, is_less))
    }

    /// -1, 0 or 1, as an `I32`.
    pub fn order(&self, ty: &Type, a: &Val, b: &Val) -> Value {
        match (ty, a, b) {
            (Type::Scalar(_), ..) => self.sign(self.less(ty, a, b), self.less(ty, b, a)),
            (Type::Str, ..) => self.string_order(a, b),
            (Type::Opt(payload), Val::Opt(a_is_some, a), Val::Opt(b_is_some, b)) => self.select(
                self.and(*a_is_some, *b_is_some),
                self.order(payload, a, b),
                self.sign(*b_is_some, *a_is_some),
            ),
            (Type::Vec(element), ..) => {
                let arguments = [vec![self.pin_shape(element)], a.parts(), b.parts()].concat();
                self.resize(Lane::I32, self.call(Ty::WORD, callee!(keys::compare_vectors), &arguments))
            }
            _ => {
                let pairs = self.members(ty, a).into_iter().zip(self.members(ty, b));
                let tie = self.constant(Lane::I32.times(self.lanes.get()), 0);
                pairs.fold(tie, |order, ((ty, a), (_, b))| {
                    self.select(self.eq(order, 0), self.order(&ty, &a, &b), order)
                })
            }
        }
    }
}
