//! The queries.

use anyhow::{Context, Result};

/// A set of queries over one set of tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Suite {
    /// The 22 queries of TPC-H, with its validation parameters.
    Tpch,
    /// Expressions under an ungrouped aggregate.
    Expr,
    /// Grouping, sorting and windows.
    Groupby,
}

/// A named query.
#[derive(Clone, Debug)]
pub struct Query {
    /// Its name in its suite.
    pub name: String,
    /// Its text, with no semicolon.
    pub sql: String,
}

impl Suite {
    /// All its queries.
    pub fn queries(self) -> Vec<Query> {
        let text = match self {
            Suite::Tpch => include_str!("../workloads/tpch.sql"),
            Suite::Expr => include_str!("../workloads/expr.sql"),
            Suite::Groupby => include_str!("../workloads/groupby.sql"),
        };
        let named = text.split("-- ").filter_map(|entry| entry.split_once('\n'));
        named
            .map(|(name, sql)| Query { name: name.into(), sql: sql.trim().trim_end_matches(';').into() })
            .collect()
    }

    /// The queries that have these names, or all of them if there are no names.
    pub fn select(self, names: &[String]) -> Result<Vec<Query>> {
        let all = self.queries();
        if names.is_empty() {
            return Ok(all);
        }
        let find = |name: &String| {
            all.iter().find(|query| query.name == *name).cloned().with_context(|| {
                let known: Vec<&str> = all.iter().map(|query| query.name.as_str()).collect();
                format!("no query is named `{name}`: choose from {}", known.join(", "))
            })
        };
        names.iter().map(find).collect()
    }
}
