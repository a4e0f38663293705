//! `arcweld demo`: TPC-H on stock DataFusion and on each native backend.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use arcweld::BackendChoice;
use arcweld_bench::{Contest, Mode, Scoreboard, Suite, Tables, check_official, generate_tpch};

use crate::options::Resources;
use crate::output::{print, tell};

#[derive(clap::Args)]
pub struct Demo {
    /// TPC-H's scale factor; at 1, answers are also checked against the official ones
    #[arg(long, default_value = "1")]
    scale: f64,
    /// The queries to run, such as q01,q06 [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    query: Vec<String>,
    /// The backends to run beside stock DataFusion [default: the native ones]
    #[arg(long, value_delimiter = ',')]
    backend: Vec<BackendChoice>,
    /// Where queries find their rows
    #[arg(long, default_value = "arrow")]
    mode: Mode,
    /// Hot runs after the first
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Where to keep the generated tables [default: the user's cache folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

impl Demo {
    pub async fn run(&self, resources: &Resources) -> Result<()> {
        ensure!((0.001..=1000.0).contains(&self.scale), "--scale must be between 0.001 and 1000");
        ensure!(resources.memory_limit.is_none(), "the demo takes no --memory-limit");
        let queries = Suite::Tpch.select(&self.query)?;
        let root = self.data.clone().or_else(|| Some(dirs::cache_dir()?.join("arcweld/demo")));
        let folder =
            root.context("there is no cache folder: give --data")?.join(format!("tpch-{}", self.scale));
        if !folder.exists() {
            tell(format_args!("Generating TPC-H in {}", folder.display()));
            generate_tpch(&folder, self.scale)
                .with_context(|| format!("cannot write {}", folder.display()))?;
        }
        let is_used = |table: &str| queries.iter().any(|query| query.sql.contains(table));
        let tables = Tables::open(&folder, self.mode, resources.threads(), is_used).await?;
        let contest = Contest::new(&tables, &self.backends()).await?;
        let mut scoreboard = Scoreboard::new(&contest);
        print(scoreboard.header() + "\n")?;
        let has_official_answers = self.scale == 1.0;
        for query in &queries {
            let before = compiled_batches(&contest);
            let measurements = contest.run(query, self.runs.get()).await?;
            for ((backend, before), (_, after)) in before.into_iter().zip(compiled_batches(&contest)) {
                ensure!(after > before, "no part of {} ran on {backend}", query.name);
            }
            for answer in measurements.iter().flat_map(|runs| &runs.answers).filter(|_| has_official_answers)
            {
                let verdict = check_official(query, answer);
                verdict.with_context(|| format!("{} differs from the official answer", query.name))?;
            }
            print(scoreboard.add(&query.name, &measurements) + "\n")?;
        }
        let official = if has_official_answers { " and the official one" } else { "" };
        print(format!("{}\n\nEvery answer matches stock DataFusion's{official}.\n", scoreboard.means()))?;
        let lineitem = folder.join("lineitem.parquet");
        tell(format_args!("Try your own queries: arcweld --table lineitem={}", lineitem.display()));
        Ok(())
    }

    fn backends(&self) -> Vec<BackendChoice> {
        let native = arcweld::built_in_backends().iter().filter(|&&backend| backend != BackendChoice::Interp);
        let chosen = if self.backend.is_empty() { native.copied().collect() } else { self.backend.clone() };
        let ours = chosen.into_iter().filter(|&backend| backend != BackendChoice::Off);
        [BackendChoice::Off].into_iter().chain(ours).collect()
    }
}

/// How many batches each entrant that is bound to one backend has run on it.
fn compiled_batches(contest: &Contest) -> Vec<(BackendChoice, u64)> {
    let bound = contest.entrants.iter().filter(|entrant| arcweld::built_in_backends().contains(&entrant.0));
    bound.map(|(backend, ctx, _)| (*backend, arcweld::counters(ctx).batches(*backend))).collect()
}
