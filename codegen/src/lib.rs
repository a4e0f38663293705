//! Lowers the arcweld IR to vectorized SSA, and holds the runtime that compiled code calls.
//!
//! A native backend implements [`Translator`], which turns the [`ssa`] form into machine code, and wraps it in
//! [`Native`]. Loops, builders, hash tables, null handling and vectorization are all lowered here, once.

mod c_function;
mod executable;
mod hash;
mod lower;
mod native;
mod options;
pub mod perf_map;
mod runtime;
mod shape;
pub mod ssa;
mod state;
mod translator;

pub use c_function::{CFunctionError, CLibrary, c_function};
pub use native::Native;
pub use options::{CpuLevel, TranslatorOptions};
pub use translator::{MachineCode, Translator};
