//! The engine's own plan: what one `ArcweldExec` runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;

use crate::expr::SqlExpr;
use crate::operators::join::{Join, Leftovers, Table};
use crate::operators::ordered::Ordered;
use crate::operators::{Aggregate, Operator, Output, Sink};
use crate::parquet::ParquetScan;
use crate::tables::MemoryScanExec;

/// Positions of columns in a row.
pub type Columns = BTreeSet<usize>;

/// One of DataFusion's operators.
pub type StockNode = Arc<dyn ExecutionPlan>;

/// Pipelines, each after those that it reads. The last gives the stage's rows.
#[derive(Clone, Default)]
pub struct Stage {
    pub pipelines: Vec<Arc<Pipeline>>,
}

/// One loop over rows: it becomes one IR program.
pub struct Pipeline {
    pub source: Source,
    pub source_schema: SchemaRef,
    /// The stock operator that the source stands for.
    pub planned_source: StockNode,
    /// Whether the source ends with rows that an outer join has padded with nulls.
    pub ends_in_nulls: bool,
    pub lanes: Lanes,
    /// The operators between the source and the sink, in the order that rows pass them.
    pub operators: Vec<Box<dyn Operator>>,
    /// Those of them that are joins, in the same order.
    pub joins: Vec<PlacedJoin>,
    pub sink: PipelineSink,
    /// The stock operators that it stands for, exchanges included, in the order that rows pass them.
    pub replaced: Vec<StockNode>,
    /// Stock operators that do the work of one worker, for the batches that compiled code does not get. They start
    /// with one for each of `operators`.
    pub twin: Vec<StockNode>,
}

/// A join in a pipeline.
pub struct PlacedJoin {
    pub join: Arc<Join>,
    /// Its position among the pipeline's operators.
    pub operator: usize,
    /// The child of the `ArcweldExec` that is its build side.
    pub build: usize,
    /// The stock operator that it was planned to be probed by.
    pub planned_probe: StockNode,
    /// Whether its keys prune a scan under the build side of an earlier join.
    pub prunes_builds: bool,
}

/// Where a pipeline's batches come from.
#[derive(Clone, Copy)]
pub enum Source {
    /// This child of the `ArcweldExec`.
    Input(usize),
    /// This earlier pipeline of the stage.
    Pipeline(usize),
}

pub fn is_file_scan(node: &StockNode) -> bool {
    let source = node.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
    source.is_some_and(|source| source.is::<FileScanConfig>() || source.is::<ParquetScan>())
}

/// How workers share the source's partitions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lanes {
    /// Each has one to itself, so rows stay in their partition and their order.
    Own,
    /// This many workers each take the next batch of any. It stands in for a round-robin exchange.
    Shared(usize),
}

/// What ends a pipeline.
pub enum PipelineSink {
    Output(Arc<Output>),
    Aggregate(Arc<Aggregate>),
    Ordered(Arc<Ordered>),
}

impl Pipeline {
    /// The scan that it reads, if its source is a table in memory.
    pub fn table(&self) -> Option<&MemoryScanExec> {
        self.planned_source.downcast_ref()
    }

    /// The columns that are used: of the source first, and then of each operator's output.
    pub fn live_columns(&self, sink: &impl Sink) -> Vec<Columns> {
        self.live_before(self.operators.len(), columns_of(sink.expressions()))
    }

    /// As [`live_columns`](Self::live_columns), for the operators before `end` and the columns `wanted` of them.
    pub fn live_before(&self, end: usize, wanted: Columns) -> Vec<Columns> {
        let mut live = vec![wanted];
        for operator in self.operators[..end].iter().rev() {
            live.push(operator.reads(&live[live.len() - 1]));
        }
        live.reverse();
        live
    }

    /// The tables that stand for the joins' own before those are built.
    pub fn nominal_tables(&self, sink: &impl Sink) -> Vec<Arc<Table>> {
        let live = self.live_columns(sink);
        self.joins
            .iter()
            .map(|placed| Arc::new(Table::nominal(&placed.join, &live[placed.operator + 1])))
            .collect()
    }

    /// What comes after the sink, if the pipeline ends in a join that yields rows of its build side.
    pub fn leftovers(&self) -> Option<&Arc<Leftovers>> {
        self.joins.last()?.join.leftovers.as_ref()
    }

    /// The expressions of the operators and the sink.
    pub fn expressions(&self) -> Vec<&SqlExpr> {
        let of_sink = match &self.sink {
            PipelineSink::Output(output) => output.expressions(),
            PipelineSink::Aggregate(aggregate) => aggregate.expressions(),
            PipelineSink::Ordered(ordered) => ordered.expressions(),
        };
        self.operators.iter().flat_map(|operator| operator.expressions()).chain(of_sink).collect()
    }
}

/// The columns that any of the expressions reads.
pub fn columns_of<'a>(expressions: impl IntoIterator<Item = &'a SqlExpr>) -> Columns {
    expressions.into_iter().flat_map(SqlExpr::columns).collect()
}
