//! The stock operators that do a pipeline's work for the batches that compiled code does not get.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use futures::StreamExt;
use parking_lot::Mutex;

use super::Batches;
use super::joins::BuildSides;
use super::profile::Profile;
use super::stock::{FeedExec, over};
use crate::plan::{Pipeline, StockNode};

/// One copy of the operators for all workers, so that a stock join builds its table once.
pub struct Twin {
    pub build_sides: BuildSides,
    pipeline: Arc<Pipeline>,
    /// Where the operators' rows are added up, if they are counted.
    profile: Option<Arc<Mutex<Profile>>>,
    chain: Mutex<Option<Chain>>,
}

struct Chain {
    feed: Arc<FeedExec>,
    operators: Vec<StockNode>,
}

impl Twin {
    pub fn new(
        pipeline: &Arc<Pipeline>,
        build_sides: BuildSides,
        profile: Option<Arc<Mutex<Profile>>>,
    ) -> Twin {
        Twin { build_sides, pipeline: pipeline.clone(), profile, chain: Mutex::default() }
    }

    /// The output for one worker's input. The build sides must be collected.
    pub fn run(&self, input: Batches, context: &Arc<TaskContext>) -> Result<Batches> {
        let mut chain = self.chain.lock();
        let chain = match &mut *chain {
            Some(chain) => chain,
            none => none.insert(self.link()?),
        };
        let Some(last) = chain.operators.last() else { return Ok(input) };
        chain.feed.refill(vec![input]);
        Ok(last.execute(0, context.clone())?.boxed())
    }

    fn link(&self) -> Result<Chain> {
        let Pipeline { twin, joins, .. } = &*self.pipeline;
        let first_join = joins.first().filter(|placed| placed.operator == 0);
        let planned_input = match (first_join, twin.first()) {
            (Some(placed), _) => &placed.planned_probe,
            (None, Some(first)) => first.children()[0],
            (None, None) => &self.pipeline.planned_source,
        };
        let feed = FeedExec::new(planned_input, Vec::new());
        let mut joins = joins.iter().zip(self.build_sides.collected()).peekable();
        let mut operators: Vec<StockNode> = Vec::new();
        for (position, node) in twin.iter().enumerate() {
            let input = operators.last().cloned().unwrap_or_else(|| feed.clone());
            operators.push(match joins.next_if(|(placed, _)| placed.operator == position) {
                None => over(node, input)?,
                Some((placed, rows)) => {
                    // The stock join counts these batches from now on.
                    rows.memory.free();
                    let batches = rows.chunks.iter().map(|chunk| chunk.batch.clone()).collect();
                    let build =
                        MemorySourceConfig::try_new_exec(&[batches], placed.join.build_schema.clone(), None)?;
                    (placed.join.twin)(build, input)?
                }
            });
        }
        Ok(Chain { feed, operators })
    }
}

impl Drop for Twin {
    fn drop(&mut self) {
        if let (Some(profile), Some(chain)) = (&self.profile, self.chain.get_mut()) {
            let operators = chain.operators.iter().take(self.pipeline.operators.len());
            let rows =
                operators.map(|node| node.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0));
            profile.lock().add_rows_out(rows);
        }
    }
}
