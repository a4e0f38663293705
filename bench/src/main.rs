//! Times arcweld's backends beside stock DataFusion. `make bench` adds the other engines.

mod load;
mod overheads;
mod projector;
mod resources;
mod rows;
mod serve;
mod upstream;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arcweld::BackendChoice;
use arcweld_bench::{Census, Contest, Likeness, Mode, Query, RowOrder, Scoreboard, Suite, Tables};
use clap::Parser;
use datafusion::arrow::array::AsArray;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Times backends in turn in one process, and checks each answer against stock DataFusion's.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    task: Option<Task>,
    /// The queries
    #[arg(long, default_value = "tpch")]
    suite: Suite,
    /// A folder with the suite's tables, as NAME.parquet
    #[arg(long, global = true, value_name = "DIR", default_value = ".")]
    data: PathBuf,
    /// Where queries find their rows
    #[arg(long, global = true, default_value = "parquet")]
    mode: Mode,
    /// Threads and partitions
    #[arg(long, global = true, default_value = "2")]
    threads: NonZeroUsize,
    /// Run only these queries of the suite
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    query: Vec<String>,
    /// Run this query instead of the suite's
    #[arg(long, conflicts_with = "query")]
    sql: Vec<String>,
    /// The backends to time; ratios are against the first
    #[arg(long, value_delimiter = ',', default_value = "off,auto")]
    backend: Vec<BackendChoice>,
    /// Hot runs after the first; give many to profile one query
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Change a setting on every backend but `off`, such as arcweld.perf_map=true
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print EXPLAIN ANALYZE of each query after timing it
    #[arg(long)]
    explain: bool,
    /// Count the operators that the last backend compiles, and fail if they are less than this share
    #[arg(long, value_name = "PERCENT")]
    census: Option<f64>,
    /// Time `Projector` on the expressions of the expr suite, instead of whole queries
    #[arg(long, conflicts_with_all = ["suite", "sql", "set", "explain", "census"])]
    projector: bool,
    /// Time the conversions to and from Spark's rows on the answer of each --sql, instead of the query
    #[arg(long, requires = "sql", conflicts_with_all = ["suite", "set", "explain", "census"])]
    rows: bool,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Time the first run of small queries, each in new processes, beside stock DataFusion
    FirstRuns {
        /// Only the cases whose names hold one of these
        names: Vec<String>,
        /// Processes for each case and engine
        #[arg(long, default_value = "7")]
        runs: NonZeroUsize,
    },
    /// For `first-runs`: time one case in this process
    FirstRun { case: usize, backend: BackendChoice },
    /// Compile many distinct queries, and show the process's memory and mappings
    Churn {
        backend: BackendChoice,
        #[arg(default_value = "20000")]
        queries: usize,
    },
    /// Group and sort ten times as much as a memory limit, and show the process's peak
    Spill {
        #[arg(default_value = "500")]
        limit_mb: usize,
    },
    /// Drop long queries, and time how soon their work stops
    Stops,
    /// Compare each record of DataFusion's own test suite with stock DataFusion
    Upstream {
        #[arg(value_delimiter = ',', num_args = 1, required = true)]
        backends: Vec<BackendChoice>,
        /// Only the files whose paths hold one of these
        #[arg(long, value_delimiter = ',')]
        files: Vec<String>,
    },
    /// Run the suite's queries from 64 clients in one session, and cancel some
    Load {
        #[arg(default_value = "600")]
        seconds: u64,
    },
    /// For the driver: print a suite's queries as JSON
    Queries { suite: Suite },
    /// For the driver: run the queries that come on standard input
    Serve { backend: BackendChoice },
    /// For the driver: fail if two saved answers differ
    Compare { likeness: Likeness, sql: String, expected: PathBuf, actual: PathBuf },
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime
        .worker_threads(options.threads.get())
        .thread_stack_size(arcweld::STACK_BYTES)
        .enable_all()
        .build()?
        .block_on(options.run())
}

impl Options {
    async fn run(&self) -> Result<()> {
        match &self.task {
            None if self.projector => {
                projector::time(&self.tables(|_| true).await?, &self.backend, &self.query, self.runs.get())
                    .await
            }
            None if self.rows => {
                rows::time(&self.tables(|_| true).await?, &self.backend, &self.sql, self.runs.get()).await
            }
            None => self.time_backends().await,
            Some(Task::FirstRuns { names, runs }) => {
                overheads::compare_first_runs(names, runs.get(), self.threads.get())
            }
            Some(Task::FirstRun { case, backend }) => {
                overheads::time_first_run(*case, *backend, self.threads.get()).await
            }
            Some(Task::Churn { backend, queries }) => {
                overheads::churn(*queries, *backend, self.threads.get()).await
            }
            Some(Task::Spill { limit_mb }) => {
                resources::spill(limit_mb * 1_000_000, self.threads.get()).await
            }
            Some(Task::Stops) => resources::stops(self.threads.get()).await,
            Some(Task::Upstream { backends, files }) => {
                upstream::check(backends, files, self.threads.get()).await
            }
            Some(Task::Load { seconds }) => {
                load::run(
                    &self.tables(|_| true).await?,
                    self.suite.select(&self.query)?,
                    Duration::from_secs(*seconds),
                )
                .await
            }
            Some(Task::Queries { suite }) => {
                let pairs: Vec<_> =
                    suite.queries()?.into_iter().map(|query| [query.name, query.sql]).collect();
                println!("{}", serde_json::to_string(&pairs)?);
                Ok(())
            }
            Some(Task::Serve { backend }) => serve::serve(&self.tables(|_| true).await?, *backend).await,
            Some(Task::Compare { likeness, sql, expected, actual }) => {
                let (expected, actual) = (serve::read_answer(expected)?, serve::read_answer(actual)?);
                expected.compare(&actual, RowOrder::of(sql)?, *likeness)
            }
        }
    }

    async fn tables(&self, wanted: impl Fn(&str) -> bool) -> Result<Tables> {
        Tables::open(&self.data, self.mode, self.threads.get(), wanted).await
    }

    async fn time_backends(&self) -> Result<()> {
        let queries = if self.sql.is_empty() {
            self.suite.select(&self.query)?
        } else {
            let named =
                |(sql, number): (&String, u32)| Query { name: format!("sql {number}"), sql: sql.clone() };
            self.sql.iter().zip(1..).map(named).collect()
        };
        let tables = self.tables(|table| queries.iter().any(|query| query.sql.contains(table))).await?;
        let contest = Contest::new(&tables, &self.backend).await?;
        for (backend, ctx, load) in &contest.entrants {
            if self.mode == Mode::Memory {
                println!("{backend} loaded its tables in {} ms", load.as_millis());
            }
            for setting in self.set.iter().filter(|_| *backend != BackendChoice::Off) {
                let (key, value) = setting.split_once('=').context("--set takes KEY=VALUE")?;
                ctx.state_ref().write().config_mut().options_mut().set(key, value)?;
            }
        }
        let mut scoreboard = Scoreboard::new(&contest);
        println!("{}", scoreboard.header());
        let mut failures = vec![];
        for query in &queries {
            match contest.run(query, self.runs.get()).await {
                Ok(measurements) => println!("{}", scoreboard.add(&query.name, &measurements)),
                Err(error) => failures.push(format!("{error:#}")),
            }
            if self.explain {
                explain(&contest, query).await?;
            }
        }
        println!("{}\n{}", scoreboard.means(), scoreboard.planning());
        if let Some(least_percent) = self.census {
            failures.extend(census(&contest, &queries, least_percent).await?);
        }
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    }
}

/// Prints the census, and gives what is amiss. A named backend must have run every batch of its stages.
async fn census(contest: &Contest, queries: &[Query], least_percent: f64) -> Result<Vec<String>> {
    let (_, ctx, _) = contest.entrants.last().context("there is no backend")?;
    let mut census = Census::default();
    for query in queries {
        census.add(ctx, query).await?;
    }
    println!("\n{census}");
    let mut faults = vec![];
    if census.total().percent() < least_percent {
        faults.push(format!("less than {least_percent}% of the operators are compiled"));
    }
    for (backend, ctx, _) in &contest.entrants {
        let counters = arcweld::counters(ctx);
        let is_named = !matches!(backend, BackendChoice::Auto | BackendChoice::Off);
        if counters.compile_failures > 0 || (is_named && counters.batches_stock > 0) {
            faults.push(format!("{backend} left work to stock operators: {counters:?}"));
        }
    }
    Ok(faults)
}

async fn explain(contest: &Contest, query: &Query) -> Result<()> {
    for (backend, ctx, _) in &contest.entrants {
        for batch in arcweld::sql(ctx, &format!("EXPLAIN ANALYZE {}", query.sql)).await?.collect().await? {
            println!("\n{backend}:\n{}", batch.column(1).as_string::<i32>().value(0));
        }
    }
    Ok(())
}
