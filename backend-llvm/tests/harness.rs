//! The LLVM backend under the harness, alone and with the others.

#[path = "../../codegen/tests/planted/mod.rs"]
mod planted;

use arcweld_codegen::Native;
use arcweld_llvm::{CpuLevel, Llvm, TranslatorOptions};
use arcweld_testing::{Alternating, Case, Differential, FileTest, check_file_tests, scenarios};

fn backend() -> Native<Llvm> {
    arcweld_llvm::backend().unwrap()
}

#[test]
fn file_tests() {
    check_file_tests(&backend());
}

#[test]
fn scenarios() {
    scenarios::check_all(&backend());
}

#[test]
fn three_backends_agree() {
    let cranelift = arcweld_cranelift::backend().unwrap();
    println!("{:?}", Differential::from_env().check(&[&arcweld_interp::backend(), &cranelift, &backend()]));
}

/// The lowering differs with the width of vectors.
#[test]
fn narrower_cpus_agree() {
    let [baseline, avx2] = [CpuLevel::Baseline, CpuLevel::Avx2].map(|cpu| {
        arcweld_llvm::backend_with(TranslatorOptions { cpu, ..TranslatorOptions::default() }).unwrap()
    });
    let all = Differential::from_env();
    Differential { cases: all.cases.div_ceil(6), ..all }.check(&[&baseline, &avx2]);
}

/// Every pause, also one among a row's matches, goes on in the other backend's code, and so does every morsel.
#[test]
fn tiers_switch_in_mid_stream() {
    let (cranelift, llvm) = (arcweld_cranelift::backend().unwrap(), backend());
    let tiers = Alternating::new(&cranelift, &llvm);
    scenarios::join_resumes_on_full_output(&tiers);
    scenarios::groups_drain_and_absorb_by_partition(&tiers);
    scenarios::step_pauses_for_memory(&tiers);

    let Differential { seed, cases, .. } = Differential::from_env();
    let streams = (seed..).map(Case::random).filter(|case| case.program.state_param().is_some());
    let tests = streams.filter_map(|case| Some(FileTest { expected: case.expected()?, case }));
    for test in tests.take(cases.div_ceil(6) as usize) {
        test.check(&tiers).unwrap_or_else(|failure| panic!("{failure}"));
    }
}

#[test]
fn planted_bugs_are_caught() {
    planted::check(|| Llvm::new(TranslatorOptions::default()).unwrap());
}
