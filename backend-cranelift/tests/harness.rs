//! The Cranelift backend under the harness.

#[path = "../../codegen/tests/planted/mod.rs"]
mod planted;

use arcweld_codegen::Native;
use arcweld_cranelift::{Cranelift, TranslatorOptions};
use arcweld_testing::{Differential, check_file_tests, scenarios};

fn backend() -> Native<Cranelift> {
    arcweld_cranelift::backend().unwrap()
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
fn random_programs() {
    println!("{:?}", Differential::from_env().check(&[&backend()]));
}

#[test]
fn planted_bugs_are_caught() {
    planted::check(|| Cranelift::new(TranslatorOptions::default()).unwrap());
}
