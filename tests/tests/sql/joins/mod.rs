//! Joins, against stock DataFusion.

mod answers;
mod resources;

use arcweld::BackendChoice;
use datafusion::arrow::array::RecordBatch;
use datafusion::prelude::SessionContext;

use crate::sample::{sample, with_sample};
use crate::support::{Options, answer, check_compiled, every_tier, register, session, text};

/// Makes every hash join a partitioned one.
const PARTITIONED: Options = &[
    ("datafusion.optimizer.hash_join_single_partition_threshold_rows", "0"),
    ("datafusion.optimizer.hash_join_single_partition_threshold", "0"),
    ("datafusion.execution.batch_size", "200"),
];

/// Makes the left side of each join the build side.
const AS_WRITTEN: (&str, &str) = ("datafusion.optimizer.join_reordering", "false");

/// The sample as `t`, and some of its rows as `few`.
struct Tables {
    all: Vec<RecordBatch>,
    few: Vec<RecordBatch>,
}

impl Tables {
    async fn new() -> Tables {
        let all = sample(750).await;
        let ctx = with_sample(session(BackendChoice::Off, &[]), &all, 1);
        let few = answer(&ctx, "SELECT * FROM t WHERE id % 29 = 3 AND k <> 2").await.batches;
        Tables { all, few }
    }

    fn add_to(&self, ctx: SessionContext) -> SessionContext {
        register(&ctx, "few", std::slice::from_ref(&self.few));
        with_sample(ctx, &self.all, 2)
    }
}

/// The plan of a query, which must have joins, and all of them in a stage.
pub async fn fused_plan(ctx: &SessionContext, sql: &str) -> String {
    let plan = text(ctx, &format!("EXPLAIN {sql}")).await;
    assert!(plan.contains("Join: ") || plan.contains("[CrossJoin]"), "{plan}");
    assert!(!plan.contains("JoinExec"), "{plan}");
    plan
}

/// Checks that every tier compiles the joins of each query and gives the stock answer. Gives the plans.
async fn check_joins(options: Options<'_>, queries: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let tables = Tables::new().await;
    let stock = tables.add_to(session(BackendChoice::Off, &[]));
    let tiers: Vec<_> =
        every_tier(options).into_iter().map(|(tier, ctx)| (tier, tables.add_to(ctx))).collect();
    let mut plans = String::new();
    for sql in queries {
        let expected = answer(&stock, sql.as_ref()).await;
        plans += &fused_plan(&tiers[0].1, sql.as_ref()).await;
        for (backend, ctx) in &tiers {
            check_compiled(ctx, *backend, sql.as_ref(), &expected).await;
        }
    }
    plans
}
