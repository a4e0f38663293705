//! One worker's share of an aggregate.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::groups::Groups;
use super::{Aggregate, Pace};
use crate::exec::{Batches, Morsel, Producer, Work, Worker, run_stock};

/// Runs a worker's batches into its state.
pub struct Filler {
    pub worker: Worker<Aggregate>,
    pub groups: Groups,
    /// While the state's rows are on their way out as partials, how many have gone.
    flushed_rows: Option<usize>,
    /// A morsel that waits for that, since its code takes another state.
    waiting: Option<Morsel<Aggregate>>,
    steps: usize,
    /// The last partials, once no more input is to be read.
    ending: Option<Batches>,
}

/// What a worker has done.
pub enum Advance {
    /// It has merged more rows into its state.
    Stepped,
    /// It has rows that are not in its state.
    Partials(RecordBatch),
}

impl Filler {
    pub fn new(sink: Arc<Aggregate>, worker: Worker<Aggregate>) -> Filler {
        let groups = Groups::new(sink, worker.context().clone(), worker.count());
        Filler { worker, groups, flushed_rows: None, waiting: None, steps: 0, ending: None }
    }

    /// Does the next piece of work. At the end, its groups have all the rows that it has not given as partials.
    pub async fn advance(&mut self) -> Result<Option<Advance>> {
        loop {
            if let Some(flushed_rows) = self.flushed_rows.take() {
                if let Some(partials) = self.groups.drain()? {
                    self.flushed_rows = Some(flushed_rows + partials.num_rows());
                    return Ok(Some(Advance::Partials(partials)));
                }
                self.groups.instance.take_if(|_| self.waiting.is_some());
                self.groups.count();
                self.end_if_enough(flushed_rows)?;
            }
            if let Some(ending) = &mut self.ending {
                return Ok(ending.try_next().await?.map(Advance::Partials));
            }
            let work = match self.waiting.take() {
                Some(morsel) => Some(Work::Compiled(morsel)),
                None => self.worker.next().await?,
            };
            match work {
                None => self.end()?,
                Some(Work::Done(partials)) => {
                    self.end_if_enough(partials.num_rows())?;
                    return Ok(Some(Advance::Partials(partials)));
                }
                Some(Work::Compiled(morsel)) => {
                    if self.groups.instance.as_ref().is_some_and(|instance| !instance.takes(&morsel)) {
                        (self.waiting, self.flushed_rows) = (Some(morsel), Some(0));
                        continue;
                    }
                    self.worker.run(&mut self.groups.instance, &morsel)?;
                    self.steps += 1;
                    let is_due = match self.groups.sink.pace {
                        Pace::Whole => false,
                        Pace::InOrder => true,
                        Pace::UpTo(_) => self.steps.is_power_of_two(),
                    };
                    self.flushed_rows = is_due.then_some(0);
                    return Ok(Some(Advance::Stepped));
                }
            }
        }
    }

    /// Reads no more if a limit needs no more than this many different groups.
    fn end_if_enough(&mut self, groups: usize) -> Result<()> {
        if matches!(self.groups.sink.pace, Pace::UpTo(limit) if groups >= limit) {
            self.end()
        } else {
            Ok(())
        }
    }

    fn end(&mut self) -> Result<()> {
        let partial = self.groups.sink.sets.as_ref().map(|sets| sets.partial.clone());
        let (mut ending, _) =
            run_stock(partial.as_slice(), vec![stream::empty().boxed()], 1, &self.groups.context)?;
        self.ending = ending.pop();
        Ok(())
    }
}

/// All of the worker's rows, as partials.
impl Producer for Filler {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            match self.advance().await? {
                Some(Advance::Partials(partials)) => return Ok(Some(partials)),
                Some(Advance::Stepped) if !self.groups.fits() || self.groups.is_crowded() => {
                    self.flushed_rows = Some(0)
                }
                Some(Advance::Stepped) => {}
                None => {
                    self.ending = Some(stream::empty().boxed());
                    return self.groups.drain();
                }
            }
        }
    }
}
