//! Keeps the rows where a predicate is true.

use super::Operator;
use crate::emit::{Body, Row};
use crate::expr::SqlExpr;
use crate::plan::Columns;

pub struct Filter {
    pub predicate: SqlExpr,
    /// The input column for each output column.
    pub columns: Vec<usize>,
}

impl Operator for Filter {
    fn expressions(&self) -> Vec<&SqlExpr> {
        vec![&self.predicate]
    }

    fn reads(&self, wanted: &Columns) -> Columns {
        wanted.iter().map(|column| self.columns[*column]).chain(self.predicate.columns()).collect()
    }

    fn origin(&self, column: usize) -> Option<usize> {
        Some(self.columns[column])
    }

    fn keeps_rows(&self) -> bool {
        false
    }

    fn most_rows(&self, input: Option<usize>) -> Option<usize> {
        input
    }

    fn consume(&self, body: &mut Body, row: &Row, wanted: &Columns) -> Row {
        let condition = body.test(&self.predicate, row);
        body.guard(condition);
        wanted.iter().map(|column| (*column, row[&self.columns[*column]].clone())).collect()
    }
}
