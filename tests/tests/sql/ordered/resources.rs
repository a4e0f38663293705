//! The memory, the files and the reading that ordering takes, and where its rows go.

use std::path::Path;
use std::sync::Arc;

use arcweld::{BackendChoice, CutStages, built_in_backends};
use arcweld_bench::{Likeness, RowOrder};
use datafusion::arrow::array::RecordBatch;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{FairSpillPool, GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::BatchPartitioner;
use datafusion::physical_plan::{Partitioning, collect_partitioned, displayable};
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use futures::StreamExt;

use super::{fused_plan, rows};
use crate::sample::with_sample;
use crate::support::{answer, check_compiled, session, session_in, text, wait_for};

const LIMIT_BYTES: usize = 400 << 10;

const SCRAMBLED: &str = "(SELECT value AS id, value * 7919 % 1009 AS k,
                                 arrow_cast(concat('a string that is not inline ', value % 77), 'Utf8View') AS s
                          FROM range(8000))";

fn limited(pool: &Arc<dyn MemoryPool>, disk: DiskManagerMode, backend: BackendChoice) -> SessionContext {
    let disk = DiskManagerBuilder::default().with_mode(disk);
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone()).with_disk_manager_builder(disk);
    let options = [
        ("datafusion.execution.batch_size", "128"),
        ("datafusion.execution.sort_spill_reservation_bytes", "0"),
    ];
    session_in(runtime.build_arc().unwrap(), backend, &options)
}

fn files_in(folder: &Path) -> usize {
    let count = |path: std::path::PathBuf| if path.is_dir() { files_in(&path) } else { 1 };
    folder.read_dir().unwrap().map(|entry| count(entry.unwrap().path())).sum()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn rows_that_do_not_fit_are_spilled() {
    let (stock, backend) = (session(BackendChoice::Off, &[]), built_in_backends()[0]);
    let pools: [Arc<dyn MemoryPool>; 2] =
        [Arc::new(GreedyMemoryPool::new(LIMIT_BYTES)), Arc::new(FairSpillPool::new(2 * LIMIT_BYTES))];
    for sql in [
        format!("SELECT * FROM {SCRAMBLED} ORDER BY s DESC, k + 1, id"),
        format!("SELECT * FROM {SCRAMBLED} ORDER BY k, id LIMIT 5000"),
        format!("SELECT id, rank() OVER (PARTITION BY k ORDER BY s) FROM {SCRAMBLED}"),
        format!("SELECT id, sum(k) OVER (ORDER BY k, id) FROM {SCRAMBLED}"),
        format!(
            "SELECT * FROM (SELECT id, rank() OVER (PARTITION BY s ORDER BY k) AS n FROM {SCRAMBLED}) WHERE n < 3"
        ),
    ] {
        let expected = answer(&stock, &sql).await;
        for pool in &pools {
            let ctx = limited(pool, DiskManagerMode::OsTmpDirectory, backend);
            fused_plan(&ctx, &sql).await;
            let order = RowOrder::of(&sql).unwrap();
            expected.compare(&answer(&ctx, &sql).await, order, Likeness::Strict).unwrap();
            wait_for(|| pool.reserved() == 0).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_merges_of_many_partitions_leave_room_for_each_other() {
    let sql = "SELECT count(*), sum(a.value * b.value) FROM range(2500) a
               JOIN (SELECT value * 7919 % 2503 AS value FROM range(2500)) b ON a.value * 31 % 2503 = b.value";
    let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(128 << 10));
    let ctx = limited(&pool, DiskManagerMode::OsTmpDirectory, built_in_backends()[0]);
    answer(&ctx, "SET datafusion.execution.target_partitions = 7").await;
    answer(&ctx, "SET datafusion.optimizer.prefer_hash_join = false").await;
    assert_eq!(text(&ctx, sql).await, text(&session(BackendChoice::Off, &[]), sql).await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn with_no_disk_a_sort_fits_where_stock_fits() {
    let sql = "SELECT value * 7919 % 20011 AS v FROM range(8000) ORDER BY v";
    let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(LIMIT_BYTES));
    let [stock, ctx] = [BackendChoice::Off, built_in_backends()[0]]
        .map(|tier| limited(&pool, DiskManagerMode::Disabled, tier));
    answer(&stock, sql).await.compare(&answer(&ctx, sql).await, RowOrder::Fixed, Likeness::Strict).unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn dropping_a_sort_frees_its_memory_and_its_files() {
    for backend in built_in_backends() {
        let folder = tempfile::tempdir().unwrap();
        let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(LIMIT_BYTES));
        let ctx = limited(&pool, DiskManagerMode::Directories(vec![folder.path().into()]), *backend);
        let endless = "SELECT value % 1009 AS k FROM range(1000000000000) ORDER BY k";
        let mut stream = ctx.sql(endless).await.unwrap().execute_stream().await.unwrap();
        tokio::select! {
            _ = stream.next() => panic!("the query is too long to end"),
            () = wait_for(|| files_in(folder.path()) > 2) => {}
        }
        drop(stream);
        wait_for(|| pool.reserved() == 0 && files_in(folder.path()) == 0).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_limit_stops_an_endless_pipeline() {
    let sql =
        "SELECT count(*) FROM (SELECT value + 1 FROM range(1000000000000000) WHERE value % 7 = 3 LIMIT 1000)";
    let expected = answer(&session(BackendChoice::Off, &[]), sql).await;
    for backend in built_in_backends() {
        check_compiled(&session(*backend, &[]), *backend, sql, &expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_cutoff_of_a_top_k_prunes_a_parquet_scan() {
    let folder = tempfile::tempdir().unwrap();
    let backend = built_in_backends()[0];
    let options = [("datafusion.execution.target_partitions", "1")];
    let [stock, ctx] = [BackendChoice::Off, backend].map(|backend| session(backend, &options));
    for part in 0..5 {
        let file = folder.path().join(format!("{part}.parquet")).display().to_string();
        let rows = format!("SELECT value * 7 % 1000 + {part}000 AS id FROM range(1000)");
        answer(&stock, &format!("COPY ({rows}) TO '{file}'")).await;
    }
    for ctx in [&stock, &ctx] {
        ctx.register_parquet("facts", folder.path().display().to_string(), ParquetReadOptions::default())
            .await
            .unwrap();
    }
    let sql = "SELECT id FROM facts ORDER BY id LIMIT 10";
    check_compiled(&ctx, backend, sql, &answer(&stock, sql).await).await;
    let analysis = text(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await;
    assert!(analysis.contains("input_rows=1000,"), "{analysis}");
}

/// The exchange here is fused into the aggregate, and must be there again for a parent that relies on it.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn hashed_rows_are_where_datafusion_puts_them() {
    let rows = rows().await;
    let options = [("datafusion.execution.target_partitions", "3")];
    for backend in built_in_backends() {
        let [stock, ctx] =
            [BackendChoice::Off, *backend].map(|tier| with_sample(session(tier, &options), &rows, 2));
        for sql in [
            "SELECT short, small, rank() OVER (PARTITION BY short, small ORDER BY n)
             FROM (SELECT short, small, count(*) AS n FROM t GROUP BY short, small)",
            "SELECT short, small, rank() OVER (PARTITION BY short, small ORDER BY id) FROM t",
        ] {
            let plan = stock.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
            let plan = CutStages.optimize(plan, ctx.state().config_options()).unwrap();
            assert!(displayable(&*plan).indent(false).to_string().contains("WindowAgg: "));
            let keys = ["short", "small"].map(|name| col(name, &plan.schema()).unwrap());
            let mut router =
                BatchPartitioner::try_new(Partitioning::Hash(keys.to_vec(), 3), Time::new(), 0, 1).unwrap();
            for (partition, batches) in
                collect_partitioned(plan, ctx.task_ctx()).await.unwrap().into_iter().enumerate()
            {
                assert!(!batches.is_empty());
                let stays = |target, _: RecordBatch| {
                    assert_eq!(target, partition);
                    Ok(())
                };
                batches.into_iter().try_for_each(|batch| router.partition(batch, stays)).unwrap();
            }
        }
    }
}
