//! Functions, `DISTINCT`, grouping sets, limits and sorted input.

use std::sync::Arc;

use arcweld::{BackendChoice, built_in_backends};
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::datasource::MemTable;
use datafusion::prelude::col;

use super::{check_all_fused, skewed};
use crate::sample::with_sample;
use crate::stages::check_lone_halves;
use crate::support::{answer, check_compiled, compiled_answer, every_tier, session, text};

const ROWS: usize = 1200;

const FUNCTIONS: [&str; 3] = [
    "var_samp(x), var_pop(n), stddev(y) FILTER (WHERE p), stddev_pop(x)",
    "covar_samp(x, y), covar_pop(n, y) FILTER (WHERE p), corr(x, y)",
    "bool_and(p), bool_or(NOT p), bit_and(n), bit_or(n), bit_xor(id) FILTER (WHERE p), count(n, s)",
];

/// Checks each query on each tier, with several counts of stored and of planned partitions.
async fn check(queries: &[String]) {
    let batches = skewed(ROWS).await;
    let stock = with_sample(session(BackendChoice::Off, &[]), &batches, 1);
    let mut expected = Vec::new();
    for sql in queries {
        expected.push(answer(&stock, sql).await);
    }
    for (backend, ctx) in every_tier(&[]) {
        for (stored, target, batch_size) in [(1, 1, 8192), (4, 3, 64)] {
            ctx.deregister_table("t").unwrap();
            let ctx = with_sample(ctx.clone(), &batches, stored);
            answer(&ctx, &format!("SET datafusion.execution.target_partitions = {target}")).await;
            answer(&ctx, &format!("SET datafusion.execution.batch_size = {batch_size}")).await;
            for (sql, expected) in queries.iter().zip(&expected) {
                check_compiled(&ctx, backend, sql, expected).await;
                if backend == built_in_backends()[0] {
                    check_all_fused(&ctx, sql).await;
                }
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn statistics_booleans_and_bits() {
    let forms = ["SELECT {} FROM t", "SELECT {} FROM t WHERE id * 2 < 0", "SELECT g, {} FROM t GROUP BY g"];
    let mut queries: Vec<_> =
        forms.iter().flat_map(|form| FUNCTIONS.map(|calls| form.replace("{}", calls))).collect();
    queries.push(
        "SELECT id, var_samp(x), var_pop(x), covar_pop(x, y), corr(x, y) FROM t GROUP BY id".to_owned(),
    );
    check(&queries).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn distinct_aggregates() {
    let several =
        "count(DISTINCT n), sum(DISTINCT n), count(DISTINCT s), avg(DISTINCT m), count(*), avg(x), min(s)";
    check(&[
        format!("SELECT {several} FROM t"),
        format!("SELECT {several} FROM t WHERE id * 2 < 0"),
        format!("SELECT g, p, {several} FROM t GROUP BY g, p"),
        "SELECT g + 1, count(DISTINCT n) FILTER (WHERE p), bit_or(DISTINCT n) FROM t GROUP BY g + 1"
            .to_owned(),
        "SELECT count(DISTINCT n) FILTER (WHERE p) FROM t".to_owned(),
        "SELECT count(DISTINCT zero), count(zero), count(DISTINCT z) FROM t".to_owned(),
        "SELECT g FROM t GROUP BY g HAVING count(DISTINCT n) > 9 AND count(x) > 0 AND g > 2".to_owned(),
        "SELECT DISTINCT s, zero, p FROM t".to_owned(),
    ])
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn grouping_sets() {
    let queries = [
        "SELECT g, s, grouping(g, s), count(*), sum(m), stddev(y) FROM t GROUP BY ROLLUP (g, s)",
        "SELECT g, p, zero, max(s), avg(n) FILTER (WHERE p) FROM t GROUP BY CUBE (g, p, zero)",
        "SELECT run, g, count(n) FROM t GROUP BY GROUPING SETS ((run, g), (run), (run), (), ())",
        "SELECT run, g, min(x) FROM t GROUP BY run, ROLLUP (g)",
        "SELECT g, count(*), sum(n) FROM t WHERE id * 2 < 0 GROUP BY ROLLUP (g)",
        "SELECT s FROM t GROUP BY ROLLUP (s)",
        // A join's table has these strings as codes: some with NULL among them, and more than a byte can number.
        "SELECT u.s, name, count(*) FROM (SELECT id, s, 'name ' || id AS name FROM t WHERE id < 400) u
         JOIN t ON u.id = t.id % 500 GROUP BY CUBE (u.s, name)",
    ];
    check(&queries.map(str::to_owned)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn limits_and_unread_keys() {
    let queries = [
        "SELECT count(*), count(DISTINCT run) FROM (SELECT DISTINCT run FROM t LIMIT 7)",
        "SELECT DISTINCT g FROM t LIMIT 500",
        "SELECT run, max(id) AS last FROM t GROUP BY run ORDER BY last DESC LIMIT 4",
        "SELECT DISTINCT n FROM t ORDER BY n LIMIT 5",
        "SELECT c, count(*) FROM (SELECT count(x) AS c FROM t GROUP BY s, m, p, zero, CAST(n AS DATE)) GROUP BY c",
        "SELECT g, run, sum(n) FROM t WHERE g = 0 GROUP BY g, run",
    ];
    check(&queries.map(str::to_owned)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_limit_on_distinct_rows_stops_reading() {
    let endless = "SELECT DISTINCT value / 1000 FROM range(1000000000000000) LIMIT 30";
    for (backend, ctx) in every_tier(&[]) {
        let rows = compiled_answer(&ctx, backend, endless).await.batches;
        assert_eq!(rows.iter().map(|batch| batch.num_rows()).sum::<usize>(), 30);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sorted_input_gives_sorted_groups_without_a_sort() {
    let batches = skewed(ROWS).await;
    let stock = with_sample(session(BackendChoice::Off, &[]), &batches, 1);
    let queries = [
        "SELECT run, count(n), var_pop(y) FROM t GROUP BY run ORDER BY run",
        "SELECT run, sum(c * c) FROM (SELECT run, count(*) AS c FROM t GROUP BY s, run) GROUP BY run ORDER BY run",
    ];
    for partitions in ["1", "3"] {
        let options = [
            ("datafusion.execution.target_partitions", partitions),
            ("datafusion.execution.batch_size", "100"),
            ("datafusion.optimizer.prefer_existing_sort", "true"),
        ];
        for (backend, ctx) in every_tier(&options) {
            let table = MemTable::try_new(batches[0].schema(), vec![batches.clone()]).unwrap();
            ctx.register_table(
                "t",
                Arc::new(table.with_sort_order(vec![vec![col("run").sort(true, false)]])),
            )
            .unwrap();
            for sql in queries {
                let plan = text(&ctx, &format!("EXPLAIN {sql}")).await;
                assert!(
                    !plan.contains("SortExec") && !plan.contains("[Sort:") && plan.contains("[Aggregate:"),
                    "{plan}"
                );
                check_compiled(&ctx, backend, sql, &answer(&stock, sql).await).await;
            }
        }
    }
}

/// Checks that each row has these floats, on each backend.
async fn check_floats(sql: &str, expected: &[f64]) {
    for (backend, ctx) in every_tier(&[]).into_iter().filter(|(backend, _)| *backend != BackendChoice::Auto) {
        for batch in compiled_answer(&ctx, backend, sql).await.batches {
            assert_eq!(batch.num_columns(), expected.len());
            for (column, expected) in batch.columns().iter().zip(expected) {
                for actual in column.as_primitive::<Float64Type>().values() {
                    let is_close = actual == expected || (actual / expected - 1.0).abs() <= 1e-9;
                    assert!(is_close, "{backend}: {actual} in place of {expected}");
                }
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_large_mean_does_not_swamp_a_small_spread() {
    // Each group has a mean of its own size, and the values 0, 1/4, .. 9/4 around it equally often.
    let sql = "SELECT var_pop(x), covar_pop(x, 5e9 - x), var_pop(k * 1e9 + 0.1)
               FROM (SELECT value % 3 AS k, power(1e5, value % 3) + 0.1 + value % 10 / 4e0 AS x FROM range(30000))
               GROUP BY k";
    check_floats(sql, &[0.515625, -0.515625, 0.0]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn huge_values_have_a_finite_variance_if_they_are_close() {
    let (most, step) = (f64::MAX, 2f64.powi(500));
    let calls = format!(
        "var_pop({most:e} + 0e0 * v), var_pop(1e200 + 0e0 * v), var_pop((1e6 + v) * {step:e}), var_pop(v * 1e160),
         covar_pop((1e6 + v) * 1e300, v * 1e-300), covar_pop({most:e} + 0e0 * v, v),
         -- The squares of these lie on both sides of the size at which they are scaled.
         var_pop((1019 + v) * {step:e} / {:e})",
        2f64.powi(60)
    );
    let expected = [0.0, 0.0, 8.25 * step * step, f64::INFINITY, 8.25, 0.0, 8.25 * 2f64.powi(880)];
    for grouping in ["", "GROUP BY k"] {
        let rows = "(SELECT value % 3 AS k, value % 10 AS v FROM range(3000))";
        check_floats(&format!("SELECT {calls} FROM {rows} {grouping}"), &expected).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn partial_and_final_halves_work_with_stock_ones() {
    let stock = with_sample(session(BackendChoice::Off, &[]), &skewed(ROWS).await, 2);
    let functions = FUNCTIONS.join(", ");
    let queries =
        [format!("SELECT g, {functions} FROM t GROUP BY ROLLUP (g)"), format!("SELECT {functions} FROM t")];
    check_lone_halves(&stock, queries).await;
}
