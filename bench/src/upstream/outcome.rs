//! What a statement gave, in a form that any two can be compared in.

use std::cmp::Ordering;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use arcweld::columns::column_type;
use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::compute::{LexicographicalComparator, cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, collect};
use datafusion::prelude::SessionContext;

pub enum Outcome {
    Failed(Discriminant<DataFusionError>, String),
    Rows(Rows),
}

pub struct Rows {
    batch: RecordBatch,
    texts: Vec<String>,
    /// The order that the plan promises, as far as its columns show it.
    ordering: Option<LexOrdering>,
    /// Whether the plan filters, projects, joins, aggregates or sorts columns of types that are compiled.
    pub has_work: bool,
}

impl Outcome {
    pub async fn of(ctx: &SessionContext, sql: &str) -> Outcome {
        let (ctx, sql) = (ctx.clone(), sql.to_owned());
        let run = tokio::spawn(async move { Rows::of(&ctx, &sql).await }).await;
        match run.unwrap_or_else(|panic| Err(DataFusionError::ExecutionJoin(Box::new(panic)))) {
            Ok(rows) => Outcome::Rows(rows),
            Err(error) => Outcome::Failed(discriminant(error.find_root()), error.strip_backtrace()),
        }
    }

    /// How `actual` differs, if it does. Rows that tie in a promised order may change places.
    pub fn difference(&self, actual: &Outcome, is_ordered: bool) -> Option<String> {
        match (self, actual) {
            (Outcome::Failed(expected, _), Outcome::Failed(kind, _)) if expected == kind => None,
            (Outcome::Rows(expected), Outcome::Rows(actual)) => expected.difference(actual, is_ordered),
            _ => Some(format!("expected {}\ngot {}", self.summary(), actual.summary())),
        }
    }

    fn summary(&self) -> String {
        match self {
            Outcome::Failed(_, message) => format!("the error {message:.300}"),
            Outcome::Rows(rows) => format!("{} rows", rows.texts.len()),
        }
    }
}

impl Rows {
    async fn of(ctx: &SessionContext, sql: &str) -> Result<Rows> {
        let plan = arcweld::sql(ctx, sql).await?.create_physical_plan().await?;
        let batches = collect(plan.clone(), ctx.task_ctx()).await?;
        let batch = concat_batches(&batches.first().map_or(plan.schema(), RecordBatch::schema), &batches)?;
        let columns = batch.columns().iter().map(|column| cells(column)).collect::<Result<Vec<_>>>()?;
        let row = |row: usize| columns.iter().map(|cells| &*cells[row]).collect::<Vec<_>>().join(" | ");
        Ok(Rows {
            texts: (0..batch.num_rows()).map(row).collect(),
            batch,
            ordering: plan.output_ordering().cloned(),
            has_work: plan.exists(|node| Ok(does_work(node)))?,
        })
    }

    fn difference(&self, actual: &Rows, is_ordered: bool) -> Option<String> {
        let columns = |rows: &Rows| {
            let fields = rows.batch.schema_ref().fields().iter();
            fields.map(|field| format!("{}: {}", field.name(), field.data_type())).collect::<Vec<_>>()
        };
        if columns(self) != columns(actual) {
            return Some(format!("expected the columns {:?}\ngot {:?}", columns(self), columns(actual)));
        }
        let (mut expected, mut found) = (self.texts.clone(), actual.texts.clone());
        if !is_ordered
            || self.ordering.as_ref().is_some_and(|ordering| actual.is_in_order(ordering).unwrap_or(false))
        {
            expected.sort();
            found.sort();
        }
        let row = (0..expected.len().max(found.len())).find(|row| expected.get(*row) != found.get(*row))?;
        let show = |rows: &[String]| {
            format!("{:.300} (of {})", rows.get(row).map_or("no row", |row| row), rows.len())
        };
        Some(format!("expected {}\ngot {}", show(&expected), show(&found)))
    }

    fn is_in_order(&self, ordering: &LexOrdering) -> Result<bool> {
        let keys = ordering.iter().map(|key| key.evaluate_to_sort_column(&self.batch));
        let comparator = LexicographicalComparator::try_new(&keys.collect::<Result<Vec<_>>>()?)?;
        Ok((1..self.texts.len()).all(|row| comparator.compare(row - 1, row) != Ordering::Greater))
    }
}

/// Floats keep the digits that the order of a sum cannot change.
fn cells(column: &dyn Array) -> Result<Vec<String>> {
    if column.data_type().is_floating() {
        let digits = if *column.data_type() == DataType::Float64 { 10 } else { 7 };
        let cell = |float: Option<f64>| float.map_or("NULL".to_owned(), |float| format!("{float:.digits$e}"));
        return Ok(cast(column, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .iter()
            .map(cell)
            .collect());
    }
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL"))?;
    Ok((0..column.len()).map(|row| formatter.value(row).to_string()).collect())
}

fn does_work(node: &Arc<dyn ExecutionPlan>) -> bool {
    let is_compiled = |plan: &Arc<dyn ExecutionPlan>| {
        plan.schema().fields().iter().all(|field| column_type(field.data_type()).is_some())
    };
    let reads_column =
        |expr: &Arc<dyn PhysicalExpr>| expr.exists(|part| Ok(part.is::<Column>())).unwrap_or(true);
    let computes = match node.downcast_ref::<ProjectionExec>() {
        Some(projection) => {
            projection.expr().iter().any(|item| !item.expr.is::<Column>() && reads_column(&item.expr))
        }
        None => ["Filter", "Join", "Aggregate", "SortExec"].iter().any(|kind| node.name().contains(kind)),
    };
    computes && is_compiled(node) && node.children().into_iter().all(is_compiled)
}
