//! Conversions between scalars.

use arcweld_ir::{CastMode, ErrorKind, Literal, Scalar};

use super::val::{Val, lane_of};
use super::{Lowering, callee};
use crate::ssa::{Binary, Condition, Conversion, Lane, Unary, Value};

impl Lowering<'_> {
    pub fn reinterpret(&self, from: Scalar, to: Scalar, val: &Val) -> Val {
        if from.is_float() == to.is_float() { val.clone() } else { self.bitcast(val.one()).into() }
    }

    pub fn cast(&self, mode: CastMode, from: Scalar, to: Scalar, val: &Val) -> Val {
        let fits = (mode != CastMode::Wrapping).then(|| self.fits(from, to, val));
        if let (CastMode::Checked, Some(fits)) = (mode, fits) {
            self.raise_if(self.not(fits), ErrorKind::InvalidCast);
        }
        Val::flagged(fits.filter(|_| mode == CastMode::Try), self.wrap(from, to, val))
    }

    fn fits(&self, from: Scalar, to: Scalar, val: &Val) -> Value {
        let lanes = self.lanes_of(val);
        let always = self.constant(Lane::Bool.times(lanes), 1);
        if from.always_fits(to) {
            return always;
        }
        let (least, greatest) = to.bounds();
        if from.is_float() {
            // Both bounds are zero or a power of two, so they are exact.
            let whole = self.unary(Unary::Trunc, val.one());
            let bound = |float| self.float_like(whole, float);
            let above = self.compare(Condition::FLe, bound(least as f64), whole);
            return self
                .and(above, self.compare(Condition::FLt, whole, bound((greatest as u128 + 1) as f64)));
        }
        let bound = |bits| self.literal(Literal::from_bits(from, bits), lanes);
        let below = (from.bounds().0 < least).then(|| self.less(&from.into(), val, &bound(least)));
        let above = (from.bounds().1 > greatest).then(|| self.less(&from.into(), &bound(greatest), val));
        below.into_iter().chain(above).fold(always, |fits, outside| self.and(fits, self.not(outside)))
    }

    fn wrap(&self, from: Scalar, to: Scalar, val: &Val) -> Val {
        let low = val.parts()[0];
        match (from, to) {
            _ if from == to => val.clone(),
            (_, Scalar::Bool) if from.is_float() => {
                self.compare(Condition::FNe, low, self.like(low, 0)).into()
            }
            (_, Scalar::Bool) => self
                .ne(val.parts().into_iter().fold(self.like(low, 0), |all, part| self.or(all, part)), 0)
                .into(),
            _ if from.is_float() && to.is_float() => {
                self.convert(Conversion::FloatResize, lane_of(to), low).into()
            }
            _ if from.is_float() => self.float_to_integer(to, low),
            (Scalar::I128, Scalar::F32 | Scalar::F64) => {
                let function =
                    if to == Scalar::F32 { callee!(math::i128_to_f32) } else { callee!(math::i128_to_f64) };
                let in_full = || self.call(lane_of(to).times(1), function, &val.parts()).into();
                self.rarely(self.any_is_wide(&[val]), in_full, || self.wrap(Scalar::I64, to, &low.into()))
            }
            (Scalar::U32 | Scalar::U64, Scalar::F32 | Scalar::F64) => {
                self.convert(Conversion::UnsignedToFloat, lane_of(to), low).into()
            }
            (_, Scalar::F32 | Scalar::F64) => {
                let signed = self.extend(from, if from == Scalar::I64 { Lane::I64 } else { Lane::I32 }, low);
                self.convert(Conversion::SignedToFloat, lane_of(to), signed).into()
            }
            (_, Scalar::I128) => {
                let low = self.extend(from, Lane::I64, low);
                if from.is_signed() { self.sign_extended(low) } else { Val::Pair(low, self.like(low, 0)) }
            }
            _ => self.extend(from, lane_of(to), low).into(),
        }
    }

    fn float_to_integer(&self, to: Scalar, float: Value) -> Val {
        match to {
            Scalar::I128 => {
                let result = self.scratch(16);
                self.call_void(
                    callee!(math::f64_to_i128),
                    &[self.convert(Conversion::FloatResize, Lane::F64, float), result],
                );
                self.read_pairs(1, result, 0)
            }
            Scalar::I32 | Scalar::I64 => self.convert(Conversion::FloatToSigned, lane_of(to), float).into(),
            Scalar::U32 | Scalar::U64 => self.convert(Conversion::FloatToUnsigned, lane_of(to), float).into(),
            _ => {
                let (least, greatest) = to.bounds();
                let wide = self.convert(Conversion::FloatToSigned, Lane::I32, float);
                self.resize(
                    lane_of(to),
                    self.binary(Binary::SMin, self.binary(Binary::SMax, wide, least), greatest),
                )
                .into()
            }
        }
    }
}
