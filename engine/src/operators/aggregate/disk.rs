//! Partials in temporary files, parted by the hash of their keys.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::common::Result;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::task::yield_now;

use super::Aggregate;
use crate::exec::Batches;

/// Appends a batch to a file, or else ends the file and gives it. DataFusion does not export the writer's type.
type Writer = Box<dyn FnMut(Option<&RecordBatch>) -> Result<Option<Arc<dyn SpillFile>>> + Send>;

/// Files that any number of workers write to. All rows of one key go to the same.
pub struct Disk {
    manager: SpillManager,
    key_count: usize,
    batch_size: usize,
    /// How many times its rows were on disk before. Each time has its own hash.
    depth: u64,
    writers: Vec<Mutex<Option<Writer>>>,
}

/// One file of a [`Disk`]. Dropping it deletes the file.
pub struct Spilled {
    manager: SpillManager,
    file: Arc<dyn SpillFile>,
    pub depth: u64,
}

impl Disk {
    /// It makes none of its `files` before that has a row.
    pub fn new(sink: &Aggregate, context: &TaskContext, files: usize, depth: u64) -> Disk {
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let manager = SpillManager::new(context.runtime_env(), metrics, sink.partial_schema.clone());
        Disk {
            manager: manager.with_compression_type(context.session_config().spill_compression()),
            key_count: sink.key_count(),
            batch_size: context.session_config().batch_size(),
            depth,
            writers: (0..files).map(|_| Mutex::default()).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.writers.iter().all(|writer| writer.lock().is_none())
    }

    pub async fn write(&self, partials: Vec<RecordBatch>) -> Result<()> {
        let mut rows = vec![Vec::new(); self.writers.len()];
        for (index, batch) in partials.iter().enumerate() {
            let mut hashes = vec![0; batch.num_rows()];
            let keys = &batch.columns()[..self.key_count];
            create_hashes(keys, &QualityRandomState::with_seed(self.depth + 1), &mut hashes)?;
            for (row, hash) in hashes.into_iter().enumerate() {
                rows[(hash % self.writers.len() as u64) as usize].push((index, row));
            }
        }
        let partials: Vec<&RecordBatch> = partials.iter().collect();
        for (writer, rows) in self.writers.iter().zip(rows) {
            for rows in rows.chunks(self.batch_size) {
                self.append(writer, &interleave_record_batch(&partials, rows)?)?;
                yield_now().await;
            }
        }
        Ok(())
    }

    fn append(&self, writer: &Mutex<Option<Writer>>, batch: &RecordBatch) -> Result<()> {
        let mut writer = writer.lock();
        let write = match &mut *writer {
            Some(write) => write,
            none => {
                let mut file = self.manager.create_in_progress_file("spilling the groups of an aggregate")?;
                none.insert(Box::new(move |batch| match batch {
                    Some(batch) => file.append_batch(batch).map(|_| None),
                    None => file.finish(),
                }))
            }
        };
        write(Some(batch)).map(|_| ())
    }

    /// Ends the files that have rows.
    pub fn finish(&self) -> Result<Vec<Spilled>> {
        let writers = self.writers.iter().filter_map(|writer| writer.lock().take());
        let files = writers.filter_map(|mut write| write(None).transpose());
        files
            .map(|file| Ok(Spilled { manager: self.manager.clone(), file: file?, depth: self.depth }))
            .collect()
    }
}

impl Spilled {
    pub fn read(self) -> Result<Batches> {
        Ok(self.manager.read_spill_as_stream_unbuffered(self.file, None)?.boxed())
    }
}
