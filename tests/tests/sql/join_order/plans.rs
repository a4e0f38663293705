//! The joins that are chosen for a star of tables.

use arcweld::BackendChoice;
use datafusion::prelude::{ParquetReadOptions, SessionContext};

use crate::support::{Options, answer, session, text};

const TABLES: [(&str, &str); 4] = [
    ("sale", "value % 2000 AS s_item, value % 100 AS s_shop, value % 7 AS s_count FROM range(30000)"),
    ("item", "value AS i_id, value / 20 AS i_kind FROM range(2000)"),
    ("shop", "value AS h_id, value % 10 AS h_town FROM range(100)"),
    ("town", "value AS t_id, value AS t_size FROM range(10)"),
];

const STAR: &str = "SELECT sum(s_count + i_kind + t_size) FROM sale, shop, town, item \
                    WHERE s_shop = h_id AND h_town = t_id AND s_item = i_id AND i_kind < 2";

/// The items first, as they are filtered. The shops get their towns before they meet the sales.
const STAR_JOINS: [&str; 3] = ["Inner h_id s_shop", "Inner t_id h_town", "Inner i_id s_item"];

async fn star(backend: BackendChoice, options: Options<'_>) -> SessionContext {
    let ctx = session(backend, options);
    for (name, rows) in TABLES {
        answer(&ctx, &format!("CREATE TABLE {name} AS SELECT {rows}")).await;
    }
    ctx
}

/// Each hash join's type, then the build and probe side of each key. A join comes before those that it reads.
async fn joins(ctx: &SessionContext, sql: &str) -> Vec<String> {
    let shown = text(ctx, &format!("EXPLAIN VERBOSE {sql}")).await;
    let is_start =
        |line: &&str| line.contains("after arcweld_join_order") || line.contains("after join_selection");
    let mut lines = shown.lines().skip_while(|line| !is_start(line));
    let first = lines.next();
    let plan = first.into_iter().chain(lines.take_while(|line| line.starts_with("|  ")));
    let describe = |line: &str| {
        let (join_type, rest) =
            line.split_once("HashJoinExec")?.1.split_once("join_type=")?.1.split_once(", on=[")?;
        let keys = rest.split_once(']')?.0.split(['(', ' ']).filter_map(|key| Some(key.split_once('@')?.0));
        Some([join_type].into_iter().chain(keys).collect::<Vec<_>>().join(" "))
    };
    plan.filter_map(describe).collect()
}

#[tokio::test]
async fn small_sides_are_built_and_the_filtered_one_comes_first() {
    for packs in ["true", "false"] {
        let ctx = star(BackendChoice::Interp, &[("arcweld.pack_tables", packs)]).await;
        assert_eq!(joins(&ctx, STAR).await, STAR_JOINS);
    }
}

#[tokio::test]
async fn parquet_footers_are_enough() {
    let (folder, source) = (tempfile::tempdir().unwrap(), star(BackendChoice::Off, &[]).await);
    let ctx = session(BackendChoice::Interp, &[]);
    for (name, _) in TABLES {
        let file = folder.path().join(format!("{name}.parquet")).display().to_string();
        source.table(name).await.unwrap().write_parquet(&file, Default::default(), None).await.unwrap();
        ctx.register_parquet(name, &file, ParquetReadOptions::default()).await.unwrap();
    }
    assert_eq!(joins(&ctx, STAR).await, STAR_JOINS);
}

#[tokio::test]
async fn settings_and_small_tables_keep_the_written_order() {
    for option in [("arcweld.reorder_joins", "false"), ("arcweld.reorder_threshold", "30001")] {
        let ctx = star(BackendChoice::Interp, &[option, ("arcweld.pack_tables", "false")]).await;
        let joins = joins(&ctx, STAR).await;
        let mut steps = joins.iter().zip(["s_item", "h_town", "s_shop"]);
        assert!(joins.len() == 3 && steps.all(|(join, key)| join.contains(key)), "{joins:?}");
    }
}

#[tokio::test]
async fn a_semi_join_moves_to_the_table_that_it_thins() {
    let sql = "SELECT sum(s_count + h_town) FROM sale, shop \
               WHERE s_shop = h_id AND h_town IN (SELECT t_id FROM town WHERE t_size = 3)";
    let ctx = star(BackendChoice::Interp, &[]).await;
    assert_eq!(joins(&ctx, sql).await, ["Inner h_id s_shop", "RightSemi t_id h_town"]);
}

#[tokio::test]
async fn a_subquery_aggregates_only_the_groups_that_a_filter_leaves() {
    let (stock, ctx) = (star(BackendChoice::Off, &[]).await, star(BackendChoice::Interp, &[]).await);
    for (filter, is_thinned) in
        [("i_kind = 3", true), ("i_kind > 3", false), ("i_kind + random() < 1", false)]
    {
        let sql = format!(
            "SELECT sum(i_id) FROM item WHERE {filter} AND i_id % 90 < (SELECT sum(s_count) FROM sale WHERE s_item = i_id)"
        );
        let joins = joins(&ctx, &sql).await;
        assert_eq!(joins.len(), 1 + usize::from(is_thinned), "{filter}: {joins:?}");
        assert_eq!(text(&ctx, &sql).await, text(&stock, &sql).await);
    }
}

#[tokio::test]
async fn one_column_of_a_compound_key_is_tested_first() {
    let sql =
        "SELECT sum(s_count + i_id) FROM sale, item WHERE s_item = i_id AND s_shop = i_kind AND i_id < 200";
    let (stock, ctx) = (star(BackendChoice::Off, &[]).await, star(BackendChoice::Interp, &[]).await);
    assert_eq!(joins(&ctx, sql).await, ["Inner i_id s_item i_kind s_shop", "RightSemi i_id s_item"]);
    assert_eq!(text(&ctx, sql).await, text(&stock, sql).await);
}

#[tokio::test]
async fn a_condition_that_can_fail_meets_no_new_rows() {
    // Only the sales of shop 0 would divide by zero, and the join with the towns has dropped them.
    let sql = |op| {
        format!(
            "SELECT sum(s_count + t_size + h_id) FROM sale JOIN shop ON s_shop = h_id JOIN town ON h_town = t_id \
             JOIN item ON s_item = i_id AND i_kind {op} s_shop >= 0 WHERE t_size > 0 AND i_kind < 2"
        )
    };
    let (stock, ctx) = (star(BackendChoice::Off, &[]).await, star(BackendChoice::Interp, &[]).await);
    assert!(joins(&ctx, &sql('+')).await.last().unwrap().contains("s_item"));
    assert!(joins(&ctx, &sql('/')).await[0].contains("s_item"));
    assert_eq!(text(&ctx, &sql('/')).await, text(&stock, &sql('/')).await);
}
