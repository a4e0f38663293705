//! The scan decodes the other columns only for the rows that pass a pipeline's first tests.

use std::fs;

use arcweld::built_in_backends;
use arcweld_bench::Answer;
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use datafusion::parquet::file::properties::WriterProperties;
use tempfile::TempDir;

use super::{check, is_screened, open, rows, write};
use crate::support::{session, text};

/// Ten row groups of ten pages, in which no column but `id` has an order.
async fn file() -> TempDir {
    let sql = "SELECT value AS id, value * 7919 % 10007 AS k, nullif(value % 100, 7)::DECIMAL(12, 2) AS m, \
               CASE WHEN value = 9500 THEN 'rare' WHEN value <> 8500 THEN 's' || (value % 40) END AS s, \
               md5(value::TEXT) AS note FROM range(10000)";
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(1000))
        .set_write_batch_size(100)
        .set_data_page_row_count_limit(100);
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("t.parquet"), &rows(sql).await, properties);
    folder
}

const OPTIONS: [(&str, &str); 2] =
    [("datafusion.execution.batch_size", "128"), ("datafusion.optimizer.join_reordering", "false")];
const FEW_KEYS: &str = "(SELECT value * 7 AS v FROM range(1500) WHERE value % 9 = 0)";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn filters_and_joins_that_keep_few_rows_spare_the_rest() {
    let folder = file().await;
    for sql in [
        "SELECT * FROM t WHERE k % 50 = 1",
        "SELECT id, note FROM t WHERE k + 1 = 7920",
        "SELECT count(note), max(m) FROM t WHERE k % 2 = 2",
        "SELECT s, sum(m * m) FROM t WHERE note LIKE '%abc%' GROUP BY s",
        // A NULL and a new string come late.
        "SELECT id, note FROM t WHERE s IS NULL OR s = 's3' OR s LIKE 'r%'",
        // Few rows pass at the start of each row group, and then all.
        "SELECT * FROM t WHERE k % 50 = 1 OR id % 1000 > 600",
        &format!("SELECT v, note, m FROM {FEW_KEYS} JOIN t ON v = k"),
        &format!("SELECT v, note FROM {FEW_KEYS} LEFT JOIN t ON v = k + 1 AND s <> 's0'"),
    ] {
        let plan = check(folder.path(), "", &OPTIONS, &[sql]).await;
        assert!(is_screened(&plan), "{plan}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn other_pipelines_get_every_row() {
    let folder = file().await;
    for sql in [
        "SELECT * FROM t WHERE k % 2 = 1",
        "SELECT sum(k) FROM t WHERE k % 50 = 1",
        "SELECT id, note FROM t WHERE k % 50 + floor(random()) = 1",
        &format!("SELECT v, note FROM {FEW_KEYS} RIGHT JOIN t ON v = k"),
    ] {
        let plan = check(folder.path(), "", &OPTIONS, &[sql]).await;
        assert!(!is_screened(&plan), "{plan}");
    }
}

#[tokio::test]
async fn an_error_comes_after_the_rows_before_it() {
    let folder = file().await;
    for backend in built_in_backends() {
        let ctx = session(*backend, &[OPTIONS[0], ("datafusion.execution.target_partitions", "1")]);
        open(&ctx, folder.path(), "").await;
        let sql = "SELECT id, note FROM t WHERE id % 100 + 1 / (id - 5900) = 50";
        assert!(text(&ctx, &format!("{sql} LIMIT 56")).await.contains("| 5550 |"));
        let error = Answer::of(&ctx, sql).await.err().unwrap().to_string();
        assert!(error.contains("Divide by zero"), "{error}");
    }
}

#[tokio::test]
async fn a_skipped_page_with_the_header_of_another_kind_is_an_error() {
    let folder = file().await;
    let path = folder.path().join("t.parquet");
    let footer = ParquetMetaDataReader::new().parse_and_finish(&fs::File::open(&path).unwrap()).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    // A header starts with its kind. This one says that the page is of version 2.
    bytes[footer.row_group(9).column(2).data_page_offset() as usize + 1] = 6;
    fs::write(&path, bytes).unwrap();
    let ctx = session(built_in_backends()[0], &[("datafusion.execution.target_partitions", "1")]);
    open(&ctx, folder.path(), "").await;
    let sql = "SELECT m FROM t WHERE id % 1000 = 950";
    let error = Answer::of(&ctx, sql).await.err().unwrap().to_string();
    assert!(error.contains("t.parquet") && error.contains("a page cannot be decoded"), "{error}");
}
