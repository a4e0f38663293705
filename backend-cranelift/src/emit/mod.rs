//! Turns an SSA function into Cranelift IR.

mod convert;
mod divide;
mod exit;
mod held;
mod mask;
mod memory;
mod scalar;
mod vector;

use arcweld_codegen::ssa::{Callee, Function, FunctionId, Inst, Lane, Ty, Value};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    self, AbiParam, ExtFuncData, ExternalName, InsertBuilder, InstBuilder, Signature, UserExternalName,
};
use cranelift_codegen::isa::TargetIsa;

use held::{Held, register_type, scalar_type};

/// The lanes of every vector: Cranelift's registers have 128 bits.
pub const LANES: u8 = 4;

/// Fills the empty function `output`. Blocks keep their numbers.
pub fn function(function: &Function, isa: &dyn TargetIsa, output: &mut ir::Function) {
    let mut emitter = Emitter {
        function,
        isa,
        definitions: function.definitions(),
        held: vec![Held::One(ir::Value::new(0)); function.types.len()],
        cursor: FuncCursor::new(output),
    };
    emitter.declare();
    for (index, block) in function.blocks.iter().enumerate() {
        emitter.cursor.goto_bottom(ir::Block::new(index));
        for (result, inst) in &block.insts {
            match result {
                Some(result) => emitter.held[result.index()] = emitter.value(inst, function.ty(*result)),
                None => emitter.effect(inst),
            }
        }
        emitter.exit(index);
    }
}

struct Emitter<'a> {
    function: &'a Function,
    isa: &'a dyn TargetIsa,
    definitions: Vec<Option<&'a Inst>>,
    /// Each value so far. Blocks come after those that dominate them, so none is read before it is set.
    held: Vec<Held>,
    cursor: FuncCursor<'a>,
}

impl<'a> Emitter<'a> {
    fn ins(&mut self) -> InsertBuilder<'_, &mut FuncCursor<'a>> {
        self.cursor.ins()
    }

    fn get(&self, value: Value) -> Held {
        self.held[value.index()]
    }

    /// The register of a scalar other than an `I128`.
    fn scalar(&self, value: Value) -> ir::Value {
        self.get(value).low()
    }

    /// The bits in every lane of a value, if it is a constant.
    fn constant_bits(&self, value: Value) -> Option<u128> {
        match *self.definitions[value.index()]? {
            Inst::Const(bits) => Some(bits),
            Inst::Splat(scalar) => self.constant_bits(scalar),
            _ => None,
        }
    }

    fn signature(&self, params: &[Value], result: Option<Ty>) -> Signature {
        let param = |ty: Ty| AbiParam::new(scalar_type(ty.lane));
        Signature {
            params: params.iter().map(|&value| param(self.function.ty(value))).collect(),
            returns: result.map(param).into_iter().collect(),
            call_conv: self.isa.default_call_conv(),
        }
    }

    fn declare(&mut self) {
        self.cursor.func.signature = self.signature(&self.function.blocks[0].params, Some(Ty::WORD));
        let output = &mut *self.cursor.func;
        for block in &self.function.blocks {
            let id = output.dfg.make_block();
            output.layout.append_block(id);
            if block.is_cold && id.index() > 0 {
                output.layout.set_cold(id);
            }
            for &param in &block.params {
                let ty = self.function.ty(param);
                self.held[param.index()] =
                    Held::build(ty, |_| output.dfg.append_block_param(id, register_type(ty)));
            }
        }
    }

    fn value(&mut self, inst: &Inst, ty: Ty) -> Held {
        let is_mask = ty.is_vector() && ty.lane == Lane::Bool;
        match *inst {
            Inst::Const(bits) if ty.is_vector() => self.vector_constant(ty.lane, bits),
            Inst::Const(bits) => Held::build(ty, |half| self.constant(ty.lane, (bits >> (64 * half)) as u64)),
            Inst::Unary(_, a) if is_mask => self.mask_not(self.get(a)),
            Inst::Unary(op, a) => self.map(self.get(a), |this, a| this.unary(op, ty.lane, a)),
            Inst::Binary(op, a, b) if is_mask => self.mask_logic(op, self.get(a), self.get(b)),
            Inst::Binary(op, a, b) if ty.is_vector() => self.vector_binary(op, ty.lane, a, b),
            Inst::Binary(op, a, b) if ty.lane == Lane::I128 => self.binary_i128(op, self.get(a), self.get(b)),
            Inst::Binary(op, a, b) => Held::One(self.binary(op, self.scalar(a), self.scalar(b))),
            Inst::Compare(condition, a, b) if ty.is_vector() => {
                self.zip(self.get(a), self.get(b), |this, a, b| this.compare(condition, a, b))
            }
            Inst::Compare(condition, a, b) => {
                let (a, b) = (self.whole(self.get(a)), self.whole(self.get(b)));
                Held::One(self.compare(condition, a, b))
            }
            Inst::Select(c, a, b) if is_mask => self.mask_select(self.get(c), self.get(a), self.get(b)),
            Inst::Select(c, a, b) if ty.is_vector() => self.vector_select(ty, self.get(c), a, b),
            Inst::Select(c, a, b) => {
                self.zip(self.get(a), self.get(b), |this, a, b| this.select(this.scalar(c), a, b))
            }
            Inst::Convert(conversion, a) => self.convert(conversion, a, ty),
            Inst::Concat(low, high) => Held::Two(self.scalar(low), self.scalar(high)),
            Inst::Splat(a) => self.splat(ty.lane, self.scalar(a)),
            Inst::FromLanes(ref lanes) => self.by_lane(ty.lane, |this, n| this.scalar(lanes[usize::from(n)])),
            Inst::Extract(a, n) => Held::One(self.lane(a, n)),
            Inst::Unzip(a, b, first) => {
                Held::Two(self.unzip(self.get(a), first), self.unzip(self.get(b), first))
            }
            Inst::MaskToBits(a) => Held::One(self.mask_bits(self.get(a))),
            Inst::BitsToMask(a) => Held::Bits(self.scalar(a)),
            Inst::Load(address, offset) => self.load(ty, self.scalar(address), offset),
            Inst::Gather(base, offsets) => self.gather(ty.lane, self.scalar(base), offsets),
            Inst::FunctionAddress(function) => Held::One(self.function_address(function)),
            Inst::Call(callee, ref arguments) => {
                let call = self.call(callee, arguments, Some(ty));
                Held::One(self.cursor.func.dfg.first_result(call))
            }
            Inst::Store(..) | Inst::Prefetch(..) => unreachable!("`{inst}` has no result"),
        }
    }

    fn effect(&mut self, inst: &Inst) {
        match *inst {
            Inst::Store(address, offset, value) => self.store(value, self.scalar(address), offset),
            Inst::Call(callee, ref arguments) => _ = self.call(callee, arguments, None),
            // Cranelift cannot prefetch, and the other instructions have no effect.
            _ => {}
        }
    }

    fn call(&mut self, callee: Callee, arguments: &[Value], result: Option<Ty>) -> ir::Inst {
        let signature = self.signature(arguments, result);
        let signature = self.cursor.func.import_signature(signature);
        let address = self.ins().iconst(I64, callee.address as i64);
        let arguments: Vec<_> = arguments.iter().map(|&argument| self.scalar(argument)).collect();
        self.ins().call_indirect(signature, address, &arguments)
    }

    fn function_address(&mut self, function: FunctionId) -> ir::Value {
        // Nothing is called through this reference, so its signature does not matter.
        let signature = self.signature(&[], None);
        let output = &mut *self.cursor.func;
        let signature = output.import_signature(signature);
        let name = output.declare_imported_user_function(UserExternalName::new(0, function.index() as u32));
        let name = ExternalName::User(name);
        let function =
            output.import_function(ExtFuncData { name, signature, colocated: false, patchable: false });
        self.ins().func_addr(I64, function)
    }
}
