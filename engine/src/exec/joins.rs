//! The build sides of a pipeline's joins, in one run.

use std::sync::Arc;

use arcweld_ir::Cancellation;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;

use super::{Batches, Eventually};
use crate::Settings;
use crate::backends::Target;
use crate::operators::join::{BuildRows, Table};
use crate::plan::{Columns, Pipeline};

/// A table of fewer rows is built in a moment, on the task that needs it.
const BLOCKING_ROWS: usize = 1 << 18;

/// The rows of each join's build side. They are freed with the last copy of this.
#[derive(Clone)]
pub struct BuildSides {
    pipeline: Arc<Pipeline>,
    rows: Vec<Eventually<Arc<BuildRows>>>,
}

/// How much work a pipeline's joins are.
#[derive(Clone, Copy)]
pub struct JoinSizes {
    /// The rows of all build sides.
    pub build_rows: usize,
    /// The pairs that a source row makes in the joins that have no keys.
    pub fan_out: usize,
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
        BuildSides { pipeline: pipeline.clone(), rows: rows.collect() }
    }

    /// Those of the last join.
    pub fn last(&self) -> Option<Eventually<Arc<BuildRows>>> {
        self.rows.last().cloned()
    }

    /// Waits for all of them, and gives `None` as soon as one shows that the pipeline has no rows. The last comes
    /// first, since it may prune the scans of the others.
    pub async fn collect(&self) -> Result<Option<JoinSizes>> {
        let mut sizes = JoinSizes { build_rows: 0, fan_out: 1 };
        for (placed, rows) in self.pipeline.joins.iter().zip(&self.rows).rev() {
            let len = rows.get().await?.len;
            if len == 0 && placed.join.needs_matches() {
                return Ok(None);
            }
            sizes.build_rows += len;
            if placed.join.keys.is_empty() {
                sizes.fan_out = sizes.fan_out.saturating_mul(len.max(1));
            }
        }
        Ok(Some(sizes))
    }

    /// The rows of each, once they are collected.
    pub fn collected(&self) -> impl Iterator<Item = Arc<BuildRows>> {
        self.rows.iter().filter_map(Eventually::peek)
    }

    /// The table of each, for a pipeline whose operators yield the `live` columns.
    pub fn tables(&self, live: Vec<Columns>, context: &Arc<TaskContext>) -> Eventually<Vec<Arc<Table>>> {
        let (BuildSides { pipeline, rows }, context) = (self.clone(), context.clone());
        Eventually::new(async move {
            let mut tables = Vec::new();
            for (placed, rows) in pipeline.joins.iter().zip(rows) {
                let (join, wanted) = (placed.join.clone(), live[placed.operator + 1].clone());
                let (rows, context) = (rows.get().await?, context.clone());
                let is_large = rows.len >= BLOCKING_ROWS;
                // Another thread builds a large table, and would go on if the query were dropped.
                let cancellation = Cancellation::default();
                let _stop = CancelOnDrop(cancellation.clone());
                let build = move || {
                    let settings = Settings::of(context.session_config().options());
                    let backend = Target::new(settings.backend, &settings).backend()?;
                    Table::build(&join, &wanted, &rows, &*backend, &context, &cancellation)
                };
                let table = if is_large {
                    let built = SpawnedTask::spawn_blocking(build).join_unwind().await;
                    built.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
                } else {
                    build()
                };
                tables.push(Arc::new(table?));
            }
            Ok(tables)
        })
    }
}
