//! The groups that one thread holds, and how they stay within its share of memory.

use std::mem;
use std::sync::Arc;

use arcweld_ir::{Batch, Parcel, Partition};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use tokio::task::yield_now;

use super::Aggregate;
use super::disk::Disk;
use super::layout::Layout;
use crate::exec::Instance;
use crate::expr::to_datafusion_error;

/// The radix partitions of a state that has outgrown the caches.
pub const PARTITIONS: usize = 256;

/// An aggregate takes at most one part in this many of a bounded pool, if it can spill.
const POOL_DIVISOR: usize = 2;

/// Parcels are first checked for repeated keys at this size, and again each time that they have tripled.
const FIRST_COMPACTION_BYTES: usize = 64 << 20;

/// The most partials to part among files at once.
const WRITE_BYTES: usize = 16 << 20;

/// Rows with keys that may repeat: in a state, in the parcels that it has scattered, and as partials.
pub struct Groups {
    pub sink: Arc<Aggregate>,
    pub context: Arc<TaskContext>,
    pub instance: Option<Instance<Aggregate>>,
    /// Those of each partition, or none at all.
    parcels: Vec<Vec<Parcel>>,
    parcel_bytes: usize,
    compaction_bytes: usize,
    partials: Vec<RecordBatch>,
    partial_bytes: usize,
    pub memory: MemoryReservation,
    budget_bytes: usize,
}

impl Groups {
    /// No groups, for one of `workers`.
    pub fn new(sink: Arc<Aggregate>, context: Arc<TaskContext>, workers: usize) -> Groups {
        let budget_bytes = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(bytes) if context.runtime_env().disk_manager.tmp_files_enabled() => {
                bytes / POOL_DIVISOR / workers
            }
            _ => usize::MAX,
        };
        Groups {
            // A consumer that says it can spill would shrink the others' shares of a fair pool, however small it is.
            memory: MemoryConsumer::new("ArcweldAggregate").register(context.memory_pool()),
            sink,
            context,
            instance: None,
            parcels: Vec::new(),
            parcel_bytes: 0,
            compaction_bytes: FIRST_COMPACTION_BYTES,
            partials: Vec::new(),
            partial_bytes: 0,
            budget_bytes,
        }
    }

    pub fn bytes(&self) -> usize {
        self.instance.as_ref().map_or(0, Instance::bytes) + self.parcel_bytes + self.partial_bytes
    }

    /// Counts what it holds in the pool, whether or not there is room.
    pub fn count(&self) {
        self.memory.resize(self.bytes());
    }

    /// Whether it may stay at this size. If so, that is counted.
    pub fn fits(&self) -> bool {
        if self.sink.key_count() == 0 {
            self.count();
            return true;
        }
        self.bytes() <= self.budget_bytes && self.memory.try_resize(self.bytes()).is_ok()
    }

    pub fn is_crowded(&self) -> bool {
        self.instance.as_ref().is_some_and(Instance::is_crowded)
    }

    pub fn is_scattered(&self) -> bool {
        !self.parcels.is_empty()
    }

    /// Keeps partials as they are.
    pub fn hold(&mut self, partials: RecordBatch) -> Result<()> {
        // Batches are often slices of one large one, which should count once.
        let sizes = partials.columns().iter().map(|column| column.to_data().get_slice_memory_size());
        self.partial_bytes += sizes.sum::<Result<usize, _>>()?;
        self.partials.push(partials);
        Ok(())
    }

    pub fn take_partials(&mut self) -> Vec<RecordBatch> {
        self.partial_bytes = 0;
        mem::take(&mut self.partials)
    }

    /// Merges partials into the state, which must be there.
    pub fn absorb(&mut self, partials: &RecordBatch) -> Result<()> {
        let instance = self.instance.as_mut().expect("a state is made before it absorbs");
        let rows = self.sink.to_state_rows(instance.layout(), partials)?;
        instance.absorb(&rows)
    }

    /// Merges parcels of its own variant into the state, which must be there.
    pub fn gather(&mut self, parcels: Vec<Parcel>) -> Result<()> {
        let instance = self.instance.as_mut().expect("a state is made before it gathers");
        instance.state().gather(parcels).map_err(to_datafusion_error)
    }

    /// Takes some rows out of the state or its parcels, if any are left.
    pub fn drain(&mut self) -> Result<Option<RecordBatch>> {
        self.drain_as(Aggregate::to_partials)
    }

    /// As [`drain`](Self::drain), with another way to make the batch.
    pub fn drain_as(
        &mut self,
        convert: impl FnOnce(&Aggregate, &Layout, &Batch<'_>) -> Result<RecordBatch>,
    ) -> Result<Option<RecordBatch>> {
        while let Some(instance) = &mut self.instance {
            if let Some(rows) = instance.drain(Partition::ALL, self.context.session_config().batch_size())? {
                return convert(&self.sink, instance.layout(), &rows).map(Some);
            }
            let Some(parcels) = self.parcels.pop() else { break };
            self.parcel_bytes -= bytes_of(&parcels);
            self.gather(parcels)?;
        }
        Ok(None)
    }

    /// Moves the state's rows to parcels.
    pub fn scatter(&mut self) -> Result<()> {
        let Some(instance) = &mut self.instance else { return Ok(()) };
        let scattered = instance.state().scatter(PARTITIONS).map_err(to_datafusion_error)?;
        self.parcel_bytes += bytes_of(&scattered);
        self.parcels.resize_with(PARTITIONS, Vec::new);
        self.parcels.iter_mut().zip(scattered).for_each(|(parcels, parcel)| parcels.push(parcel));
        Ok(())
    }

    /// The parcels of each partition, with all of the state's rows.
    pub fn take_parcels(&mut self) -> Result<Vec<Vec<Parcel>>> {
        self.scatter()?;
        self.parcel_bytes = 0;
        self.instance = self.instance.as_ref().map(Instance::empty_like).transpose()?;
        Ok(mem::take(&mut self.parcels))
    }

    /// Does what is due after it has grown: scatters a large state, merges repeated keys, or moves all to `disk`.
    pub async fn make_room(&mut self, disk: &Disk) -> Result<()> {
        let is_short = !self.fits();
        if self.is_crowded() || (is_short && self.is_scattered()) {
            self.scatter()?;
            if is_short || self.parcel_bytes >= self.compaction_bytes {
                self.compact().await?;
            }
        } else if !is_short {
            return Ok(());
        }
        if self.fits() { Ok(()) } else { self.spill(disk).await }
    }

    /// Merges each partition's parcels into one, unless the first shows that this would not halve them.
    async fn compact(&mut self) -> Result<()> {
        let Some(mut scratch) = self.instance.as_ref().map(Instance::empty_like).transpose()? else {
            return Ok(());
        };
        for (index, parcels) in self.parcels.iter_mut().enumerate() {
            let before = bytes_of(parcels);
            scratch.state().gather(mem::take(parcels)).map_err(to_datafusion_error)?;
            *parcels = scratch.state().scatter(1).map_err(to_datafusion_error)?;
            self.parcel_bytes = self.parcel_bytes - before + bytes_of(parcels);
            if index == 0 && 2 * bytes_of(parcels) > before {
                break;
            }
            yield_now().await;
        }
        self.compaction_bytes = FIRST_COMPACTION_BYTES.max(3 * self.parcel_bytes);
        Ok(())
    }

    /// Moves all its rows to `disk`.
    pub async fn spill(&mut self, disk: &Disk) -> Result<()> {
        if self.is_scattered() {
            self.scatter()?;
        }
        while let Some(partials) = self.drain()? {
            self.hold(partials)?;
            if self.partial_bytes >= WRITE_BYTES.min(self.budget_bytes / 2) {
                disk.write(self.take_partials()).await?;
            }
        }
        disk.write(self.take_partials()).await?;
        self.count();
        Ok(())
    }
}

pub fn bytes_of(parcels: &[Parcel]) -> usize {
    parcels.iter().map(|parcel| parcel.bytes).sum()
}
