//! A quick scan of DataFusion's `MemTable`, whose own scan clones every column of every batch three times over.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{Field, FieldRef, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{ColumnStatistics, Constraints, DFSchema, Result};
use datafusion::datasource::{MemTable, TableType, provider_as_source, source_as_provider};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use datafusion::physical_expr::projection::project_orderings;
use datafusion::physical_expr::{LexOrdering, create_physical_sort_exprs};

use super::scan::MemoryScanExec;
use super::snapshot::{Snapshot, StoredColumn, number_blocks};
use crate::plan::StockNode;
use crate::{BackendChoice, Settings};

/// The plan with our scan for each `MemTable`. Statements that change a table still name the table itself.
pub fn with_quick_scans(plan: &LogicalPlan, session: &dyn Session) -> Result<LogicalPlan> {
    if Settings::of(session.config_options()).backend == BackendChoice::Off {
        return Ok(plan.clone());
    }
    let replace = |node: LogicalPlan| {
        let LogicalPlan::TableScan(scan) = node else { return Ok(Transformed::no(node)) };
        Ok(match source_as_provider(&scan.source).ok().filter(|table| table.is::<MemTable>()) {
            Some(table) => {
                let source = provider_as_source(Arc::new(QuickScan(table)));
                Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan }))
            }
            None => Transformed::no(LogicalPlan::TableScan(scan)),
        })
    };
    plan.clone().transform_up_with_subqueries(replace).data()
}

/// Stands in for a `MemTable`.
#[derive(Debug)]
struct QuickScan(Arc<dyn TableProvider>);

#[async_trait]
impl TableProvider for QuickScan {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn constraints(&self) -> Option<&Constraints> {
        self.0.constraints()
    }

    fn table_type(&self) -> TableType {
        self.0.table_type()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<StockNode> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        if let Some(table) = self.0.downcast_ref::<MemTable>()
            && let Some(snapshot) = snapshot(table, &columns).await?
        {
            let orderings = project_orderings(&orderings(table, session)?, &snapshot.schema);
            return Ok(MemoryScanExec::plan(snapshot, orderings));
        }
        self.0.scan(session, projection, filters, limit).await
    }
}

/// These columns as they are now, unless a batch has other types than the table, as a `MemTable` allows.
async fn snapshot(table: &MemTable, columns: &[usize]) -> Result<Option<Snapshot>> {
    let schema = Arc::new(table.schema().project(columns)?);
    let mut partitions = Vec::new();
    for partition in &table.batches {
        partitions.push(partition.read().await);
    }
    let filled = || partitions.iter().map(|batches| batches.iter().filter(|batch| batch.num_rows() > 0));
    let batches: Vec<&RecordBatch> = filled().flatten().collect();
    let stored = |(column, field): (&usize, &FieldRef)| {
        as_it_is(batches.iter().map(|batch| batch.column(*column)), field)
    };
    let Some(columns) = columns.iter().zip(schema.fields()).map(stored).collect() else { return Ok(None) };
    let block_rows = batches.iter().map(|batch| batch.num_rows()).collect();
    Ok(Some(Snapshot {
        schema,
        columns,
        block_rows,
        partitions: number_blocks(filled().map(Iterator::count)),
    }))
}

fn as_it_is<'a>(
    arrays: impl Iterator<Item = &'a ArrayRef> + Clone,
    field: &Field,
) -> Option<Arc<StoredColumn>> {
    // Reading comes before cloning: cache misses overlap on plain loads, but not on a reference count.
    let nulls =
        |array: &ArrayRef| (array.data_type() == field.data_type()).then(|| array.logical_null_count());
    let nulls = arrays.clone().map(nulls).sum::<Option<usize>>()?;
    Some(Arc::new(StoredColumn {
        stored_type: field.data_type().clone(),
        entries: None,
        bounds: None,
        arrays: arrays.cloned().collect(),
        zones: Vec::new(),
        statistics: ColumnStatistics::new_unknown().with_null_count(Precision::Exact(nulls)),
        is_unique: Default::default(),
    }))
}

/// The orders that the table is declared to have.
fn orderings(table: &MemTable, session: &dyn Session) -> Result<Vec<LexOrdering>> {
    let mut orderings = Vec::new();
    for keys in table.sort_order.lock().iter() {
        let (schema, context) = (DFSchema::try_from(table.schema())?, PhysicalPlanningContext::default());
        orderings.extend(LexOrdering::new(create_physical_sort_exprs(
            keys,
            &schema,
            session.execution_props(),
            &context,
        )?));
    }
    Ok(orderings)
}
