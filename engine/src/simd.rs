//! Rust loops in the widest vectors that the CPU has.

use fearless_simd::{Level, dispatch};

/// Compiles `work`, and all that is inlined into it, for each width of vector, and runs the widest that the CPU has.
pub fn in_simd<R>(work: impl FnOnce() -> R) -> R {
    dispatch!(Level::new(), _simd => work())
}
