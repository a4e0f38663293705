//! The operator that reads a snapshot.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::project_orderings;
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::projection::{
    ProjectionExec, all_alias_free_columns, new_projections_for_columns,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, SortOrderPushdownResult,
    StatisticsArgs,
};
use futures::{StreamExt, stream};

use super::prune::Test;
use super::snapshot::{Snapshot, StoredColumn};
use super::widen::WidenExec;
use super::zone::Zone;
use crate::exec::batch_of;
use crate::plan::StockNode;

/// Reads a table in memory.
pub struct MemoryScanExec {
    scan: Scan,
    properties: Arc<PlanProperties>,
    statistics: Arc<Statistics>,
}

#[derive(Clone)]
struct Scan {
    /// Its partitions may leave blocks out.
    table: Arc<Snapshot>,
    orderings: Vec<LexOrdering>,
    /// The most rows for each partition.
    fetch: Option<usize>,
    form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// Batches in the schema that users see.
    Wide,
    /// Whole blocks, as they are stored.
    Stored,
}

impl Scan {
    fn with_partitions(&self, partitions: Arc<[Vec<usize>]>) -> Scan {
        Scan { table: Arc::new(Snapshot { partitions, ..Snapshot::clone(&self.table) }), ..self.clone() }
    }

    fn blocks(&self) -> usize {
        self.table.partitions.iter().map(Vec::len).sum()
    }

    /// Those of the whole table stand even if blocks are skipped, as the filter's estimate counts those rows out.
    fn statistics(&self, schema: &SchemaRef) -> Statistics {
        let mut statistics = self.table.statistics();
        if self.form == Form::Stored {
            statistics.column_statistics = Statistics::unknown_column(schema);
        }
        if let Some(fetch) = self.fetch {
            let most = fetch.saturating_mul(self.table.partitions.len());
            statistics.num_rows = statistics.num_rows.map(|rows| rows.min(most));
        }
        let is_whole = self.fetch.is_none() && self.blocks() == self.table.block_rows.len();
        if is_whole { statistics } else { statistics.to_inexact() }
    }

    fn plan(self) -> StockNode {
        let schema =
            if self.form == Form::Wide { self.table.schema.clone() } else { self.table.stored_schema() };
        let statistics = Arc::new(self.statistics(&schema));
        let properties = PlanProperties::new(
            EquivalenceProperties::new_with_orderings(schema, self.orderings.clone()),
            Partitioning::UnknownPartitioning(self.table.partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Arc::new(MemoryScanExec { scan: self, properties, statistics })
    }
}

impl MemoryScanExec {
    /// The scan of a table each of whose partitions has these orderings.
    pub(super) fn plan(table: Snapshot, orderings: Vec<LexOrdering>) -> StockNode {
        Scan { table: Arc::new(table), orderings, fetch: None, form: Form::Wide }.plan()
    }

    /// The same rows from a [`WidenExec`] over a scan of the stored form, if compiled code gains by that.
    pub fn split(&self) -> Option<WidenExec> {
        let Scan { table, form, .. } = &self.scan;
        let mut columns = table.columns.iter().zip(table.schema.fields());
        let is_packed = columns
            .any(|(column, field)| column.bounds.is_some() || column.stored_type != *field.data_type());
        (*form == Form::Wide && is_packed).then(|| WidenExec {
            input: Scan { form: Form::Stored, orderings: Vec::new(), ..self.scan.clone() }.plan(),
            table: table.clone(),
            properties: self.properties.clone(),
            statistics: self.statistics.clone(),
            metrics: Default::default(),
        })
    }

    /// These columns of a few of the table's rows, if it has any.
    pub fn sample(&self, columns: &[usize]) -> Option<RecordBatch> {
        self.scan.table.project(columns).ok()?.sample().ok().filter(|sample| sample.num_rows() > 0)
    }

    /// Whether two scans of one schema are sure to give the same batches.
    pub fn reads_same_rows(&self, other: &MemoryScanExec) -> bool {
        let (a, b) = (&self.scan.table, &other.scan.table);
        let is_same = |(a, b): (&Arc<StoredColumn>, &Arc<StoredColumn>)| {
            Arc::ptr_eq(a, b)
                || (a.entries.is_none() && a.arrays.iter().zip(&b.arrays).all(|(a, b)| Arc::ptr_eq(a, b)))
        };
        (&a.block_rows, &a.partitions, &self.scan.orderings)
            == (&b.block_rows, &b.partitions, &other.scan.orderings)
            && a.columns.iter().zip(&b.columns).all(is_same)
    }

    pub fn table_rows(&self) -> usize {
        self.scan.table.block_rows.iter().sum()
    }

    /// Whether a column holds strings that have no dictionary.
    pub fn has_plain_strings(&self, column: usize) -> bool {
        self.scan.table.columns[column].stored_type.is_string()
    }

    /// Whether it is sure to give each row of the table once, with an integer of its own in this column.
    pub fn is_unique(&self, column: usize) -> bool {
        self.scan.fetch.is_none() && self.scan.table.columns[column].is_unique()
    }

    /// The count of partitions, if a batch may as well come out of any.
    pub fn interchangeable_partitions(&self) -> Option<usize> {
        let count = self.scan.table.partitions.len();
        (self.scan.orderings.is_empty() && self.scan.fetch.is_none() && count > 1).then_some(count)
    }
}

impl fmt::Debug for MemoryScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for MemoryScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Scan { table, orderings, fetch, .. } = &self.scan;
        let (read, all) = (self.scan.blocks(), table.block_rows.len());
        if format == DisplayFormatType::TreeRender {
            return write!(f, "blocks={read}/{all}");
        }
        write!(f, "{}: partitions={}, blocks={read}/{all}", self.name(), table.partitions.len())?;
        fetch.iter().try_for_each(|fetch| write!(f, ", fetch={fetch}"))?;
        orderings.iter().take(1).try_for_each(|ordering| write!(f, ", output_ordering={ordering}"))
    }
}

impl ExecutionPlan for MemoryScanExec {
    fn name(&self) -> &str {
        "MemoryScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&StockNode> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<StockNode>) -> Result<StockNode> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Scan { table, fetch, form, .. } = self.scan.clone();
        // Each batch counts references to these, which threads should not contend for.
        let own = |schema: &SchemaRef| Arc::new(Schema::clone(schema));
        let table = Arc::new(Snapshot { schema: own(&table.schema), ..Snapshot::clone(&table) });
        let blocks = table.partitions.get(partition).cloned();
        let blocks = blocks.ok_or_else(|| internal_datafusion_err!("there is no partition {partition}"))?;
        let (schema, source) = (own(&self.schema()), table.clone());
        let blocks = blocks.into_iter().scan(fetch.unwrap_or(usize::MAX), move |wanted, block| {
            let rows = source.block_rows[block].min(*wanted);
            *wanted -= rows;
            let mut arrays = source.arrays(block);
            if rows < source.block_rows[block] {
                arrays.iter_mut().for_each(|array| *array = array.slice(0, rows));
            }
            (rows > 0).then_some((arrays, rows))
        });
        let batch_size = context.session_config().batch_size();
        let batches = if form == Form::Stored || table.has_ready_batches(batch_size) {
            stream::iter(blocks.map(move |(arrays, rows)| batch_of(&schema, arrays, rows))).boxed()
        } else {
            let batches = move |(arrays, rows)| table.clone().batches(arrays, rows, batch_size);
            stream::iter(blocks.flat_map(batches)).boxed()
        };
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let Some(partition) = args.partition() else { return Ok(self.statistics.clone()) };
        let rows = self.scan.table.partitions.get(partition).map(|blocks| self.scan.table.rows_in(blocks));
        let rows = rows.map(|rows| rows.min(self.scan.fetch.unwrap_or(usize::MAX)));
        let num_rows = rows.map_or(Precision::Absent, Precision::Exact);
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(num_rows)))
    }

    fn repartitioned(&self, count: usize, _: &ConfigOptions) -> Result<Option<StockNode>> {
        let partitions = &self.scan.table.partitions;
        let loses_order = !self.scan.orderings.is_empty() && partitions.len() > 1;
        if partitions.len() >= count || self.scan.blocks() < count || loses_order || self.scan.fetch.is_some()
        {
            return Ok(None);
        }
        let blocks = partitions.concat();
        let part = |at: usize| blocks[at * blocks.len() / count..(at + 1) * blocks.len() / count].to_vec();
        Ok(Some(self.scan.with_partitions((0..count).map(part).collect()).plan()))
    }

    fn fetch(&self) -> Option<usize> {
        self.scan.fetch
    }

    fn with_fetch(&self, fetch: Option<usize>) -> Option<StockNode> {
        Some(Scan { fetch, ..self.scan.clone() }.plan())
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<StockNode>> {
        if !all_alias_free_columns(projection.expr()) {
            return Ok(None);
        }
        let all: Vec<usize> = (0..self.scan.table.columns.len()).collect();
        let table = self.scan.table.project(&new_projections_for_columns(projection.expr(), &all))?;
        let orderings = project_orderings(&self.scan.orderings, &table.schema);
        Ok(Some(Scan { table: Arc::new(table), orderings, ..self.scan.clone() }.plan()))
    }

    /// Skips the blocks that a filter excludes. The filter itself stays.
    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        pushed: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<StockNode>> {
        let table = &self.scan.table;
        let test =
            Test::All(pushed.parent_filters.iter().map(|each| Test::new(&each.filter, table)).collect());
        let keep =
            |blocks: &Vec<usize>| blocks.iter().copied().filter(|block| test.may_hold(*block)).collect();
        let pruned = self.scan.with_partitions(table.partitions.iter().map(keep).collect());
        let updated_node =
            (self.scan.fetch.is_none() && pruned.blocks() < self.scan.blocks()).then(|| pruned.plan());
        Ok(FilterPushdownPropagation { updated_node, ..FilterPushdownPropagation::all_unsupported(pushed) })
    }

    /// An order is claimed only when it saves a sort: it would keep workers from sharing partitions.
    fn try_pushdown_sort(&self, order: &[PhysicalSortExpr]) -> Result<SortOrderPushdownResult<StockNode>> {
        let table = &self.scan.table;
        let is_sorted = |key: &PhysicalSortExpr| {
            let Some(column) = key.expr.downcast_ref::<Column>() else { return false };
            let zones = &table.columns[column.index()].zones;
            let in_order =
                |blocks: &Vec<usize>| Zone::join(blocks.iter().map(|block| &*zones[*block])).is_sorted;
            !key.options.descending && !zones.is_empty() && table.partitions.iter().all(in_order)
        };
        Ok(match LexOrdering::new(order.to_vec()).filter(|_| order.iter().all(is_sorted)) {
            Some(ordering) => SortOrderPushdownResult::Exact {
                inner: Scan { orderings: vec![ordering], ..self.scan.clone() }.plan(),
            },
            None => SortOrderPushdownResult::Unsupported,
        })
    }
}
