//! Builds a function, and folds what is constant as it goes.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use foldhash::fast::FixedState;

use super::{
    Binary, Block, BlockId, Callee, Condition, Conversion, Exit, Function, Inst, Lane, Target, Ty, Unary,
    Value, prune,
};

/// A value, or a constant that takes the type of the value beside it.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Value(Value),
    Constant(i128),
}

impl From<Value> for Operand {
    fn from(value: Value) -> Operand {
        Operand::Value(value)
    }
}

macro_rules! constant_operands {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Operand {
            fn from(constant: $integer) -> Operand {
                Operand::Constant(constant as i128)
            }
        }
    )*};
}
constant_operands!(i32, u32, i64, usize, i128);

#[derive(Default)]
struct Draft {
    function: Function,
    /// Blocks in the order in which they were entered, which puts each after those that dominate it.
    layout: Vec<BlockId>,
    constants: HashMap<(Ty, u128), Value, FixedState>,
    /// The bits of each value that is a constant.
    known: Vec<Option<u128>>,
    invariants: Option<Invariants>,
}

/// The values that do not change in the loop that is being written.
struct Invariants {
    /// The block ahead of the loop.
    block: BlockId,
    /// Values from this one on were made in the loop.
    first_inner: usize,
    hoisted: HashSet<Value, FixedState>,
}

/// Appends instructions to the current block. Methods take `&self`, so that calls can nest.
pub(crate) struct Emitter(RefCell<Draft>);

const ENTRY: BlockId = BlockId(0);

macro_rules! shorthands {
    ($emit:ident, $op:ident: $($method:ident => $variant:ident),*) => {$(
        pub fn $method(&self, a: impl Into<Operand>, b: impl Into<Operand>) -> Value {
            self.$emit($op::$variant, a, b)
        }
    )*};
}

/// Blocks and values.
impl Emitter {
    /// Starts a function, and gives its parameters.
    pub fn new<const PARAMS: usize>(name: String) -> (Emitter, [Value; PARAMS]) {
        let emitter = Emitter(RefCell::new(Draft {
            function: Function { name, ..Function::default() },
            ..Draft::default()
        }));
        emitter.enter(emitter.new_block());
        let params = std::array::from_fn(|_| emitter.add_param(ENTRY, Ty::WORD));
        (emitter, params)
    }

    pub fn finish(self) -> Function {
        let Draft { function, layout, .. } = self.0.into_inner();
        prune::prune(function, &layout)
    }

    /// A block that is cold if the current one is.
    pub fn new_block(&self) -> BlockId {
        let draft = &mut *self.0.borrow_mut();
        let blocks = &mut draft.function.blocks;
        let is_cold = draft.layout.last().is_some_and(|current| blocks[current.index()].is_cold);
        blocks.push(Block { params: vec![], insts: vec![], exit: Exit::Return(Value(0)), is_cold });
        BlockId(blocks.len() as u32 - 1)
    }

    pub fn new_cold_block(&self) -> BlockId {
        let block = self.new_block();
        self.0.borrow_mut().function.blocks[block.index()].is_cold = true;
        block
    }

    pub fn add_param(&self, block: BlockId, ty: Ty) -> Value {
        let value = self.new_value(ty);
        self.0.borrow_mut().function.blocks[block.index()].params.push(value);
        value
    }

    pub fn enter(&self, block: BlockId) {
        self.0.borrow_mut().layout.push(block);
    }

    pub fn current_block(&self) -> BlockId {
        *self.0.borrow().layout.last().expect("the entry block was entered")
    }

    pub fn end_block(&self, block: BlockId, exit: Exit) {
        self.0.borrow_mut().function.blocks[block.index()].exit = exit;
    }

    pub fn end(&self, exit: Exit) {
        self.end_block(self.current_block(), exit);
    }

    pub fn branch(&self, condition: Value, then: BlockId, otherwise: BlockId) {
        let [then, otherwise] = [then, otherwise].map(|block| Target { block, arguments: vec![] });
        self.end(Exit::Branch(condition, then, otherwise));
    }

    fn new_value(&self, ty: Ty) -> Value {
        let draft = &mut *self.0.borrow_mut();
        draft.function.types.push(ty);
        draft.known.push(None);
        Value(draft.known.len() as u32 - 1)
    }

    fn push(&self, block: BlockId, result: Option<Value>, inst: Inst) {
        self.0.borrow_mut().function.blocks[block.index()].insts.push((result, inst));
    }

    pub fn emit(&self, ty: Ty, inst: Inst) -> Value {
        let value = self.new_value(ty);
        let block = self.hoist(value, &inst).unwrap_or_else(|| self.current_block());
        self.push(block, Some(value), inst);
        value
    }

    /// Runs `write_loop`, and keeps in the current block the vectors that it computes from earlier values alone.
    /// LLVM would build those anew in each iteration.
    pub fn hoisting<R>(&self, write_loop: impl FnOnce() -> R) -> R {
        let (block, first_inner) = (self.current_block(), self.0.borrow().known.len());
        let invariants = Invariants { block, first_inner, hoisted: HashSet::default() };
        let outer = self.0.borrow_mut().invariants.replace(invariants);
        let result = write_loop();
        self.0.borrow_mut().invariants = outer;
        result
    }

    /// The block ahead of the loop, if `value` can be computed there.
    fn hoist(&self, value: Value, inst: &Inst) -> Option<BlockId> {
        use Binary::{SDiv, SRem, UDiv, URem};
        let Draft { function, known, invariants, .. } = &mut *self.0.borrow_mut();
        let Invariants { block, first_inner, hoisted } = invariants.as_mut()?;
        let is_invariant = |value: &Value| {
            value.index() < *first_inner || known[value.index()].is_some() || hoisted.contains(value)
        };
        let can_move = match inst {
            Inst::Binary(SDiv | SRem | UDiv | URem, ..) => false,
            Inst::Binary(_, a, b) => is_invariant(a) && is_invariant(b),
            Inst::Splat(a) | Inst::Unary(_, a) | Inst::Convert(_, a) => is_invariant(a),
            _ => false,
        };
        (can_move && function.ty(value).is_vector()).then(|| {
            hoisted.insert(value);
            *block
        })
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.0.borrow().function.ty(value)
    }

    /// The low bits of `bits`, in every lane. Constants live in the entry block, so they are valid anywhere.
    pub fn constant(&self, ty: Ty, bits: i128) -> Value {
        let bits = bits as u128 & u128::MAX >> (128 - ty.lane.bits());
        if let Some(&value) = self.0.borrow().constants.get(&(ty, bits)) {
            return value;
        }
        let value = self.new_value(ty);
        self.push(ENTRY, Some(value), Inst::Const(bits));
        let draft = &mut *self.0.borrow_mut();
        draft.constants.insert((ty, bits), value);
        draft.known[value.index()] = Some(bits);
        value
    }

    /// The bits of a constant, sign-extended: so true is -1.
    pub fn known(&self, value: Value) -> Option<i128> {
        let unused = 128 - self.ty(value).lane.bits();
        self.0.borrow().known[value.index()].map(|bits| (bits << unused) as i128 >> unused)
    }

    pub fn word(&self, operand: impl Into<Operand>) -> Value {
        self.typed(Ty::WORD, operand.into())
    }

    /// A constant of the same type as `like`.
    pub fn like(&self, like: Value, bits: i128) -> Value {
        self.constant(self.ty(like), bits)
    }

    /// A float constant of the same type as `like`.
    pub fn float_like(&self, like: Value, float: f64) -> Value {
        let is_single = self.ty(like).lane == Lane::F32;
        self.like(like, if is_single { (float as f32).to_bits().into() } else { float.to_bits().into() })
    }

    fn typed(&self, ty: Ty, operand: Operand) -> Value {
        match operand {
            Operand::Value(value) => value,
            Operand::Constant(bits) => self.constant(ty, bits),
        }
    }

    fn same_typed(&self, a: Operand, b: Operand) -> (Value, Value) {
        let ty = match (a, b) {
            (Operand::Value(value), _) | (_, Operand::Value(value)) => self.ty(value),
            _ => Ty::WORD,
        };
        let (a, b) = (self.typed(ty, a), self.typed(ty, b));
        debug_assert_eq!(self.ty(a), self.ty(b));
        (a, b)
    }
}

/// Instructions.
impl Emitter {
    shorthands!(binary, Binary: add => Add, sub => Sub, mul => Mul, and => And, or => Or, xor => Xor);
    shorthands!(binary, Binary: shl => Shl, sshr => SShr, ushr => UShr, umin => UMin);
    shorthands!(compare, Condition: eq => Eq, ne => Ne, slt => SLt, sle => SLe, ult => ULt, ule => ULe);

    pub fn unary(&self, op: Unary, a: Value) -> Value {
        self.emit(self.ty(a), Inst::Unary(op, a))
    }

    pub fn not(&self, a: Value) -> Value {
        self.known(a).map_or_else(|| self.unary(Unary::Not, a), |bits| self.like(a, !bits))
    }

    pub fn binary(&self, op: Binary, a: impl Into<Operand>, b: impl Into<Operand>) -> Value {
        use Binary::*;
        let (a, b) = self.same_typed(a.into(), b.into());
        match (op, self.known(a), self.known(b)) {
            (Add | Or | Xor, Some(0), _) | (Mul, Some(1), _) | (And, Some(-1), _) => b,
            (Add | Sub | Or | Xor | Shl | SShr | UShr, _, Some(0))
            | (Mul | SDiv | UDiv, _, Some(1))
            | (And, _, Some(-1)) => a,
            (Mul | And, Some(0), _) | (Or, Some(-1), _) => a,
            (Mul | And, _, Some(0)) | (Or, _, Some(-1)) => b,
            (Add, Some(x), Some(y)) => self.like(a, x.wrapping_add(y)),
            (Sub, Some(x), Some(y)) => self.like(a, x.wrapping_sub(y)),
            (Mul, Some(x), Some(y)) => self.like(a, x.wrapping_mul(y)),
            (And, Some(x), Some(y)) => self.like(a, x & y),
            (Xor, Some(x), Some(y)) => self.like(a, x ^ y),
            (SShr, Some(x), Some(y)) => self.like(a, x >> y),
            (Mul, _, Some(y)) if y > 0 && y.count_ones() == 1 => self.shl(a, y.ilog2()),
            _ => {
                let inst = Inst::Binary(op, a, b);
                self.recent_result(&inst).unwrap_or_else(|| self.emit(self.ty(a), inst))
            }
        }
    }

    /// The result of the same instruction, if it is among the last of this block: each column scales the same index.
    fn recent_result(&self, inst: &Inst) -> Option<Value> {
        const RECENT_INSTS: usize = 16;
        let (block, draft) = (self.current_block(), self.0.borrow());
        let mut recent = draft.function.blocks[block.index()].insts.iter().rev().take(RECENT_INSTS);
        recent.find(|(_, other)| other == inst)?.0
    }

    pub fn compare(&self, condition: Condition, a: impl Into<Operand>, b: impl Into<Operand>) -> Value {
        let (a, b) = self.same_typed(a.into(), b.into());
        let ty = Lane::Bool.times(self.ty(a).lanes);
        let folded = self.known(a).zip(self.known(b)).and_then(|(x, y)| match condition {
            Condition::Eq => Some(x == y),
            Condition::Ne => Some(x != y),
            Condition::SLt => Some(x < y),
            Condition::SLe => Some(x <= y),
            Condition::ULt => Some((x as u128) < y as u128),
            Condition::ULe => Some(x as u128 <= y as u128),
            _ => None,
        });
        folded.map_or_else(
            || self.emit(ty, Inst::Compare(condition, a, b)),
            |truth| self.constant(ty, truth.into()),
        )
    }

    /// A scalar condition picks all the lanes of a vector.
    pub fn select(&self, condition: Value, a: impl Into<Operand>, b: impl Into<Operand>) -> Value {
        let (a, b) = self.same_typed(a.into(), b.into());
        let ty = self.ty(a);
        let condition = self.splat(condition, ty.lanes);
        match (self.known(condition), self.known(a), self.known(b)) {
            (Some(0), ..) => b,
            (Some(_), ..) => a,
            _ if a == b => a,
            (_, Some(-1), _) if ty.lane == Lane::Bool => self.or(condition, b),
            (_, _, Some(0)) if ty.lane == Lane::Bool => self.and(condition, a),
            _ => self.emit(ty, Inst::Select(condition, a, b)),
        }
    }

    pub fn convert(&self, conversion: Conversion, to: Lane, a: Value) -> Value {
        let from = self.ty(a);
        let ty = to.times(from.lanes);
        match (conversion, self.known(a)) {
            _ if from.lane == to => a,
            (Conversion::SignExtend | Conversion::Truncate | Conversion::Bitcast, Some(bits))
                if to != Lane::I128 =>
            {
                self.constant(ty, bits)
            }
            (Conversion::ZeroExtend, Some(bits)) if to != Lane::I128 => {
                self.constant(ty, bits & ((1 << from.lane.bits()) - 1))
            }
            _ => self.emit(ty, Inst::Convert(conversion, a)),
        }
    }

    /// A boolean or an integer, zero-extended or truncated.
    pub fn resize(&self, to: Lane, a: Value) -> Value {
        let widens = to.bits() > self.ty(a).lane.bits();
        self.convert(if widens { Conversion::ZeroExtend } else { Conversion::Truncate }, to, a)
    }

    /// An integer, sign-extended or truncated.
    pub fn resize_signed(&self, to: Lane, a: Value) -> Value {
        let widens = to.bits() > self.ty(a).lane.bits();
        self.convert(if widens { Conversion::SignExtend } else { Conversion::Truncate }, to, a)
    }

    /// A float as the integer of the same bits, or the reverse.
    pub fn bitcast(&self, a: Value) -> Value {
        let to = match self.ty(a).lane {
            Lane::F32 => Lane::I32,
            Lane::F64 => Lane::I64,
            Lane::I32 => Lane::F32,
            _ => Lane::F64,
        };
        self.convert(Conversion::Bitcast, to, a)
    }

    /// A scalar in each of `lanes`. A vector stays as it is.
    pub fn splat(&self, a: Value, lanes: u8) -> Value {
        let ty = self.ty(a);
        match self.known(a) {
            _ if ty.is_vector() || lanes == 1 => a,
            Some(bits) => self.constant(ty.lane.times(lanes), bits),
            None => self.emit(ty.lane.times(lanes), Inst::Splat(a)),
        }
    }

    /// A vector of these scalars, or the only one.
    pub fn gather_lanes(&self, lanes: Vec<Value>) -> Value {
        match lanes[..] {
            [only] => only,
            _ => self.emit(self.ty(lanes[0]).lane.times(lanes.len() as u8), Inst::FromLanes(lanes)),
        }
    }

    pub fn extract(&self, a: Value, lane: u8) -> Value {
        let ty = self.ty(a);
        if ty.is_vector() { self.emit(ty.lane.times(1), Inst::Extract(a, lane)) } else { a }
    }

    /// A word with a bit for each lane of a mask.
    pub fn mask_bits(&self, mask: Value) -> Value {
        if self.ty(mask).is_vector() {
            self.emit(Ty::WORD, Inst::MaskToBits(mask))
        } else {
            self.resize(Lane::I64, mask)
        }
    }

    /// Whether any lane of a mask is set.
    pub fn any(&self, mask: Value) -> Value {
        match self.known(mask) {
            Some(bits) => self.constant(Ty::BOOL, bits),
            None if self.ty(mask).is_vector() => self.ne(self.mask_bits(mask), 0),
            None => mask,
        }
    }

    /// The address of record `index`.
    pub fn element(&self, start: Value, index: impl Into<Operand>, stride: usize) -> Value {
        self.add(start, self.mul(index, stride))
    }

    /// An address and an offset that fits an instruction.
    fn displaced(&self, address: Value, offset: usize) -> (Value, i32) {
        i32::try_from(offset).map_or_else(|_| (self.add(address, offset), 0), |offset| (address, offset))
    }

    /// A boolean is a byte in memory.
    pub fn load(&self, ty: Ty, address: Value, offset: usize) -> Value {
        if ty.lane == Lane::Bool {
            return self.ne(self.load(Lane::I8.times(ty.lanes), address, offset), 0);
        }
        let (address, offset) = self.displaced(address, offset);
        self.emit(ty, Inst::Load(address, offset))
    }

    pub fn load_word(&self, address: Value, offset: usize) -> Value {
        self.load(Ty::WORD, address, offset)
    }

    /// Loads an unsigned integer, as a word.
    pub fn load_unsigned(&self, lane: Lane, address: Value, offset: usize) -> Value {
        self.resize(Lane::I64, self.load(lane.times(1), address, offset))
    }

    pub fn store(&self, address: Value, offset: usize, value: Value) {
        let value = if self.ty(value).lane == Lane::Bool { self.resize(Lane::I8, value) } else { value };
        let (address, offset) = self.displaced(address, offset);
        self.push(self.current_block(), None, Inst::Store(address, offset, value));
    }

    pub fn prefetch(&self, address: Value, offset: usize) {
        let (address, offset) = self.displaced(address, offset);
        self.push(self.current_block(), None, Inst::Prefetch(address, offset));
    }

    pub fn call(&self, result: Ty, callee: Callee, arguments: &[Value]) -> Value {
        self.emit(result, Inst::Call(callee, arguments.to_vec()))
    }

    pub fn call_void(&self, callee: Callee, arguments: &[Value]) {
        self.push(self.current_block(), None, Inst::Call(callee, arguments.to_vec()));
    }
}
