//! arcweld on Apache DataFusion Ballista: its scheduler and its shuffle, with executors that compile their stages.

mod client;
mod connections;
mod executor;
mod planner;
mod scheduler;
mod stage;

use std::net::Ipv4Addr;

pub use client::attach;
pub use executor::Executor;
pub use scheduler::Scheduler;
pub use stage::CompilingEngine;

/// How often an executor says that it is alive. It is far below Ballista's minute, so that a scheduler can be
/// told to give up on one soon.
const HEARTBEAT_SECONDS: u64 = 2;

/// The name by which others reach a process that listens on `bind`.
fn advertised(bind: Ipv4Addr, advertise: Option<String>) -> anyhow::Result<String> {
    anyhow::ensure!(advertise.is_some() || !bind.is_unspecified(), "--bind {bind} needs --advertise HOST");
    Ok(advertise.unwrap_or_else(|| bind.to_string()))
}
