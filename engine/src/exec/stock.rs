//! Runs stock operators on batches that we hand them.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties,
    ReplaceChildrenOptions,
};
use futures::StreamExt;
use parking_lot::Mutex;

use super::Batches;
use crate::plan::StockNode;

/// The first `partitions` outputs of a chain of operators that reads `inputs`, and the copy of each operator that
/// holds its metrics.
pub fn run_stock(
    chain: &[StockNode],
    inputs: Vec<Batches>,
    partitions: usize,
    context: &Arc<TaskContext>,
) -> Result<(Vec<Batches>, Vec<StockNode>)> {
    let Some(first) = chain.first() else { return Ok((inputs, Vec::new())) };
    let mut plan: StockNode = FeedExec::new(first.children()[0], inputs);
    let mut copies = Vec::new();
    for node in chain {
        plan = over(node, plan)?;
        copies.push(plan.clone());
    }
    let outputs = (0..partitions).map(|partition| Ok(plan.execute(partition, context.clone())?.boxed()));
    Ok((outputs.collect::<Result<_>>()?, copies))
}

/// A copy of an operator that reads `input` in place of its child.
pub fn over(node: &StockNode, input: StockNode) -> Result<StockNode> {
    node.clone().replace_children(vec![input], ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep))
}

/// Stands in for the input that a chain was planned on.
pub struct FeedExec {
    properties: Arc<PlanProperties>,
    inputs: Mutex<Vec<Option<Batches>>>,
}

impl FeedExec {
    pub fn new(planned: &StockNode, inputs: Vec<Batches>) -> Arc<FeedExec> {
        let feed = FeedExec { properties: planned.properties().clone(), inputs: Mutex::default() };
        feed.refill(inputs);
        Arc::new(feed)
    }

    /// Sets the partitions for the next time that each is executed.
    pub fn refill(&self, inputs: Vec<Batches>) {
        *self.inputs.lock() = inputs.into_iter().map(Some).collect();
    }
}

impl fmt::Debug for FeedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for FeedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for FeedExec {
    fn name(&self) -> &str {
        "FeedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&StockNode> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<StockNode>) -> Result<StockNode> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = self.inputs.lock().get_mut(partition).and_then(Option::take);
        let input =
            input.ok_or_else(|| internal_datafusion_err!("partition {partition} has no input left"))?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), input)))
    }
}
