//! Lowers a program to SSA.
//!
//! One set of rules lowers an expression for one row or for a vector of rows: in the second case each scalar is
//! a vector of lanes, and `if` runs both branches under a mask. [`stage`] decides which loops, and which parts
//! of them, take that form.

mod arithmetic;
mod builders;
mod cast;
mod collections;
mod columns;
mod control;
mod division;
mod expr;
mod host;
mod loops;
mod memory;
mod order;
mod parallel;
mod pause;
mod sort;
mod stage;
mod strings;
mod tables;
mod val;
mod wide;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::mem::offset_of;
use std::ops::Deref;
use std::sync::Arc;

use arcweld_ir::{Program, RunError, Type};

use self::expr::Scope;
use self::pause::Nest;
use self::tables::Guess;
use crate::Translator;
use crate::options::Kernels;
use crate::runtime::context::{Context, status};
use crate::shape::Shape;
use crate::ssa::emit::Emitter;
use crate::ssa::{BlockId, Exit, Function, Module, Ty, Value};

/// The [`Callee`](crate::ssa::Callee) for a callback of the runtime.
macro_rules! callee {
    ($module:ident::$function:ident) => {
        crate::ssa::Callee {
            name: stringify!($function),
            address: crate::runtime::$module::$function as *const () as usize,
        }
    };
}
use callee;

/// What a program's code needs beside it. Its entry takes a context, its arguments, and the place of its
/// result or of its states' builders.
pub(crate) struct Support {
    pub arguments: Arc<Shape>,
    pub result: Arc<Shape>,
    pub workspace_bytes: usize,
    /// The depth of the nest of loops that can pause.
    pub cursor_depth: usize,
    /// The errors behind the statuses from [`status::RAISED`] on.
    pub raised: Vec<RunError>,
    /// What the code has the addresses of.
    _constants: Vec<Arc<dyn Any + Send + Sync>>,
}

/// Lowers a program for the machine that a translator describes.
pub(crate) fn lower(program: &Program, translator: &dyn Translator) -> (Module, Support) {
    let (is_streaming, cpu) = (program.state_param().is_some(), translator.cpu_level());
    let unit = Unit {
        machine_lanes: translator.lanes(),
        can_prefetch: translator.can_prefetch(),
        kernels: cpu.kernels(),
        has_vector_math: cpu.has_vector_math(),
        is_streaming,
        ..Unit::default()
    };
    let arguments = unit.shape(&Type::record(program.value_params().iter().map(|param| param.ty.clone())));
    let result = unit.shape(program.result_type());

    let (lowering, [_, argument_address, result_address]) = Lowering::new(&unit, "program".to_owned());
    for (param, field) in program.value_params().iter().zip(&arguments.fields) {
        lowering.bind(&param.symbol, lowering.read(&field.shape, argument_address, field.offset));
    }
    if let Some(param) = program.state_param() {
        lowering.bind(&param.symbol, lowering.read(&result, result_address, 0));
        lowering.allow_pausing(program.body(), result_address);
    }
    lowering.write(&result, result_address, 0, &lowering.expr(program.body()));
    let entry = lowering.finish();

    let module = Module { functions: [entry].into_iter().chain(unit.functions.take()).collect() };
    let support = Support {
        arguments,
        result,
        workspace_bytes: unit.workspace_bytes.get(),
        cursor_depth: unit.cursor_depth.get(),
        raised: unit.raised.take(),
        _constants: unit.constants.take(),
    };
    (module, support)
}

/// What the functions of one program share.
#[derive(Default)]
struct Unit {
    machine_lanes: u8,
    can_prefetch: bool,
    /// The runtime's, whatever the lanes of the code that calls them.
    kernels: Kernels,
    has_vector_math: bool,
    is_streaming: bool,
    /// Those after the entry.
    functions: RefCell<Vec<Function>>,
    shapes: RefCell<HashMap<Type, Arc<Shape>>>,
    constants: RefCell<Vec<Arc<dyn Any + Send + Sync>>>,
    raised: RefCell<Vec<RunError>>,
    workspace_bytes: Cell<usize>,
    cursor_depth: Cell<usize>,
}

impl Unit {
    fn shape(&self, ty: &Type) -> Arc<Shape> {
        self.shapes.borrow_mut().entry(ty.clone()).or_insert_with(|| Shape::new(ty)).clone()
    }

    /// Sets aside part of the workspace, and gives its offset.
    fn reserve(&self, bytes: usize) -> usize {
        self.workspace_bytes.replace(self.workspace_bytes.get() + bytes.next_multiple_of(16))
    }
}

/// The lowering of one function.
struct Lowering<'a> {
    unit: &'a Unit,
    emitter: Emitter,
    context: Value,
    workspace: Value,
    scope: RefCell<Scope>,
    /// The rows that one evaluation covers.
    lanes: Cell<u8>,
    /// The lanes that may raise an error, if not all.
    guard: Cell<Option<Value>>,
    /// How many loops of the IR are around the current expression.
    loop_depth: Cell<usize>,
    nest: RefCell<Nest>,
    /// The heads of the strings that are known to be short.
    short_strings: RefCell<HashSet<Value>>,
    /// What is known of the entry for the current row's merge.
    guess: Cell<Option<Guess>>,
    /// Whether the builders that the current kernel appends to have room for all its rows.
    has_room: Cell<bool>,
    /// The block that returns each status of failure.
    failures: RefCell<Vec<(i64, BlockId)>>,
}

impl Deref for Lowering<'_> {
    type Target = Emitter;

    fn deref(&self) -> &Emitter {
        &self.emitter
    }
}

impl<'a> Lowering<'a> {
    /// Starts a function whose first parameter is the context.
    fn new<const PARAMS: usize>(unit: &'a Unit, name: String) -> (Self, [Value; PARAMS]) {
        let (emitter, params) = Emitter::new(name);
        let lowering = Lowering {
            unit,
            context: params[0],
            workspace: emitter.load_word(params[0], offset_of!(Context, workspace)),
            emitter,
            scope: RefCell::default(),
            lanes: Cell::new(1),
            guard: Cell::new(None),
            loop_depth: Cell::new(0),
            nest: RefCell::default(),
            guess: Cell::new(None),
            has_room: Cell::new(false),
            short_strings: RefCell::default(),
            failures: RefCell::default(),
        };
        (lowering, params)
    }

    fn finish(self) -> Function {
        self.end(Exit::Return(self.word(status::DONE)));
        for (status, block) in self.failures.take() {
            self.enter(block);
            self.end(Exit::Return(self.word(status)));
        }
        self.emitter.finish()
    }

    /// The address of an object that lives as long as the code.
    fn pin<T: Any + Send + Sync>(&self, object: Arc<T>) -> Value {
        let address = self.word(Arc::as_ptr(&object) as usize);
        self.unit.constants.borrow_mut().push(object);
        address
    }

    fn pin_shape(&self, ty: &Type) -> Value {
        self.pin(self.unit.shape(ty))
    }

    /// The address of some bytes of the workspace that nothing else uses.
    fn scratch(&self, bytes: usize) -> Value {
        self.add(self.workspace, self.unit.reserve(bytes))
    }

    /// A boolean for each of the current lanes.
    fn truth(&self, value: bool) -> Value {
        self.constant(Ty::BOOL.lane.times(self.lanes.get()), value.into())
    }
}
