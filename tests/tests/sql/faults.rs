//! Things that go wrong around a query. Each gives the right answer or a clear error, and the session goes on.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use arcweld::{BackendChoice, built_in_backends, counters};
use arcweld_bench::Answer;
use datafusion::arrow::datatypes::DataType;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::SessionContext;
use futures::{FutureExt, TryStreamExt};

use crate::support::{answer, check_compiled, compiled_answer, session, session_in};

const SPILLING: [&str; 2] = [
    "SELECT max(c) FROM (SELECT value * 7919 AS k, count(*) AS c FROM range(200000) GROUP BY k)",
    "SELECT value * 7919 % 200003 AS k FROM range(200000) ORDER BY k",
];

async fn check_goes_on(ctx: &SessionContext, backend: BackendChoice) {
    let sql = "SELECT sum(value * 3) FROM range(1000)";
    check_compiled(ctx, backend, sql, &answer(&session(BackendChoice::Off, &[]), sql).await).await;
}

async fn failure(ctx: &SessionContext, sql: &str) -> String {
    Answer::of(ctx, sql).await.expect_err(sql).to_string()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_spill_folder_that_is_full_or_takes_no_files_is_named() {
    let (folder, backend) = (tempfile::tempdir().unwrap(), built_in_backends()[0]);
    let disk =
        || DiskManagerBuilder::default().with_mode(DiskManagerMode::Directories(vec![folder.path().into()]));
    let limited = |disk| {
        let runtime =
            RuntimeEnvBuilder::new().with_memory_limit(2 << 20, 1.0).with_disk_manager_builder(disk);
        session_in(runtime.build_arc().unwrap(), backend, &[("datafusion.execution.batch_size", "1024")])
    };
    let full = limited(disk().with_max_temp_directory_size(10_000));
    for sql in SPILLING {
        let error = failure(&full, sql).await;
        assert!(error.contains("max_temp_directory_size"), "{error}");
        check_goes_on(&full, backend).await;
    }

    // Permissions do not bind every user, but nobody can make a file in a folder that is gone.
    let gone = limited(disk());
    fs::remove_dir_all(&folder).unwrap();
    for sql in SPILLING {
        let error = failure(&gone, sql).await;
        assert!(error.contains(&*folder.path().to_string_lossy()), "{error}");
        check_goes_on(&gone, backend).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_function_that_panics_fails_only_its_query() {
    for backend in built_in_backends() {
        let ctx = session(*backend, &[]);
        let crash = Arc::new(|_: &[ColumnarValue]| panic!("on purpose"));
        ctx.register_udf(create_udf(
            "crash",
            vec![DataType::Int64],
            DataType::Int64,
            Volatility::Immutable,
            crash,
        ));
        let error = failure(&ctx, "SELECT sum(crash(value)) FROM range(20000) WHERE value % 2 = 0").await;
        assert!(error.contains("crash") && error.contains("on purpose"), "{error}");
        check_goes_on(&ctx, *backend).await;
    }
}

#[tokio::test]
async fn a_query_of_slow_batches_can_be_dropped_after_each() {
    let backend = built_in_backends()[0];
    let options =
        [("datafusion.execution.target_partitions", "1"), ("datafusion.execution.batch_size", "10")];
    let (ctx, calls) = (session(backend, &options), Arc::new(AtomicUsize::new(0)));
    let counted = calls.clone();
    let slow = Arc::new(move |arguments: &[ColumnarValue]| {
        counted.fetch_add(1, Ordering::Relaxed);
        std::thread::sleep(Duration::from_millis(10));
        Ok(arguments[0].clone())
    });
    ctx.register_udf(create_udf("slow", vec![DataType::Int64], DataType::Int64, Volatility::Volatile, slow));
    let running = ctx.sql("SELECT sum(slow(value)) FROM range(10000)").await.unwrap();
    let mut rows = running.execute_stream().await.unwrap();
    while calls.load(Ordering::Relaxed) == 0 {
        tokio::task::yield_now().await;
        assert!(rows.try_next().now_or_never().is_none());
    }
    drop(rows);
    assert_eq!(calls.load(Ordering::Relaxed), 1);
    assert_eq!((counters(&ctx).batches(backend), counters(&ctx).batches_stock), (1, 0));
}

#[tokio::test]
async fn a_query_keeps_its_code_when_that_is_evicted() {
    for backend in built_in_backends() {
        let options =
            [("datafusion.execution.target_partitions", "1"), ("datafusion.execution.batch_size", "100")];
        let ctx = session(*backend, &options);
        let running = ctx.sql("SELECT value * 3 FROM range(5000)").await.unwrap();
        let mut rows = running.execute_stream().await.unwrap();
        let mut batches = vec![rows.try_next().await.unwrap().unwrap()];

        answer(&ctx, "SET arcweld.cache_bytes = 0").await;
        compiled_answer(&ctx, *backend, "SELECT max(value + 1) FROM range(10)").await;
        assert_eq!((counters(&ctx).cache_entries, counters(&ctx).cache_evictions), (0, 2));

        batches.extend(rows.try_collect::<Vec<_>>().await.unwrap());
        let expected =
            answer(&session(BackendChoice::Off, &options), "SELECT value * 3 FROM range(5000)").await;
        assert!(batches == expected.batches);
        assert_eq!(counters(&ctx).batches_stock, 0);
    }
}
