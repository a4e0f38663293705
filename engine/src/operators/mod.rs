//! What pipelines are made of, one operator a file.

pub mod aggregate;
mod filter;
pub mod join;
pub mod ordered;
mod output;
mod project;

use std::sync::Arc;

use arcweld_ir::{Builder, Expr};

pub use aggregate::Aggregate;
pub use filter::Filter;
pub use output::Output;
pub use project::Project;

use crate::emit::{Body, Row};
use crate::exec::{Batches, Worker};
use crate::expr::SqlExpr;
use crate::plan::Columns;

/// A step in the middle of a pipeline, which rows pass in registers.
pub trait Operator: Send + Sync {
    /// All that it can evaluate.
    fn expressions(&self) -> Vec<&SqlExpr>;

    /// The input columns that it needs for the `wanted` output columns.
    fn reads(&self, wanted: &Columns) -> Columns;

    /// The input column that an output column repeats, if it does.
    fn origin(&self, column: usize) -> Option<usize>;

    /// Whether each row that comes in goes out, once.
    fn keeps_rows(&self) -> bool;

    /// A sure bound on the rows that go out in a whole run, given any on those that come in.
    fn most_rows(&self, input: Option<usize>) -> Option<usize> {
        input.filter(|_| self.keeps_rows())
    }

    /// Writes its code, and gives the `wanted` output columns.
    fn consume(&self, body: &mut Body, row: &Row, wanted: &Columns) -> Row;
}

/// The end of a pipeline, which merges rows into a state and turns states into batches.
pub trait Sink: Send + Sync + Sized + 'static {
    /// What it needs to read the state of one program.
    type Layout: Send + Sync;

    /// Whether it empties a batcher after each step. If so, a step pauses when joins have filled that.
    const IS_STREAMING: bool = false;

    /// All that it evaluates.
    fn expressions(&self) -> Vec<&SqlExpr>;

    /// Roughly its own work for one row, where an addition is 1.
    fn cost(&self) -> usize;

    /// Whether its stock twin may run out of memory where the operator that was planned would spill.
    fn needs_code_to_fit(&self) -> bool {
        false
    }

    /// Writes its code, and gives its builder and the item to merge.
    fn consume(&self, body: &mut Body, row: &Row) -> (Builder, Expr, Self::Layout);

    /// The pipeline's output partitions. No worker starts before one of them is polled.
    fn open(self: Arc<Self>, workers: Vec<Worker<Self>>) -> Vec<Batches>;
}
