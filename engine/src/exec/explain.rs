//! What the forms of `EXPLAIN` show of a stage.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{DefaultDisplay, DisplayAs, DisplayFormatType};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use super::profile::Profile;
use super::{ArcweldExec, Assumptions};
use crate::emit::{RowCounts, emit};
use crate::operators::Sink;
use crate::plan::{Pipeline, PipelineSink, StockNode};
use crate::tables::with_quick_scans;

/// An operator's name without `Exec`.
pub(super) fn short_name(node: &StockNode) -> &str {
    node.name().split_once("Exec").map_or(node.name(), |(name, _)| name)
}

/// An operator as DataFusion shows it, under its short name.
fn describe(node: &StockNode) -> String {
    struct Shown<'a>(&'a StockNode);
    impl DisplayAs for Shown<'_> {
        fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0.fmt_as(format, f)
        }
    }
    DefaultDisplay(Shown(node)).to_string().replacen("Exec", "", 1)
}

/// The optimized program for batches without nulls, which is the first that a run tries. A run also fits each
/// join to the rows of its build side.
fn program_text(pipeline: &Pipeline, sink: &impl Sink) -> Result<String> {
    let assumptions = Assumptions::new(pipeline, sink)?;
    Ok(emit(pipeline, sink, &assumptions, &pipeline.nominal_tables(sink), RowCounts::Skipped)?
        .program
        .optimized()
        .to_string())
}

fn write_pipeline(f: &mut fmt::Formatter<'_>, pipeline: &Pipeline) -> fmt::Result {
    let operators: Vec<String> =
        pipeline.replaced.iter().map(|node| format!("[{}]", describe(node))).collect();
    f.write_str(&operators.join(" -> "))?;
    let mut delegated: Vec<String> =
        pipeline.expressions().iter().flat_map(|expr| expr.delegated()).collect();
    delegated.sort();
    delegated.dedup();
    if !delegated.is_empty() {
        write!(f, ", host_calls=[{}]", delegated.join(", "))?;
    }
    Ok(())
}

fn write_profile(f: &mut fmt::Formatter<'_>, pipeline: &Pipeline, profile: &Profile) -> fmt::Result {
    let counted = |operator: usize| match pipeline.leftovers() {
        Some(_) if operator + 1 == pipeline.operators.len() => profile.sink_rows,
        _ => profile.rows_out.get(operator).copied().unwrap_or(0),
    };
    let operators = pipeline.twin.iter().take(pipeline.operators.len()).map(short_name);
    let mut rows: Vec<String> =
        operators.enumerate().map(|(at, name)| format!("{name}: {}", counted(at))).collect();
    if let Some(root) = pipeline.replaced.last().filter(|_| !matches!(pipeline.sink, PipelineSink::Output(_)))
    {
        rows.push(format!("{}: {}", short_name(root), profile.sink_rows));
    }
    write!(f, ", {profile}, rows_out=[{}]", rows.join(", "))
}

impl DisplayAs for ArcweldExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if format == DisplayFormatType::TreeRender {
            return write!(f, "fused={}", self.replaced().map(short_name).collect::<Vec<_>>().join(", "));
        }
        f.write_str("ArcweldExec: ")?;
        for (index, (pipeline, profile)) in self.stage.pipelines.iter().zip(&self.profiles).enumerate() {
            f.write_str(if index == 0 { "" } else { " => " })?;
            write_pipeline(f, pipeline)?;
            if self.counts == RowCounts::Kept {
                write_profile(f, pipeline, &profile.lock())?;
            }
        }
        if format == DisplayFormatType::Verbose {
            for (index, pipeline) in self.stage.pipelines.iter().enumerate() {
                let text = match &pipeline.sink {
                    PipelineSink::Output(sink) => program_text(pipeline, &**sink),
                    PipelineSink::Ordered(sink) => program_text(pipeline, &**sink),
                    PipelineSink::Aggregate(sink) => program_text(pipeline, &**sink),
                };
                let text = text.unwrap_or_else(|error| error.strip_backtrace());
                write!(f, "\n# pipeline {index}\n{}", text.trim_end())?;
            }
        }
        Ok(())
    }
}

/// Makes the stages under `EXPLAIN ANALYZE` count rows. No physical optimizer rule sees that node.
/// Unless the session has a planner of its own, it also gives each `MemTable` our scan.
#[derive(Debug)]
pub struct AnalyzePlanner(pub Option<Arc<dyn QueryPlanner + Send + Sync>>);

#[async_trait]
impl QueryPlanner for AnalyzePlanner {
    async fn create_physical_plan(&self, logical: &LogicalPlan, session: &dyn Session) -> Result<StockNode> {
        let plan = match &self.0 {
            Some(planner) => planner.create_physical_plan(logical, session).await?,
            None => {
                let logical = with_quick_scans(logical, session)?;
                DefaultPhysicalPlanner::default().create_physical_plan(&logical, session).await?
            }
        };
        if !matches!(logical, LogicalPlan::Analyze(_)) {
            return Ok(plan);
        }
        let count_rows = |node: StockNode| {
            Ok(match node.downcast_ref::<ArcweldExec>() {
                Some(stage) => Transformed::yes(stage.fresh(stage.inputs.clone(), RowCounts::Kept)),
                None => Transformed::no(node),
            })
        };
        plan.transform_up(count_rows).data()
    }
}
