//! Each function and form of aggregation against stock DataFusion, at each size of state.

mod answers;
mod resources;

use arcweld::BackendChoice;
use datafusion::arrow::array::RecordBatch;
use datafusion::prelude::SessionContext;

use crate::support::{answer, session, text};

/// Rows where half have one `g`, and half of each other column is NULL. Some groups have only NULLs.
async fn skewed(rows: usize) -> Vec<RecordBatch> {
    let options =
        [("datafusion.execution.batch_size", "150"), ("datafusion.execution.target_partitions", "1")];
    let sql = format!(
        "SELECT value AS id, value / 40 AS run,
                CASE WHEN value % 2 = 0 THEN 0 WHEN value % 23 > 0 THEN value % 17 END AS g,
                CASE WHEN h % 2 = 0 THEN arrow_cast(repeat('long key ', h % 5), 'Utf8View') END AS s,
                CASE WHEN h % 7 < 4 AND (value % 2 = 0 OR value % 17 <> 5) THEN CAST(h % 200 - 60 AS INT) END AS n,
                CASE WHEN h % 11 < 6 AND (value % 2 = 0 OR value % 17 <> 6) THEN h % 1000 / 7e0 END AS x,
                CASE WHEN value < 400 OR h % 13 < 7 THEN h % 89 + value / 9e0 END AS y,
                CASE WHEN h % 3 > 0 THEN (h % 3 - 1.5e0) * 0e0 * (value % 5) + (value % 4 / 3) * 1e0 END AS z,
                CASE WHEN h % 5 > 1 THEN h % 19 > 0 END AS p,
                CASE WHEN h % 17 > 8 THEN CAST(h % 50 AS DECIMAL(9, 2)) END AS m,
                (h % 3 - 1) * 0e0 AS zero
         FROM (SELECT value, value * 7919 % 10007 AS h FROM range({rows}))"
    );
    answer(&session(BackendChoice::Off, &options), &sql).await.batches
}

/// Checks that the plan leaves no aggregate to DataFusion.
async fn check_all_fused(ctx: &SessionContext, sql: &str) {
    let plan = text(ctx, &format!("EXPLAIN {sql}")).await;
    assert!(!plan.contains("AggregateExec"), "{sql}\n{plan}");
}
