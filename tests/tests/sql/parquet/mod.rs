//! Our scan of Parquet files gives the rows of DataFusion's.

mod files;
mod pruning;
mod screens;

use std::fs::{self, File};
use std::path::Path;

use arcweld::BackendChoice;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterPropertiesBuilder;
use datafusion::prelude::SessionContext;

use crate::support::{Options, answer, check_compiled, every_tier, session, text};

/// The rows of a query, in its order.
async fn rows(sql: &str) -> RecordBatch {
    let options = [("datafusion.execution.target_partitions", "1")];
    let rows = answer(&session(BackendChoice::Off, &options), sql).await;
    concat_batches(&rows.schema, &rows.batches).unwrap()
}

fn write(path: &Path, rows: &RecordBatch, properties: WriterPropertiesBuilder) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, rows.schema(), Some(properties.build())).unwrap();
    writer.write(rows).unwrap();
    writer.close().unwrap();
}

/// Makes the files in a folder the table `t`, with these columns or else their own.
async fn open(ctx: &SessionContext, folder: &Path, columns: &str) {
    answer(
        ctx,
        &format!("CREATE EXTERNAL TABLE t {columns} STORED AS PARQUET LOCATION '{}/'", folder.display()),
    )
    .await;
}

/// Whether a scan in this analyzed plan left out rows that it had tested.
fn is_screened(plan: &str) -> bool {
    plan.split("pushdown_rows_pruned=").skip(1).any(|count| !count.starts_with('0'))
}

/// Checks each query on every tier, and gives the plan of the first.
async fn check(folder: &Path, columns: &str, options: Options<'_>, queries: &[&str]) -> String {
    let (stock, mut plan) = (session(BackendChoice::Off, &[]), String::new());
    open(&stock, folder, columns).await;
    let mut expected = Vec::new();
    for sql in queries {
        expected.push(answer(&stock, sql).await);
    }
    for (backend, ctx) in every_tier(options) {
        open(&ctx, folder, columns).await;
        for (sql, expected) in queries.iter().zip(&expected) {
            check_compiled(&ctx, backend, sql, expected).await;
            assert!(text(&ctx, &format!("EXPLAIN {sql}")).await.contains("arcweld_reads"), "{sql}");
        }
        plan = text(&ctx, &format!("EXPLAIN ANALYZE {}", queries[0])).await;
    }
    plan
}
