//! Window functions over sorted rows, a chunk of whole partitions at a time.

mod frames;
mod running;

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, make_comparator};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};

use self::frames::Frames;
pub use self::running::{Reach, Running, Total};
use super::all_narrowed;
use super::held::Held;
use crate::exec::{Batches, Kernels, Producer, batch_of, give_way, run_stock};
use crate::plan::StockNode;

/// A chunk ends at the first end of a partition after this many batches' worth of rows.
const CHUNK_BATCHES: usize = 4;

/// What the work on a row takes for each function, and once more for the frames.
const ROW_BYTES: usize = 64;

/// A worker holds at most one part in this many of a bounded pool.
const POOL_DIVISOR: usize = 8;

pub struct Window {
    pub partition_by: Vec<usize>,
    pub order_by: Vec<usize>,
    pub functions: Vec<Function>,
    /// The stock operator that does the same.
    pub twin: StockNode,
    pub input_schema: SchemaRef,
    pub schema: SchemaRef,
}

pub enum Function {
    Rank(Ranking),
    /// A column's value this many rows further on, or else the one value in `default`.
    Shift {
        column: usize,
        offset: i64,
        default: ArrayRef,
    },
    Running(Running),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
}

impl Window {
    pub(super) fn open(self: &Arc<Self>, input: Batches, kernels: &Kernels) -> Batches {
        let row_bytes = ROW_BYTES * (self.functions.len() + 1);
        let held = Held::new(MemoryConsumer::new("ArcweldWindow"), &kernels.context, POOL_DIVISOR, row_bytes);
        let (window, kernels, input) = (self.clone(), kernels.clone(), Some(input));
        Chunks {
            window,
            kernels,
            input,
            held,
            done: VecDeque::new(),
            done_memory: None,
            stock: None,
            seen_rows: 0,
        }
        .into_batches()
    }

    /// Whether any function tells a row's peers from the rest of its partition.
    fn needs_peers(&self) -> bool {
        self.functions.iter().any(|function| match function {
            Function::Rank(ranking) => *ranking != Ranking::RowNumber,
            Function::Shift { .. } => false,
            Function::Running(running) => running.reach == Reach::Peers,
        })
    }

    /// How many rows at the start of `batch` are in the partition that `earlier` ends in.
    fn continuing_rows(&self, earlier: &RecordBatch, batch: &RecordBatch) -> Result<usize> {
        let compare = |column: &usize| {
            make_comparator(earlier.column(*column), batch.column(*column), SortOptions::default())
        };
        let comparators = self.partition_by.iter().map(compare).collect::<Result<Vec<_>, _>>()?;
        let continues =
            |row: &usize| comparators.iter().all(|compare| compare(earlier.num_rows() - 1, *row).is_eq());
        Ok((0..batch.num_rows()).take_while(continues).count())
    }

    /// Whole partitions, with a column for each function.
    async fn evaluate(&self, chunk: &[RecordBatch], kernels: &Kernels) -> Result<Vec<RecordBatch>> {
        let frames = Frames::new(self, chunk, kernels).await?;
        let mut results = Vec::new();
        for function in &self.functions {
            results.push(match function {
                Function::Rank(ranking) => frames.rank(*ranking).await?,
                Function::Shift { column, offset, default } => {
                    frames.shift(*column, *offset, default).await?
                }
                Function::Running(running) => running.evaluate(&frames).await?,
            });
        }
        let mut start = 0;
        let extend = |batch: &RecordBatch| {
            let (own, rows) = (&batch.columns()[..self.input_schema.fields().len()], batch.num_rows());
            let columns =
                own.iter().cloned().chain(results.iter().map(|result| result.slice(start, rows))).collect();
            start += rows;
            batch_of(&self.schema, columns, rows)
        };
        chunk.iter().map(extend).collect()
    }
}

/// One worker's rows.
struct Chunks {
    window: Arc<Window>,
    kernels: Kernels,
    input: Option<Batches>,
    /// It starts with the first row of a partition.
    held: Held,
    done: VecDeque<RecordBatch>,
    done_memory: Option<MemoryReservation>,
    /// The output for all the remaining rows, once the stock operator has them.
    stock: Option<Batches>,
    seen_rows: usize,
}

impl Chunks {
    async fn add(&mut self, batch: RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        self.seen_rows += rows;
        let is_full = self.held.rows >= CHUNK_BATCHES * self.kernels.context.session_config().batch_size();
        let continuing = match self.held.batches.last() {
            Some(earlier) if is_full && self.kernels.repay(self.seen_rows) => {
                self.window.continuing_rows(earlier, &batch)?
            }
            _ => rows,
        };
        let mut has_room = continuing == 0 || self.held.push(batch.slice(0, continuing));
        if continuing < rows {
            has_room = has_room && self.finish_chunk().await?;
            has_room &= self.held.push(batch.slice(continuing, rows - continuing));
        }
        if has_room { Ok(()) } else { self.hand_over() }
    }

    /// Evaluates the rows that it holds, unless a kernel does not compile.
    async fn finish_chunk(&mut self) -> Result<bool> {
        let evaluated = self.window.evaluate(&self.held.batches, &self.kernels).await;
        let Some(batches) = self.kernels.unless_refused(evaluated)? else { return Ok(false) };
        (self.done, self.done_memory) = (batches.into(), Some(self.held.take().1));
        Ok(true)
    }

    /// Leaves the rest to the stock operator, which needs no compile, and may not need a whole partition at once.
    fn hand_over(&mut self) -> Result<()> {
        self.kernels.count_stock();
        let rest = stream::iter(self.held.take().0).map(Ok).chain(stream::iter(self.input.take()).flatten());
        let rest = all_narrowed(rest.boxed(), &self.window.input_schema);
        let twin = std::slice::from_ref(&self.window.twin);
        self.stock = run_stock(twin, vec![rest], 1, &self.kernels.context)?.0.pop();
        Ok(())
    }
}

impl Producer for Chunks {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            give_way().await;
            if let Some(batch) = self.done.pop_front() {
                return Ok(Some(batch));
            }
            self.done_memory = None;
            if let Some(stock) = &mut self.stock {
                return stock.try_next().await;
            }
            let Some(input) = &mut self.input else { return Ok(None) };
            if let Some(batch) = input.try_next().await? {
                self.add(batch).await?;
                continue;
            }
            self.input = None;
            if self.held.rows > 0 && !(self.kernels.repay(self.seen_rows) && self.finish_chunk().await?) {
                self.hand_over()?;
            }
        }
    }
}
