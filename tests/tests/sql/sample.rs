//! A table with columns of many types, whose NULLs start at different batches.

use arcweld::BackendChoice;
use datafusion::arrow::array::RecordBatch;
use datafusion::prelude::SessionContext;

use crate::support::{answer, register, session};

pub const BATCH_ROWS: usize = 250;

/// The rows of `t`, in order of `id`.
pub async fn sample(rows: usize) -> Vec<RecordBatch> {
    let batch_size = BATCH_ROWS.to_string();
    let options =
        [("datafusion.execution.batch_size", &*batch_size), ("datafusion.execution.target_partitions", "1")];
    let sql = format!(
        "SELECT value AS id, CAST(value % 7 AS INT) AS k,
                CASE WHEN value < {rows} / 4 OR value % 3 > 0 THEN value % 11 - 5 END AS n,
                CASE WHEN value < {rows} / 2 OR value % 5 > 0 THEN (value % 9 - 4) * -0.5e0 END AS x,
                CASE WHEN value < {rows} * 3 / 4 OR value % 4 > 0
                     THEN arrow_cast(repeat('ab', value % 9), 'Utf8View') END AS s,
                arrow_cast('key ' || (value % 13), 'Dictionary(Int16, Utf8)') AS d,
                arrow_cast('u' || (value % 5), 'Utf8') AS u,
                CAST(value * 37 % 1000 - 500 AS DECIMAL(30, 2)) AS m,
                CAST(CAST(value % 400 AS INT) AS DATE) AS day, value % 2 = 0 AS p, make_array(value) AS list
         FROM range({rows})"
    );
    answer(&session(BackendChoice::Off, &options), &sql).await.batches
}

/// Registers `batches` as `t`, in runs of equal length.
pub fn with_sample(ctx: SessionContext, batches: &[RecordBatch], partitions: usize) -> SessionContext {
    let runs: Vec<_> = batches.chunks(batches.len().div_ceil(partitions)).map(<[_]>::to_vec).collect();
    register(&ctx, "t", &runs);
    ctx
}
