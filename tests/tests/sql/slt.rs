//! The `.slt` files, on each backend and tier.

use std::path::Path;

use arcweld::{BackendChoice, built_in_backends, counters};
use async_trait::async_trait;
use datafusion::arrow::array::Array;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::{collect, displayable};
use datafusion::prelude::SessionContext;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::support::{Options, SWITCHING, native_backends, session};

pub struct Database(pub SessionContext);

#[async_trait]
impl AsyncDB for Database {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        let plan = arcweld::sql(&self.0, sql).await?.create_physical_plan().await?;
        let types = vec![DefaultColumnType::Any; plan.schema().fields().len()];
        let shown = displayable(plan.as_ref()).indent(false).to_string();
        let mut refusals = shown.lines().filter(|line| line.contains("ArcweldFallback"));
        assert!(refusals.all(|line| line.contains("the Aggregate")), "{sql}\n{shown}");
        let mut rows = Vec::new();
        for batch in collect(plan, self.0.task_ctx()).await? {
            for row in 0..batch.num_rows() {
                rows.push(batch.columns().iter().map(|column| cell(column, row)).collect::<Result<_, _>>()?);
            }
        }
        Ok(if types.is_empty() { DBOutput::StatementComplete(0) } else { DBOutput::Rows { types, rows } })
    }

    async fn shutdown(&mut self) {}
}

/// A value as the files write it: fractions have at most 12 digits, and no trailing zeros.
fn cell(column: &dyn Array, row: usize) -> Result<String, DataFusionError> {
    if column.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) {
        return Ok("NULL".to_owned());
    }
    let text = array_value_to_string(column, row)?;
    let trimmed = |number: &str| match number.trim_end_matches('0').trim_end_matches('.') {
        "-0" => "0".to_owned(),
        short => short.to_owned(),
    };
    Ok(match text.parse::<f64>() {
        Ok(float) if column.data_type().is_floating() && float.is_finite() => {
            trimmed(&format!("{float:.12}"))
        }
        Ok(_) if column.data_type().is_floating() => text.replace("inf", "Infinity"),
        _ if column.data_type().is_decimal() && text.contains('.') => trimmed(&text),
        _ if text.is_empty() => "(empty)".to_owned(),
        _ => text,
    })
}

pub async fn run_file<D: AsyncDB + Send>(file: &str, connect: impl Fn() -> D, label: &str) {
    let mut runner = Runner::new(|| std::future::ready(Ok(connect())));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("sql").join(file);
    if let Err(error) = runner.run_file_async(path).await {
        panic!("on {label}: {}", error.display(false));
    }
}

async fn run(file: &str, backend: BackendChoice, options: Options<'_>) -> arcweld::Counters {
    let ctx = session(backend, options);
    run_file(file, || Database(ctx.clone()), &format!("{backend} with {options:?}")).await;
    let counters = counters(&ctx);
    assert_eq!(counters.compile_failures, 0);
    counters
}

/// Runs both files, and checks that every stage ran on `backend`.
async fn run_all_on(backend: BackendChoice, options: Options<'_>) {
    for (file, least_batches) in [("hazards.slt", 45), ("aggregates.slt", 7)] {
        let counters = run(file, backend, options).await;
        assert!(counters.batches(backend) >= least_batches, "{file}: {counters:?}");
        assert_eq!(counters.batches_stock, 0, "{file} on {backend}");
    }
}

#[tokio::test]
async fn each_backend_passes() {
    for backend in built_in_backends() {
        run_all_on(*backend, &[]).await;
        run_all_on(*backend, &[("arcweld.pack_tables", "false")]).await;
    }
}

#[tokio::test]
async fn baseline_cpu_features_pass() {
    for backend in native_backends() {
        run_all_on(backend, &[("arcweld.cpu_features", "baseline")]).await;
    }
}

#[tokio::test]
async fn the_stock_tier_passes() {
    for file in ["hazards.slt", "aggregates.slt"] {
        let counters = run(file, BackendChoice::Auto, &[]).await;
        assert_eq!(counters.batches(BackendChoice::Auto), 0);
    }
}

#[tokio::test]
async fn switching_tier_at_every_row_passes() {
    if native_backends().is_empty() {
        return;
    }
    for (file, partitions) in [("hazards.slt", "1"), ("aggregates.slt", "1"), ("aggregates.slt", "3")] {
        let options = [
            SWITCHING,
            ("datafusion.execution.batch_size", "1"),
            ("datafusion.execution.target_partitions", partitions),
        ];
        let counters = run(file, BackendChoice::Auto, &options).await;
        for tier in native_backends().into_iter().chain([BackendChoice::Off]) {
            assert!(counters.batches(tier) > 0, "{file} never ran on {tier}");
        }
    }
}
