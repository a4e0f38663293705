//! Tells `perf` the names of compiled functions.

use std::fs::OpenOptions;
use std::io::Write;
use std::process;

/// A function that is loaded in this process.
pub struct LoadedFunction<'a> {
    /// Its name in its module.
    pub name: &'a str,
    /// The address of its first instruction.
    pub address: usize,
    /// The size of its code.
    pub bytes: usize,
}

/// Appends functions to `/tmp/perf-PID.map`, each as `backend::name`.
pub fn append(backend: &str, functions: &[LoadedFunction<'_>]) -> Result<(), String> {
    let line = |LoadedFunction { name, address, bytes }: &LoadedFunction<'_>| {
        format!("{address:x} {bytes:x} {backend}::{}\n", name.escape_debug())
    };
    // One write, so that the lines of two threads do not mix.
    let lines: String = functions.iter().map(line).collect();
    // `perf` looks in this folder whatever `TMPDIR` says.
    let path = format!("/tmp/perf-{}.map", process::id());
    let file = OpenOptions::new().create(true).append(true).open(&path);
    file.and_then(|mut file| file.write_all(lines.as_bytes()))
        .map_err(|error| format!("cannot write {path}: {error}"))
}
