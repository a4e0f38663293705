//! Collects a join's build side.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{Result, resources_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::Join;
use crate::exec::{Batches, batch_of, give_way, in_parallel, is_bounded};

/// The type of a build row's position among all of them.
pub const ROW_NUMBER: DataType = DataType::UInt32;

/// Some rows of the build side.
pub struct Chunk {
    pub batch: RecordBatch,
    pub keys: Vec<ArrayRef>,
}

/// All rows of a build side, partition after partition.
pub struct BuildRows {
    pub chunks: Vec<Chunk>,
    pub len: usize,
    pub memory: Arc<MemoryReservation>,
}

impl BuildRows {
    /// Reads each partition on a task of its own, and then prunes the probe side's scans.
    pub async fn collect(
        join: &Arc<Join>,
        partitions: Vec<Batches>,
        context: &TaskContext,
    ) -> Result<BuildRows> {
        let memory = Arc::new(MemoryConsumer::new("ArcweldJoinInput").register(context.memory_pool()));
        let counter = Arc::new(Mutex::new(RecordBatchMemoryCounter::new()));
        let is_bounded = is_bounded(context);
        let half_full = context.session_config().batch_size() / 2;
        let read = |mut batches: Batches| {
            let (join, memory, counter) = (join.clone(), memory.clone(), counter.clone());
            async move {
                let mut chunks = Vec::new();
                while let Some(batch) = batches.try_next().await? {
                    if batch.num_rows() > 0 {
                        let batch =
                            if is_bounded && batch.num_rows() < half_full { copied(&batch)? } else { batch };
                        memory.try_grow(counter.lock().count_batch(&batch))?;
                        let keys = join.keys.iter().map(|key| (key.build)(&batch)).collect::<Result<_>>()?;
                        chunks.push(Chunk { batch, keys });
                    }
                    give_way().await;
                }
                Ok(chunks)
            }
        };
        let jobs: Vec<_> = partitions.into_iter().map(read).collect();
        let chunks: Vec<Chunk> = in_parallel(jobs.into_iter()).await?.into_iter().flatten().collect();
        let len = chunks.iter().map(|chunk| chunk.batch.num_rows()).sum();
        let mut rows = BuildRows { chunks, len, memory };
        if join.leftovers.is_some() {
            rows.number(join)?;
        }
        join.prune.iter().try_for_each(|prune| prune(&rows))?;
        Ok(rows)
    }

    fn number(&mut self, join: &Join) -> Result<()> {
        let too_many = |_| resources_datafusion_err!("a join's build side has more than {} rows", u32::MAX);
        let numbers = UInt32Array::from_iter_values(0..u32::try_from(self.len).map_err(too_many)?);
        let mut start = 0;
        for Chunk { batch, .. } in &mut self.chunks {
            let rows = batch.num_rows();
            let columns = [batch.columns(), &[Arc::new(numbers.slice(start, rows))]].concat();
            *batch = batch_of(&join.build_schema, columns, rows)?;
            start += rows;
        }
        Ok(())
    }
}

/// The rows in buffers of their own size. A short batch often has room for a full one, and all of that would count.
fn copied(batch: &RecordBatch) -> Result<RecordBatch> {
    let rows = UInt32Array::from_iter_values(0..batch.num_rows() as u32);
    batch_of(&batch.schema(), take_arrays(batch.columns(), &rows, None)?, batch.num_rows())
}
