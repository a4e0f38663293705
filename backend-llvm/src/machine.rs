//! Optimizes and compiles LLVM IR.

use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, FileType, RelocMode, Target, TargetMachine};

use crate::cpu::Cpu;

/// The SSA arrives vectorized and with nothing to inline, so only clean-up pays for its time. On typical
/// loops `instcombine` and all of `default<O2>` gave code that was no faster.
const PASSES: &str = "function(early-cse,instsimplify,simplifycfg)";

/// LLVM's code generator for one CPU.
pub struct Machine(TargetMachine);

// SAFETY: a target machine is tied to no thread and no context. It is only unsafe to share.
unsafe impl Send for Machine {}

impl Machine {
    pub fn new(cpu: &Cpu) -> Result<Machine, String> {
        let triple = TargetMachine::get_default_triple();
        let target = Target::from_triple(&triple).map_err(|error| error.to_string())?;
        let machine = target.create_target_machine(
            &triple,
            &cpu.name,
            &cpu.features,
            OptimizationLevel::Less,
            RelocMode::PIC,
            CodeModel::Small,
        );
        machine.map(Machine).ok_or_else(|| format!("LLVM cannot compile for the CPU {}", cpu.name))
    }

    pub fn new_module<'ctx>(&self, context: &'ctx Context) -> Module<'ctx> {
        let module = context.create_module("arcweld");
        module.set_triple(&self.0.get_triple());
        module.set_data_layout(&self.0.get_target_data().get_data_layout());
        module
    }

    pub fn optimize(&self, module: &Module<'_>) -> Result<(), String> {
        // LLVM may crash on invalid IR, so that a fault in the lowering would end the process.
        module.verify().map_err(|error| error.to_string())?;
        module.run_passes(PASSES, &self.0, PassBuilderOptions::create()).map_err(|error| error.to_string())
    }

    pub fn compile(&self, module: &Module<'_>, format: FileType) -> Result<MemoryBuffer<'static>, String> {
        self.0.write_to_memory_buffer(module, format).map_err(|error| error.to_string())
    }
}
