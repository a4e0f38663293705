//! What one thread's run or step owns.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arcweld_ir::RunError;

use super::Result;
use super::memory::{Block, Meter};

/// What a compiled function returns.
pub(crate) mod status {
    pub const DONE: i64 = 0;
    pub const PAUSED: i64 = 1;
    /// A callback left an error in the context.
    pub const FAILED: i64 = 2;
    /// The first of the errors that the program itself raises, which follow in the order of its table.
    pub const RAISED: i64 = 3;
}

/// The first argument of every compiled function.
#[repr(C)]
pub(crate) struct Context {
    /// Scratch memory, zeroed once, at offsets that the lowering assigns. No IR function recurses.
    pub workspace: *mut u8,
    pub cancelled: *const AtomicBool,
    /// For each loop of the nest that can pause, the iteration to start from.
    pub cursor: *mut u64,
    /// A step pauses when a batcher has this many rows.
    pub output_rows: usize,
    /// Not zero once the states have outgrown `state_limit_bytes`.
    pub needs_memory: usize,
    /// A step pauses when this is negative. Each iteration of an inner loop takes one.
    pub iterations_left: i64,
    pub state_limit_bytes: usize,
    pub state_meters: Vec<Arc<Meter>>,
    pub workspace_bytes: usize,
    pub threads: Option<usize>,
    pub meter: Arc<Meter>,
    /// All that the program has allocated, oldest first.
    pub objects: Vec<Box<dyn Any + Send>>,
    pub error: Option<RunError>,
}

// SAFETY: its pointers go to memory that its creator keeps for it alone, and to an atomic.
unsafe impl Send for Context {}

impl Context {
    pub fn new(workspace: &Block, meter: Arc<Meter>) -> Context {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Context {
            workspace: workspace.address(),
            cancelled: &NEVER,
            cursor: std::ptr::null_mut(),
            output_rows: usize::MAX,
            needs_memory: 0,
            iterations_left: i64::MAX,
            state_limit_bytes: usize::MAX,
            state_meters: Vec::new(),
            workspace_bytes: workspace.size(),
            threads: Some(1),
            meter,
            objects: Vec::new(),
            error: None,
        }
    }

    /// Keeps an object until the run ends or [`release`] passes it, and gives its address.
    pub fn keep<T: Any + Send>(&mut self, object: T) -> *mut T {
        self.objects.push(Box::new(object));
        self.objects.last_mut().and_then(|object| object.downcast_mut::<T>()).expect("it was just pushed")
    }

    /// Allocates `count` records of `stride` bytes. The address is never null.
    pub fn allocate(&mut self, count: usize, stride: usize) -> Result<*mut u8> {
        let block = Block::new(count, stride, &self.meter)?;
        let address = block.address();
        self.keep(block);
        Ok(address)
    }

    /// Looks at the states' memory, after something may have grown.
    pub fn check_state_memory(&mut self) {
        let used: usize = self.state_meters.iter().map(|meter| meter.used_bytes()).sum();
        self.needs_memory = usize::from(used > self.state_limit_bytes);
    }

    /// A callback's return value: its word, which is not zero, or zero for an error.
    pub fn report(&mut self, outcome: Result<usize>) -> usize {
        self.check_state_memory();
        outcome.map_err(|error| self.error = Some(error)).unwrap_or(0)
    }

    /// As [`report`](Self::report), for a callback that has nothing else to return.
    pub fn succeed(&mut self, outcome: Result<()>) -> usize {
        self.report(outcome.map(|()| 1))
    }
}

/// A point to [`release`] back to.
pub(crate) extern "C" fn mark(context: &Context) -> usize {
    context.objects.len()
}

/// Frees what was allocated since a [`mark`], when nothing can point to it any more.
pub(crate) unsafe extern "C" fn release(context: &mut Context, mark: usize) {
    context.objects.truncate(mark);
}
