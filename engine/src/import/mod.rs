//! The only module that reads DataFusion's plans and expressions. It cuts a plan into stages.

mod aggregate;
pub mod expr;
mod join;
mod ordered;
mod pipeline;
mod repeats;
mod routing;

use std::sync::Arc;

use arcweld_ir::with_stack;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr_common::physical_expr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties, replace_children_if_necessary,
};

pub use self::aggregate::{ExpandDistinct, Family};
use self::pipeline::Draft;
use self::routing::{Routing, is_by_lost_column};
use crate::corrections::tell_zeros_apart;
use crate::exec::{ArcweldExec, FallbackExec, SharedExec};
use crate::expr::Unsupported;
use crate::parquet::with_own_scans;
use crate::plan::{Source, Stage, StockNode};
use crate::{BackendChoice, Settings};

/// The physical optimizer rule that replaces operators with [`ArcweldExec`]. It must run last.
#[derive(Debug, Default)]
pub struct CutStages;

impl PhysicalOptimizerRule for CutStages {
    fn optimize(&self, plan: StockNode, config: &ConfigOptions) -> Result<StockNode> {
        let settings = Settings::of(config);
        if settings.backend == BackendChoice::Off {
            return Ok(plan);
        }
        if !settings.backend.compiles()? {
            return plan.transform_up(|node| tell_zeros_apart(node).map(Transformed::yes)).data();
        }
        let scanning = if settings.decode_parquet { with_own_scans(&plan)? } else { plan.clone() };
        let staged = cut(&repeats::share_repeats(ordered::limit_groups(scanning)?)?, Routing::Free)?;
        if Arc::ptr_eq(&staged, &plan) { Ok(plan) } else { SanityCheckPlan::new().optimize(staged, config) }
    }

    fn name(&self) -> &str {
        "arcweld"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// The plan with all that can be compiled in stages, where `routing` is what its parent needs.
fn cut(plan: &StockNode, routing: Routing) -> Result<StockNode> {
    if plan.is::<FallbackExec>() {
        return Ok(plan.clone());
    }
    if let Some(shared) = plan.downcast_ref::<SharedExec>() {
        // The copies must agree on where each row is, whatever their parents need.
        let input = cut(&shared.input, Routing::Free)?;
        let is_routed = is_hashed(&input);
        let shared = Arc::new(SharedExec { input, replay: shared.replay.clone() });
        return if is_routed || !is_hashed(plan) { Ok(shared) } else { routed(shared, plan, routing) };
    }
    with_stack(|| match pipeline::import(plan) {
        Ok(Some(draft)) => fuse(plan, draft, routing),
        Ok(None) => cut_children(plan, routing),
        Err(Unsupported(reason)) => {
            let operator = tell_zeros_apart(cut_children(plan, routing)?)?;
            Ok(Arc::new(FallbackExec { operator, reason }) as _)
        }
    })
}

fn cut_children(plan: &StockNode, routing: Routing) -> Result<StockNode> {
    let routing = routing.below(plan);
    let children = plan.children().into_iter().map(|child| cut(child, routing)).collect::<Result<_>>()?;
    replace_children_if_necessary(plan.clone(), children)
}

/// The stage whose last pipeline replaces `root`. It takes in the stage that feeds that pipeline, if one does.
fn fuse(root: &StockNode, draft: Draft, routing: Routing) -> Result<StockNode> {
    let planned_input = draft.input().clone();
    let needed = if draft.chain.moves_rows() { Routing::Free } else { routing };
    let input = cut(&planned_input, draft.chain.replaced.iter().rev().fold(needed, Routing::below_fused))?;
    let loses_routing = draft.chain.moves_rows() || is_hashed(&planned_input) != is_hashed(&input);

    let (mut stage, mut inputs, source) = match input.downcast_ref::<ArcweldExec>() {
        Some(below) => {
            let last = Source::Pipeline(below.stage().pipelines.len() - 1);
            if let ([.., ending], Some(reader)) = (&below.stage().pipelines[..], draft.chain.replaced.first())
                && !planned_input.is::<ArcweldExec>()
            {
                aggregate::spare_keys(ending, reader);
            }
            (below.stage().clone(), below.children().into_iter().cloned().collect(), last)
        }
        None => (Stage::default(), vec![input], Source::Input(0)),
    };
    let first_build = inputs.len();
    for (_, imported) in &draft.chain.joins {
        inputs.push(cut(&imported.build, imported.build_routing)?);
    }
    stage.pipelines.push(Arc::new(draft.reading(source, first_build)));

    let planned = root.output_partitioning();
    if !(loses_routing && matches!(planned, Partitioning::Hash(..) | Partitioning::Range(_))) {
        return Ok(Arc::new(ArcweldExec::new(stage, inputs, root.properties().clone())));
    }
    let unknown = Partitioning::UnknownPartitioning(planned.partition_count());
    let properties = PlanProperties::clone(root.properties()).with_partitioning(unknown);
    routed(Arc::new(ArcweldExec::new(stage, inputs, Arc::new(properties))), root, routing)
}

fn is_hashed(plan: &StockNode) -> bool {
    matches!(plan.output_partitioning(), Partitioning::Hash(..))
}

/// The rows of `stage`, in the partitions where `planned` had them if its parent relies on that.
fn routed(stage: StockNode, planned: &StockNode, routing: Routing) -> Result<StockNode> {
    let planned = planned.output_partitioning();
    Ok(match routing {
        Routing::Free => stage,
        Routing::Relied if is_by_lost_column(planned) => stage,
        Routing::Relied => Arc::new(RepartitionExec::try_new(stage, planned.clone())?.with_preserve_order()),
    })
}

/// Whether an operator evaluates something that may differ each time.
pub fn is_volatile(plan: &StockNode) -> bool {
    let found = plan.apply_expressions(&mut |expr| {
        Ok(if physical_expr::is_volatile(expr) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    !matches!(found, Ok(TreeNodeRecursion::Continue))
}
