//! Turns groups into final rows, one part at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arcweld_ir::Parcel;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::task::yield_now;

use super::disk::{Disk, Spilled};
use super::groups::{Groups, bytes_of};
use crate::exec::{Producer, give_way};

/// A file whose groups do not fit in memory is parted into this many.
const FILES_OF_A_FILE: usize = 8;

/// Parting a file makes no room below this size, which a state of few groups may have.
const LEAST_PARTED_BYTES: usize = 256 << 10;

/// A file that has been parted this often is finished in memory: its keys may well have one hash.
const MOST_DEPTH: u64 = 6;

/// All the rows of some keys.
pub enum Part {
    Parcels(Vec<Parcel>),
    File(Spilled),
}

impl Part {
    fn bytes(&self) -> usize {
        if let Part::Parcels(parcels) = self { bytes_of(parcels) } else { 0 }
    }
}

/// The parts that no stream has taken yet.
pub struct Backlog {
    parts: Mutex<Vec<Part>>,
    memory: MemoryReservation,
}

impl Backlog {
    pub fn new(parts: Vec<Part>, context: &TaskContext) -> Backlog {
        let memory = MemoryConsumer::new("ArcweldAggregate").register(context.memory_pool());
        memory.grow(parts.iter().map(Part::bytes).sum());
        Backlog { parts: Mutex::new(parts), memory }
    }

    fn take(&self) -> Option<Part> {
        let part = self.parts.lock().pop()?;
        self.memory.shrink(part.bytes());
        Some(part)
    }
}

/// The final rows of some groups that have each key once, and then those of any part that is left.
pub struct Finisher {
    groups: Groups,
    backlog: Arc<Backlog>,
    /// What stands for keys that nothing reads, which are then neither unpacked nor checked.
    blank_keys: Vec<ArrayRef>,
}

impl Finisher {
    pub fn new(groups: Groups, backlog: Arc<Backlog>) -> Finisher {
        Finisher { groups, backlog, blank_keys: Vec::new() }
    }

    fn drain(&mut self) -> Result<Option<RecordBatch>> {
        if !self.groups.sink.finish.as_ref().is_some_and(|finish| finish.keys_are_unread.load(Relaxed)) {
            return self.groups.drain();
        }
        self.groups.drain_as(|sink, layout, rows| {
            if self.blank_keys.first().is_none_or(|key| key.len() < rows.rows) {
                let blank = |field: &FieldRef| {
                    ScalarValue::new_default(field.data_type())?.to_array_of_size(rows.rows)
                };
                self.blank_keys = sink.partial_schema.fields()[..sink.key_count()]
                    .iter()
                    .map(blank)
                    .collect::<Result<_>>()?;
            }
            sink.with_keys(self.blank_keys.iter().map(|key| key.slice(0, rows.rows)).collect(), layout, rows)
        })
    }

    async fn load(&mut self, file: Spilled) -> Result<()> {
        let (groups, depth) = (&mut self.groups, file.depth + 1);
        let disk = Disk::new(&groups.sink, &groups.context, FILES_OF_A_FILE, depth);
        let (mut batches, mut batch_count) = (file.read()?, 0);
        while let Some(partials) = batches.try_next().await? {
            groups.absorb(&partials)?;
            batch_count += 1;
            let may_part = depth <= MOST_DEPTH && batch_count > 1 && groups.bytes() > LEAST_PARTED_BYTES;
            if may_part && !groups.fits() {
                groups.spill(&disk).await?;
            }
            yield_now().await;
        }
        if !disk.is_empty() {
            groups.spill(&disk).await?;
            let files = disk.finish()?;
            self.backlog.parts.lock().extend(files.into_iter().map(Part::File));
        }
        Ok(())
    }
}

impl Producer for Finisher {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            give_way().await;
            if let Some(partials) = self.drain()? {
                let finish = self.groups.sink.finish.as_ref();
                return finish.map_or(Ok(partials.clone()), |finish| finish.apply(&partials)).map(Some);
            }
            match self.backlog.take() {
                Some(Part::Parcels(parcels)) => self.groups.gather(parcels)?,
                Some(Part::File(file)) => self.load(file).await?,
                None => return Ok(None),
            }
            self.groups.count();
            yield_now().await;
        }
    }
}
