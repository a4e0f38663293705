//! A fourth backend under the harness: `cargo run -p arcweld-interp --example custom_backend`.
//!
//! It compiles arithmetic on scalars to closures, and hands every other program to the interpreter.

use std::sync::Arc;

use arcweld_ir::{
    Backend, Builder, CompileError, Cursor, ErrorKind, Executable, Expr, Kind, Literal, Op, Program,
    Progress, RunError, RunOptions, State, StepLimits, Type, Value, eval,
};

type Closure = Box<dyn Fn(&[Value<'_>]) -> Result<Literal, ErrorKind> + Send + Sync>;

/// `None` for anything but operators on the program's scalar parameters.
fn closure(expr: &Expr) -> Option<Closure> {
    Some(match *expr.kind() {
        _ if !matches!(expr.ty(), Type::Scalar(_)) => return None,
        Kind::Literal(literal) => Box::new(move |_| Ok(literal)),
        Kind::Var(ref symbol, _) => {
            let index = symbol.index();
            Box::new(move |arguments| match arguments[index] {
                Value::Scalar(literal) => Ok(literal),
                _ => Err(ErrorKind::InvalidArgument),
            })
        }
        Kind::Apply(Op::Binary(op), ref operands) => {
            let (left, right) = (closure(&operands[0])?, closure(&operands[1])?);
            Box::new(move |arguments| eval::binary(op, left(arguments)?, right(arguments)?))
        }
        _ => return None,
    })
}

struct Closures;

struct Compiled(Program, Closure);

impl Backend for Closures {
    fn name(&self) -> &'static str {
        "closures"
    }

    fn compile(&self, program: &Program) -> Result<Arc<dyn Executable>, CompileError> {
        match closure(program.body()) {
            Some(body) => Ok(Arc::new(Compiled(program.clone(), body))),
            None => arcweld_interp::backend().compile(program),
        }
    }

    fn new_state(&self, builder: &Builder) -> Result<Box<dyn State>, RunError> {
        arcweld_interp::backend().new_state(builder)
    }
}

impl Executable for Compiled {
    fn run(&self, arguments: &[Value<'_>], _: &RunOptions) -> Result<Value<'static>, RunError> {
        self.0.check_arguments(arguments)?;
        Ok(Value::Scalar(self.1(arguments)?))
    }

    fn step(
        &self,
        _: &mut [Box<dyn State>],
        _: &[Value<'_>],
        _: &mut Cursor,
        _: StepLimits,
    ) -> Result<Progress, RunError> {
        Err(RunError::new(ErrorKind::InvalidArgument, "the program has no states"))
    }

    fn code_bytes(&self) -> usize {
        0
    }
}

fn main() {
    arcweld_testing::check_backend(&Closures);
    println!("The closures backend agrees with the reference.");
}
