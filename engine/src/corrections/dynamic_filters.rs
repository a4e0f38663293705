//! Keeps a dynamic filter from reaching the wrong column.
//!
//! Joins, top-k sorts and extremes push filters down to their scans. DataFusion follows a filter's columns by name, so
//! where an operator has two of one name it may filter by the other. Such a plan goes without dynamic filters.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinType, Result};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::rewrite::is_off;
use crate::plan::StockNode;

/// Stands in for the rule that pushes them.
#[derive(Debug)]
pub struct UnambiguousPushdown(FilterPushdown);

impl Default for UnambiguousPushdown {
    fn default() -> Self {
        UnambiguousPushdown(FilterPushdown::new_post_optimization())
    }
}

impl PhysicalOptimizerRule for UnambiguousPushdown {
    fn optimize(&self, plan: StockNode, config: &ConfigOptions) -> Result<StockNode> {
        let mut filtered = Filtered::default();
        let is_unsafe = !is_off(config) && plan.exists(|node| Ok(filtered.may_stray_in(node)))?;
        if is_unsafe { Ok(plan) } else { self.0.optimize(plan, config) }
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

/// The names of the columns that the operators seen so far may filter by.
#[derive(Default)]
struct Filtered(HashSet<String>);

impl Filtered {
    /// Takes operators from the top down.
    fn may_stray_in(&mut self, node: &StockNode) -> bool {
        let (schema, mut seen) = (node.schema(), HashSet::new());
        let mut names =
            schema.fields().iter().map(|field| field.name()).filter(|name| self.0.contains(*name));
        if names.any(|name| !seen.insert(name)) {
            return true;
        }
        if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            if self.crosses_to_other_column(join) {
                return true;
            }
            join.on().iter().for_each(|(_, probe)| self.note(probe));
        } else if let Some(sort) = node.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_some()) {
            sort.expr().iter().for_each(|key| self.note(&key.expr));
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            let totals = aggregate.aggr_expr().iter().filter(|_| aggregate.group_expr().is_empty());
            totals.flat_map(|call| call.expressions()).for_each(|argument| self.note(&argument));
        } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            projection
                .expr()
                .iter()
                .filter(|item| seen.contains(&item.alias))
                .for_each(|item| self.note(&item.expr));
        }
        false
    }

    /// A filter on a semi join's key also goes to any column of that name in the subquery.
    fn crosses_to_other_column(&self, join: &HashJoinExec) -> bool {
        join.on().iter().any(|(left, right)| {
            let (key, partner, subquery) = match join.join_type() {
                JoinType::LeftSemi => (left, right, join.right()),
                JoinType::RightSemi => (right, left, join.left()),
                _ => return false,
            };
            let name = key.downcast_ref::<Column>().map(Column::name).filter(|name| self.0.contains(*name));
            let namesake = name.and_then(|name| subquery.schema().index_of(name).ok());
            namesake.is_some() && namesake != partner.downcast_ref::<Column>().map(Column::index)
        })
    }

    fn note(&mut self, expr: &Arc<dyn PhysicalExpr>) {
        self.0.extend(collect_columns(expr).iter().map(|column| column.name().to_owned()));
    }
}
