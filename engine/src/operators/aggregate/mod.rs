//! The sink that groups rows and folds them.
//!
//! Whatever leaves a worker before the end does so as *partials*: batches in the schema of DataFusion's partial
//! aggregate, with the keys and then a column for each accumulator. Stock operators produce and take the same, so
//! a query can change tier, change code or run out of memory at any batch.

mod combine;
mod disk;
mod fill;
mod finish;
mod groups;
mod keys;
mod layout;
mod moments;
mod partials;
mod sets;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arcweld_ir::{Builder, Expr, MergeOp};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;

use self::fill::Filler;
use self::layout::Layout;
pub use self::sets::GroupingSets;
use super::Sink;
use crate::emit::{Body, Row};
use crate::exec::{Batches, Producer, Worker, batch_of};
use crate::expr::SqlExpr;
use crate::plan::StockNode;

/// What hashing and comparing one key costs a stock aggregate, in additions.
const KEY_COST: usize = 12;

pub struct Aggregate {
    pub keys: Vec<SqlExpr>,
    pub sets: Option<GroupingSets>,
    pub pace: Pace,
    pub accumulators: Vec<Accumulator>,
    pub partial_schema: SchemaRef,
    /// `None` if the partials are the output.
    pub finish: Option<Finish>,
}

impl Aggregate {
    /// How many columns of the partials are keys.
    pub fn key_count(&self) -> usize {
        self.keys.len() + usize::from(self.sets.is_some())
    }
}

/// When a worker lets go of its groups.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// At the end of its input.
    Whole,
    /// After each batch. A state drains in the order that keys first came, so they keep the input's order.
    InOrder,
    /// Now and then, to see whether it has this many, which is all that a `LIMIT` needs.
    UpTo(usize),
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
    And,
    Or,
    Xor,
    /// Its argument is the mean of as many rows as the accumulator `count` adds.
    Mean {
        count: usize,
    },
    /// `Σ(x − x̄)(y − ȳ)` for two [means](Fold::Mean). Its argument is that of the same rows.
    Comoment {
        count: usize,
        means: [usize; 2],
    },
}

impl Fold {
    fn op(self) -> MergeOp {
        match self {
            Fold::Count | Fold::Sum | Fold::Mean { .. } | Fold::Comoment { .. } => MergeOp::Add,
            Fold::And => MergeOp::And,
            Fold::Or => MergeOp::Or,
            Fold::Xor => MergeOp::Xor,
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
    /// Whether any values will do for the keys. It is set once the pipeline that reads the rows is planned.
    pub keys_are_unread: AtomicBool,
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
        let per_accumulator = if self.key_count() == 0 { 1 } else { 3 };
        let sets = self.sets.as_ref().map_or(1, |sets| sets.ids.len());
        sets * (self.key_count() * KEY_COST + self.accumulators.len() * per_accumulator)
    }

    fn needs_code_to_fit(&self) -> bool {
        // A stock partial aggregate of sorted rows can let go of no group until its run ends.
        self.pace == Pace::InOrder && self.finish.is_some()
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
