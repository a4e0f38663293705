//! What queries hold: under a memory limit that they far outgrow, and after they are dropped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use arcweld::BackendChoice;
use arcweld_bench::{Answer, Likeness, RowOrder};
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{StreamExt, TryStreamExt};

/// A group or a sorted row is a key and this many more words.
const VALUES: usize = 7;

/// Spreads numbers over 64 bits, and keeps them distinct.
const SCATTER: i64 = 6_364_136_223_846_793_005;

/// A line of the kernel's account of this process, such as `VmHWM`.
pub fn process_status(field: &str) -> Result<String> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(value.with_context(|| format!("Linux gave no {field}"))?.trim().to_owned())
}

fn session(backend: BackendChoice, threads: usize, limit_bytes: Option<usize>) -> Result<SessionContext> {
    let bounded =
        |runtime: RuntimeEnvBuilder, bytes| runtime.with_memory_pool(Arc::new(FairSpillPool::new(bytes)));
    let runtime = limit_bytes.into_iter().fold(RuntimeEnvBuilder::new(), bounded).build_arc()?;
    Ok(arcweld::session_with(backend, SessionConfig::new().with_target_partitions(threads), runtime)?)
}

fn each_value(column: impl Fn(usize) -> String) -> String {
    (1..=VALUES).map(column).collect::<Vec<_>>().join(", ")
}

/// Groups and then sorts ten times as many bytes as the limit, checks the answers, and prints the peak of memory.
pub async fn spill(limit_bytes: usize, threads: usize) -> Result<()> {
    let (ctx, stock) = (
        session(BackendChoice::Auto, threads, Some(limit_bytes))?,
        session(BackendChoice::Off, threads, None)?,
    );
    let keys = 10 * limit_bytes / (8 * (1 + VALUES));
    let rows = |count: usize| {
        format!(
            "(SELECT value % {keys} * {SCATTER} AS k, {} FROM range({count}))",
            each_value(|n| format!("value * {n} + 1 AS v{n}"))
        )
    };
    println!("| Query | Keys | Seconds | Peak resident |\n|---|--:|--:|--:|");

    // Weighing each value by its key shows that it was added to the right group.
    let (repeating, digest) = (rows(keys + keys / 4), each_value(|n| format!("sum(v{n} * k)")));
    let groups =
        format!("SELECT k, {} FROM {repeating} GROUP BY k", each_value(|n| format!("sum(v{n}) AS v{n}")));
    let start = Instant::now();
    let answer = Answer::of(&ctx, &format!("SELECT count(*) AS keys, {digest} FROM ({groups})")).await?;
    println!("| Group by | {keys} | {:.1} | {} |", start.elapsed().as_secs_f64(), process_status("VmHWM")?);
    let expected = Answer::of(&stock, &format!("SELECT {keys} AS keys, {digest} FROM {repeating}")).await?;
    expected.compare(&answer, RowOrder::Any, Likeness::Strict)?;

    let start = Instant::now();
    let mut sorted =
        ctx.sql(&format!("SELECT * FROM {} ORDER BY k", rows(keys))).await?.execute_stream().await?;
    let (mut count, mut last) = (0, None);
    while let Some(batch) = sorted.try_next().await? {
        let column = |at: usize| batch.column(at).as_primitive::<Int64Type>().values().iter();
        for (key, value) in column(0).zip(column(1)) {
            ensure!(
                last < Some(*key) && (value - 1).wrapping_mul(SCATTER) == *key,
                "row {count} is out of place"
            );
            (count, last) = (count + 1, Some(*key));
        }
    }
    ensure!(count == keys, "the sort gave {count} rows");
    println!("| Sort | {keys} | {:.1} | {} |", start.elapsed().as_secs_f64(), process_status("VmHWM")?);
    Ok(())
}

/// Drops long queries at several moments, and prints the longest that each took to end its tasks and free its memory.
pub async fn stops(threads: usize) -> Result<()> {
    let t = format!("(SELECT value * {SCATTER} AS k, value % 1000 AS g, value AS v FROM range(20000000))");
    let queries = [
        ("Group by", format!("SELECT max(c) FROM (SELECT k, count(*) AS c FROM {t} GROUP BY k)")),
        ("Sort", format!("SELECT * FROM {t} ORDER BY k")),
        ("Join", format!("SELECT sum(a.v + b.v) FROM {t} a JOIN {t} b ON a.k = b.k")),
        ("Many-to-many join", format!("SELECT sum(a.v * b.v) FROM {t} a JOIN {t} b ON a.g = b.g")),
        (
            "Window",
            format!("SELECT max(r) FROM (SELECT sum(v) OVER (PARTITION BY g ORDER BY k) AS r FROM {t})"),
        ),
    ];
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    println!("| Query | Slowest stop, ms |\n|---|--:|");
    for (name, sql) in queries {
        let (ctx, mut slowest) = (session(BackendChoice::Auto, threads, None)?, Duration::ZERO);
        for run_ms in [20, 50, 100, 150, 200, 300, 400, 600] {
            let stream = ctx.sql(&sql).await?.execute_stream().await?;
            let mut finished = Box::pin(stream.count());
            _ = tokio::time::timeout(Duration::from_millis(run_ms), &mut finished).await;
            let start = Instant::now();
            drop(finished);
            while tasks() > 0 || ctx.runtime_env().memory_pool.reserved() > 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            slowest = slowest.max(start.elapsed());
        }
        println!("| {name} | {} |", slowest.as_millis());
    }
    Ok(())
}
