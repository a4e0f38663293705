//! Lets an expression on one column of strings run once for each entry of the column's dictionary.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};

use super::{Importer, Physical};
use crate::expr::{SqlExpr, Unsupported};

impl Importer<'_> {
    /// `imported`, with `expr` at hand to evaluate on a dictionary if it reads only one column of strings.
    pub(super) fn by_entry(&self, expr: &Physical, imported: SqlExpr) -> SqlExpr {
        let Some(column) = imported.sole_strings() else { return imported };
        let (expr, field) = (expr.clone(), self.schema.fields()[column].clone());
        imported.by_entry(column, move |entries: &ArrayRef| {
            let first: Physical = Arc::new(Column::new(field.name(), 0));
            let rebind = |part: Physical| {
                Ok(if part.is::<Column>() { Transformed::yes(first.clone()) } else { Transformed::no(part) })
            };
            let batch = RecordBatch::try_from_iter([(field.name(), cast(entries, field.data_type())?)])?;
            expr.clone().transform_up(rebind).data()?.evaluate(&batch)?.into_array(entries.len())
        })
    }

    /// For `CASE` on a column of strings with literal arms, each arm's condition as an expression of its own.
    pub(super) fn string_matches(
        &self,
        subject: &Physical,
        arms: &[(Physical, Physical)],
    ) -> Result<Option<Vec<SqlExpr>>, Unsupported> {
        let data_type = subject.data_type(self.schema)?;
        let is_like_subject = |when: &Physical| {
            when.downcast_ref::<Literal>().is_some_and(|literal| literal.value().data_type() == data_type)
        };
        if !(subject.is::<Column>()
            && data_type.is_string()
            && arms.iter().all(|(when, _)| is_like_subject(when)))
        {
            return Ok(None);
        }
        let equals =
            |when: &Physical| Arc::new(BinaryExpr::new(subject.clone(), Operator::Eq, when.clone())) as _;
        self.all(&arms.iter().map(|(when, _)| equals(when)).collect::<Vec<Physical>>())
    }
}
