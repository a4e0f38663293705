//! Spares DataFusion's optimizer work that cannot change a plan.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::rules::LogicalRule;

/// DataFusion's rule for repeated keys, which names all of an aggregate's expressions anew on each pass. This one
/// passes over an aggregate that has too few keys to repeat one.
#[derive(Debug)]
pub struct DistinctKeys(pub LogicalRule);

impl OptimizerRule for DistinctKeys {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, node: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        match &node {
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.len() < 2 => Ok(Transformed::no(node)),
            _ => self.0.rewrite(node, config),
        }
    }
}
