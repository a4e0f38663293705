//! The scan skips what DataFusion's would.

use arcweld::{BackendChoice, built_in_backends};
use datafusion::parquet::file::properties::WriterProperties;
use tempfile::TempDir;

use super::{check, open, rows, write};
use crate::support::{answer, check_compiled, session, text};

/// Ten row groups of ten pages, in the order of `id`.
async fn ordered_file() -> TempDir {
    let sql =
        "SELECT value AS id, value * 7919 % 10007 AS scattered, (value % 3)::TEXT AS s FROM range(10000)";
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(1000))
        .set_write_batch_size(100)
        .set_data_page_row_count_limit(100)
        .set_column_bloom_filter_fpp("scattered".into(), 1e-6);
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("t.parquet"), &rows(sql).await, properties);
    folder
}

#[tokio::test]
async fn statistics_bloom_filters_and_page_indexes_are_used() {
    let folder = ordered_file().await;
    for (condition, metric) in [
        ("id >= 3000 AND id < 7000", "row_groups_pruned_statistics=10 total → 4 matched"),
        ("scattered = 7919", "row_groups_pruned_bloom_filter=10 total → 1 matched"),
        ("id = 4321", "page_index_rows_pruned=1.00 K total → 100 matched"),
    ] {
        let sql = format!("SELECT s, sum(id) FROM t WHERE {condition} GROUP BY s");
        let plan = check(folder.path(), "", &[], &[&sql]).await;
        assert!(plan.contains(metric), "{plan}");
    }
}

#[tokio::test]
async fn a_running_extreme_skips_later_row_groups() {
    let (folder, ctx) = (ordered_file().await, session(built_in_backends()[0], &[]));
    open(&ctx, folder.path(), "").await;
    let sql = "SELECT min(id) FROM t WHERE scattered % 2 = 1";
    assert!(text(&ctx, sql).await.contains("| 1 "));
    let plan = text(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await;
    assert!(plan.contains("arcweld_reads") && plan.contains("dynamic_rg_pruning"), "{plan}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_declared_order_is_kept() {
    let (folder, backend) = (ordered_file().await, built_in_backends()[0]);
    let options = [("datafusion.optimizer.repartition_file_min_size", "1")];
    let [stock, ctx] = [BackendChoice::Off, backend].map(|backend| session(backend, &options));
    for ctx in [&stock, &ctx] {
        open(ctx, folder.path(), "(id BIGINT, s VARCHAR) WITH ORDER (id)").await;
    }
    let sql = "SELECT id, s FROM t WHERE s <> '1' ORDER BY id";
    check_compiled(&ctx, backend, sql, &answer(&stock, sql).await).await;
    let plan = text(&ctx, &format!("EXPLAIN {sql}")).await;
    assert!(
        plan.contains("arcweld_reads=[s as") && !plan.contains("SortExec") && !plan.contains("[Sort:"),
        "{plan}"
    );
}
