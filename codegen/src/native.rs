//! A backend made of the shared lowering and one translator.

use std::sync::Arc;

use arcweld_ir::{Backend, Builder, CompileError, ErrorKind, Executable, Program, RunError, State};

use crate::Translator;

/// A backend that compiles to machine code. All such backends take each other's states and frozen tables.
pub struct Native<T>(T);

impl<T: Translator> Native<T> {
    /// The backend for a translator.
    pub fn new(translator: T) -> Self {
        Native(translator)
    }
}

impl<T: Translator> Backend for Native<T> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn compile(&self, _: &Program) -> Result<Arc<dyn Executable>, CompileError> {
        Err(CompileError { backend: self.name(), message: "no lowering".into() })
    }

    fn new_state(&self, _: &Builder) -> Result<Box<dyn State>, RunError> {
        Err(ErrorKind::InvalidArgument.into())
    }
}
