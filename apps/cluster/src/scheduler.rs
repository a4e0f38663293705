//! Ballista's scheduler, with our order of joins.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::start_server;

use crate::HEARTBEAT_SECONDS;

/// The options of a scheduler.
#[derive(clap::Args)]
pub struct Scheduler {
    /// The address to listen on. Whoever reaches it can read and write the executors' files
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub bind: Ipv4Addr,
    /// The port for clients and executors
    #[arg(long, default_value = "50050")]
    pub port: u16,
    /// The name by which executors reach this machine [default: the address of --bind]
    #[arg(long, value_name = "HOST")]
    pub advertise: Option<String>,
    /// Seconds of silence after which an executor's tasks go to others. Ballista's own report every 60
    #[arg(long, value_name = "SECONDS", default_value = "90",
          value_parser = clap::value_parser!(u64).range(2 * HEARTBEAT_SECONDS..))]
    pub executor_timeout: u64,
    /// Plan as Ballista's own scheduler does, with joins in the order that they are written in
    #[arg(long)]
    pub stock: bool,
}

impl Scheduler {
    /// Serves until the process ends.
    pub async fn run(self) -> Result<()> {
        let address = SocketAddr::from((self.bind, self.port));
        let config = SchedulerConfig {
            bind_host: self.bind.to_string(),
            bind_port: self.port,
            external_host: crate::advertised(self.bind, self.advertise)?,
            executor_timeout_seconds: self.executor_timeout,
            no_executors_grace_period_seconds: self.executor_timeout,
            expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
            override_session_builder: (!self.stock).then(|| Arc::new(crate::planner::session) as _),
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config).await?;
        log::info!("starting a scheduler at df://{address}");
        start_server(cluster, address, Arc::new(config))
            .await
            .with_context(|| format!("cannot serve {address}"))
    }
}
