//! Joins the small batches that a filter leaves into full ones.

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_plan::coalesce::{LimitedBatchCoalescer, PushBatchStatus};
use futures::TryStreamExt;

use super::{Batches, Producer, batch_of};

/// Each batch may keep the buffers of a whole input batch alive, so only this many wait to be joined.
const MOST_WAITING: usize = 8;

/// The rows in full batches, up to the fetch.
pub fn coalesce(rows: Batches, schema: SchemaRef, batch_size: usize, fetch: Option<usize>) -> Batches {
    Coalesced {
        rows: Some(rows),
        schema,
        batch_size,
        fetch,
        waiting: Vec::new(),
        coalescer: None,
        error: None,
    }
    .into_batches()
}

/// Rows come out before a later row's error, which a `LIMIT` may never ask for.
struct Coalesced {
    rows: Option<Batches>,
    schema: SchemaRef,
    batch_size: usize,
    fetch: Option<usize>,
    /// A coalescer takes room for a full batch of each column at once, so small batches first wait for more.
    waiting: Vec<RecordBatch>,
    coalescer: Option<LimitedBatchCoalescer>,
    error: Option<DataFusionError>,
}

impl Coalesced {
    fn waiting_rows(&self) -> usize {
        self.waiting.iter().map(RecordBatch::num_rows).sum()
    }

    fn can_wait(&self) -> bool {
        self.coalescer.as_ref().is_none_or(|coalescer| coalescer.is_empty() && self.fetch.is_none())
            && self.waiting.len() < MOST_WAITING
            && self.waiting_rows() < (self.batch_size / 2).min(self.fetch.unwrap_or(usize::MAX))
    }

    /// Whether one batch waits that needs no copy. Strings would keep the buffers of all their input alive.
    fn is_lone(&self) -> bool {
        self.waiting.len() == 1 && self.schema.fields().iter().all(|field| field.data_type().is_primitive())
    }

    fn join_waiting(&mut self) -> Result<()> {
        // It would pass on a batch of over half its size as it is.
        let size = if self.rows.is_some() { self.batch_size } else { 2 * self.waiting_rows() + 1 };
        let coalescer = self
            .coalescer
            .get_or_insert_with(|| LimitedBatchCoalescer::new(self.schema.clone(), size, self.fetch));
        for batch in self.waiting.drain(..) {
            if coalescer.push_batch(batch)? == PushBatchStatus::LimitReached {
                self.rows = None;
                break;
            }
        }
        if self.rows.is_some() { Ok(()) } else { coalescer.finish() }
    }
}

impl Producer for Coalesced {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.coalescer.as_mut().and_then(LimitedBatchCoalescer::next_completed_batch)
            {
                return if self.rows.is_some() { Ok(Some(batch)) } else { trimmed(batch).map(Some) };
            }
            let Some(rows) = &mut self.rows else { return self.error.take().map_or(Ok(None), Err) };
            match rows.try_next().await {
                Ok(Some(batch)) => self.waiting.push(batch),
                end => (self.rows, self.error) = (None, end.err()),
            }
            match self.rows {
                Some(_) if self.can_wait() => {}
                None if self.is_lone() => return Ok(self.waiting.pop()),
                _ => self.join_waiting()?,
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
