//! A table over CSV or JSON files, which it parses anew for each scan.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

use super::source::DataFile;

/// How many batches a reader may run ahead of the query.
const READ_AHEAD: usize = 2;

pub type Batches<'a> = Box<dyn Iterator<Item = anyhow::Result<RecordBatch>> + 'a>;

/// Rows that can be read apart from all others.
pub trait Part: Debug + Send + Sync {
    fn file(&self) -> &DataFile;

    /// Reads the columns of the table that `schema` names.
    fn read(&self, schema: SchemaRef, batch_rows: usize) -> anyhow::Result<Batches<'_>>;
}

#[derive(Debug)]
pub struct TextTable {
    pub schema: SchemaRef,
    pub parts: Vec<Arc<dyn Part>>,
}

#[async_trait]
impl TableProvider for TextTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = datafusion::common::project_schema(&self.schema, projection)?;
        // With a limit, people expect the first rows of the file.
        let threads = if limit.is_some() { 1 } else { state.config().target_partitions() };
        let partitions = self.parts.chunks(self.parts.len().div_ceil(threads).max(1));
        let partitions =
            partitions.map(|parts| Arc::new(Partition { schema: schema.clone(), parts: parts.into() }) as _);
        Ok(Arc::new(StreamingTableExec::try_new(
            schema.clone(),
            partitions.collect(),
            None,
            [],
            false,
            limit,
        )?))
    }
}

#[derive(Debug)]
struct Partition {
    schema: SchemaRef,
    parts: Vec<Arc<dyn Part>>,
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (schema, parts) = (self.schema.clone(), self.parts.clone());
        let batch_rows = context.session_config().batch_size();
        let mut stream = RecordBatchReceiverStreamBuilder::new(schema.clone(), READ_AHEAD);
        let sender = stream.tx();
        stream.spawn_blocking(move || {
            for part in &parts {
                let unreadable = |error| crate::error::unreadable(part.file().path.display(), &error);
                for batch in part.read(schema.clone(), batch_rows).map_err(unreadable)? {
                    if sender.blocking_send(Ok(batch.map_err(unreadable)?)).is_err() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        });
        stream.build()
    }
}
