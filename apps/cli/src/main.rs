//! The `arcweld` command.

mod demo;
mod ir;
mod options;
mod output;
mod progress;
mod repl;
mod shell;

use std::io::{BufRead, BufReader, IsTerminal, stdin};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use arcweld_session::script;
use tokio::runtime::Runtime;

use crate::options::{Command, Options, Script};
use crate::shell::{Interrupted, Shell};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What shells expect of a program that Ctrl-C ended.
const INTERRUPTED_STATUS: u8 = 130;

fn main() -> ExitCode {
    match run(&Options::from_command_line()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::report(&error);
            if error.is::<Interrupted>() { INTERRUPTED_STATUS.into() } else { ExitCode::FAILURE }
        }
    }
}

fn run(options: &Options) -> Result<()> {
    match &options.command {
        Some(Command::Ir(task)) => ir::run(task, &options.resources),
        Some(Command::Demo(demo)) => {
            with_runtime(options, |runtime| runtime.block_on(demo.run(&options.resources)))
        }
        None => with_runtime(options, |runtime| run_sql(options, runtime)),
    }
}

fn with_runtime(options: &Options, work: impl FnOnce(&Runtime) -> Result<()>) -> Result<()> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(options.resources.threads()).thread_stack_size(arcweld::STACK_BYTES);
    let runtime = builder.enable_all().build()?;
    let outcome = stacker::grow(arcweld::STACK_BYTES, || work(&runtime));
    // A cancelled statement's tasks get a moment to remove their temporary files.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

fn run_sql(options: &Options, runtime: &Runtime) -> Result<()> {
    let shell = Shell::new(options, runtime)?;
    if options.scripts.is_empty() && stdin().is_terminal() {
        return repl::run(&shell);
    }
    runtime.spawn(exit_after_interrupt());
    if options.scripts.is_empty() {
        return run_script(&shell, stdin().lock());
    }
    options.scripts.iter().try_for_each(|script| match script {
        Script::Text(sql) => run_script(&shell, sql.as_bytes()),
        Script::File(path) => {
            let file =
                std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            run_script(&shell, BufReader::new(file)).with_context(|| path.display().to_string())
        }
    })
}

fn run_script(shell: &Shell, source: impl BufRead) -> Result<()> {
    script::for_each_statement(source, |statement| shell.execute(statement))
}

/// Ctrl-C cancels the running statement, which cleans up and ends the script. This ends the process if it
/// is instead stuck on its input or output.
async fn exit_after_interrupt() {
    if tokio::signal::ctrl_c().await.is_ok() {
        tokio::time::sleep(Duration::from_millis(500)).await;
        std::process::exit(INTERRUPTED_STATUS.into());
    }
}
