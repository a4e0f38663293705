//! The rows that a join yields from its build side, once all probes have said which of those matched.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::FilterBuilder;
use datafusion::arrow::datatypes::{FieldRef, SchemaRef, UInt32Type};
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::rows::Chunk;
use super::{BuildRows, Evaluate, Origin};
use crate::exec::{Batches, Eventually, batch_of, deferred, give_way, in_parallel};

/// Which build rows come out. The probe's last column is the number of the row that it matched.
pub enum Kept {
    /// Those with no match, with NULLs for the probe side, after the probe's own rows.
    Padded,
    Matched,
    Unmatched,
    /// All, with whether they matched.
    Marked,
    /// Those whose key is `NOT IN` the probe side. The probe yields each of its own rows, which have this key.
    NotIn(Evaluate),
}

pub struct Leftovers {
    pub kept: Kept,
    pub schema: SchemaRef,
    pub columns: Vec<Origin>,
    /// The most rows for each partition.
    pub fetch: Option<usize>,
}

/// What the probes of one run have found.
struct Matches {
    leftovers: Arc<Leftovers>,
    rows: Arc<BuildRows>,
    flags: Vec<AtomicBool>,
    any_probe: AtomicBool,
    any_null_probe: AtomicBool,
    running_probes: AtomicUsize,
}

impl Leftovers {
    /// The join's partitions, from those of its probe.
    pub fn open(self: Arc<Self>, rows: Eventually<Arc<BuildRows>>, probes: Vec<Batches>) -> Vec<Batches> {
        let (count, fetch) = (probes.len(), self.fetch);
        let partitions = deferred(count, async move {
            let matches = Arc::new(Matches::new(self, rows.get().await?, count));
            if matches!(matches.leftovers.kept, Kept::Padded) {
                return Ok(probes.into_iter().map(|probe| matches.clone().pass_on(probe)).collect());
            }
            let note_all = |probe: Batches| {
                let matches = matches.clone();
                probe.try_for_each(move |batch| future::ready(matches.note(&batch)))
            };
            in_parallel(probes.into_iter().map(note_all).collect::<Vec<_>>().into_iter()).await?;
            Ok((0..count).map(|first| matches.clone().kept_rows(first, count)).collect())
        });
        partitions.into_iter().map(|batches| limited(batches, fetch)).collect()
    }
}

fn limited(batches: Batches, fetch: Option<usize>) -> Batches {
    let Some(fetch) = fetch else { return batches };
    let next = |(mut batches, left): (Batches, usize)| async move {
        let batch = if left > 0 { batches.try_next().await? } else { None };
        let batch = batch.map(|batch| batch.slice(0, batch.num_rows().min(left)));
        Ok(batch.map(|batch| (left - batch.num_rows(), batch)).map(|(left, batch)| (batch, (batches, left))))
    };
    stream::try_unfold((batches, fetch), next).boxed()
}

fn row_numbers(batch: &RecordBatch) -> &UInt32Array {
    batch.column(batch.num_columns() - 1).as_primitive::<UInt32Type>()
}

impl Matches {
    fn new(leftovers: Arc<Leftovers>, rows: Arc<BuildRows>, probes: usize) -> Matches {
        Matches {
            leftovers,
            flags: (0..rows.len).map(|_| AtomicBool::new(false)).collect(),
            rows,
            any_probe: AtomicBool::new(false),
            any_null_probe: AtomicBool::new(false),
            running_probes: AtomicUsize::new(probes),
        }
    }

    fn note(&self, probed: &RecordBatch) -> Result<()> {
        for flag in row_numbers(probed).iter().flatten().map(|row| &self.flags[row as usize]) {
            // A flag that is only read stays in the cache of every core.
            if !flag.load(Ordering::Relaxed) {
                flag.store(true, Ordering::Relaxed);
            }
        }
        if let Kept::NotIn(key) = &self.leftovers.kept {
            self.any_probe.fetch_or(probed.num_rows() > 0, Ordering::Relaxed);
            self.any_null_probe.fetch_or(key(probed)?.null_count() > 0, Ordering::Relaxed);
        }
        Ok(())
    }

    /// A probe's rows, and the leftovers if it is the last to end.
    fn pass_on(self: Arc<Self>, probe: Batches) -> Batches {
        let matches = self.clone();
        let joined = probe.map(move |batch| {
            let batch = batch?;
            matches.note(&batch)?;
            let columns = batch.columns()[..batch.num_columns() - 1].to_vec();
            batch_of(&matches.leftovers.schema, columns, batch.num_rows())
        });
        let at_end = async move {
            let is_last = self.running_probes.fetch_sub(1, Ordering::AcqRel) == 1;
            stream::iter(is_last.then(|| self.kept_rows(0, 1))).flatten()
        };
        joined.chain(stream::once(at_end).flatten()).boxed()
    }

    /// The leftovers of every `step`th chunk from `first` on.
    fn kept_rows(self: Arc<Self>, first: usize, step: usize) -> Batches {
        let chunks = stream::iter((first..self.rows.chunks.len()).step_by(step));
        let batches = chunks.then(|chunk| async move {
            give_way().await;
            chunk
        });
        let batches = batches.map(move |chunk| self.kept_of(&self.rows.chunks[chunk]));
        batches.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
    }

    fn kept_of(&self, Chunk { batch, keys }: &Chunk) -> Result<RecordBatch> {
        let (Leftovers { kept, schema, columns, .. }, len) = (&*self.leftovers, batch.num_rows());
        let flags = &self.flags[row_numbers(batch).value(0) as usize..][..len];
        let matched = BooleanBuffer::collect_bool(len, |row| flags[row].load(Ordering::Relaxed));
        let is_kept = match kept {
            Kept::Matched => matched.clone(),
            Kept::Marked => BooleanBuffer::new_set(len),
            Kept::NotIn(_) if self.any_null_probe.load(Ordering::Relaxed) => BooleanBuffer::new_unset(len),
            Kept::NotIn(_) if self.any_probe.load(Ordering::Relaxed) => {
                keys[0].nulls().map_or_else(|| !&matched, |nulls| &!&matched & nulls.inner())
            }
            Kept::Padded | Kept::Unmatched | Kept::NotIn(_) => !&matched,
        };
        let filter = FilterBuilder::new(&BooleanArray::new(is_kept, None)).optimize().build();
        let column = |(origin, field): (&Origin, &FieldRef)| match origin {
            Origin::Build(column) => filter.filter(batch.column(*column)),
            Origin::Probe(_) => Ok(new_null_array(field.data_type(), filter.count())),
            Origin::Mark => Ok(Arc::new(BooleanArray::new(matched.clone(), None)) as ArrayRef),
        };
        let columns = columns.iter().zip(schema.fields()).map(column).collect::<Result<_, _>>()?;
        batch_of(schema, columns, filter.count())
    }
}
