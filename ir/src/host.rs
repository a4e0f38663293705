//! Functions of the host that programs call, a block of rows at a time.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::{ErrorKind, RunError, Type, Vector};

/// Whether a function's result depends on its arguments alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purity {
    /// It does, so calls may be merged, repeated or dropped.
    Pure,
    /// It may not. Each call that is used runs once, though calls may run in any order.
    Volatile,
}

/// Whether a function can return an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fallibility {
    /// It succeeds on any arguments, so it may run on rows that a guard would have excluded.
    Infallible,
    /// It runs only on the rows that reach it.
    MayFail,
}

/// What a call does with an argument that is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NullPolicy {
    /// The call is lifted, as operators are: arguments may be optional where the parameters are not, and a
    /// row with a none gives none without reaching the function.
    Propagate,
    /// Arguments have just the parameters' types, and the function sees each none.
    Pass,
}

/// What a host function declares about itself. Its types hold no builders or columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The types of one row's arguments.
    pub params: Vec<Type>,
    /// The type of one row's result.
    pub result: Type,
    /// Whether calls may be merged.
    pub purity: Purity,
    /// Whether it can fail.
    pub fallibility: Fallibility,
    /// What a none does.
    pub nulls: NullPolicy,
}

/// The rows of one call.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    /// A vector for each parameter. For scalars and strings, optional or not, it is a column, in any encoding.
    pub arguments: &'a [Vector<'a>],
    /// The positions in those vectors to compute, in ascending order. Other positions hold arbitrary values.
    pub selection: &'a [u32],
}

type Body = dyn Fn(Block<'_>) -> Result<Vector<'static>, RunError> + Send + Sync;

/// A function of the host. It is equal only to itself.
pub struct HostFunction {
    name: String,
    signature: Signature,
    body: Box<Body>,
}

impl HostFunction {
    /// A function whose `body` returns one value for each selected row, in order.
    pub fn new(
        name: impl Into<String>,
        signature: Signature,
        body: impl Fn(Block<'_>) -> Result<Vector<'static>, RunError> + Send + Sync + 'static,
    ) -> Arc<HostFunction> {
        Arc::new(HostFunction { name: name.into(), signature, body: Box::new(body) })
    }

    /// Its name in the text form.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it declares.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Runs it. A panic, or a result of the wrong length or type, becomes a `host` error.
    pub fn call(&self, block: Block<'_>) -> Result<Vector<'static>, RunError> {
        let failure = |what: &str| RunError::new(ErrorKind::Host, format!("`{}` {what}", self.name));
        let results = catch_unwind(AssertUnwindSafe(|| (self.body)(block))).map_err(|panic| {
            let message =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            failure(&format!("panicked: {}", message.unwrap_or("no message")))
        })??;
        if results.len() != block.selection.len() || !results.holds(&self.signature.result) {
            return Err(failure(&format!("did not return one {} for each row", self.signature.result)));
        }
        Ok(results)
    }
}

impl PartialEq for HostFunction {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for HostFunction {}

impl Hash for HostFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for HostFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
