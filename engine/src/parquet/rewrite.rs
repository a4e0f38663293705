//! Puts our scan in plans.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arcweld_ir::with_stack;
use datafusion::arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::common::Result;
use datafusion::datasource::physical_plan::{FileScanConfig, FileSource, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use futures::FutureExt;

use super::ParquetScan;
use super::narrow::narrow_type;
use crate::columns::column_type;
use crate::import::is_volatile;
use crate::plan::StockNode;

/// The plan with our scan for each of DataFusion's that it can stand in for.
pub fn with_own_scans(plan: &StockNode) -> Result<StockNode> {
    if let Some(scan) = plan.downcast_ref::<DataSourceExec>() {
        return Ok(own_scan(plan, scan)?.unwrap_or_else(|| plan.clone()));
    }
    // DataFusion's scan starts with the row groups that are best for a top-k, and may skip all others.
    if plan.is::<SortExec>() && plan.fetch().is_some() && leads_to_scan(plan.children()[0]) {
        return Ok(plan.clone());
    }
    let children = plan.children().into_iter().map(|child| with_stack(|| with_own_scans(child)));
    let children = children.collect::<Result<Vec<_>>>()?;
    if children.iter().zip(plan.children()).all(|(new, old)| Arc::ptr_eq(new, old)) {
        return Ok(plan.clone());
    }
    plan.clone().replace_children(children, ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep))
}

fn leads_to_scan(mut plan: &StockNode) -> bool {
    while plan.is::<ProjectionExec>()
        || plan.is::<FilterExec>()
        || plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
    {
        plan = plan.children()[0];
    }
    plan.is::<DataSourceExec>()
}

fn own_scan(plan: &StockNode, scan: &DataSourceExec) -> Result<Option<StockNode>> {
    let Some((config, source)) = scan.downcast_to_file_source::<ParquetSource>() else { return Ok(None) };
    let (Some(readers), Some(projection)) = (source.parquet_file_reader_factory(), source.projection())
    else {
        return Ok(None);
    };
    let options = source.table_parquet_options();
    if options.global.pushdown_filters
        || options.crypto != Default::default()
        || config.limit.is_some()
        || config.expr_adapter_factory.is_some()
        || config.output_partitioning.is_some()
        || !source.table_schema().virtual_columns().is_empty()
    {
        return Ok(None);
    }
    let columns = projection.iter().map(|column| column.expr.downcast_ref::<Column>().map(Column::index));
    let distinct = projection.column_indices();
    let Some(columns) = columns.collect::<Option<Vec<_>>>().filter(|all| all.len() == distinct.len()) else {
        return if is_volatile(plan) { Ok(None) } else { under_projection(config, source, projection) };
    };
    Ok(Some(DataSourceExec::from_data_source(ParquetScan {
        config: Arc::new(config.clone()),
        source: source.clone(),
        readers: readers.clone(),
        columns,
        wide: plan.schema(),
        schema: plan.schema(),
        properties: plan.properties().eq_properties.clone(),
        without_files: OnceLock::new(),
        screens: None,
    })))
}

/// Takes the expressions out of a scan, so that they can be compiled. DataFusion's reads less of a nested column.
fn under_projection(
    config: &FileScanConfig,
    source: &ParquetSource,
    projection: &ProjectionExprs,
) -> Result<Option<StockNode>> {
    let (table, columns) = (source.table_schema().table_schema(), projection.column_indices());
    if columns.iter().any(|column| column_type(table.field(*column).data_type()).is_none()) {
        return Ok(None);
    }
    let mut whole = ParquetSource::new(source.table_schema().clone())
        .with_table_parquet_options(source.table_parquet_options().clone());
    whole = source.filter().into_iter().fold(whole, |whole, filter| whole.with_predicate(filter));
    let readers = source.parquet_file_reader_factory().cloned();
    whole = readers.into_iter().fold(whole, ParquetSource::with_parquet_file_reader_factory);
    let Some(file_source) = whole.try_pushdown_projection(&ProjectionExprs::from_indices(&columns, table))?
    else {
        return Ok(None);
    };
    let mut config = config.clone();
    config.file_source = file_source;
    let input = with_own_scans(&(DataSourceExec::from_data_source(config) as StockNode))?;
    let projection = projection.clone().try_map_exprs(|expr| reassign_expr_columns(expr, &input.schema()))?;
    Ok(Some(Arc::new(ProjectionExec::try_new(projection.iter().cloned(), input)?)))
}

/// The rows of our scan as a projection that widens those of a narrow one, if any column has a narrow form. The first
/// row group decides, if the file's footer is at hand, as it is once the table's statistics have been collected.
pub fn narrowed(plan: &StockNode) -> Option<StockNode> {
    let scan = ParquetScan::of(plan)?;
    let file = scan.config.file_groups.iter().find_map(|group| group.iter().next())?;
    let mut reader = scan.reader(file, 0, &ExecutionPlanMetricsSet::new()).ok()?;
    let footer = reader.get_metadata(Some(&ArrowReaderOptions::new())).now_or_never()?.ok()?;
    let flat =
        footer.row_groups().first()?.columns().iter().filter(|chunk| chunk.column_path().parts().len() == 1);
    let chunks: HashMap<_, _> = flat.map(|chunk| (chunk.column_descr().name(), chunk)).collect();
    let narrow = |(field, column): (&FieldRef, &usize)| {
        let chunk =
            scan.config.file_schema().fields().get(*column).and_then(|field| chunks.get(&**field.name()));
        let data_type = chunk.and_then(|chunk| narrow_type(field.data_type(), chunk));
        data_type.map_or_else(|| field.clone(), |narrow| Arc::new(Field::clone(field).with_data_type(narrow)))
    };
    let fields: Vec<FieldRef> = scan.wide.fields().iter().zip(&scan.columns).map(narrow).collect();
    if fields[..] == scan.schema.fields()[..] || scan.schema != scan.wide {
        return None;
    }
    let schema = Arc::new(Schema::new_with_metadata(fields, scan.wide.metadata().clone()));
    let widen = |(index, (narrow, wide)): (usize, (&FieldRef, &FieldRef))| {
        let mut column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(narrow.name(), index));
        if narrow != wide {
            column = Arc::new(CastExpr::new_with_target_field(column, wide.clone(), None));
        }
        ProjectionExpr::new(column, wide.name())
    };
    let columns: Vec<_> = schema.fields().iter().zip(scan.wide.fields()).enumerate().map(widen).collect();
    let scan = ParquetScan { properties: EquivalenceProperties::new(schema.clone()), schema, ..scan.clone() };
    Some(Arc::new(ProjectionExec::try_new(columns, DataSourceExec::from_data_source(scan)).ok()?))
}
