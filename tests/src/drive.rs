//! Runs a program on a backend as a [`Plan`] says, and checks the backend's promises on the way.

use arcweld_ir::{
    Backend, Batch, Builder, Column, ColumnType, Cursor, Executable, Partition, Program, Progress, RunError,
    RunOptions, State, StepLimits, Type, Value,
};

use crate::layout::Layouter;
use crate::{GuardedMemory, Plan};

/// Why a run gave no value.
#[derive(Debug)]
pub(crate) enum Stop {
    Raised(RunError),
    /// The backend broke a rule of its interface.
    Broken(String),
}

impl From<RunError> for Stop {
    fn from(error: RunError) -> Stop {
        Stop::Raised(error)
    }
}

pub(crate) fn drive(
    backend: &dyn Backend,
    program: &Program,
    arguments: &[Value<'static>],
    plan: Plan,
) -> Result<Value<'static>, Stop> {
    let executable =
        backend.compile(program).map_err(|error| Stop::Broken(format!("did not compile: {error}")))?;
    let Some(states) = program.state_param() else {
        let memory = GuardedMemory::default();
        let arguments = Layouter::new(&memory, plan.layout).arguments(backend, program, arguments)?;
        return Ok(executable
            .run(&arguments, &RunOptions { threads: Some(plan.threads), ..RunOptions::default() })?);
    };
    let mut stream = Stream::new(backend, program.states(), plan)?;
    for morsel in 0..plan.morsels {
        // Each morsel has a layout of its own, and is unmapped before the next.
        let memory = GuardedMemory::default();
        let mut layouter = Layouter::new(&memory, plan.layout.wrapping_mul(morsel + 1));
        stream.morsel(&*executable, &layouter.arguments(backend, program, arguments)?)?;
    }
    Ok(nest(&states.ty, &mut stream.finish()?.into_iter()))
}

/// The states that steps fill, and for each another that absorbs whatever is drained from it.
struct Stream<'a> {
    builders: Vec<&'a Builder>,
    states: Vec<Box<dyn State>>,
    totals: Vec<Box<dyn State>>,
    plan: Plan,
}

impl<'a> Stream<'a> {
    fn new(backend: &dyn Backend, builders: Vec<&'a Builder>, plan: Plan) -> Result<Self, RunError> {
        let empty = || builders.iter().map(|builder| backend.new_state(builder)).collect::<Result<_, _>>();
        Ok(Stream { states: empty()?, totals: empty()?, builders, plan })
    }

    fn morsel(&mut self, executable: &dyn Executable, arguments: &[Value<'_>]) -> Result<(), Stop> {
        let mut cursor = Cursor::default();
        loop {
            let limits = StepLimits {
                output_rows: self.plan.output_rows,
                state_bytes: self.plan.state_bytes,
                inner_iterations: self.plan.output_rows,
            };
            let before = cursor.clone();
            match executable.step(&mut self.states, arguments, &mut cursor, limits)? {
                Progress::Done if cursor.0.iter().all(|turn| *turn == 0) => return Ok(()),
                Progress::Done => return Err(Stop::Broken(format!("finished a morsel with {cursor:?}"))),
                _ if cursor.0 <= before.0 => {
                    return Err(Stop::Broken(format!("made no progress at {cursor:?}")));
                }
                Progress::OutputFull => self.drain_where(|builder| matches!(builder, Builder::Batcher(_)))?,
                Progress::Yielded => {}
                Progress::NeedsMemory => {
                    self.plan.state_bytes = self.plan.state_bytes.saturating_mul(2).saturating_add(64);
                    let has_partitions = self.plan.partitions > 0;
                    self.drain_where(|_| has_partitions)?;
                }
            }
        }
    }

    fn drain_where(&mut self, test: impl Fn(&Builder) -> bool) -> Result<(), Stop> {
        let count = self.plan.partitions.max(1);
        for (at, builder) in self.builders.iter().enumerate().filter(|(_, builder)| test(builder)) {
            for index in (0..count).rev() {
                while let Some(batch) =
                    self.states[at].drain(Partition { index, count }, self.plan.drain_rows)?
                {
                    check_drained(&batch, builder, self.plan.drain_rows)?;
                    let memory = GuardedMemory::default();
                    let mut layouter = Layouter::new(&memory, self.plan.layout.wrapping_mul(batch.rows));
                    let columns = batch.columns.iter().map(|column| layouter.recode(column));
                    self.totals[at]
                        .absorb(&Batch { rows: batch.rows, columns: columns.collect::<Result<_, _>>()? })?;
                }
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Value<'static>>, Stop> {
        let plan = self.plan;
        let is_drained = |builder: &Builder| {
            plan.partitions > 0 || (plan.output_rows < usize::MAX && matches!(builder, Builder::Batcher(_)))
        };
        self.drain_where(is_drained)?;
        let pairs = self.states.into_iter().zip(self.totals).zip(self.builders);
        let results =
            pairs.map(|((state, total), builder)| if is_drained(builder) { total } else { state }.freeze());
        Ok(results.collect::<Result<_, _>>()?)
    }
}

fn check_drained(batch: &Batch<'_>, builder: &Builder, max_rows: usize) -> Result<(), Stop> {
    let types = builder.state_columns().unwrap_or_default();
    let is_sound = |(column, ty): (&Column<'_>, &ColumnType)| {
        let (values, offset) = column.values();
        let alignment = ty.element().scalar().map_or(16, |scalar| scalar.bytes());
        column.fits(*ty)
            && column.len() == batch.rows
            && offset == 0
            && values.as_ptr().addr() % alignment == 0
    };
    let has_columns = batch.columns.len() == types.len() && batch.columns.iter().zip(&types).all(is_sound);
    if has_columns && (1..=max_rows).contains(&batch.rows) {
        return Ok(());
    }
    Err(Stop::Broken(format!("drained {batch:?} from {builder}, for at most {max_rows} rows")))
}

/// `leaves`, in the shape of `ty`.
fn nest(ty: &Type, leaves: &mut impl Iterator<Item = Value<'static>>) -> Value<'static> {
    match ty {
        Type::Struct(fields) => Value::Struct(fields.iter().map(|field| nest(field, leaves)).collect()),
        _ => leaves.next().expect("a value for each leaf"),
    }
}
