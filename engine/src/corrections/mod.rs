//! Right answers where stock DataFusion gives wrong ones. They hold whether or not anything is compiled.

mod aggregates;
mod branches;
mod casts;
mod dynamic_filters;
mod filters;
mod float_extremes;
mod marks;
mod membership;
mod rewrite;
mod wide_sum;

use std::sync::Arc;

use datafusion::common::{DFSchema, Result};
use datafusion::execution::session_state::SessionStateBuilder;
use datafusion::logical_expr::Expr;
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use self::aggregates::CorrectAggregates;
pub use self::aggregates::Corrected;
use self::dynamic_filters::UnambiguousPushdown;
use self::rewrite::{Prepared, Step};

/// Corrects a coerced expression that is not part of a plan.
pub fn correct_expression(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(branches::keep_branches(casts::keep_casts(expr, schema)?.data, schema)?.data)
}

pub fn install(mut session: SessionStateBuilder) -> SessionStateBuilder {
    let steps: [(&dyn OptimizerRule, Step); 2] = [
        (&PushDownFilter::new(), filters::merge_guarded),
        (&DecorrelatePredicateSubquery::new(), marks::join_marks),
    ];
    for rule in &mut session.optimizer().get_or_insert_default().rules {
        if let Some((_, prepare)) = steps.iter().find(|(stock, _)| stock.name() == rule.name()) {
            *rule = Arc::new(Prepared { prepare: *prepare, stock: rule.clone() });
        }
    }
    let pushdown = Arc::new(UnambiguousPushdown::default());
    let rules = &mut session.physical_optimizers().get_or_insert_default().rules;
    if let Some(rule) = rules.iter_mut().find(|rule| rule.name() == pushdown.name()) {
        *rule = pushdown;
    }
    session
        .with_analyzer_rule(Arc::new(CorrectAggregates))
        .with_analyzer_rule(Arc::new(casts::KEEP_CASTS))
        .with_analyzer_rule(Arc::new(branches::KEEP_BRANCHES))
        .with_analyzer_rule(Arc::new(membership::THREE_VALUED_IN))
}
