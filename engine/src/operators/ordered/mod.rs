//! The sink for work that depends on the order of rows: sorts, windows and limits on groups.
//!
//! The pipeline's loop writes rows as an [`Output`] does, with a column for each key or argument. The sink holds
//! them as batches, and writes [kernels](Kernels) that fit the values that came.

mod group_limit;
mod held;
mod sort;
pub mod window;

use std::sync::Arc;

use arcweld_ir::{Builder, Expr};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, future};

pub use self::group_limit::GroupLimit;
use self::sort::Cutoff;
pub use self::sort::{Sort, TopK};
use self::window::Window;
use super::{Output, Sink};
use crate::emit::{Body, Row};
use crate::exec::{Batches, Instance, Producer, Work, Worker, batch_of};
use crate::expr::SqlExpr;

/// What a stock top-k spends on a row that it drops, in additions.
const CUTOFF_COST: usize = 4;

pub struct Ordered {
    pub rows: Output,
    pub task: Task,
}

pub enum Task {
    Sort(Arc<Sort>),
    Window(Arc<Window>),
    GroupLimit(Arc<GroupLimit>),
}

/// A column to order rows by.
#[derive(Clone, Copy)]
pub struct SortKey {
    pub column: usize,
    pub options: SortOptions,
}

impl Ordered {
    fn top_k(&self) -> Option<&Arc<TopK>> {
        match &self.task {
            Task::Sort(sort) => sort.top_k.as_ref(),
            _ => None,
        }
    }

    /// The rows of one worker, in no empty batch.
    fn rows_of(self: &Arc<Self>, worker: Worker<Ordered>, cutoff: Option<Arc<Cutoff>>) -> Batches {
        let (batch_size, is_top_k) = (worker.batch_size(), cutoff.is_some());
        let rows = match worker.bare_source().filter(|_| !is_top_k) {
            Some(source) => source,
            None => Rows { sink: self.clone(), worker, instance: None, cutoff }.into_batches(),
        };
        // A row that waited for a full batch could not tighten the cutoff.
        let rows = if is_top_k { rows } else { self.rows.coalesce(rows, batch_size) };
        rows.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
    }
}

impl Sink for Ordered {
    type Layout = <Output as Sink>::Layout;

    const IS_STREAMING: bool = true;

    fn expressions(&self) -> Vec<&SqlExpr> {
        self.rows
            .expressions()
            .into_iter()
            .chain(self.top_k().into_iter().flat_map(|top| &top.values))
            .collect()
    }

    fn cost(&self) -> usize {
        self.top_k().map_or(0, |top| top.values.len() * CUTOFF_COST)
    }

    fn consume(&self, body: &mut Body, row: &Row) -> (Builder, Expr, Self::Layout) {
        self.top_k().iter().for_each(|top| top.guard(body, row));
        self.rows.consume(body, row)
    }

    fn open(self: Arc<Self>, workers: Vec<Worker<Self>>) -> Vec<Batches> {
        let Some(kernels) = workers.first().map(Worker::kernels) else { return Vec::new() };
        let (count, cutoff) = (workers.len(), self.top_k().map(Cutoff::new));
        let inputs = workers.into_iter().map(|worker| self.rows_of(worker, cutoff.clone()));
        match &self.task {
            Task::Sort(sort) => sort.open(inputs.collect(), cutoff.clone(), &kernels),
            Task::Window(window) => inputs.map(|input| window.open(input, &kernels)).collect(),
            Task::GroupLimit(limit) => inputs.map(|input| limit.open(input, count, &kernels)).collect(),
        }
    }
}

/// A batch for each of the source's that has a row left.
struct Rows {
    sink: Arc<Ordered>,
    worker: Worker<Ordered>,
    instance: Option<Instance<Ordered>>,
    cutoff: Option<Arc<Cutoff>>,
}

impl Producer for Rows {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(arguments) = self.cutoff.as_ref().and_then(|cutoff| cutoff.arguments()) {
                self.worker.rebind(arguments);
            }
            let batch = match (self.worker.next().await?, &self.cutoff) {
                (None, _) => return Ok(None),
                (Some(Work::Done(batch)), None) => Some(batch),
                (Some(Work::Done(batch)), Some(cutoff)) => Some(cutoff.filter(batch)?),
                (Some(Work::Compiled(morsel)), _) => {
                    self.sink.rows.run(&mut self.worker, &mut self.instance, &morsel)?
                }
            };
            if batch.is_some() {
                return Ok(batch);
            }
        }
    }
}

/// The rows without the columns that were added to those of `schema`.
fn narrowed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    batch_of(schema, batch.columns()[..schema.fields().len()].to_vec(), batch.num_rows())
}

/// As [`narrowed`], for each batch.
fn all_narrowed(batches: Batches, schema: &SchemaRef) -> Batches {
    let schema = schema.clone();
    batches.map(move |batch| narrowed(&batch?, &schema)).boxed()
}
