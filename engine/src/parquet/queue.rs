//! The files and row groups that one partition has left to read.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileSource, ParquetFileMetrics};
use datafusion::datasource::source::DataSource;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::BaselineMetrics;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::ParquetScan;
use super::fetch::fetch;
use super::file::OpenFile;
use super::group::Group;
use super::narrow::{MOST_BATCH_ROWS, SharedDictionary, to_narrow};
use super::prune::{Test, generation, rules_out, unreported};
use super::readers::Stored;
use crate::exec::{Batches, Producer, batch_of};

/// What the partitions of a scan share.
pub struct Siblings {
    /// For each column that is read as codes.
    pub dictionaries: Vec<Option<Arc<SharedDictionary>>>,
    /// Those that are being read, if a row may come out of any.
    pub helped: Option<Mutex<Vec<Weak<Reading>>>>,
}

/// One partition at work.
pub struct Reading {
    pub scan: Arc<ParquetScan>,
    pub siblings: Arc<Siblings>,
    pub batch_rows: usize,
    pub metrics: BaselineMetrics,
    partition: usize,
    context: Arc<TaskContext>,
    queue: Mutex<VecDeque<Task>>,
}

enum Task {
    Open(Box<PartitionedFile>),
    Read(Piece),
}

enum Piece {
    /// A row group, which the scan's predicate left in at this [`generation`].
    Group { file: Arc<OpenFile>, index: usize, generation: u64 },
    /// A file for DataFusion's reader.
    Stock(Box<PartitionedFile>),
}

#[derive(Clone, Copy)]
enum Whose {
    Own,
    Any,
}

/// The batches of a partition. It fetches each row group while it decodes the one before, and then helps the others.
pub fn read(
    scan: Arc<ParquetScan>,
    siblings: Arc<Siblings>,
    partition: usize,
    context: Arc<TaskContext>,
) -> Batches {
    let files = scan.config.file_groups.get(partition).into_iter().flat_map(FileGroup::iter);
    let reading = Arc::new(Reading {
        queue: Mutex::new(files.map(|file| Task::Open(Box::new(file.clone()))).collect()),
        batch_rows: scan
            .config
            .batch_size
            .unwrap_or(context.session_config().batch_size())
            .min(MOST_BATCH_ROWS),
        metrics: BaselineMetrics::new(scan.source.metrics(), partition),
        scan,
        siblings,
        partition,
        context,
    });
    reading.siblings.helped.iter().for_each(|helped| helped.lock().push(Arc::downgrade(&reading)));
    let fetches = |whose| {
        stream::try_unfold(reading.clone(), move |reading| async move {
            let piece = reading.next_piece(whose).await?;
            Result::<_>::Ok(piece.map(|piece| (reading.clone().fetch(piece), reading)))
        })
    };
    fetches(Whose::Own).try_buffered(2).chain(fetches(Whose::Any).try_buffered(1)).try_flatten().boxed()
}

impl Reading {
    fn next_task(&self, whose: Whose) -> Option<Task> {
        let own = self.queue.lock().pop_front();
        own.or_else(|| {
            let helped = self.siblings.helped.as_ref().filter(|_| matches!(whose, Whose::Any))?.lock();
            helped.iter().find_map(|other| other.upgrade()?.queue.lock().pop_back())
        })
    }

    async fn next_piece(&self, whose: Whose) -> Result<Option<Piece>> {
        loop {
            match self.next_task(whose) {
                Some(Task::Open(file)) => {
                    let pieces = self.open(file).await?;
                    let mut queue = self.queue.lock();
                    pieces.into_iter().rev().for_each(|piece| queue.push_front(Task::Read(piece)));
                }
                Some(Task::Read(piece)) => return Ok(Some(piece)),
                None => return Ok(None),
            }
        }
    }

    async fn open(&self, file: Box<PartitionedFile>) -> Result<Vec<Piece>> {
        let generation = generation(&self.scan);
        if rules_out(&self.scan, &file)? {
            let name = file.object_meta.location.as_ref();
            let metrics = ParquetFileMetrics::new(self.partition, name, self.scan.source.metrics());
            metrics.files_ranges_pruned_statistics.add_pruned(1);
            return Ok(Vec::new());
        }
        let Some(open) = OpenFile::new(&self.scan, &file, self.partition).await?.map(Arc::new) else {
            return Ok(vec![Piece::Stock(file)]);
        };
        let (test, trial) = (Test::new(&open)?, unreported());
        let groups = test.by_statistics(test.in_range(), &trial);
        if test.skips_most_pages(&groups).await? {
            return Ok(vec![Piece::Stock(file)]);
        }
        open.metrics.files_ranges_pruned_statistics.add_matched(1);
        open.metrics.row_groups_pruned_statistics.add_pruned(trial.row_groups_pruned_statistics.pruned());
        open.metrics.row_groups_pruned_statistics.add_matched(groups.len());
        let groups = test.by_bloom_filters(groups).await?;
        Ok(groups.into_iter().map(|index| Piece::Group { file: open.clone(), index, generation }).collect())
    }

    async fn fetch(self: Arc<Self>, piece: Piece) -> Result<Batches> {
        match piece {
            Piece::Group { file, index, generation: tested } => {
                if tested != generation(&self.scan)
                    && Test::new(&file)?.by_statistics(vec![index], &unreported()).is_empty()
                {
                    file.metrics.row_groups_pruned_dynamic_filter.add(1);
                    return Ok(stream::empty().boxed());
                }
                let (fetched, path) = (fetch(&file, index).await, file.file.path().clone());
                let named = move |error: DataFusionError| error.context(format!("reading {path}"));
                let stored = Stored { fetched: fetched.map_err(&named)?, reading: self, file, index };
                Ok(Group::open(stored)
                    .map_ok(Group::into_batches)
                    .try_flatten_stream()
                    .map_err(named)
                    .boxed())
            }
            Piece::Stock(file) => {
                let mut config = FileScanConfig::clone(self.scan.without_files());
                config.file_groups = vec![FileGroup::default(); self.partition];
                config.file_groups.push(FileGroup::new(vec![*file]));
                config.batch_size = Some(self.batch_rows);
                let schema = self.scan.schema.clone();
                let narrow = config.open(self.partition, self.context.clone())?.map(move |batch| {
                    let (_, arrays, rows) = batch?.into_parts();
                    let arrays = arrays.iter().zip(schema.fields());
                    let arrays = arrays.map(|(array, field)| to_narrow(array, field.data_type()));
                    batch_of(&schema, arrays.collect::<Result<_>>()?, rows)
                });
                Ok(narrow.boxed())
            }
        }
    }
}
