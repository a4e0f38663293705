//! Imports the operators that end a pipeline in an [`Ordered`] sink.

mod group_limit;
mod sort;
mod window;

use std::sync::Arc;

use datafusion::common::DataFusionError;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::projection::ProjectionExec;

pub use self::group_limit::{GroupLimitExec, limit_groups};
use super::expr;
use super::pipeline::{Chain, Draft};
use crate::expr::{Unsupported, carrier};
use crate::operators::Output;
use crate::operators::ordered::{Ordered, SortKey, Task};
use crate::plan::{PipelineSink, StockNode};

/// The pipeline that ends at `plan`, if that is one of those operators.
pub fn import(plan: &StockNode) -> Option<Result<Draft, Unsupported>> {
    sort::import(plan).or_else(|| window::import(plan)).or_else(|| group_limit::import(plan))
}

/// The rows that a sink gets: those that its first operator reads, with a column for each value that it computes.
struct Widened {
    input: StockNode,
    columns: Vec<Arc<dyn PhysicalExpr>>,
}

impl Widened {
    fn new(input: &StockNode) -> Widened {
        let schema = input.schema();
        let column = |at: usize| Arc::new(Column::new(schema.field(at).name(), at)) as _;
        Widened { input: input.clone(), columns: (0..schema.fields().len()).map(column).collect() }
    }

    /// The column that has a value, of any type if the input has that column.
    fn carried(&mut self, value: &Arc<dyn PhysicalExpr>) -> Result<usize, Unsupported> {
        if let Some(column) = value.downcast_ref::<Column>() {
            return Ok(column.index());
        }
        expr::import(value, &self.input.schema())?;
        self.columns.push(value.clone());
        Ok(self.columns.len() - 1)
    }

    /// The column that has a value that compiled code reads.
    fn read(&mut self, value: &Arc<dyn PhysicalExpr>) -> Result<usize, Unsupported> {
        let data_type = value.data_type(&self.input.schema()).map_err(unsupported)?;
        carrier(&data_type).ok_or_else(|| Unsupported(format!("the type {data_type} is not compiled")))?;
        self.carried(value)
    }

    fn key(&mut self, key: &PhysicalSortExpr) -> Result<SortKey, Unsupported> {
        Ok(SortKey { column: self.read(&key.expr)?, options: key.options })
    }

    /// The operator that gives these rows.
    fn plan(&self) -> Result<StockNode, Unsupported> {
        let schema = self.input.schema();
        if self.columns.len() == schema.fields().len() {
            return Ok(self.input.clone());
        }
        let name = |at: usize| {
            schema.fields().get(at).map_or_else(|| format!("value {at}"), |field| field.name().clone())
        };
        let columns = self.columns.iter().enumerate().map(|(at, value)| (value.clone(), name(at)));
        Ok(Arc::new(ProjectionExec::try_new(columns, self.input.clone()).map_err(unsupported)?))
    }
}

/// The pipeline whose sink does the `task` of the `replaced` operators, on the output of `rows`.
fn draft(replaced: &[StockNode], rows: &StockNode, task: Task) -> Result<Draft, Unsupported> {
    let mut chain = Chain::below(&replaced[0]);
    if !Arc::ptr_eq(rows, replaced[0].children()[0]) {
        chain.add_projection(rows)?;
    }
    chain.replaced.extend_from_slice(replaced);
    let rows = match &task {
        Task::Sort(sort) if sort.top_k.is_some() => Output::guarded(rows.schema(), &chain.operators),
        _ => Output::new(rows.schema(), &chain.operators, None),
    };
    Ok(Draft { chain, sink: PipelineSink::Ordered(Arc::new(Ordered { rows, task })) })
}

fn unsupported(error: DataFusionError) -> Unsupported {
    Unsupported(error.strip_backtrace())
}

fn refuse<T>(reason: &str) -> Result<T, Unsupported> {
    Err(Unsupported(reason.to_owned()))
}
