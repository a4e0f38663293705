//! Values that are not computed yet, so that fragments from separate libraries can fuse.

use std::collections::HashSet;
use std::sync::Arc;
use std::{fmt, mem};

use super::convert::FromValue;
use super::function::{Error, Function};
use crate::{
    Backend, Binding, Column, ErrorKind, Expr, Number, Param, Primitive, Program, ProgramError, RunError,
    Type, Value, build, with_stack,
};

/// Borrowed data, or a fragment of a program over other handles. A clone is the same handle: however often a
/// result depends on it, it is computed once.
///
/// Evaluation joins all the fragments behind a handle into one program, whose loops the optimizer fuses.
#[derive(Clone)]
pub struct Lazy<'a>(Arc<Node<'a>>);

struct Node<'a> {
    /// Stands for this handle in the fragments that read it.
    variable: Param,
    definition: Definition<'a>,
    inputs: Vec<Lazy<'a>>,
}

enum Definition<'a> {
    Data(Value<'a>),
    Fragment(Expr),
}

impl<'a> Lazy<'a> {
    fn data_of_type(value: Value<'a>, ty: Type) -> Self {
        let variable = Param::new("data", ty);
        Lazy(Arc::new(Node { variable, definition: Definition::Data(value), inputs: Vec::new() }))
    }

    /// A handle for any value of type `ty`. Scalars, slices of numbers and columns also convert with `from`.
    pub fn data(value: impl Into<Value<'a>>, ty: Type) -> Result<Self, Error> {
        let value = value.into();
        if !value.fits(&ty) {
            return Err(RunError::new(ErrorKind::InvalidArgument, format!("the data is not a {ty}")).into());
        }
        Ok(Lazy::data_of_type(value, ty))
    }

    /// The result of a program, with a handle for each of its parameters.
    pub fn apply(program: &Program, inputs: &[&Lazy<'a>]) -> Result<Self, Error> {
        let params = program.params();
        if !params.iter().map(|param| &param.ty).eq(inputs.iter().map(|input| input.ty())) {
            let wanted = Type::record(params.iter().map(|param| param.ty.clone()));
            let found = Type::record(inputs.iter().map(|input| input.ty().clone()));
            let message = format!("the fragment takes {wanted}, but its inputs are {found}");
            return Err(ProgramError { message, span: None }.into());
        }
        let arguments = params
            .iter()
            .zip(inputs)
            .map(|(param, input)| Binding { symbol: param.symbol.clone(), value: input.0.variable.var() });
        let fragment = build::scope(arguments.collect(), program.body().clone());
        Ok(Lazy(Arc::new(Node {
            variable: Param::new("v", fragment.ty().clone()),
            definition: Definition::Fragment(fragment),
            inputs: inputs.iter().copied().cloned().collect(),
        })))
    }

    /// The value of an expression in the text form, in which each name stands for its handle.
    pub fn parse(expression: &str, inputs: &[(&str, &Lazy<'a>)]) -> Result<Self, Error> {
        let is_name = |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        if let Some((name, _)) = inputs.iter().find(|(name, _)| !is_name(name)) {
            return Err(ProgramError { message: format!("{name:?} is not a name"), span: None }.into());
        }
        let params: Vec<String> =
            inputs.iter().map(|(name, input)| format!("{name}: {}", input.ty())).collect();
        let text = format!("|{}| {expression}", params.join(", "));
        let program = Program::parse(&text).map_err(|error| Error::in_text(error, &text))?;
        Lazy::apply(&program, &inputs.iter().map(|(_, input)| *input).collect::<Vec<_>>())
    }

    /// The value of the expression that `body` [builds](build) from a variable for each handle.
    pub fn build<const N: usize>(
        inputs: [&Lazy<'a>; N],
        body: impl FnOnce([Expr; N]) -> Expr,
    ) -> Result<Self, Error> {
        let params = inputs.map(|input| Param::new("input", input.ty().clone()));
        let body = body(params.each_ref().map(Param::var));
        Lazy::apply(&Program::new(params.into(), body)?, &inputs)
    }

    /// The type of its value.
    pub fn ty(&self) -> &Type {
        &self.0.variable.ty
    }

    /// The program that computes it, before any optimization, and that program's arguments.
    pub fn program(&self) -> Result<(Program, Vec<Value<'a>>), Error> {
        let (mut params, mut arguments, mut bindings) = (Vec::new(), Vec::new(), Vec::new());
        let mut seen = HashSet::new();
        // Each handle on the path from this one, with the inputs that it has yet to visit.
        let mut path = vec![(&*self.0, self.0.inputs.iter())];
        while let Some((node, inputs)) = path.last_mut() {
            if let Some(Lazy(input)) = inputs.find(|input| seen.insert(Arc::as_ptr(&input.0))) {
                path.push((input, input.inputs.iter()));
                continue;
            }
            match &node.definition {
                Definition::Data(value) => {
                    params.push(node.variable.clone());
                    arguments.push(value.clone());
                }
                Definition::Fragment(value) => {
                    bindings.push(Binding { symbol: node.variable.symbol.clone(), value: value.clone() });
                }
            }
            path.pop();
        }
        Ok((Program::new(params, build::scope(bindings, self.0.variable.var()))?, arguments))
    }

    /// Compiles and runs it. To set limits, or to keep the code, make a [`Function`] of its
    /// [`program`](Self::program).
    pub fn evaluate<T: FromValue>(&self, backend: &dyn Backend) -> Result<T, Error> {
        let (program, arguments) = self.program()?;
        Ok(Function::new(backend, &program)?.call(arguments)?)
    }
}

impl<T: Primitive> From<T> for Lazy<'_> {
    fn from(scalar: T) -> Self {
        Lazy::data_of_type(scalar.into(), T::SCALAR.into())
    }
}

impl<'a, T: Number> From<&'a [T]> for Lazy<'a> {
    fn from(numbers: &'a [T]) -> Self {
        Lazy::data_of_type(numbers.into(), Type::vec(T::SCALAR))
    }
}

impl<'a> From<Column<'a>> for Lazy<'a> {
    fn from(column: Column<'a>) -> Self {
        let ty = column.ty().into();
        Lazy::data_of_type(column.into(), ty)
    }
}

impl fmt::Debug for Lazy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lazy({})", self.ty())
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        let inputs = mem::take(&mut self.inputs);
        with_stack(|| drop(inputs));
    }
}
