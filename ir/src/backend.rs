//! The interface between those who write programs and those who run them.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Builder, Column, CompileError, Dict, ErrorKind, FrozenDict, Program, RunError, Type, Value};

/// A way to run programs. It runs every [`Program`], as it is: optimizing comes before.
pub trait Backend: Send + Sync {
    /// A short, lower-case name.
    fn name(&self) -> &'static str;

    /// Prepares a program to run.
    fn compile(&self, program: &Program) -> Result<Arc<dyn Executable>, CompileError>;

    /// An empty state for a builder that [can be one](Builder::state_columns).
    fn new_state(&self, builder: &Builder) -> Result<Box<dyn State>, RunError>;

    /// One table for a join to probe, built on up to `threads` from rows that have a column for each leaf of
    /// `key` and then of `value`.
    ///
    /// It is a `dict[key, vec[value]]`, or may be a `dict[key, value]` if no key repeats, which is quicker to
    /// probe. Its keys have no set order, and the values of one key have that of their rows. `cancellation` stops
    /// the work with `cancelled`.
    fn join_table(
        &self,
        key: &Type,
        value: &Type,
        batches: &[Batch<'static>],
        _threads: usize,
        cancellation: &Cancellation,
    ) -> Result<Arc<dyn FrozenDict>, RunError> {
        let mut state = self.new_state(&Builder::GroupMerger(key.clone(), value.clone()))?;
        batches.iter().try_for_each(|batch| cancellation.check().and_then(|()| state.absorb(batch)))?;
        match state.freeze()? {
            Value::Dict(Dict::Frozen(table)) => Ok(table),
            _ => Err(RunError::new(ErrorKind::InvalidArgument, "the backend did not freeze its table")),
        }
    }

    /// The program's code at a stage of this backend, such as `ssa` or `asm`; `None` if it has no such stage.
    fn listing(&self, _program: &Program, _stage: &str) -> Option<Result<String, CompileError>> {
        None
    }
}

/// A program that is ready to run, from any number of threads at once. Dropping it frees its code.
pub trait Executable: Send + Sync {
    /// Runs a program that has no [states](Program::states).
    fn run(&self, arguments: &[Value<'_>], options: &RunOptions) -> Result<Value<'static>, RunError>;

    /// Runs a streaming program on one morsel, on this thread, and merges into `states`.
    ///
    /// Unless that is [`Progress::Done`], call it again with the same arguments and cursor to go on. Every call
    /// makes progress. The next one may go to another backend's executable of the same program, if that
    /// backend takes these states. After an error the states hold an unspecified part of the morsel.
    ///
    /// A step can pause after an iteration of the loop that gives the program's result, and of each loop
    /// nested in that one's body behind nothing but `let`s and `if`s that neither merge nor are volatile.
    fn step(
        &self,
        states: &mut [Box<dyn State>],
        arguments: &[Value<'_>],
        cursor: &mut Cursor,
        limits: StepLimits,
    ) -> Result<Progress, RunError>;

    /// The memory that its code holds.
    fn code_bytes(&self) -> usize;
}

/// Limits on one [`Executable::run`].
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// The most bytes that it may hold at once, or else it fails with `out_of_memory`.
    pub memory_limit_bytes: Option<usize>,
    /// The most threads that a top-level loop may use. By default, those of the current rayon pool.
    pub threads: Option<usize>,
    /// Stops it with `cancelled`.
    pub cancellation: Cancellation,
}

/// A switch that stops runs from another thread. Its clones are the same switch.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Stops every run that has this switch, now or later.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether it has been thrown.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Fails with `cancelled` if it has been thrown.
    pub fn check(&self) -> Result<(), RunError> {
        if self.is_cancelled() { Err(ErrorKind::Cancelled.into()) } else { Ok(()) }
    }

    /// The flag, for compiled code to poll.
    pub fn flag(&self) -> &AtomicBool {
        &self.0
    }
}

/// When a step pauses. The limits are soft: a backend may pass them by one block of
/// [`BLOCK_ROWS`](Self::BLOCK_ROWS) iterations of an innermost loop.
#[derive(Clone, Copy, Debug)]
pub struct StepLimits {
    /// Pause with [`Progress::OutputFull`] once a batcher holds this many rows.
    pub output_rows: usize,
    /// Pause with [`Progress::NeedsMemory`] once the states hold more bytes than this.
    pub state_bytes: usize,
    /// Pause with [`Progress::Yielded`] once loops have made more iterations than this. Those of the outermost
    /// loop need not count.
    pub inner_iterations: usize,
}

impl StepLimits {
    /// The most iterations between two looks at the limits.
    pub const BLOCK_ROWS: usize = 1024;
    /// Never pause.
    pub const NONE: StepLimits =
        StepLimits { output_rows: usize::MAX, state_bytes: usize::MAX, inner_iterations: usize::MAX };
}

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The morsel is finished, and the cursor is ready for the next.
    Done,
    /// A batcher is full: drain it.
    OutputFull,
    /// The states are past their limit: raise it, or drain them.
    NeedsMemory,
    /// It has made its share of iterations, and nothing else is due.
    Yielded,
}

/// Where a paused step goes on: the iteration to start from in each loop of the nest, outermost first. Loops
/// past its end start from zero, so the default is the start of a morsel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursor(pub Vec<u64>);

/// One of `count` disjoint shares of a state's rows.
///
/// Rows go by key, and states that work with the same executables agree on where a key goes. Builders without
/// keys keep all their rows in partition 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    /// Which share, from zero.
    pub index: usize,
    /// How many there are.
    pub count: usize,
}

impl Partition {
    /// The only share of one.
    pub const ALL: Partition = Partition { index: 0, count: 1 };
}

/// Rows of a state, in the [columns](Builder::state_columns) of its builder.
#[derive(Clone, Debug)]
pub struct Batch<'a> {
    /// The count of rows, which is each column's length.
    pub rows: usize,
    /// The columns. Those that a state drains are aligned as Arrow wants, and have offset zero.
    pub columns: Vec<Column<'a>>,
}

/// Rows that a state has [scattered](State::scatter), for states of the same builder and backend to gather.
pub struct Parcel {
    /// The memory that it holds.
    pub bytes: usize,
    /// The rows, in a form of the backend's choice.
    pub contents: Box<dyn Any + Send>,
}

impl Parcel {
    /// All of a state's rows as plain batches, in a parcel for each of `count` partitions.
    pub fn drained(state: &mut (impl State + ?Sized), count: usize) -> Result<Vec<Parcel>, RunError> {
        let bytes = state.bytes() / count.max(1);
        let parcel = |index| {
            let batches =
                std::iter::from_fn(|| state.drain(Partition { index, count }, usize::MAX).transpose());
            Ok(Parcel { bytes, contents: Box::new(batches.collect::<Result<Vec<_>, _>>()?) })
        };
        (0..count.max(1)).map(parcel).collect()
    }

    /// Merges a parcel that was [drained](Self::drained) into a state.
    pub fn absorb_into(self, state: &mut (impl State + ?Sized)) -> Result<(), RunError> {
        let foreign =
            |_| RunError::new(ErrorKind::InvalidArgument, "the parcel is from another kind of state");
        let batches = self.contents.downcast::<Vec<Batch<'static>>>().map_err(foreign)?;
        batches.iter().try_for_each(|batch| state.absorb(batch))
    }
}

/// A builder that outlives a call. It holds no pointers into the arguments that filled it.
pub trait State: Any + Send {
    /// The memory that it holds.
    fn bytes(&self) -> usize;

    /// Takes out up to `max_rows` of a partition's rows, or gives `None` if it has none left.
    ///
    /// A batcher gives its rows in order, and a groupmerger those of each key in order. A dictmerger gives a
    /// row for each key; a key merged again between two drains may come out twice. A merger gives one row, even
    /// if nothing was merged, and another only after the next step or absorb.
    fn drain(&mut self, partition: Partition, max_rows: usize) -> Result<Option<Batch<'static>>, RunError>;

    /// Merges each row in, as `merge` would. Columns may have any encoding.
    fn absorb(&mut self, batch: &Batch<'_>) -> Result<(), RunError>;

    /// Whether a dictmerger has grown so large that it should be [scattered](Self::scatter) before its next step.
    fn is_crowded(&self) -> bool {
        false
    }

    /// Takes out all rows, in a parcel for each of `count` partitions, where a key may be more than once.
    ///
    /// A backend may expect the same call again, and put off merging later rows until they are gathered.
    fn scatter(&mut self, count: usize) -> Result<Vec<Parcel>, RunError> {
        Parcel::drained(self, count)
    }

    /// Merges in the rows of parcels.
    fn gather(&mut self, parcels: Vec<Parcel>) -> Result<(), RunError> {
        parcels.into_iter().try_for_each(|parcel| parcel.absorb_into(self))
    }

    /// Moves rows into a state of the same builder until no key is in both. Others may move too.
    fn yield_to(&mut self, other: &mut dyn State) -> Result<(), RunError> {
        Parcel::drained(self, 1)?.into_iter().try_for_each(|parcel| parcel.absorb_into(other))
    }

    /// The builder's `result`, from the rows that have not been drained. A dictionary comes
    /// [frozen](crate::Dict::Frozen), for any number of threads to probe.
    fn freeze(self: Box<Self>) -> Result<Value<'static>, RunError>;
}
