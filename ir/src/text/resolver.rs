//! Finds the host functions that a text calls.

use std::collections::HashSet;
use std::sync::Arc;

use crate::{HostFunction, Kind, Op, Program, Type, typing};

/// A call in a program's text.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The function's name.
    pub name: &'a str,
    /// The `n` of `call[name, n]`. When different functions in a program share a name, the printer numbers them
    /// from zero, in order, and leaves out the zero.
    pub place: Option<usize>,
    /// The types of the arguments.
    pub arguments: &'a [Type],
    /// The `T` of `cudf[name, T]`. It is `None` for `call`.
    pub result: Option<&'a Type>,
}

/// Where [`Program::parse_with`] finds host functions. It is asked once for each distinct request.
pub trait Resolver {
    /// The function that a call means, or `None` if there is none.
    fn resolve(&self, request: &Request<'_>) -> Option<Arc<HostFunction>>;
}

/// Finds a function by name. Of several with one name, it takes the one at the request's place, or else the
/// first that takes the arguments.
impl Resolver for Vec<Arc<HostFunction>> {
    fn resolve(&self, request: &Request<'_>) -> Option<Arc<HostFunction>> {
        let mut named = self.iter().filter(|function| function.name() == request.name);
        let arguments: Vec<&Type> = request.arguments.iter().collect();
        let fits = |function: &&Arc<HostFunction>| {
            request.result.is_none_or(|result| *result == function.signature().result)
                && typing::apply(&Op::Call(Arc::clone(function)), &arguments).is_ok()
        };
        match request.place {
            Some(place) => named.nth(place).cloned(),
            // One that does not fit gives a better message than none.
            None => named.clone().find(fits).or(named.next()).cloned(),
        }
    }
}

/// Finds the functions that this program calls, so that its text parses back to an equal program.
impl Resolver for Program {
    fn resolve(&self, request: &Request<'_>) -> Option<Arc<HostFunction>> {
        let mut seen = HashSet::new();
        let calls = self.body().descendants().filter_map(|expr| match expr.kind() {
            Kind::Apply(Op::Call(function), _) if function.name() == request.name => Some(function),
            _ => None,
        });
        calls.filter(|function| seen.insert(Arc::as_ptr(function))).nth(request.place.unwrap_or(0)).cloned()
    }
}
