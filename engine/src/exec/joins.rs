//! The build sides of a pipeline's joins, in one run.

use std::sync::Arc;

use arcweld_ir::Cancellation;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use futures::TryStreamExt;

use super::streams::free_woken_task;
use super::{Batches, Eventually, in_order, in_parallel, is_bounded};
use crate::Settings;
use crate::backends::Target;
use crate::operators::join::{BuildRows, Coding, Join, Table};
use crate::plan::{Columns, Pipeline, PipelineSink};

/// A table of fewer rows is built in a moment, on the task that needs it.
const BLOCKING_ROWS: usize = 1 << 18;

/// The rows of each join's build side. They are freed with the last copy of this.
#[derive(Clone)]
pub struct BuildSides {
    pipeline: Arc<Pipeline>,
    rows: Vec<Rows>,
    sizes: Eventually<Option<JoinSizes>>,
}

type Rows = Eventually<Arc<BuildRows>>;

/// How much work a pipeline's joins are.
#[derive(Clone, Copy)]
pub struct JoinSizes {
    /// The rows of all build sides.
    pub build_rows: usize,
    /// Those of the joins that [search](Join::searches).
    pub searched_rows: usize,
    /// The pairs that a source row makes in the joins that have no keys.
    pub fan_out: usize,
}

impl JoinSizes {
    const NONE: JoinSizes = JoinSizes { build_rows: 0, searched_rows: 0, fan_out: 1 };
}

/// Work on several build sides at once fills the cores while one of them is on a single thread. It takes more memory.
fn may_overlap(context: &TaskContext) -> bool {
    context.session_config().target_partitions() > 1 && !is_bounded(context)
}

/// The last comes first, since it may be empty or prune the scans of the others.
async fn collect_all(
    pipeline: Arc<Pipeline>,
    rows: Vec<Rows>,
    may_overlap: bool,
) -> Result<Option<JoinSizes>> {
    let (mut sizes, mut started, mut tasks) = (JoinSizes::NONE, rows.len(), Vec::new());
    for (index, placed) in pipeline.joins.iter().enumerate().rev() {
        started = started.min(index);
        while may_overlap
            && started > 0
            && !pipeline.joins[started..=index].iter().any(|later| later.prunes_builds)
        {
            started -= 1;
            tasks.push(SpawnedTask::spawn(rows[started].get()));
        }
        if !tasks.is_empty() {
            free_woken_task();
        }
        let len = rows[index].get().await?.len;
        if len == 0 && placed.join.needs_matches() {
            return Ok(None);
        }
        sizes.build_rows += len;
        if placed.join.searches() {
            sizes.searched_rows += len;
        }
        if placed.join.keys.is_empty() {
            sizes.fan_out = sizes.fan_out.saturating_mul(len.max(1));
        }
    }
    Ok(Some(sizes))
}

struct CancelOnDrop(Cancellation);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl BuildSides {
    /// `inputs` has the partitions of each. None is read before something waits for it.
    pub fn new(
        pipeline: &Arc<Pipeline>,
        inputs: Vec<Vec<Batches>>,
        context: &Arc<TaskContext>,
    ) -> BuildSides {
        let rows = pipeline.joins.iter().zip(inputs).map(|(placed, partitions)| {
            let (join, context) = (placed.join.clone(), context.clone());
            Eventually::new(
                async move { BuildRows::collect(&join, partitions, &context).await.map(Arc::new) },
            )
        });
        let rows: Vec<Rows> = rows.collect();
        let sizes = Eventually::new(collect_all(pipeline.clone(), rows.clone(), may_overlap(context)));
        BuildSides { pipeline: pipeline.clone(), rows, sizes }
    }

    /// Those of the last join.
    pub fn last(&self) -> Option<Eventually<Arc<BuildRows>>> {
        self.rows.last().cloned()
    }

    /// Waits for all of them, and gives `None` as soon as one shows that the pipeline has no rows.
    pub async fn collect(&self) -> Result<Option<JoinSizes>> {
        if self.rows.is_empty() { Ok(Some(JoinSizes::NONE)) } else { self.sizes.get().await }
    }

    /// The rows of each, once they are collected.
    pub fn collected(&self) -> impl Iterator<Item = Arc<BuildRows>> {
        self.rows.iter().filter_map(Eventually::peek)
    }

    /// The table of each, for a pipeline whose operators yield the `live` columns.
    pub fn tables(&self, live: Vec<Columns>, context: &Arc<TaskContext>) -> Eventually<Vec<Arc<Table>>> {
        let coding = match &self.pipeline.sink {
            PipelineSink::Aggregate(aggregate) if aggregate.sets.is_some() => Coding::AnyStrings,
            _ => Coding::FewStrings,
        };
        let jobs = self.pipeline.joins.iter().zip(&self.rows).map(|(placed, rows)| {
            let wanted = live[placed.operator + 1].clone();
            build_table(placed.join.clone(), wanted, coding, rows.clone(), context.clone())
        });
        let (jobs, may_overlap): (Vec<_>, _) = (jobs.collect(), may_overlap(context));
        Eventually::new(async move {
            if may_overlap {
                in_parallel(jobs.into_iter()).await
            } else {
                in_order(jobs, 1).try_collect().await
            }
        })
    }
}

async fn build_table(
    join: Arc<Join>,
    wanted: Columns,
    coding: Coding,
    rows: Rows,
    context: Arc<TaskContext>,
) -> Result<Arc<Table>> {
    let rows = rows.get().await?;
    let is_large = rows.len >= BLOCKING_ROWS;
    // Another thread builds a large table, and would go on if the query were dropped.
    let cancellation = Cancellation::default();
    let _stop = CancelOnDrop(cancellation.clone());
    let build = move || {
        let settings = Settings::of(context.session_config().options());
        let backend = Target::new(settings.backend, &settings).backend()?;
        Table::build(&join, &wanted, coding, &rows, &*backend, &context, &cancellation).map(Arc::new)
    };
    if !is_large {
        return build();
    }
    let built = SpawnedTask::spawn_blocking(build).join_unwind().await;
    built.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}
