//! A cluster of processes on loopback, which end when it is dropped.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Result, ensure};
use arcweld::BackendChoice;
use arcweld_bench::Tables;
use datafusion::prelude::{SessionConfig, SessionContext};
use tempfile::TempDir;

pub struct LocalCluster {
    pub url: String,
    /// The scheduler, and then each executor.
    pub processes: Vec<Child>,
    /// Each executor works in the folder that has its number, from 1.
    pub work: TempDir,
}

impl LocalCluster {
    /// A scheduler, and an executor with so many threads for each backend. If all are stock, so is the scheduler.
    pub fn start(
        program: &Path,
        backends: &[BackendChoice],
        threads: usize,
        options: &[&str],
    ) -> Result<LocalCluster> {
        let port = free_port()?;
        let mut cluster =
            LocalCluster { url: format!("df://127.0.0.1:{port}"), processes: vec![], work: TempDir::new()? };
        let is_stock = backends.iter().all(|backend| *backend == BackendChoice::Off);
        let mut scheduler = Command::new(program);
        scheduler
            .args(["scheduler", "--executor-timeout=12", "--port", &port])
            .args(is_stock.then_some("--stock"));
        cluster.spawn(&mut scheduler, &port)?;
        for (backend, number) in backends.iter().zip(1..) {
            let (port, task_port) = (free_port()?, free_port()?);
            let folder = cluster.work.path().join(format!("{number}"));
            std::fs::create_dir(&folder)?;
            let mut command = Command::new(program);
            command.args([
                "executor",
                "--scheduler",
                &cluster.url,
                "--port",
                &port,
                "--task-port",
                &task_port,
            ]);
            command.args(["--backend", backend.name(), "--threads", &threads.to_string()]).args(options);
            // It serves rows once it has registered.
            cluster.spawn(command.arg("--work-dir").arg(folder), &port)?;
        }
        Ok(cluster)
    }

    /// A session with the tables, whose stages have so many partitions.
    pub async fn session(&self, tables: &Tables, partitions: usize) -> Result<SessionContext> {
        let config = SessionConfig::new().with_target_partitions(partitions).with_information_schema(true);
        let ctx = SessionContext::new_with_config(config);
        arcweld_cluster::attach(&ctx, &self.url).await?;
        tables.add_to(&ctx).await?;
        Ok(ctx)
    }

    fn spawn(&mut self, command: &mut Command, port: &str) -> Result<()> {
        let process = self.processes.push_mut(command.env("RUST_LOG", "arcweld_cluster=warn").spawn()?);
        while TcpStream::connect(format!("127.0.0.1:{port}")).is_err() {
            ensure!(process.try_wait()?.is_none(), "{command:?} has ended");
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        for process in &mut self.processes {
            _ = process.kill().and_then(|()| process.wait());
        }
    }
}

fn free_port() -> Result<String> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string())
}
