//! Combines the states of an aggregate's workers into final rows.

use std::mem;
use std::sync::Arc;

use arcweld_ir::{Batch, Partition};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::coop::consume_budget;

use super::Aggregate;
use super::fill::Filler;
use crate::exec::{Batches, Instance, Producer, batch_of, deferred, in_parallel, run_stock};

/// Smaller states are combined on one thread.
const PARALLEL_BYTES: usize = 1 << 20;

/// The final rows of `fillers`, in `partitions` streams.
pub fn open(sink: &Arc<Aggregate>, fillers: Vec<Filler>, partitions: usize) -> Vec<Batches> {
    let sink = sink.clone();
    deferred(partitions, async move {
        let context = fillers[0].worker.context().clone();
        if fillers[0].is_bounded() {
            // Workers hand over their groups whenever memory is short, and the stock aggregate spills them.
            let partials = fillers.into_iter().map(Producer::into_batches).collect();
            return finish_on_stock(&sink, partials, partitions, &context);
        }
        let filled = in_parallel(fillers.into_iter().map(fill)).await?;
        if filled.iter().all(|filled| filled.filler.instance.is_none()) {
            let partials = filled.into_iter().map(Filled::into_partials).collect();
            return finish_on_stock(&sink, partials, partitions, &context);
        }
        let shares = filled.into_iter().map(|filled| Share::new(&sink, filled)).collect::<Result<_>>()?;
        Ok(exchange(shares, partitions).await?.into_iter().map(Producer::into_batches).collect())
    })
}

fn finish_on_stock(
    sink: &Aggregate,
    partials: Vec<Batches>,
    partitions: usize,
    context: &Arc<TaskContext>,
) -> Result<Vec<Batches>> {
    let Some(finish) = &sink.finish else { return Ok(partials) };
    let (streams, _) = run_stock(&finish.twin, partials, partitions, context)?;
    let in_our_schema = |rows: Batches| {
        let schema = finish.schema.clone();
        rows.map(move |batch| {
            batch.and_then(|batch| batch_of(&schema, batch.columns().to_vec(), batch.num_rows()))
        })
    };
    Ok(streams.into_iter().map(|rows| in_our_schema(rows).boxed()).collect())
}

/// A worker that has had all its input.
struct Filled {
    filler: Filler,
    overflow: Vec<RecordBatch>,
    overflow_memory: MemoryReservation,
}

async fn fill(mut filler: Filler) -> Result<Filled> {
    let (mut overflow, overflow_memory) = (Vec::new(), filler.memory.new_empty());
    while let Some(partials) = filler.next_overflow().await? {
        // Batches are often slices of one large one, which should count once.
        let sizes = partials.columns().iter().map(|column| column.to_data().get_slice_memory_size());
        overflow_memory.grow(sizes.sum::<Result<usize, _>>()?);
        overflow.push(partials);
    }
    Ok(Filled { filler, overflow, overflow_memory })
}

impl Filled {
    fn into_partials(self) -> Batches {
        let memory = self.overflow_memory;
        stream::iter(self.overflow).map(Ok).inspect_ok(move |_| _ = &memory).boxed()
    }
}

/// A state in the pipeline's last layout, with the rows that it has yet to absorb.
struct Share {
    sink: Arc<Aggregate>,
    instance: Instance<Aggregate>,
    partials: Vec<RecordBatch>,
    incoming: Vec<Batch<'static>>,
    memory: MemoryReservation,
    batch_size: usize,
}

impl Share {
    fn new(sink: &Arc<Aggregate>, filled: Filled) -> Result<Share> {
        let Filled { mut filler, overflow: mut partials, overflow_memory } = filled;
        let batch_size = filler.worker.batch_size();
        let variant = filler.worker.last_variant()?;
        if let Some(mut stale) = filler.instance.take_if(|instance| !instance.runs(&variant)) {
            while let Some(rows) = stale.drain(Partition::ALL, batch_size)? {
                partials.push(sink.to_partials(stale.layout(), &rows)?);
            }
        }
        let instance = filler.instance.map_or_else(|| Instance::new(&variant), Ok)?;
        filler.memory.grow(overflow_memory.free());
        Ok(Share {
            sink: sink.clone(),
            instance,
            partials,
            incoming: Vec::new(),
            memory: filler.memory,
            batch_size,
        })
    }

    async fn absorb(&mut self) -> Result<()> {
        for partials in mem::take(&mut self.partials) {
            let rows = self.sink.to_state_rows(self.instance.layout(), &partials)?;
            self.instance.absorb(&rows)?;
            consume_budget().await;
        }
        for rows in mem::take(&mut self.incoming) {
            self.instance.absorb(&rows)?;
            consume_budget().await;
        }
        self.memory.resize(self.instance.bytes());
        Ok(())
    }

    /// Takes out the rows of each of `count` partitions, unless all rows are to come to this share, its `own`. A
    /// state that is partly drained may not merge new rows with those that are left.
    async fn split(mut self, own: usize, count: usize) -> Result<(Share, Vec<(usize, Batch<'static>)>)> {
        self.absorb().await?;
        let mut outgoing = Vec::new();
        for index in (0..count).filter(|_| (own, count) != (0, 1)) {
            while let Some(rows) = self.instance.drain(Partition { index, count }, self.batch_size)? {
                outgoing.push((index, rows));
                consume_budget().await;
            }
        }
        Ok((self, outgoing))
    }
}

/// Leaves each key with one share, of which there are at most `partitions`.
async fn exchange(shares: Vec<Share>, partitions: usize) -> Result<Vec<Share>> {
    let is_large = shares.iter().map(|share| share.memory.size()).sum::<usize>() >= PARALLEL_BYTES;
    let count = if is_large { partitions.min(shares.len()) } else { 1 };
    let splits = shares.into_iter().enumerate().map(|(own, share)| share.split(own, count));
    let split =
        if is_large { in_parallel(splits).await? } else { futures::future::try_join_all(splits).await? };
    let (mut shares, outgoing): (Vec<_>, Vec<_>) = split.into_iter().unzip();
    for (index, rows) in outgoing.into_iter().flatten() {
        shares[index].incoming.push(rows);
    }
    shares.truncate(count);
    Ok(shares)
}

impl Producer for Share {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if !self.incoming.is_empty() {
            self.absorb().await?;
        }
        consume_budget().await;
        let Some(rows) = self.instance.drain(Partition::ALL, self.batch_size)? else { return Ok(None) };
        let partials = self.sink.to_partials(self.instance.layout(), &rows)?;
        self.sink.finish.as_ref().map_or(Ok(partials.clone()), |finish| finish.apply(&partials)).map(Some)
    }
}
