//! Joins. One side, the *build* side, is collected into a table that all workers share, and the other side's rows
//! probe it in the middle of their pipeline.
//!
//! A probe only ever yields rows for a probe row. A join that also yields build rows by whether they matched is
//! a probe that reports its matches, and then [`Leftovers`].

mod coded;
mod integers;
mod keys;
mod leftovers;
mod probe;
mod rows;
mod table;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{NullEquality, Result};

pub use self::coded::Coding;
pub use self::leftovers::{Kept, Leftovers};
pub use self::rows::{BuildRows, ROW_NUMBER};
pub use self::table::Table;
use crate::expr::SqlExpr;
use crate::plan::{Columns, StockNode};

/// What a probe row yields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A row for each match.
    Inner,
    /// A row for each match, or else one with NULLs.
    Outer,
    /// Itself, if it has a match.
    Semi,
    /// Itself, if it has none.
    Anti,
    /// Itself, and whether it has a match.
    Mark,
}

/// Where a column comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Build(usize),
    Probe(usize),
    /// Whether there is a match.
    Mark,
}

/// Computes a column from a batch.
pub type Evaluate = Arc<dyn Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync>;

/// Makes a stock join from its build side and its probe side.
pub type StockJoin = Box<dyn Fn(StockNode, StockNode) -> Result<StockNode> + Send + Sync>;

/// Tells the scans under the probe side what keys the build side has.
pub type Prune = Box<dyn Fn(&BuildRows) -> Result<()> + Send + Sync>;

/// Two values that are equal in a match.
pub struct Key {
    /// Gives no dictionary.
    pub build: Evaluate,
    /// The build column, if the key is that and a match has the very same value.
    pub build_column: Option<usize>,
    pub probe: SqlExpr,
}

/// What must also hold of a match.
pub struct Residual {
    pub predicate: SqlExpr,
    pub columns: Vec<Origin>,
}

pub struct Join {
    pub kind: Kind,
    /// With none, every build row is a candidate.
    pub keys: Vec<Key>,
    pub nulls: NullEquality,
    pub residual: Option<Residual>,
    /// What the probe yields.
    pub columns: Vec<Origin>,
    /// The build side's columns, and then each row's [number](ROW_NUMBER) if there are leftovers.
    pub build_schema: SchemaRef,
    /// Whether the build side is known to be less than a whole table, so that many probes will miss.
    pub is_selective: bool,
    pub leftovers: Option<Arc<Leftovers>>,
    pub prune: Option<Prune>,
    /// Yields what the probe does.
    pub twin: StockJoin,
    /// The whole join, if DataFusion can run it in less memory than its build side takes.
    pub spilling: Option<StockJoin>,
}

impl Join {
    /// Whether no row comes out when the build side has none.
    pub fn needs_matches(&self) -> bool {
        matches!(self.kind, Kind::Inner | Kind::Semi)
    }

    /// Whether a row goes through its candidates, with no pause, to learn if any is a match.
    pub fn searches(&self) -> bool {
        self.kind != Kind::Inner && self.residual.is_some()
    }

    /// The origins of the `wanted` output columns, and of those that the residual reads.
    fn origins(&self, wanted: &Columns) -> Vec<Origin> {
        let tested = self.residual.iter().flat_map(|residual| {
            residual.predicate.columns().into_iter().map(|column| residual.columns[column])
        });
        wanted.iter().map(|column| self.columns[*column]).chain(tested).collect()
    }

    /// The key whose value on the probe side stands in for a build column.
    fn key_for(&self, column: usize) -> Option<usize> {
        self.keys.iter().position(|key| key.build_column == Some(column)).filter(|_| self.kind != Kind::Outer)
    }

    /// The build columns that the table must hold for the `wanted` output columns.
    fn payload(&self, wanted: &Columns) -> Columns {
        let stored = |origin| match origin {
            Origin::Build(column) if self.key_for(column).is_none() => Some(column),
            _ => None,
        };
        self.origins(wanted).into_iter().filter_map(stored).collect()
    }
}
