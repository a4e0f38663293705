//! `ArcweldExec`, the DataFusion operator that runs a stage.

mod assumptions;
mod coalesce;
mod dictionaries;
mod explain;
mod fallback;
mod joins;
mod kernel;
mod morsels;
mod profile;
mod router;
mod screen;
mod shared;
mod stock;
mod streams;
mod turns;
mod twin;
mod worker;

use std::sync::Arc;
use std::{fmt, mem};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_datafusion_err, plan_err};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, PlanProperties, StatisticsArgs, StatisticsContext,
};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

pub(crate) use self::assumptions::Assumptions;
pub(crate) use self::coalesce::coalesce;
pub(crate) use self::explain::AnalyzePlanner;
pub(crate) use self::fallback::FallbackExec;
use self::joins::BuildSides;
pub(crate) use self::kernel::{Kernel, Kernels, Merge, Times, Variables};
use self::morsels::{Morsels, WhenPending};
use self::profile::Profile;
use self::router::Router;
use self::screen::Tests;
pub(crate) use self::screen::{Screen, Screens};
pub(crate) use self::shared::{Replay, SharedExec};
use self::stock::FeedExec;
pub(crate) use self::stock::run_stock;
pub(crate) use self::streams::{Batches, Eventually, Producer, batch_of, deferred, in_order, in_parallel};
pub(crate) use self::turns::give_way;
pub(crate) use self::worker::{Instance, Morsel, Work, Worker};
use crate::emit::RowCounts;
use crate::operators::Sink;
use crate::parquet::ParquetScan;
use crate::plan::{PipelineSink, Source, Stage, StockNode, is_file_scan};

/// Runs operators that are fused into compiled pipelines.
pub struct ArcweldExec {
    stage: Stage,
    inputs: Vec<StockNode>,
    properties: Arc<PlanProperties>,
    counts: RowCounts,
    profiles: Vec<Arc<Mutex<Profile>>>,
    metrics: ExecutionPlanMetricsSet,
    /// The partitions of the current run that have not been asked for yet. They keep the work that all share alive
    /// until the plan is dropped, since a parent may still ask for one after it has dropped the others.
    unclaimed: Mutex<Vec<Option<Batches>>>,
}

impl ArcweldExec {
    pub(crate) fn new(stage: Stage, inputs: Vec<StockNode>, properties: Arc<PlanProperties>) -> ArcweldExec {
        ArcweldExec {
            profiles: stage.pipelines.iter().map(|_| Arc::default()).collect(),
            stage,
            inputs,
            properties,
            counts: RowCounts::Skipped,
            metrics: ExecutionPlanMetricsSet::new(),
            unclaimed: Mutex::default(),
        }
    }

    pub(crate) fn stage(&self) -> &Stage {
        &self.stage
    }

    /// A copy that has never run.
    fn fresh(&self, inputs: Vec<StockNode>, counts: RowCounts) -> StockNode {
        Arc::new(ArcweldExec {
            counts,
            ..ArcweldExec::new(self.stage.clone(), inputs, self.properties.clone())
        })
    }

    /// The partitions of a source. Each starts its work when it is first polled.
    fn open(&self, source: Source, context: &Arc<TaskContext>) -> Result<Vec<Batches>> {
        match source {
            Source::Input(child) => Ok(partitions_of(&self.inputs[child], context)),
            Source::Pipeline(index) => match &self.stage.pipelines[index].sink {
                PipelineSink::Output(sink) => self.open_pipeline(index, sink, context),
                PipelineSink::Ordered(sink) => self.open_pipeline(index, sink, context),
                PipelineSink::Aggregate(sink) => self.open_pipeline(index, sink, context),
            },
        }
    }

    /// The partitions of a pipeline's source, which may leave out rows that the pipeline would drop.
    fn open_screened<S: Sink>(&self, router: &Arc<Router<S>>) -> Result<Vec<Batches>> {
        let Router { pipeline, context, .. } = &**router;
        if let Source::Input(child) = pipeline.source
            && let Some(scan) = ParquetScan::of(&self.inputs[child])
            && Tests::of(pipeline).is_some()
        {
            let router = router.clone();
            return Ok(partitions_of(&scan.screened(Screens::new(move || router.screen())), context));
        }
        self.open(pipeline.source, context)
    }

    fn when_pending(&self, source: Source) -> WhenPending {
        match source {
            Source::Input(child) if is_file_scan(&self.inputs[child]) => WhenPending::Wait,
            _ => WhenPending::TryOthers,
        }
    }

    fn open_pipeline<S: Sink>(
        &self,
        index: usize,
        sink: &Arc<S>,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<Batches>> {
        let (pipeline, profile) = (&self.stage.pipelines[index], &self.profiles[index]);
        let partitions = match pipeline
            .joins
            .first()
            .and_then(|placed| Some((placed, placed.join.spilling.as_ref()?)))
        {
            Some((placed, spilling)) if is_bounded(context) => {
                profile.lock().failure = Some("under a memory limit, DataFusion's join can spill".to_owned());
                let join = spilling(
                    self.inputs[placed.build].clone(),
                    FeedExec::new(&placed.planned_probe, self.open(pipeline.source, context)?),
                )?;
                partitions_of(&join, context)
            }
            _ => {
                let builds =
                    pipeline.joins.iter().map(|placed| partitions_of(&self.inputs[placed.build], context));
                let build_sides = BuildSides::new(pipeline, builds.collect(), context);
                let leftovers = pipeline.leftovers().cloned().zip(build_sides.last());
                let router =
                    Arc::new(Router::new(pipeline, sink, &build_sides, context, profile, self.counts)?);
                let source = self.open_screened(&router)?;
                let partitions = sink.clone().open(Worker::team(
                    router,
                    build_sides,
                    Morsels::divide(source, pipeline.lanes, self.when_pending(pipeline.source)),
                ));
                match leftovers {
                    Some((leftovers, rows)) => leftovers.open(rows, partitions),
                    None => partitions,
                }
            }
        };
        if self.counts == RowCounts::Skipped {
            return Ok(partitions);
        }
        let count = |batches: Batches| {
            let profile = profile.clone();
            batches.inspect_ok(move |batch| profile.lock().sink_rows += batch.num_rows()).boxed()
        };
        Ok(partitions.into_iter().map(count).collect())
    }

    /// The operators of DataFusion that this runs in place of.
    pub fn replaced(&self) -> impl Iterator<Item = &Arc<dyn ExecutionPlan>> {
        self.stage.pipelines.iter().flat_map(|pipeline| &pipeline.replaced)
    }

    /// For each expression but a bare column, the parts of it that DataFusion evaluates inside the compiled loop.
    pub fn host_calls(&self) -> Vec<Vec<String>> {
        let expressions = self.stage.pipelines.iter().flat_map(|pipeline| pipeline.expressions());
        expressions.filter(|expr| expr.as_column().is_none()).map(|expr| expr.delegated()).collect()
    }

    /// How many rows its pipelines have given to compiled code so far.
    pub fn compiled_rows(&self) -> usize {
        self.profiles.iter().map(|profile| profile.lock().compiled_rows()).sum()
    }
}

/// Whether the memory pool may refuse a request.
pub(crate) fn is_bounded(context: &TaskContext) -> bool {
    !matches!(context.memory_pool().memory_limit(), MemoryLimit::Infinite)
}

/// The partitions of an operator. Each is executed when it is first polled.
fn partitions_of(plan: &StockNode, context: &Arc<TaskContext>) -> Vec<Batches> {
    let execute = |partition| {
        let (plan, context) = (plan.clone(), context.clone());
        async move { plan.execute(partition, context) }.try_flatten_stream().boxed()
    };
    (0..plan.output_partitioning().partition_count()).map(execute).collect()
}

impl fmt::Debug for ArcweldExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fused: Vec<&str> = self.replaced().map(|node| node.name()).collect();
        f.debug_struct(self.name()).field("fused", &fused).field("inputs", &self.inputs).finish()
    }
}

impl ExecutionPlan for ArcweldExec {
    fn name(&self) -> &str {
        "ArcweldExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&StockNode> {
        self.inputs.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        for node in self.replaced() {
            if node.apply_expressions(f)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    fn dynamic_expressions_produced(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.replaced().flat_map(|node| node.dynamic_expressions_produced()).collect()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<StockNode>) -> Result<StockNode> {
        let shape = |input: &StockNode| {
            let partitioning = input.output_partitioning();
            (
                mem::discriminant(partitioning),
                partitioning.partition_count(),
                input.output_ordering().cloned(),
            )
        };
        if !children.iter().map(shape).eq(self.inputs.iter().map(shape)) {
            return plan_err!(
                "the partitioning or order under ArcweldExec changed: arcweld's rule must run last"
            );
        }
        Ok(self.fresh(children, self.counts))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut unclaimed = self.unclaimed.lock();
        if unclaimed.get(partition).is_none_or(Option::is_none) {
            let last = Source::Pipeline(self.stage.pipelines.len() - 1);
            *unclaimed = self.open(last, &context)?.into_iter().map(Some).collect();
        }
        let batches = unclaimed.get_mut(partition).and_then(Option::take);
        let batches = batches.ok_or_else(|| internal_datafusion_err!("there is no partition {partition}"))?;
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let counted = batches.inspect_ok(move |batch| metrics.record_output(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), counted)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        match self.replaced().last() {
            Some(root) if args.partition().is_none() => StatisticsContext::new().compute(root.as_ref(), args),
            _ => Ok(Arc::new(Statistics::new_unknown(&self.schema()))),
        }
    }
}
