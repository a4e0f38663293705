//! What every [`Translator`] must do. Each native backend includes this module in a test of its own, and
//! defines `translator` and `OWN_STAGE` beside it.

#[cfg(target_arch = "x86_64")]
mod assembly;
mod builder;
mod cases;
mod instructions;
mod programs;
mod random;
mod reference;

use arcweld_codegen::{CpuLevel, Translator, TranslatorOptions};

fn translator_at(cpu: CpuLevel) -> impl Translator {
    crate::translator(TranslatorOptions { cpu, ..TranslatorOptions::default() })
}

/// Calls `check` with a translator for each CPU level, and each number of lanes that it must take.
fn for_each_shape(check: impl Fn(&dyn Translator, u8)) {
    for cpu in CpuLevel::ALL {
        let translator = translator_at(cpu);
        let mut lane_counts = vec![1, 4, translator.lanes()];
        lane_counts.dedup();
        for lanes in lane_counts {
            println!("{cpu:?}, {lanes} lanes");
            check(&translator, lanes);
        }
    }
}
