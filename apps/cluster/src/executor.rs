//! Ballista's executor, with our engine in it.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use arcweld::{BackendChoice, Settings};
use ballista_core::utils::default_config_producer;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};

use crate::{CompilingEngine, HEARTBEAT_SECONDS};

/// How long an executor waits for a scheduler that starts after it.
const CONNECT_SECONDS: u16 = 30;

/// The options of an executor.
#[derive(clap::Args)]
pub struct Executor {
    /// The scheduler to work for
    #[arg(long, value_name = "df://HOST:PORT", default_value = "df://127.0.0.1:50050")]
    pub scheduler: String,
    /// The address to listen on. Whoever reaches it can read and write this machine's files
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub bind: Ipv4Addr,
    /// The port that serves results and shuffled rows
    #[arg(long, default_value = "50051")]
    pub port: u16,
    /// The port that takes tasks
    #[arg(long, value_name = "PORT", default_value = "50052")]
    pub task_port: u16,
    /// The name by which others reach this machine [default: the address of --bind]
    #[arg(long, value_name = "HOST")]
    pub advertise: Option<String>,
    /// auto, llvm or cranelift; off is Ballista's own executor
    #[arg(long, default_value = "auto")]
    pub backend: BackendChoice,
    /// Threads to use [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub threads: Option<u16>,
    /// The most memory that running tasks may hold, or 0 for no limit [default: 70% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    pub memory_limit: Option<u64>,
    /// The folder for shuffled and spilled rows [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<String>,
}

impl Executor {
    /// Works until the process is told to end.
    pub async fn run(self) -> Result<()> {
        let (scheduler_host, scheduler_port) = crate::client::address(&self.scheduler)?;
        let defaults = ExecutorProcessConfig::default();
        let mut config = ExecutorProcessConfig {
            scheduler_host,
            scheduler_port,
            scheduler_connect_timeout_seconds: CONNECT_SECONDS,
            bind_host: self.bind.to_string(),
            external_host: Some(crate::advertised(self.bind, self.advertise)?),
            port: self.port,
            grpc_port: self.task_port,
            vcores: self.threads.map_or(defaults.vcores, usize::from),
            memory_pool_size: self.memory_limit,
            work_dir: self.work_dir,
            executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
            ..defaults
        };
        if self.backend != BackendChoice::Off {
            let settings = Settings { backend: self.backend.available()?, ..Settings::default() };
            config.override_execution_engine = Some(Arc::new(CompilingEngine::default()));
            config.override_config_producer =
                Some(Arc::new(move || default_config_producer().with_option_extension(settings.clone())));
        }
        log::info!("starting an executor on {}:{} for {}", self.bind, self.port, self.scheduler);
        start_executor_process(Arc::new(config))
            .await
            .with_context(|| format!("cannot work for {}", self.scheduler))
    }
}
