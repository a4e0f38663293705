//! A table with wrong statistics.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::MemTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs, StatisticsContext,
};

/// A table whose plan has the statistics of one set of rows, and gives another.
#[derive(Debug)]
pub struct Misreported {
    /// Gives the statistics.
    pub claimed: Arc<dyn TableProvider>,
    /// Gives the rows.
    pub real: MemTable,
}

#[async_trait]
impl TableProvider for Misreported {
    fn schema(&self) -> SchemaRef {
        self.real.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        columns: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let claimed = self.claimed.scan(state, columns, &[], None).await?;
        let real = self.real.scan(state, columns, &[], None).await?;
        Ok(Arc::new(MisreportedExec { claimed, real }))
    }
}

#[derive(Debug)]
struct MisreportedExec {
    claimed: Arc<dyn ExecutionPlan>,
    real: Arc<dyn ExecutionPlan>,
}

impl DisplayAs for MisreportedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for MisreportedExec {
    fn name(&self) -> &str {
        "MisreportedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.real.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.real.apply_expressions(f)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.real.execute(partition, context)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        StatisticsContext::new().compute(self.claimed.as_ref(), args)
    }
}
