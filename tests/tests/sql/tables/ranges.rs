//! What compiled code makes of a column's range or dictionary.

use std::sync::Arc;

use arcweld::{BackendChoice, built_in_backends};
use arcweld_bench::Misreported;
use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::MemTable;

use super::{IN_ORDER, SMALL_BLOCKS, check_plan, register_packed, stock};
use crate::support::{answer, check_compiled, every_tier, register, session};

#[tokio::test]
async fn the_code_for_a_packed_table_is_narrow() {
    let ctx = session(built_in_backends()[0], &[]);
    let create = "CREATE TABLE t AS SELECT CAST(value AS DECIMAL(15, 2)) AS m, value % 9 AS k,
                  'kind ' || (value % 30) AS s FROM range(1000)";
    answer(&ctx, create).await;
    check_plan(&ctx, "SELECT sum(m * (1 - m)) FROM t", &["column[i32]"], &["i128", "checked"]).await;
    check_plan(&ctx, "SELECT s, k, count(*) FROM t GROUP BY s, k", &["dictmerger[{u32}"], &["lookup"]).await;
    let rollup = "SELECT s, k, count(*) FROM t GROUP BY ROLLUP (s, k)";
    check_plan(&ctx, rollup, &["dictmerger[{u32}"], &["lookup"]).await;
    check_plan(&ctx, "SELECT sum(k) FROM t WHERE s LIKE 'kind 2%'", &["column[u8]"], &["lookup", "call["])
        .await;
    check_plan(&ctx, "SELECT sum(k) FROM t WHERE length(s) = 7", &["column[u8]"], &["lookup", "call["]).await;
    check_plan(&ctx, "SELECT sum(k) FROM t WHERE s ~ '[13579]$'", &["lookup", "vec[u8]"], &["call["]).await;
}

const QUERIES: &[&str] = &[
    "SELECT sum(m * (1 - r)), max(m + m), min(m * r), avg(m) FROM t",
    "SELECT m - r, id % 2, sum(m * r) FROM t GROUP BY 1, 2",
    "SELECT id, m * r FROM t",
    "SELECT sum(m * (1 - r)), sum(m + m) FROM t WHERE r > 0",
];

/// Small decimals, but for `last` in the last row.
async fn decimals(last: &str) -> Vec<RecordBatch> {
    let sql = format!(
        "SELECT value AS id, CAST(value % 3 AS DECIMAL(3, 2)) AS r,
                CAST(CASE value WHEN 599 THEN '{last}' WHEN 300 THEN NULL ELSE CAST(value % 9 AS TEXT) END AS DECIMAL(30, 0)) AS m
         FROM range(600)"
    );
    answer(&session(BackendChoice::Off, IN_ORDER), &sql).await.batches
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_range_may_break_in_the_last_batch_whatever_statistics_say() {
    let (small, tiers) = (decimals("0").await, every_tier(SMALL_BLOCKS));
    for last in [
        "128",
        "-129",
        "2147483648",
        "-9223372036854775808",
        "9223372036854775808",
        "100000000000000000000000",
    ] {
        let (batches, stock) = (decimals(last).await, stock());
        register(&stock, "t", std::slice::from_ref(&batches));
        for (backend, ctx) in &tiers {
            register_packed(ctx, "small", vec![small.clone()]).await;
            let claimed = ctx.deregister_table("small").unwrap().unwrap();
            let real = MemTable::try_new(batches[0].schema(), vec![batches.clone()]).unwrap();
            ctx.deregister_table("t").unwrap();
            ctx.register_table("t", Arc::new(Misreported { claimed, real })).unwrap();
            for sql in QUERIES {
                check_compiled(ctx, *backend, sql, &answer(&stock, sql).await).await;
            }
            check_plan(ctx, QUERIES[0], &[], &["checked"]).await;
        }
    }
}

#[tokio::test]
async fn wide_decimals_are_checked_only_under_a_filter_that_keeps_many_rows() {
    let (ctx, stock) = (session(built_in_backends()[0], IN_ORDER), stock());
    for ctx in [&ctx, &stock] {
        register(ctx, "t", &[decimals("100000000000000000000000").await]);
    }
    for (filter, present, absent) in [("id > 100", "i32(", "checked"), ("id > 550", "checked", "i32(")] {
        let sql = format!("SELECT sum(m * r) FROM t WHERE {filter}");
        check_plan(&ctx, &sql, &[present], &[absent]).await;
        check_compiled(&ctx, built_in_backends()[0], &sql, &answer(&stock, &sql).await).await;
    }
}

#[tokio::test]
async fn a_sum_has_64_bits_only_if_all_rows_fit_them() {
    for (rows, present, absent) in [(9, "merger[{i64", "merger[{i128"), (10, "merger[{i128", "merger[{i64")] {
        let create = format!(
            "CREATE TABLE t AS SELECT CAST(1000000000000000000 - value AS DECIMAL(20, 0)) AS m FROM range({rows})"
        );
        let (sql, stock) = ("SELECT sum(m) FROM t", stock());
        answer(&stock, &create).await;
        for (backend, ctx) in every_tier(&[]) {
            answer(&ctx, &create).await;
            check_compiled(&ctx, backend, sql, &answer(&stock, sql).await).await;
            check_plan(&ctx, sql, &[present], &[absent]).await;
        }
    }
}
