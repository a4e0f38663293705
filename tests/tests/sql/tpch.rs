//! TPC-H, against stock DataFusion.

use std::sync::LazyLock;

use crate::tables::register_packed;
use arcweld::{BackendChoice, built_in_backends};
use arcweld_bench::Suite;
use datafusion::arrow::array::RecordBatch;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use tpchgen::generators::*;
use tpchgen_arrow::*;

use crate::support::{answer, check_compiled, every_tier, register, session, text};

const SCALE: f64 = 0.003;

static TABLES: LazyLock<Vec<(&str, Vec<RecordBatch>)>> = LazyLock::new(|| {
    macro_rules! generate {
        ($($name:literal: $arrow:ident($generator:ident)),*) => {
            vec![$(($name, $arrow::new($generator::new(SCALE, 1, 1)).with_batch_size(2000).map(Result::unwrap).collect())),*]
        };
    }
    generate!(
        "customer": CustomerArrow(CustomerGenerator), "lineitem": LineItemArrow(LineItemGenerator),
        "nation": NationArrow(NationGenerator), "orders": OrderArrow(OrderGenerator),
        "part": PartArrow(PartGenerator), "partsupp": PartSuppArrow(PartSuppGenerator),
        "region": RegionArrow(RegionGenerator), "supplier": SupplierArrow(SupplierGenerator)
    )
});

fn with_tables(ctx: SessionContext) -> SessionContext {
    for (name, batches) in TABLES.iter() {
        register(&ctx, name, std::slice::from_ref(batches));
    }
    ctx
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn all_queries_give_the_stock_answers() {
    // Partitioned joins rely on the routing of the aggregates under them.
    let options = [
        ("datafusion.optimizer.hash_join_single_partition_threshold_rows", "100"),
        ("datafusion.optimizer.hash_join_single_partition_threshold", "1000"),
    ];
    let stock = with_tables(session(BackendChoice::Off, &[]));
    let tiers: Vec<_> =
        every_tier(&options).into_iter().map(|(tier, ctx)| (tier, with_tables(ctx))).collect();
    let queries = Suite::Tpch.queries().unwrap();
    assert_eq!(queries.len(), 22);
    for query in queries {
        let expected = answer(&stock, &query.sql).await;
        let plan = text(&tiers[0].1, &format!("EXPLAIN {}", query.sql)).await;
        for operator in ["FilterExec", "JoinExec", "AggregateExec", "SortExec", "MergeExec"] {
            assert!(!plan.contains(operator), "{plan}");
        }
        for (backend, ctx) in &tiers {
            check_compiled(ctx, *backend, &query.sql, &expected).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn all_queries_give_them_on_packed_tables_with_joins_reordered() {
    let stock = with_tables(session(BackendChoice::Off, &[]));
    let tiers = every_tier(&[("datafusion.execution.batch_size", "500"), ("arcweld.reorder_threshold", "0")]);
    for ((_, ctx), (name, batches)) in
        tiers.iter().flat_map(|tier| TABLES.iter().map(move |table| (tier, table)))
    {
        register_packed(ctx, name, vec![batches.clone()]).await;
    }
    for query in Suite::Tpch.queries().unwrap() {
        let expected = answer(&stock, &query.sql).await;
        for (backend, ctx) in &tiers {
            check_compiled(ctx, *backend, &query.sql, &expected).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn q1_and_q6_are_fused_from_the_parquet_scan_on() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("lineitem.parquet").display().to_string();
    let stock = with_tables(session(BackendChoice::Off, &[]));
    stock.table("lineitem").await.unwrap().write_parquet(&file, Default::default(), None).await.unwrap();
    for backend in built_in_backends() {
        let ctx = session(*backend, &[]);
        ctx.register_parquet("lineitem", &file, ParquetReadOptions::default()).await.unwrap();
        for query in Suite::Tpch.select(&["q01".to_owned(), "q06".to_owned()]).unwrap() {
            check_compiled(&ctx, *backend, &query.sql, &answer(&stock, &query.sql).await).await;
            let plan = text(&ctx, &format!("EXPLAIN {}", query.sql)).await;
            let mut from_stage = plan.lines().skip_while(|line| !line.contains("ArcweldExec"));
            let (stage, below) = (from_stage.next().unwrap(), from_stage.next().unwrap());
            assert!(stage.contains("[Filter:") && stage.contains("[Aggregate: mode=Final"), "{plan}");
            assert!(below.contains("DataSourceExec") && below.contains("parquet"), "{plan}");
            assert!(!plan.contains("FilterExec") && !plan.contains("AggregateExec"), "{plan}");
        }
    }
}
