//! The ends of blocks, shaped so that Cranelift makes tight loops of them.

use arcweld_codegen::ssa::{Block, Exit, Inst, Lane, Target, Unary};
use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self, BlockArg, InstBuilder};

use super::held::Held;
use super::{Emitter, LANES};

impl Emitter<'_> {
    /// Ends block number `from`.
    pub(super) fn exit(&mut self, from: usize) {
        let blocks = &self.function.blocks;
        match &blocks[from].exit {
            Exit::Jump(target) => self.jump(from, target),
            Exit::Branch(condition, then, otherwise) => {
                let (mut condition, mut then, mut otherwise) = (self.scalar(*condition), then, otherwise);
                // Cranelift orders the `else` side first. It lays blocks out in that order, and hoists
                // nothing from a block that it reaches after the exit of the block's loop.
                let rank = |to: &Target| (blocks[to.block.index()].is_cold, to.block.index());
                if rank(then) < rank(otherwise) {
                    condition = self.unary(Unary::Not, Lane::Bool, condition);
                    (then, otherwise) = (otherwise, then);
                }
                let (then, otherwise) = (self.side(from, then), self.side(from, otherwise));
                self.ins().brif(condition, then.0, &then.1, otherwise.0, &otherwise.1);
            }
            Exit::Return(value) => {
                let value = self.scalar(*value);
                self.ins().return_(&[value]);
            }
        }
    }

    fn jump(&mut self, from: usize, target: &Target) {
        let arguments = self.arguments(from, target);
        self.ins().jump(ir::Block::new(target.block.index()), &arguments);
    }

    /// One side of a branch. Its copies get a block of their own, so that the other side does not run them.
    fn side(&mut self, from: usize, target: &Target) -> (ir::Block, Vec<BlockArg>) {
        if !self.copies_vectors(from, target) {
            return (ir::Block::new(target.block.index()), self.arguments(from, target));
        }
        let edge = self.cursor.func.dfg.make_block();
        self.cursor.func.layout.append_block(edge);
        if self.function.blocks[target.block.index()].is_cold {
            self.cursor.func.layout.set_cold(edge);
        }
        self.cursor.goto_bottom(edge);
        self.jump(from, target);
        self.cursor.goto_bottom(ir::Block::new(from));
        (edge, Vec::new())
    }

    /// The register allocator treats an argument and its parameter as one, and keeps a vector that lives
    /// across a few calls in memory everywhere. Copies on the other edges keep the sums of a loop without
    /// calls apart from that, and in registers.
    fn copies_vectors(&self, from: usize, target: &Target) -> bool {
        let calls = |block: &Block| {
            !block.is_cold && block.insts.iter().any(|(_, inst)| matches!(inst, Inst::Call(..)))
        };
        let to = target.block.index();
        target.arguments.iter().any(|&argument| self.function.ty(argument).is_vector())
            && (to > from || self.function.blocks[to..=from].iter().any(calls))
    }

    fn arguments(&mut self, from: usize, target: &Target) -> Vec<BlockArg> {
        let copies_vectors = self.copies_vectors(from, target);
        let mut arguments = Vec::with_capacity(target.arguments.len());
        for &argument in &target.arguments {
            let (ty, mut held) = (self.function.ty(argument), self.get(argument));
            if ty == Lane::Bool.times(LANES) {
                held = Held::One(self.narrow_mask(held));
            }
            if copies_vectors && ty.is_vector() {
                held = self.map(held, |this, a| this.shuffle(this.type_of(a), a, a, [0, 1, 2, 3]));
            }
            arguments.extend(held.registers().map(BlockArg::Value));
        }
        arguments
    }
}
