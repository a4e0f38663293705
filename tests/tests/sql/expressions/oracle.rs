//! What stock DataFusion gives for an expression, row by row, and the ways in which we may differ.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, InListExpr, Literal};

pub type Physical = Arc<dyn PhysicalExpr>;

/// A value, or the kind of an error.
pub type Outcome = Result<ScalarValue, String>;

pub fn kind_of(error: &DataFusionError) -> String {
    let variant = |debug: String| debug.split('(').next().unwrap().to_owned();
    match error.find_root() {
        DataFusionError::ArrowError(error, _) => variant(format!("{error:?}")),
        other => variant(format!("{other:?}")),
    }
}

/// A value without any dictionary encoding.
pub fn plain(value: ScalarValue) -> ScalarValue {
    if let ScalarValue::Dictionary(_, entry) = value { *entry } else { value }
}

/// Each row as a batch of its own, whose dictionaries have no other entry that could raise an error.
pub fn single_rows(table: &RecordBatch) -> Vec<RecordBatch> {
    let single = |row| {
        let value = |column| ScalarValue::try_from_array(column, row).unwrap().to_array().unwrap();
        RecordBatch::try_new(table.schema(), table.columns().iter().map(|column| value(column)).collect())
            .unwrap()
    };
    (0..table.num_rows()).map(single).collect()
}

/// `None` if stock panics.
pub fn stock(expr: &Physical, row: &RecordBatch) -> Option<Outcome> {
    let value = catch_unwind(AssertUnwindSafe(|| {
        ScalarValue::try_from_array(&expr.evaluate(row)?.into_array(1)?, 0)
    }));
    Some(value.ok()?.map(plain).map_err(|error| kind_of(&error)))
}

pub fn nodes(expr: &Physical) -> Vec<Physical> {
    let mut nodes = vec![];
    let collect = |node: &Physical| {
        nodes.push(node.clone());
        Ok(TreeNodeRecursion::Continue)
    };
    expr.apply(collect).unwrap();
    nodes
}

pub fn is_nan(value: &ScalarValue) -> bool {
    matches!(value, ScalarValue::Float32(Some(x)) if x.is_nan())
        || matches!(value, ScalarValue::Float64(Some(x)) if x.is_nan())
}

/// Whether `ours` may stand where stock gives `expected`.
pub fn allows(expr: &Physical, row: &RecordBatch, expected: &Outcome, ours: &Outcome) -> bool {
    if expected == ours {
        return true;
    }
    let nodes = nodes(expr);
    let outcomes = || nodes.iter().filter_map(|node| Some((node, stock(node, row)?)));
    let is_computed_nan = |(node, outcome): (&Physical, Outcome)| {
        !node.children().is_empty() && outcome.as_ref().is_ok_and(is_nan)
    };
    // The sign of a computed NaN is open, and so is whatever depends on it.
    if outcomes().skip(1).any(is_computed_nan) {
        return true;
    }
    match (expected, ours) {
        (Ok(expected), Ok(ours)) => is_nan(expected) && is_nan(ours),
        (Ok(_), Err(_)) => false,
        // Of several errors, any may come first. A part on which stock panics is one of them.
        (Err(_), Err(_)) => nodes.iter().any(|node| stock(node, row).is_none_or(|outcome| outcome == *ours)),
        // Stock evaluates parts that the result does not need: beside a NULL, in a list or chain that is
        // decided, or on a dictionary's entry that the row no longer uses.
        (Err(_), Ok(_)) => nodes.iter().any(|node| {
            let is_logic = |binary: &BinaryExpr| matches!(binary.op(), Operator::And | Operator::Or);
            node.downcast_ref::<BinaryExpr>().is_some_and(is_logic)
                || node.is::<InListExpr>()
                || (node.children().len() > 1
                    && matches!(node.data_type(&row.schema()), Ok(DataType::Dictionary(..))))
                || node.downcast_ref::<Literal>().is_some_and(|literal| literal.value().is_null())
        }),
    }
}
