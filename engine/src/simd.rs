//! Rust loops in the widest vectors that the CPU has.

/// Compiles `work`, and all that is inlined into it, for each width of vector, and runs the widest that the CPU has.
#[multiversion::multiversion(targets("x86_64+avx512bw+avx512vl+bmi2+popcnt", "x86_64+avx2+bmi2+popcnt"))]
pub fn in_simd<R>(work: impl FnOnce() -> R) -> R {
    work()
}
