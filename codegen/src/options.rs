//! The settings that every native backend takes.

/// A cap on the instructions that compiled code uses. Code never uses any that the host lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CpuLevel {
    /// What every CPU of the architecture has: SSE2 on x86-64, and NEON on AArch64.
    Baseline,
    /// Up to SSE4.2, as in x86-64-v2. The baseline on AArch64.
    Sse4,
    /// Up to AVX2, as in x86-64-v3. The baseline on AArch64.
    Avx2,
    /// All that the host has.
    #[default]
    Host,
}

impl CpuLevel {
    /// Every level, lowest first.
    pub const ALL: [CpuLevel; 4] = [CpuLevel::Baseline, CpuLevel::Sse4, CpuLevel::Avx2, CpuLevel::Host];

    /// The widest of the runtime's kernels that may be called.
    pub(crate) fn kernels(self) -> Kernels {
        #[cfg(target_arch = "x86_64")]
        if self >= CpuLevel::Avx2
            && is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("popcnt")
        {
            let has_avx512 = self == CpuLevel::Host && is_x86_feature_detected!("avx512f");
            return if has_avx512 { Kernels::Avx512 } else { Kernels::Avx2 };
        }
        Kernels::Portable
    }

    /// Whether the runtime's `exp` and `log` for whole blocks may be called. They need glibc's bounds on its error,
    /// and wide vectors with a fused multiply-add.
    pub(crate) fn has_vector_math(self) -> bool {
        #[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
        return self == CpuLevel::Host && is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        #[cfg(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")))]
        false
    }
}

/// The instructions that some of the runtime's kernels are written for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Kernels {
    #[default]
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// The settings of a [`Translator`](crate::Translator).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TranslatorOptions {
    /// The instructions that it may use.
    pub cpu: CpuLevel,
    /// Whether it lists each compiled function in `/tmp/perf-PID.map`, where `perf` looks for names.
    pub perf_map: bool,
}
