//! A backend made of the shared lowering and one translator.

use std::sync::Arc;

use arcweld_ir::{
    Backend, Batch, Builder, Cancellation, CompileError, Executable, FrozenDict, Program, RunError, State,
    Type,
};

use crate::Translator;
use crate::executable::NativeExecutable;
use crate::lower::lower;
use crate::state::{NativeState, join_table};

/// A backend that compiles to machine code. All such backends take each other's states and frozen tables.
///
/// It has the listing `ssa`, and those of its translator.
pub struct Native<T>(T);

impl<T: Translator> Native<T> {
    /// The backend for a translator.
    pub fn new(translator: T) -> Self {
        Native(translator)
    }

    fn failure(&self, message: String) -> CompileError {
        CompileError { backend: self.0.name(), message }
    }
}

impl<T: Translator> Backend for Native<T> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn compile(&self, program: &Program) -> Result<Arc<dyn Executable>, CompileError> {
        let (module, support) = lower(program, &self.0);
        let code = self.0.translate(&module).map_err(|message| self.failure(message))?;
        Ok(Arc::new(NativeExecutable::new(program.clone(), code, support)))
    }

    fn new_state(&self, builder: &Builder) -> Result<Box<dyn State>, RunError> {
        Ok(Box::new(NativeState::new(builder)?))
    }

    fn join_table(
        &self,
        key: &Type,
        value: &Type,
        batches: &[Batch<'static>],
        threads: usize,
        cancellation: &Cancellation,
    ) -> Result<Arc<dyn FrozenDict>, RunError> {
        Ok(Arc::new(join_table::build(key, value, batches, threads, cancellation)?))
    }

    fn listing(&self, program: &Program, stage: &str) -> Option<Result<String, CompileError>> {
        let (module, _) = lower(program, &self.0);
        let listing = if stage == "ssa" { Ok(module.to_string()) } else { self.0.listing(&module, stage)? };
        Some(listing.map_err(|message| self.failure(message)))
    }
}
