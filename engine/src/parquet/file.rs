//! A file whose footer has been read.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileSource;
use datafusion::datasource::physical_plan::ParquetFileMetrics;
use datafusion::datasource::physical_plan::parquet::apply_file_schema_type_coercions;
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::physical_expr::utils::collect_columns;
use parking_lot::Mutex;

use super::ParquetScan;

pub type Reader = Box<dyn AsyncFileReader>;

pub struct OpenFile {
    pub scan: Arc<ParquetScan>,
    pub file: PartitionedFile,
    /// With the types of the table.
    pub metadata: ArrowReaderMetadata,
    /// For each column of the scan.
    pub origins: Vec<Origin>,
    pub metrics: ParquetFileMetrics,
    partition: usize,
    /// A reader is slow to make, and serves one read at a time.
    idle_readers: Mutex<Vec<Reader>>,
}

pub enum Origin {
    /// A field of the file, and its Parquet columns.
    Field { index: usize, leaves: Vec<usize> },
    /// A value in the file's path.
    Folder(ScalarValue),
}

impl OpenFile {
    /// `None` unless the file has each column that the scan uses, with the table's type.
    pub async fn new(
        scan: &Arc<ParquetScan>,
        file: &PartitionedFile,
        partition: usize,
    ) -> Result<Option<OpenFile>> {
        if file.arrow_schema.is_some() || !file.extensions.is_empty() {
            return Ok(None);
        }
        let mut reader = scan.reader(file, partition, scan.source.metrics())?;
        let mut metadata = ArrowReaderMetadata::load_async(&mut reader, ArrowReaderOptions::new()).await?;
        let table = scan.config.file_schema();
        if let Some(coerced) = apply_file_schema_type_coercions(table, metadata.schema()) {
            let options = ArrowReaderOptions::new().with_schema(Arc::new(coerced));
            metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?;
        }
        let fields = metadata.schema().fields().iter().enumerate();
        let fields: HashMap<_, _> = fields.map(|(index, field)| (field.name(), (index, field))).collect();
        let mut leaves = vec![Vec::new(); metadata.schema().fields().len()];
        for leaf in 0..metadata.parquet_schema().num_columns() {
            leaves[metadata.parquet_schema().get_column_root_idx(leaf)].push(leaf);
        }
        let whole = scan.source.table_schema().table_schema();
        let origin = |column: usize| {
            let (field, in_file) =
                whole.fields().get(column).map(|field| (field, fields.get(field.name())))?;
            if let Some(folder) = column.checked_sub(table.fields().len()) {
                let value = file.partition_values.get(folder).filter(|_| in_file.is_none())?;
                return (value.data_type() == *field.data_type()).then(|| Origin::Folder(value.clone()));
            }
            let (index, _) = in_file.filter(|(_, own)| own.data_type() == field.data_type())?;
            Some(Origin::Field { index: *index, leaves: leaves[*index].clone() })
        };
        let tested = scan.source.filter().map(|filter| collect_columns(&filter)).unwrap_or_default();
        let can_prune =
            tested.iter().all(|column| whole.index_of(column.name()).ok().and_then(origin).is_some());
        let origins: Option<Vec<_>> = scan.columns.iter().map(|column| origin(*column)).collect();
        Ok(origins.filter(|_| can_prune).map(|origins| OpenFile {
            metrics: ParquetFileMetrics::new(
                partition,
                file.object_meta.location.as_ref(),
                scan.source.metrics(),
            ),
            scan: scan.clone(),
            file: file.clone(),
            metadata,
            origins,
            partition,
            idle_readers: Mutex::new(vec![reader]),
        }))
    }

    /// The Parquet columns that the scan reads.
    pub fn leaves(&self) -> impl Iterator<Item = usize> {
        let leaves = self.origins.iter().flat_map(|origin| match origin {
            Origin::Field { leaves, .. } => &leaves[..],
            Origin::Folder(_) => &[],
        });
        leaves.copied()
    }

    pub fn reader(&self) -> Result<Reader> {
        let idle = self.idle_readers.lock().pop();
        idle.map_or_else(|| self.scan.reader(&self.file, self.partition, self.scan.source.metrics()), Ok)
    }

    pub async fn read(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let mut reader = self.reader()?;
        let parts = reader.get_byte_ranges(ranges).await?;
        self.idle_readers.lock().push(reader);
        Ok(parts)
    }
}
