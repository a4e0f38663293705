//! Holds a [`Backend`] to the meaning of the IR, with one call:
//!
//! ```no_run
//! arcweld_testing::check_backend(&arcweld_interp::backend());
//! ```
//!
//! That runs three suites, each of which is also public:
//!
//! - [`check_file_tests`]: programs with their answers written out by hand;
//! - [`scenarios`]: the rules on states, pauses, limits, threads and malformed input;
//! - [`Differential`]: random programs and inputs, compared with the reference interpreter.

mod agreement;
mod alternating;
mod cache;
mod case;
mod differential;
mod drive;
mod file_test;
mod generate;
mod guard;
mod hosts;
mod layout;
pub mod scenarios;
mod shrink;

use arcweld_ir::Backend;

pub use crate::agreement::Expected;
pub use crate::alternating::Alternating;
pub use crate::case::{Case, Plan};
pub use crate::differential::{Cases, Counterexample, Differential, Summary};
pub use crate::file_test::{FileTest, check_file_tests};
pub use crate::guard::GuardedMemory;
pub use crate::hosts::host_functions;
pub use crate::shrink::Shrinking;

/// Runs every suite on a backend.
///
/// # Panics
///
/// If it fails one, as a test does.
pub fn check_backend(backend: &dyn Backend) {
    check_file_tests(backend);
    scenarios::check_all(backend);
    Differential::from_env().check(&[backend]);
}
