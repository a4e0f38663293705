//! The `arcweld-cluster` command.

use std::process::ExitCode;

use arcweld_cluster::{Executor, Scheduler};
use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Ballista cluster whose executors compile their stages. RUST_LOG sets how much is logged.
#[derive(Parser)]
#[command(name = "arcweld-cluster", version)]
enum Role {
    /// Plan queries and hand their tasks to executors
    Scheduler(Scheduler),
    /// Run the tasks of a scheduler
    Executor(Executor),
}

#[tokio::main]
async fn main() -> ExitCode {
    let filter = env_logger::Env::default().default_filter_or("warn,arcweld_cluster=info");
    env_logger::Builder::from_env(filter).init();
    let outcome = match Role::parse() {
        Role::Scheduler(scheduler) => scheduler.run().await,
        Role::Executor(executor) => executor.run().await,
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
