//! The projection from a packed table's stored columns to those that users see.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use futures::{TryStreamExt, stream};

use super::snapshot::Snapshot;
use crate::expr::SqlExpr;
use crate::operators::Project;
use crate::plan::StockNode;

/// The first operator of a pipeline that reads a packed table. It runs only in the pipeline's stock twin.
#[derive(Clone)]
pub struct WidenExec {
    pub(super) input: StockNode,
    pub(super) table: Arc<Snapshot>,
    pub(super) properties: Arc<PlanProperties>,
    pub(super) statistics: Arc<Statistics>,
    pub(super) metrics: ExecutionPlanMetricsSet,
}

impl WidenExec {
    /// Its compiled form, from which later operators learn each column's range or dictionary.
    pub fn operator(&self) -> Project {
        let columns = self.table.columns.iter().zip(self.table.schema.fields()).enumerate();
        let columns = columns.map(|(index, (column, field))| {
            let stored = SqlExpr::column(index, column.stored_type.clone());
            match (&column.entries, column.bounds) {
                (Some(entries), _) => stored.decoded(entries.clone()),
                (None, Some(bounds)) => stored.widened(field.data_type(), bounds),
                (None, None) if column.stored_type == *field.data_type() => stored,
                (None, None) => stored.cast(field.data_type()).unwrap_or(stored),
            }
        });
        Project { columns: columns.collect() }
    }
}

impl fmt::Debug for WidenExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for WidenExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.table.columns.iter().zip(self.table.schema.fields());
        let narrow = columns.filter(|(column, field)| column.stored_type != *field.data_type());
        let describe = narrow.map(|(column, field)| {
            let codes = if column.entries.is_some() { " codes" } else { "" };
            format!("{} from {}{codes}", field.name(), column.stored_type)
        });
        write!(f, "{}: {}", self.name(), describe.collect::<Vec<_>>().join(", "))
    }
}

impl ExecutionPlan for WidenExec {
    fn name(&self) -> &str {
        "WidenExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&StockNode> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<StockNode>) -> Result<StockNode> {
        let Ok([input]) = <[_; 1]>::try_from(children) else { return internal_err!("expected one child") };
        Ok(Arc::new(WidenExec { input, metrics: ExecutionPlanMetricsSet::new(), ..WidenExec::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (table, batch_size) = (self.table.clone(), context.session_config().batch_size());
        let output_rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let batches = self.input.execute(partition, context)?.map_ok(move |block| {
            let (_, arrays, rows) = block.into_parts();
            output_rows.add(rows);
            stream::iter(table.clone().batches(arrays, rows, batch_size))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(match args.partition() {
            None => self.statistics.clone(),
            Some(_) => Arc::new(Statistics::new_unknown(&self.schema())),
        })
    }
}
