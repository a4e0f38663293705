//! Gives `IN (subquery)` its third value.
//!
//! DataFusion's joins say only whether a row has a match. That is enough where NULL counts as false, and it has a
//! special join for a plain `NOT IN` that a filter requires. Elsewhere, `x IN (s)` becomes `EXISTS` tests: it is true if
//! `s` has `x`, and else NULL if `s` has a NULL, or if `x` is NULL and `s` has a row.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::{InList, InSubquery};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, exists, lit, not,
};

use super::rewrite::{Correction, node_has, plan_has, rewrite_expressions};

pub const THREE_VALUED_IN: Correction =
    Correction { name: "arcweld_three_valued_in", concerns, applies: |_, _| true, correct };

/// A subquery is planned up to three times, and so are those inside it.
const MAX_REPEATED_OPERATORS: usize = 2_000;

/// The name of the subquery's column, which must differ from those of the outer query.
const MEMBER: &str = "__member";

fn concerns(expr: &Expr) -> bool {
    match expr {
        Expr::InList(list) => matches!(list.list[..], [Expr::ScalarSubquery(_)]),
        _ => matches!(expr, Expr::InSubquery(_)),
    }
}

/// DataFusion reads `x IN ((s))` as `x IN (s)`.
fn as_test(expr: &Expr) -> Option<InSubquery> {
    match expr {
        Expr::InSubquery(test) => Some(test.clone()),
        Expr::InList(InList { expr, list, negated }) => match &list[..] {
            [Expr::ScalarSubquery(set)] => Some(InSubquery::new(expr.clone(), set.clone(), *negated)),
            _ => None,
        },
        _ => None,
    }
}

/// What a filter does with an expression's value. It keeps a row if that is the `wanted` one.
#[derive(Clone, Copy)]
enum Use {
    /// And only then.
    Required { wanted: bool },
    /// Depending on other terms too.
    Alternative { wanted: bool },
    /// All three values matter.
    Value,
}

impl Use {
    fn under(self, parent: &Expr) -> Use {
        let op = if let Expr::BinaryExpr(BinaryExpr { op, .. }) = parent { Some(*op) } else { None };
        match (self, op) {
            (Use::Required { wanted }, _) if matches!(parent, Expr::Not(_)) => {
                Use::Required { wanted: !wanted }
            }
            (Use::Alternative { wanted }, _) if matches!(parent, Expr::Not(_)) => {
                Use::Alternative { wanted: !wanted }
            }
            (Use::Required { wanted: true }, Some(Operator::And))
            | (Use::Required { wanted: false }, Some(Operator::Or)) => self,
            (Use::Required { wanted } | Use::Alternative { wanted }, Some(Operator::And | Operator::Or)) => {
                Use::Alternative { wanted }
            }
            _ => Use::Value,
        }
    }
}

fn correct(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up_with_subqueries(|node| {
        let usage = match node {
            _ if !node_has(&node, concerns)? => return Ok(Transformed::no(node)),
            LogicalPlan::Filter(_) => Use::Required { wanted: true },
            LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => Use::Value,
            _ => return Ok(Transformed::no(node)),
        };
        rewrite_expressions(node, |expr, schema| rewrite(expr, usage, schema))
    })
}

fn rewrite(expr: Expr, usage: Use, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let below = usage.under(&expr);
    let expr = arcweld_ir::with_stack(|| expr.map_children(|child| rewrite(child, below, schema)))?;
    expr.transform_data(|expr| {
        let Some(test) = &as_test(&expr) else { return Ok(Transformed::no(expr)) };
        let value = if is_correlated_total(test) {
            let set = Expr::ScalarSubquery(test.subquery.clone());
            Expr::clone(&test.expr).eq(set)
        } else if !is_planned_right(test, usage, schema)? && can_repeat(test)? {
            by_existence(test, schema)?
        } else {
            return Ok(Transformed::no(expr));
        };
        Ok(Transformed::yes(if test.negated { not(value) } else { value }))
    })
}

/// Whether the subquery is a correlated aggregate without groups. That has a row even where a join finds none.
fn is_correlated_total(test: &InSubquery) -> bool {
    let mut node = &*test.subquery.subquery;
    while let LogicalPlan::Projection(projection) = node {
        node = &projection.input;
    }
    !test.subquery.outer_ref_columns.is_empty()
        && matches!(node, LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty())
}

fn is_planned_right(test: &InSubquery, usage: Use, schema: &DFSchema) -> Result<bool> {
    let has_null_members = test.subquery.subquery.schema().field(0).is_nullable();
    Ok(match usage {
        Use::Required { wanted } | Use::Alternative { wanted } if wanted != test.negated => true,
        _ if !test.subquery.outer_ref_columns.is_empty() => false,
        _ if !has_null_members && !test.expr.nullable(schema)? => true,
        // The special join needs a column for its key, and is used only if some column is nullable.
        Use::Required { .. } => {
            let columns = test.expr.column_refs();
            let is_nullable = |column: &&Column| schema.nullable(column).unwrap_or(false);
            !columns.is_empty() && (has_null_members || columns.iter().any(is_nullable))
        }
        _ => false,
    })
}

/// Whether both sides mean the same when they are computed again, and inside an `EXISTS`.
fn can_repeat(test: &InSubquery) -> Result<bool> {
    let set = &test.subquery.subquery;
    let (mut operators, mut has_correlated_limit) = (0, false);
    set.apply_with_subqueries(|node| {
        operators += 1;
        has_correlated_limit |= matches!(node, LogicalPlan::Limit(_)) && !node.all_out_ref_exprs().is_empty();
        Ok(TreeNodeRecursion::Continue)
    })?;
    if operators > MAX_REPEATED_OPERATORS {
        return plan_err!("an IN subquery is past the limit of {MAX_REPEATED_OPERATORS} operators");
    }
    let is_bound_here = |part: &Expr| {
        Ok(match part {
            Expr::ScalarSubquery(subquery) => !subquery.outer_ref_columns.is_empty(),
            Expr::OuterReferenceColumn(..) | Expr::InSubquery(_) | Expr::Exists(_) => true,
            _ => part.is_volatile_node(),
        })
    };
    Ok(set.schema().fields().len() == 1
        && !has_correlated_limit
        && !test.expr.exists(is_bound_here)?
        && !plan_has(set, Expr::is_volatile_node)?)
}

fn by_existence(test: &InSubquery, schema: &DFSchema) -> Result<Expr> {
    let set = &test.subquery.subquery;
    let member = Expr::Column(Column::new_unqualified(MEMBER));
    let members = LogicalPlanBuilder::from(set.clone())
        .project([Expr::from(set.schema().qualified_field(0)).alias(MEMBER)])?;
    let found = has_row(members.clone().filter(outer_reference(&test.expr, schema)?.eq(member.clone()))?)?;
    let mut doubts = Vec::new();
    if set.schema().field(0).is_nullable() {
        doubts.push(has_row(members.clone().filter(member.is_null())?)?);
    }
    if test.expr.nullable(schema)? {
        doubts.push(Expr::clone(&test.expr).is_null().and(has_row(members)?));
    }
    let unknown = doubts.into_iter().reduce(Expr::or).map(|doubt| doubt.and(lit(ScalarValue::Boolean(None))));
    Ok(unknown.into_iter().fold(found, Expr::or))
}

fn has_row(rows: LogicalPlanBuilder) -> Result<Expr> {
    // With no key, the join pairs each outer row with each of these.
    let rows = if rows.plan().all_out_ref_exprs().is_empty() { rows.limit(0, Some(1))? } else { rows };
    Ok(exists(Arc::new(rows.build()?)))
}

/// An expression of the outer query, as its subquery writes it.
fn outer_reference(expr: &Expr, schema: &DFSchema) -> Result<Expr> {
    let refer = |part: Expr| match part {
        Expr::Column(column) => Ok(Transformed::yes(Expr::OuterReferenceColumn(
            schema.field_from_column(&column)?.clone(),
            column,
        ))),
        other => Ok(Transformed::no(other)),
    };
    expr.clone().transform_up(refer).data()
}
