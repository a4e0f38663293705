//! Two backends that take turns.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arcweld_ir::{
    Backend, Builder, CompileError, Cursor, Executable, Program, Progress, RunError, RunOptions, State,
    StepLimits, Value,
};

/// A backend that switches between two others at every run, step and new state, even in the middle of a morsel.
/// It passes the suites only if they take each other's states, cursors and frozen tables.
pub struct Alternating<'a>(Turns<&'a dyn Backend>);

struct Turns<T>([T; 2], AtomicUsize);

impl<T> Turns<T> {
    fn next(&self) -> &T {
        &self.0[self.1.fetch_add(1, Ordering::Relaxed) % 2]
    }
}

impl<'a> Alternating<'a> {
    /// Each executable starts with `first`.
    pub fn new(first: &'a dyn Backend, second: &'a dyn Backend) -> Self {
        Alternating(Turns([first, second], AtomicUsize::new(0)))
    }
}

impl Backend for Alternating<'_> {
    fn name(&self) -> &'static str {
        "alternating"
    }

    fn compile(&self, program: &Program) -> Result<Arc<dyn Executable>, CompileError> {
        let [first, second] = self.0.0;
        Ok(Arc::new(Turns([first.compile(program)?, second.compile(program)?], AtomicUsize::new(0))))
    }

    fn new_state(&self, builder: &Builder) -> Result<Box<dyn State>, RunError> {
        self.0.next().new_state(builder)
    }
}

impl Executable for Turns<Arc<dyn Executable>> {
    fn run(&self, arguments: &[Value<'_>], options: &RunOptions) -> Result<Value<'static>, RunError> {
        self.next().run(arguments, options)
    }

    fn step(
        &self,
        states: &mut [Box<dyn State>],
        arguments: &[Value<'_>],
        cursor: &mut Cursor,
        limits: StepLimits,
    ) -> Result<Progress, RunError> {
        self.next().step(states, arguments, cursor, limits)
    }

    fn code_bytes(&self) -> usize {
        self.0.iter().map(|executable| executable.code_bytes()).sum()
    }
}
