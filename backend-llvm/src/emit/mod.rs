//! Turns an SSA module into LLVM IR. No instruction gets a fast-math or a no-wrap flag.

mod arithmetic;
mod convert;
mod types;
mod vector;

use arcweld_codegen::ssa::{BlockId, Callee, Exit, Function, Inst, Module, Target, Ty, Value};
use inkwell::AddressSpace;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::intrinsics::Intrinsic;
use inkwell::types::{BasicType, BasicTypeEnum};
use inkwell::values::{
    BasicValue, BasicValueEnum, CallSiteValue, FunctionValue, InstructionOpcode, InstructionValue, IntValue,
    PhiValue, PointerValue,
};

type Error = Box<dyn std::error::Error>;
type Emitted<'ctx> = Result<BasicValueEnum<'ctx>, Error>;

const FUNCTION_ATTRIBUTES: [(&str, &str); 3] = [
    // Without these, LLVM splits 512-bit vectors in two on the CPUs that it tunes for 256.
    ("min-legal-vector-width", "512"),
    ("prefer-vector-width", "512"),
    // Spills may fill more than a page, and must not step over the stack's guard.
    ("probe-stack", "inline-asm"),
];

/// LLVM takes quadratic time to select and schedule the instructions of a block, so longer ones are split.
const MAX_BLOCK_INSTS: usize = 512;

/// How many times as often a branch goes to its other block as to a cold one.
const HOT_WEIGHT: u64 = 2000;

/// Adds the functions of `module` to `output`, named `symbols`.
pub fn module<'ctx>(
    module: &Module,
    symbols: &[String],
    context: &'ctx Context,
    output: &inkwell::module::Module<'ctx>,
) -> Result<(), Error> {
    let declare = |(function, symbol): (&Function, &String)| {
        let word = context.i64_type();
        let params = vec![word.into(); function.blocks[0].params.len()];
        let declared = output.add_function(symbol, word.fn_type(&params, false), None);
        let effort = if function.only_starts_loops() { &["noinline", "optnone"][..] } else { &[] };
        for name in ["nounwind"].iter().chain(effort) {
            let flag = context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0);
            declared.add_attribute(AttributeLoc::Function, flag);
        }
        for (key, value) in FUNCTION_ATTRIBUTES {
            declared.add_attribute(AttributeLoc::Function, context.create_string_attribute(key, value));
        }
        declared
    };
    let functions: Vec<_> = module.functions.iter().zip(symbols).map(declare).collect();
    for (function, &declared) in module.functions.iter().zip(&functions) {
        let emitter = Emitter {
            context,
            output,
            builder: context.create_builder(),
            functions: &functions,
            function,
            definitions: function.definitions(),
            blocks: function.blocks.iter().map(|_| context.append_basic_block(declared, "")).collect(),
            phis: Vec::new(),
            values: vec![context.bool_type().get_poison().into(); function.types.len()],
        };
        emitter.define(declared)?;
    }
    Ok(())
}

struct Emitter<'a, 'ctx> {
    context: &'ctx Context,
    output: &'a inkwell::module::Module<'ctx>,
    builder: Builder<'ctx>,
    functions: &'a [FunctionValue<'ctx>],
    function: &'a Function,
    definitions: Vec<Option<&'a Inst>>,
    blocks: Vec<BasicBlock<'ctx>>,
    /// The parameters of each block.
    phis: Vec<Vec<PhiValue<'ctx>>>,
    /// Each value so far. Blocks come after those that dominate them, so none is read before it is set.
    values: Vec<BasicValueEnum<'ctx>>,
}

impl<'ctx> Emitter<'_, 'ctx> {
    fn get(&self, value: Value) -> BasicValueEnum<'ctx> {
        self.values[value.index()]
    }

    fn define(mut self, declared: FunctionValue<'ctx>) -> Result<(), Error> {
        self.declare(declared)?;
        for (index, block) in self.function.blocks.iter().enumerate() {
            self.builder.position_at_end(self.blocks[index]);
            let mut current = self.blocks[index];
            for (count, (result, inst)) in (1..).zip(&block.insts) {
                if count % MAX_BLOCK_INSTS == 0 {
                    current = self.split(current)?;
                }
                match result {
                    Some(result) => {
                        self.values[result.index()] = self.value(inst, self.function.ty(*result))?
                    }
                    None => self.effect(inst)?,
                }
            }
            self.exit(&block.exit)?;
            for Target { block: to, arguments } in block.exit.targets() {
                for (phi, &argument) in self.phis[to.index()].iter().zip(arguments) {
                    phi.add_incoming(&[(&self.get(argument), current)]);
                }
            }
        }
        Ok(())
    }

    /// Goes on in a new block.
    fn split(&self, current: BasicBlock<'ctx>) -> Result<BasicBlock<'ctx>, Error> {
        let next = self.context.insert_basic_block_after(current, "");
        self.builder.build_unconditional_branch(next)?;
        self.builder.position_at_end(next);
        // SAFETY: the address is never used. That it exists keeps LLVM from merging the two blocks again.
        unsafe { next.get_address() };
        Ok(next)
    }

    /// Makes the parameters of all blocks.
    fn declare(&mut self, declared: FunctionValue<'ctx>) -> Result<(), Error> {
        for (param, value) in self.function.blocks[0].params.iter().zip(declared.get_param_iter()) {
            self.values[param.index()] = value;
        }
        self.phis.push(Vec::new());
        for (block, &start) in self.function.blocks.iter().zip(&self.blocks).skip(1) {
            self.builder.position_at_end(start);
            let mut phis = Vec::with_capacity(block.params.len());
            for &param in &block.params {
                let phi = self.builder.build_phi(self.ty(self.function.ty(param)), "")?;
                self.values[param.index()] = phi.as_basic_value();
                phis.push(phi);
            }
            self.phis.push(phis);
        }
        Ok(())
    }

    fn value(&self, inst: &Inst, ty: Ty) -> Emitted<'ctx> {
        let builder = &self.builder;
        match *inst {
            Inst::Const(bits) => self.constant(ty, bits),
            Inst::Unary(op, a) => self.unary(op, ty, self.get(a)),
            Inst::Binary(op, a, b) => self.binary(op, ty, self.get(a), self.get(b)),
            Inst::Compare(condition, a, b) => self.compare(condition, self.get(a), self.get(b)),
            Inst::Select(c, a, b) => self.select(ty, self.get(c), self.get(a), self.get(b)),
            Inst::Convert(conversion, a) => self.convert(conversion, self.get(a), self.function.ty(a), ty),
            Inst::Concat(low, high) => self.concat(low, high),
            Inst::Splat(a) => self.splat(ty, self.get(a)),
            Inst::FromLanes(ref lanes) => self.vector(ty, lanes.iter().map(|&lane| self.get(lane))),
            Inst::Extract(a, n) => {
                Ok(builder.build_extract_element(self.get(a).into_vector_value(), self.word(n.into()), "")?)
            }
            Inst::Unzip(a, b, first) => {
                self.shuffle(self.get(a), self.get(b), (0..ty.lanes).map(|n| 2 * n + first))
            }
            Inst::MaskToBits(a) => self.mask_to_bits(self.get(a), self.function.ty(a)),
            Inst::BitsToMask(a) => self.bits_to_mask(self.get(a), ty),
            Inst::Load(address, offset) => {
                let loaded = builder.build_load(self.ty(ty), self.pointer(address, offset)?, "")?;
                instruction(loaded)?.set_alignment(1)?;
                Ok(loaded)
            }
            Inst::Gather(base, offsets) => self.gather(ty, self.get(base), self.get(offsets)),
            Inst::FunctionAddress(function) => {
                let pointer = self.functions[function.index()].as_global_value().as_pointer_value();
                self.cast(InstructionOpcode::PtrToInt, pointer.into(), ty)
            }
            Inst::Call(callee, ref arguments) => result(self.call(callee, arguments, Some(ty))?),
            Inst::Store(..) | Inst::Prefetch(..) => Err(format!("`{inst}` has no result").into()),
        }
    }

    fn effect(&self, inst: &Inst) -> Result<(), Error> {
        match *inst {
            Inst::Store(address, offset, value) => {
                self.builder.build_store(self.pointer(address, offset)?, self.get(value))?.set_alignment(1)?
            }
            Inst::Prefetch(address, offset) => {
                let pointer = self.pointer(address, offset)?;
                let [read, second_level, data] =
                    [0, 2, 1].map(|n| self.context.i32_type().const_int(n, false).into());
                self.call_intrinsic(
                    "llvm.prefetch",
                    &[pointer.get_type().into()],
                    &[pointer.into(), read, second_level, data],
                )?;
            }
            Inst::Call(callee, ref arguments) => _ = self.call(callee, arguments, None)?,
            _ => {}
        }
        Ok(())
    }

    fn exit(&self, exit: &Exit) -> Result<(), Error> {
        let start = |target: &Target| self.blocks[target.block.index()];
        match exit {
            Exit::Jump(target) => _ = self.builder.build_unconditional_branch(start(target))?,
            Exit::Branch(condition, then, otherwise) => {
                let condition = self.get(*condition).into_int_value();
                let branch =
                    self.builder.build_conditional_branch(condition, start(then), start(otherwise))?;
                self.weigh(branch, [then.block, otherwise.block])?;
            }
            Exit::Return(value) => _ = self.builder.build_return(Some(&self.get(*value)))?,
        }
        Ok(())
    }

    fn weigh(&self, branch: InstructionValue<'ctx>, blocks: [BlockId; 2]) -> Result<(), Error> {
        let weights = blocks.map(|id| if self.function.blocks[id.index()].is_cold { 1 } else { HOT_WEIGHT });
        if weights[0] != weights[1] {
            let [then, otherwise] =
                weights.map(|weight| self.context.i32_type().const_int(weight, false).into());
            let kind = self.context.metadata_string("branch_weights").into();
            let weights = self.context.metadata_node(&[kind, then, otherwise]);
            branch.set_metadata(weights, self.context.get_kind_id("prof"))?;
        }
        Ok(())
    }

    fn word(&self, bits: u64) -> IntValue<'ctx> {
        self.context.i64_type().const_int(bits, false)
    }

    fn as_pointer(&self, address: IntValue<'ctx>) -> Result<PointerValue<'ctx>, BuilderError> {
        self.builder.build_int_to_ptr(address, self.context.ptr_type(AddressSpace::default()), "")
    }

    fn pointer(&self, address: Value, offset: i32) -> Result<PointerValue<'ctx>, BuilderError> {
        let address = self.get(address).into_int_value();
        match offset {
            0 => self.as_pointer(address),
            _ => self.as_pointer(self.builder.build_int_add(address, self.word(offset as u64), "")?),
        }
    }

    fn call(
        &self,
        callee: Callee,
        arguments: &[Value],
        ty: Option<Ty>,
    ) -> Result<CallSiteValue<'ctx>, Error> {
        let params: Vec<_> = arguments.iter().map(|&argument| self.get(argument).get_type().into()).collect();
        let signature = match ty {
            Some(ty) => self.ty(ty).fn_type(&params, false),
            None => self.context.void_type().fn_type(&params, false),
        };
        let arguments: Vec<_> = arguments.iter().map(|&argument| self.get(argument).into()).collect();
        let pointer = self.as_pointer(self.word(callee.address as u64))?;
        Ok(self.builder.build_indirect_call(signature, pointer, &arguments, callee.name)?)
    }

    /// Calls the variant of an intrinsic that is for these types.
    fn intrinsic(
        &self,
        name: &str,
        types: &[BasicTypeEnum<'ctx>],
        arguments: &[BasicValueEnum<'ctx>],
    ) -> Emitted<'ctx> {
        result(self.call_intrinsic(name, types, arguments)?)
    }

    fn call_intrinsic(
        &self,
        name: &str,
        types: &[BasicTypeEnum<'ctx>],
        arguments: &[BasicValueEnum<'ctx>],
    ) -> Result<CallSiteValue<'ctx>, Error> {
        let declared = Intrinsic::find(name).and_then(|found| found.get_declaration(self.output, types));
        let declared = declared.ok_or_else(|| format!("LLVM has no {name}"))?;
        let arguments: Vec<_> = arguments.iter().map(|&argument| argument.into()).collect();
        Ok(self.builder.build_call(declared, &arguments, "")?)
    }
}

fn instruction<'ctx>(value: impl BasicValue<'ctx>) -> Result<InstructionValue<'ctx>, Error> {
    Ok(value.as_instruction_value().ok_or("LLVM folded an access to memory")?)
}

fn result(call: CallSiteValue<'_>) -> Emitted<'_> {
    Ok(call.try_as_basic_value().basic().ok_or("the call has no result")?)
}
