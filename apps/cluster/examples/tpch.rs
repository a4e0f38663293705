//! Times TPC-H at scale factor 1 on two executors, compiling and stock, and checks the official answers.

#[path = "../tests/cluster/local.rs"]
mod local;

use std::path::PathBuf;

use anyhow::{Context, Result};
use arcweld::BackendChoice;
use arcweld_bench::{Contest, Mode, Scoreboard, Suite, Tables, check_official, generate_tpch};
use clap::Parser;
use local::LocalCluster;

#[derive(Parser)]
struct Options {
    /// The arcweld-cluster program
    program: PathBuf,
    /// A folder with the tables, which is made if it is missing
    data: PathBuf,
    /// The queries to run [default: all]
    #[arg(long, value_delimiter = ',')]
    query: Vec<String>,
    /// A cluster runs for each; ratios are against the first
    #[arg(long, value_delimiter = ',', default_value = "off,auto")]
    backend: Vec<BackendChoice>,
    /// Threads of each executor
    #[arg(long, default_value = "1")]
    threads: usize,
    /// Hot runs after the first
    #[arg(long, default_value = "3")]
    runs: usize,
    /// More options for each executor
    #[arg(last = true)]
    executor: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if !options.data.exists() {
        generate_tpch(&options.data, 1.0)?;
    }
    let tables = Tables::open(&options.data, Mode::Parquet, 1, |_| true).await?;
    let more: Vec<&str> = options.executor.iter().map(String::as_str).collect();
    let (mut contest, mut clusters) = (Contest::new(&tables, &options.backend).await?, vec![]);
    for (backend, ctx, _) in &mut contest.entrants {
        let cluster =
            clusters.push_mut(LocalCluster::start(&options.program, &[*backend; 2], options.threads, &more)?);
        *ctx = cluster.session(&tables, 2 * options.threads).await?;
    }
    let mut scoreboard = Scoreboard::new(&contest);
    println!("{}", scoreboard.header());
    for query in Suite::Tpch.select(&options.query)? {
        let measurements = contest.run(&query, options.runs).await?;
        for answer in measurements.iter().flat_map(|runs| &runs.answers) {
            check_official(&query, answer)
                .with_context(|| format!("{} differs from the official answer", query.name))?;
        }
        println!("{}", scoreboard.add(&query.name, &measurements));
    }
    println!("{}", scoreboard.means());
    Ok(())
}
