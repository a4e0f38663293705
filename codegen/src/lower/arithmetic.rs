//! Operators on scalars of up to 64 bits. Each works on any number of lanes.

use arcweld_ir::{BinaryOp, ErrorKind, Literal, Scalar, Type, UnaryOp};

use super::Lowering;
use super::val::{Val, lane_of};
use crate::runtime::math;
use crate::ssa::{Binary, Callee, Condition, Lane, Unary, Value};

impl Lowering<'_> {
    /// The lanes of a scalar, a `simd` or a vector of rows.
    pub fn lanes_of(&self, val: &Val) -> u8 {
        self.ty(val.parts()[0]).lanes
    }

    pub fn unary_op(&self, op: UnaryOp, scalar: Scalar, val: &Val) -> Val {
        if op == UnaryOp::Not {
            return val.map(&mut |part| self.not(part));
        }
        if scalar.is_float() {
            return self.float_unary(op, scalar, val.one()).into();
        }
        let ty = Type::Scalar(scalar);
        let constant = |bits| self.literal(Literal::from_bits(scalar, bits), self.lanes_of(val));
        if matches!(op, UnaryOp::CheckedNeg | UnaryOp::CheckedAbs) {
            self.raise_if(self.equal(&ty, val, &constant(scalar.bounds().0)), ErrorKind::Overflow);
        }
        let negated = self.binary_op(BinaryOp::Sub, &ty, &constant(0), val);
        match op {
            UnaryOp::Neg | UnaryOp::CheckedNeg => negated,
            _ => self.binary_op(BinaryOp::Max, &ty, val, &negated),
        }
    }

    fn float_unary(&self, op: UnaryOp, scalar: Scalar, x: Value) -> Value {
        let op = match op {
            UnaryOp::Neg => Unary::FNeg,
            UnaryOp::Abs => Unary::FAbs,
            UnaryOp::Sqrt => Unary::Sqrt,
            UnaryOp::Floor => Unary::Floor,
            UnaryOp::Ceil => Unary::Ceil,
            UnaryOp::Trunc => Unary::Trunc,
            UnaryOp::Round => {
                // Adding a half itself would round up the float just below it.
                let nearly_half = self.sub(self.bitcast(self.float_like(x, 0.5)), 1);
                let sign = self.and(self.bitcast(x), 1i128 << (scalar.bits() - 1));
                return self.unary(
                    Unary::Trunc,
                    self.binary(Binary::FAdd, x, self.bitcast(self.or(sign, nearly_half))),
                );
            }
            _ => return self.call_each_lane(math::unary_function(op, scalar), &[x]),
        };
        self.unary(op, x)
    }

    /// Runs scalar code on each lane of some values of one type. A loop keeps the code small, and the calls that
    /// this is for save no vector registers anyway.
    pub fn each_lane(&self, arguments: &[Value], code: impl FnOnce(&[Value]) -> Vec<Value>) -> Vec<Value> {
        let ty = self.ty(arguments[0]);
        if !ty.is_vector() {
            return code(arguments);
        }
        let stride = ty.lane.bits() as usize / 8;
        let bytes = stride * usize::from(ty.lanes);
        let lanes = self.scratch(bytes * arguments.len());
        arguments
            .iter()
            .enumerate()
            .for_each(|(index, argument)| self.store(lanes, index * bytes, *argument));
        let mut count = 0;
        self.count((0, bytes, stride), &Val::unit(), |offset, unit| {
            let lane = self.add(lanes, offset);
            let results = code(
                &(0..arguments.len())
                    .map(|index| self.load(ty.lane.times(1), lane, index * bytes))
                    .collect::<Vec<_>>(),
            );
            // They take the places of the arguments, which are at least as many.
            results.iter().enumerate().for_each(|(index, result)| self.store(lane, index * bytes, *result));
            count = results.len();
            unit
        });
        (0..count).map(|index| self.load(ty, lanes, index * bytes)).collect()
    }

    fn call_each_lane(&self, function: Callee, arguments: &[Value]) -> Value {
        self.each_lane(arguments, |arguments| vec![self.call(self.ty(arguments[0]), function, arguments)])[0]
    }

    /// Any binary operator but `compare`, on operands that are not optional.
    pub fn binary_op(&self, op: BinaryOp, ty: &Type, a: &Val, b: &Val) -> Val {
        match (op, ty.scalar()) {
            (_, Some(scalar)) if op.is_comparison() && scalar.is_float() => {
                self.float_comparison(op, a.one(), b.one()).into()
            }
            (BinaryOp::Eq | BinaryOp::Ne, Some(scalar)) => {
                self.negated_if(op == BinaryOp::Ne, self.equal(&scalar.into(), a, b)).into()
            }
            (_, scalar) if op.is_comparison() => {
                self.comparison(op, &scalar.map_or_else(|| ty.clone(), Type::Scalar), a, b).into()
            }
            (BinaryOp::Min | BinaryOp::Max, scalar) => {
                self.extreme(op, &scalar.map_or(Type::Str, Type::Scalar), a, b)
            }
            (BinaryOp::And, _) => a.zip(b, &mut |a, b| self.and(a, b)),
            (BinaryOp::Or, _) => a.zip(b, &mut |a, b| self.or(a, b)),
            (BinaryOp::Xor, _) => a.zip(b, &mut |a, b| self.xor(a, b)),
            (_, Some(scalar)) if scalar.is_float() => self.float_binary(op, scalar, a.one(), b.one()).into(),
            (BinaryOp::Div | BinaryOp::Rem, Some(scalar)) => self.divide(op, scalar, a, b),
            (_, Some(Scalar::I128)) => self.wide_binary(op, a, b),
            (_, Some(scalar)) => self.integer_binary(op, scalar, a.one(), b.one()).into(),
            (_, None) => unreachable!("`{op}` does not take {ty}"),
        }
    }

    fn negated_if(&self, is_negated: bool, truth: Value) -> Value {
        if is_negated { self.not(truth) } else { truth }
    }

    fn comparison(&self, op: BinaryOp, ty: &Type, a: &Val, b: &Val) -> Value {
        let truth = match op {
            BinaryOp::Eq | BinaryOp::Ne => self.equal(ty, a, b),
            BinaryOp::Lt | BinaryOp::Ge => self.less(ty, a, b),
            _ => self.less(ty, b, a),
        };
        self.negated_if(matches!(op, BinaryOp::Ne | BinaryOp::Ge | BinaryOp::Le), truth)
    }

    fn float_comparison(&self, op: BinaryOp, a: Value, b: Value) -> Value {
        match op {
            BinaryOp::Eq => self.compare(Condition::FEq, a, b),
            BinaryOp::Ne => self.compare(Condition::FNe, a, b),
            BinaryOp::Lt => self.compare(Condition::FLt, a, b),
            BinaryOp::Le => self.compare(Condition::FLe, a, b),
            BinaryOp::Gt => self.compare(Condition::FLt, b, a),
            _ => self.compare(Condition::FLe, b, a),
        }
    }

    fn extreme(&self, op: BinaryOp, ty: &Type, a: &Val, b: &Val) -> Val {
        let is_min = op == BinaryOp::Min;
        match ty {
            Type::Scalar(scalar) if scalar.is_integer() && *scalar != Scalar::I128 => {
                let [min, max] = if scalar.is_signed() {
                    [Binary::SMin, Binary::SMax]
                } else {
                    [Binary::UMin, Binary::UMax]
                };
                self.binary(if is_min { min } else { max }, a.one(), b.one()).into()
            }
            _ => self.pick(if is_min { self.less(ty, b, a) } else { self.less(ty, a, b) }, b, a),
        }
    }

    fn float_binary(&self, op: BinaryOp, scalar: Scalar, a: Value, b: Value) -> Value {
        let op = match op {
            BinaryOp::Add => Binary::FAdd,
            BinaryOp::Sub => Binary::FSub,
            BinaryOp::Mul => Binary::FMul,
            BinaryOp::Div => Binary::FDiv,
            _ => return self.call_each_lane(math::binary_function(op, scalar), &[a, b]),
        };
        self.binary(op, a, b)
    }

    fn integer_binary(&self, op: BinaryOp, scalar: Scalar, a: Value, b: Value) -> Value {
        let result = match op {
            BinaryOp::Add | BinaryOp::CheckedAdd => self.add(a, b),
            BinaryOp::Sub | BinaryOp::CheckedSub => self.sub(a, b),
            BinaryOp::Mul | BinaryOp::CheckedMul => self.mul(a, b),
            BinaryOp::Shl => self.shl(a, self.and(b, scalar.bits() - 1)),
            _ if scalar.is_signed() => self.sshr(a, self.and(b, scalar.bits() - 1)),
            _ => self.ushr(a, self.and(b, scalar.bits() - 1)),
        };
        let overflows = match op {
            BinaryOp::CheckedAdd | BinaryOp::CheckedSub if scalar.is_signed() => {
                self.signed_overflow(op, a, b, result)
            }
            BinaryOp::CheckedAdd => self.ult(result, a),
            BinaryOp::CheckedSub => self.ult(a, b),
            BinaryOp::CheckedMul => self.product_overflows(scalar, a, b, result),
            _ => return result,
        };
        self.raise_if(overflows, ErrorKind::Overflow);
        result
    }

    /// Whether a signed sum or difference wrapped. It looks only at signs, so high halves will do.
    pub fn signed_overflow(&self, op: BinaryOp, a: Value, b: Value, result: Value) -> Value {
        let other = if op == BinaryOp::CheckedAdd { self.xor(b, result) } else { self.xor(a, b) };
        self.slt(self.and(self.xor(a, result), other), 0)
    }

    /// An integer at another width, as its own sign says.
    pub fn extend(&self, from: Scalar, to: Lane, value: Value) -> Value {
        if from.is_signed() { self.resize_signed(to, value) } else { self.resize(to, value) }
    }

    /// Whether either of two 64-bit integers needs more than `bits`, as a signed or an unsigned one.
    pub fn either_exceeds(&self, scalar: Scalar, bits: u32, a: Value, b: Value) -> Value {
        let bias = if scalar.is_signed() { 1i64 << (bits - 1) } else { 0 };
        self.ne(self.ushr(self.or(self.add(a, bias), self.add(b, bias)), bits), 0)
    }

    fn product_overflows(&self, scalar: Scalar, a: Value, b: Value, product: Value) -> Value {
        if lane_of(scalar) != Lane::I64 {
            let wide =
                |value| self.extend(scalar, if scalar.bits() == 32 { Lane::I64 } else { Lane::I32 }, value);
            return self.ne(self.mul(wide(a), wide(b)), wide(product));
        }
        let exactly = || match scalar.is_signed() {
            true => self.ne(self.binary(Binary::SMulHigh, a, b), self.sshr(product, 63)),
            false => self.ne(self.binary(Binary::UMulHigh, a, b), 0),
        };
        if !self.ty(a).is_vector() {
            return exactly();
        }
        // No vector instruction gives the high half, but small factors do not need it.
        let large = self.either_exceeds(scalar, 32, a, b);
        self.rarely(self.under_guard(large), || exactly().into(), || self.like(large, 0).into()).one()
    }
}
