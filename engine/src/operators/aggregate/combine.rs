//! Combines what an aggregate's workers hold, so that each key is with one of them.
//!
//! States that stayed small or dense keep their rows where they are, and only give up the keys that they share.
//! Larger ones meet in radix partitions, or on disk, and each partition or file is [finished](super::finish) apart.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, future, stream};
use tokio::task::yield_now;

use super::disk::Disk;
use super::fill::{Advance, Filler};
use super::finish::{Backlog, Finisher, Part};
use super::groups::{Groups, PARTITIONS};
use super::{Aggregate, Pace, Scope};
use crate::exec::{
    Batches, Instance, Producer, batch_of, deferred, give_way, in_parallel, is_bounded, run_stock,
};
use crate::expr::to_datafusion_error;

/// Smaller states are combined on one thread.
const PARALLEL_BYTES: usize = 1 << 20;

/// Pairs of states are compared on one thread, so that is only done with a few, of bounded size.
const MOST_PAIRED_STATES: usize = 4;
const MOST_PAIRED_BYTES: usize = 1 << 30;

/// The files of one aggregate, which are all open at once.
const FILES: usize = 64;

/// The final rows of `fillers`, in `partitions` streams.
pub fn open(sink: &Arc<Aggregate>, fillers: Vec<Filler>, partitions: usize) -> Vec<Batches> {
    let sink = sink.clone();
    deferred(partitions, async move {
        let context = fillers[0].groups.context.clone();
        if sink.pace == Pace::InOrder {
            let partials = fillers.into_iter().map(Producer::into_batches).collect();
            return finish_on_stock(&sink, partials, partitions, &as_for_single(&sink, context));
        }
        let files = (FILES * fillers.len() / fillers[0].worker.count()).max(FILES / 8);
        let disk = Arc::new(Disk::new(&sink, &context, files, 0));
        let fillers = in_parallel(fillers.into_iter().map(|filler| fill(filler, disk.clone()))).await?;
        // A stock table of no groups may already take more than a pool has.
        let needs_own_table =
            is_bounded(&context) && sink.key_count() > 0 && fillers[0].worker.last_variant().is_ok();
        if disk.is_empty()
            && !needs_own_table
            && fillers.iter().all(|filler| filler.groups.instance.is_none())
        {
            let partials = fillers.into_iter().map(|filler| into_partials(filler.groups)).collect();
            return finish_on_stock(&sink, partials, partitions, &context);
        }
        let is_large = fillers.iter().map(|filler| filler.groups.bytes()).sum::<usize>() >= PARALLEL_BYTES;
        let settling = fillers.into_iter().map(|filler| settle(filler, disk.clone()));
        let all =
            if is_large { in_parallel(settling).await? } else { future::try_join_all(settling).await? };
        let (all, parts) = exchange(all, disk).await?;

        let backlog = Arc::new(Backlog::new(parts, &context));
        let mut outputs: Vec<Vec<Batches>> = (0..partitions).map(|_| Vec::new()).collect();
        for (index, groups) in all.into_iter().enumerate() {
            outputs[index % partitions].push(Finisher::new(groups, backlog.clone()).into_batches());
        }
        Ok(outputs.into_iter().map(|streams| stream::iter(streams).flatten().boxed()).collect())
    })
}

/// DataFusion runs a single aggregate of sorted input on its older stream, which makes do with less memory than the
/// one for a final aggregate.
fn as_for_single(sink: &Aggregate, context: Arc<TaskContext>) -> Arc<TaskContext> {
    if !(is_bounded(&context)
        && sink.finish.as_ref().is_some_and(|finish| matches!(finish.scope, Scope::Worker)))
    {
        return context;
    }
    let mut config = context.session_config().clone();
    config.options_mut().execution.enable_migration_aggregate = false;
    Arc::new(TaskContext::default().with_session_config(config).with_runtime(context.runtime_env()))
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

fn into_partials(mut groups: Groups) -> Batches {
    // They count until the stock aggregate takes them, and counts them itself.
    stream::iter(groups.take_partials()).map(Ok).inspect_ok(move |_| groups.count()).boxed()
}

async fn fill(mut filler: Filler, disk: Arc<Disk>) -> Result<Filler> {
    while let Some(advance) = filler.advance().await? {
        if let Advance::Partials(partials) = advance {
            filler.groups.hold(partials)?;
        }
        filler.groups.make_room(&disk).await?;
    }
    Ok(filler)
}

/// The groups of a worker that has had all its input, in the pipeline's last variant and with no partials.
async fn settle(filler: Filler, disk: Arc<Disk>) -> Result<Groups> {
    let Filler { worker, mut groups, .. } = filler;
    let variant = worker.last_variant()?;
    drop(worker);
    if !disk.is_empty() {
        groups.spill(&disk).await?;
    }
    if !groups.instance.as_ref().is_some_and(|instance| instance.runs(&variant)) {
        while let Some(partials) = groups.drain()? {
            groups.hold(partials)?;
            give_way().await;
        }
        groups.instance = Some(Instance::new(&variant)?);
    }
    for partials in groups.take_partials() {
        groups.absorb(&partials)?;
        groups.make_room(&disk).await?;
        give_way().await;
    }
    Ok(groups)
}

/// Leaves each key in one of the states, or in one of some parts.
async fn exchange(mut all: Vec<Groups>, disk: Arc<Disk>) -> Result<(Vec<Groups>, Vec<Part>)> {
    let bytes: usize = all.iter().map(Groups::bytes).sum();
    let can_pair = bytes < PARALLEL_BYTES || (all.len() <= MOST_PAIRED_STATES && bytes <= MOST_PAIRED_BYTES);
    if !disk.is_empty() {
        let spill = |mut groups: Groups| {
            let disk = disk.clone();
            async move { groups.spill(&disk).await.map(|()| groups) }
        };
        let all = in_parallel(all.into_iter().map(spill)).await?;
        return Ok((all, disk.finish()?.into_iter().map(Part::File).collect()));
    }
    if (can_pair || all.len() == 1) && !all.iter().any(Groups::is_scattered) {
        for giver in (1..all.len()).rev() {
            let (takers, [giver, ..]) = all.split_at_mut(giver) else { continue };
            for taker in takers {
                if let (Some(giver), Some(taker)) = (&mut giver.instance, &mut taker.instance) {
                    giver.state().yield_to(taker.state()).map_err(to_datafusion_error)?;
                }
                if bytes >= PARALLEL_BYTES {
                    yield_now().await;
                }
            }
        }
        all.iter().for_each(Groups::count);
        return Ok((all, Vec::new()));
    }
    let scatter = |mut groups: Groups| async move { groups.take_parcels().map(|parcels| (groups, parcels)) };
    let (all, scattered): (Vec<Groups>, Vec<_>) =
        in_parallel(all.into_iter().map(scatter)).await?.into_iter().unzip();
    all.iter().for_each(Groups::count);
    let mut partitions: Vec<Vec<_>> = (0..PARTITIONS).map(|_| Vec::new()).collect();
    for parcels in scattered {
        partitions.iter_mut().zip(parcels).for_each(|(partition, parcels)| partition.extend(parcels));
    }
    Ok((all, partitions.into_iter().map(Part::Parcels).collect()))
}
