//! Reads one row group: first the columns that a [`Screen`] tests, and then the others for the rows that pass.

use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, NullArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::common::Result;

use super::queue::Reading;
use super::readers::{Readers, Stored};
use super::rows::Rows;
use crate::exec::{Producer, Screen, batch_of, give_way};

/// Decoding rows one by one pays while no more than one in this many passes.
const PASSING_DIVISOR: usize = 12;

/// The batches of a row group.
pub struct Group {
    reading: Arc<Reading>,
    /// For the columns that the screen tests, or for all if there is none.
    early: Readers,
    late: Readers,
    /// The rows that lack only their late columns.
    begun: VecDeque<Part>,
    /// The rows after those.
    unread: Rows,
}

/// At least one row, and an array for each column of the scan. Those that are not read yet hold nothing.
struct Part {
    rows: Rows,
    arrays: Vec<ArrayRef>,
}

impl Group {
    pub async fn open(stored: Stored) -> Result<Group> {
        let (reading, rows) = (stored.reading.clone(), stored.rows()?);
        let screen = reading.scan.screens.as_ref().and_then(|screens| screens.current());
        let is_early = |column: &usize| screen.as_ref().is_none_or(|screen| screen.reads(*column));
        let (early, late): (Vec<_>, Vec<_>) = (0..reading.scan.columns.len()).partition(is_early);
        let mut group = Group {
            reading,
            early: Readers::new(&stored, &early, iter::once(0..rows))?,
            late: Readers::default(),
            begun: VecDeque::new(),
            unread: Rows::All(0..rows),
        };
        if let Some(screen) = screen {
            let dropped = group.screen(&screen).await?;
            stored.file.metrics.pushdown_rows_pruned.add(dropped);
            let wanted = group.begun.iter().map(|part| &part.rows).chain([&group.unread]);
            group.late = Readers::new(&stored, &late, wanted.flat_map(Rows::ranges))?;
        }
        Ok(group)
    }

    /// Tests the rows from the first on, until too many have passed. Gives the count of those that it drops.
    async fn screen(&mut self, screen: &Screen) -> Result<usize> {
        let (mut state, mut tested, mut passed) = (screen.new_state()?, 0, 0);
        while let Some(part) = self.begin()? {
            let rows = part.rows.len();
            let passing = screen.passing(&mut state, &part.arrays, rows).await;
            let is_few = |passing: &UInt32Array| (passed + passing.len()) * PASSING_DIVISOR <= tested + rows;
            let Some(passing) = passing.filter(is_few) else {
                self.begun.push_back(part);
                break;
            };
            if !passing.is_empty() {
                let picked = passing.values().iter().map(|row| tested + *row as usize).collect();
                let thinned = |(column, array): (usize, ArrayRef)| {
                    if screen.reads(column) { take(&array, &passing, None) } else { Ok(array) }
                };
                let arrays = part.arrays.into_iter().enumerate().map(thinned).collect::<Result<_, _>>()?;
                self.begun.push_back(Part { rows: Rows::Picked(picked), arrays });
            }
            (tested, passed) = (tested + rows, passed + passing.len());
            give_way().await;
        }
        Ok(tested - passed)
    }

    /// Reads the early columns of the next rows.
    fn begin(&mut self) -> Result<Option<Part>> {
        if self.unread.first().is_none() {
            return Ok(None);
        }
        let _timing = self.reading.metrics.elapsed_compute().timer();
        let mut arrays = vec![Arc::new(NullArray::new(0)) as ArrayRef; self.reading.scan.columns.len()];
        let rows = self.early.read(&self.reading, &mut self.unread, &mut arrays)?;
        Ok(Some(Part { rows, arrays }))
    }

    /// Reads the late columns of a part. If those end sooner, the rest of it comes next.
    fn finish(&mut self, Part { mut rows, mut arrays }: Part) -> Result<RecordBatch> {
        let _timing = self.reading.metrics.elapsed_compute().timer();
        let count = self.late.read(&self.reading, &mut rows, &mut arrays)?.len();
        if rows.first().is_some() {
            let rest = arrays.iter().map(|array| array.slice(count, array.len() - count)).collect();
            self.begun.push_front(Part { rows, arrays: rest });
            arrays.iter_mut().for_each(|array| *array = array.slice(0, count));
        }
        self.reading.metrics.record_output(count);
        batch_of(&self.reading.scan.schema, arrays, count)
    }
}

impl Producer for Group {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let part = if self.begun.is_empty() { self.begin()? } else { self.begun.pop_front() };
        part.map(|part| self.finish(part)).transpose()
    }
}
