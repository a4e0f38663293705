//! The answers of sorts and top-ks. Each query leaves no ties, or shows only its keys.

use arcweld::{BackendChoice, built_in_backends, counters};
use arcweld_bench::{Likeness, RowOrder};

use super::{KEYS, check, fused_plan, rows};
use crate::sample::with_sample;
use crate::support::{answer, check_compiled, session, text};

const ORDERS: [&str; 4] = ["ASC NULLS LAST", "DESC NULLS FIRST", "ASC NULLS FIRST", "DESC NULLS LAST"];

/// A query for each type in both directions, with NULLs at each end in turn.
fn by_each_key(query: impl Fn(&str, &str) -> String) -> Vec<String> {
    let orders = KEYS.iter().zip(ORDERS.chunks(2).cycle());
    orders.flat_map(|((key, _), orders)| orders.iter().map(|order| query(key, order))).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_type_sorts() {
    check(
        "[Sort: ",
        2,
        16,
        &by_each_key(|key, order| format!("SELECT id FROM t ORDER BY {key} {order}, id")),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_type_has_a_top_k() {
    let query = |key: &str, order: &str| format!("SELECT id FROM t ORDER BY {key} {order}, id DESC LIMIT 9");
    check("[Sort: TopK", 2, 16, &by_each_key(query)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_keys_expressions_and_limits_sort_in_any_partitions() {
    let all_keys: Vec<&str> = KEYS.iter().map(|(key, _)| *key).collect();
    let queries = [
        format!("SELECT id FROM t ORDER BY {}, id", all_keys.join(" DESC, ")),
        "SELECT id FROM t ORDER BY vast, wide DESC, huge, dbl, span, id DESC".to_owned(),
        "SELECT * EXCLUDE (list) FROM t WHERE steady > 3 ORDER BY small + steady DESC, upper(plain), id"
            .to_owned(),
        "SELECT id, list[1] FROM (SELECT id, list FROM t ORDER BY steady, id LIMIT 300) ORDER BY id DESC"
            .to_owned(),
        "SELECT short FROM t ORDER BY short".to_owned(),
        "SELECT small FROM t ORDER BY small DESC NULLS LAST LIMIT 70".to_owned(),
        "SELECT money FROM t ORDER BY money NULLS FIRST LIMIT 3 OFFSET 2".to_owned(),
        "SELECT id FROM t ORDER BY id DESC LIMIT 1".to_owned(),
        "SELECT id FROM t WHERE steady + id < 0 ORDER BY small, id".to_owned(),
        "SELECT id FROM t ORDER BY small * 0, id DESC LIMIT 1000".to_owned(),
        "SELECT a.id, b.id FROM t a JOIN t b ON a.steady = b.small ORDER BY b.id DESC, a.id LIMIT 20"
            .to_owned(),
    ];
    for (partitions, batch_size) in [(1, 8192), (4, 3)] {
        check("[Sort: ", partitions, batch_size, &queries).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn large_sorts_compile_under_auto_and_small_ones_do_not() {
    let small = "SELECT id FROM t ORDER BY short, dbl DESC, id";
    let rows = rows().await;
    let [stock, ctx] =
        [BackendChoice::Off, BackendChoice::Auto].map(|tier| with_sample(session(tier, &[]), &rows, 2));
    for sql in [small, &format!("{small} LIMIT 5")] {
        fused_plan(&ctx, sql).await;
        answer(&stock, sql)
            .await
            .compare(&answer(&ctx, sql).await, RowOrder::Fixed, Likeness::Strict)
            .unwrap();
    }
    assert_eq!(counters(&ctx).cache_bytes, 0);
    // One value is far from the others, so nearly all rows tie in their first word.
    let large = "SELECT CASE WHEN value = 7 THEN 1 << 62 ELSE value * 7919 % 600011 END AS v FROM range(600000) ORDER BY v";
    check_compiled(&ctx, BackendChoice::Auto, large, &answer(&stock, large).await).await;
}

#[tokio::test]
async fn a_key_that_is_not_compiled_is_explained() {
    let ctx = with_sample(session(built_in_backends()[0], &[]), &rows().await, 2);
    let plan = text(&ctx, "EXPLAIN SELECT id FROM t ORDER BY list").await;
    assert!(plan.contains("DataFusion runs the Sort below: the type List"), "{plan}");
}
