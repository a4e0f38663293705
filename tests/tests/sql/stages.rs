//! Stages among stock operators: partitions, order, modes of aggregation, memory and cancellation.

use std::sync::Arc;

use arcweld::{ArcweldExec, BackendChoice, CutStages, built_in_backends, counters};
use arcweld_bench::{Answer, Likeness, RowOrder};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::MemTable;
use datafusion::execution::memory_pool::{FairSpillPool, GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::{ExecutionPlan, collect, collect_partitioned, replace_children_if_necessary};
use datafusion::prelude::{SessionContext, col};
use futures::{StreamExt, stream};

use crate::sample::{sample, with_sample};
use crate::support::{
    answer, check_compiled, compiled_answer, every_tier, session, session_in, text, wait_for,
};

const MEASURES: &str = "count(*), count(n), sum(n), avg(n), min(n), max(day), min(s), max(u), sum(m), avg(m), \
                        min(p), avg(x), sum(id) FILTER (WHERE p), max(m) FILTER (WHERE n > 99)";

const QUERIES: &[&str] = &[
    "SELECT {} FROM t",
    "SELECT {} FROM t WHERE id * 2 < 0",
    "SELECT k, {} FROM t WHERE id % 4 > 0 GROUP BY k",
    "SELECT s, x, n, {} FROM t GROUP BY s, x, n",
    "SELECT d, u, p, count(*) FROM t GROUP BY d, u, p HAVING sum(n) > 0",
    "SELECT DISTINCT day, m FROM t",
    "SELECT count(DISTINCT n) FROM t",
    "SELECT c, count(*) FROM (SELECT day, sum(k) AS c FROM t GROUP BY day) GROUP BY c",
    "SELECT id, s, d, u, p, n + 1, x * 2, list[1] FROM t WHERE n > 0 OR s = 'ab'",
    "SELECT s, u, id + k FROM t",
    "SELECT id, n * 2 FROM t WHERE k = 3 ORDER BY id LIMIT 9",
    "SELECT count(*) FROM (SELECT id / (id - 100000) FROM t WHERE k > 1 LIMIT 700)",
    "SELECT sum(id) FROM t WHERE n > (SELECT avg(n) FROM t)",
    "SELECT a.day, a.c, b.c FROM (SELECT day, count(*) AS c FROM t GROUP BY day) a
     JOIN (SELECT day, median(id) AS c FROM t GROUP BY day) b ON a.day = b.day",
    "SELECT day, sum(c) FROM (SELECT day, count(*) AS c FROM t GROUP BY day
     UNION ALL SELECT day, count(DISTINCT n) + count(k) FROM t GROUP BY day) GROUP BY day",
    "SELECT k, sum(sum(id)) OVER (PARTITION BY k) FROM t GROUP BY k",
    "WITH RECURSIVE r AS (SELECT sum(k) AS v FROM t UNION ALL SELECT v / 9 FROM r WHERE v > 0) SELECT * FROM r",
];

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn answers_match_stock_for_any_partitioning() {
    let batches = sample(2000).await;
    let stock = with_sample(session(BackendChoice::Off, &[]), &batches, 1);
    let mut expected = Vec::new();
    for query in QUERIES {
        let sql = query.replace("{}", MEASURES);
        expected.push((answer(&stock, &sql).await, sql));
    }
    let options = [
        ("datafusion.execution.batch_size", "200"),
        ("datafusion.optimizer.hash_join_single_partition_threshold_rows", "0"),
        ("datafusion.optimizer.hash_join_single_partition_threshold", "0"),
        ("datafusion.optimizer.repartition_file_scans", "false"),
    ];
    for (backend, ctx) in every_tier(&options) {
        for (stored, target) in [(1, 1), (1, 3), (4, 2)] {
            ctx.deregister_table("t").unwrap();
            let ctx = with_sample(ctx.clone(), &batches, stored);
            answer(&ctx, &format!("SET datafusion.execution.target_partitions = {target}")).await;
            for (answer, sql) in &expected {
                check_compiled(&ctx, backend, sql, answer).await;
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_stock_parent_finds_each_row_where_stock_hashes_it() {
    let batches = sample(2000).await;
    let options =
        [("datafusion.execution.batch_size", "200"), ("datafusion.execution.target_partitions", "3")];
    for keys in ["k", "s", "d, n", "x, u, day"] {
        // DataFusion runs this window, on the partitions that the aggregate has promised.
        let sql = format!(
            "SELECT *, median(c) OVER (PARTITION BY {keys}) FROM (SELECT {keys}, count(*) AS c FROM t GROUP BY {keys})"
        );
        let partitions = async |ctx: &SessionContext| {
            let plan = ctx.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
            let (schema, parts) = (plan.schema(), collect_partitioned(plan, ctx.task_ctx()).await.unwrap());
            parts.into_iter().map(|batches| Answer { schema: schema.clone(), batches }).collect::<Vec<_>>()
        };
        let expected = partitions(&with_sample(session(BackendChoice::Off, &options), &batches, 4)).await;
        for (backend, ctx) in every_tier(&options) {
            let found = partitions(&with_sample(ctx.clone(), &batches, 4)).await;
            assert!(counters(&ctx).batches(backend) > 0 && found.len() == 3, "{backend}: {sql}");
            for (expected, found) in expected.iter().zip(&found) {
                expected.compare(found, RowOrder::Any, Likeness::Strict).unwrap();
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn large_states_combine_in_parallel() {
    let sql = "SELECT count(*), sum(k * c), sum(s) FROM
               (SELECT value * 7919 % 50021 AS k, count(*) AS c, sum(value) AS s FROM range(120000) GROUP BY k)";
    let expected = answer(&session(BackendChoice::Off, &[]), sql).await;
    for (backend, ctx) in every_tier(&[("datafusion.execution.target_partitions", "3")]) {
        check_compiled(&ctx, backend, sql, &expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_order_of_a_sorted_table_is_kept_without_a_sort() {
    let batches = sample(2000).await;
    let sql = "SELECT id, n + 1 FROM t WHERE k <> 2 ORDER BY id";
    let expected = answer(&with_sample(session(BackendChoice::Off, &[]), &batches, 1), sql).await;
    let options = [
        ("datafusion.execution.batch_size", "100"),
        ("datafusion.optimizer.repartition_file_scans", "false"),
    ];
    for (backend, ctx) in every_tier(&options) {
        let table = MemTable::try_new(batches[0].schema(), vec![batches.clone()]).unwrap();
        ctx.register_table("t", Arc::new(table.with_sort_order(vec![vec![col("id").sort(true, false)]])))
            .unwrap();
        assert!(!text(&ctx, &format!("EXPLAIN {sql}")).await.contains("SortExec"));
        check_compiled(&ctx, backend, sql, &expected).await;
    }
}

/// Compiles only the aggregate in `mode`, and leaves its other half to DataFusion.
fn compile_only(
    plan: Arc<dyn ExecutionPlan>,
    mode: AggregateMode,
    rule: impl Fn(Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan>,
) -> Arc<dyn ExecutionPlan> {
    let compile = |node: Arc<dyn ExecutionPlan>| {
        if node.downcast_ref::<AggregateExec>().is_none_or(|aggregate| *aggregate.mode() != mode) {
            return Ok(Transformed::no(node));
        }
        let input = node.children()[0].clone();
        let apart: Arc<dyn ExecutionPlan> = Arc::new(CooperativeExec::new(input.clone()));
        let stage = rule(replace_children_if_necessary(node, vec![apart])?);
        assert!(stage.is::<ArcweldExec>());
        replace_children_if_necessary(stage, vec![input]).map(Transformed::yes)
    };
    plan.transform_up(compile).data().unwrap()
}

/// Checks each half of two aggregates beside DataFusion's other half. The first has groups, and the second none.
pub async fn check_lone_halves(stock: &SessionContext, queries: [String; 2]) {
    for (backend, ctx) in every_tier(&[]) {
        let state = ctx.state();
        for (sql, last_mode) in queries.iter().zip([AggregateMode::FinalPartitioned, AggregateMode::Final]) {
            let expected = answer(stock, sql).await;
            for mode in [AggregateMode::Partial, last_mode] {
                let plan = stock.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
                let plan = compile_only(plan, mode, |node| {
                    CutStages.optimize(node, state.config_options()).unwrap()
                });
                let before = counters(&ctx).batches(backend);
                let actual =
                    Answer { schema: plan.schema(), batches: collect(plan, ctx.task_ctx()).await.unwrap() };
                expected.compare(&actual, RowOrder::Any, Likeness::Strict).unwrap();
                assert!(counters(&ctx).batches(backend) > before, "{mode:?} on {backend}");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn lone_partial_and_final_aggregates_work_with_stock_ones() {
    let stock = with_sample(session(BackendChoice::Off, &[]), &sample(2000).await, 2);
    let measures = MEASURES.replace("avg(m)", "avg(CAST(m AS DECIMAL(12, 2)))");
    let queries = [format!("SELECT s, {measures} FROM t GROUP BY s"), format!("SELECT {measures} FROM t")];
    check_lone_halves(&stock, queries).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn groups_that_outgrow_the_memory_limit_spill() {
    const LIMIT_BYTES: usize = 2 << 20;
    let sql = "SELECT count(*), sum(c), sum(s) FROM
               (SELECT value * 7919 % 100003 AS k, count(*) AS c, sum(value) AS s FROM range(150000) GROUP BY k)";
    let expected = answer(&session(BackendChoice::Off, &[]), sql).await;
    let backend = built_in_backends()[0];
    let pools: [(Arc<dyn MemoryPool>, _); 2] = [
        (Arc::new(FairSpillPool::new(LIMIT_BYTES)), "2"),
        (Arc::new(GreedyMemoryPool::new(LIMIT_BYTES)), "1"),
    ];
    for (pool, partitions) in pools {
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone()).build_arc().unwrap();
        let options = [
            ("datafusion.execution.batch_size", "1024"),
            ("datafusion.execution.target_partitions", partitions),
        ];
        check_compiled(&session_in(runtime, backend, &options), backend, sql, &expected).await;
        assert_eq!(pool.reserved(), 0);
    }
}

/// A plan owns the partitions that were never executed, as with DataFusion's exchanges.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn state_is_counted_and_freed_with_the_last_partition() {
    let endless = "SELECT value % 1000 AS k, count(*) FROM range(1000000000000000) GROUP BY k";
    for executed in [2, 1] {
        let ctx = session(built_in_backends()[0], &[("datafusion.execution.batch_size", "512")]);
        let plan = ctx.sql(endless).await.unwrap().create_physical_plan().await.unwrap();
        assert_eq!(plan.properties().partitioning.partition_count(), 2);
        let pool = ctx.runtime_env().memory_pool.clone();
        let streams = (0..executed).map(|partition| plan.execute(partition, ctx.task_ctx()).unwrap());
        let mut streams = stream::select_all(streams);
        let is_running = || pool.reserved() > 8000 && counters(&ctx).batches(BackendChoice::Auto) > 0;
        tokio::select! {
            _ = streams.next() => panic!("the query has no end"),
            () = wait_for(is_running) => {}
        }
        drop(streams);
        let _kept = (executed == 2).then_some(plan);
        wait_for(|| pool.reserved() == 0).await;
    }
}

#[tokio::test]
async fn rows_come_out_before_a_later_error() {
    let options =
        [("datafusion.execution.batch_size", "100"), ("datafusion.execution.target_partitions", "1")];
    let backend = built_in_backends()[0];
    let ctx = session(backend, &options);
    let sql = "SELECT 1000 / (value - 500) FROM range(1000) WHERE value % 50 = 0";
    assert_eq!(compiled_answer(&ctx, backend, &format!("{sql} LIMIT 3")).await.batches[0].num_rows(), 3);
    let results: Vec<_> = ctx.sql(sql).await.unwrap().execute_stream().await.unwrap().collect().await;
    assert!(matches!(&results[..], [Ok(rows), Err(_)] if rows.num_rows() == 10), "{results:?}");
}
