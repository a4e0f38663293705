//! The answers of window functions.

use arcweld::{BackendChoice, built_in_backends};
use arcweld_bench::{Answer, Likeness, RowOrder};

use super::{KEYS, check, fused_plan, rows};
use crate::sample::with_sample;
use crate::support::{answer, every_tier, session, text};

fn over(functions: &[&str], window: &str) -> String {
    let calls: Vec<_> =
        functions.iter().enumerate().map(|(at, call)| format!("{call} OVER ({window}) AS f{at}")).collect();
    format!("SELECT id, {} FROM t", calls.join(", "))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_type_parts_and_ranks_rows() {
    let next_keys = KEYS.iter().cycle().skip(1);
    let window = |((group, _), (order, _)): (&(&str, _), &(&str, _))| {
        over(
            &["rank()", "dense_rank()"],
            &format!("PARTITION BY {group} ORDER BY {order} DESC ROWS UNBOUNDED PRECEDING"),
        )
    };
    check("WindowAgg: ", 2, 8, &KEYS.iter().zip(next_keys).map(window).collect::<Vec<_>>()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn rows_are_numbered_and_shifted() {
    let functions =
        ["row_number()", "lag(long)", "lead(money, 3)", "lag(small + 1, -2, 77)", "lead(plain, 1000, 'end')"];
    let queries = [
        over(&functions, "PARTITION BY small, flag ORDER BY id"),
        over(&functions, "ORDER BY steady DESC, id"),
        // The second window runs reversed, on the order of the first.
        "SELECT id, lag(id) OVER (PARTITION BY small ORDER BY id), lag(id, 2) OVER (PARTITION BY small ORDER BY id DESC)
         FROM t"
            .to_owned(),
    ];
    for (partitions, batch_size) in [(1, 8192), (4, 5)] {
        check("WindowAgg: ", partitions, batch_size, &queries).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn aggregates_run_to_the_row_its_peers_or_the_end() {
    let functions = [
        "count(*)",
        "count(long)",
        "sum(wide)",
        "sum(flt)",
        "sum(money)",
        "avg(small)",
        "avg(money)",
        "min(dbl)",
        "max(dbl)",
        "min(long)",
        "max(day)",
        "max(flag)",
    ];
    let windows = [
        "PARTITION BY steady % 5 ORDER BY id ROWS UNBOUNDED PRECEDING",
        "PARTITION BY coded ORDER BY small",
        "PARTITION BY tiny",
        "ORDER BY flt DESC",
        "",
    ];
    check("WindowAgg: ", 2, 8, &windows.map(|window| over(&functions, window))).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_decimal_sum_overflows_only_where_it_is_read() {
    let big = "CAST(repeat('9', 38) AS DECIMAL(38, 0))";
    let values =
        format!("(SELECT value AS id, CASE WHEN value < 2 THEN {big} ELSE -{big} END AS m FROM range(4))");
    for (_, ctx) in every_tier(&[]) {
        let whole = format!("SELECT sum(m) OVER () = 0 AS is_zero FROM {values}");
        fused_plan(&ctx, &whole).await;
        assert_eq!(text(&ctx, &whole).await.matches("true").count(), 4);
        let running = format!("SELECT sum(m) OVER (PARTITION BY id / 9 ORDER BY id) FROM {values}");
        let error = Answer::of(&ctx, &running).await.unwrap_err().to_string();
        assert!(error.contains("out of the range"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_first_ranks_of_each_group_are_found_before_the_sort() {
    let top =
        |function, window, test| format!("SELECT * FROM ({}) WHERE f0 {test}", over(&[function], window));
    let queries = [
        top("row_number()", "PARTITION BY small ORDER BY dbl DESC, id", "<= 2"),
        top("row_number()", "PARTITION BY long, flag ORDER BY vast NULLS FIRST, id", "= 1"),
        top("row_number()", "ORDER BY steady + id DESC, id", "< 8"),
        top("rank()", "PARTITION BY flt ORDER BY steady", "<= 3"),
        top("rank()", "PARTITION BY coded ORDER BY flag DESC NULLS LAST", "= 1"),
        top("dense_rank()", "PARTITION BY flag ORDER BY money DESC NULLS LAST", "<= 4"),
    ];
    for (partitions, batch_size) in [(1, 8192), (4, 7)] {
        check("[GroupLimit: ", partitions, batch_size, &queries).await;
    }
    let ctx = session(built_in_backends()[0], &[("datafusion.execution.target_partitions", "1")]);
    let sql =
        "SELECT * FROM (SELECT row_number() OVER (PARTITION BY value % 3 ORDER BY value * 7919 % 3001) AS n
               FROM range(3000)) WHERE n = 1";
    let analysis = text(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await;
    assert!(analysis.contains("GroupLimit: 3]"), "{analysis}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn other_functions_and_frames_are_explained() {
    let rows = rows().await;
    let [stock, ctx] =
        [BackendChoice::Off, built_in_backends()[0]].map(|tier| with_sample(session(tier, &[]), &rows, 2));
    for (function, frame, reason) in [
        ("ntile(3)", "", "the window function ntile"),
        ("percent_rank()", "", "the window function percent_rank"),
        ("lag(tiny) IGNORE NULLS", "", "ignores NULLs"),
        ("lead(tiny) IGNORE NULLS", "", "ignores NULLs"),
        ("sum(tiny)", "ROWS 2 PRECEDING", "sliding frames"),
        ("sum(tiny)", "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 FOLLOWING", "ends at an offset"),
        ("sum(tiny) FILTER (WHERE flag)", "", "FILTER"),
        ("count(DISTINCT tiny)", "", "DISTINCT"),
        ("bit_xor(tiny)", "", "the aggregate function bit_xor"),
    ] {
        let sql = over(&[function], &format!("PARTITION BY small ORDER BY id {frame}"));
        let plan = text(&ctx, &format!("EXPLAIN {sql}")).await;
        assert!(plan.lines().any(|line| line.contains("ArcweldFallback") && line.contains(reason)), "{plan}");
        answer(&stock, &sql)
            .await
            .compare(&answer(&ctx, &sql).await, RowOrder::Any, Likeness::Strict)
            .unwrap();
    }
}
