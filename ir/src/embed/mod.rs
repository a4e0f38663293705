//! Runs programs from Rust: on typed arguments, with closures as host functions, and as lazy fragments.

mod closure;
mod convert;
mod function;
mod lazy;

pub use closure::{Closure, Outcome};
pub use convert::{Arguments, FromValue, HostType};
pub use function::{Error, Function};
pub use lazy::Lazy;
