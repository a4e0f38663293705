//! A table's rows at one moment, column by column.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Result, Statistics};
use prefetch_index::prefetch_index;

use super::dictionary::is_bytes;
use super::integers::convert;
use super::zone::Zone;
use crate::exec::batch_of;

/// The size that statistics give to a value whose type has no fixed one.
const GUESSED_VALUE_BYTES: usize = 32;

/// Rows in numbered blocks. It never changes, and is cheap to clone.
#[derive(Clone)]
pub struct Snapshot {
    /// The schema that users see.
    pub schema: SchemaRef,
    pub columns: Vec<Arc<StoredColumn>>,
    /// The count of rows in each block.
    pub block_rows: Arc<[usize]>,
    /// The blocks of each partition.
    pub partitions: Arc<[Vec<usize>]>,
}

/// One column, which all blocks store in the same way.
pub struct StoredColumn {
    /// The type of the arrays: the column's own, or that of narrower integers, offsets or dictionary codes.
    pub stored_type: DataType,
    /// If the arrays hold codes, what they stand for. No value comes twice, and NULL is an entry like any other.
    pub entries: Option<ArrayRef>,
    /// If the column is carried as integers, the least and the greatest.
    pub bounds: Option<(i128, i128)>,
    /// An array for each block.
    pub arrays: Vec<ArrayRef>,
    /// A zone for each block, or none at all.
    pub zones: Vec<Arc<Zone>>,
    pub statistics: ColumnStatistics,
    /// Found out when a plan first asks.
    pub is_unique: OnceLock<bool>,
}

impl StoredColumn {
    /// Whether it is a packed column of integers, of which none is NULL or comes twice.
    pub fn is_unique(&self) -> bool {
        let find_out = || {
            let whole = Zone::join(self.zones.iter().map(Arc::as_ref));
            // The estimate is a few percent off.
            let may_be =
                whole.nulls == 0 && whole.distinct().is_some_and(|distinct| 2 * distinct >= whole.rows);
            let mut numbers = Vec::new();
            for array in may_be.then_some(&self.arrays)? {
                numbers.extend_from_slice(
                    convert(array, &DataType::Int64).ok()?.as_primitive::<Int64Type>().values(),
                );
            }
            // This sort only merges the runs that a key usually comes in.
            numbers.sort();
            Some(numbers.is_sorted_by(|a, b| a < b))
        };
        self.bounds.is_some() && *self.is_unique.get_or_init(|| find_out() == Some(true))
    }
}

/// Stored values as the type that users see.
pub fn widen(stored: &ArrayRef, entries: Option<&ArrayRef>, to: &DataType) -> Result<ArrayRef> {
    match entries {
        Some(entries) => Ok(take(entries, stored, None)?),
        None if is_bytes(to) && stored.data_type() != to => Ok(cast(stored, to)?),
        None => convert(stored, to),
    }
}

impl Snapshot {
    /// Only these columns, in this order.
    pub fn project(&self, columns: &[usize]) -> Result<Snapshot> {
        Ok(Snapshot {
            schema: Arc::new(self.schema.project(columns)?),
            columns: columns.iter().map(|column| self.columns[*column].clone()).collect(),
            block_rows: self.block_rows.clone(),
            partitions: self.partitions.clone(),
        })
    }

    pub fn rows_in(&self, blocks: &[usize]) -> usize {
        blocks.iter().map(|block| self.block_rows[*block]).sum()
    }

    /// The schema of the arrays as they are stored.
    pub fn stored_schema(&self) -> SchemaRef {
        let fields = self.schema.fields().iter().zip(&self.columns).map(|(field, column)| {
            let is_nullable = field.is_nullable() && column.entries.is_none();
            Field::new(field.name(), column.stored_type.clone(), is_nullable)
        });
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// The stored arrays of a block. It starts to load those of the next, whose headers are all over the heap.
    pub fn arrays(&self, block: usize) -> Vec<ArrayRef> {
        for next in self.columns.iter().filter_map(|column| column.arrays.get(block + 1)) {
            let (header, nowhere) = (Arc::as_ptr(next).addr(), &[0u8; 0]);
            // The counts of references lie just before it.
            for offset in [0, 64, 112] {
                prefetch_index(nowhere, (header + offset - 16).wrapping_sub(nowhere.as_ptr().addr()));
            }
        }
        self.columns.iter().map(|column| column.arrays[block].clone()).collect()
    }

    /// Whether each block is already a batch as users see it.
    pub fn has_ready_batches(&self, batch_size: usize) -> bool {
        let mut columns = self.columns.iter().zip(self.schema.fields());
        columns.all(|(column, field)| column.entries.is_none() && column.stored_type == *field.data_type())
            && self.block_rows.iter().all(|rows| *rows <= batch_size)
    }

    /// `count` rows of stored arrays from `start` on, as users see them.
    fn widen(&self, stored: &[ArrayRef], start: usize, count: usize) -> Result<RecordBatch> {
        let columns = stored.iter().zip(&self.columns).zip(self.schema.fields());
        let columns = columns.map(|((array, column), field)| {
            let part = if count == array.len() { array } else { &array.slice(start, count) };
            widen(part, column.entries.as_ref(), field.data_type())
        });
        batch_of(&self.schema, columns.collect::<Result<_>>()?, count)
    }

    /// Stored arrays of so many `rows` as users see them, in batches of up to `batch_size`.
    pub fn batches(
        self: Arc<Self>,
        stored: Vec<ArrayRef>,
        rows: usize,
        batch_size: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        let starts = (0..rows).step_by(batch_size.max(1));
        starts.map(move |start| self.widen(&stored, start, batch_size.min(rows - start)))
    }

    /// The statistics of all blocks.
    pub fn statistics(&self) -> Statistics {
        let rows: usize = self.block_rows.iter().sum();
        let columns = self.schema.fields().iter().zip(&self.columns).map(|(field, column)| {
            let bytes = rows * field.data_type().primitive_width().unwrap_or(GUESSED_VALUE_BYTES);
            (bytes, column.statistics.clone().with_byte_size(Precision::Inexact(bytes)))
        });
        let (bytes, column_statistics): (Vec<usize>, _) = columns.unzip();
        let total_byte_size = Precision::Inexact(bytes.into_iter().sum());
        Statistics { num_rows: Precision::Exact(rows), total_byte_size, column_statistics }
    }
}

/// Numbers the blocks of partitions that have so many each.
pub fn number_blocks(counts: impl Iterator<Item = usize>) -> Arc<[Vec<usize>]> {
    let mut numbers = 0..;
    counts.map(|count| numbers.by_ref().take(count).collect()).collect()
}
