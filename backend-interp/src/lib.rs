//! The reference backend: it walks a program's tree, one row at a time.
//!
//! It defines what programs mean, and shares no lowering or data structure with the native backends, so that it
//! can catch their faults. It runs on one thread, and calls a host function with a block of one row.
//!
//! ```
//! use arcweld_ir::{Backend, Param, Program, RunOptions, Scalar, Value, build};
//!
//! let x = Param::new("x", Scalar::I32);
//! let program = Program::new(vec![x.clone()], x.var() + build::literal(1))?;
//! let executable = arcweld_interp::backend().compile(&program)?;
//! assert_eq!(executable.run(&[41.into()], &RunOptions::default())?, Value::from(42));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod collector;
mod convert;
mod datum;
mod guards;
mod lifted;
mod loops;
mod machine;
mod memory;
mod operators;
mod state;
mod survey;

use std::any::Any;
use std::sync::Arc;

use arcweld_ir::{
    Backend, Builder, CompileError, Cursor, ErrorKind, Executable, Program, Progress, RunError, RunOptions,
    State, StepLimits, Value,
};

use crate::machine::Machine;
use crate::state::Rows;
pub use crate::survey::{Precision, Survey, survey};

/// The interpreter.
pub fn backend() -> Interpreter {
    Interpreter
}

/// The tree-walking [`Backend`]. It takes only its own states.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interpreter;

impl Backend for Interpreter {
    fn name(&self) -> &'static str {
        "interp"
    }

    fn compile(&self, program: &Program) -> Result<Arc<dyn Executable>, CompileError> {
        Ok(Arc::new(Interpreted(program.clone())))
    }

    fn new_state(&self, builder: &Builder) -> Result<Box<dyn State>, RunError> {
        Ok(Box::new(Rows::new(builder)?))
    }
}

struct Interpreted(Program);

impl Executable for Interpreted {
    fn run(&self, arguments: &[Value<'_>], options: &RunOptions) -> Result<Value<'static>, RunError> {
        let program = &self.0;
        let result = Machine::new(program, Vec::new(), arguments, options)?.eval(program.body())?;
        result.export(program.result_type())
    }

    fn step(
        &self,
        states: &mut [Box<dyn State>],
        arguments: &[Value<'_>],
        cursor: &mut Cursor,
        limits: StepLimits,
    ) -> Result<Progress, RunError> {
        if self.0.state_param().is_none() {
            return Err(invalid_argument("the program has no states: run it instead"));
        }
        let states = states.iter_mut().map(|state| (&mut **state as &mut dyn Any).downcast_mut::<Rows>());
        let states = states.collect::<Option<_>>();
        let states = states.ok_or_else(|| invalid_argument("a state comes from another backend"))?;
        Machine::new(&self.0, states, arguments, &RunOptions::default())?.step(self.0.body(), cursor, limits)
    }

    fn code_bytes(&self) -> usize {
        0
    }
}

fn invalid_argument(detail: &'static str) -> RunError {
    RunError::new(ErrorKind::InvalidArgument, detail)
}

/// The error for operands that the checker refuses, which no [`Program`] has.
fn ill_typed() -> RunError {
    invalid_argument("an operand has the wrong type")
}
