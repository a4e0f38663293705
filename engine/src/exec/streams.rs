//! Streams of batches, and the tasks that feed them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::{JoinSet, SpawnedTask};
use datafusion::common::{DataFusionError, Result};
use futures::future::{self, BoxFuture, Shared};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::give_way;

/// One partition's rows. Dropping it stops the work that only it needs.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A stream of batches, written as an `async fn`.
pub trait Producer: Send + Sized + 'static {
    /// The next batch. It is not called again after the end or an error.
    fn next(&mut self) -> impl Future<Output = Result<Option<RecordBatch>>> + Send;

    /// The stream, which drops the producer as soon as it ends.
    fn into_batches(self) -> Batches {
        let step =
            |mut producer: Self| async move { Ok(producer.next().await?.map(|batch| (batch, producer))) };
        stream::try_unfold(self, step).boxed()
    }
}

/// A batch that may have no columns.
pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// Lets another thread take the task that this one has just woken. Tokio keeps the last such task for the waker's
/// thread, where it would wait through a long run of batches while a core stands idle. An empty task displaces it.
pub(super) fn free_woken_task() {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(future::ready(()));
    }
}

/// A value that is computed once, by whoever waits for it. Dropping the last copy stops that, or frees it.
#[derive(Clone)]
pub struct Eventually<T>(Shared<BoxFuture<'static, Result<T, Arc<DataFusionError>>>>);

impl<T: Clone> Eventually<T> {
    pub fn new(compute: impl Future<Output = Result<T>> + Send + 'static) -> Eventually<T> {
        Eventually(compute.map_err(Arc::new).boxed().shared())
    }

    pub fn get(&self) -> impl Future<Output = Result<T>> + use<T> {
        let may_wake_others = self.0.peek().is_none();
        self.0
            .clone()
            .inspect(move |_| {
                if may_wake_others {
                    free_woken_task()
                }
            })
            .map_err(DataFusionError::Shared)
    }

    /// The value, if it is there.
    pub fn peek(&self) -> Option<T> {
        self.0.peek()?.as_ref().ok().cloned()
    }
}

/// `count` streams that come from `prepare`, which starts when any is polled and stops when all are dropped. Those
/// that it does not give are empty.
pub fn deferred(
    count: usize,
    prepare: impl Future<Output = Result<Vec<Batches>>> + Send + 'static,
) -> Vec<Batches> {
    let for_taking =
        |streams: Vec<Batches>| Arc::new(Mutex::new(streams.into_iter().map(Some).collect::<Vec<_>>()));
    let prepared = Eventually::new(prepare.map_ok(for_taking));
    let take = |partition: usize| {
        let own = prepared.get().map_ok(move |streams| {
            let own = streams.lock().get_mut(partition).and_then(Option::take);
            own.unwrap_or_else(|| stream::empty().boxed())
        });
        own.try_flatten_stream().boxed()
    };
    (0..count).map(take).collect()
}

/// The results of jobs, in order. They run a little ahead of whoever reads them, on tasks if `threads` is over one.
pub fn in_order<T, Job>(jobs: Vec<Job>, threads: usize) -> BoxStream<'static, Result<T>>
where
    T: Send + 'static,
    Job: Future<Output = Result<T>> + Send + 'static,
{
    if threads == 1 {
        return stream::iter(jobs).then(|job| give_way().then(|()| job)).boxed();
    }
    let join = |joined: Result<Result<T>, _>| {
        joined.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
    };
    stream::iter(jobs)
        .map(|job| SpawnedTask::spawn(job).join_unwind())
        .buffered(2 * threads)
        .map(join)
        .boxed()
}

/// The results of jobs that each run on a task, in order. The first error stops the rest, as does dropping this.
pub async fn in_parallel<T, Job>(jobs: impl Iterator<Item = Job>) -> Result<Vec<T>>
where
    T: Send + 'static,
    Job: Future<Output = Result<T>> + Send + 'static,
{
    let mut jobs: Vec<Job> = jobs.collect();
    if let Some(only) = (jobs.len() == 1).then(|| jobs.pop()).flatten() {
        return Ok(vec![only.await?]);
    }
    let mut tasks = JoinSet::new();
    for (position, job) in jobs.into_iter().enumerate() {
        tasks.spawn(job.map_ok(move |result| (position, result)));
    }
    let mut results = Vec::new();
    while let Some(joined) = tasks.join_next().await {
        results.push(joined.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??);
    }
    results.sort_by_key(|(position, _)| *position);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
