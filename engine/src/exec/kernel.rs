//! Small programs that run apart from a pipeline's loop, such as those that a sink writes once it has seen its rows.

use std::slice;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arcweld_ir::{
    Builder, Column, ColumnType, Cursor, Expr, Kind, Lambda, Loop, Param, Partition, Program, Progress,
    RunOptions, State, StepLimits, Stepping, Type, Value, build,
};
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use parking_lot::Mutex;
use tokio::task::yield_now;

use super::profile::Profile;
use crate::emit::iterate;
use crate::expr::to_datafusion_error;
use crate::tiers::{Code, Tier};
use crate::{BackendChoice, BackendError, CodeCache, Settings};

/// What stock operators spend on a row that they sort or take through a window, in additions.
const ROW_COST: usize = 256;

/// A run pauses after writing this many rows, so that its task can be stopped.
const STEP_ROWS: usize = 1 << 20;

/// Compiles the kernels of one run of a pipeline.
#[derive(Clone)]
pub struct Kernels {
    pub context: Arc<TaskContext>,
    settings: Settings,
    cache: Arc<CodeCache>,
    profile: Arc<Mutex<Profile>>,
}

/// What a kernel does for each row.
pub struct Merge {
    pub builder: Builder,
    pub item: Expr,
    pub times: Times,
}

/// How often a row's item is merged.
pub enum Times {
    Once,
    If(Expr),
    Count(Expr),
}

impl Merge {
    /// Writes the leaves of `item` as columns.
    pub fn write(item: Expr, times: Times) -> Merge {
        Merge { builder: Builder::Batcher(item.ty().clone()), item, times }
    }
}

/// The variables of a kernel's loop.
pub struct Variables {
    pub rows: Expr,
    pub index: Expr,
    /// An element of each column that the loop runs over.
    pub elements: Vec<Expr>,
    /// The other arguments.
    pub given: Vec<Expr>,
}

impl Kernels {
    pub(super) fn new(context: &Arc<TaskContext>, profile: &Arc<Mutex<Profile>>) -> Kernels {
        Kernels {
            settings: Settings::of(context.session_config().options()),
            cache: CodeCache::of(context.session_config()),
            context: context.clone(),
            profile: profile.clone(),
        }
    }

    /// Whether to compile for so many rows. A named backend always does.
    pub fn repay(&self, rows: usize) -> bool {
        let Settings { backend, force_switch_batches, compile_threshold, .. } = self.settings;
        backend != BackendChoice::Auto || force_switch_batches > 0 || rows >= compile_threshold / ROW_COST
    }

    /// The outcome of work that needs kernels, or `None` if one did not compile.
    pub fn unless_refused<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(DataFusionError::External(error)) if error.is::<BackendError>() => {
                self.profile.lock().failure = Some(error.to_string());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Takes note that stock code did what kernels could have done.
    pub fn count_stock(&self) {
        self.count(BackendChoice::Off);
    }

    fn count(&self, choice: BackendChoice) {
        self.cache.count(|counters| counters.add_batches(choice, 1));
        self.profile.lock().add_input(choice, 0);
    }

    /// A loop over rows. Its arguments are the `columns` and then the `given` values.
    pub fn each_row(
        &self,
        columns: &[ColumnType],
        given: &[Type],
        body: impl FnOnce(&Variables) -> Merge,
    ) -> Result<Kernel> {
        let (rows, index) = (Param::new("rows", Type::I64), Param::new("i", Type::I64));
        let columns: Vec<Param> = columns.iter().map(|ty| Param::new("column", *ty)).collect();
        let given: Vec<Param> = given.iter().map(|ty| Param::new("given", ty.clone())).collect();
        let (iters, element) = iterate(&rows, &columns);
        let elements = match columns.len() {
            1 => vec![element.var()],
            count => (0..count).map(|field| element.var().field(field)).collect(),
        };
        let Merge { builder, item, times } = body(&Variables {
            rows: rows.var(),
            index: index.var(),
            elements,
            given: given.iter().map(Param::var).collect(),
        });
        let [state, each] = ["state", "b"].map(|name| Param::new(name, builder.clone()));
        let body = match times {
            Times::Once => each.var().merge(item),
            Times::If(condition) => build::if_else(condition, each.var().merge(item), each.var()),
            Times::Count(count) => {
                build::for_each([build::indices(count)], each.var(), |each, _, _| each.merge(item))
                    .annotated("vectorize", false)
            }
        };
        let body = Lambda { params: [each, index, element], body };
        let all_rows = Loop { iters, stepping: Stepping::Each, builder: state.var(), body };
        let all_rows = Expr::new(Kind::For(Box::new(all_rows))).annotated("vectorize", true);
        self.compile([state, rows].into_iter().chain(columns).chain(given).collect(), all_rows)
    }

    /// Any program.
    pub fn compile(&self, params: Vec<Param>, body: Expr) -> Result<Kernel> {
        let refused = |error| internal_datafusion_err!("a kernel's program was refused: {error}");
        self.compile_program(Program::new(params, body).map_err(refused)?)
    }

    pub(super) fn compile_program(&self, program: Program) -> Result<Kernel> {
        let builder = program.states().first().copied().cloned();
        let code = Code::in_cache(&self.cache, program, &self.settings);
        let tier = code.tier().map_err(|error| DataFusionError::External(error.into()))?;
        self.profile.lock().compile_time += code.take_compile_time();
        Ok(Kernel { kernels: self.clone(), code, tier, builder, run_time: Mutex::default() })
    }
}

/// A compiled kernel, which any number of tasks can run.
pub struct Kernel {
    kernels: Kernels,
    code: Code,
    tier: Tier,
    builder: Option<Builder>,
    run_time: Mutex<Duration>,
}

impl Kernel {
    pub fn new_state(&self) -> Result<Box<dyn State>> {
        let builder = self.builder.as_ref().ok_or_else(|| internal_datafusion_err!("it has no state"))?;
        self.code.backend()?.new_state(builder).map_err(to_datafusion_error)
    }

    /// Merges `rows` rows into a state.
    pub async fn fill(&self, state: &mut Box<dyn State>, rows: usize, arguments: &[Value<'_>]) -> Result<()> {
        let arguments = [&[Value::from(rows as i64)], arguments].concat();
        let (mut cursor, mut limits) = (Cursor::default(), StepLimits { output_rows: 0, ..StepLimits::NONE });
        loop {
            limits.output_rows += STEP_ROWS;
            let states = slice::from_mut(state);
            match self.timed(|| self.tier.executable.step(states, &arguments, &mut cursor, limits)) {
                Ok(Progress::Done) => return Ok(()),
                Ok(_) => yield_now().await,
                Err(error) => return Err(to_datafusion_error(error)),
            }
        }
    }

    /// The columns that it writes for `rows` rows. There are none if it writes no row.
    pub async fn write(&self, rows: usize, arguments: &[Value<'_>]) -> Result<Vec<Column<'static>>> {
        let mut state = self.new_state()?;
        self.fill(&mut state, rows, arguments).await?;
        let written = state.drain(Partition::ALL, usize::MAX).map_err(to_datafusion_error)?;
        Ok(written.map(|batch| batch.columns).unwrap_or_default())
    }

    /// The value of a program that has no state, computed on this thread.
    pub fn evaluate(&self, arguments: &[Value<'_>]) -> Result<Value<'static>> {
        let options = RunOptions { threads: Some(1), ..RunOptions::default() };
        self.timed(|| self.tier.executable.run(arguments, &options)).map_err(to_datafusion_error)
    }

    fn timed<T>(&self, run: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = run();
        self.kernels.count(self.tier.choice);
        *self.run_time.lock() += start.elapsed();
        outcome
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        let run_time = *self.run_time.get_mut();
        self.kernels.profile.lock().run_time += run_time;
        self.code.ran(run_time);
    }
}
