//! Batches that a sink holds, counted in the memory pool.

use std::mem;

use arcweld_ir::{ColumnType, Value};
use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};

use crate::columns::{column_type, to_column};
use crate::expr::to_datafusion_error;

pub struct Held {
    pub batches: Vec<RecordBatch>,
    pub rows: usize,
    pub memory: MemoryReservation,
    pub budget_bytes: usize,
    /// What the work on a row will take, besides the row.
    row_bytes: usize,
    counter: RecordBatchMemoryCounter,
}

impl Held {
    /// It takes at most one part in `divisor` of a bounded pool.
    pub fn new(consumer: MemoryConsumer, context: &TaskContext, divisor: usize, row_bytes: usize) -> Held {
        let budget_bytes = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(bytes) => bytes / divisor,
            MemoryLimit::Infinite | MemoryLimit::Unknown => usize::MAX,
        };
        let (memory, counter) = (consumer.register(context.memory_pool()), RecordBatchMemoryCounter::new());
        Held { batches: Vec::new(), rows: 0, memory, budget_bytes, row_bytes, counter }
    }

    /// Adds a batch, and says whether there was room for it. If not, the batches must be let go of at once.
    #[must_use]
    pub fn push(&mut self, batch: RecordBatch) -> bool {
        let bytes = self.counter.count_batch(&batch) + batch.num_rows() * self.row_bytes;
        self.rows += batch.num_rows();
        self.batches.push(batch);
        self.memory.size() + bytes <= self.budget_bytes && self.memory.try_grow(bytes).is_ok()
    }

    /// All the batches, and the memory that they count for.
    pub fn take(&mut self) -> (Vec<RecordBatch>, MemoryReservation) {
        (self.rows, self.counter) = (0, RecordBatchMemoryCounter::new());
        (mem::take(&mut self.batches), self.memory.take())
    }
}

/// The type that reads a column of each of one or more batches.
pub fn type_in(batches: &[RecordBatch], column: usize) -> Result<ColumnType> {
    let data_type = batches[0].column(column).data_type();
    let ty = column_type(data_type).ok_or_else(|| internal_datafusion_err!("cannot read {data_type}"))?;
    Ok(ColumnType { nullable: batches.iter().any(|batch| batch.column(column).is_nullable()), ..ty })
}

/// An array as a kernel's argument.
pub fn argument(array: &dyn Array) -> Result<Value<'_>> {
    Ok(to_column(array).map_err(to_datafusion_error)?.into())
}
