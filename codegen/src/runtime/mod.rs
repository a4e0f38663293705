//! What compiled code calls, and the objects that it reads and writes.
//!
//! Each `extern "C"` function here is a callback. One that can fail returns zero after leaving its error in the
//! [`Context`](context::Context). All of them, and the `unsafe` functions behind them, have one safety
//! contract: each address holds what [`Shape`](crate::shape::Shape) says for the shape or object that comes
//! with it, and stays alive for the call. The lowering guarantees that, since it emits code only for checked
//! programs, and arguments are checked against their types.

pub(crate) mod batcher;
pub(crate) mod bits;
pub(crate) mod builders;
pub(crate) mod cells;
pub(crate) mod column;
pub(crate) mod conjuncts;
pub(crate) mod context;
pub(crate) mod directory;
pub(crate) mod fold;
pub(crate) mod guesses;
pub(crate) mod host;
pub(crate) mod keys;
pub(crate) mod marshal;
pub(crate) mod math;
pub(crate) mod memory;
pub(crate) mod parallel;
pub(crate) mod piles;
pub(crate) mod sieve;
pub(crate) mod strings;
pub(crate) mod table;
pub(crate) mod transcendental;
pub(crate) mod vectors;

use arcweld_ir::{RunError, StepLimits};

/// The rows that a staged loop takes at a time.
pub(crate) const BLOCK_ROWS: usize = StepLimits::BLOCK_ROWS;

pub(crate) type Result<T> = std::result::Result<T, RunError>;

/// Reads a `T` from memory that may not be aligned.
pub(crate) unsafe fn get<T: Copy>(address: *const u8) -> T {
    // SAFETY: the module's contract.
    unsafe { address.cast::<T>().read_unaligned() }
}

/// Writes a `T` to memory that may not be aligned.
pub(crate) unsafe fn put<T: Copy>(address: *mut u8, value: T) {
    // SAFETY: the module's contract.
    unsafe { address.cast::<T>().write_unaligned(value) }
}

/// Starts to load the cache line of any address.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Evaluates `$body` with `$T` as the Rust type of a scalar. A boolean is its byte.
macro_rules! with_number {
    ($scalar:expr, $T:ident => $integer:expr, $float:expr) => {
        with_number!(@arms $scalar, $T, $integer, $float,
            [Bool u8, I8 i8, I16 i16, I32 i32, I64 i64, I128 i128, U8 u8, U16 u16, U32 u32, U64 u64],
            [F32 f32, F64 f64])
    };
    ($scalar:expr, $T:ident => $body:expr) => { with_number!($scalar, $T => $body, $body) };
    (@arms $scalar:expr, $T:ident, $integer:expr, $float:expr, [$($I:ident $i:ty),*], [$($F:ident $f:ty),*]) => {
        match $scalar {
            $(arcweld_ir::Scalar::$I => { type $T = $i; $integer })*
            $(arcweld_ir::Scalar::$F => { type $T = $f; $float })*
        }
    };
}
pub(crate) use with_number;
