//! One call from text to code that runs.

use std::fmt;
use std::sync::Arc;

use super::convert::{Arguments, FromValue};
use crate::{
    Backend, CompileError, Executable, Program, ProgramError, Resolver, RunError, RunOptions, Value,
};

/// Whatever can go wrong between a program's text and its result.
#[derive(Clone, thiserror::Error)]
pub enum Error {
    /// The program was refused.
    #[error("{report}")]
    Program {
        /// Why, and where.
        error: ProgramError,
        /// The same for a reader, with the line of the text if there is one.
        report: String,
    },
    /// The backend made no code.
    #[error(transparent)]
    Compile(#[from] CompileError),
    /// The program gave an error, or its arguments or result did not fit.
    #[error(transparent)]
    Run(#[from] RunError),
}

impl Error {
    pub(super) fn in_text(error: ProgramError, text: &str) -> Error {
        Error::Program { report: error.render("program", text), error }
    }
}

impl From<ProgramError> for Error {
    fn from(error: ProgramError) -> Error {
        Error::Program { report: error.to_string(), error }
    }
}

/// Shows the report as it is, because `main` and `unwrap` print errors this way.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A program that has been optimized and compiled. It is cheap to clone, and any number of threads can call it
/// at once. It does not borrow its backend.
#[derive(Clone)]
pub struct Function {
    program: Program,
    executable: Arc<dyn Executable>,
}

impl Function {
    /// Optimizes and compiles a program.
    pub fn new(backend: &dyn Backend, program: &Program) -> Result<Function, Error> {
        let program = program.optimized();
        Ok(Function { executable: backend.compile(&program)?, program })
    }

    /// Reads, optimizes and compiles a program that calls no host functions.
    pub fn compile(backend: &dyn Backend, text: &str) -> Result<Function, Error> {
        Function::compile_with(backend, text, &Vec::new())
    }

    /// As [`compile`](Self::compile), with the host functions that `resolver` finds.
    pub fn compile_with(
        backend: &dyn Backend,
        text: &str,
        resolver: &dyn Resolver,
    ) -> Result<Function, Error> {
        let program = Program::parse_with(text, resolver).map_err(|error| Error::in_text(error, text))?;
        Function::new(backend, &program)
    }

    /// The optimized program.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Runs it with no limits, and copies its result into a Rust type.
    pub fn call<'a, T: FromValue>(&self, arguments: impl Arguments<'a>) -> Result<T, RunError> {
        T::from_value(&self.run(arguments, &RunOptions::default())?)
    }

    /// Runs it within limits, and gives its result without a copy.
    pub fn run<'a>(
        &self,
        arguments: impl Arguments<'a>,
        options: &RunOptions,
    ) -> Result<Value<'static>, RunError> {
        self.executable.run(&arguments.into_values(), options)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.program, f)
    }
}
