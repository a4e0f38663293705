//! One worker's share of an aggregate.

use std::sync::Arc;

use arcweld_ir::Partition;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};

use super::Aggregate;
use crate::exec::{Instance, Morsel, Producer, Work, Worker};

/// The workers' tables take at most one part in this many of a bounded pool. The final aggregate, which can
/// spill, needs the rest.
const POOL_DIVISOR: usize = 4;

/// Runs a worker's batches into its state.
pub struct Filler {
    sink: Arc<Aggregate>,
    pub worker: Worker<Aggregate>,
    pub instance: Option<Instance<Aggregate>>,
    pub memory: MemoryReservation,
    /// The most that the state may hold, if the pool has a bound that it could pass.
    budget_bytes: Option<usize>,
    /// A state that is on its way out as partials.
    retiring: Option<Instance<Aggregate>>,
    /// A morsel that waits for that.
    waiting: Option<Morsel<Aggregate>>,
}

impl Filler {
    pub fn new(sink: Arc<Aggregate>, worker: Worker<Aggregate>) -> Filler {
        let pool = worker.context().memory_pool();
        let budget_bytes = match pool.memory_limit() {
            _ if sink.keys.is_empty() => None,
            MemoryLimit::Infinite => None,
            MemoryLimit::Finite(bytes) => Some(bytes / POOL_DIVISOR / worker.count()),
            MemoryLimit::Unknown => Some(usize::MAX),
        };
        // A consumer that says it can spill would shrink the others' shares of a fair pool by more than its budget.
        let memory = MemoryConsumer::new("ArcweldAggregate").register(pool);
        Filler { sink, worker, instance: None, memory, budget_bytes, retiring: None, waiting: None }
    }

    /// Whether the groups might not fit in memory.
    pub fn is_bounded(&self) -> bool {
        self.budget_bytes.is_some()
    }

    /// The next partials that cannot stay in the state. After the last, the state holds all other rows.
    pub async fn next_overflow(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(partials) = self.drain_retiring()? {
                return Ok(Some(partials));
            }
            let morsel = match self.waiting.take() {
                Some(morsel) => morsel,
                None => match self.worker.next().await? {
                    Some(Work::Compiled(morsel)) => morsel,
                    Some(Work::Done(partials)) => return Ok(Some(partials)),
                    None => return Ok(None),
                },
            };
            self.retiring = self.instance.take_if(|instance| !instance.takes(&morsel));
            if self.retiring.is_some() {
                self.waiting = Some(morsel);
                continue;
            }
            let bytes = self.worker.run(&mut self.instance, &morsel)?.bytes();
            if !self.reserve(bytes) {
                self.retiring = self.instance.take();
            }
        }
    }

    /// Whether the state may stay at this size.
    fn reserve(&mut self, bytes: usize) -> bool {
        match self.budget_bytes {
            Some(budget) => bytes <= budget && self.memory.try_resize(bytes).is_ok(),
            None => {
                self.memory.resize(bytes);
                true
            }
        }
    }

    fn drain_retiring(&mut self) -> Result<Option<RecordBatch>> {
        let Some(instance) = &mut self.retiring else { return Ok(None) };
        if let Some(rows) = instance.drain(Partition::ALL, self.worker.batch_size())? {
            return self.sink.to_partials(instance.layout(), &rows).map(Some);
        }
        self.retiring = None;
        self.memory.free();
        Ok(None)
    }
}

/// All of the worker's rows, as partials.
impl Producer for Filler {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(partials) = self.next_overflow().await? {
            return Ok(Some(partials));
        }
        self.retiring = self.instance.take();
        self.drain_retiring()
    }
}
