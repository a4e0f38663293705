//! The source that a `DataSourceExec` reads.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileScanConfig, ParquetFileReaderFactory, ParquetSource};
use datafusion::datasource::source::{DataSource, DataSourceExec, OpenArgs};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use parking_lot::Mutex;

use super::file::Reader;
use super::narrow::SharedDictionary;
use super::queue::{Siblings, read};
use crate::columns::value_type;
use crate::exec::Screens;
use crate::plan::StockNode;

/// Gives the rows of a scan that DataFusion has planned, with some columns in their narrow forms.
#[derive(Clone, Debug)]
pub struct ParquetScan {
    pub(super) config: Arc<FileScanConfig>,
    pub(super) source: ParquetSource,
    pub(super) readers: Arc<dyn ParquetFileReaderFactory>,
    /// The table's column for each of the scan's. None comes twice.
    pub(super) columns: Vec<usize>,
    /// The columns as they are planned, and as they are read.
    pub(super) wide: SchemaRef,
    pub(super) schema: SchemaRef,
    pub(super) properties: EquivalenceProperties,
    pub(super) without_files: OnceLock<FileScanConfig>,
    /// Only in one run of a pipeline.
    pub(super) screens: Option<Screens>,
}

impl ParquetScan {
    /// The scan that an operator reads, if it is one.
    pub fn of(plan: &StockNode) -> Option<&ParquetScan> {
        plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
    }

    /// This scan, free to leave out the rows that a pipeline's screen drops.
    pub fn screened(&self, screens: Screens) -> StockNode {
        DataSourceExec::from_data_source(ParquetScan { screens: Some(screens), ..self.clone() })
    }

    pub(super) fn reader(
        &self,
        file: &PartitionedFile,
        partition: usize,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Reader> {
        let hint = file.metadata_size_hint.or(self.source.table_parquet_options().global.metadata_size_hint);
        Ok(self.readers.create_reader(partition, file.clone(), hint, metrics)?)
    }

    /// DataFusion's scan, in a form that is cheap to copy.
    pub(super) fn without_files(&self) -> &FileScanConfig {
        self.without_files.get_or_init(|| {
            let mut config = FileScanConfig::clone(&self.config);
            config.file_groups = Vec::new();
            config
        })
    }

    /// Whether two scans of one schema are sure to give the same rows.
    pub fn reads_same_rows(&self, other: &ParquetScan) -> bool {
        fn files(config: &FileScanConfig) -> impl Iterator<Item = impl PartialEq> {
            let files = config.file_groups.iter().flat_map(|group| group.iter());
            files.map(|file| (&file.object_meta, &file.range, &file.partition_values))
        }
        let is_plain = |file: &PartitionedFile| file.extensions.is_empty() && file.arrow_schema.is_none();
        let [a, b] = [self, other].map(|scan| {
            let (config, source) = (&scan.config, &scan.source);
            let options = (source.table_parquet_options(), &config.output_ordering);
            (
                &config.object_store_url,
                config.file_schema(),
                &scan.columns,
                config.file_source.filter(),
                options,
            )
        });
        a == b
            && files(&self.config).eq(files(&other.config))
            && [self, other]
                .iter()
                .flat_map(|scan| &scan.config.file_groups)
                .all(|group| group.iter().all(is_plain))
    }

    fn siblings(&self, may_help: bool) -> Arc<Siblings> {
        let fields = self.schema.fields().iter().zip(self.wide.fields());
        let dictionaries = fields.map(|(field, wide)| {
            let is_coded =
                field.data_type() != wide.data_type() && value_type(field.data_type()) == wide.data_type();
            is_coded.then(|| Arc::new(SharedDictionary::new(wide.data_type())))
        });
        Arc::new(Siblings { dictionaries: dictionaries.collect(), helped: may_help.then(Mutex::default) })
    }
}

impl DataSource for ParquetScan {
    fn open(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.open_with_args(OpenArgs::new(partition, context))
    }

    fn open_with_args(&self, args: OpenArgs) -> Result<SendableRecordBatchStream> {
        let siblings = args.sibling_state.and_then(|state| state.downcast().ok());
        let siblings = siblings.unwrap_or_else(|| self.siblings(false));
        let batches = read(Arc::new(self.clone()), siblings, args.partition, args.context);
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema.clone(), batches))))
    }

    fn create_sibling_state(&self, options: &ConfigOptions) -> Option<Arc<dyn Any + Send + Sync>> {
        let keeps_order = self.config.preserve_order || !self.config.output_ordering.is_empty();
        Some(self.siblings(options.execution.enable_file_stream_work_stealing && !keeps_order))
    }

    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        DataSource::fmt_as(&*self.config, format, f)?;
        if format == DisplayFormatType::TreeRender {
            return Ok(());
        }
        let narrow =
            self.schema.fields().iter().zip(self.wide.fields()).filter(|(field, wide)| field != wide);
        let narrow: Vec<_> =
            narrow.map(|(field, _)| format!("{} as {}", field.name(), field.data_type())).collect();
        write!(f, ", arcweld_reads=[{}]", narrow.join(", "))
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.config.file_groups.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        self.properties.clone()
    }

    fn scheduling_type(&self) -> SchedulingType {
        SchedulingType::Cooperative
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let planned = self.config.partition_statistics(partition)?;
        Ok(match self.schema == self.wide {
            true => planned,
            false => Arc::new(Statistics::new_unknown(&self.schema).with_num_rows(planned.num_rows)),
        })
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.config.metrics()
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.config.apply_expressions(f)
    }
}
