//! States that outgrow the caches, and the memory limit.

use std::sync::Arc;

use arcweld::{BackendChoice, built_in_backends};
use datafusion::error::DataFusionError;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{FairSpillPool, GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use futures::StreamExt;

use crate::support::{SWITCHING, answer, check_compiled, native_backends, session, session_in, wait_for};

/// Sums that tell whether each `key` of `rows` rows is one group, with its own rows. NULLs start late.
fn digest(key: &str, rows: usize) -> String {
    let late = rows * 3 / 4;
    format!(
        "SELECT count(*), sum(c * c), sum(c * s % 1009), sum(length(last) * c), sum(length(CAST(k AS VARCHAR)) * c)
         FROM (SELECT k, count(*) AS c, sum(v) AS s, max('the last value is ' || v) AS last
               FROM (SELECT {key} AS k, CASE WHEN value < {late} OR value % 9 > 0 THEN value END AS v FROM range({rows}))
               GROUP BY k)"
    )
}

fn runtime(pool: Arc<dyn MemoryPool>) -> Arc<RuntimeEnv> {
    RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc().unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn large_states_meet_in_partitions_or_in_place() {
    let cases = [
        ("value * 7919 % 300007 * 1000", 400_000, "1"),
        ("'a key that is long ' || (value / 3 * 7919 % 170003)", 600_000, "1"),
        ("value / 4", 100_000, "3"),
        ("'a key that is long ' || (value * 7919 % 20011)", 100_000, "6"),
    ];
    for (backend, (key, rows, partitions)) in native_backends().into_iter().cycle().zip(cases) {
        let sql = digest(key, rows);
        let expected = answer(&session(BackendChoice::Off, &[]), &sql).await;
        let ctx = session(backend, &[("datafusion.execution.target_partitions", partitions)]);
        check_compiled(&ctx, backend, &sql, &expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn states_of_many_times_the_limit_spill() {
    const LIMIT_BYTES: usize = 400 << 10;
    let sql = digest("'a key that is long ' || (value * 7919 % 30011)", 40_000);
    let expected = answer(&session(BackendChoice::Off, &[]), &sql).await;
    let named = built_in_backends().iter().map(|backend| (*backend, None));
    let switching = native_backends().first().map(|_| (BackendChoice::Auto, Some(SWITCHING)));
    for (turn, (backend, option)) in named.chain(switching).enumerate() {
        let (pool, partitions): (Arc<dyn MemoryPool>, _) = match turn % 2 {
            0 => (Arc::new(GreedyMemoryPool::new(LIMIT_BYTES)), "1"),
            _ => (Arc::new(FairSpillPool::new(LIMIT_BYTES)), "2"),
        };
        let mut options = vec![
            ("datafusion.execution.batch_size", "256"),
            ("datafusion.execution.target_partitions", partitions),
        ];
        options.extend(option);
        let runtime = runtime(pool);
        check_compiled(&session_in(runtime.clone(), backend, &options), backend, &sql, &expected).await;
        assert_eq!((runtime.memory_pool.reserved(), runtime.disk_manager.used_disk_space()), (0, 0));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_file_that_does_not_fit_is_parted_again() {
    let sql = "SELECT count(*), sum(c * k) FROM
               (SELECT value * 7919 % 40009 AS k, count(*) AS c FROM range(50000) GROUP BY k, repeat('x', 600 + k % 2))";
    let expected = answer(&session(BackendChoice::Off, &[]), sql).await;
    let backend = built_in_backends()[0];
    let options =
        [("datafusion.execution.batch_size", "256"), ("datafusion.execution.target_partitions", "1")];
    let ctx = session_in(runtime(Arc::new(GreedyMemoryPool::new(500 << 10))), backend, &options);
    check_compiled(&ctx, backend, sql, &expected).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn few_groups_fit_where_an_empty_stock_table_would_not() {
    for (backend, rows) in [(built_in_backends()[0], 0), (BackendChoice::Auto, 0), (BackendChoice::Auto, 9)] {
        let sql = format!(
            "SELECT count(DISTINCT k), count(*)
             FROM (SELECT arrow_cast((value / 3)::TEXT, 'Dictionary(Int32, Utf8)') AS k FROM range(9) WHERE value + 1 <= {rows})"
        );
        let ctx = session_in(runtime(Arc::new(GreedyMemoryPool::new(64 << 10))), backend, &[]);
        assert!(
            answer(&ctx, &sql).await.batches == answer(&session(BackendChoice::Off, &[]), &sql).await.batches
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_few_sorted_rows_fit_where_a_stock_partial_aggregate_would_not() {
    let sql = "SELECT count(*), sum(c) FROM (SELECT count(*) AS c
               FROM (SELECT value, arrow_cast(repeat('x', value % 20), 'Utf8View') AS s FROM range(300)) GROUP BY value, s)";
    let options =
        [("datafusion.execution.target_partitions", "1"), ("datafusion.execution.batch_size", "64")];
    let limited = |backend| session_in(runtime(Arc::new(GreedyMemoryPool::new(64 << 10))), backend, &options);
    let expected = answer(&limited(BackendChoice::Off), sql).await;
    if !native_backends().is_empty() {
        check_compiled(&limited(BackendChoice::Auto), BackendChoice::Auto, sql, &expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn without_a_disk_a_full_pool_is_an_error() {
    let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(1 << 20, 1.0).with_disk_manager_builder(no_disk);
    let ctx = session_in(runtime.build_arc().unwrap(), built_in_backends()[0], &[]);
    let groups = ctx.sql("SELECT value * 7919 AS k, count(*) FROM range(200000) GROUP BY k").await.unwrap();
    let error = groups.collect().await.unwrap_err();
    assert!(matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)), "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn dropping_the_stream_deletes_its_files() {
    let runtime = runtime(Arc::new(FairSpillPool::new(1 << 20)));
    let ctx = session_in(runtime.clone(), built_in_backends()[0], &[]);
    let endless = "SELECT value * 7919 AS k, count(*) FROM range(1000000000000000) GROUP BY k";
    let mut stream = ctx.sql(endless).await.unwrap().execute_stream().await.unwrap();
    tokio::select! {
        _ = stream.next() => panic!("the query has no end"),
        () = wait_for(|| runtime.disk_manager.used_disk_space() > 0) => {}
    }
    drop(stream);
    wait_for(|| runtime.memory_pool.reserved() == 0 && runtime.disk_manager.used_disk_space() == 0).await;
}
