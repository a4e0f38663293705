//! Pausing a step, and going on.
//!
//! A pause saves only the builders and each enclosing loop's iteration. The next step starts each loop there and
//! computes again the few values that lead to the inner loop, which is safe since they have no effects.

use std::mem::offset_of;

use arcweld_ir::{Builder, Expr, Kind, Op, Type};

use super::Lowering;
use super::builders::zip_builders;
use super::val::Val;
use crate::runtime::context::{Context, status};
use crate::ssa::{Exit, Value};

/// The loops that can pause.
#[derive(Default)]
pub(super) struct Nest {
    /// Where a step leaves its builders.
    states: Option<Value>,
    /// Those found so far.
    loops: Vec<Expr>,
    /// The current iteration of each one that is around the current expression.
    iterations: Vec<Value>,
    /// Whether the `for` that is being lowered is one.
    is_current: bool,
}

/// Whether evaluating it again changes nothing.
fn is_repeatable(expr: &Expr) -> bool {
    let merges = |part: &Expr| matches!(part.kind(), Kind::For(_) | Kind::Apply(Op::Merge, _));
    !(expr.is_volatile() || (expr.ty().is_builder() && expr.descendants().any(merges)))
}

/// The loops that give an expression's result, behind nothing that is not repeatable.
pub(super) fn tail_loops(expr: &Expr) -> Vec<Expr> {
    let (mut pending, mut loops) = (vec![expr], Vec::new());
    while let Some(expr) = pending.pop() {
        match expr.kind() {
            Kind::Let(bindings, body) if bindings.iter().all(|binding| is_repeatable(&binding.value)) => {
                pending.push(body)
            }
            Kind::If(condition, then, otherwise) if is_repeatable(condition) => {
                pending.extend([then, otherwise])
            }
            Kind::For(l)
                if l.iters.iter().flat_map(|iter| iter.children()).chain([&l.builder]).all(is_repeatable) =>
            {
                loops.push(expr.clone());
            }
            _ => {}
        }
    }
    loops
}

impl Lowering<'_> {
    pub fn allow_pausing(&self, program_body: &Expr, states: Value) {
        *self.nest.borrow_mut() =
            Nest { states: Some(states), loops: tail_loops(program_body), ..Nest::default() };
    }

    /// Lowers a `for` through `run`, which gets the iteration to start from.
    pub fn pausing(&self, expr: &Expr, count: Value, run: impl FnOnce(Value) -> Val) -> Val {
        let can_pause = self.nest.borrow().loops.iter().any(|found| found.is(expr));
        let was_current = std::mem::replace(&mut self.nest.borrow_mut().is_current, can_pause);
        let start = if can_pause {
            let depth = self.nest.borrow().iterations.len();
            self.unit.cursor_depth.update(|deepest| deepest.max(depth + 1));
            let cursor = self.load_word(self.context, offset_of!(Context, cursor));
            let start = self.load_word(cursor, 8 * depth);
            self.store(cursor, 8 * depth, self.word(0));
            self.umin(start, count)
        } else {
            self.word(0)
        };
        let builder = run(start);
        self.nest.borrow_mut().is_current = was_current;
        builder
    }

    /// Lowers what gives the result of this iteration of the current loop.
    pub fn at_iteration(&self, iteration: Value, body: &Expr) -> Val {
        {
            let nest = &mut *self.nest.borrow_mut();
            nest.iterations.push(iteration);
            if nest.is_current {
                nest.loops.extend(tail_loops(body));
            }
        }
        let result = self.expr(body);
        self.nest.borrow_mut().iterations.pop();
        result
    }

    /// Counts iterations of a loop that has `enclosing_loops` around it towards a step's limit.
    pub fn count_iterations(&self, iterations: Value, enclosing_loops: usize) {
        if self.unit.is_streaming && enclosing_loops > 0 {
            let left = offset_of!(Context, iterations_left);
            self.store(self.context, left, self.sub(self.load_word(self.context, left), iterations));
        }
    }

    /// Pauses before iteration `next` of the current loop if it can, and a limit is reached. `settled` gives the
    /// builders with all that is merged so far.
    pub fn pause_if_due(
        &self,
        ty: &Type,
        builder: &Val,
        next: Value,
        end: Value,
        settled: impl FnOnce() -> Val,
    ) {
        let (states, enclosing) = match &*self.nest.borrow() {
            Nest { states: Some(states), is_current: true, iterations, .. } => (*states, iterations.clone()),
            _ => return,
        };
        let limit = |offset| self.load_word(self.context, offset);
        let mut is_due = self.ne(limit(offset_of!(Context, needs_memory)), 0);
        is_due = self.or(is_due, self.slt(limit(offset_of!(Context, iterations_left)), 0));
        zip_builders(ty, builder, builder, &mut |kind, builder, _| {
            if let Builder::Batcher(_) = kind {
                is_due = self.or(is_due, self.ule(limit(offset_of!(Context, output_rows)), builder.pair().1));
            }
            Val::unit()
        });
        if enclosing.is_empty() {
            is_due = self.and(is_due, self.ult(next, end));
        }
        self.leave_if(is_due, || {
            let pause = self.new_cold_block();
            self.enter(pause);
            self.write(&self.unit.shape(ty), states, 0, &settled());
            let cursor = self.load_word(self.context, offset_of!(Context, cursor));
            enclosing
                .iter()
                .chain([&next])
                .enumerate()
                .for_each(|(depth, iteration)| self.store(cursor, 8 * depth, *iteration));
            self.end(Exit::Return(self.word(status::PAUSED)));
            pause
        });
    }
}
