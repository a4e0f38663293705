//! Joins the small batches that a filter leaves into full ones.

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_plan::coalesce::{LimitedBatchCoalescer, PushBatchStatus};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{Batches, Producer, batch_of};

/// Each batch may keep the buffers of a whole input batch alive, so only this many wait to be joined.
const MOST_WAITING: usize = 8;

/// The rows in full batches, up to the fetch.
pub fn coalesce(mut rows: Batches, schema: SchemaRef, batch_size: usize, fetch: Option<usize>) -> Batches {
    // A coalescer takes room for a full batch of each column at once. So first see whether there are only a few rows.
    let start = async move {
        let (mut first, mut count, mut size) = (Vec::new(), 0, batch_size);
        while first.len() < MOST_WAITING && count < (batch_size / 2).min(fetch.unwrap_or(usize::MAX)) {
            let next = rows.next().await;
            let Some(Ok(batch)) = next else {
                // It would pass on a batch of over half its size as it is.
                (rows, size) = (stream::iter(next).boxed(), 2 * count + 1);
                break;
            };
            count += batch.num_rows();
            first.push(Ok(batch));
        }
        Coalesced {
            rows: Some(stream::iter(first).chain(rows).boxed()),
            // Strings would keep the buffers of all their input alive.
            may_stay_alone: fetch.is_none()
                && schema.fields().iter().all(|field| field.data_type().is_primitive()),
            coalescer: LimitedBatchCoalescer::new(schema, size, fetch),
            half_size: size / 2,
            alone: None,
            error: None,
        }
        .into_batches()
    };
    start.flatten_stream().boxed()
}

/// Rows come out before a later row's error, which a `LIMIT` may never ask for.
struct Coalesced {
    rows: Option<Batches>,
    coalescer: LimitedBatchCoalescer,
    half_size: usize,
    may_stay_alone: bool,
    /// A small batch that is copied only if another comes to join it.
    alone: Option<RecordBatch>,
    error: Option<DataFusionError>,
}

impl Coalesced {
    fn can_wait(&self, batch: &RecordBatch) -> bool {
        self.may_stay_alone && self.coalescer.is_empty() && batch.num_rows() <= self.half_size
    }
}

impl Producer for Coalesced {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.coalescer.next_completed_batch() {
                return if self.rows.is_some() { Ok(Some(batch)) } else { trimmed(batch).map(Some) };
            }
            let Some(rows) = &mut self.rows else { return self.error.take().map_or(Ok(None), Err) };
            let status = match (rows.try_next().await, self.alone.take()) {
                (Ok(Some(batch)), None) if self.can_wait(&batch) => {
                    self.alone = Some(batch);
                    continue;
                }
                (Ok(Some(batch)), earlier) => {
                    earlier.map(|earlier| self.coalescer.push_batch(earlier)).transpose()?;
                    self.coalescer.push_batch(batch)?
                }
                (end, Some(last)) => {
                    (self.rows, self.error) = (None, end.err());
                    return Ok(Some(last));
                }
                (end, None) => {
                    self.error = end.err();
                    PushBatchStatus::LimitReached
                }
            };
            if status == PushBatchStatus::LimitReached {
                self.rows = None;
                self.coalescer.finish()?;
            }
        }
    }
}

/// A last batch has room for a full one, which would count against the memory limit of whatever keeps it.
fn trimmed(batch: RecordBatch) -> Result<RecordBatch> {
    let (schema, mut columns, rows) = batch.into_parts();
    columns.iter_mut().for_each(Array::shrink_to_fit);
    batch_of(&schema, columns, rows)
}
