//! Packed tables, the scan of a `MemTable`, and what compiled code knows of a column's range.

mod changes;
mod plain;
mod ranges;
mod storage;

use std::sync::Arc;

use arcweld::{BackendChoice, PackedTable};
use arcweld_bench::{Likeness, RowOrder};
use datafusion::arrow::array::RecordBatch;
use datafusion::prelude::SessionContext;

use crate::support::{Options, answer, session, text};

/// Blocks of 400 rows.
const SMALL_BLOCKS: Options = &[("datafusion.execution.batch_size", "100")];

/// The same, in one partition.
const IN_ORDER: Options = &[SMALL_BLOCKS[0], ("datafusion.execution.target_partitions", "1")];

fn stock() -> SessionContext {
    session(BackendChoice::Off, SMALL_BLOCKS)
}

pub async fn register_packed(ctx: &SessionContext, name: &str, partitions: Vec<Vec<RecordBatch>>) {
    let table = PackedTable::try_new(partitions[0][0].schema(), partitions, &ctx.copied_config()).await;
    ctx.register_table(name, Arc::new(table.unwrap())).unwrap();
}

/// Checks that a statement gives the same in both sessions.
async fn check_same(stock: &SessionContext, ours: &SessionContext, sql: &str) {
    let (expected, actual) = (answer(stock, sql).await, answer(ours, sql).await);
    let has_columns = !expected.schema.fields().is_empty();
    let order = if has_columns { RowOrder::of(sql).unwrap_or(RowOrder::Any) } else { RowOrder::Fixed };
    if let Err(difference) = expected.compare(&actual, order, Likeness::Strict) {
        panic!("{sql}: {difference}");
    }
}

/// Checks what the verbose plan of a query, which has each pipeline's program, does and does not show.
async fn check_plan(ctx: &SessionContext, sql: &str, present: &[&str], absent: &[&str]) {
    let plan = text(ctx, &format!("EXPLAIN VERBOSE {sql}")).await;
    let (_, last) = plan.rsplit_once("| physical_plan  ").unwrap();
    let last = last.split("| physical_plan_with").next().unwrap();
    present.iter().for_each(|part| assert!(last.contains(part), "no `{part}` in\n{last}"));
    absent.iter().for_each(|part| assert!(!last.contains(part), "`{part}` in\n{last}"));
}
