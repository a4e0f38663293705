//! Many queries at once in one session, of which some are cancelled.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use arcweld::{BackendChoice, counters};
use arcweld_bench::{Answer, Likeness, Query, RowOrder, Tables};
use datafusion::prelude::SessionContext;
use futures::future::try_join_all;
use tokio::time::{sleep, timeout};

use crate::resources::process_status;

const CLIENTS: u64 = 64;

/// A query that takes longer is taken to hang.
const PATIENCE: Duration = Duration::from_secs(120);

/// So little that code is evicted while other queries run it.
const CACHE_BYTES: usize = 2 << 20;

struct Load {
    ctx: SessionContext,
    cases: Vec<(Query, Answer)>,
    end: Instant,
    answered: AtomicUsize,
    cancelled: AtomicUsize,
}

impl Load {
    async fn client(self: Arc<Self>, seed: u64) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut last_time = Duration::from_millis(100);
        while Instant::now() < self.end {
            let (Query { name, sql }, expected) = &self.cases[random.usize(..self.cases.len())];
            let (cancels, start) = (random.u8(..4) == 0, Instant::now());
            let patience = if cancels { last_time.mul_f64(random.f64()) } else { PATIENCE };
            let Ok(answer) = timeout(patience, Answer::of(&self.ctx, sql)).await else {
                ensure!(cancels, "{name} hangs");
                self.cancelled.fetch_add(1, Relaxed);
                continue;
            };
            last_time = start.elapsed();
            let verdict = expected.compare(&answer?, RowOrder::of(sql)?, Likeness::Strict);
            verdict.with_context(|| format!("{name} differs from stock's answer"))?;
            self.answered.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    async fn report(&self, period: Duration) -> Result<()> {
        println!("| Seconds | Answered | Cancelled | Evictions | Resident |\n|--:|--:|--:|--:|--:|");
        for turn in 1..=10 {
            sleep(period).await;
            let [answered, cancelled] = [&self.answered, &self.cancelled].map(|count| count.load(Relaxed));
            let (evictions, resident) = (counters(&self.ctx).cache_evictions, process_status("VmRSS")?);
            println!(
                "| {} | {answered} | {cancelled} | {evictions} | {resident} |",
                (period * turn).as_secs()
            );
        }
        Ok(())
    }
}

/// Checks each answer against stock DataFusion's, and prints the process's size as it goes.
pub async fn run(tables: &Tables, queries: Vec<Query>, duration: Duration) -> Result<()> {
    let (stock, mut cases) = (tables.session(BackendChoice::Off).await?.0, Vec::new());
    for query in queries {
        let expected = Answer::of(&stock, &query.sql).await?;
        cases.push((query, expected));
    }
    drop(stock);
    let (ctx, _) = tables.session(BackendChoice::Auto).await?;
    ctx.sql(&format!("SET arcweld.cache_bytes = {CACHE_BYTES}")).await?;
    let (answered, cancelled) = Default::default();
    let load = Arc::new(Load { ctx, cases, end: Instant::now() + duration, answered, cancelled });
    let clients = (0..CLIENTS)
        .map(|seed| tokio::spawn(load.clone().client(seed)))
        .map(|client| async { client.await? });
    tokio::try_join!(try_join_all(clients), load.report(duration / 10))?;
    sleep(Duration::from_secs(1)).await;
    let reserved = load.ctx.runtime_env().memory_pool.reserved();
    ensure!(reserved == 0, "{reserved} bytes are still reserved");
    Ok(())
}
