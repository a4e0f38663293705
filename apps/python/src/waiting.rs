//! Waits for native work without the GIL, and still obeys Ctrl-C.

use std::sync::LazyLock;
use std::time::Duration;

use pyo3::prelude::*;

use crate::error::Error;

/// How often a waiting thread lets Python handle signals.
const PATIENCE: Duration = Duration::from_millis(50);

/// Calls `attempt`, which may wait as long as it is told, until it gives a value or a signal handler raises.
pub fn wait<T: Send>(py: Python<'_>, mut attempt: impl FnMut(Duration) -> Option<T> + Send) -> PyResult<T> {
    loop {
        if let Some(outcome) = py.detach(|| attempt(PATIENCE)) {
            return Ok(outcome);
        }
        py.check_signals()?;
    }
}

/// Whether this is the process that first ran anything. A fork has none of its threads.
pub fn is_own_process() -> bool {
    static FIRST: LazyLock<u32> = LazyLock::new(std::process::id);
    *FIRST == std::process::id()
}

/// Refuses work that would wait for ever on threads that a fork left behind.
pub fn check_process() -> PyResult<()> {
    if is_own_process() {
        return Ok(());
    }
    Err(Error::new_err(
        "arcweld cannot run in a fork of a process that has used it: start workers with `spawn`",
    ))
}
