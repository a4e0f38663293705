//! Rules out files and row groups, with DataFusion's tests of statistics, Bloom filters and page indexes.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{
    BloomFilterStatistics, PagePruningAccessPlanFilter, ParquetAccessPlan, RowGroupAccess,
    RowGroupAccessPlanFilter,
};
use datafusion::datasource::physical_plan::{FileSource, ParquetFileMetrics};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::{ParquetRecordBatchStreamBuilder, parquet_column};
use datafusion::parquet::file::metadata::PageIndexPolicy;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::simplifier::PhysicalExprSimplifier;
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_expr_adapter::replace_columns_with_literals;
use datafusion::physical_expr_common::physical_expr::{snapshot_generation, snapshot_physical_expr};
use datafusion::physical_optimizer::pruning::{FilePruner, PruningPredicate, PruningPredicateBuilder};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};

use super::ParquetScan;
use super::file::OpenFile;

type Predicate = Arc<dyn PhysicalExpr>;

/// The scan's predicate, with the values of a file's folders in it.
fn predicate_for(scan: &ParquetScan, file: &PartitionedFile) -> Result<Option<Predicate>> {
    let names = scan.config.table_partition_cols().iter().map(|field| field.name().as_str());
    let folders: HashMap<_, _> = names.zip(&file.partition_values).collect();
    scan.source.filter().map(|filter| replace_columns_with_literals(filter, &folders)).transpose()
}

/// Whether what the table knows of a file shows that it has no row for the scan.
pub fn rules_out(scan: &ParquetScan, file: &PartitionedFile) -> Result<bool> {
    let pruner = predicate_for(scan, file)?
        .and_then(|predicate| FilePruner::try_new(predicate, scan.config.file_schema(), file, Count::new()));
    pruner.map_or(Ok(false), |mut pruner| pruner.should_prune())
}

/// The scan's predicate as it is now, on the columns of a file.
pub struct Test<'a> {
    file: &'a OpenFile,
    predicate: Option<(Predicate, Arc<PruningPredicate>)>,
}

/// Changes whenever a join or a sort gives the scan a new filter.
pub fn generation(scan: &ParquetScan) -> u64 {
    scan.source.filter().as_ref().map_or(0, snapshot_generation)
}

impl<'a> Test<'a> {
    pub fn new(file: &'a OpenFile) -> Result<Test<'a>> {
        let Some(predicate) = predicate_for(&file.scan, &file.file)? else {
            return Ok(Test { file, predicate: None });
        };
        let schema = file.metadata.schema();
        let predicate = reassign_expr_columns(snapshot_physical_expr(predicate)?, schema)?;
        let predicate = PhysicalExprSimplifier::new(schema).simplify(predicate)?;
        let pruning = PruningPredicateBuilder::new()
            .with_file_schema(schema.clone())
            .with_max_in_list_size(file.scan.source.max_in_list_size())
            .build(predicate.clone());
        Ok(Test { file, predicate: pruning.map(|pruning| (predicate, pruning)) })
    }

    fn only(&self, groups: &[usize]) -> ParquetAccessPlan {
        let mut plan = ParquetAccessPlan::new_none(self.file.metadata.metadata().num_row_groups());
        groups.iter().for_each(|group| plan.scan(*group));
        plan
    }

    /// The row groups of the partition's range of the file.
    pub fn in_range(&self) -> Vec<usize> {
        let groups = self.file.metadata.metadata().row_groups();
        let mut kept = RowGroupAccessPlanFilter::new(ParquetAccessPlan::new_all(groups.len()));
        self.file.file.range.iter().for_each(|range| kept.prune_by_range(groups, range));
        kept.row_group_indexes().collect()
    }

    /// Those of some row groups that their statistics leave in.
    pub fn by_statistics(&self, groups: Vec<usize>, metrics: &ParquetFileMetrics) -> Vec<usize> {
        let OpenFile { metadata, scan, .. } = self.file;
        let is_enabled = scan.source.table_parquet_options().global.pruning;
        let Some((_, pruning)) = self.predicate.as_ref().filter(|_| is_enabled) else {
            metrics.row_groups_pruned_statistics.add_matched(groups.len());
            return groups;
        };
        let (mut kept, all) =
            (RowGroupAccessPlanFilter::new(self.only(&groups)), metadata.metadata().row_groups());
        kept.prune_by_statistics(metadata.schema(), metadata.parquet_schema(), all, pruning, metrics);
        kept.row_group_indexes().collect()
    }

    /// Those of some row groups that their Bloom filters leave in.
    pub async fn by_bloom_filters(&self, groups: Vec<usize>) -> Result<Vec<usize>> {
        let OpenFile { metadata, scan, metrics, .. } = self.file;
        let is_enabled = scan.source.table_parquet_options().global.bloom_filter_on_read;
        let Some((_, pruning)) = self.predicate.as_ref().filter(|_| is_enabled) else { return Ok(groups) };
        let mut reader =
            ParquetRecordBatchStreamBuilder::new_with_metadata(self.file.reader()?, metadata.clone());
        let mut filters = vec![BloomFilterStatistics::new(); metadata.metadata().num_row_groups()];
        for name in pruning.literal_columns() {
            let Some((leaf, _)) = parquet_column(metadata.parquet_schema(), metadata.schema(), &name) else {
                continue;
            };
            let column = metadata.parquet_schema().column(leaf);
            for group in &groups {
                // A filter that cannot be read rules nothing out.
                if let Ok(Some(filter)) = reader.get_row_group_column_bloom_filter(*group, leaf).await {
                    filters[*group].insert(&name, filter, column.physical_type(), column.type_length());
                }
            }
        }
        let mut kept = RowGroupAccessPlanFilter::new(self.only(&groups));
        kept.prune_by_bloom_filters(pruning, metrics, &filters);
        Ok(kept.row_group_indexes().collect())
    }

    /// Whether the page index rules out most rows of the first and the middle one of some row groups.
    pub async fn skips_most_pages(&self, groups: &[usize]) -> Result<bool> {
        let OpenFile { metadata, scan, .. } = self.file;
        let is_enabled = scan.source.table_parquet_options().global.enable_page_index;
        let (Some((predicate, _)), Some(first)) =
            (self.predicate.as_ref().filter(|_| is_enabled), groups.first())
        else {
            return Ok(false);
        };
        if metadata
            .metadata()
            .row_group(*first)
            .columns()
            .iter()
            .all(|chunk| chunk.column_index_offset().is_none())
        {
            return Ok(false);
        }
        let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
        let indexed = self.file.reader()?.get_metadata(Some(&options)).await?;
        let plan = PagePruningAccessPlanFilter::new(predicate, metadata.schema().clone())
            .prune_plan_with_page_index(
                self.only(&[*first, groups[groups.len() / 2]]),
                metadata.schema(),
                metadata.parquet_schema(),
                &indexed,
                &unreported(),
            );
        let (mut kept, mut all) = (0, 0);
        for group in [*first, groups[groups.len() / 2]] {
            let rows = indexed.row_group(group).num_rows().max(0) as usize;
            all += rows;
            kept += match &plan.inner()[group] {
                RowGroupAccess::Skip => 0,
                RowGroupAccess::Scan => rows,
                RowGroupAccess::Selection(selection) => selection.row_count(),
            };
        }
        Ok(kept < all / 3)
    }
}

/// Metrics for a trial.
pub fn unreported() -> ParquetFileMetrics {
    ParquetFileMetrics::new(0, "", &ExecutionPlanMetricsSet::new())
}
