//! Every instruction that computes, on every type that it takes.

use arcweld_codegen::ssa::Binary::*;
use arcweld_codegen::ssa::Condition::*;
use arcweld_codegen::ssa::Conversion::*;
use arcweld_codegen::ssa::Lane::*;
use arcweld_codegen::ssa::{Binary, Conversion, Exit, Inst, Lane, Ty, Unary, Value};

use super::builder::{Builder, to};
use super::cases::Operand::{Bits, Compared, Const, Loaded, Splat};
use super::cases::{Cases, Operand};
use super::reference::{self, edges, wrap};

const FLOATS: [Lane; 2] = [F32, F64];

fn check(add: impl Fn(&mut Cases)) {
    super::for_each_shape(|translator, lanes| {
        let mut cases = Cases::new(lanes);
        add(&mut cases);
        cases.check(translator);
    });
}

fn select(builder: &mut Builder, condition: Value, a: Value, b: Value) -> Value {
    builder.value(builder.function.ty(a), Inst::Select(condition, a, b))
}

impl Cases {
    fn integers(&self) -> Vec<Lane> {
        if self.lanes == 1 { vec![I8, I16, I32, I64, I128] } else { vec![I8, I16, I32, I64] }
    }

    pub fn numbers(&self) -> Vec<Lane> {
        [self.integers(), FLOATS.into()].concat()
    }

    fn booleans(&self) -> Vec<Operand> {
        let mut booleans = vec![Compared(I8), Compared(I64), Const(Bool, 0), Const(Bool, 1)];
        booleans.extend((self.lanes > 1).then_some(Bits));
        booleans
    }

    /// An operand of each type, and of each kind of boolean.
    fn any(&self) -> Vec<Operand> {
        self.numbers().into_iter().map(Loaded).chain(self.booleans()).collect()
    }

    fn unary(&mut self, op: Unary, lane: Lane, a: Operand) {
        let ty = lane.times(self.lanes);
        self.add(
            &[a],
            |f, v| f.value(ty, Inst::Unary(op, v[0])),
            move |x| Some(reference::unary(op, lane, x[0])),
        );
    }

    fn binary(&mut self, op: Binary, lane: Lane, operands: [Operand; 2]) {
        self.add(
            &operands,
            |f, v| f.binary(op, v[0], v[1]),
            move |x| reference::binary(op, lane, x[0], x[1]),
        );
    }

    fn convert(&mut self, conversion: Conversion, from: Lane, to: Lane, a: Operand) {
        let expect = move |x: &[u128]| Some(reference::convert(conversion, from, to, x[0]));
        self.add(&[a], |f, v| f.convert(conversion, v[0], to), expect);
    }

    fn select(&mut self, operands: [Operand; 3]) {
        self.add(
            &operands,
            |f, v| select(f, v[0], v[1], v[2]),
            |x| Some(if x[0] == 1 { x[1] } else { x[2] }),
        );
    }

    /// Adds a function that must give its operand back.
    fn identity(&mut self, a: Operand, build: impl FnOnce(&mut Builder, Value, Ty) -> Value) {
        self.add(&[a], |f, v| build(f, v[0], f.function.ty(v[0])), |x| Some(x[0]));
    }
}

#[test]
fn loads_stores_and_constants() {
    check(|cases| {
        for lane in cases.numbers() {
            let mut operands = vec![Loaded(lane)];
            operands.extend(edges(lane).into_iter().step_by(4).map(|bits| Const(lane, bits)));
            operands.extend((cases.lanes > 1).then_some(Splat(lane)));
            for operand in operands {
                cases.add_stored(&[operand], |_, v| v[0], |x| Some(x[0]));
            }
            for offset in [-3, i32::MIN, i32::MAX] {
                cases.identity(Loaded(lane), |f, _, ty| {
                    let distance = f.word(offset as u64);
                    let base = f.binary(Sub, f.params[1], distance);
                    f.value(ty, Inst::Load(base, offset))
                });
            }
        }
    });
}

#[test]
fn gathers_and_unzips() {
    check(|cases| {
        if cases.lanes == 1 {
            return;
        }
        for lane in cases.numbers() {
            // Gathers backwards from the end, and then reverses.
            cases.identity(Loaded(lane), |f, _, ty| {
                let (width, lanes) = (u64::from(lane.bits() / 8), u64::from(ty.lanes));
                let length = f.word(width * lanes);
                let end = f.binary(Add, f.params[1], length);
                // The address's top bit is zero, but no optimizer knows it, so the gather stays one.
                let top = f.word(63);
                let zero = f.binary(UShr, end, top);
                let offset = |n| {
                    let distance = f.word(n * width);
                    f.binary(Sub, zero, distance)
                };
                let offsets = (1..=lanes).map(offset).collect();
                let offsets = f.value(I64.times(ty.lanes), Inst::FromLanes(offsets));
                let reversed = f.value(ty, Inst::Gather(end, offsets));
                let lanes =
                    (0..ty.lanes).rev().map(|n| f.value(lane.times(1), Inst::Extract(reversed, n))).collect();
                f.value(ty, Inst::FromLanes(lanes))
            });
        }
        for first in [0, 1] {
            let zip_and_unzip = |f: &mut Builder, v: &[Value]| {
                let ty = f.function.ty(v[0]);
                let pairs = (0..ty.lanes).flat_map(|n| [Inst::Extract(v[0], n), Inst::Extract(v[1], n)]);
                let mut low: Vec<_> = pairs.map(|extract| f.value(Ty::WORD, extract)).collect();
                let high = low.split_off(ty.lanes.into());
                let [low, high] = [low, high].map(|lanes| f.value(ty, Inst::FromLanes(lanes)));
                f.value(ty, Inst::Unzip(low, high, first))
            };
            cases.add(&[Loaded(I64); 2], zip_and_unzip, move |x| Some(x[usize::from(first)]));
        }
    });
}

#[test]
fn unary_operations() {
    use Unary::*;
    check(|cases| {
        for lane in cases.integers() {
            cases.unary(Not, lane, Loaded(lane));
            if cases.lanes == 1 && matches!(lane, I32 | I64) {
                cases.unary(ByteSwap, lane, Loaded(lane));
                cases.unary(CountOnes, lane, Loaded(lane));
            }
        }
        for boolean in cases.booleans() {
            cases.unary(Not, Bool, boolean);
        }
        for lane in FLOATS {
            for op in [FNeg, FAbs, Sqrt, Floor, Ceil, Trunc] {
                cases.unary(op, lane, Loaded(lane));
            }
        }
    });
}

#[test]
fn binary_operations() {
    check(|cases| {
        for lane in cases.integers() {
            let mut ops = vec![Add, Sub, Mul, And, Or, Xor, Shl, SShr, UShr];
            ops.extend([SDiv, UDiv, SRem, URem, SMin, SMax, UMin, UMax].iter().filter(|_| lane != I128));
            ops.extend([SMulHigh, UMulHigh].iter().filter(|_| lane == I64));
            for op in ops {
                cases.binary(op, lane, [Loaded(lane); 2]);
            }
        }
        for lane in FLOATS {
            for op in [FAdd, FSub, FMul, FDiv] {
                cases.binary(op, lane, [Loaded(lane); 2]);
            }
        }
    });
}

#[test]
fn shifts_by_one_count() {
    check(|cases| {
        for lane in cases.integers() {
            let mut counts = Vec::from([0, 3, lane.bits() - 1].map(|count| Const(lane, count.into())));
            counts.extend((cases.lanes > 1).then_some(Splat(lane)));
            for count in counts {
                for op in [Shl, SShr, UShr] {
                    cases.binary(op, lane, [Loaded(lane), count]);
                }
            }
        }
    });
}

#[test]
fn division_by_constants() {
    check(|cases| {
        for lane in [I8, I16, I32, I64] {
            let min = 1 << (lane.bits() - 1);
            let divisors =
                if lane == I32 { edges(lane).split_off(1) } else { vec![1, 7, min, wrap(lane, !0)] };
            for divisor in divisors {
                for op in [SDiv, UDiv, SRem, URem] {
                    cases.binary(op, lane, [Loaded(lane), Const(lane, divisor)]);
                }
            }
        }
    });
}

#[test]
fn comparisons() {
    check(|cases| {
        for lane in cases.numbers() {
            let conditions =
                if lane.is_float() { &[FEq, FNe, FLt, FLe][..] } else { &[Eq, Ne, SLt, SLe, ULt, ULe] };
            for &condition in conditions {
                let holds = move |x: &[u128]| reference::compare(condition, lane, x[0], x[1]);
                let operands = [Loaded(lane); 2];
                cases.add(&operands, |f, v| f.compare(condition, v[0], v[1]), move |x| Some(holds(x).into()));
                // Optimizers turn this into a minimum.
                let first_if_holds = |f: &mut Builder, v: &[Value]| {
                    let holds = f.compare(condition, v[0], v[1]);
                    select(f, holds, v[0], v[1])
                };
                cases.add(&operands, first_if_holds, move |x| Some(if holds(x) { x[0] } else { x[1] }));
            }
        }
    });
}

#[test]
fn logic_and_selects() {
    check(|cases| {
        for a in cases.booleans() {
            for b in cases.booleans() {
                for op in [And, Or, Xor] {
                    cases.binary(op, Bool, [a, b]);
                }
                cases.select([a, b, Compared(I32)]);
            }
            for lane in cases.numbers() {
                cases.select([a, Loaded(lane), Const(lane, 0)]);
                cases.select([a, Const(lane, 0), Loaded(lane)]);
                cases.select([a, Loaded(lane), Const(lane, 0x75)]);
            }
        }
    });
}

#[test]
fn conversions() {
    check(|cases| {
        let integers = cases.integers();
        for (index, &wide) in integers.iter().enumerate() {
            for boolean in cases.booleans() {
                cases.convert(ZeroExtend, Bool, wide, boolean);
            }
            for &narrow in &integers[..index] {
                cases.convert(SignExtend, narrow, wide, Loaded(narrow));
                cases.convert(ZeroExtend, narrow, wide, Loaded(narrow));
                cases.convert(Truncate, wide, narrow, Loaded(wide));
            }
        }
        for (float, other_float, same_width) in [(F32, F64, I32), (F64, F32, I64)] {
            for integer in [I32, I64] {
                cases.convert(SignedToFloat, integer, float, Loaded(integer));
                cases.convert(UnsignedToFloat, integer, float, Loaded(integer));
                cases.convert(FloatToSigned, float, integer, Loaded(float));
                cases.convert(FloatToUnsigned, float, integer, Loaded(float));
            }
            cases.convert(FloatResize, float, other_float, Loaded(float));
            cases.convert(Bitcast, float, same_width, Loaded(float));
            cases.convert(Bitcast, same_width, float, Loaded(same_width));
        }
        if cases.lanes == 1 {
            cases.convert(HighHalf, I128, I64, Loaded(I128));
            let concat = |f: &mut Builder, v: &[Value]| f.value(I128.times(1), Inst::Concat(v[0], v[1]));
            cases.add(&[Loaded(I64); 2], concat, |x| Some(x[1] << 64 | x[0]));
            // Only the first of these is a sign extension.
            for (shifted, count) in [(0, 63), (0, 62), (1, 63)] {
                let concat_shifted = |f: &mut Builder, v: &[Value]| {
                    let count = f.word(count);
                    let high = f.binary(SShr, v[shifted], count);
                    concat(f, &[v[0], high])
                };
                let expect = move |x: &[u128]| Some(((x[shifted] as i64 >> count) as u128) << 64 | x[0]);
                cases.add(&[Loaded(I64); 2], concat_shifted, expect);
            }
        }
    });
}

#[test]
fn widening_multiplications() {
    check(|cases| {
        for pair in cases.integers().windows(2) {
            for extend in [SignExtend, ZeroExtend] {
                let (narrow, wide) = (pair[0], pair[1]);
                let multiply = |f: &mut Builder, v: &[Value]| {
                    let [a, b] = [v[0], v[1]].map(|value| f.convert(extend, value, wide));
                    f.binary(Mul, a, b)
                };
                let extended = move |bits| reference::convert(extend, narrow, wide, bits);
                cases.add(&[Loaded(narrow); 2], multiply, move |x| {
                    Some(extended(x[0]).wrapping_mul(extended(x[1])))
                });
            }
        }
    });
}

#[test]
fn floats_are_not_fused() {
    check(|cases| {
        for lane in FLOATS {
            let tenth = if lane == F32 { 0.1_f32.to_bits().into() } else { 0.1_f64.to_bits().into() };
            let quarter = if lane == F32 { 0.25_f32.to_bits().into() } else { 0.25_f64.to_bits().into() };
            let multiply_subtract = |f: &mut Builder, v: &[Value]| {
                let product = f.binary(FMul, v[0], v[1]);
                f.binary(FSub, product, v[2])
            };
            // 2.5 * 0.1 rounds to just 0.25, and a fused operation would leave the error.
            cases.add(
                &[Loaded(lane), Const(lane, tenth), Const(lane, quarter)],
                multiply_subtract,
                move |x| reference::binary(FSub, lane, reference::binary(FMul, lane, x[0], x[1])?, x[2]),
            );
        }
    });
}

#[test]
fn lanes_bits_and_block_parameters() {
    check(|cases| {
        for operand in cases.any() {
            cases.identity(operand, |f, value, ty| {
                let (next, [param]) = f.block([ty]);
                f.exit(Exit::Jump(to(next, &[value])), next);
                param
            });
            if cases.lanes > 1 {
                cases.identity(operand, |f, vector, ty| {
                    let lanes = (0..ty.lanes).map(|n| f.value(ty.lane.times(1), Inst::Extract(vector, n)));
                    let lanes = lanes.collect();
                    f.value(ty, Inst::FromLanes(lanes))
                });
            }
        }
        if cases.lanes == 1 {
            return;
        }
        for mask in cases.booleans() {
            // Lane `n` of the result has bit `n` and every bit past the last lane.
            cases.identity(mask, |f, mask, ty| {
                let bits = f.value(Ty::WORD, Inst::MaskToBits(mask));
                let lanes = (0..ty.lanes).map(|n| {
                    let (wanted, count) = (f.word(1 << n | !0 << ty.lanes), f.word(n.into()));
                    let kept = f.binary(And, bits, wanted);
                    f.binary(UShr, kept, count)
                });
                let lanes = lanes.collect();
                f.value(I64.times(ty.lanes), Inst::FromLanes(lanes))
            });
        }
        let splat_is_odd = |f: &mut Builder, v: &[Value]| {
            let (scalar, one) = (f.value(Ty::WORD, Inst::Extract(v[0], 0)), f.word(1));
            let low_bit = f.binary(And, scalar, one);
            let is_odd = f.compare(Eq, low_bit, one);
            f.value(Bool.times(f.function.ty(v[0]).lanes), Inst::Splat(is_odd))
        };
        cases.add(&[Splat(I64)], splat_is_odd, |x| Some(x[0] & 1));
    });
}
