//! Seeded random expressions. An optimizer's rewrites need several instructions to match, and may give one
//! that its own code generator cannot handle.

use arcweld_codegen::ssa::Binary::*;
use arcweld_codegen::ssa::Condition::*;
use arcweld_codegen::ssa::Conversion::*;
use arcweld_codegen::ssa::Lane::*;
use arcweld_codegen::ssa::{Inst, Lane, Unary, Value};

use super::builder::Builder;
use super::cases::{Cases, Operand};
use super::reference::{self, edges, wrap};

const EXPRESSIONS: u64 = 200;
const DEPTH: u32 = 4;

/// Its first two values are the operands, and each instruction gives one more.
struct Expression {
    seed: u64,
    /// The few types that it uses, so that values often meet again.
    palette: Vec<Lane>,
    lanes: Vec<Lane>,
    insts: Vec<Inst>,
}

impl Expression {
    fn new(seed: u64, numbers: &[Lane]) -> Expression {
        let mut this = Expression { seed, palette: vec![], lanes: vec![], insts: vec![] };
        this.lanes = vec![this.pick(numbers), this.pick(numbers)];
        this.palette = this.lanes.clone();
        let lane = this.pick(&[this.lanes[0], this.lanes[1], Bool]);
        this.compute(lane, DEPTH);
        this
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.seed = self.seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
        choices[(self.seed >> 33) as usize % choices.len()]
    }

    fn push(&mut self, lane: Lane, inst: Inst) -> Value {
        self.lanes.push(lane);
        self.insts.push(inst);
        Value::at(self.lanes.len() as u32 - 1)
    }

    fn constant(&mut self, lane: Lane, is_allowed: impl Fn(u128) -> bool) -> Value {
        let mut choices = if lane == Bool { vec![] } else { edges(lane) };
        choices.extend([0, 0, 0, 1, 1, wrap(lane, !0)]);
        choices.retain(|&bits| is_allowed(bits));
        let bits = self.pick(&choices);
        self.push(lane, Inst::Const(bits))
    }

    fn operand(&mut self, lane: Lane, depth: u32) -> Value {
        let earlier = (0..).zip(&self.lanes).filter(|(_, other)| **other == lane);
        let earlier: Vec<_> = earlier.map(|(index, _)| Value::at(index)).collect();
        match self.pick(&[0, 1, 1, 2, 2, 2]) {
            2 if depth > 0 => self.compute(lane, depth - 1),
            1 | 2 if !earlier.is_empty() => self.pick(&earlier),
            _ => self.constant(lane, |_| true),
        }
    }

    fn compute(&mut self, lane: Lane, depth: u32) -> Value {
        let other = self.pick(&self.palette.clone());
        let inst = match self.pick(&[0, 1, 2, 2, 3, 3, 3]) {
            0 => {
                let condition = self.compute(Bool, depth.saturating_sub(1));
                Inst::Select(condition, self.operand(lane, depth), self.operand(lane, depth))
            }
            1 if lane.is_float() => {
                let op = self.pick(&[Unary::FNeg, Unary::FAbs, Unary::Sqrt, Unary::Floor]);
                Inst::Unary(op, self.operand(lane, depth))
            }
            1 => Inst::Unary(Unary::Not, self.operand(lane, depth)),
            2 => self.conversion(other, lane, depth),
            _ => self.binary(lane, depth),
        };
        self.push(lane, inst)
    }

    fn conversion(&mut self, from: Lane, to: Lane, depth: u32) -> Inst {
        let is_word = |lane| matches!(lane, I32 | I64);
        let choices = match (from.is_float(), to.is_float()) {
            _ if to == Bool => {
                let choices =
                    if from.is_float() { &[FEq, FNe, FLt, FLe][..] } else { &[Eq, Ne, SLt, SLe, ULt, ULe] };
                return Inst::Compare(
                    self.pick(choices),
                    self.operand(from, depth),
                    self.operand(from, depth),
                );
            }
            (true, true) if from != to => [FloatResize; 2],
            (true, false) if is_word(to) => [FloatToSigned, FloatToUnsigned],
            (false, true) if is_word(from) => [SignedToFloat, UnsignedToFloat],
            (false, false) if (from, to) == (I128, I64) => [Truncate, HighHalf],
            (false, false) if from.bits() > to.bits() => [Truncate; 2],
            (false, false) if from != to => [SignExtend, ZeroExtend],
            (_, false) => return Inst::Convert(ZeroExtend, self.compute(Bool, depth.saturating_sub(1))),
            (_, true) => return self.binary(to, depth),
        };
        Inst::Convert(self.pick(&choices), self.operand(from, depth))
    }

    fn binary(&mut self, lane: Lane, depth: u32) -> Inst {
        let all =
            [And, Or, Xor, Add, Sub, Mul, Shl, SShr, UShr, SMin, SMax, UMin, UMax, SDiv, UDiv, SRem, URem];
        let op = self.pick(match lane {
            F32 | F64 => &[FAdd, FSub, FMul, FDiv],
            Bool => &all[..3],
            I128 => &all[..9],
            _ => &all,
        });
        let a = self.operand(lane, depth);
        let b = match op {
            Shl | SShr | UShr => self.constant(lane, |count| count < lane.bits().into()),
            SDiv | UDiv | SRem | URem => self.constant(lane, |bits| bits != 0 && bits != wrap(lane, !0)),
            _ => self.operand(lane, depth),
        };
        Inst::Binary(op, a, b)
    }

    fn emit(&self, builder: &mut Builder, operands: &[Value]) -> Value {
        let lanes = builder.function.ty(operands[0]).lanes;
        let mut values = operands.to_vec();
        for (inst, lane) in self.insts.iter().zip(&self.lanes[2..]) {
            let at = |value: Value| values[value.index()];
            let inst = match *inst {
                Inst::Unary(op, a) => Inst::Unary(op, at(a)),
                Inst::Binary(op, a, b) => Inst::Binary(op, at(a), at(b)),
                Inst::Compare(condition, a, b) => Inst::Compare(condition, at(a), at(b)),
                Inst::Select(c, a, b) => Inst::Select(at(c), at(a), at(b)),
                Inst::Convert(conversion, a) => Inst::Convert(conversion, at(a)),
                _ => inst.clone(),
            };
            values.push(builder.value(lane.times(lanes), inst));
        }
        values[values.len() - 1]
    }

    fn evaluate(&self, operands: &[u128]) -> Option<u128> {
        let mut values = operands[..2].to_vec();
        for (inst, &lane) in self.insts.iter().zip(&self.lanes[2..]) {
            let (at, lane_of) =
                (|value: Value| values[value.index()], |value: Value| self.lanes[value.index()]);
            let bits = match *inst {
                Inst::Const(bits) => bits,
                Inst::Unary(op, a) => reference::unary(op, lane, at(a)),
                Inst::Binary(op, a, b) => reference::binary(op, lane, at(a), at(b))?,
                Inst::Compare(condition, a, b) => {
                    reference::compare(condition, lane_of(a), at(a), at(b)).into()
                }
                Inst::Select(c, a, b) => at(if at(c) == 1 { a } else { b }),
                Inst::Convert(conversion, a) => reference::convert(conversion, lane_of(a), lane, at(a)),
                _ => unreachable!("`{inst}` is never generated"),
            };
            values.push(wrap(lane, bits));
        }
        values.pop()
    }
}

#[test]
fn random_expressions() {
    super::for_each_shape(|translator, lanes| {
        let mut cases = Cases::new(lanes);
        for seed in 0..EXPRESSIONS {
            let expression = std::rc::Rc::new(Expression::new(seed, &cases.numbers()));
            let second = if lanes > 1 && seed % 4 == 0 { Operand::Splat } else { Operand::Loaded };
            let operands = [Operand::Loaded(expression.lanes[0]), second(expression.lanes[1])];
            let evaluated = expression.clone();
            cases.add(&operands, |f, v| expression.emit(f, v), move |x| evaluated.evaluate(x));
        }
        cases.check(translator);
    });
}
