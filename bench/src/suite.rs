//! The queries.

use std::fs;

use anyhow::{Context, Result};

use crate::crate_folder;

/// A set of queries over one set of tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Suite {
    /// The 22 queries of TPC-H, with its validation parameters.
    Tpch,
    /// The 99 queries of TPC-DS. Cargo fetches them on first use.
    Tpcds,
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

impl Query {
    pub(crate) fn new(name: &str, text: &str) -> Query {
        Query { name: name.into(), sql: text.trim().trim_end_matches(';').into() }
    }
}

impl Suite {
    /// All its queries.
    pub fn queries(self) -> Result<Vec<Query>> {
        let text = match self {
            Suite::Tpch => include_str!("../workloads/tpch.sql"),
            Suite::Tpcds => return tpcds_queries(),
            Suite::Expr => include_str!("../workloads/expr.sql"),
            Suite::Groupby => include_str!("../workloads/groupby.sql"),
        };
        let named = text.split("-- ").filter_map(|entry| entry.split_once('\n'));
        Ok(named.map(|(name, text)| Query::new(name, text)).collect())
    }

    /// The queries that have these names, or all of them if there are no names.
    pub fn select(self, names: &[String]) -> Result<Vec<Query>> {
        let all = self.queries()?;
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

fn tpcds_queries() -> Result<Vec<Query>> {
    let folder = crate_folder("datafusion-distributed", "4.0.0")?.join("testdata/tpcds/queries");
    let read = |number: u32| {
        let file = folder.join(format!("q{number}.sql"));
        let text = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Query::new(&format!("q{number:02}"), &text))
    };
    (1..=99).map(read).collect()
}
