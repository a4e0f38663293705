//! Every kind of join and of key, and what the operators above a join rely on.

use std::sync::Arc;

use arcweld::{BackendChoice, built_in_backends, counters};
use datafusion::common::JoinType;
use datafusion::datasource::MemTable;
use datafusion::physical_plan::collect;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::prelude::col;

use super::{AS_WRITTEN, PARTITIONED, Tables, check_joins, fused_plan};
use crate::support::{answer, check_compiled, every_tier, native_backends, register, session, text};

/// A join of each type, where `few` is `a` and `t` is `b`.
fn of_each_type(on: &str) -> Vec<String> {
    let with_both = ["INNER", "LEFT", "RIGHT", "FULL"]
        .map(|kind| format!("SELECT a.id, a.s, a.m, b.id, b.u FROM few a {kind} JOIN t b ON {on}"));
    let with_one = [("few a", "t b"), ("t b", "few a")].into_iter().flat_map(|(outer, inner)| {
        ["EXISTS", "NOT EXISTS", "k = 1 OR EXISTS"]
            .map(|test| format!("SELECT id, s FROM {outer} WHERE {test} (SELECT 1 FROM {inner} WHERE {on})"))
    });
    with_both.into_iter().chain(with_one).collect()
}

fn assert_has_each_type(plans: &str) {
    use JoinType::*;
    for kind in [Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark] {
        assert!(plans.contains(&format!("join_type={kind},")), "no {kind} join in {plans}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_type_with_unique_keys() {
    let queries = ["a.id = b.id * 2", "a.id = b.id * 2 AND a.n < b.n"].into_iter().flat_map(of_each_type);
    assert_has_each_type(&check_joins(&[], queries).await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_type_with_repeated_and_null_keys() {
    let queries = ["a.n = b.n + 2", "a.n = b.n AND a.x < b.x"].into_iter().flat_map(of_each_type);
    let plans = check_joins(PARTITIONED, queries).await;
    assert_has_each_type(&plans);
    assert!(!plans.contains("RepartitionExec: partitioning=Hash"), "{plans}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_type_as_a_nested_loop() {
    let plans = check_joins(&[], of_each_type("a.id * a.n > b.id + 900")).await;
    assert!(plans.contains("[NestedLoopJoin: ") && !plans.contains("HashJoin"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_type_as_a_sort_merge() {
    let ordered = ["INNER", "LEFT"]
        .map(|kind| format!("SELECT a.n FROM few a {kind} JOIN t b ON a.n = b.n AND a.x < b.x ORDER BY a.n"));
    let queries = of_each_type("a.n = b.n AND a.x < b.x").into_iter().chain(ordered);
    let plans = check_joins(&[("datafusion.optimizer.prefer_hash_join", "false")], queries).await;
    assert!(plans.contains("[SortMergeJoin: "));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_kind_of_key() {
    let conditions = [
        "a.k = b.k AND a.n = b.n",
        "a.day = b.day AND a.m = b.m",
        "a.m = b.m",
        "a.id * 1000000000000000 = b.id * 1000000000000000 AND -a.id * 999999999999 = -b.id * 999999999999",
        "a.s = b.s AND a.k = b.k",
        "a.u = b.u",
        "a.d = b.d",
        "a.x = -b.x",
        "CAST(a.x AS REAL) = CAST(-b.x AS REAL) AND a.p = b.p",
        "a.x / 0 = b.x / 0",
        "a.n IS NOT DISTINCT FROM b.n",
        "(a.id % 5) IS NOT DISTINCT FROM b.n",
        "(a.s IS NOT DISTINCT FROM b.s) AND (a.x IS NOT DISTINCT FROM b.x)",
    ];
    let join = |on| format!("SELECT a.id, a.d, a.x, a.p, b.id, b.s FROM few a RIGHT JOIN t b ON {on}");
    check_joins(&[AS_WRITTEN], conditions.map(join)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn not_in_is_aware_of_nulls() {
    let lists = ["n FROM few", "n FROM few WHERE n > 0", "n FROM few WHERE id + k < 0"];
    let queries = lists.map(|list| format!("SELECT id FROM t WHERE n NOT IN (SELECT {list})"));
    assert_eq!(check_joins(&[], queries).await.matches(", null_aware]").count(), lists.len());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn joins_among_other_operators() {
    let queries = [
        "SELECT a.k, count(*), sum(a.m * c.n), min(b.s) FROM few a JOIN t c ON a.n = c.n JOIN few b ON b.k = c.k
         WHERE c.id % 3 = 0 AND a.id + b.id > c.id GROUP BY a.k",
        "SELECT b.day, count(a.id) FROM few a RIGHT JOIN t b ON a.day = b.day GROUP BY b.day",
        "SELECT a.n, count(b.id) FROM few a LEFT JOIN t b ON a.n = b.id GROUP BY a.n",
        "SELECT a.n, median(b.id) FROM few a JOIN t b ON a.n = b.n GROUP BY a.n",
        "SELECT b.id, a.id, sum(b.k) OVER (PARTITION BY b.n) FROM few a JOIN t b ON a.n = b.n",
        "SELECT count(*), max(b.id) FROM few a JOIN t b ON a.k = b.k WHERE a.id + a.k < 0",
        "SELECT a.id, b.id FROM (SELECT * FROM few WHERE id + k < 0) a FULL JOIN t b ON a.k = b.k",
        "SELECT count(*) FROM (SELECT a.id FROM few a JOIN t b ON a.k = b.k LIMIT 777)",
        "SELECT count(*) FROM (SELECT a.id FROM few a FULL JOIN t b ON a.k = b.k LIMIT 777)",
        "SELECT sum(a.id * b.id * c.k), min(a.s || b.u) FROM few a, few b, few c",
        "SELECT a.s, b.id FROM few a, t b",
        "SELECT a.id FROM few a JOIN t b ON a.n = b.n UNION ALL SELECT b.id FROM few a JOIN t b ON a.k = b.k",
        "SELECT a.id, unnest(b.list) FROM (SELECT id, n FROM few) a JOIN t b ON a.n = b.n",
        "SELECT sum(b.id / (a.id - b.id - 1)) FROM few a JOIN t b ON a.id = b.id AND a.id / (b.id - a.id + 1) > 9",
        "SELECT count(*) FROM few a JOIN t b ON a.k = b.k WHERE a.s || b.u LIKE '%bu3' AND md5(a.u || b.u) > '4'",
        "WITH RECURSIVE r AS (SELECT id FROM few UNION ALL SELECT t.id * 3 FROM r JOIN t ON r.id = t.id)
         SELECT * FROM r",
    ];
    check_joins(PARTITIONED, queries).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_order_of_the_probe_side_is_kept_without_a_sort() {
    let tables = Tables::new().await;
    let stock = tables.add_to(session(BackendChoice::Off, &[]));
    for (backend, ctx) in every_tier(&[AS_WRITTEN, ("datafusion.optimizer.repartition_file_scans", "false")])
    {
        for (name, batches) in [("t", &tables.all), ("few", &tables.few)] {
            let table = MemTable::try_new(batches[0].schema(), vec![batches.clone()]).unwrap();
            let by_id = vec![vec![col("id").sort(true, false)]];
            ctx.register_table(name, Arc::new(table.with_sort_order(by_id))).unwrap();
        }
        for kind in ["INNER", "RIGHT"] {
            let sql = format!("SELECT b.id, b.s FROM few a {kind} JOIN t b ON a.n = b.n ORDER BY b.id");
            let plan = fused_plan(&ctx, &sql).await;
            assert!(!plan.contains("SortExec") && !plan.contains("[Sort:"), "{plan}");
            check_compiled(&ctx, backend, &sql, &answer(&stock, &sql).await).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_plan_that_is_reset_runs_again() {
    let ctx = Tables::new().await.add_to(session(built_in_backends()[0], &[]));
    let frame = ctx.sql("SELECT a.id FROM few a LEFT JOIN t b ON a.id = b.id * 2").await.unwrap();
    let mut plan = frame.create_physical_plan().await.unwrap();
    for _ in 0..2 {
        let batches = collect(plan.clone(), ctx.task_ctx()).await.unwrap();
        assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 23);
        plan = reset_plan_states(plan).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn explain_analyze_gives_the_rows_of_each_join() {
    let sql =
        "EXPLAIN ANALYZE SELECT sum(a.v + c.value) FROM (SELECT value % 2 AS k, value AS v FROM range(6)) a
               JOIN range(40000) c ON a.k = c.value % 4 WHERE (c.value + a.v) % 4 = 0";
    for (_, ctx) in every_tier(&[]) {
        let plan = text(&ctx, sql).await;
        assert!(plan.contains("HashJoin: 30000, Aggregate: 1]"), "{plan}");
    }
}

#[tokio::test]
async fn auto_never_calls_the_host_for_each_match() {
    let ctx = Tables::new()
        .await
        .add_to(session(BackendChoice::Auto, &[AS_WRITTEN, ("arcweld.compile_threshold", "64")]));
    for (key, is_compiled) in [("id", true), ("k", false)] {
        let sql = format!("EXPLAIN ANALYZE SELECT md5(a.u || b.u) FROM few a JOIN t b ON a.{key} = b.{key}");
        let plan = text(&ctx, &sql).await;
        assert_eq!(plan.contains("backend=stock"), !is_compiled && !native_backends().is_empty(), "{plan}");
    }
}

#[tokio::test]
async fn a_call_on_the_probe_row_is_made_ahead_of_its_matches() {
    let (tables, options) = (Tables::new().await, [AS_WRITTEN, ("arcweld.compile_threshold", "64")]);
    let sql = "SELECT sum(CASE WHEN b.s LIKE 'abab%' THEN a.id END) FROM few a JOIN t b ON a.k = b.k";
    let expected = answer(&tables.add_to(session(BackendChoice::Off, &[])), sql).await;
    if let Some(backend) = native_backends().first() {
        let ctx = tables.add_to(session(BackendChoice::Auto, &options));
        check_compiled(&ctx, *backend, sql, &expected).await;
        let plan = text(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await;
        assert!(!plan.contains("once for each match"), "{plan}");
    }
}

#[tokio::test]
async fn small_joins_are_not_compiled_under_auto() {
    let ctx = Tables::new().await.add_to(session(BackendChoice::Auto, &[]));
    for sql in of_each_type("a.n = b.n") {
        answer(&ctx, &sql).await;
    }
    assert_eq!(counters(&ctx).batches(BackendChoice::Auto), 0);
}

/// A key test runs before or after the scan's filter by what each keeps, which here changes along the table.
#[tokio::test]
async fn key_tests_change_places_with_filters_as_the_rows_change() {
    let options = [("datafusion.execution.target_partitions", "1")];
    let probed = "SELECT value AS v, CAST(value % 100 AS INT) AS w, CASE WHEN value % 13 > 0 THEN
                  CASE value / 40000 WHEN 0 THEN value WHEN 1 THEN value * 7919 % 90001 ELSE value % 9 * 50 END END AS k
                  FROM range(120500)";
    let batches = [answer(&session(BackendChoice::Off, &options), probed).await.batches];
    let sql =
        "SELECT count(*), sum(v), sum(id) FROM (SELECT value AS id FROM range(90000) WHERE value % 50 = 0)
               JOIN t ON id = k WHERE w < CASE WHEN v < 60000 THEN 70 ELSE 1 END";
    let stock = session(BackendChoice::Off, &options);
    register(&stock, "t", &batches);
    for backend in native_backends() {
        for cpu in ["host", "baseline"] {
            let ctx = session(backend, &[options[0], ("arcweld.cpu_features", cpu)]);
            register(&ctx, "t", &batches);
            check_compiled(&ctx, backend, sql, &answer(&stock, sql).await).await;
        }
    }
}
