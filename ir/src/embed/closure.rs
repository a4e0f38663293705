//! Plain Rust closures as host functions.

use std::error::Error;
use std::sync::Arc;

use super::convert::{HostType, for_tuples};
use crate::{Block, Fallibility, HostFunction, NullPolicy, Purity, RunError, Signature, Type, Vector};

/// What a host closure returns: a value, or a `Result` if it can fail.
pub trait Outcome {
    /// The type of the value.
    type Value: HostType;
    /// Whether it can be an error.
    const FALLIBILITY: Fallibility;
    /// The value, or a `host` error.
    fn into_result(self) -> Result<Self::Value, RunError>;
}

impl<T: HostType> Outcome for T {
    type Value = T;
    const FALLIBILITY: Fallibility = Fallibility::Infallible;

    fn into_result(self) -> Result<T, RunError> {
        Ok(self)
    }
}

impl<T: HostType, E: Into<Box<dyn Error + Send + Sync>>> Outcome for Result<T, E> {
    type Value = T;
    const FALLIBILITY: Fallibility = Fallibility::MayFail;

    fn into_result(self) -> Result<T, RunError> {
        self.map_err(RunError::host)
    }
}

/// A closure of up to eight [`HostType`]s. `Params` is the tuple of those.
pub trait Closure<Params>: Send + Sync + 'static {
    /// What it returns.
    type Outcome: Outcome;
    /// The types of its parameters.
    fn params() -> Vec<Type>;
    /// Calls it on each selected row.
    fn call_block(&self, block: Block<'_>) -> Result<Vector<'static>, RunError>;
}

impl HostFunction {
    /// A function whose result depends on its arguments alone.
    ///
    /// A closure that returns a `Result` runs only on the rows that reach the call. Any other must accept all
    /// arguments. Unless a parameter is an `Option`, a none argument gives none without a call.
    ///
    /// ```
    /// let hypot = arcweld_ir::HostFunction::pure("hypot", |x: f64, y: f64| x.hypot(y));
    /// assert_eq!(hypot.signature().result.to_string(), "f64");
    /// ```
    pub fn pure<Params>(name: impl Into<String>, closure: impl Closure<Params>) -> Arc<HostFunction> {
        wrap(name.into(), Purity::Pure, closure)
    }

    /// As [`pure`](Self::pure), for a closure whose calls may not be merged, repeated or moved out of a guard.
    pub fn volatile<Params>(name: impl Into<String>, closure: impl Closure<Params>) -> Arc<HostFunction> {
        wrap(name.into(), Purity::Volatile, closure)
    }
}

fn wrap<Params, C: Closure<Params>>(name: String, purity: Purity, closure: C) -> Arc<HostFunction> {
    let params = C::params();
    let signature = Signature {
        nulls: if params.iter().any(Type::is_optional) { NullPolicy::Pass } else { NullPolicy::Propagate },
        params,
        result: <C::Outcome as Outcome>::Value::ty(),
        purity,
        fallibility: C::Outcome::FALLIBILITY,
    };
    HostFunction::new(name, signature, move |block| closure.call_block(block))
}

/// The selected rows of the next argument.
fn next_argument<T: HostType>(block: &mut Block<'_>) -> Result<std::vec::IntoIter<T>, RunError> {
    let argument = block.arguments.split_off_first().ok_or_else(|| RunError::host("too few arguments"))?;
    Ok(T::from_elements(argument, block.selection.iter().map(|row| *row as usize))?.into_iter())
}

macro_rules! closure {
    ($($T:ident $argument:ident),*) => {
        impl<Body, Out: Outcome, $($T: HostType),*> Closure<($($T,)*)> for Body
        where
            Body: Fn($($T),*) -> Out + Send + Sync + 'static,
        {
            type Outcome = Out;

            fn params() -> Vec<Type> {
                vec![$($T::ty()),*]
            }

            fn call_block(&self, block: Block<'_>) -> Result<Vector<'static>, RunError> {
                let rest = &mut { block };
                $(let mut $argument = next_argument::<$T>(rest)?;)*
                let mut results = Vec::with_capacity(rest.selection.len());
                for _ in rest.selection {
                    $(let Some($argument) = $argument.next() else { break };)*
                    results.push(self($($argument),*).into_result()?);
                }
                Ok(HostType::into_vector(results))
            }
        }
    };
}

closure!();
for_tuples!(closure);
