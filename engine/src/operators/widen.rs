//! Gives the columns of a packed table the types that users see.

use super::{Operator, Project};
use crate::emit::{Body, Row};
use crate::expr::SqlExpr;
use crate::plan::Columns;

pub struct Widen {
    pub project: Project,
    /// How many the table has.
    pub rows: usize,
}

impl Operator for Widen {
    fn expressions(&self) -> Vec<&SqlExpr> {
        self.project.expressions()
    }

    fn reads(&self, wanted: &Columns) -> Columns {
        self.project.reads(wanted)
    }

    fn origin(&self, column: usize) -> Option<usize> {
        self.project.origin(column)
    }

    fn keeps_rows(&self) -> bool {
        true
    }

    fn most_rows(&self, _: Option<usize>) -> Option<usize> {
        Some(self.rows)
    }

    fn consume(&self, body: &mut Body, row: &Row, wanted: &Columns) -> Row {
        self.project.consume(body, row, wanted)
    }
}
