//! Arithmetic that has no instruction.

use arcweld_ir::{BinaryOp, Scalar, UnaryOp};

use crate::ssa::Callee;

/// Picks the function for an operator on `f32` or on `f64`.
macro_rules! float_functions {
    ($op:expr, $scalar:expr, $params:tt, { $($case:pat => $name:ident: $single:expr, $double:expr;)* }) => {
        match $op {
            $($case => float_functions!(@pair $scalar, $params, $name, $single, $double),)*
            other => unreachable!("`{other}` has an instruction"),
        }
    };
    (@pair $scalar:expr, ($($param:ident),*), $name:ident, $single:expr, $double:expr) => {{
        extern "C" fn single($($param: f32),*) -> f32 {
            $single($($param),*)
        }
        extern "C" fn double($($param: f64),*) -> f64 {
            $double($($param),*)
        }
        let address = if $scalar == Scalar::F32 { single as *const () } else { double as *const () };
        Callee { name: stringify!($name), address: address as usize }
    }};
}

pub(crate) fn unary_function(op: UnaryOp, scalar: Scalar) -> Callee {
    float_functions!(op, scalar, (x), {
        UnaryOp::Exp => exp: f32::exp, f64::exp;
        UnaryOp::Log => log: f32::ln, f64::ln;
        UnaryOp::Erf => erf: libm::erff, libm::erf;
        UnaryOp::Sin => sin: f32::sin, f64::sin;
        UnaryOp::Cos => cos: f32::cos, f64::cos;
        UnaryOp::Tan => tan: f32::tan, f64::tan;
        UnaryOp::Asin => asin: f32::asin, f64::asin;
        UnaryOp::Acos => acos: f32::acos, f64::acos;
        UnaryOp::Atan => atan: f32::atan, f64::atan;
        UnaryOp::Sinh => sinh: f32::sinh, f64::sinh;
        UnaryOp::Cosh => cosh: f32::cosh, f64::cosh;
        UnaryOp::Tanh => tanh: f32::tanh, f64::tanh;
    })
}

pub(crate) fn binary_function(op: BinaryOp, scalar: Scalar) -> Callee {
    float_functions!(op, scalar, (x, y), {
        BinaryOp::Rem => remainder: std::ops::Rem::rem, std::ops::Rem::rem;
        BinaryOp::Pow => power: f32::powf, f64::powf;
    })
}

fn join(low: u64, high: i64) -> i128 {
    i128::from(high) << 64 | i128::from(low)
}

/// Writes the wrapped product, and gives 1 if it overflowed.
pub(crate) extern "C" fn multiply_i128(
    a_low: u64,
    a_high: i64,
    b_low: u64,
    b_high: i64,
    out: &mut i128,
) -> usize {
    let overflowed;
    (*out, overflowed) = join(a_low, a_high).overflowing_mul(join(b_low, b_high));
    usize::from(overflowed)
}

/// Writes the wrapped quotient and the remainder, which are zero for a zero divisor.
pub(crate) extern "C" fn divide_i128(a_low: u64, a_high: i64, b_low: u64, b_high: i64, out: &mut [i128; 2]) {
    let (a, b) = (join(a_low, a_high), join(b_low, b_high));
    let quotient = if b == 0 { 0 } else { a.wrapping_div(b) };
    *out = [quotient, if b == 0 { 0 } else { a.wrapping_sub(quotient.wrapping_mul(b)) }];
}

pub(crate) extern "C" fn i128_to_f32(low: u64, high: i64) -> f32 {
    join(low, high) as f32
}

pub(crate) extern "C" fn i128_to_f64(low: u64, high: i64) -> f64 {
    join(low, high) as f64
}

pub(crate) extern "C" fn f64_to_i128(value: f64, out: &mut i128) {
    *out = value as i128;
}
