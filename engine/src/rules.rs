//! Puts rules of ours in the places of DataFusion's. A session that lacks the stock rule gets neither.

use std::sync::Arc;

use datafusion::execution::session_state::SessionStateBuilder;
use datafusion::optimizer::OptimizerRule;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

pub type LogicalRule = Arc<dyn OptimizerRule + Send + Sync>;

/// Replaces each rule of the name of `stock` with what `ours` makes of it.
pub fn wrap_logical<R: OptimizerRule + Send + Sync + 'static>(
    session: &mut SessionStateBuilder,
    stock: impl OptimizerRule,
    ours: impl Fn(LogicalRule) -> R,
) {
    let rules = &mut session.optimizer().get_or_insert_default().rules;
    for rule in rules.iter_mut().filter(|rule| rule.name() == stock.name()) {
        *rule = Arc::new(ours(rule.clone()));
    }
}

/// Replaces the first rule of the name of `stock`.
pub fn replace_physical(
    session: &mut SessionStateBuilder,
    stock: impl PhysicalOptimizerRule,
    ours: impl PhysicalOptimizerRule + Send + Sync + 'static,
) {
    let rules = &mut session.physical_optimizers().get_or_insert_default().rules;
    if let Some(rule) = rules.iter_mut().find(|rule| rule.name() == stock.name()) {
        *rule = Arc::new(ours);
    }
}
