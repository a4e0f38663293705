//! The LLVM backend for the arcweld IR: slower to compile than Cranelift, with vectors as wide as the CPU's.
//!
//! `emit` turns the SSA into LLVM IR, `machine` optimizes and compiles that into an object file, and `jit`
//! loads it. `process` holds what is global in LLVM.

mod cpu;
mod emit;
mod jit;
mod machine;
mod process;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use arcweld_codegen::ssa::Module;
pub use arcweld_codegen::{CFunctionError, CLibrary, CpuLevel, TranslatorOptions, c_function};
use arcweld_codegen::{MachineCode, Native, Translator, perf_map};
use arcweld_ir::CompileError;
use inkwell::context::Context;
use inkwell::targets::FileType;

use cpu::Cpu;
use machine::Machine;

const NAME: &str = "llvm";

/// The backend for the host's CPU. It does no heavy work before its first compile.
pub fn backend() -> Result<Native<Llvm>, CompileError> {
    backend_with(TranslatorOptions::default())
}

/// The backend with other settings than the default.
pub fn backend_with(options: TranslatorOptions) -> Result<Native<Llvm>, CompileError> {
    Llvm::new(options).map(Native::new)
}

/// Translates SSA with LLVM. Its listings are `llvm`, after optimization, and `asm`.
pub struct Llvm {
    options: TranslatorOptions,
    cpu: Cpu,
    /// A machine is slow to make, and serves one compile at a time.
    idle_machines: Mutex<Vec<Machine>>,
}

impl Llvm {
    /// A translator with these settings.
    pub fn new(options: TranslatorOptions) -> Result<Self, CompileError> {
        let cpu = Cpu::host(options.cpu).map_err(|message| CompileError { backend: NAME, message })?;
        Ok(Llvm { options, cpu, idle_machines: Mutex::default() })
    }

    /// Calls `finish` with the optimized LLVM IR of a module, whose functions are named `symbols`.
    fn with_optimized<T>(
        &self,
        module: &Module,
        symbols: &[String],
        finish: impl FnOnce(&Machine, &inkwell::module::Module<'_>) -> Result<T, String>,
    ) -> Result<T, String> {
        let _running = process::enter()?;
        let idle_machines = || self.idle_machines.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = idle_machines().pop();
        let machine = idle.map_or_else(|| Machine::new(&self.cpu), Ok)?;
        let context = Context::create();
        let output = machine.new_module(&context);
        emit::module(module, symbols, &context, &output).map_err(|error| error.to_string())?;
        machine.optimize(&output)?;
        let result = finish(&machine, &output);
        idle_machines().push(machine);
        result
    }
}

impl Drop for Llvm {
    fn drop(&mut self) {
        for machine in self.idle_machines.get_mut().unwrap_or_else(PoisonError::into_inner).drain(..) {
            match process::enter() {
                Ok(_running) => drop(machine),
                Err(_) => std::mem::forget(machine),
            }
        }
    }
}

// SAFETY: `emit` keeps the meaning of each instruction, as the conformance test checks.
unsafe impl Translator for Llvm {
    fn name(&self) -> &'static str {
        NAME
    }

    fn lanes(&self) -> u8 {
        self.cpu.lanes()
    }

    fn cpu_level(&self) -> CpuLevel {
        self.options.cpu
    }

    fn translate(&self, module: &Module) -> Result<Box<dyn MachineCode>, String> {
        // All modules are loaded into one namespace.
        static MODULES: AtomicU64 = AtomicU64::new(0);
        let serial = MODULES.fetch_add(1, Ordering::Relaxed);
        let symbols: Vec<_> =
            (0..module.functions.len()).map(|index| format!("arcweld_{serial}_{index}")).collect();
        let code = self.with_optimized(module, &symbols, |machine, output| {
            jit::load(machine.compile(output, FileType::Object)?, &symbols)
        })?;
        if self.options.perf_map {
            perf_map::append(NAME, &code.functions(module))?;
        }
        Ok(Box::new(code))
    }

    fn listing(&self, module: &Module, stage: &str) -> Option<Result<String, String>> {
        let symbols: Vec<_> =
            module.functions.iter().map(|function| format!("arcweld.{}", function.name)).collect();
        match stage {
            "llvm" => Some(self.with_optimized(module, &symbols, |_, output| Ok(output.to_string()))),
            "asm" => Some(self.with_optimized(module, &symbols, |machine, output| {
                let text = machine.compile(output, FileType::Assembly)?;
                Ok(String::from_utf8_lossy(text.as_slice()).into_owned())
            })),
            _ => None,
        }
    }
}
