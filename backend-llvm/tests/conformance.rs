//! Runs the tests that every translator must pass.

#[path = "../../codegen/tests/conformance/mod.rs"]
mod conformance;

use arcweld_llvm::{Llvm, TranslatorOptions};

const OWN_STAGE: &str = "llvm";

fn translator(options: TranslatorOptions) -> Llvm {
    Llvm::new(options).unwrap()
}
