//! Finds filters on a rank, and marks the place below the window's sort where most rows can already be dropped.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    StatisticsArgs, replace_children_if_necessary,
};

use super::window::{functions_of, ranking, shared_window};
use super::{Widened, draft};
use crate::columns::{scalar_of, value_type};
use crate::expr::Unsupported;
use crate::import::pipeline::Draft;
use crate::operators::ordered::window::Ranking;
use crate::operators::ordered::{GroupLimit, Task};
use crate::plan::StockNode;

/// The plan with a [`GroupLimitExec`] under each window of which only the first ranks are used.
pub fn limit_groups(plan: StockNode) -> Result<StockNode> {
    let limit_below = |node: StockNode| {
        let Some(filter) = node.downcast_ref::<FilterExec>() else { return Ok(Transformed::no(node)) };
        for (column, limit) in split_conjunction(filter.predicate()).into_iter().filter_map(upper_limit) {
            if let Some(input) = with_limit(filter.input(), column, limit)? {
                return replace_children_if_necessary(node, vec![input]).map(Transformed::yes);
            }
        }
        Ok(Transformed::no(node))
    };
    plan.transform_up(limit_below).data()
}

/// The column that a test keeps small, and the greatest value that passes.
fn upper_limit(test: &Arc<dyn PhysicalExpr>) -> Option<(usize, usize)> {
    let test = test.downcast_ref::<BinaryExpr>()?;
    let ScalarValue::UInt64(Some(value)) = *test.right().downcast_ref::<Literal>()?.value() else {
        return None;
    };
    let limit = match test.op() {
        Operator::Eq | Operator::LtEq => value,
        Operator::Lt => value.checked_sub(1)?,
        _ => return None,
    };
    let limit = usize::try_from(limit).ok().filter(|limit| (1..=GroupLimit::MOST_RANKS).contains(limit))?;
    Some((test.left().downcast_ref::<Column>()?.index(), limit))
}

/// `plan` with a limit on groups, if `column` of it is a rank.
fn with_limit(plan: &StockNode, column: usize, limit: usize) -> Result<Option<StockNode>> {
    let input = if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let Some(source) = projection.expr()[column].expr.downcast_ref::<Column>() else { return Ok(None) };
        with_limit(projection.input(), source.index(), limit)?
    } else if plan.is::<RepartitionExec>() {
        with_limit(plan.children()[0], column, limit)?
    } else if let Some(rule) = Rule::of(plan, column, limit) {
        below_sort(plan.children()[0], rule)?
    } else {
        None
    };
    input.map(|input| replace_children_if_necessary(plan.clone(), vec![input])).transpose()
}

/// `plan` with the limit below its sort and the exchanges around that, if it has one.
fn below_sort(plan: &StockNode, rule: Rule) -> Result<Option<StockNode>> {
    let input = match plan.children()[..] {
        _ if plan.fetch().is_some() || plan.boundedness().is_unbounded() => None,
        [input] if plan.is::<SortPreservingMergeExec>() => below_sort(input, rule)?,
        [input] if plan.is::<SortExec>() => Some(below_exchange(input, rule)?),
        _ => None,
    };
    input.map(|input| replace_children_if_necessary(plan.clone(), vec![input])).transpose()
}

fn below_exchange(plan: &StockNode, rule: Rule) -> Result<StockNode> {
    if (plan.is::<RepartitionExec>() || plan.is::<CoalescePartitionsExec>()) && plan.fetch().is_none() {
        let input = Arc::new(GroupLimitExec { input: plan.children()[0].clone(), rule });
        return replace_children_if_necessary(plan.clone(), vec![input]);
    }
    Ok(Arc::new(GroupLimitExec { input: plan.clone(), rule }))
}

/// Which rows of a window are used.
#[derive(Clone, Debug)]
struct Rule {
    groups: Vec<Arc<dyn PhysicalExpr>>,
    key: PhysicalSortExpr,
    ranking: Ranking,
    limit: usize,
}

impl Rule {
    /// The rule for a window whose `column` is at most `limit`. Ranks do not depend on the rows after them, as
    /// other functions may.
    fn of(window: &StockNode, column: usize, limit: usize) -> Option<Rule> {
        let functions = functions_of(window)?;
        let rankings: Vec<Ranking> = functions.iter().map(|each| ranking(&**each)).collect::<Option<_>>()?;
        let (first, input) = (shared_window(functions)?, window.children()[0]);
        let rule = Rule {
            groups: first.partition_by().to_vec(),
            key: first.order_by().first()?.clone(),
            ranking: rankings[column.checked_sub(input.schema().fields().len())?],
            limit,
        };
        scalar_of(value_type(&rule.key.expr.data_type(&input.schema()).ok()?))?;
        let is_usable = |value| !is_volatile(value) && Widened::new(input).read(value).is_ok();
        first.partition_by().iter().chain([&first.order_by()[0].expr]).all(is_usable).then_some(rule)
    }
}

pub fn import(plan: &StockNode) -> Option<Result<Draft, Unsupported>> {
    let GroupLimitExec { input, rule } = plan.downcast_ref()?;
    let fuse = || {
        let mut widened = Widened::new(input);
        let limit = GroupLimit {
            groups: rule.groups.iter().map(|group| widened.read(group)).collect::<Result<_, _>>()?,
            key: widened.key(&rule.key)?,
            limit: rule.limit,
            ranking: rule.ranking,
            schema: plan.schema(),
        };
        draft(std::slice::from_ref(plan), &widened.plan()?, Task::GroupLimit(Arc::new(limit)))
    };
    Some(fuse())
}

/// May drop any row that is past a rank in its group. It does so only as part of a pipeline.
#[derive(Debug)]
pub struct GroupLimitExec {
    input: StockNode,
    rule: Rule,
}

impl DisplayAs for GroupLimitExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rule { groups, key, limit, .. } = &self.rule;
        let groups: Vec<String> = groups.iter().map(ToString::to_string).collect();
        write!(f, "{}: limit={limit}, groups=[{}], key={key}", self.name(), groups.join(", "))
    }
}

impl ExecutionPlan for GroupLimitExec {
    fn name(&self) -> &str {
        "GroupLimitExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&StockNode> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        datafusion::physical_plan::apply_expression_roots(
            self.rule.groups.iter().chain([&self.rule.key.expr]),
            f,
        )
    }

    fn with_new_children(self: Arc<Self>, children: Vec<StockNode>) -> Result<StockNode> {
        let Ok([input]) = <[_; 1]>::try_from(children) else { return internal_err!("expected one child") };
        Ok(Arc::new(GroupLimitExec { input, rule: self.rule.clone() }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::clone(&inputs[0]).to_inexact()))
    }
}
