//! Calls compiled code.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};

use arcweld_ir::{
    Builder, Cursor, ErrorKind, Executable, Program, Progress, RunError, RunOptions, State, StepLimits, Value,
};

use crate::MachineCode;
use crate::lower::Support;
use crate::runtime::context::{Context, status};
use crate::runtime::marshal::{self, Exporter};
use crate::runtime::memory::{Block, Meter};
use crate::shape::Field;
use crate::state::NativeState;

type Entry = unsafe extern "C" fn(context: *mut Context, arguments: *const u8, result: *mut u8) -> i64;

pub(crate) struct NativeExecutable {
    /// Tells whose workspace a state holds.
    id: u64,
    program: Program,
    code: Box<dyn MachineCode>,
    support: Support,
    /// Where each state's builder lies in the result.
    states: Vec<Field>,
}

/// The memory of one call: the workspace, then the arguments, the result and the cursor.
pub(crate) struct Frame {
    executable: u64,
    block: Block,
}

fn misuse(problem: &'static str) -> RunError {
    RunError::new(ErrorKind::InvalidArgument, problem)
}

impl NativeExecutable {
    pub fn new(program: Program, code: Box<dyn MachineCode>, support: Support) -> NativeExecutable {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let states = if program.state_param().is_some() { support.result.leaves() } else { Vec::new() };
        NativeExecutable { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), program, code, support, states }
    }

    /// The offsets in a frame of the arguments, the result, the cursor and the end.
    fn offsets(&self) -> [usize; 4] {
        let Support { workspace_bytes, arguments, result, cursor_depth, .. } = &self.support;
        let mut end = 0;
        [*workspace_bytes, arguments.size, result.size, 8 * cursor_depth].map(|bytes| {
            end += bytes.next_multiple_of(16);
            end
        })
    }

    fn new_frame(&self) -> Result<Frame, RunError> {
        Ok(Frame { executable: self.id, block: Block::zeroed(self.offsets()[3], 1, &Meter::new(None))? })
    }

    fn result_address(&self, frame: &Frame) -> *mut u8 {
        frame.block.address().wrapping_add(self.offsets()[1])
    }

    /// Runs the code, and gives [`status::DONE`] or [`status::PAUSED`]. The frame must be this executable's, the
    /// arguments must fit the program, and the result's place must hold the states' builders, if there are any.
    unsafe fn call(
        &self,
        context: &mut Context,
        frame: &Frame,
        arguments: &[Value<'_>],
    ) -> Result<i64, RunError> {
        let start = frame.block.address().wrapping_add(self.offsets()[0]);
        // SAFETY: the frame has room for the arguments, which fit their shapes and outlive the call. The
        // translator vouches for the code, and the lowering gave its entry this signature.
        let outcome = unsafe {
            for (field, argument) in self.support.arguments.fields.iter().zip(arguments) {
                marshal::write(context, &field.shape, argument, start.add(field.offset))?;
            }
            std::mem::transmute::<*const u8, Entry>(self.code.entry())(
                context,
                start,
                self.result_address(frame),
            )
        };
        match outcome {
            status::DONE | status::PAUSED => Ok(outcome),
            status::FAILED => Err(context.error.take().expect("the callback that failed left its error")),
            raised => Err(self.support.raised[(raised - status::RAISED) as usize].clone()),
        }
    }

    fn own_states<'s>(&self, states: &'s mut [Box<dyn State>]) -> Result<Vec<&'s mut NativeState>, RunError> {
        let own = states.iter_mut().map(|state| (&mut **state as &mut dyn Any).downcast_mut::<NativeState>());
        let own = own.collect::<Option<Vec<_>>>().unwrap_or_default();
        let fits = |(state, field): (&&mut NativeState, &Field)| *state.builder() == *field.shape.builder();
        let all_fit =
            !own.is_empty() && own.len() == self.states.len() && own.iter().zip(&self.states).all(fits);
        if all_fit {
            Ok(own)
        } else {
            Err(misuse("a step takes a native backend's state for each of a streaming program's builders"))
        }
    }
}

impl Executable for NativeExecutable {
    fn run(&self, arguments: &[Value<'_>], options: &RunOptions) -> Result<Value<'static>, RunError> {
        if !self.states.is_empty() {
            return Err(misuse("a streaming program runs in steps"));
        }
        self.program.check_arguments(arguments)?;
        options.cancellation.check()?;
        let frame = self.new_frame()?;
        let mut context = Context::new(&frame.block, Meter::new(options.memory_limit_bytes));
        (context.cancelled, context.threads) = (options.cancellation.flag(), options.threads);
        // SAFETY: the frame is new, the arguments are checked, and the code wrote the result.
        unsafe {
            self.call(&mut context, &frame, arguments)?;
            Exporter::adopting(&mut context).read(&self.support.result, self.result_address(&frame))
        }
    }

    fn step(
        &self,
        states: &mut [Box<dyn State>],
        arguments: &[Value<'_>],
        cursor: &mut Cursor,
        limits: StepLimits,
    ) -> Result<Progress, RunError> {
        let mut states = self.own_states(states)?;
        self.program.check_arguments(arguments)?;
        states.iter_mut().try_for_each(|state| state.pace())?;
        // The first state keeps the frame, so that it is allocated once, and filters keep their order.
        let frame = states[0]
            .frame
            .take()
            .filter(|frame| frame.executable == self.id)
            .map_or_else(|| self.new_frame(), Ok)?;
        let mut context = Context::new(&frame.block, Meter::new(None));
        let held_rows = states.iter().map(|state| state.held_rows()).max().unwrap_or(0);
        context.output_rows = limits.output_rows.saturating_sub(held_rows);
        context.iterations_left = limits.inner_iterations.try_into().unwrap_or(i64::MAX);
        if limits.state_bytes != usize::MAX {
            context.state_limit_bytes = limits.state_bytes;
            context.state_meters = states.iter().map(|state| state.meter.clone()).collect();
            context.check_state_memory();
        }

        let (builders, depth) = (self.result_address(&frame), self.support.cursor_depth);
        context.cursor = frame.block.address().wrapping_add(self.offsets()[2]).cast();
        // SAFETY: the frame is this executable's, with room for the cursor and for each builder, whose type is
        // its state's. The arguments are checked.
        let outcome = unsafe {
            (0..depth)
                .for_each(|level| *context.cursor.add(level) = cursor.0.get(level).copied().unwrap_or(0));
            states
                .iter_mut()
                .zip(&self.states)
                .for_each(|(state, field)| state.lend(builders.add(field.offset)));
            let outcome = self.call(&mut context, &frame, arguments);
            cursor.0.clear();
            if outcome.is_ok() {
                for (state, field) in states.iter_mut().zip(&self.states) {
                    state.take_back(builders.add(field.offset))?;
                }
            }
            if matches!(outcome, Ok(status::PAUSED)) {
                cursor.0.extend_from_slice(std::slice::from_raw_parts(context.cursor, depth));
            }
            outcome
        };
        states[0].frame = Some(frame);
        let is_full = |state: &&mut NativeState| {
            matches!(state.builder(), Builder::Batcher(_)) && state.rows() >= context.output_rows
        };
        Ok(match outcome? {
            status::DONE => Progress::Done,
            _ if states.iter().any(is_full) => Progress::OutputFull,
            _ if context.needs_memory == 0 && context.iterations_left < 0 => Progress::Yielded,
            _ => Progress::NeedsMemory,
        })
    }

    fn code_bytes(&self) -> usize {
        self.code.bytes()
    }
}
