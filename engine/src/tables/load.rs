//! Streams of batches into blocks, and blocks into a snapshot.

use std::mem;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::prelude::SessionConfig;
use futures::stream::{self, FuturesOrdered};
use futures::{StreamExt, TryStreamExt};

use super::chunk::Chunk;
use super::snapshot::{Snapshot, StoredColumn, number_blocks, widen};
use crate::exec::{Batches, batch_of, in_parallel};

/// A block holds this many batches. Compiled code gets through a batch of narrow columns so fast that handing it
/// the next one would take much of the time.
const BATCHES_PER_BLOCK: usize = 4;

/// A block takes no more batches past this size, which keeps strings within 32-bit offsets.
const MAX_BLOCK_BYTES: usize = 64 << 20;

/// Some rows, with a chunk for each column.
pub struct Block {
    pub rows: usize,
    chunks: Vec<Chunk>,
}

impl Block {
    /// The block of the rows of `batches`.
    pub fn pack(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<Block> {
        let all = match batches {
            [only] => only.clone(),
            _ => concat_batches(schema, batches)?,
        };
        Ok(Block {
            rows: all.num_rows(),
            chunks: all.columns().iter().map(Chunk::pack).collect::<Result<_>>()?,
        })
    }

    /// Its rows, as users see them.
    pub fn unpack(&self, schema: &SchemaRef) -> Result<RecordBatch> {
        let columns = self.chunks.iter().zip(schema.fields());
        let columns =
            columns.map(|(chunk, field)| widen(&chunk.array, chunk.entries.as_ref(), field.data_type()));
        batch_of(schema, columns.collect::<Result<_>>()?, self.rows)
    }
}

impl Snapshot {
    /// A block of a snapshot that [`Loader::seal`] made.
    pub fn block(&self, block: usize) -> Block {
        Block {
            rows: self.block_rows[block],
            chunks: self.columns.iter().map(|column| column.chunk(block)).collect(),
        }
    }
}

/// Packs rows of one schema.
#[derive(Clone)]
pub struct Loader {
    schema: SchemaRef,
    block_rows: usize,
    threads: usize,
}

impl Loader {
    pub fn new(schema: SchemaRef, config: &SessionConfig) -> Loader {
        Loader {
            schema,
            block_rows: config.batch_size() * BATCHES_PER_BLOCK,
            threads: config.target_partitions(),
        }
    }

    /// Whether so many rows, which take so many bytes as users see them, may be joined into one block.
    pub fn can_join(&self, rows: usize, bytes: usize) -> bool {
        // Joining arrays of these types can overflow their keys or offsets.
        let keeps_apart = |data_type: &DataType| {
            data_type.is_nested()
                || matches!(data_type, DataType::Dictionary(..) | DataType::RunEndEncoded(..))
        };
        rows <= self.block_rows
            && bytes <= MAX_BLOCK_BYTES
            && !self.schema.fields().iter().any(|field| keeps_apart(field.data_type()))
    }

    /// The blocks of each stream, in order. Only a few blocks a thread are ever held unpacked.
    pub async fn blocks(&self, partitions: Vec<Batches>) -> Result<Vec<Vec<Block>>> {
        let in_flight = self.threads.div_ceil(partitions.len().max(1));
        in_parallel(partitions.into_iter().map(|batches| self.clone().blocks_of(batches, in_flight))).await
    }

    async fn blocks_of(self, mut batches: Batches, in_flight: usize) -> Result<Vec<Block>> {
        let pack = |batches: Vec<RecordBatch>| {
            let schema = self.schema.clone();
            spawn(move || Block::pack(&schema, &batches))
        };
        let (mut blocks, mut packing) = (Vec::new(), FuturesOrdered::new());
        let (mut held, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while let Some(batch) = batches.try_next().await? {
            for start in (0..batch.num_rows()).step_by(self.block_rows) {
                let part =
                    self.conform(&batch.slice(start, self.block_rows.min(batch.num_rows() - start)))?;
                let part_bytes = bytes_in(&part)?;
                if !held.is_empty() && !self.can_join(rows + part.num_rows(), bytes + part_bytes) {
                    if packing.len() >= in_flight {
                        blocks.extend(packing.try_next().await?);
                    }
                    packing.push_back(pack(mem::take(&mut held)));
                    (rows, bytes) = (0, 0);
                }
                (rows, bytes) = (rows + part.num_rows(), bytes + part_bytes);
                held.push(part);
            }
        }
        packing.extend((!held.is_empty()).then(|| pack(held)));
        blocks.extend(packing.try_collect::<Vec<_>>().await?);
        Ok(blocks)
    }

    /// The batch with the table's very types: a plan may give others that mean the same.
    fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns = columns.map(|(column, field)| cast(column, field.data_type()));
        batch_of(&self.schema, columns.collect::<Result<_, _>>()?, batch.num_rows())
    }

    /// The snapshot of these partitions, of which some blocks may come from an `earlier` one.
    pub async fn seal(&self, partitions: Vec<Vec<Block>>, earlier: Option<&Snapshot>) -> Result<Snapshot> {
        let numbers = number_blocks(partitions.iter().map(Vec::len));
        let block_rows = partitions.iter().flatten().map(|block| block.rows).collect();
        let mut columns = vec![Vec::new(); self.schema.fields().len()];
        for block in partitions.into_iter().flatten() {
            columns.iter_mut().zip(block.chunks).for_each(|(column, chunk)| column.push(chunk));
        }
        let known = |column: usize| -> Option<ArrayRef> { earlier?.columns[column].entries.clone() };
        let jobs = columns.into_iter().enumerate().map(|(column, chunks)| {
            let (data_type, known) = (self.schema.field(column).data_type().clone(), known(column));
            spawn(move || StoredColumn::pack(&data_type, chunks, known.as_ref()).map(Arc::new))
        });
        let columns = stream::iter(jobs).buffered(self.threads).try_collect().await?;
        Ok(Snapshot { schema: self.schema.clone(), columns, block_rows, partitions: numbers })
    }
}

/// The size of a batch's rows, without what it shares with others.
pub fn bytes_in(batch: &RecordBatch) -> Result<usize> {
    let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
    Ok(sizes.sum::<Result<usize, _>>()?)
}

/// Starts a job on a task, which stops if the future is dropped.
fn spawn<T: Send + 'static>(
    job: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let task = SpawnedTask::spawn(async move { job() });
    async move { task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))? }
}
