//! Writes SSA by hand, and calls it.

use arcweld_codegen::ssa::{
    Binary, Block, BlockId, Condition, Conversion, Exit, Function, Inst, Lane, Target, Ty, Value,
};

/// A function that takes four words. Instructions go to the current block.
pub struct Builder {
    pub function: Function,
    pub params: [Value; 4],
    current: BlockId,
}

impl Builder {
    pub fn new(name: &str) -> Builder {
        let function = Function { name: name.into(), ..Function::default() };
        let mut builder = Builder { function, params: [Value::at(0); 4], current: BlockId::at(0) };
        builder.params = builder.block([Ty::WORD; 4]).1;
        builder
    }

    fn new_value(&mut self, ty: Ty) -> Value {
        self.function.types.push(ty);
        Value::at(self.function.types.len() as u32 - 1)
    }

    pub fn block<const N: usize>(&mut self, types: [Ty; N]) -> (BlockId, [Value; N]) {
        let params = types.map(|ty| self.new_value(ty));
        let exit = Exit::Return(Value::at(0));
        self.function.blocks.push(Block { params: params.into(), insts: vec![], exit, is_cold: false });
        (BlockId::at(self.function.blocks.len() as u32 - 1), params)
    }

    /// Ends the current block, and goes on in another.
    pub fn exit(&mut self, exit: Exit, next: BlockId) {
        self.function.blocks[self.current.index()].exit = exit;
        self.current = next;
    }

    pub fn finish(mut self, result: Value) -> Function {
        self.exit(Exit::Return(result), self.current);
        self.function
    }

    pub fn value(&mut self, ty: Ty, inst: Inst) -> Value {
        let value = self.new_value(ty);
        self.function.blocks[self.current.index()].insts.push((Some(value), inst));
        value
    }

    pub fn effect(&mut self, inst: Inst) {
        self.function.blocks[self.current.index()].insts.push((None, inst));
    }

    pub fn word(&mut self, bits: u64) -> Value {
        self.value(Ty::WORD, Inst::Const(bits.into()))
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.value(self.function.ty(a), Inst::Binary(op, a, b))
    }

    pub fn compare(&mut self, condition: Condition, a: Value, b: Value) -> Value {
        self.value(Lane::Bool.times(self.function.ty(a).lanes), Inst::Compare(condition, a, b))
    }

    pub fn convert(&mut self, conversion: Conversion, a: Value, to: Lane) -> Value {
        self.value(to.times(self.function.ty(a).lanes), Inst::Convert(conversion, a))
    }
}

pub fn to(block: BlockId, arguments: &[Value]) -> Target {
    Target { block, arguments: arguments.into() }
}

/// # Safety
///
/// `code` is a live function from a [`Builder`], and the arguments are what it expects.
pub unsafe fn call(code: *const u8, [a, b, c, d]: [usize; 4]) -> usize {
    // SAFETY: such a function takes four words and gives one.
    let function: extern "C" fn(usize, usize, usize, usize) -> usize = unsafe { std::mem::transmute(code) };
    function(a, b, c, d)
}
