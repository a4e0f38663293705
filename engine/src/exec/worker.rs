//! One thread's part in a pipeline.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use arcweld_ir::{Batch, Cursor, Partition, Progress, State, StepLimits, Value};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, future, stream};
use parking_lot::Mutex;

use super::joins::{BuildSides, JoinSizes};
use super::morsels::Morsels;
use super::router::{Lease, Router, Usage, Variant};
use super::twin::Twin;
use super::{Batches, Kernels, give_way};
use crate::emit::RowCounts;
use crate::expr::to_datafusion_error;
use crate::operators::Sink;

/// A step of a join pauses after about this many iterations of its inner loops, so that its task can be stopped.
const STEP_ITERATIONS: usize = 1 << 18;

/// What a worker has for its sink next.
pub enum Work<S: Sink> {
    /// Output of the pipeline's stock twin.
    Done(RecordBatch),
    /// Input for [`Worker::run`]. A batch that joins multiply comes again, for as many steps as it takes.
    Compiled(Morsel<S>),
}

/// A batch of the source, and the variant that is to run it.
pub struct Morsel<S: Sink> {
    pub batch: RecordBatch,
    lease: Arc<Lease<S>>,
    cursor: Cursor,
}

/// Pulls batches from the source, and runs each where the router says.
pub struct Worker<S: Sink> {
    router: Arc<Router<S>>,
    morsels: Morsels,
    count: usize,
    lease: Option<Arc<Lease<S>>>,
    usage: Usage,
    /// `None` once the worker has no more use for it.
    twin: Option<Arc<Twin>>,
    shift: Option<Shift<S>>,
    /// `None` until the build sides are collected.
    joins: Option<JoinSizes>,
    paused: Option<Morsel<S>>,
    /// What stands in for the last of the variant's parameters.
    rebound: Arc<[Value<'static>]>,
}

/// A batch with the lease that the router gave for it.
type Routed<S> = (RecordBatch, Lease<S>);

/// The stock twin at work. Its input ends at the first batch that is routed to compiled code.
struct Shift<S: Sink> {
    output: Batches,
    handed_back: Arc<Mutex<Option<Routed<S>>>>,
}

impl<S: Sink> Worker<S> {
    /// A worker for each of `morsels`.
    pub(super) fn team(
        router: Arc<Router<S>>,
        build_sides: BuildSides,
        morsels: Vec<Morsels>,
    ) -> Vec<Worker<S>> {
        let count = morsels.len();
        let profile = (router.counts == RowCounts::Kept).then(|| router.profile.clone());
        let twin = Arc::new(Twin::new(&router.pipeline, build_sides, profile));
        let worker = |morsels| Worker {
            router: router.clone(),
            morsels,
            count,
            lease: None,
            usage: Usage::default(),
            twin: Some(twin.clone()),
            shift: None,
            joins: None,
            paused: None,
            rebound: Arc::default(),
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

    pub fn kernels(&self) -> Kernels {
        self.router.kernels()
    }

    /// The source's batches as they are, if the pipeline has no operator for them to pass.
    pub fn bare_source(&self) -> Option<Batches> {
        self.router.pipeline.operators.is_empty().then(|| self.morsels.clone().boxed())
    }

    /// Gives new values to the [arguments](crate::emit::Body::argument) of the sink, unless a morsel is under way.
    pub fn rebind(&mut self, arguments: Arc<[Value<'static>]>) {
        if self.paused.is_none() {
            self.rebound = arguments;
        }
    }

    /// The next work, in the order of the source's batches.
    pub async fn next(&mut self) -> Result<Option<Work<S>>> {
        if self.paused.is_some() {
            give_way().await;
            return Ok(self.paused.take().map(Work::Compiled));
        }
        if let (None, Some(twin)) = (self.joins, &self.twin) {
            self.joins = twin.build_sides.collect().await?;
        }
        let Some(joins) = self.joins else { return Ok(None) };
        loop {
            if let Some(shift) = &mut self.shift {
                if let Some(output) = shift.output.try_next().await? {
                    return Ok(Some(Work::Done(output)));
                }
                if let Some((batch, lease)) =
                    self.shift.take().and_then(|shift| shift.handed_back.lock().take())
                {
                    return Ok(Some(self.begin(lease, batch)));
                }
            }
            give_way().await;
            let Some(batch) = self.morsels.try_next().await? else {
                self.end_lease();
                (self.twin, self.joins) = (None, None);
                return Ok(None);
            };
            if batch.num_rows() == 0 {
                continue;
            }
            if let Some(lease) = &self.lease
                && self.usage.batches < lease.batches
                && lease.variant.assumptions.hold_for(batch.columns())
            {
                return Ok(Some(Work::Compiled(Morsel::new(lease, batch))));
            }
            self.end_lease();
            match self.router.route(&batch, joins).await {
                Some(lease) => return Ok(Some(self.begin(lease, batch))),
                None => self.start_twin(batch, joins)?,
            }
        }
    }

    /// Runs a step of the morsel that [`next`](Self::next) gave last into `instance`, which is made if there is none. One
    /// that there is must [take](Instance::takes) the morsel.
    pub fn run<'a>(
        &mut self,
        instance: &'a mut Option<Instance<S>>,
        morsel: &Morsel<S>,
    ) -> Result<&'a mut Instance<S>> {
        let start = Instant::now();
        let Morsel { batch, lease, cursor } = morsel;
        let (variant, executable) = (&lease.variant, &lease.tier.executable);
        let instance = match instance {
            Some(instance) => instance,
            None => instance.insert(Instance::new(variant)?),
        };
        let mut arguments = Vec::with_capacity(1 + batch.num_columns() + variant.parameters.len());
        arguments.push(Value::from(batch.num_rows() as i64));
        variant.assumptions.read(batch.columns(), &mut arguments)?;
        arguments.extend_from_slice(&variant.parameters[..variant.parameters.len() - self.rebound.len()]);
        arguments.extend_from_slice(&self.rebound);
        let new_rows = if *cursor == Cursor::default() { batch.num_rows() } else { 0 };
        let mut cursor = cursor.clone();
        let progress = executable.step(&mut instance.states, &arguments, &mut cursor, self.limits(batch));
        if progress.map_err(to_datafusion_error)? != Progress::Done {
            self.paused = Some(Morsel { cursor, ..Morsel::new(lease, batch.clone()) });
        }
        if self.router.counts == RowCounts::Kept {
            let rows_out = instance.take_rows_out(new_rows)?;
            self.router.profile.lock().add_rows_out(rows_out);
        }
        self.usage.batches += usize::from(new_rows > 0);
        self.usage.rows += new_rows;
        self.usage.time += start.elapsed();
        variant.code.give_way_to_compile();
        Ok(instance)
    }

    fn limits(&self, batch: &RecordBatch) -> StepLimits {
        let Some(joins) = self.joins.filter(|_| !self.router.pipeline.joins.is_empty()) else {
            return StepLimits::NONE;
        };
        let output_rows = if S::IS_STREAMING { self.batch_size().max(batch.num_rows()) } else { usize::MAX };
        // A step that goes on in the middle of a row may first search all of that row's candidates again.
        StepLimits {
            output_rows,
            inner_iterations: STEP_ITERATIONS + 2 * joins.searched_rows,
            ..StepLimits::NONE
        }
    }

    fn begin(&mut self, lease: Lease<S>, batch: RecordBatch) -> Work<S> {
        self.twin.take_if(|_| self.router.stays_on_code());
        Work::Compiled(Morsel::new(self.lease.insert(Arc::new(lease)), batch))
    }

    fn end_lease(&mut self) {
        if let Some(lease) = self.lease.take() {
            self.router.report(&lease, mem::take(&mut self.usage));
        }
    }

    fn start_twin(&mut self, first: RecordBatch, joins: JoinSizes) -> Result<()> {
        let twin = self.twin.as_ref().ok_or_else(|| {
            let failure = self.router.profile.lock().failure.clone().unwrap_or_default();
            exec_datafusion_err!("a join that had begun could not go on: {failure}")
        })?;
        let handed_back = Arc::new(Mutex::new(None));
        let (router, hand_back) = (self.router.clone(), handed_back.clone());
        let stays_on_stock = move |batch: &RecordBatch| {
            let (router, hand_back, batch) = (router.clone(), hand_back.clone(), batch.clone());
            async move {
                let lease = router.route(&batch, joins).await;
                let stays = lease.is_none();
                *hand_back.lock() = lease.map(|lease| (batch, lease));
                Ok(stays)
            }
        };
        let later = self.morsels.clone().try_filter(|batch| future::ready(batch.num_rows() > 0));
        let input = stream::iter([Ok(first)]).chain(later.try_take_while(stays_on_stock)).boxed();
        self.shift = Some(Shift { output: twin.run(input, self.context())?, handed_back });
        Ok(())
    }
}

impl<S: Sink> Morsel<S> {
    fn new(lease: &Arc<Lease<S>>, batch: RecordBatch) -> Morsel<S> {
        Morsel { batch, lease: lease.clone(), cursor: Cursor::default() }
    }
}

impl<S: Sink> Drop for Worker<S> {
    fn drop(&mut self) {
        self.end_lease();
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

    /// Empty states of the same variant.
    pub fn empty_like(&self) -> Result<Instance<S>> {
        Instance::new(&self.variant)
    }

    /// The sink's state.
    pub fn state(&mut self) -> &mut dyn State {
        &mut *self.states[0]
    }

    /// As [`State::is_crowded`], of the sink's state.
    pub fn is_crowded(&self) -> bool {
        self.states[0].is_crowded()
    }

    pub fn runs(&self, variant: &Arc<Variant<S>>) -> bool {
        Arc::ptr_eq(&self.variant, variant)
    }

    /// Whether the morsel's code works on these states.
    pub fn takes(&self, morsel: &Morsel<S>) -> bool {
        self.runs(&morsel.lease.variant)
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
        Ok(self
            .variant
            .counters_passed
            .iter()
            .filter_map(|counters| rows_past.get(*counters).copied())
            .collect())
    }
}
