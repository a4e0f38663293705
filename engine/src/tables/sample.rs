//! A few rows from all over a table, on which the planner tries its filters.

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::compute::interleave;
use datafusion::common::Result;

use super::snapshot::{Snapshot, widen};
use crate::exec::batch_of;

const BLOCKS: usize = 16;
const ROWS: usize = 256;

/// At most `most` of the numbers under `count`, one from each equal stretch. Their place in the stretch varies, so
/// that they do not fall in step with a pattern in the rows.
fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let taken = count.min(most);
    (0..taken).map(move |turn| {
        let (start, end) = (turn * count / taken, (turn + 1) * count / taken);
        start + ((turn as u32).wrapping_mul(0x9E37_79B9) >> 12) as usize % (end - start)
    })
}

impl Snapshot {
    /// The same rows each time. A table with no block gives an error.
    pub fn sample(&self) -> Result<RecordBatch> {
        let blocks: Vec<usize> = spread(self.block_rows.len(), BLOCKS).collect();
        let total = self.rows_in(&blocks).max(1);
        let places = blocks.iter().enumerate().flat_map(|(position, block)| {
            let rows = self.block_rows[*block];
            spread(rows, (ROWS * rows).div_ceil(total)).map(move |row| (position, row))
        });
        let places: Vec<(usize, usize)> = places.collect();
        let columns = self.columns.iter().zip(self.schema.fields()).map(|(column, field)| {
            let arrays: Vec<&dyn Array> = blocks.iter().map(|block| &*column.arrays[*block]).collect();
            widen(&interleave(&arrays, &places)?, column.entries.as_ref(), field.data_type())
        });
        batch_of(&self.schema, columns.collect::<Result<_>>()?, places.len())
    }
}
