//! The Cranelift backend for the arcweld IR: quick to compile, with 128-bit vectors and no system dependency.
//!
//! `emit` turns each SSA function into Cranelift IR, Cranelift compiles it for the target that `isa`
//! describes, and `load` makes the result executable.

mod emit;
mod isa;
mod load;

use std::sync::{Mutex, PoisonError};

use arcweld_codegen::ssa::{Function, Module};
pub use arcweld_codegen::{CFunctionError, CLibrary, CpuLevel, TranslatorOptions, c_function};
use arcweld_codegen::{MachineCode, Native, Translator, perf_map};
use arcweld_ir::CompileError;
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::print_errors::pretty_error;

use load::Image;

const NAME: &str = "cranelift";

/// The backend for the host's CPU. It does no heavy work before its first compile.
pub fn backend() -> Result<Native<Cranelift>, CompileError> {
    backend_with(TranslatorOptions::default())
}

/// The backend with other settings than the default.
pub fn backend_with(options: TranslatorOptions) -> Result<Native<Cranelift>, CompileError> {
    Cranelift::new(options).map(Native::new)
}

/// Translates SSA with Cranelift. Its listings are `clif` and `asm`.
pub struct Cranelift {
    options: TranslatorOptions,
    optimizing: OwnedTargetIsa,
    quick: OwnedTargetIsa,
    /// Contexts keep their allocations from one compile to the next.
    idle_contexts: Mutex<Vec<Context>>,
}

impl Cranelift {
    /// A translator with these settings.
    pub fn new(options: TranslatorOptions) -> Result<Self, CompileError> {
        let host = |effort| {
            isa::host(options.cpu, effort).map_err(|message| CompileError { backend: NAME, message })
        };
        let (optimizing, quick) = (host(isa::FAST_CODE)?, host(isa::FAST_COMPILE)?);
        Ok(Cranelift { options, optimizing, quick, idle_contexts: Mutex::default() })
    }

    fn isa_for(&self, function: &Function) -> &dyn TargetIsa {
        if function.only_starts_loops() { &*self.quick } else { &*self.optimizing }
    }

    /// Calls `visit` with each function and a context that holds its Cranelift IR.
    fn for_each_function(
        &self,
        module: &Module,
        mut visit: impl FnMut(&Function, &mut Context) -> Result<(), String>,
    ) -> Result<(), String> {
        let idle_contexts = || self.idle_contexts.lock().unwrap_or_else(PoisonError::into_inner);
        let mut context = idle_contexts().pop().unwrap_or_else(Context::new);
        for function in &module.functions {
            emit::function(function, self.isa_for(function), &mut context.func);
            visit(function, &mut context)?;
            context.clear();
        }
        idle_contexts().push(context);
        Ok(())
    }

    fn compile(
        &self,
        function: &Function,
        context: &mut Context,
    ) -> Result<cranelift_codegen::CompiledCode, String> {
        context
            .compile(self.isa_for(function), &mut ControlPlane::default())
            .map_err(|error| pretty_error(error.func, error.inner))?;
        context.take_compiled_code().ok_or_else(|| "Cranelift gave no code".into())
    }

    fn list(
        &self,
        module: &Module,
        text: impl Fn(&Function, &mut Context) -> Result<String, String>,
    ) -> Result<String, String> {
        let mut listing = String::new();
        self.for_each_function(module, |function, context| {
            listing += &format!("; {}\n{}\n", function.name, text(function, context)?);
            Ok(())
        })?;
        Ok(listing)
    }
}

// SAFETY: `emit` keeps the meaning of each instruction, as the conformance test checks.
unsafe impl Translator for Cranelift {
    fn name(&self) -> &'static str {
        NAME
    }

    fn lanes(&self) -> u8 {
        emit::LANES
    }

    fn cpu_level(&self) -> CpuLevel {
        self.options.cpu
    }

    fn can_prefetch(&self) -> bool {
        false
    }

    fn translate(&self, module: &Module) -> Result<Box<dyn MachineCode>, String> {
        let mut image = Image::default();
        self.for_each_function(module, |function, context| {
            image.push(&self.compile(function, context)?, &context.func)
        })?;
        let code = image.load()?;
        if self.options.perf_map {
            perf_map::append(NAME, &code.functions(module))?;
        }
        Ok(Box::new(code))
    }

    fn listing(&self, module: &Module, stage: &str) -> Option<Result<String, String>> {
        match stage {
            "clif" => Some(self.list(module, |_, context| Ok(context.func.to_string()))),
            "asm" => Some(self.list(module, |function, context| {
                context.set_disasm(true);
                Ok(self.compile(function, context)?.vcode.unwrap_or_default())
            })),
            _ => None,
        }
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct EmbeddingGuide;
