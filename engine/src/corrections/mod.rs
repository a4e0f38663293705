//! Right answers where stock DataFusion gives wrong ones. They hold whether or not anything is compiled.

mod aggregates;
mod branches;
mod casts;
mod dynamic_filters;
mod filters;
mod float_extremes;
mod grouping_sets;
mod marks;
mod membership;
mod offsets;
mod opaque;
mod rewrite;
mod wide_sum;
mod zeros;

use std::sync::Arc;

use datafusion::common::{DFSchema, Result};
use datafusion::execution::session_state::SessionStateBuilder;
use datafusion::logical_expr::Expr;
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;

use self::aggregates::CorrectAggregates;
pub use self::aggregates::Corrected;
use self::dynamic_filters::UnambiguousPushdown;
use self::grouping_sets::MixSets;
pub use self::opaque::OpaqueExec;
use self::rewrite::{Prepared, Step};
pub use self::zeros::{pruning_filter, tell_zeros_apart};
use crate::rules::{replace_physical, wrap_logical};

/// Corrects a coerced expression that is not part of a plan.
pub fn correct_expression(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(branches::keep_branches(casts::keep_casts(expr, schema)?.data, schema)?.data)
}

pub fn install(mut session: SessionStateBuilder) -> SessionStateBuilder {
    let after = |prepare: Step| move |stock| Prepared { prepare, stock };
    wrap_logical(&mut session, PushDownFilter::new(), after(filters::merge_guarded));
    wrap_logical(&mut session, DecorrelatePredicateSubquery::new(), after(marks::join_marks));
    replace_physical(&mut session, FilterPushdown::new_post_optimization(), UnambiguousPushdown::default());
    let rules = &mut session.physical_optimizers().get_or_insert_default().rules;
    if let Some(marking) =
        rules.iter().position(|rule| rule.name() == OutputRequirements::new_add_mode().name())
    {
        rules.insert(marking + 1, Arc::new(offsets::KeepSortedOffsets));
    }
    rules.insert(0, Arc::new(MixSets));
    session
        .with_analyzer_rule(Arc::new(CorrectAggregates))
        .with_analyzer_rule(Arc::new(casts::KEEP_CASTS))
        .with_analyzer_rule(Arc::new(branches::KEEP_BRANCHES))
        .with_analyzer_rule(Arc::new(membership::THREE_VALUED_IN))
}
