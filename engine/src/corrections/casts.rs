//! Keeps the casts in comparisons that change values.
//!
//! DataFusion turns `CAST(x AS T) > 5` into `x > 5`, even where the cast rounds, or where a `TRY_CAST` gives NULL. It
//! does not look through `NULLIF(cast, NULL)`, which is the cast's own value.

use std::collections::HashSet;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::core::expr_fn::nullif;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};

use super::rewrite::{Correction, rewrite_expressions};
use crate::columns::value_type;
use crate::fallible::{drops_digits, is_widening};

pub const KEEP_CASTS: Correction =
    Correction { name: "arcweld_keep_casts", concerns, applies: changes_values, correct };

/// The types that DataFusion moves a literal between.
fn is_exact(data_type: &DataType) -> bool {
    let data_type = value_type(data_type);
    data_type.is_integer() || data_type.is_decimal() || data_type.is_temporal()
}

fn concerns(expr: &Expr) -> bool {
    match expr {
        Expr::TryCast(cast) => is_exact(cast.field.data_type()),
        Expr::Cast(cast) => {
            cast.field.data_type().is_numeric()
                && is_exact(cast.field.data_type())
                && !matches!(*cast.expr, Expr::Literal(..))
        }
        _ => false,
    }
}

fn changes_values(expr: &Expr, schema: &DFSchema) -> bool {
    let from = |argument: &Expr| argument.get_type(schema).map(|from| value_type(&from).clone());
    match expr {
        _ if !concerns(expr) || !expr.any_column_refs() => false,
        Expr::TryCast(cast) => {
            let to = value_type(cast.field.data_type());
            from(&cast.expr).is_ok_and(|from| is_exact(&from) && from != *to && !is_widening(&from, to))
        }
        Expr::Cast(cast) => from(&cast.expr).is_ok_and(|from| drops_digits(&from, cast.field.data_type())),
        _ => false,
    }
}

fn is_comparison(expr: &Expr) -> bool {
    match expr {
        Expr::BinaryExpr(binary) => binary.op.supports_propagation(),
        _ => {
            matches!(expr, Expr::InList(_) | Expr::Between(_) | Expr::InSubquery(_) | Expr::SetComparison(_))
        }
    }
}

fn correct(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut compared = Compared::default();
    plan.transform_down_with_subqueries(|node| {
        compared.pass_through(&node);
        rewrite_expressions(node, |expr, schema| {
            let is_compared = compared.0.contains(&expr.qualified_name().1);
            if is_compared {
                compared.shield(expr, schema)
            } else {
                compared.shield_comparisons(expr, schema)
            }
        })
    })
}

pub fn keep_casts(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    Compared::default().shield_comparisons(expr, schema)
}

/// The names of the columns that the nodes above compare. A pushed filter meets the casts that make them.
#[derive(Default)]
struct Compared(HashSet<String>);

impl Compared {
    /// Notes the columns that a filter can reach under another name.
    fn pass_through(&mut self, node: &LogicalPlan) {
        match node {
            LogicalPlan::Join(join) => {
                join.on.iter().flat_map(|(a, b)| [a, b]).for_each(|key| self.note(key))
            }
            LogicalPlan::Union(union) => {
                let fields = union
                    .inputs
                    .iter()
                    .flat_map(|input| input.schema().fields().iter().zip(union.schema.fields()));
                let names = fields
                    .filter(|(_, outer)| self.0.contains(outer.name()))
                    .map(|(own, _)| own.name().clone());
                self.0.extend(names.collect::<Vec<_>>());
            }
            _ => {}
        }
    }

    fn note(&mut self, expr: &Expr) {
        self.0.extend(expr.column_refs().into_iter().map(|column| column.name.clone()));
    }

    fn shield_comparisons(&mut self, expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
        expr.transform_down(|part| {
            if is_comparison(&part) {
                Ok(Transformed { tnr: TreeNodeRecursion::Jump, ..self.shield(part, schema)? })
            } else {
                Ok(Transformed::no(part))
            }
        })
    }

    /// Hides all such casts in an expression.
    fn shield(&mut self, expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
        self.note(&expr);
        expr.transform_up(|part| {
            if !changes_values(&part, schema) {
                return Ok(Transformed::no(part));
            }
            let null = ScalarValue::try_new_null(&part.get_type(schema)?)?;
            Ok(Transformed::yes(nullif(part, lit(null))))
        })
    }
}
