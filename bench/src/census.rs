//! Counts how much of some plans is compiled, and why the rest is not.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use arcweld::ArcweldExec;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use datafusion::prelude::SessionContext;

use crate::Query;

/// The kinds of operator that compute, by a word in DataFusion's names for them. The others scan or move rows.
const KINDS: [&str; 8] = ["Filter", "Projection", "Join", "Aggregate", "Window", "TopK", "Sort", "Limit"];

/// An operator that arcweld adds to plans. Counting it would flatter the share.
const OUR_OWN: &str = "GroupLimitExec";

/// How many of some things are compiled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    /// Those that are.
    pub compiled: usize,
    /// All of them.
    pub all: usize,
}

impl Share {
    /// From 0 to 100.
    pub fn percent(self) -> f64 {
        100.0 * self.compiled as f64 / self.all as f64
    }

    fn add(&mut self, other: Share) {
        self.compiled += other.compiled;
        self.all += other.all;
    }
}

/// The operators and expressions of the queries that were added.
#[derive(Debug, Default)]
pub struct Census {
    /// By kind, such as `Join`. An operator is compiled if it is inside an [`ArcweldExec`].
    pub operators: BTreeMap<&'static str, Share>,
    /// For each of those operators that is left to DataFusion and each reason, the query of each occurrence.
    fallbacks: BTreeMap<String, Vec<String>>,
    /// Those of compiled operators, but for bare columns. One is compiled if it makes no host call.
    expressions: Share,
    host_calls: BTreeMap<String, Vec<String>>,
}

impl Census {
    /// Plans a query and counts it.
    pub async fn add(&mut self, ctx: &SessionContext, query: &Query) -> Result<()> {
        let plan = arcweld::sql(ctx, &query.sql).await?.create_physical_plan().await?;
        self.visit(plan.as_ref(), None, &query.name);
        Ok(())
    }

    /// The operators of all kinds.
    pub fn total(&self) -> Share {
        let mut total = Share::default();
        self.operators.values().for_each(|share| total.add(*share));
        total
    }

    fn visit(&mut self, node: &dyn ExecutionPlan, reason: Option<&str>, query: &str) {
        if let Some(stage) = node.downcast_ref::<ArcweldExec>() {
            for kind in stage.replaced().filter_map(|operator| kind_of(operator.as_ref())) {
                self.operators.entry(kind).or_default().add(Share { compiled: 1, all: 1 });
            }
            for calls in stage.host_calls() {
                self.expressions.add(Share { compiled: calls.is_empty().into(), all: 1 });
                calls
                    .into_iter()
                    .for_each(|call| self.host_calls.entry(call).or_default().push(query.into()));
            }
        } else if let Some(kind) = kind_of(node) {
            self.operators.entry(kind).or_default().add(Share { compiled: 0, all: 1 });
            let unexplained =
                if kind == "Projection" { "it only picks columns" } else { "no stage takes it" };
            let why = format!("{}: {}", node.name(), reason.unwrap_or(unexplained));
            self.fallbacks.entry(why).or_default().push(query.into());
        }
        let note = (node.name() == "ArcweldFallback").then(|| displayable(node).one_line().to_string());
        let reason = note.as_deref().and_then(|note| Some(note.split_once(" below: ")?.1.trim_end()));
        node.children().into_iter().for_each(|child| self.visit(child.as_ref(), reason, query));
    }
}

fn kind_of(node: &dyn ExecutionPlan) -> Option<&'static str> {
    let kind = KINDS.into_iter().find(|kind| node.name().contains(kind) && node.name() != OUR_OWN)?;
    Some(if kind == "TopK" { "Sort" } else { kind })
}

fn write_by_count(f: &mut fmt::Formatter<'_>, found: &BTreeMap<String, Vec<String>>) -> fmt::Result {
    let mut found: Vec<_> = found.iter().collect();
    found.sort_by_key(|(_, queries)| std::cmp::Reverse(queries.len()));
    found.into_iter().try_for_each(|(what, queries)| {
        let mut names = queries.clone();
        names.dedup();
        writeln!(f, "- {} times, {what} ({})", queries.len(), names.join(" "))
    })
}

impl fmt::Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Operators  | Compiled |   Of |  Share |\n| --- | --: | --: | --: |")?;
        for (kind, share) in self.operators.iter().chain([(&"All", &self.total())]) {
            writeln!(f, "| {kind:10} | {:8} | {:4} | {:5.1}% |", share.compiled, share.all, share.percent())?;
        }
        writeln!(f)?;
        write_by_count(f, &self.fallbacks)?;
        let Share { compiled, all } = self.expressions;
        writeln!(f, "\n{} of the {all} expressions in compiled operators make host calls.", all - compiled)?;
        write_by_count(f, &self.host_calls)
    }
}
