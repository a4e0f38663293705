//! The target that Cranelift compiles for, and its settings.

use arcweld_codegen::CpuLevel;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};

type Settings = &'static [(&'static str, &'static str)];

/// For code that runs long.
pub const FAST_CODE: Settings = &[("opt_level", "speed")];

/// For code that runs once.
pub const FAST_COMPILE: Settings = &[("opt_level", "none"), ("regalloc_algorithm", "single_pass")];

const COMMON: Settings = &[
    ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
    // Spills may fill more than a page, and must not step over the stack's guard.
    ("enable_probestack", "true"),
    ("probestack_strategy", "inline"),
    ("unwind_info", "false"),
];

/// The host, with no instructions above a level.
pub fn host(level: CpuLevel, effort: Settings) -> Result<OwnedTargetIsa, String> {
    let mut flags = settings::builder();
    for (name, value) in COMMON.iter().chain(effort) {
        flags.set(name, value).map_err(|error| error.to_string())?;
    }
    let mut isa = cranelift_native::builder()?;
    let features = isa.iter().map(|setting| setting.name).filter(|name| name.starts_with("has_"));
    for feature in features.filter(|feature| level_of(feature) > level).collect::<Vec<_>>() {
        isa.set(feature, "false").map_err(|error| error.to_string())?;
    }
    isa.finish(settings::Flags::new(flags)).map_err(|error| error.to_string())
}

fn level_of(feature: &str) -> CpuLevel {
    match feature {
        "has_sse3" | "has_ssse3" | "has_sse41" | "has_sse42" | "has_popcnt" => CpuLevel::Sse4,
        "has_avx" | "has_avx2" | "has_bmi1" | "has_bmi2" | "has_lzcnt" => CpuLevel::Avx2,
        _ => CpuLevel::Host,
    }
}
