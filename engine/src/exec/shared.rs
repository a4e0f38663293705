//! Computes a repeated part of a plan once.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{DataFusionError, Result, Statistics, internal_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::{Batches, Eventually, in_parallel, is_bounded, partitions_of};
use crate::plan::StockNode;

/// Stands above each of some equal plans. The first to be executed runs, and all of them hand on its rows.
#[derive(Debug)]
pub struct SharedExec {
    pub input: StockNode,
    pub replay: Arc<Replay>,
}

/// What the copies share.
pub struct Replay {
    /// The partitions of all copies.
    readers: usize,
    /// The rows of a run, and how many partitions have not asked for them yet.
    run: Mutex<Option<(Eventually<Arc<Rows>>, usize)>>,
}

struct Rows {
    /// Each partition's batches, up to its end or its error. Rows come out before a later row's error.
    partitions: Vec<Vec<Result<RecordBatch, Arc<DataFusionError>>>>,
    _memory: MemoryReservation,
}

impl Replay {
    pub fn new(readers: usize) -> Replay {
        Replay { readers, run: Mutex::default() }
    }

    /// The last reader takes the rows with it, so they are freed once it ends.
    fn claim(&self, input: &StockNode, context: &Arc<TaskContext>) -> Eventually<Arc<Rows>> {
        let mut run = self.run.lock();
        let (rows, readers) = run
            .take()
            .unwrap_or_else(|| (Eventually::new(collect(input.clone(), context.clone())), self.readers));
        *run = (readers > 1).then(|| (rows.clone(), readers - 1));
        rows
    }
}

async fn collect(input: StockNode, context: Arc<TaskContext>) -> Result<Arc<Rows>> {
    let read = |mut batches: Batches| async move {
        let mut read = Vec::new();
        while read.last().is_none_or(Result::is_ok)
            && let Some(batch) = batches.next().await
        {
            read.push(batch.map_err(Arc::new));
        }
        Ok(read)
    };
    let jobs: Vec<_> = partitions_of(&input, &context).into_iter().map(read).collect();
    let (partitions, mut counter) = (in_parallel(jobs.into_iter()).await?, RecordBatchMemoryCounter::new());
    let memory = MemoryConsumer::new("ArcweldShared").register(context.memory_pool());
    memory.grow(partitions.iter().flatten().flatten().map(|batch| counter.count_batch(batch)).sum());
    Ok(Arc::new(Rows { partitions, _memory: memory }))
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} readers", self.readers)
    }
}

impl DisplayAs for SharedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let copies = self.replay.readers / self.properties().partitioning.partition_count();
        write!(f, "{}: one of {copies} copies runs", self.name())
    }
}

impl ExecutionPlan for SharedExec {
    fn name(&self) -> &str {
        "ArcweldShared"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&StockNode> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<StockNode>) -> Result<StockNode> {
        let Ok([input]) = <[_; 1]>::try_from(children) else { return internal_err!("expected one child") };
        Ok(Arc::new(SharedExec { input, replay: self.replay.clone() }))
    }

    /// A copy that runs again, as in a recursive query, would upset the count of readers.
    fn reset_state(self: Arc<Self>) -> Result<StockNode> {
        Ok(self.input.clone())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        // Kept rows could not be spilled.
        if is_bounded(&context) {
            return self.input.execute(partition, context);
        }
        let replay = move |rows: Arc<Rows>| {
            let batch = move |at: usize| Some(rows.partitions.get(partition)?.get(at)?.clone());
            stream::iter((0..).map_while(batch)).map_err(DataFusionError::Shared)
        };
        let batches = self.replay.claim(&self.input, &context).get().map_ok(replay).try_flatten_stream();
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches.boxed()))))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(inputs[0].clone())
    }
}
