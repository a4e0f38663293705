//! Computes new columns from each row.

use super::Operator;
use crate::emit::{Body, Row};
use crate::expr::SqlExpr;
use crate::plan::{Columns, columns_of};

pub struct Project {
    pub columns: Vec<SqlExpr>,
}

impl Operator for Project {
    fn expressions(&self) -> Vec<&SqlExpr> {
        self.columns.iter().collect()
    }

    fn reads(&self, wanted: &Columns) -> Columns {
        columns_of(wanted.iter().map(|column| &self.columns[*column]))
    }

    fn origin(&self, column: usize) -> Option<usize> {
        self.columns[column].as_column()
    }

    fn keeps_rows(&self) -> bool {
        true
    }

    fn consume(&self, body: &mut Body, row: &Row, wanted: &Columns) -> Row {
        let compute = |column: &usize| {
            let value = body.lower(&self.columns[*column], row);
            (*column, body.bind("value", &value))
        };
        wanted.iter().map(compute).collect()
    }
}
