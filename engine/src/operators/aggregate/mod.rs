//! The sink that groups rows and folds them.
//!
//! Whatever leaves a worker before the end does so as *partials*: batches in the schema of DataFusion's partial
//! aggregate, with the keys and then a column for each accumulator. Stock operators produce and take the same, so
//! a query can change tier, change code or run out of memory at any batch.

mod combine;
mod fill;
mod keys;
mod layout;
mod partials;

use std::ops::Range;
use std::sync::Arc;

use arcweld_ir::{Builder, Expr, MergeOp};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;

use self::fill::Filler;
use self::layout::Layout;
use super::Sink;
use crate::emit::{Body, Row};
use crate::exec::{Batches, Producer, Worker, batch_of};
use crate::expr::SqlExpr;
use crate::plan::StockNode;

/// What hashing and comparing one key costs a stock aggregate, in additions.
const KEY_COST: usize = 12;

pub struct Aggregate {
    pub keys: Vec<SqlExpr>,
    pub accumulators: Vec<Accumulator>,
    pub partial_schema: SchemaRef,
    /// `None` if the partials are the output.
    pub finish: Option<Finish>,
}

/// One column of the partials.
pub struct Accumulator {
    pub fold: Fold,
    pub argument: SqlExpr,
    /// `FILTER (WHERE ..)`.
    pub filter: Option<SqlExpr>,
    pub when_empty: WhenEmpty,
}

/// What an accumulator keeps of the values that are not NULL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    Count,
    Sum,
    Min,
    Max,
}

impl Fold {
    fn op(self) -> MergeOp {
        match self {
            Fold::Count | Fold::Sum => MergeOp::Add,
            Fold::Min => MergeOp::Min,
            Fold::Max => MergeOp::Max,
        }
    }
}

/// What an accumulator holds after no values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenEmpty {
    Zero,
    Null,
}

/// How partials become final rows.
pub struct Finish {
    pub schema: SchemaRef,
    pub measures: Vec<Measure>,
    pub scope: Scope,
    /// Stock operators that do the same, over a partition of partials from each worker in the scope.
    pub twin: Vec<StockNode>,
}

/// Which workers can meet the same key.
#[derive(Clone, Copy)]
pub enum Scope {
    /// No two: each finishes its own groups, as its own partition.
    Worker,
    /// Any. The groups come out in this many partitions, in no set way.
    All(usize),
}

/// Computes an aggregate function's values from its columns of the partials.
pub type Evaluate = Box<dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync>;

/// One aggregate function.
pub struct Measure {
    /// Its columns of the partials.
    pub columns: Range<usize>,
    pub evaluate: Evaluate,
}

impl Finish {
    /// Final rows, from partials that have each key once.
    fn apply(&self, partials: &RecordBatch) -> Result<RecordBatch> {
        let key_count = self.schema.fields().len() - self.measures.len();
        let keys = partials.columns()[..key_count].iter().cloned().map(Ok);
        let evaluate = |measure: &Measure| (measure.evaluate)(&partials.columns()[measure.columns.clone()]);
        let columns = keys.chain(self.measures.iter().map(evaluate)).collect::<Result<_>>()?;
        batch_of(&self.schema, columns, partials.num_rows())
    }
}

impl Sink for Aggregate {
    type Layout = Layout;

    fn expressions(&self) -> Vec<&SqlExpr> {
        let folded = self.accumulators.iter().flat_map(|each| each.filter.iter().chain([&each.argument]));
        self.keys.iter().chain(folded).collect()
    }

    fn cost(&self) -> usize {
        let per_accumulator = if self.keys.is_empty() { 1 } else { 3 };
        self.keys.len() * KEY_COST + self.accumulators.len() * per_accumulator
    }

    fn consume(&self, body: &mut Body, row: &Row) -> (Builder, Expr, Layout) {
        layout::emit(self, body, row)
    }

    fn open(self: Arc<Self>, workers: Vec<Worker<Self>>) -> Vec<Batches> {
        let fillers = workers.into_iter().map(|worker| Filler::new(self.clone(), worker));
        match self.finish.as_ref().map(|finish| finish.scope) {
            None => fillers.map(Producer::into_batches).collect(),
            Some(Scope::Worker) => fillers.flat_map(|filler| combine::open(&self, vec![filler], 1)).collect(),
            Some(Scope::All(partitions)) => combine::open(&self, fillers.collect(), partitions),
        }
    }
}
