//! The scan of a `MemTable`.

use std::sync::Arc;

use arcweld::{BackendChoice, built_in_backends};
use datafusion::arrow::compute::concat_batches;
use datafusion::datasource::MemTable;
use datafusion::prelude::col;

use super::{SMALL_BLOCKS, check_plan, check_same, stock};
use crate::sample::{sample, with_sample};
use crate::support::{answer, register, session};

#[tokio::test]
async fn it_keeps_partitions_and_takes_a_limit() {
    let ctx = with_sample(session(BackendChoice::Auto, &[]), &sample(1500).await, 3);
    check_plan(&ctx, "SELECT k FROM t LIMIT 7", &["MemoryScanExec: partitions=3, blocks=6/6, fetch=7"], &[])
        .await;
    let subquery = "SELECT k FROM t WHERE id > (SELECT avg(id) FROM t)";
    check_plan(&ctx, subquery, &["MemoryScanExec"], &["DataSourceExec"]).await;
    answer(&ctx, "SET arcweld.backend = 'off'").await;
    check_plan(&ctx, subquery, &["DataSourceExec"], &["MemoryScanExec"]).await;
}

#[tokio::test]
async fn it_splits_large_batches_and_passes_over_empty_ones() {
    let batches = sample(1000).await;
    let whole = concat_batches(&batches[0].schema(), &batches).unwrap();
    let (stock, ctx) = (stock(), session(built_in_backends()[0], SMALL_BLOCKS));
    for ctx in [&stock, &ctx] {
        register(ctx, "t", &[vec![whole.slice(0, 0), whole.clone()], vec![]]);
    }
    for sql in [
        "SELECT * EXCEPT (list) FROM t",
        "SELECT count(*), count(n) FROM t",
        "SELECT id FROM t LIMIT 150 OFFSET 20",
    ] {
        check_same(&stock, &ctx, sql).await;
    }
    assert!(answer(&ctx, "SELECT id FROM t").await.batches.iter().all(|batch| batch.num_rows() == 100));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_keeps_a_declared_order() {
    let batches = sample(2000).await;
    let stock = with_sample(stock(), &batches, 1);
    for partitions in [1, 2] {
        let ctx = session(built_in_backends()[0], &[("datafusion.execution.batch_size", "100")]);
        let runs = batches.chunks(batches.len() / partitions).map(<[_]>::to_vec).collect();
        let table = MemTable::try_new(batches[0].schema(), runs).unwrap();
        ctx.register_table("t", Arc::new(table.with_sort_order(vec![vec![col("id").sort(true, false)]])))
            .unwrap();
        let sql = "SELECT id, n * 2 FROM t WHERE k > 1 ORDER BY id";
        check_plan(&ctx, sql, &["output_ordering=id@0 ASC"], &["SortExec"]).await;
        check_same(&stock, &ctx, sql).await;
    }
}
