//! Drops the values that nothing uses, so that the lowering can emit freely and backends see less.

use super::{BlockId, Exit, Function, Inst, Target, Value};

fn has_effect(inst: &Inst) -> bool {
    matches!(inst, Inst::Store(..) | Inst::Prefetch(..) | Inst::Call(..))
}

/// Whether each value reaches an effect, a branch or the result.
fn live_values(function: &Function) -> Vec<bool> {
    let mut inputs: Vec<Vec<Value>> = vec![Vec::new(); function.types.len()];
    let mut pending = function.blocks[0].params.clone();
    for block in &function.blocks {
        for (result, inst) in &block.insts {
            match result {
                Some(result) if !has_effect(inst) => inputs[result.index()] = inst.operands(),
                _ => pending.extend(inst.operands()),
            }
        }
        if let Exit::Branch(value, ..) | Exit::Return(value) = block.exit {
            pending.push(value);
        }
        for target in block.exit.targets() {
            for (param, argument) in
                function.blocks[target.block.index()].params.iter().zip(&target.arguments)
            {
                inputs[param.index()].push(*argument);
            }
        }
    }
    let mut is_live = vec![false; inputs.len()];
    while let Some(value) = pending.pop() {
        is_live[value.index()] = true;
        pending.append(&mut inputs[value.index()]);
    }
    is_live
}

/// The function without its dead values, and with its blocks in the order of `layout`.
pub(super) fn prune(mut function: Function, layout: &[BlockId]) -> Function {
    let is_live = live_values(&function);
    let mut places = vec![BlockId(0); function.blocks.len()];
    layout.iter().enumerate().for_each(|(place, block)| places[block.index()] = BlockId(place as u32));
    let params: Vec<Vec<Value>> = function.blocks.iter().map(|block| block.params.clone()).collect();
    let retarget = |target: &mut Target| {
        let mut params = params[target.block.index()].iter();
        target.arguments.retain(|_| params.next().is_some_and(|param| is_live[param.index()]));
        target.block = places[target.block.index()];
    };
    let mut drafts: Vec<_> = function.blocks.drain(..).map(Some).collect();
    for mut block in layout.iter().filter_map(|block| drafts[block.index()].take()) {
        block.params.retain(|param| is_live[param.index()]);
        block.insts.retain(|(result, inst)| {
            has_effect(inst) || result.is_some_and(|result| is_live[result.index()])
        });
        match &mut block.exit {
            Exit::Jump(target) => retarget(target),
            Exit::Branch(_, then, otherwise) => [then, otherwise].into_iter().for_each(retarget),
            Exit::Return(_) => {}
        }
        function.blocks.push(block);
    }
    function
}
