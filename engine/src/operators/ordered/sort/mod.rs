//! Sorts rows in memory, or in runs that are spilled and merged.

mod cutoff;
mod order;
mod run;
mod words;

use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::sorts::streaming_merge::{SortedSpillFile, StreamingMergeBuilder};
use futures::{StreamExt, TryStreamExt, stream};

pub use self::cutoff::{Cutoff, TopK};
use self::run::Run;
use super::held::Held;
use super::{SortKey, all_narrowed};
use crate::exec::{Batches, Kernels, batch_of, deferred, give_way, in_parallel, is_bounded, run_stock};
use crate::plan::StockNode;

/// The workers hold at most one part in this many of a bounded pool, which leaves room for merges and for the
/// operators around them.
const POOL_DIVISOR: usize = 2;

/// A row's words, and the copy of its first that is made while its bucket is sorted.
const ROW_BYTES: usize = 8 * (words::MOST_WORDS + 1);

/// DataFusion's merge reserves this many times a file's largest batch, or half of that if it must.
const MERGE_BATCHES: usize = 4;

/// Fewer candidates for a top-k are ranked with no kernel: each time, their ranges would call for another.
const TRIM_KERNEL_ROWS: usize = 1 << 16;

pub struct Sort {
    pub keys: Vec<SortKey>,
    /// The same keys, for DataFusion's merge.
    pub ordering: LexOrdering,
    pub top_k: Option<Arc<TopK>>,
    /// Whether all workers' rows come out as one partition. If not, each worker's are one.
    pub is_merged: bool,
    pub rows_schema: SchemaRef,
    pub schema: SchemaRef,
    /// Stock operators that do the same.
    pub twin: Vec<StockNode>,
}

impl Sort {
    pub(super) fn open(
        self: &Arc<Self>,
        inputs: Vec<Batches>,
        cutoff: Option<Arc<Cutoff>>,
        kernels: &Kernels,
    ) -> Vec<Batches> {
        let (context, workers) = (kernels.context.clone(), inputs.len());
        let partitions = if self.is_merged { 1 } else { workers };
        if is_bounded(&context) && !context.runtime_env().disk_manager.tmp_files_enabled() {
            // With nowhere to spill, only DataFusion's own sort is sure to fit wherever that one fits.
            kernels.count_stock();
            let inputs = inputs.into_iter().map(|rows| all_narrowed(rows, &self.schema)).collect();
            let twin = self.twin.clone();
            return deferred(
                partitions,
                async move { Ok(run_stock(&twin, inputs, partitions, &context)?.0) },
            );
        }
        let threads = (context.session_config().target_partitions() / partitions).max(1);
        let fill = |input| {
            let consumer = MemoryConsumer::new("ArcweldSort").with_can_spill(true);
            let held = Held::new(consumer, &context, POOL_DIVISOR * workers, ROW_BYTES);
            let (sort, kernels, cutoff) = (self.clone(), kernels.clone(), cutoff.clone());
            Collector { sort, kernels, cutoff, held, spills: Vec::new() }.fill(input)
        };
        let finish = |fills: Vec<_>| {
            let sorted = async move { finish(in_parallel(fills.into_iter()).await?, threads).await };
            all_narrowed(stream::once(sorted).try_flatten().boxed(), &self.schema)
        };
        match self.is_merged {
            true => vec![finish(inputs.into_iter().map(fill).collect())],
            false => inputs.into_iter().map(|input| finish(vec![fill(input)])).collect(),
        }
    }

    fn fetch(&self) -> Option<usize> {
        self.top_k.as_ref().map(|top| top.fetch)
    }

    /// The rows of `batches` in order, up to the fetch.
    async fn sorted(&self, batches: Vec<RecordBatch>, kernels: &Kernels, threads: usize) -> Result<Batches> {
        let run = Arc::new(Run::new(batches));
        let mut order = None;
        if run.rows > 0 && kernels.repay(run.rows) {
            order = kernels.unless_refused(order::of(&run, &self.keys, kernels, threads).await)?;
        }
        if order.is_none() && run.rows > 0 {
            kernels.count_stock();
        }
        let order = order.map_or_else(|| self.by_comparing(&run), Ok)?;
        Ok(self.gather(run, order, kernels, threads))
    }

    fn by_comparing(&self, run: &Run) -> Result<Vec<Vec<u64>>> {
        Ok(vec![run.compare(&self.keys, &run.numbers(), self.fetch())?])
    }

    fn gather(&self, run: Arc<Run>, mut order: Vec<Vec<u64>>, kernels: &Kernels, threads: usize) -> Batches {
        let mut wanted = self.fetch().unwrap_or(usize::MAX);
        for bucket in &mut order {
            bucket.truncate(wanted);
            wanted -= bucket.len();
        }
        run.into_batches(order, &self.rows_schema, kernels.context.session_config().batch_size(), threads)
    }
}

/// One worker's rows.
struct Collector {
    sort: Arc<Sort>,
    kernels: Kernels,
    cutoff: Option<Arc<Cutoff>>,
    held: Held,
    spills: Vec<SortedSpillFile>,
}

impl Collector {
    async fn fill(mut self, mut input: Batches) -> Result<Collector> {
        while let Some(batch) = input.try_next().await? {
            let mut has_room = self.held.push(batch);
            if let Some(fetch) = self.sort.fetch()
                && (self.held.rows / 2 >= fetch || (!has_room && self.held.rows > fetch))
            {
                has_room = self.trim().await?;
            }
            if !has_room {
                self.spill().await?;
            }
            give_way().await;
        }
        Ok(self)
    }

    /// Keeps only the rows that a top-k can still want, and says whether there is room for them.
    async fn trim(&mut self) -> Result<bool> {
        let is_large = self.held.rows >= TRIM_KERNEL_ROWS;
        let (batches, memory) = self.held.take();
        let sorted = if is_large {
            self.sort.sorted(batches, &self.kernels, 1).await?
        } else {
            let run = Arc::new(Run::new(batches));
            let order = self.sort.by_comparing(&run)?;
            self.sort.gather(run, order, &self.kernels, 1)
        };
        let best: Vec<RecordBatch> = sorted.map(|batch| compacted(&batch?)).try_collect().await?;
        drop(memory);
        if let (Some(cutoff), Some(last)) = (&self.cutoff, best.last()) {
            cutoff.tighten(&last.slice(last.num_rows() - 1, 1))?;
        }
        Ok(best.into_iter().map(|batch| self.held.push(batch)).filter(|has_room| !has_room).count() == 0)
    }

    fn spill_manager(&self) -> SpillManager {
        let (context, metrics) =
            (&self.kernels.context, SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0));
        SpillManager::new(context.runtime_env(), metrics, self.sort.rows_schema.clone())
            .with_compression_type(context.session_config().spill_compression())
    }

    /// Writes the rows that it holds to a file, in order.
    async fn spill(&mut self) -> Result<()> {
        let (batches, _memory) = self.held.take();
        if batches.is_empty() {
            return Ok(());
        }
        let mut sorted = self.sort.sorted(batches, &self.kernels, 1).await?;
        let mut file = self.spill_manager().create_in_progress_file("ArcweldSort")?;
        let mut max_record_batch_memory = 0;
        while let Some(batch) = sorted.try_next().await? {
            max_record_batch_memory = max_record_batch_memory.max(file.append_batch(&batch)?);
            tokio::task::yield_now().await;
        }
        self.spills.extend(file.finish()?.map(|file| SortedSpillFile { file, max_record_batch_memory }));
        Ok(())
    }
}

/// The rows of one or more workers, in order.
async fn finish(mut collectors: Vec<Collector>, threads: usize) -> Result<Batches> {
    let (sort, kernels) = (collectors[0].sort.clone(), collectors[0].kernels.clone());
    if collectors.iter().all(|collector| collector.spills.is_empty()) {
        let (batches, memory): (Vec<_>, Vec<MemoryReservation>) =
            collectors.iter_mut().map(|collector| collector.held.take()).unzip();
        let sorted = sort.sorted(batches.into_iter().flatten().collect(), &kernels, threads).await?;
        return Ok(holding(sorted, memory));
    }
    let spill_rest = |mut collector: Collector| async move { collector.spill().await.map(|()| collector) };
    let mut collectors = in_parallel(collectors.into_iter().map(spill_rest)).await?;
    let files: Vec<_> = collectors.iter_mut().flat_map(|each| each.spills.drain(..)).collect();
    // A merge takes all the memory that it can get, which would leave none for the other partitions' merges.
    let budget = collectors.iter().map(|each| each.held.budget_bytes).fold(0, usize::saturating_add);
    let needs = || files.iter().map(|file| MERGE_BATCHES * file.max_record_batch_memory);
    let (bytes, memory) =
        (budget.min(needs().sum()).max(needs().max().unwrap_or(0)), collectors[0].held.memory.take());
    memory.resize(bytes);
    let share: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(bytes));
    let merge = StreamingMergeBuilder::new()
        .with_sorted_spill_files(files)
        .with_spill_manager(collectors[0].spill_manager())
        .with_reservation(MemoryConsumer::new("ArcweldSort").register(&share))
        .with_schema(sort.rows_schema.clone())
        .with_expressions(&sort.ordering)
        .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
        .with_batch_size(kernels.context.session_config().batch_size())
        .with_fetch(sort.fetch());
    Ok(holding(merge.build()?.boxed(), vec![memory]))
}

/// The batches, with memory that stays reserved until the last is out.
fn holding(batches: Batches, memory: Vec<MemoryReservation>) -> Batches {
    let release = stream::iter(iter::from_fn(move || {
        memory.iter().for_each(|memory| _ = memory.free());
        None
    }));
    batches.chain(release).boxed()
}

/// The batch with strings of its own, so that a few rows do not keep large buffers alive.
fn compacted(batch: &RecordBatch) -> Result<RecordBatch> {
    let compact = |column: &ArrayRef| -> ArrayRef {
        match column.data_type() {
            DataType::Utf8View => Arc::new(column.as_string_view().gc()),
            DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
            _ => column.clone(),
        }
    };
    batch_of(&batch.schema(), batch.columns().iter().map(compact).collect(), batch.num_rows())
}
