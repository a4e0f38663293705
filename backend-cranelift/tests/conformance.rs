//! Runs the tests that every translator must pass.

#[path = "../../codegen/tests/conformance/mod.rs"]
mod conformance;

use arcweld_cranelift::{Cranelift, TranslatorOptions};

const OWN_STAGE: &str = "clif";

fn translator(options: TranslatorOptions) -> Cranelift {
    Cranelift::new(options).unwrap()
}
