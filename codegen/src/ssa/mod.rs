//! The low-level form that native backends translate: typed values in basic blocks with parameters.
//!
//! Addresses are `i64`. No instruction traps or is undefined, given the conditions stated on it, which the
//! lowering guarantees. Memory needs no alignment, and any two accesses may alias.

mod display;
pub(crate) mod emit;
mod prune;

/// The type of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Lane {
    /// A truth value or, in a vector, a mask. It is never loaded, stored or passed to a call.
    Bool,
    I8,
    I16,
    I32,
    I64,
    /// Never in a vector, and never passed to a call.
    I128,
    F32,
    F64,
}

impl Lane {
    /// Its width.
    pub fn bits(self) -> u32 {
        match self {
            Lane::Bool => 1,
            Lane::I8 => 8,
            Lane::I16 => 16,
            Lane::I32 | Lane::F32 => 32,
            Lane::I64 | Lane::F64 => 64,
            Lane::I128 => 128,
        }
    }

    /// Whether it is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Lane::F32 | Lane::F64)
    }

    /// The type of `lanes` of these.
    pub const fn times(self, lanes: u8) -> Ty {
        Ty { lane: self, lanes }
    }
}

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ty {
    /// The type of each lane.
    pub lane: Lane,
    /// 1 for a scalar. A vector has 4 lanes, or as many as its [`Translator`](crate::Translator) asks for.
    pub lanes: u8,
}

impl Ty {
    /// One truth value.
    pub const BOOL: Ty = Lane::Bool.times(1);
    /// One `i64`: also an address, a length or a status.
    pub const WORD: Ty = Lane::I64.times(1);

    /// Whether it has several lanes.
    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }
}

macro_rules! id {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// The id of a position in its table.
            pub fn at(index: u32) -> Self {
                $name(index)
            }

            /// Its position in its table.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

id! {
    /// A block's parameter or an instruction's result: an index into [`Function::types`].
    Value;
    /// An index into [`Function::blocks`].
    BlockId;
    /// An index into [`Module::functions`].
    FunctionId;
}

/// An operation on one operand, lane by lane, that keeps its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Unary {
    /// On integers and booleans.
    Not,
    /// On scalar `I32` and `I64`.
    ByteSwap,
    /// On scalar `I32` and `I64`.
    CountOnes,
    FNeg,
    FAbs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
}

/// An operation on two operands of one type, lane by lane, that keeps the type. Integers wrap. `I128` takes
/// only those up to `UShr`, and booleans only `And`, `Or` and `Xor`. Floats are never fused or reordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    /// Like the two after it, it takes a count that is less than the width.
    Shl,
    SShr,
    UShr,
    /// Like the three after it, it never meets a zero divisor or `MIN / -1`.
    SDiv,
    UDiv,
    SRem,
    URem,
    /// The high half of the signed product of two `I64`.
    SMulHigh,
    /// The high half of the unsigned product of two `I64`.
    UMulHigh,
    SMin,
    SMax,
    UMin,
    UMax,
    FAdd,
    FSub,
    FMul,
    FDiv,
}

/// A comparison of two integers or floats of one type, lane by lane. Of those on floats, only `FNe` is true
/// of a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Condition {
    Eq,
    Ne,
    SLt,
    SLe,
    ULt,
    ULe,
    FEq,
    FNe,
    FLt,
    FLe,
}

/// A change of lane type, to that of the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conversion {
    /// To a wider integer.
    SignExtend,
    /// From a boolean or an integer to a wider integer.
    ZeroExtend,
    /// To a narrower integer, never to a boolean.
    Truncate,
    /// The high `I64` of an `I128`.
    HighHalf,
    /// From `I32` or `I64`.
    SignedToFloat,
    /// From `I32` or `I64`.
    UnsignedToFloat,
    /// To `I32` or `I64`. It truncates and saturates, and NaN gives 0.
    FloatToSigned,
    /// To `I32` or `I64`. It truncates and saturates, and NaN gives 0.
    FloatToUnsigned,
    /// Between `F32` and `F64`.
    FloatResize,
    /// Between a float and the integer of its width.
    Bitcast,
}

/// A function of the runtime, with the platform's C calling convention. It never unwinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Callee {
    /// Its name, for listings.
    pub name: &'static str,
    /// Its address in this process.
    pub address: usize,
}

/// An instruction. The type of its result, if it has one, is in [`Function::types`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Inst {
    /// These bits, zero-extended, in every lane.
    Const(u128),
    /// `op a`.
    Unary(Unary, Value),
    /// `a op b`.
    Binary(Binary, Value, Value),
    /// `a condition b`, as a boolean for each lane.
    Compare(Condition, Value, Value),
    /// `a ? b : c`, lane by lane, for any type. It should not branch.
    Select(Value, Value, Value),
    /// `a`, converted.
    Convert(Conversion, Value),
    /// The `I128` that has these low and high `I64` halves.
    Concat(Value, Value),
    /// A vector with this scalar in every lane.
    Splat(Value),
    /// A vector with these scalars as its lanes.
    FromLanes(Vec<Value>),
    /// One lane of a vector.
    Extract(Value, u8),
    /// The even (0) or the odd (1) lanes of two `I64` vectors, put end to end.
    Unzip(Value, Value, u8),
    /// An `I64` whose bit `n` is lane `n` of a mask, and whose other bits are zero.
    MaskToBits(Value),
    /// A mask whose lane `n` is bit `n` of an `I64`, whose other bits are ignored.
    BitsToMask(Value),
    /// Reads just the result's bytes, at an address plus an offset.
    Load(Value, i32),
    /// A vector, not a mask, whose lane `n` is read at an address plus lane `n` of an `I64` vector of byte offsets.
    Gather(Value, Value),
    /// Writes just the second value's bytes, at an address plus an offset. No result.
    Store(Value, i32, Value),
    /// Hints that an address plus an offset will be read. It may do nothing, and never faults. No result.
    Prefetch(Value, i32),
    /// The address of a function of this module.
    FunctionAddress(FunctionId),
    /// Calls the runtime. The arguments, and the result if there is one, are scalar `I64`, `F32` or `F64`.
    Call(Callee, Vec<Value>),
}

/// A jump's destination, with an argument for each of its parameters.
#[derive(Clone, Debug)]
pub struct Target {
    /// Never the entry block.
    pub block: BlockId,
    /// The arguments.
    pub arguments: Vec<Value>,
}

/// How a block ends.
#[derive(Clone, Debug)]
pub enum Exit {
    /// Goes to a block.
    Jump(Target),
    /// Goes to the first block if a scalar boolean is true, and else to the second, which is another block.
    Branch(Value, Target, Target),
    /// Returns an `I64`.
    Return(Value),
}

/// A basic block.
#[derive(Clone, Debug)]
pub struct Block {
    /// Its parameters, of any type.
    pub params: Vec<Value>,
    /// Its instructions, each with its result.
    pub insts: Vec<(Option<Value>, Inst)>,
    /// How it ends.
    pub exit: Exit,
    /// Whether it rarely runs.
    pub is_cold: bool,
}

/// A function with the platform's C calling convention. Its parameters and its result are `I64`.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// A name that is unique in its module.
    pub name: String,
    /// Its blocks, in a good order to lay out, with each after those that dominate it. The first is the entry,
    /// and has the function's parameters. All are reachable.
    pub blocks: Vec<Block>,
    /// The type of each value.
    pub types: Vec<Ty>,
}

impl Function {
    /// The type of a value.
    pub fn ty(&self, value: Value) -> Ty {
        self.types[value.index()]
    }

    /// Whether it has loops only as functions of their own, so that optimizing it would gain nothing.
    pub fn only_starts_loops(&self) -> bool {
        let goes_forward =
            |(index, block): (usize, &Block)| block.exit.targets().iter().all(|to| to.block.index() > index);
        let mut insts = self.blocks.iter().flat_map(|block| &block.insts);
        insts.any(|(_, inst)| matches!(inst, Inst::FunctionAddress(_)))
            && self.blocks.iter().enumerate().all(goes_forward)
    }

    /// For each value, the instruction that gives it; `None` for a block's parameter.
    pub fn definitions(&self) -> Vec<Option<&Inst>> {
        let mut definitions = vec![None; self.types.len()];
        for (result, inst) in self.blocks.iter().flat_map(|block| &block.insts) {
            if let Some(result) = result {
                definitions[result.index()] = Some(inst);
            }
        }
        definitions
    }
}

/// The code of one program.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// Its functions. The first is the one that the runtime calls.
    pub functions: Vec<Function>,
}

impl Inst {
    /// The values that it reads.
    pub fn operands(&self) -> Vec<Value> {
        match *self {
            Inst::Const(_) | Inst::FunctionAddress(_) => vec![],
            Inst::Unary(_, a)
            | Inst::Convert(_, a)
            | Inst::Splat(a)
            | Inst::Extract(a, _)
            | Inst::MaskToBits(a)
            | Inst::BitsToMask(a)
            | Inst::Prefetch(a, _)
            | Inst::Load(a, _) => vec![a],
            Inst::Binary(_, a, b)
            | Inst::Compare(_, a, b)
            | Inst::Concat(a, b)
            | Inst::Unzip(a, b, _)
            | Inst::Gather(a, b)
            | Inst::Store(a, _, b) => {
                vec![a, b]
            }
            Inst::Select(a, b, c) => vec![a, b, c],
            Inst::FromLanes(ref values) | Inst::Call(_, ref values) => values.clone(),
        }
    }
}

impl Exit {
    /// The places that it can go.
    pub fn targets(&self) -> Vec<&Target> {
        match self {
            Exit::Jump(target) => vec![target],
            Exit::Branch(_, then, otherwise) => vec![then, otherwise],
            Exit::Return(_) => vec![],
        }
    }
}
