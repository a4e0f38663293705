//! One thread's part in a pipeline.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use arcweld_ir::{Batch, Cursor, Executable, Partition, State, StepLimits, Value};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, future, stream};
use parking_lot::Mutex;
use tokio::task::coop::consume_budget;

use super::morsels::Morsels;
use super::router::{Lease, Router, Usage, Variant};
use super::{Batches, run_stock};
use crate::columns::to_column;
use crate::emit::RowCounts;
use crate::expr::to_datafusion_error;
use crate::operators::Sink;
use crate::plan::StockNode;

/// What a worker has for its sink next.
pub enum Work<S: Sink> {
    /// Output of the pipeline's stock twin.
    Done(RecordBatch),
    /// Input for [`Worker::run`].
    Compiled(Morsel<S>),
}

/// A batch of the source, and the variant that is to run it.
pub struct Morsel<S: Sink> {
    pub batch: RecordBatch,
    variant: Arc<Variant<S>>,
    executable: Arc<dyn Executable>,
}

/// Pulls batches from the source, and runs each where the router says.
pub struct Worker<S: Sink> {
    router: Arc<Router<S>>,
    morsels: Morsels,
    count: usize,
    lease: Option<Lease<S>>,
    usage: Usage,
    twin: Option<Twin<S>>,
}

/// A batch with the lease that the router gave for it.
type Routed<S> = (RecordBatch, Lease<S>);

/// The stock twin at work. Its input ends at the first batch that is routed to compiled code.
struct Twin<S: Sink> {
    output: Batches,
    operators: Vec<StockNode>,
    handed_back: Arc<Mutex<Option<Routed<S>>>>,
}

impl<S: Sink> Worker<S> {
    /// A worker for each of `morsels`.
    pub(super) fn team(router: Router<S>, morsels: Vec<Morsels>) -> Vec<Worker<S>> {
        let (router, count) = (Arc::new(router), morsels.len());
        let worker = |morsels| Worker {
            router: router.clone(),
            morsels,
            count,
            lease: None,
            usage: Usage::default(),
            twin: None,
        };
        morsels.into_iter().map(worker).collect()
    }

    pub fn context(&self) -> &Arc<TaskContext> {
        &self.router.context
    }

    /// The most rows for an output batch.
    pub fn batch_size(&self) -> usize {
        self.context().session_config().batch_size()
    }

    /// How many workers the pipeline has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The variant whose assumptions hold for all that any worker has had so far.
    pub fn last_variant(&self) -> Result<Arc<Variant<S>>> {
        self.router.last_variant()
    }

    /// The next work, in the order of the source's batches.
    pub async fn next(&mut self) -> Result<Option<Work<S>>> {
        loop {
            if let Some(twin) = &mut self.twin {
                if let Some(output) = twin.output.try_next().await? {
                    return Ok(Some(Work::Done(output)));
                }
                if let Some((batch, lease)) = self.stop_twin() {
                    return Ok(Some(self.begin(lease, batch)));
                }
            }
            consume_budget().await;
            let Some(batch) = self.morsels.try_next().await? else {
                self.end_lease();
                return Ok(None);
            };
            if batch.num_rows() == 0 {
                continue;
            }
            if let Some(lease) = &self.lease
                && self.usage.batches < lease.batches
                && lease.variant.assumptions.hold_for(&batch)
            {
                return Ok(Some(Work::Compiled(lease.morsel(batch))));
            }
            self.end_lease();
            match self.router.route(&batch) {
                Some(lease) => return Ok(Some(self.begin(lease, batch))),
                None => self.start_twin(batch)?,
            }
        }
    }

    /// Runs the morsel that [`next`](Self::next) gave last into `instance`, which is made if there is none. One
    /// that there is must [take](Instance::takes) the morsel.
    pub fn run<'a>(
        &mut self,
        instance: &'a mut Option<Instance<S>>,
        morsel: &Morsel<S>,
    ) -> Result<&'a mut Instance<S>> {
        let start = Instant::now();
        let Morsel { batch, variant, executable } = morsel;
        let instance = match instance {
            Some(instance) => instance,
            None => instance.insert(Instance::new(variant)?),
        };
        let mut arguments = Vec::with_capacity(1 + batch.num_columns() + variant.parameters.len());
        arguments.push(Value::from(batch.num_rows() as i64));
        for (column, _) in variant.assumptions.columns() {
            arguments.push(to_column(batch.column(column)).map_err(to_datafusion_error)?.into());
        }
        arguments.extend_from_slice(&variant.parameters);
        executable
            .step(&mut instance.states, &arguments, &mut Cursor::default(), StepLimits::NONE)
            .map_err(to_datafusion_error)?;
        if self.router.counts == RowCounts::Kept {
            let rows_out = instance.take_rows_out(batch.num_rows())?;
            self.router.profile.lock().add_rows_out(rows_out);
        }
        self.usage.batches += 1;
        self.usage.rows += batch.num_rows();
        self.usage.time += start.elapsed();
        Ok(instance)
    }

    fn begin(&mut self, lease: Lease<S>, batch: RecordBatch) -> Work<S> {
        Work::Compiled(self.lease.insert(lease).morsel(batch))
    }

    fn end_lease(&mut self) {
        if let Some(lease) = self.lease.take() {
            self.router.report(&lease, mem::take(&mut self.usage));
        }
    }

    fn start_twin(&mut self, first: RecordBatch) -> Result<()> {
        let handed_back = Arc::new(Mutex::new(None));
        let (router, hand_back) = (self.router.clone(), handed_back.clone());
        let stays_on_stock = move |batch: &RecordBatch| {
            let lease = router.route(batch);
            let stays = lease.is_none();
            *hand_back.lock() = lease.map(|lease| (batch.clone(), lease));
            future::ok(stays)
        };
        let later = self.morsels.clone().try_filter(|batch| future::ready(batch.num_rows() > 0));
        let input = stream::iter([Ok(first)]).chain(later.try_take_while(stays_on_stock)).boxed();
        let (outputs, operators) = run_stock(&self.router.pipeline.twin, vec![input], 1, self.context())?;
        self.twin = outputs.into_iter().next().map(|output| Twin { output, operators, handed_back });
        Ok(())
    }

    /// Gives the batch that ended the twin's input, if one did.
    fn stop_twin(&mut self) -> Option<Routed<S>> {
        let twin = self.twin.take()?;
        if self.router.counts == RowCounts::Kept {
            let operators = twin.operators.iter().take(self.router.pipeline.operators.len());
            let rows =
                operators.map(|node| node.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0));
            self.router.profile.lock().add_rows_out(rows);
        }
        twin.handed_back.lock().take()
    }
}

impl<S: Sink> Lease<S> {
    fn morsel(&self, batch: RecordBatch) -> Morsel<S> {
        Morsel { batch, variant: self.variant.clone(), executable: self.tier.executable.clone() }
    }
}

impl<S: Sink> Drop for Worker<S> {
    fn drop(&mut self) {
        self.end_lease();
        self.stop_twin();
    }
}

/// The states of one variant on one worker: the sink's, and any row counts.
pub struct Instance<S: Sink> {
    variant: Arc<Variant<S>>,
    states: Vec<Box<dyn State>>,
}

impl<S: Sink> Instance<S> {
    /// Empty states.
    pub fn new(variant: &Arc<Variant<S>>) -> Result<Instance<S>> {
        let backend = variant.code.backend()?;
        let states =
            variant.builders.iter().map(|builder| backend.new_state(builder).map_err(to_datafusion_error));
        Ok(Instance { variant: variant.clone(), states: states.collect::<Result<_>>()? })
    }

    pub fn runs(&self, variant: &Arc<Variant<S>>) -> bool {
        Arc::ptr_eq(&self.variant, variant)
    }

    /// Whether the morsel's code works on these states.
    pub fn takes(&self, morsel: &Morsel<S>) -> bool {
        self.runs(&morsel.variant)
    }

    pub fn layout(&self) -> &S::Layout {
        &self.variant.layout
    }

    /// As [`State::bytes`], of the sink's state.
    pub fn bytes(&self) -> usize {
        self.states[0].bytes()
    }

    /// As [`State::drain`], of the sink's state.
    pub fn drain(&mut self, partition: Partition, max_rows: usize) -> Result<Option<Batch<'static>>> {
        self.states[0].drain(partition, max_rows).map_err(to_datafusion_error)
    }

    /// As [`State::absorb`], of the sink's state.
    pub fn absorb(&mut self, rows: &Batch<'_>) -> Result<()> {
        self.states[0].absorb(rows).map_err(to_datafusion_error)
    }

    /// The rows out of each operator in the last step.
    fn take_rows_out(&mut self, input_rows: usize) -> Result<Vec<usize>> {
        let mut rows_past = vec![input_rows];
        if let Some(counter) = self.states.get_mut(1)
            && let Some(counts) = counter.drain(Partition::ALL, 1).map_err(to_datafusion_error)?
        {
            rows_past
                .extend(counts.columns.iter().filter_map(|count| Some(count.as_slice::<i64>()?[0] as usize)));
        }
        Ok(self.variant.guards_passed.iter().filter_map(|guards| rows_past.get(*guards).copied()).collect())
    }
}
