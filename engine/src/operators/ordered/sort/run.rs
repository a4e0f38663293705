//! The rows that are sorted together. They stay in their batches until their order is known.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::{SortColumn, interleave, lexsort_to_indices};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};

use crate::exec::{Batches, batch_of, in_order};
use crate::operators::ordered::SortKey;

/// Larger batches are cut up, which bounds the bits of a row's number and the length of a step.
const MOST_BATCH_ROWS: usize = 1 << 16;

/// A gather looks at every batch, so it takes at least this many rows for each.
const GATHERED_PER_BATCH: usize = 4;

/// A row's *number* has its batch in the high bits, and its position there in the low ones. Higher bits of a word
/// that holds a number are ignored.
pub struct Run {
    pub batches: Vec<RecordBatch>,
    pub rows: usize,
    position_bits: u32,
    pub number_bits: u32,
}

impl Run {
    pub fn new(batches: Vec<RecordBatch>) -> Run {
        let batches: Vec<_> = batches.into_iter().flat_map(|batch| slices(batch, MOST_BATCH_ROWS)).collect();
        let bits = |count: usize| count.next_power_of_two().trailing_zeros();
        let position_bits = bits(batches.iter().map(RecordBatch::num_rows).max().unwrap_or(0));
        Run {
            rows: batches.iter().map(RecordBatch::num_rows).sum(),
            position_bits,
            number_bits: position_bits + bits(batches.len()),
            batches,
        }
    }

    /// The number of a batch's first row.
    pub fn first_number(&self, batch: usize) -> u64 {
        (batch as u64) << self.position_bits
    }

    pub fn numbers(&self) -> Vec<u64> {
        let of_batch = |(at, batch): (usize, &RecordBatch)| (self.first_number(at)..).take(batch.num_rows());
        self.batches.iter().enumerate().flat_map(of_batch).collect()
    }

    /// A row's batch, and its position there.
    pub fn place(&self, word: u64) -> (usize, usize) {
        let number = word & ((1 << self.number_bits) - 1);
        ((number >> self.position_bits) as usize, (number & ((1 << self.position_bits) - 1)) as usize)
    }

    /// Some columns of some rows.
    pub fn gather(&self, columns: impl Iterator<Item = usize>, rows: &[u64]) -> Result<Vec<ArrayRef>> {
        let places: Vec<_> = rows.iter().map(|row| self.place(*row)).collect();
        let gather = |column| {
            let arrays: Vec<&dyn Array> = self.batches.iter().map(|batch| &**batch.column(column)).collect();
            Ok(interleave(&arrays, &places)?)
        };
        columns.map(gather).collect()
    }

    /// Some rows in order, up to `fetch`, by Arrow's comparisons of their keys.
    pub fn compare(&self, keys: &[SortKey], rows: &[u64], fetch: Option<usize>) -> Result<Vec<u64>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let columns = self.gather(keys.iter().map(|key| key.column), rows)?.into_iter().zip(keys);
        let columns: Vec<_> =
            columns.map(|(values, key)| SortColumn { values, options: Some(key.options) }).collect();
        if columns.len() > 1 && fetch.is_none_or(|fetch| fetch >= rows.len() / 2) {
            // Several keys compare far quicker as one string of bytes than one by one.
            let field = |(column, key): (&SortColumn, &SortKey)| {
                SortField::new_with_options(column.values.data_type().clone(), key.options)
            };
            let converter = RowConverter::new(columns.iter().zip(keys).map(field).collect())?;
            let values: Vec<ArrayRef> = columns.into_iter().map(|column| column.values).collect();
            let encoded = converter.convert_columns(&values)?;
            let mut order: Vec<_> = encoded.iter().map(|row| row.data()).zip(rows).collect();
            order.sort_unstable_by_key(|(bytes, _)| *bytes);
            return Ok(order.into_iter().map(|(_, row)| *row).take(fetch.unwrap_or(usize::MAX)).collect());
        }
        Ok(lexsort_to_indices(&columns, fetch)?.values().iter().map(|at| rows[*at as usize]).collect())
    }

    /// The rows of each bucket in turn, gathered ahead on `threads` tasks.
    pub fn into_batches(
        self: Arc<Self>,
        buckets: Vec<Vec<u64>>,
        schema: &SchemaRef,
        batch_size: usize,
        threads: usize,
    ) -> Batches {
        let job_rows = (self.batches.len() * GATHERED_PER_BATCH).max(1).next_multiple_of(batch_size);
        let threads = if buckets.iter().map(Vec::len).sum::<usize>() > job_rows { threads } else { 1 };
        let parts = buckets.into_iter().map(Arc::new).flat_map(move |bucket| {
            (0..bucket.len()).step_by(job_rows).map(move |start| (bucket.clone(), start))
        });
        let schema = schema.clone();
        let jobs = parts.map(move |(bucket, start)| {
            let (run, schema) = (self.clone(), schema.clone());
            async move {
                let rows = &bucket[start..bucket.len().min(start + job_rows)];
                batch_of(&schema, run.gather(0..schema.fields().len(), rows)?, rows.len())
            }
        });
        let gathered = in_order(jobs.collect(), threads);
        gathered.map_ok(move |batch| stream::iter(slices(batch, batch_size).map(Ok))).try_flatten().boxed()
    }
}

fn slices(batch: RecordBatch, most_rows: usize) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    (0..rows).step_by(most_rows).map(move |start| batch.slice(start, most_rows.min(rows - start)))
}
