//! The packed table, and the statements that change one.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{SchemaRef, UInt64Type};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Constraints, Result, SchemaExt, Statistics, not_impl_err, plan_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::datasource::{MemTable, TableType};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, collect};
use datafusion::prelude::{DataFrame, SessionConfig};
use futures::{StreamExt, stream};
use parking_lot::RwLock;

use super::load::{Block, Loader, bytes_in};
use super::scan::MemoryScanExec;
use super::snapshot::Snapshot;
use crate::exec::{Batches, give_way};
use crate::plan::StockNode;

/// New rows join a partition's last block if it has fewer than this, so that many small inserts make few blocks.
const SMALL_BLOCK_ROWS: usize = 1024;

/// A table in memory that stores each column in its narrowest form. It behaves as a [`MemTable`] does.
///
/// ```no_run
/// # use std::sync::Arc;
/// # async fn example(batch: datafusion::arrow::array::RecordBatch) -> datafusion::error::Result<()> {
/// let ctx = arcweld::session();
/// let table = arcweld::PackedTable::try_new(batch.schema(), vec![vec![batch]], &ctx.copied_config()).await?;
/// ctx.register_table("t", Arc::new(table))?;
/// # Ok(())
/// # }
/// ```
pub struct PackedTable {
    contents: Arc<Contents>,
    constraints: Constraints,
    column_defaults: HashMap<String, Expr>,
}

struct Contents {
    schema: SchemaRef,
    current: RwLock<Snapshot>,
    /// Held by a change from when it reads the current snapshot until it has stored the next.
    changing: tokio::sync::Mutex<()>,
}

impl PackedTable {
    /// Packs one or more partitions of batches, on as many threads as `config` has target partitions.
    pub async fn try_new(
        schema: SchemaRef,
        partitions: Vec<Vec<RecordBatch>>,
        config: &SessionConfig,
    ) -> Result<PackedTable> {
        if partitions.is_empty() {
            return plan_err!("a table needs at least one partition");
        }
        if let Some(odd) = partitions.iter().flatten().find(|batch| !schema.contains(batch.schema_ref())) {
            return plan_err!("a batch has the schema [{}], but the table has [{schema}]", odd.schema());
        }
        let streams = partitions.into_iter().map(|batches| stream::iter(batches).map(Ok).boxed());
        PackedTable::from_streams(schema, streams.collect(), config).await
    }

    /// Packs the rows of a query as they come, so that they are never all in memory unpacked.
    pub async fn load(query: DataFrame) -> Result<PackedTable> {
        let (schema, context) = (query.schema().inner().clone(), query.task_ctx());
        let mut streams: Vec<Batches> =
            query.execute_stream_partitioned().await?.into_iter().map(StreamExt::boxed).collect();
        streams.resize_with(streams.len().max(1), || stream::empty().boxed());
        PackedTable::from_streams(schema, streams, context.session_config()).await
    }

    async fn from_streams(
        schema: SchemaRef,
        streams: Vec<Batches>,
        config: &SessionConfig,
    ) -> Result<PackedTable> {
        let loader = Loader::new(schema.clone(), config);
        let current = RwLock::new(loader.seal(loader.blocks(streams).await?, None).await?);
        let contents = Arc::new(Contents { schema, current, changing: Default::default() });
        Ok(PackedTable { contents, constraints: Constraints::default(), column_defaults: HashMap::new() })
    }

    /// The table with constraints, which the planner trusts and nothing checks.
    #[must_use]
    pub fn with_constraints(self, constraints: Constraints) -> PackedTable {
        PackedTable { constraints, ..self }
    }

    /// The table with values for the columns that an `INSERT` leaves out.
    #[must_use]
    pub fn with_column_defaults(self, column_defaults: HashMap<String, Expr>) -> PackedTable {
        PackedTable { column_defaults, ..self }
    }
}

/// A statement that changes rows in place.
enum Change {
    Delete(Vec<Expr>),
    Update(Vec<(String, Expr)>, Vec<Expr>),
}

impl Change {
    /// Has a `MemTable` make the change to a batch. Gives the count of rows that it met, and what is left.
    async fn apply(&self, batch: RecordBatch, session: &dyn Session) -> Result<(u64, Vec<RecordBatch>)> {
        let table = MemTable::try_new(batch.schema(), vec![vec![batch]])?;
        let report = match self {
            Change::Delete(filters) => table.delete_from(session, filters.clone()).await?,
            Change::Update(values, filters) => table.update(session, values.clone(), filters.clone()).await?,
        };
        let report = collect(report, session.task_ctx()).await?;
        let count = report.iter().map(|counts| counts.column(0).as_primitive::<UInt64Type>().value(0)).sum();
        let left = table.batches[0].read().await.clone();
        Ok((count, left))
    }
}

impl Contents {
    fn snapshot(&self) -> Snapshot {
        self.current.read().clone()
    }

    /// Makes the change to all blocks, or on an error to none. Gives the plan that reports the count of rows.
    async fn change(&self, change: Change, session: &dyn Session) -> Result<StockNode> {
        let _changing = self.changing.lock().await;
        let (before, mut total, mut partitions) = (self.snapshot(), 0, Vec::new());
        for numbers in before.partitions.iter() {
            let mut blocks = Vec::new();
            for number in numbers {
                let block = before.block(*number);
                let (count, left) = change.apply(block.unpack(&self.schema)?, session).await?;
                total += count;
                if count == 0 {
                    blocks.push(block);
                } else if !left.is_empty() {
                    blocks.push(Block::pack(&self.schema, &left)?);
                }
                give_way().await;
            }
            partitions.push(blocks);
        }
        let after =
            Loader::new(self.schema.clone(), session.config()).seal(partitions, Some(&before)).await?;
        *self.current.write() = after;
        let total: ArrayRef = Arc::new(UInt64Array::from(vec![total]));
        let report = RecordBatch::try_from_iter_with_nullable([("count", total, false)])?;
        Ok(MemorySourceConfig::try_new_from_batches(report.schema(), vec![report])?)
    }
}

#[async_trait]
impl DataSink for Contents {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(&self, rows: SendableRecordBatchStream, context: &Arc<TaskContext>) -> Result<u64> {
        let loader = Loader::new(self.schema.clone(), context.session_config());
        let added: Vec<Block> = loader.blocks(vec![rows.boxed()]).await?.into_iter().flatten().collect();
        let count = added.iter().map(|block| block.rows as u64).sum();

        let _changing = self.changing.lock().await;
        let before = self.snapshot();
        let blocks = |numbers: &Vec<usize>| numbers.iter().map(|number| before.block(*number)).collect();
        let mut partitions: Vec<Vec<Block>> = before.partitions.iter().map(blocks).collect();
        for (mut block, turn) in added.into_iter().zip((0..partitions.len()).cycle()) {
            let partition = &mut partitions[turn];
            if let Some(last) = partition.last().filter(|last| last.rows + block.rows <= SMALL_BLOCK_ROWS) {
                let both = [last.unpack(&self.schema)?, block.unpack(&self.schema)?];
                if loader.can_join(last.rows + block.rows, bytes_in(&both[0])? + bytes_in(&both[1])?) {
                    block = Block::pack(&self.schema, &both)?;
                    partition.pop();
                }
            }
            partition.push(block);
        }
        let after = loader.seal(partitions, Some(&before)).await?;
        *self.current.write() = after;
        Ok(count)
    }
}

impl DisplayAs for Contents {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Debug for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PackedTable (partitions={})", self.current.read().partitions.len())
    }
}

impl fmt::Debug for PackedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.contents.fmt(f)
    }
}

#[async_trait]
impl TableProvider for PackedTable {
    fn schema(&self) -> SchemaRef {
        self.contents.schema.clone()
    }

    fn constraints(&self) -> Option<&Constraints> {
        Some(&self.constraints)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.column_defaults.get(column)
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(self.contents.current.read().statistics())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<StockNode> {
        let whole = self.contents.snapshot();
        let table = match projection {
            Some(columns) => whole.project(columns)?,
            None => whole,
        };
        Ok(MemoryScanExec::plan(table, Vec::new()))
    }

    async fn insert_into(&self, _: &dyn Session, input: StockNode, op: InsertOp) -> Result<StockNode> {
        self.contents.schema.logically_equivalent_names_and_types(&input.schema())?;
        if op != InsertOp::Append {
            return not_impl_err!("{op} is not implemented for a table in memory");
        }
        Ok(Arc::new(DataSinkExec::new(input, self.contents.clone(), None)))
    }

    async fn delete_from(&self, session: &dyn Session, filters: Vec<Expr>) -> Result<StockNode> {
        self.contents.change(Change::Delete(filters), session).await
    }

    async fn update(
        &self,
        session: &dyn Session,
        values: Vec<(String, Expr)>,
        filters: Vec<Expr>,
    ) -> Result<StockNode> {
        self.contents.change(Change::Update(values, filters), session).await
    }
}
