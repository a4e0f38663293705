//! Times backends in turn, and prints them side by side.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use arcweld::BackendChoice;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;

use crate::{Answer, Likeness, Query, RowOrder, Tables};

/// The runs of one query in one session.
pub struct Measurement {
    /// The time of each run in ms, from SQL text to the last row.
    pub times_ms: Vec<f64>,
    /// The part of the last run that went on planning.
    pub planning_ms: f64,
    /// The answers of the first and the last run, which may have used different tiers.
    pub answers: Vec<Answer>,
}

impl Measurement {
    /// The time of the first run.
    pub fn first_ms(&self) -> f64 {
        self.times_ms[0]
    }

    /// The median of the runs after the first.
    pub fn hot_ms(&self) -> f64 {
        let mut hot = self.times_ms[1..].to_vec();
        hot.sort_by(f64::total_cmp);
        hot[(hot.len() - 1) / 2].midpoint(hot[hot.len() / 2])
    }
}

/// Runs a query once, and then `hot_runs` times more, or once more if that is zero.
pub async fn measure(ctx: &SessionContext, sql: &str, hot_runs: usize) -> Result<Measurement> {
    let (mut times_ms, mut answers) = (Vec::new(), Vec::new());
    let mut planning_ms = 0.0;
    for _ in 0..=hot_runs.max(1) {
        answers.truncate(1);
        let start = Instant::now();
        let plan = arcweld::sql(ctx, sql).await?.create_physical_plan().await?;
        planning_ms = start.elapsed().as_secs_f64() * 1e3;
        let (schema, batches) = (plan.schema(), collect(plan, ctx.task_ctx()).await?);
        times_ms.push(start.elapsed().as_secs_f64() * 1e3);
        answers.push(Answer { schema, batches });
    }
    Ok(Measurement { times_ms, planning_ms, answers })
}

/// A session for each of several backends, over the same tables.
pub struct Contest {
    /// Each backend, its session and the time that its tables took to load.
    pub entrants: Vec<(BackendChoice, SessionContext, Duration)>,
    /// Stock DataFusion, if it is no entrant.
    referee: Option<SessionContext>,
}

impl Contest {
    /// Loads the tables for each backend.
    pub async fn new(tables: &Tables, backends: &[BackendChoice]) -> Result<Contest> {
        let mut entrants = Vec::new();
        for &backend in backends {
            let (ctx, load) = tables.session(backend).await?;
            entrants.push((backend, ctx, load));
        }
        let referee = if backends.contains(&BackendChoice::Off) {
            None
        } else {
            Some(tables.session(BackendChoice::Off).await?.0)
        };
        Ok(Contest { entrants, referee })
    }

    /// Times each entrant. It is an error if one gives other rows than stock DataFusion.
    pub async fn run(&self, query: &Query, hot_runs: usize) -> Result<Vec<Measurement>> {
        let mut measurements = Vec::new();
        for (backend, ctx, _) in &self.entrants {
            let measurement = measure(ctx, &query.sql, hot_runs).await;
            measurements.push(measurement.with_context(|| format!("{} failed on {backend}", query.name))?);
        }
        let expected = match &self.referee {
            Some(stock) => Answer::of(stock, &query.sql).await?,
            None => {
                let stock = self.entrants.iter().position(|entrant| entrant.0 == BackendChoice::Off);
                measurements[stock.context("stock DataFusion did not run")?].answers[0].clone()
            }
        };
        let order = RowOrder::of(&query.sql)?;
        for ((backend, ..), measurement) in self.entrants.iter().zip(&measurements) {
            for answer in &measurement.answers {
                let verdict = expected.compare(answer, order, Likeness::Strict);
                verdict
                    .with_context(|| format!("{} on {backend} differs from stock's answer", query.name))?;
            }
        }
        Ok(measurements)
    }
}

/// Makes a Markdown table of a contest a line at a time. Ratios are against the first entrant.
pub struct Scoreboard {
    names: Vec<String>,
    /// For each entrant, the sums of the logarithms of its hot and first times.
    log_sums: Vec<(f64, f64)>,
    /// For each entrant, the sums of its last runs' planning and whole times.
    planning_sums: Vec<(f64, f64)>,
    queries: u32,
}

impl Scoreboard {
    /// An empty table.
    pub fn new(contest: &Contest) -> Scoreboard {
        let name = |backend: BackendChoice| {
            if backend == BackendChoice::Off { "stock".into() } else { backend.to_string() }
        };
        let names: Vec<String> = contest.entrants.iter().map(|entrant| name(entrant.0)).collect();
        let zeros = vec![(0.0, 0.0); names.len()];
        Scoreboard { log_sums: zeros.clone(), planning_sums: zeros, names, queries: 0 }
    }

    /// The two lines at the top.
    pub fn header(&self) -> String {
        let rule = line("---", self.names.iter().map(|_| "--:".into()));
        format!("{}\n{rule}", line("ms: hot (first)", self.names.iter().cloned()))
    }

    /// Counts a query, and gives its line.
    pub fn add(&mut self, name: &str, measurements: &[Measurement]) -> String {
        let times: Vec<_> = measurements.iter().map(|runs| (runs.hot_ms(), runs.first_ms())).collect();
        for (sums, (hot, first)) in self.log_sums.iter_mut().zip(&times) {
            *sums = (sums.0 + hot.ln(), sums.1 + first.ln());
        }
        for (sums, runs) in self.planning_sums.iter_mut().zip(measurements) {
            *sums = (sums.0 + runs.planning_ms, sums.1 + runs.times_ms[runs.times_ms.len() - 1]);
        }
        self.queries += 1;
        line_of_times(name, &times)
    }

    /// The line of geometric means.
    pub fn means(&self) -> String {
        let mean = |log_sum: f64| (log_sum / f64::from(self.queries)).exp();
        let means: Vec<_> = self.log_sums.iter().map(|&(hot, first)| (mean(hot), mean(first))).collect();
        line_of_times("geometric mean", &means)
    }

    /// The line that says how much of all the time went on planning.
    pub fn planning(&self) -> String {
        let cell = |(planning, all): &(f64, f64)| {
            format!("{planning:.0} of {all:.0} {:3.0}%", 100.0 * planning / all)
        };
        line("planning, in all", self.planning_sums.iter().map(cell))
    }
}

fn line_of_times(name: &str, times: &[(f64, f64)]) -> String {
    let cell = |(hot, first): &(f64, f64)| format!("{hot:.1} ({first:.1}) {:5.2}x", times[0].0 / hot);
    line(name, times.iter().map(cell))
}

fn line(name: &str, cells: impl Iterator<Item = String>) -> String {
    cells.fold(format!("| {name:16} |"), |line, cell| format!("{line} {cell:>21} |"))
}
