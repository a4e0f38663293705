//! The Cranelift backend for the arcweld IR.

use arcweld_codegen::ssa::Module;
pub use arcweld_codegen::{CpuLevel, TranslatorOptions};
use arcweld_codegen::{MachineCode, Native, Translator};
use arcweld_ir::CompileError;

/// The backend for the host's CPU. It does no heavy work before its first compile.
pub fn backend() -> Result<Native<Cranelift>, CompileError> {
    backend_with(TranslatorOptions::default())
}

/// The backend with other settings than the default.
pub fn backend_with(options: TranslatorOptions) -> Result<Native<Cranelift>, CompileError> {
    Cranelift::new(options).map(Native::new)
}

/// Translates SSA with Cranelift.
pub struct Cranelift;

impl Cranelift {
    /// A translator with these settings.
    pub fn new(_: TranslatorOptions) -> Result<Self, CompileError> {
        Ok(Cranelift)
    }
}

// SAFETY: it makes no code.
unsafe impl Translator for Cranelift {
    fn name(&self) -> &'static str {
        "cranelift"
    }

    fn lanes(&self) -> u8 {
        4
    }

    fn translate(&self, _: &Module) -> Result<Box<dyn MachineCode>, String> {
        Err("no translation".into())
    }

    fn listing(&self, _: &Module, _: &str) -> Option<Result<String, String>> {
        None
    }
}
