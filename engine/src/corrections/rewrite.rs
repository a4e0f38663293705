//! What the corrections of the logical plan share.

use std::cell::LazyCell;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{AnalyzerRule, ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::rules::LogicalRule;
use crate::{BackendChoice, Settings};

pub fn is_off(config: &ConfigOptions) -> bool {
    Settings::of(config).backend == BackendChoice::Off
}

/// An analyzer rule. It runs once, after coercion.
#[derive(Debug)]
pub struct Correction {
    pub name: &'static str,
    /// A quick test for the expressions that it may change. Most plans have none.
    pub concerns: fn(&Expr) -> bool,
    /// A closer test of those, by their types. A rewrite formats the name of each expression, which takes far longer.
    pub applies: fn(&Expr, &DFSchema) -> bool,
    pub correct: fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
}

impl Correction {
    fn applies_to(&self, plan: &LogicalPlan) -> Result<bool> {
        let in_node = |node: &LogicalPlan| {
            let schema = LazyCell::new(|| merge_schema(&node.inputs()));
            node_has(node, |expr| (self.concerns)(expr) && (self.applies)(expr, &schema)).map(until)
        };
        Ok(plan.apply_with_subqueries(in_node)? == TreeNodeRecursion::Stop)
    }
}

impl AnalyzerRule for Correction {
    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        if is_off(config) || !self.applies_to(&plan)? {
            return Ok(plan);
        }
        // A corrected expression may be nullable where the first was not.
        let refresh = |node: LogicalPlan| node.recompute_schema().map(Transformed::yes);
        let corrected = (self.correct)(plan)?;
        if corrected.transformed {
            corrected.data.transform_up_with_subqueries(refresh).data()
        } else {
            Ok(corrected.data)
        }
    }

    fn name(&self) -> &str {
        self.name
    }
}

/// One of DataFusion's top-down optimizer rules, with a step of ours before it at each node.
#[derive(Debug)]
pub struct Prepared {
    pub prepare: Step,
    pub stock: LogicalRule,
}

pub type Step = fn(LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

impl OptimizerRule for Prepared {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.stock.apply_order()
    }

    fn rewrite(&self, node: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let prepared =
            if is_off(&config.options()) { Transformed::no(node) } else { (self.prepare)(node, config)? };
        prepared.transform_data(|node| self.stock.rewrite(node, config))
    }
}

fn until(is_found: bool) -> TreeNodeRecursion {
    if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue }
}

/// Whether the test holds of any part of a node's own expressions.
pub fn node_has(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> Result<bool> {
    Ok(node.apply_expressions(|expr| expr.apply(|part| Ok(until(test(part)))))? == TreeNodeRecursion::Stop)
}

pub fn plan_has(plan: &LogicalPlan, test: fn(&Expr) -> bool) -> Result<bool> {
    Ok(plan.apply_with_subqueries(|node| node_has(node, test).map(until))? == TreeNodeRecursion::Stop)
}

/// Rewrites each of a node's expressions under its old name. `rewrite` gets the schema that they read.
pub fn rewrite_expressions(
    node: LogicalPlan,
    mut rewrite: impl FnMut(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    // These read no input: theirs are constants, or filters that an earlier optimization pushed down.
    if node.inputs().is_empty() {
        return Ok(Transformed::no(node));
    }
    let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    let mut named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(rewrite(expr, &schema)?.update_data(|expr| name.restore(expr)))
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(&mut named),
        _ => named(expr),
    })
}
