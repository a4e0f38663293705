//! The memory, the time and the reading that a join takes.

use std::sync::Arc;

use arcweld::{BackendChoice, built_in_backends, counters};
use arcweld_bench::{Answer, Likeness, RowOrder};
use arcweld_ir::StepLimits;
use datafusion::common::DataFusionError;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use futures::StreamExt;

use super::{AS_WRITTEN, fused_plan};
use crate::support::{Options, answer, check_compiled, session, session_in, text, wait_for};

fn limited(bytes: usize, backend: BackendChoice, options: Options) -> (SessionContext, Arc<dyn MemoryPool>) {
    let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(bytes));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone()).build_arc().unwrap();
    (session_in(runtime, backend, options), pool)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_memory_limit_has_the_outcome_that_it_has_on_stock() {
    let sql =
        "SELECT count(*), sum(a.value) FROM range(40000) a JOIN range(50000) b ON a.value * 77 = b.value";
    let options = [("datafusion.execution.target_partitions", "1")];
    let (backend, mut outcomes) = (built_in_backends()[0], Vec::new());
    for limit in [200 << 10, 1 << 20, 3 << 20, 16 << 20] {
        let expected = Answer::of(&limited(limit, BackendChoice::Off, &options).0, sql).await;
        let (ctx, pool) = limited(limit, backend, &options);
        match (expected, ctx.sql(sql).await.unwrap().collect().await) {
            (Ok(expected), Ok(batches)) => assert_eq!(expected.batches, batches),
            (Err(_), Err(error)) => {
                assert!(matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)))
            }
            (expected, actual) => panic!("under {limit}: {:?}, but {actual:?}", expected.err()),
        }
        outcomes.push(outcome(&ctx, sql).await);
        assert_eq!(pool.reserved(), 0);
    }
    assert_eq!(outcomes, ["fails", "fails", "on stock", "compiled"]);
}

async fn outcome(ctx: &SessionContext, sql: &str) -> &'static str {
    let before = counters(ctx).batches_stock;
    match Answer::of(ctx, sql).await {
        Err(_) => "fails",
        Ok(_) if counters(ctx).batches_stock > before => "on stock",
        Ok(_) => "compiled",
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_build_side_of_few_rows_takes_little_memory() {
    let sql =
        "SELECT a.*, b.value FROM (SELECT value, value * 2 AS twice FROM range(9) WHERE value % 3 = 0) a
               JOIN range(9) b ON a.twice = b.value";
    let expected = answer(&session(BackendChoice::Off, &[]), sql).await;
    for backend in built_in_backends() {
        check_compiled(&limited(32 << 10, *backend, &[AS_WRITTEN]).0, *backend, sql, &expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn joins_that_spill_on_stock_finish_under_a_limit() {
    let queries = [
        "SELECT count(*), sum(b.value) FROM range(200000) a JOIN range(200000) b ON a.value = b.value",
        "SELECT count(*) FROM range(200000) a JOIN (SELECT * FROM range(300000) WHERE value % 100000 = 7) b
         ON a.value < b.value",
    ];
    let options = [
        ("datafusion.optimizer.prefer_hash_join", "false"),
        AS_WRITTEN,
        ("datafusion.execution.sort_spill_reservation_bytes", "65536"),
        ("datafusion.execution.batch_size", "1024"),
    ];
    for sql in queries {
        let expected = answer(&session(BackendChoice::Off, &[]), sql).await;
        let (ctx, pool) = limited(1 << 20, built_in_backends()[0], &options);
        expected.compare(&answer(&ctx, sql).await, RowOrder::Any, Likeness::Strict).unwrap();
        wait_for(|| pool.reserved() == 0).await;
    }
}

/// One thread runs both the query and the test, so the test goes on only if the join's loops pause.
#[tokio::test]
async fn an_endless_join_yields_and_frees_its_table_when_dropped() {
    let sides =
        ["a", "b", "c"].map(|name| format!("(SELECT value % 2 AS k, value AS v FROM range(9000)) {name}"));
    let [a, b, c] = &sides;
    let queries = [
        format!("SELECT sum(a.v ^ b.v ^ c.v) FROM {a}, {b}, {c}"),
        format!("SELECT a.v FROM {a} JOIN {b} ON a.k = b.k JOIN {c} ON b.k = c.k AND a.v + b.v + c.v < 0"),
    ];
    for backend in built_in_backends() {
        for sql in &queries {
            let ctx = session(*backend, &[("datafusion.execution.target_partitions", "1")]);
            let pool = ctx.runtime_env().memory_pool.clone();
            let mut stream = ctx.sql(sql).await.unwrap().execute_stream().await.unwrap();
            let has_code = || counters(&ctx).cache_bytes > 0;
            tokio::select! {
                _ = stream.next() => panic!("the query is too long to end"),
                () = wait_for(|| pool.reserved() > 0 && has_code()) => {}
            }
            drop(stream);
            wait_for(|| pool.reserved() == 0).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_hot_key_comes_out_in_bounded_batches() {
    let sql = "SELECT a.value, b.value FROM range(100000) a JOIN range(200000) b ON a.value / 500000 = b.value / 500000";
    for backend in built_in_backends() {
        let ctx = session(*backend, &[("datafusion.execution.batch_size", "8192")]);
        fused_plan(&ctx, sql).await;
        let stream = ctx.sql(sql).await.unwrap().execute_stream().await.unwrap();
        let sizes: Vec<_> = stream.take(5).map(|batch| batch.unwrap().num_rows()).collect().await;
        assert_eq!(sizes.len(), 5);
        assert!(sizes.iter().all(|rows| *rows <= 8192 + StepLimits::BLOCK_ROWS), "{sizes:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_build_side_prunes_a_parquet_scan() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("facts.parquet").display().to_string();
    let backend = built_in_backends()[0];
    let [stock, ctx] = [BackendChoice::Off, backend].map(|backend| session(backend, &[AS_WRITTEN]));
    let rows = "SELECT value AS id, 'n' || (value + 100000) AS name FROM range(10000) ORDER BY id";
    answer(&stock, &format!("COPY ({rows}) TO '{file}' OPTIONS (max_row_group_size 1000)")).await;
    for ctx in [&stock, &ctx] {
        ctx.register_parquet("facts", &file, ParquetReadOptions::default()).await.unwrap();
    }
    let cases = [
        ("range(2100, 2200) d JOIN facts ON value = id", 1),
        ("range(500, 9999, 9000) d JOIN facts ON value = id", 2),
        ("range(102100, 103200) d LEFT JOIN facts ON arrow_cast('n' || value, 'Utf8View') = name", 2),
    ];
    for (join, row_groups) in cases {
        let sql = format!("SELECT count(*), sum(id) FROM {join}");
        fused_plan(&ctx, &sql).await;
        check_compiled(&ctx, backend, &sql, &answer(&stock, &sql).await).await;
        let plan = text(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await;
        assert!(
            plan.contains(&format!("row_groups_pruned_statistics=10 total → {row_groups} matched")),
            "{plan}"
        );
    }
}
