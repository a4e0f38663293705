//! Compiles a file test's program once for all its runs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use arcweld_ir::{Backend, Builder, CompileError, Executable, Program, RunError, State};

type Compiled = Result<Arc<dyn Executable>, CompileError>;

/// A backend that keeps what another has compiled.
pub(crate) struct Cached<'a> {
    backend: &'a dyn Backend,
    executables: Mutex<HashMap<Program, Compiled>>,
}

impl<'a> Cached<'a> {
    pub(crate) fn new(backend: &'a dyn Backend) -> Self {
        Cached { backend, executables: Mutex::default() }
    }
}

impl Backend for Cached<'_> {
    fn name(&self) -> &'static str {
        self.backend.name()
    }

    fn compile(&self, program: &Program) -> Compiled {
        let mut executables = self.executables.lock().unwrap_or_else(PoisonError::into_inner);
        executables.entry(program.clone()).or_insert_with(|| self.backend.compile(program)).clone()
    }

    fn new_state(&self, builder: &Builder) -> Result<Box<dyn State>, RunError> {
        self.backend.new_state(builder)
    }
}
