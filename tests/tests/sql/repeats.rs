//! Aggregates that a query has more than once.

use std::sync::Arc;

use arcweld::{BackendChoice, built_in_backends, counters};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;

use crate::sample::{sample, with_sample};
use crate::support::{answer, check_compiled, every_tier, session, session_in, text};

const TOTALS: &str = "WITH totals AS (SELECT day, sum(id) AS total FROM t WHERE k > 1 GROUP BY day)";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn copies_give_the_stock_answers_whatever_their_parents_need() {
    let batches = sample(2000).await;
    let stock = with_sample(session(BackendChoice::Off, &[]), &batches, 2);
    let options = [
        ("datafusion.optimizer.hash_join_single_partition_threshold_rows", "0"),
        ("datafusion.optimizer.hash_join_single_partition_threshold", "0"),
    ];
    let queries = [
        "SELECT day FROM totals WHERE total = (SELECT max(total) FROM totals)",
        "SELECT a.total, b.total FROM totals a FULL JOIN totals b ON a.day = b.day + 1",
        "SELECT day, median(total) FROM totals GROUP BY day UNION ALL SELECT day, total FROM totals",
    ];
    for (backend, ctx) in every_tier(&options) {
        let ctx = with_sample(ctx, &batches, 2);
        for sql in queries.map(|query| format!("{TOTALS} {query}")) {
            assert_eq!(
                text(&ctx, &format!("EXPLAIN {sql}")).await.matches("ArcweldShared").count(),
                2,
                "{sql}"
            );
            check_compiled(&ctx, backend, &sql, &answer(&stock, &sql).await).await;
            assert_eq!(ctx.runtime_env().memory_pool.reserved(), 0);
        }
    }
}

#[tokio::test]
async fn one_copy_runs_unless_memory_is_limited() {
    let (batches, backend) = (sample(10_000).await, built_in_backends()[0]);
    let sql = format!("{TOTALS} SELECT total FROM totals UNION ALL SELECT total FROM totals");
    let limited = RuntimeEnvBuilder::new().with_memory_limit(1 << 30, 1.0).build_arc().unwrap();
    for (runtime, scans) in [(Arc::default(), 1), (limited, 2)] {
        let ctx = with_sample(session_in(runtime, backend, &[]), &batches, 2);
        answer(&ctx, &sql).await;
        assert_eq!(counters(&ctx).batches(backend), scans * batches.len() as u64);
    }
}

#[tokio::test]
async fn aggregates_that_only_look_alike_are_not_shared() {
    let batches = sample(500).await;
    let ctx = with_sample(session(built_in_backends()[0], &[]), &batches, 2);
    answer(&ctx, "CREATE TABLE u AS SELECT id + 1 AS id, k FROM t").await;
    let of = |measure: &str, rest: &str| format!("SELECT k, {measure} AS m FROM {rest} GROUP BY k");
    for (a, b) in [
        (of("sum(id)", "t WHERE id > 1"), of("sum(id)", "t WHERE id > 2")),
        (of("sum(id)", "t"), of("sum(id)", "u AS t")),
        (of("sum(id)", "t"), of("sum(id) FILTER (WHERE p)", "t")),
        (of("sum(id)", "t WHERE random() < 0.5"), of("sum(id)", "t WHERE random() < 0.5")),
        (of("sum(random())", "t"), of("sum(random())", "t")),
    ] {
        let plan = text(&ctx, &format!("EXPLAIN {a} UNION ALL {b}")).await;
        assert!(!plan.contains("ArcweldShared"), "{plan}");
    }
}
