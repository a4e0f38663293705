//! Compiles what a task runs below its shuffle writer.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arcweld::{ArcweldExec, CutStages};
use ballista_core::JobId;
use ballista_core::execution_plans::{
    BufferExec, OrderedRangeRepartitionExec, PartitionedBoundedWindowAggExec, PerPartitionFilterExec,
    PrefixMergeExec, RangeFilterExec, RangeShuffleReaderExec, RangeShuffleWriterExec, RuntimeStatsExec,
    SortShuffleWriterExec, UnorderedRangeRepartitionExec,
};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Partitioning, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::metrics::{Count, MetricValue, MetricsSet};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Metric, PlanProperties,
    replace_children_if_necessary,
};
use datafusion::prelude::SessionConfig;

use crate::connections::Connections;

type Plan = Arc<dyn ExecutionPlan>;

/// The engine of a Ballista executor that compiles its tasks. They all share one cache of code.
pub struct CompilingEngine(DefaultExecutionEngine);

impl Default for CompilingEngine {
    fn default() -> CompilingEngine {
        CompilingEngine(DefaultExecutionEngine::with_client_pool(Arc::new(Connections::default())))
    }
}

impl ExecutionEngine for CompilingEngine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        output_partitions: Vec<usize>,
        writer: Plan,
        work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let writer = match writer.children()[..] {
            [planned] if !is_shuffle_reader(planned) && !writer.exists(|node| Ok(is_tracked(node)))? => {
                let is_shuffled = writer.is::<SortShuffleWriterExec>();
                let task = TaskExec { planned: planned.clone(), is_shuffled, running: OnceLock::new() };
                replace_children_if_necessary(writer.clone(), vec![Arc::new(task)])?
            }
            _ => writer.clone(),
        };
        self.0.create_query_stage_exec(job, stage, task, output_partitions, writer, work_dir, config)
    }
}

/// Whether it is a leaf that reads no files. Ballista must find such a one to set it up.
fn is_shuffle_reader(node: &Plan) -> bool {
    node.children().is_empty() && !node.is::<DataSourceExec>()
}

/// Whether Ballista looks for this operator, to number partitions or to take its state, so that it must run as
/// it was planned.
fn is_tracked(node: &Plan) -> bool {
    node.is::<RepartitionExec>()
        || node.is::<BufferExec>()
        || node.is::<OrderedRangeRepartitionExec>()
        || node.is::<UnorderedRangeRepartitionExec>()
        || node.is::<PartitionedBoundedWindowAggExec>()
        || node.is::<PerPartitionFilterExec>()
        || node.is::<PrefixMergeExec>()
        || node.is::<RangeFilterExec>()
        || node.is::<RangeShuffleReaderExec>()
        || node.is::<RangeShuffleWriterExec>()
        || node.is::<RuntimeStatsExec>()
}

/// Looks like the planned operator, and runs it and all below it compiled.
///
/// The scheduler matches metrics to its own plan by position, so the plan must keep its shape. Compiling waits
/// until the task runs, when Ballista has set up the shuffle readers.
#[derive(Debug)]
struct TaskExec {
    planned: Plan,
    /// Whether the writer deals the rows out anew, so that their partitions do not matter.
    is_shuffled: bool,
    running: OnceLock<Plan>,
}

impl TaskExec {
    fn compile(&self, options: &ConfigOptions) -> Plan {
        match CutStages.optimize(self.planned.clone(), options) {
            Ok(compiled) if self.keeps_rows_in_place(&compiled) => compiled,
            Ok(_) => self.planned.clone(),
            Err(error) => {
                log::warn!("a task runs uncompiled: {error}");
                self.planned.clone()
            }
        }
    }

    /// A task has only some of a stage's partitions. Hashing rows among those would not put them back where
    /// the whole stage has them, so compiled code may move rows only where nothing relies on their places.
    fn keeps_rows_in_place(&self, compiled: &Plan) -> bool {
        let is_split = |plan: &Plan| plan.output_partitioning().partition_count() > 1;
        let is_hashed =
            |plan: &Plan| is_split(plan) && matches!(plan.output_partitioning(), Partitioning::Hash(..));
        let rehashes = compiled.exists(|node| Ok(node.is::<RepartitionExec>() && is_split(node)));
        matches!(rehashes, Ok(false)) && (self.is_shuffled || is_hashed(compiled) == is_hashed(&self.planned))
    }
}

fn compiled_rows(plan: &Plan) -> usize {
    let own = plan.downcast_ref::<ArcweldExec>().map_or(0, ArcweldExec::compiled_rows);
    own + plan.children().into_iter().map(compiled_rows).sum::<usize>()
}

impl DisplayAs for TaskExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.planned.fmt_as(format, f)
    }
}

impl ExecutionPlan for TaskExec {
    fn name(&self) -> &str {
        self.planned.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.planned.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.planned.children()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.planned.apply_expressions(f)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let planned = replace_children_if_necessary(self.planned.clone(), children)?;
        Ok(Arc::new(TaskExec { planned, is_shuffled: self.is_shuffled, running: OnceLock::new() }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.running
            .get_or_init(|| self.compile(context.session_config().options()))
            .execute(partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let (mut metrics, count) = (self.planned.metrics()?, Count::new());
        count.add(self.running.get().map_or(0, compiled_rows));
        metrics.push(Arc::new(Metric::new(MetricValue::Count { name: "compiled_rows".into(), count }, None)));
        Some(metrics)
    }
}
