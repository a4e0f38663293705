//! The meaning of each instruction on one lane, in plain Rust. A lane is its bits, zero-extended, and `None`
//! marks operands that the lowering never gives.

use arcweld_codegen::ssa::{Binary, Condition, Conversion, Lane, Unary};

pub fn wrap(lane: Lane, bits: u128) -> u128 {
    bits & (u128::MAX >> (128 - lane.bits()))
}

pub fn signed(lane: Lane, bits: u128) -> i128 {
    (bits as i128) << (128 - lane.bits()) >> (128 - lane.bits())
}

pub fn float(lane: Lane, bits: u128) -> f64 {
    if lane == Lane::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) }
}

/// Rounding twice is harmless for these operations, since an `f64` has over twice the digits of an `f32`.
fn from_float(lane: Lane, x: f64) -> u128 {
    if lane == Lane::F32 { (x as f32).to_bits().into() } else { x.to_bits().into() }
}

/// The values at which instructions go wrong.
pub fn edges(lane: Lane) -> Vec<u128> {
    let mut edges: Vec<u128> = if lane.is_float() {
        let (two_31, two_63) = (2_f64.powi(31), 2_f64.powi(63));
        let small = [0.0, 0.5, 1.0, 2.5, 1e-40, 5e-324];
        let large =
            [two_31 - 0.5, two_31, 2.0 * two_31, two_63, 1.5 * two_63, 2.0 * two_63, f64::INFINITY, f64::NAN];
        small.into_iter().chain(large).flat_map(|x| [x, -x]).map(|x| from_float(lane, x)).collect()
    } else {
        let (bits, half) = (u128::from(lane.bits()), lane.bits() / 2);
        let min = 1 << (bits - 1);
        let mixed = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
        // Just over halfway between two `f32`, but exactly halfway once it is rounded to an `f64`.
        let rounds_twice = (1 << 60) + (1 << 36) + 1;
        let small = [0, 1, 2, 7, 10, bits / 2, bits - 1, (1 << half) - 1, 1 << half];
        let large = [min - 1, min, min + 1, !0, !1, !6, mixed, !mixed, rounds_twice];
        small.into_iter().chain(large).map(|bits| wrap(lane, bits)).collect()
    };
    edges.sort_unstable();
    edges.dedup();
    edges
}

pub fn unary(op: Unary, lane: Lane, a: u128) -> u128 {
    let on_float = |f: fn(f64) -> f64| from_float(lane, f(float(lane, a)));
    match op {
        Unary::Not => !a,
        Unary::ByteSwap => a.swap_bytes() >> (128 - lane.bits()),
        Unary::CountOnes => a.count_ones().into(),
        Unary::FNeg => on_float(|x| -x),
        Unary::FAbs => on_float(f64::abs),
        Unary::Sqrt => on_float(f64::sqrt),
        Unary::Floor => on_float(f64::floor),
        Unary::Ceil => on_float(f64::ceil),
        Unary::Trunc => on_float(f64::trunc),
    }
}

pub fn binary(op: Binary, lane: Lane, a: u128, b: u128) -> Option<u128> {
    let (signed_a, signed_b) = (signed(lane, a), signed(lane, b));
    let count = || (b < lane.bits().into()).then_some(b);
    let signed_divisor = || (b != 0 && (a, signed_b) != (1 << (lane.bits() - 1), -1)).then_some(signed_b);
    let on_floats = |f: fn(f64, f64) -> f64| from_float(lane, f(float(lane, a), float(lane, b)));
    Some(match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a << count()?,
        Binary::SShr => (signed_a >> count()?) as u128,
        Binary::UShr => a >> count()?,
        Binary::SDiv => (signed_a / signed_divisor()?) as u128,
        Binary::UDiv => a.checked_div(b)?,
        Binary::SRem => (signed_a % signed_divisor()?) as u128,
        Binary::URem => a.checked_rem(b)?,
        Binary::SMulHigh => ((signed_a * signed_b) >> 64) as u128,
        Binary::UMulHigh => (a * b) >> 64,
        Binary::SMin => signed_a.min(signed_b) as u128,
        Binary::SMax => signed_a.max(signed_b) as u128,
        Binary::UMin => a.min(b),
        Binary::UMax => a.max(b),
        Binary::FAdd => on_floats(|x, y| x + y),
        Binary::FSub => on_floats(|x, y| x - y),
        Binary::FMul => on_floats(|x, y| x * y),
        Binary::FDiv => on_floats(|x, y| x / y),
    })
}

pub fn compare(condition: Condition, lane: Lane, a: u128, b: u128) -> bool {
    match condition {
        Condition::Eq => a == b,
        Condition::Ne => a != b,
        Condition::SLt => signed(lane, a) < signed(lane, b),
        Condition::SLe => signed(lane, a) <= signed(lane, b),
        Condition::ULt => a < b,
        Condition::ULe => a <= b,
        Condition::FEq => float(lane, a) == float(lane, b),
        Condition::FNe => float(lane, a) != float(lane, b),
        Condition::FLt => float(lane, a) < float(lane, b),
        Condition::FLe => float(lane, a) <= float(lane, b),
    }
}

pub fn convert(conversion: Conversion, from: Lane, to: Lane, a: u128) -> u128 {
    match (conversion, to) {
        (Conversion::SignExtend, _) => signed(from, a) as u128,
        (Conversion::ZeroExtend | Conversion::Truncate | Conversion::Bitcast, _) => a,
        (Conversion::HighHalf, _) => a >> 64,
        (Conversion::SignedToFloat, Lane::F32) => (signed(from, a) as f32).to_bits().into(),
        (Conversion::SignedToFloat, _) => (signed(from, a) as f64).to_bits().into(),
        (Conversion::UnsignedToFloat, Lane::F32) => (a as f32).to_bits().into(),
        (Conversion::UnsignedToFloat, _) => (a as f64).to_bits().into(),
        (Conversion::FloatToSigned, Lane::I32) => float(from, a) as i32 as u128,
        (Conversion::FloatToSigned, _) => float(from, a) as i64 as u128,
        (Conversion::FloatToUnsigned, Lane::I32) => (float(from, a) as u32).into(),
        (Conversion::FloatToUnsigned, _) => (float(from, a) as u64).into(),
        (Conversion::FloatResize, _) => from_float(to, float(from, a)),
    }
}
