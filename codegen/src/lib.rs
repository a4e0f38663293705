//! Lowers the arcweld IR to vectorized SSA, and holds the runtime that compiled code calls.

mod c_function;
mod native;
mod options;
pub mod perf_map;
pub mod ssa;
mod translator;

pub use c_function::{CFunctionError, CLibrary, c_function};
pub use native::Native;
pub use options::{CpuLevel, TranslatorOptions};
pub use translator::{MachineCode, Translator};
