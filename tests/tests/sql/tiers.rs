//! When code is compiled, by which backend, and how long it is kept.

use std::sync::Arc;

use arcweld::{ArcweldExec, BackendChoice, CutStages, built_in_backends, counters};
use arcweld_bench::Misreported;
use arcweld_ir::limits;
use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::datasource::MemTable;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::collect;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::prelude::SessionContext;

use crate::support::{
    Options, answer, check_compiled, compiled_answer, native_backends, register, session, text, wait_for,
};

const SUM: &str = "SELECT sum(v * v + 1) FROM t";

/// Makes about 80,000 rows of [`SUM`] repay a compile on its first run.
const LOW_THRESHOLD: (&str, &str) = ("arcweld.compile_threshold", "80000");
const NO_REPEAT_PROMOTION: (&str, &str) = ("arcweld.promote_on_run", "0");
const NO_TIMED_PROMOTION: (&str, &str) = ("arcweld.promote_ratio", "inf");

fn numbers(batches: usize) -> Vec<RecordBatch> {
    let column = Arc::new(Int64Array::from_iter_values(0..1024));
    vec![RecordBatch::try_from_iter([("v", column as _)]).unwrap(); batches]
}

fn session_over(batches: usize, backend: BackendChoice, options: Options) -> SessionContext {
    let ctx = session(backend, options);
    register(&ctx, "t", &[numbers(batches)]);
    ctx
}

fn compiles(ctx: &SessionContext) -> u64 {
    let counters = counters(ctx);
    counters.compiles_cranelift + counters.compiles_llvm + counters.compiles_interp
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_queries_share_one_compile_and_literals_are_parameters() {
    let backend = built_in_backends()[0];
    let ctx = session_over(4, backend, &[]);
    let run = |factor: i64| {
        let ctx = ctx.clone();
        tokio::spawn(async move { text(&ctx, &format!("SELECT max(v * {factor}) FROM t")).await })
    };
    let queries: Vec<_> = (2..10).map(run).collect();
    for (factor, query) in (2..).zip(queries) {
        assert!(query.await.unwrap().contains(&format!("| {} ", 1023 * factor)));
    }
    assert_eq!((compiles(&ctx), counters(&ctx).batches(backend)), (1, 32));
    let hits = counters(&ctx).cache_hits;
    compiled_answer(&ctx, backend, "SELECT max(v * 77) AS other_name FROM t").await;
    assert_eq!((compiles(&ctx), counters(&ctx).cache_hits), (1, hits + 1));
    let in_sql =
        text(&ctx, &format!("SELECT compiles_{backend}, cache_entries FROM arcweld_counters()")).await;
    assert_eq!(in_sql.matches("| 1 ").count(), 2, "{in_sql}");
}

#[tokio::test]
async fn the_cache_drops_the_least_recently_used_past_its_bound() {
    let backend = built_in_backends()[0];
    let ctx = session_over(1, backend, &[]);
    compiled_answer(&ctx, backend, SUM).await;
    let limit = 5 * counters(&ctx).cache_bytes;
    answer(&ctx, &format!("SET arcweld.cache_bytes = {limit}")).await;
    let others = [
        "v", "-v", "v * v", "v - 1", "v | 1", "v & 1", "v ^ 1", "v << 1", "v >> 1", "v / 2", "v % 2", "1 - v",
    ];
    for other in others {
        compiled_answer(&ctx, backend, &format!("SELECT max({other}), count(v + v) FROM t WHERE v > 3"))
            .await;
        compiled_answer(&ctx, backend, SUM).await;
        assert!(counters(&ctx).cache_bytes <= limit);
    }
    assert_eq!(compiles(&ctx), 1 + others.len() as u64, "the query in use stays");
    assert!(counters(&ctx).cache_evictions > 0);

    answer(&ctx, "SET arcweld.cache_bytes = 0").await;
    compiled_answer(&ctx, backend, SUM).await;
    assert_eq!((counters(&ctx).cache_entries, counters(&ctx).cache_bytes), (0, 0));
}

#[tokio::test]
async fn code_for_nulls_is_compiled_only_once_a_null_comes() {
    let backend = built_in_backends()[0];
    let nullable = |values: Vec<Option<i64>>| {
        let column = Arc::new(Int64Array::from(values));
        RecordBatch::try_from_iter_with_nullable([("v", column as _, true)]).unwrap()
    };
    let (full, holed) = (nullable(vec![Some(1), Some(2)]), nullable(vec![Some(3), None]));
    let ctx = session(backend, &[("datafusion.execution.target_partitions", "1")]);
    register(&ctx, "full_rows", &[vec![full.clone(); 3]]);
    register(&ctx, "holed_rows", &[vec![full.clone(), holed.clone(), full, holed]]);
    assert!(text(&ctx, "SELECT sum(v) FROM full_rows").await.contains("| 9 "));
    assert_eq!(compiles(&ctx), 1);
    assert!(text(&ctx, "SELECT sum(v) FROM holed_rows").await.contains("| 12 "));
    assert_eq!(compiles(&ctx), 2);
}

#[tokio::test]
async fn a_pipeline_that_cannot_be_compiled_runs_on_stock_operators() {
    let ctx = session_over(2, built_in_backends()[0], &[]);
    let scan = ctx.table("t").await.unwrap().create_physical_plan().await.unwrap();
    let columns = (0..=limits::MAX_TYPE_SIZE as i64).map(|number| (lit(number), format!("c{number}")));
    let too_wide = Arc::new(ProjectionExec::try_new(columns, scan).unwrap());
    let stage = CutStages.optimize(too_wide.clone(), ctx.state().config_options()).unwrap();
    assert!(stage.is::<ArcweldExec>());
    let rows = collect(stage, ctx.task_ctx()).await.unwrap();
    assert!(rows == collect(too_wide, ctx.task_ctx()).await.unwrap());
    assert_eq!((compiles(&ctx), counters(&ctx).batches_stock), (0, 2));
}

/// Tests of `auto`, which needs a native backend.
#[cfg(any(feature = "cranelift", feature = "llvm"))]
mod auto {
    use super::*;

    #[tokio::test]
    async fn little_work_is_not_compiled() {
        let ctx = session_over(10, BackendChoice::Auto, &[]);
        let plan = text(&ctx, &format!("EXPLAIN ANALYZE {SUM}")).await;
        assert!(plan.contains("backend=stock") && plan.contains("too little work"), "{plan}");
        answer(&ctx, "SELECT value + 1 FROM range(1000000000000) WHERE value % 2 = 1 LIMIT 1").await;
        assert_eq!(compiles(&ctx), 0);
    }

    #[tokio::test]
    async fn rows_seen_decide_whatever_the_statistics_say() {
        let table = |batches| MemTable::try_new(numbers(1)[0].schema(), vec![numbers(batches)]).unwrap();
        let mut stock_batches = Vec::new();
        for (claimed, real) in [(5000, 2), (1, 200), (200, 200)] {
            let ctx = session(BackendChoice::Auto, &[LOW_THRESHOLD, NO_TIMED_PROMOTION]);
            ctx.register_table(
                "t",
                Arc::new(Misreported { claimed: Arc::new(table(claimed)), real: table(real) }),
            )
            .unwrap();
            let expected = answer(&session_over(real, BackendChoice::Off, &[]), SUM).await;
            if real == 2 {
                answer(&ctx, SUM).await;
                assert_eq!(compiles(&ctx), 0);
            } else {
                check_compiled(&ctx, native_backends()[0], SUM, &expected).await;
                stock_batches.push(counters(&ctx).batches_stock);
            }
        }
        assert!(stock_batches[0] > 8 * stock_batches[1], "a true estimate saves time: {stock_batches:?}");
    }

    #[tokio::test]
    async fn a_small_query_that_repeats_is_compiled_and_then_starts_on_its_code() {
        let ctx =
            session_over(20, BackendChoice::Auto, &[LOW_THRESHOLD, NO_REPEAT_PROMOTION, NO_TIMED_PROMOTION]);
        answer(&ctx, SUM).await;
        assert_eq!((compiles(&ctx), counters(&ctx).cache_entries), (0, 0));
        for _ in 0..5 {
            answer(&ctx, SUM).await;
        }
        let before = counters(&ctx);
        compiled_answer(&ctx, native_backends()[0], SUM).await;
        assert_eq!(compiles(&ctx), 1);
        assert!(counters(&ctx).batches_stock - before.batches_stock <= 4);
    }
}

#[cfg(all(feature = "cranelift", feature = "llvm"))]
mod promotion {
    use super::*;

    #[tokio::test]
    async fn repeated_code_moves_to_llvm() {
        let ctx = session_over(
            100,
            BackendChoice::Auto,
            &[LOW_THRESHOLD, NO_TIMED_PROMOTION, ("arcweld.promote_on_run", "2")],
        );
        let expected = compiled_answer(&ctx, BackendChoice::Cranelift, SUM).await;
        assert_eq!(counters(&ctx).promotions, 0);
        answer(&ctx, SUM).await;
        wait_for(|| counters(&ctx).compiles_llvm == 1).await;
        check_compiled(&ctx, BackendChoice::Llvm, SUM, &expected).await;
    }

    #[tokio::test]
    async fn code_that_has_run_long_enough_moves_to_llvm() {
        for (ratio, promotions) in [("1000", 0), ("0.000001", 1)] {
            // Too few batches for a guess at the time left, so only the time spent counts.
            let options = [("arcweld.compile_threshold", "0"), ("arcweld.promote_ratio", ratio)];
            let ctx = session_over(3, BackendChoice::Auto, &options);
            compiled_answer(&ctx, BackendChoice::Cranelift, SUM).await;
            wait_for(|| counters(&ctx).promotions == promotions).await;
        }
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn llvm_takes_over_a_long_query() {
        let ctx = session(BackendChoice::Auto, &[LOW_THRESHOLD, ("arcweld.promote_ratio", "0.01")]);
        tokio::select! {
            _ = answer(&ctx, "SELECT sum(value * value) FROM range(1000000000000000)") => panic!("it has no end"),
            () = wait_for(|| counters(&ctx).batches_llvm > 0) => assert!(counters(&ctx).batches_cranelift > 0),
        }
    }
}
