//! Makes a top-level loop a function of its own, which the runtime calls on several threads.

use std::collections::HashSet;
use std::sync::Arc;

use arcweld_ir::{Expr, Kind};

use super::loops::{Body, Source};
use super::val::Val;
use super::{Lowering, callee};
use crate::runtime::context::status;
use crate::runtime::parallel::ParallelLoop;
use crate::ssa::{Exit, FunctionId, Inst, Ty, Value};

/// Room for the widest value, a `simd[i64]`.
const CAPTURE_BYTES: usize = 32;

/// The fewest iterations that repay waking a thread, unless the loop says otherwise.
fn grain(expr: &Expr, body: &Body) -> usize {
    let has_loops = body
        .expr
        .descendants()
        .any(|part| matches!(part.kind(), Kind::For(_) | Kind::Iterate(..) | Kind::Sort(..)));
    let hint = expr.annotations().get("grain_size").and_then(|grain| grain.parse().ok());
    hint.unwrap_or(if has_loops { 64 } else { 32 << 10 }).max(1)
}

impl Lowering<'_> {
    pub fn parallel_loop(&self, expr: &Expr, body: &Body, count: Value, builder: &Val) -> Val {
        let shape = self.unit.shape(&body.builder.ty);
        let id = FunctionId(self.unit.functions.borrow().len() as u32 + 1);
        let (inner, [_, captures, builders, start, end]) =
            Lowering::new(self.unit, format!("loop{}", id.index()));

        let mut captured = Vec::new();
        let capture = &mut |value: Value| match self.known(value) {
            Some(bits) => inner.constant(self.ty(value), bits),
            None => {
                captured.push(value);
                inner.load(self.ty(value), captures, (captured.len() - 1) * CAPTURE_BYTES)
            }
        };
        let mut seen = HashSet::new();
        for part in body.expr.descendants() {
            if let Kind::Var(symbol, _) = part.kind()
                && seen.insert(symbol)
                && self.bound(symbol).is_some()
            {
                inner.bind(symbol, self.variable(symbol).map(capture));
            }
        }
        let sources = body.sources.iter().map(|(param, Source { data, start, stride })| {
            let data = data.as_ref().map(|(ty, val)| (ty.clone(), val.map(capture)));
            (param.clone(), Source { data, start: capture(*start), stride: capture(*stride) })
        });
        let body = Body {
            sources: sources.collect(),
            builder: body.builder.clone(),
            expr: body.expr.clone(),
            ..*body
        };
        inner.write(
            &shape,
            builders,
            0,
            &inner.run_loop(&body, start, end, &inner.read(&shape, builders, 0)),
        );
        self.unit.functions.borrow_mut().push(inner.finish());

        let (captures, builders) = (self.scratch(captured.len() * CAPTURE_BYTES), self.scratch(shape.size));
        captured
            .iter()
            .enumerate()
            .for_each(|(index, value)| self.store(captures, index * CAPTURE_BYTES, *value));
        self.write(&shape, builders, 0, builder);
        let site = self.pin(Arc::new(ParallelLoop { builders: shape.clone(), grain: grain(expr, &body) }));
        let function = self.emit(Ty::WORD, Inst::FunctionAddress(id));
        let outcome = self.call(
            Ty::WORD,
            callee!(parallel::run_loop),
            &[self.context, site, function, captures, builders, count],
        );
        self.leave_if(self.ne(outcome, status::DONE), || {
            let failed = self.new_cold_block();
            self.enter(failed);
            self.end(Exit::Return(outcome));
            failed
        });
        self.read(&shape, builders, 0)
    }
}
