//! Statements that make or change a packed table, against a `MemTable`.

use arcweld::{BackendChoice, PackedTable};
use datafusion::physical_plan::collect;

use super::{SMALL_BLOCKS, check_plan, check_same, stock};
use crate::support::{answer, every_tier, session};

const STATEMENTS: &[&str] = &[
    "CREATE TABLE t AS SELECT nullif(value, -1) AS id, nullif('s' || (value % 5), '') AS s,
                              CAST(nullif(value % 100, -1) AS DECIMAL(20, 2)) AS m FROM range(1000) WHERE value < 0",
    "INSERT INTO t SELECT value, 's' || (value % 5), value % 100 FROM range(1000)",
    "INSERT INTO t VALUES (-5000000000, 'a new one', 123456789012345678), (NULL, NULL, NULL)",
    "INSERT INTO t (id) VALUES (1)",
    "INSERT INTO t SELECT id + 1, 'n' || (id % 300), m FROM t",
    "UPDATE t SET m = m * 2, s = 'changed' WHERE id % 3 = 0",
    "UPDATE t SET m = 1 WHERE s = 'missing'",
    "DELETE FROM t WHERE id < 0 OR s = 's1'",
    "UPDATE t SET s = s || id",
    "DELETE FROM t WHERE id > 450",
    "CREATE TABLE IF NOT EXISTS t AS SELECT 1",
    "DELETE FROM t",
    "INSERT INTO t VALUES (1, 'again', 1)",
];

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn changes_work_as_on_a_memtable() {
    for (_, ctx) in every_tier(SMALL_BLOCKS) {
        let stock = stock();
        for statement in STATEMENTS {
            check_same(&stock, &ctx, statement).await;
            check_same(&stock, &ctx, "SELECT * FROM t").await;
            check_same(&stock, &ctx, "SELECT s, count(id), sum(m) FROM t WHERE s > 'b' OR id < 9 GROUP BY s")
                .await;
            assert!(ctx.table_provider("t").await.unwrap().is::<PackedTable>());
        }
    }
}

#[tokio::test]
async fn constraints_and_defaults_are_kept() {
    let (stock, ctx) = (stock(), session(BackendChoice::Auto, &[]));
    for sql in [
        "CREATE TABLE t (a INT PRIMARY KEY, b TEXT DEFAULT 'none') AS VALUES (1, 'x'), (2, 'y')",
        "INSERT INTO t (a) VALUES (3)",
        "SELECT a, b FROM t GROUP BY a",
    ] {
        check_same(&stock, &ctx, sql).await;
    }
    assert!(ctx.table_provider("t").await.unwrap().is::<PackedTable>());
}

#[tokio::test]
async fn a_statement_that_fails_changes_nothing() {
    let (stock, ctx) = (stock(), session(BackendChoice::Auto, SMALL_BLOCKS));
    check_same(&stock, &ctx, "CREATE TABLE t AS SELECT value AS a FROM range(1000)").await;
    for (sql, problem) in [
        ("CREATE TABLE t AS SELECT 1", "already exists"),
        ("CREATE TABLE u AS SELECT * FROM t x, t y", "duplicate"),
        ("CREATE OR REPLACE TABLE t AS SELECT 1 / (a - 999) FROM t", "Divide by zero"),
        ("INSERT INTO t VALUES (NULL)", "null"),
        ("UPDATE t SET a = 1 / (a - 999)", "Divide by zero"),
    ] {
        let error = async { arcweld::sql(&ctx, sql).await?.collect().await }.await.unwrap_err().to_string();
        assert!(error.contains(problem), "{sql}: {error}");
        check_same(&stock, &ctx, "SELECT * FROM t").await;
    }
}

#[tokio::test]
async fn a_plan_reads_the_rows_that_it_was_made_for() {
    for packing in ["true", "false"] {
        let ctx = session(BackendChoice::Auto, &[("arcweld.pack_tables", packing)]);
        answer(&ctx, "CREATE TABLE t AS SELECT * FROM range(10)").await;
        let plan = ctx.sql("SELECT * FROM t").await.unwrap().create_physical_plan().await.unwrap();
        answer(&ctx, "DELETE FROM t WHERE value > 2").await;
        let batches = collect(plan, ctx.task_ctx()).await.unwrap();
        assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 10);
    }
}

#[tokio::test]
async fn small_inserts_share_a_block() {
    let ctx = session(BackendChoice::Auto, &[]);
    answer(&ctx, "CREATE TABLE t AS SELECT 0 AS a").await;
    for value in 0..20 {
        answer(&ctx, &format!("INSERT INTO t VALUES ({value})")).await;
    }
    check_plan(&ctx, "SELECT * FROM t", &["blocks=1/1"], &[]).await;
}
