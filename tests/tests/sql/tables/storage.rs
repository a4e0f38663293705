//! How each type is stored, and that queries cannot tell.

use arcweld::{BackendChoice, PackedTable, built_in_backends, counters};
use datafusion::common::ScalarValue;
use datafusion::common::stats::Precision;
use datafusion::datasource::MemTable;

use super::{IN_ORDER, SMALL_BLOCKS, check_plan, check_same, register_packed, stock};
use crate::sample::{sample, with_sample};
use crate::support::{answer, check_compiled, every_tier, session};

/// A type, a value of it from the number `v` of -3 to 3, and how that is stored, if not as it is.
const COLUMNS: &[(&str, &str, &str)] = &[
    ("Int8", "v", ""),
    ("Int16", "CASE v WHEN -3 THEN -128 ELSE 127 END", "Int8"),
    ("Int16", "CASE v WHEN -3 THEN 0 ELSE 255 END", "UInt8"),
    ("Int32", "CASE v WHEN -3 THEN -129 ELSE v END", "Int16"),
    ("Int32", "CASE v WHEN -3 THEN 65535 ELSE 1 END", "UInt16"),
    ("Int64", "CASE v WHEN -3 THEN -1 ELSE 32768 END", "Int32"),
    ("Int64", "CASE v WHEN -3 THEN 4294967295 ELSE v + 2 END", "UInt32"),
    ("Int64", "CASE v WHEN -3 THEN -9223372036854775808 WHEN 3 THEN 9223372036854775807 ELSE v END", ""),
    ("Int64", "9223372036854775800 + v", ""),
    ("Int64", "NULL", "Int8"),
    ("UInt32", "v + 3", "UInt8"),
    ("UInt64", "CASE v WHEN 3 THEN 18446744073709551615 ELSE 1 END", ""),
    ("Decimal32(9, 2)", "v", "Int16"),
    ("Decimal64(18, 1)", "v", "Int8"),
    ("Decimal128(38, 0)", "v * 3074457345618258602", "Int64"),
    ("Decimal128(38, 20)", "v", ""),
    ("Decimal256(50, 2)", "v", ""),
    ("Date32", "CAST(v * 9000 AS INT)", "Int16"),
    ("Date64", "v * 86400000", "Int32"),
    ("Time64(Microsecond)", "v + 3", "Int8"),
    ("Timestamp(Second, Some(\"+02:00\"))", "v * 100000", "Int32"),
    ("Duration(Millisecond)", "v", "Int8"),
    ("Interval(MonthDayNano)", "v || ' days'", ""),
    ("Float64", "CASE v WHEN 3 THEN CAST('NaN' AS DOUBLE) ELSE v + 0.5e0 END", ""),
    ("Boolean", "v > 0", ""),
    ("Utf8", "repeat('é', v + 3)", "UInt8 codes"),
    ("LargeUtf8", "repeat('ab', v + 3)", "UInt8 codes"),
    ("Utf8View", "repeat('long ', v + 3)", "UInt8 codes"),
    ("Utf8View", "'key ' || (id % 331)", "UInt16 codes"),
    ("Utf8View", "'a long string of its own ' || id", "Utf8"),
    ("BinaryView", "CASE WHEN id < 400 THEN 'one' ELSE 'a long string of its own ' || id END", "Binary"),
    ("Utf8View", "CASE WHEN id < 400 THEN 'a long string of its own ' || id ELSE 'x' || id END", ""),
    ("Utf8View", "CASE WHEN id < 400 THEN 'one' ELSE 'no. ' || id END", ""),
    ("Utf8", "NULL", "UInt8 codes"),
    ("Binary", "repeat('x', v + 3)", "UInt8 codes"),
    ("BinaryView", "repeat('wxyz', v + 3)", "UInt8 codes"),
    ("Dictionary(Int8, Utf8)", "'d' || (id / 100)", ""),
];

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_type_reads_back_from_its_narrowest_form() {
    let (stock, tiers) = (stock(), every_tier(IN_ORDER));
    for (turn, (data_type, value, stored)) in COLUMNS.iter().enumerate() {
        let value = format!("arrow_cast({value}, '{data_type}')");
        let create = format!(
            "CREATE OR REPLACE TABLE t AS SELECT id, {value} AS c, CASE WHEN id % 5 > 0 THEN {value} END AS n
             FROM (SELECT value AS id, value % 7 - 3 AS v FROM range(1500))"
        );
        answer(&stock, &create).await;
        let (backend, ctx) = &tiers[turn % tiers.len()];
        answer(ctx, &create).await;
        check_same(&stock, ctx, "SELECT * FROM t").await;
        if data_type.starts_with("Decimal256") {
            continue;
        }
        let grouped = "SELECT c, n, count(*) FROM t GROUP BY c, n";
        for sql in [grouped, "SELECT id, n FROM t WHERE (n IS DISTINCT FROM c) OR id % 2 = 0"] {
            check_compiled(ctx, *backend, sql, &answer(&stock, sql).await).await;
        }
        match *stored {
            "" => check_plan(ctx, grouped, &[], &["c from"]).await,
            _ => {
                check_plan(ctx, grouped, &[&format!("[Widen: c from {stored}, n from {stored}]")], &[]).await
            }
        }
    }
}

const QUERIES: &[&str] = &[
    "SELECT * EXCEPT (list), list[1] FROM t WHERE n > 0",
    "SELECT sum(m * m), avg(m), min(s), max(day), count(s), sum(n * k - id) FROM t WHERE day > '1970-02-01'",
    "SELECT s, u, k, n, sum(m), avg(m), count(*) FROM t GROUP BY s, u, k, n",
    "SELECT x, u, d, p, day, min(u), max(id) FROM t GROUP BY x, u, d, p, day",
    "SELECT upper(u), length(s) % 3, count(*) FROM t GROUP BY 1, 2",
    "SELECT left(u, 1), count(*) FROM t GROUP BY 1",
    "SELECT id FROM t WHERE u = 'u1' OR u > 'u3' OR s IN ('ab', 'ababab', 'none')",
    "SELECT id, s = 'ab', s IS NULL, coalesce(s, u), s < u FROM t WHERE s NOT LIKE '%ababab%' OR k = 1",
    "SELECT id, length(s) % 4 = 0, NOT (s = 'missing') FROM t WHERE length(s) % 4 = 0 OR id % 2 = 0",
    "SELECT sum(CASE s WHEN 'ab' THEN 1 WHEN '' THEN k WHEN NULL THEN 5 ELSE 100 END) FROM t",
    "SELECT sum(CASE WHEN k < 9 THEN 1 ELSE CAST(u AS INT) END) FROM t",
    "SELECT sum(10 / length(s)) FROM t WHERE id % 9 > 0",
    "SELECT id FROM t WHERE u > (SELECT min(u) FROM t) AND id BETWEEN 900 AND 1000",
    "SELECT a.u, b.s, count(*), sum(a.m) FROM t a JOIN t b ON a.id = b.id + b.k WHERE b.u <> 'u2' GROUP BY 1, 2",
    "SELECT b.u, b.k, count(*) FROM t a LEFT JOIN t b ON a.id = b.id * 2 WHERE a.k > 1 GROUP BY 1, 2",
    "SELECT a.s, b.s, a.d, b.d, b.u, b.n, sum(a.m * b.m) FROM t a JOIN t b ON a.day = b.day AND a.u < b.u
     WHERE a.id < 99 AND (a.s = 'ab' OR b.s IS NULL) GROUP BY 1, 2, 3, 4, 5, 6",
    "SELECT a.s, b.s, a.d, b.d, a.n, b.n FROM t a FULL JOIN t b ON a.id = b.id * 3 AND a.u <> b.u",
    "SELECT count(*) FROM (SELECT id + 1 AS i FROM t LIMIT 450) WHERE i > 0",
];

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn queries_give_the_answers_of_a_memtable() {
    let batches = sample(2000).await;
    let (stock, tiers) = (with_sample(stock(), &batches, 1), every_tier(SMALL_BLOCKS));
    let uncompiled = session(BackendChoice::Auto, SMALL_BLOCKS);
    for ctx in tiers.iter().map(|(_, ctx)| ctx).chain([&uncompiled]) {
        register_packed(ctx, "t", batches.chunks(3).map(<[_]>::to_vec).collect()).await;
    }
    for sql in QUERIES {
        check_same(&stock, &uncompiled, sql).await;
        for (backend, ctx) in &tiers {
            check_compiled(ctx, *backend, sql, &answer(&stock, sql).await).await;
        }
    }
    assert_eq!(counters(&uncompiled).batches(BackendChoice::Auto), 0);
}

#[tokio::test]
async fn an_entry_raises_its_error_when_a_row_uses_it() {
    for (_, ctx) in every_tier(&[]) {
        answer(&ctx, "CREATE TABLE t AS SELECT value AS id, repeat('1', value % 3) AS s FROM range(99)")
            .await;
        let query = ctx.sql("SELECT sum(10 / length(s)) FROM t WHERE id > 5").await.unwrap();
        assert!(query.collect().await.unwrap_err().to_string().contains("Divide by zero"));
    }
}

#[tokio::test]
async fn blocks_that_a_filter_excludes_are_skipped() {
    let create =
        "CREATE TABLE t AS SELECT value AS id, 's' || (value / 400) AS s, (value / 400 - 1) * -0.0e0 AS x,
                  CASE WHEN value >= 500 THEN value END AS n FROM range(2000)";
    let (stock, ctx) = (stock(), session(built_in_backends()[0], IN_ORDER));
    check_same(&stock, &ctx, create).await;
    for (filter, blocks) in [
        ("id < 400", 1),
        ("id <= 400", 2),
        ("1599 < id", 1),
        ("id >= 1599", 2),
        ("id = 799 OR id = 800", 2),
        ("id IN (1, 2, 3, 4, 1999)", 2),
        ("id NOT IN (1, 2, 3, 4, 1999)", 5),
        ("id > 5000", 0),
        ("s = 's3' AND id % 2 = 0", 1),
        ("s = 's3' OR id % 2 = 0", 5),
        ("n IS NULL", 2),
        ("n IS NOT NULL", 4),
        ("n < 600", 1),
        ("x = 0", 5),
    ] {
        let sql = format!("SELECT count(*), min(id), max(n) FROM t WHERE {filter}");
        check_same(&stock, &ctx, &sql).await;
        check_plan(&ctx, &sql, &[&format!("blocks={blocks}/5")], &[]).await;
    }
}

#[tokio::test]
async fn a_sorted_column_needs_no_sort() {
    let create = "CREATE TABLE t AS SELECT value AS id, value % 400 AS saw FROM range(2000) ORDER BY id";
    let (stock, ctx) = (stock(), session(built_in_backends()[0], SMALL_BLOCKS));
    check_same(&stock, &ctx, create).await;
    check_plan(&ctx, "SELECT * FROM t ORDER BY id", &["output_ordering=id@0 ASC"], &["Sort:", "SortExec"])
        .await;
    for sql in
        ["SELECT * FROM t ORDER BY id", "SELECT saw FROM t ORDER BY saw", "SELECT id FROM t ORDER BY id DESC"]
    {
        check_same(&stock, &ctx, sql).await;
    }
    check_same(&stock, &ctx, "INSERT INTO t VALUES (7, 7)").await;
    check_same(&stock, &ctx, "SELECT * FROM t ORDER BY id LIMIT 10").await;
}

#[tokio::test]
async fn statistics_have_ranges_and_counts() {
    let ctx = session(BackendChoice::Auto, &[]);
    let create =
        "CREATE TABLE t AS SELECT value - 5 AS id, nullif('s' || (value % 10), 's0') AS s FROM range(50000)";
    answer(&ctx, create).await;
    let statistics = ctx.table_provider("t").await.unwrap().statistics().unwrap();
    let [id, s] = &statistics.column_statistics[..] else { panic!("{statistics}") };
    assert_eq!(statistics.num_rows, Precision::Exact(50000));
    assert_eq!(id.min_value.get_value(), Some(&ScalarValue::Int64(Some(-5))));
    assert_eq!(id.max_value.get_value(), Some(&ScalarValue::Int64(Some(49994))));
    assert!((45000..=50000).contains(id.distinct_count.get_value().unwrap()), "{statistics}");
    assert_eq!((s.null_count, s.distinct_count), (Precision::Exact(5000), Precision::Inexact(9)));
}

#[tokio::test]
async fn settings_turn_packing_off() {
    for (setting, is_packed) in
        [("pack_tables = true", true), ("pack_tables = false", false), ("backend = 'off'", false)]
    {
        let ctx = session(BackendChoice::Auto, &[]);
        answer(&ctx, &format!("SET arcweld.{setting}")).await;
        answer(&ctx, "CREATE TABLE t AS SELECT * FROM range(9)").await;
        let table = ctx.table_provider("t").await.unwrap();
        assert_eq!((table.is::<PackedTable>(), table.is::<MemTable>()), (is_packed, !is_packed), "{setting}");
    }
}
