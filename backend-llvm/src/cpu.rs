//! The CPU that LLVM compiles for.

use arcweld_codegen::CpuLevel;
use inkwell::targets::TargetMachine;

/// A CPU, in LLVM's words.
pub struct Cpu {
    pub name: String,
    /// Each feature after a `+` or a `-`, with commas between them.
    pub features: String,
}

impl Cpu {
    /// The host, with no instructions above a level.
    pub fn host(level: CpuLevel) -> Result<Cpu, String> {
        let baseline = match std::env::consts::ARCH {
            "x86_64" => "x86-64",
            "aarch64" => "generic",
            other => return Err(format!("the architecture {other} is not supported")),
        };
        let features = TargetMachine::get_host_cpu_features().to_string();
        if level == CpuLevel::Host {
            return Ok(Cpu { name: TargetMachine::get_host_cpu_name().to_string(), features });
        }
        let is_allowed =
            |feature: &&str| feature.strip_prefix('+').is_some_and(|name| level_of(name) <= level);
        let allowed: Vec<_> = features.split(',').filter(is_allowed).collect();
        Ok(Cpu { name: baseline.into(), features: allowed.join(",") })
    }

    /// How many 32-bit lanes its widest register has.
    pub fn lanes(&self) -> u8 {
        let has = |wanted| self.features.split(',').any(|feature| feature == wanted);
        match (has("+avx512f"), has("+avx2")) {
            (true, _) => 16,
            (false, true) => 8,
            (false, false) => 4,
        }
    }
}

fn level_of(feature: &str) -> CpuLevel {
    match feature {
        "sse3" | "ssse3" | "sse4.1" | "sse4.2" | "popcnt" => CpuLevel::Sse4,
        "avx" | "avx2" | "bmi" | "bmi2" | "lzcnt" | "movbe" => CpuLevel::Avx2,
        _ => CpuLevel::Host,
    }
}
