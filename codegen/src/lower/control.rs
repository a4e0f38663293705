//! Branches, loops and errors.

use std::mem::offset_of;

use arcweld_ir::{ErrorKind, RunError};

use super::Lowering;
use super::val::Val;
use crate::runtime::context::{Context, status};
use crate::ssa::emit::Operand;
use crate::ssa::{BlockId, Callee, Exit, Target, Ty, Value};

impl Lowering<'_> {
    /// Lowers `code` into a block that is not entered yet. Gives the block where it ends, and its result.
    fn arm(&self, block: BlockId, code: impl FnOnce() -> Val) -> (BlockId, Val) {
        self.enter(block);
        let result = self.scoped(code);
        (self.current_block(), result)
    }

    /// Leads two arms into `after`, and goes on there with the result of whichever ran.
    fn join(&self, after: BlockId, first: (BlockId, Val), second: (BlockId, Val)) -> Val {
        let mut arguments = [Vec::new(), Vec::new()];
        let result = first.1.zip(&second.1, &mut |a, b| {
            if a == b {
                return a;
            }
            arguments[0].push(a);
            arguments[1].push(b);
            self.add_param(after, self.ty(a))
        });
        for (end, arguments) in [first.0, second.0].into_iter().zip(arguments) {
            self.end_block(end, Exit::Jump(Target { block: after, arguments }));
        }
        self.enter(after);
        result
    }

    fn fork(
        &self,
        condition: Value,
        new_block: impl FnOnce() -> BlockId,
        then: impl FnOnce() -> Val,
        otherwise: impl FnOnce() -> Val,
    ) -> Val {
        if let Some(truth) = self.known(condition) {
            return if truth != 0 { then() } else { otherwise() };
        }
        let (then_block, otherwise_block, after) = (new_block(), self.new_block(), self.new_block());
        self.branch(condition, then_block, otherwise_block);
        self.join(after, self.arm(then_block, then), self.arm(otherwise_block, otherwise))
    }

    /// Runs one of two pieces of code, by a scalar condition.
    pub fn either(
        &self,
        condition: Value,
        then: impl FnOnce() -> Val,
        otherwise: impl FnOnce() -> Val,
    ) -> Val {
        self.fork(condition, || self.new_block(), then, otherwise)
    }

    /// As [`either`](Self::either), for a condition that rarely holds in any lane.
    pub fn rarely(
        &self,
        condition: Value,
        then: impl FnOnce() -> Val,
        otherwise: impl FnOnce() -> Val,
    ) -> Val {
        self.fork(self.any(condition), || self.new_cold_block(), then, otherwise)
    }

    /// Runs `then`, for its effects, if a condition that rarely holds does.
    pub fn when_rarely(&self, condition: Value, then: impl FnOnce()) {
        let then = || {
            then();
            Val::unit()
        };
        self.rarely(condition, then, Val::unit);
    }

    /// The IR's `if`: a branch for one row, and both sides under masks for a vector of rows.
    pub fn choose(
        &self,
        condition: Value,
        then: impl FnOnce() -> Val,
        otherwise: impl FnOnce() -> Val,
    ) -> Val {
        if !self.ty(condition).is_vector() {
            return self.either(condition, then, otherwise);
        }
        let then = self.guarded(Some(condition), then);
        self.pick(condition, &then, &self.guarded(Some(self.not(condition)), otherwise))
    }

    /// One of two values, with no branch.
    pub fn pick(&self, condition: Value, then: &Val, otherwise: &Val) -> Val {
        then.zip(otherwise, &mut |a, b| if a == b { a } else { self.select(condition, a, b) })
    }

    /// Lowers `code` so that it raises errors only in the lanes where `condition` holds.
    pub fn guarded<R>(&self, condition: Option<Value>, code: impl FnOnce() -> R) -> R {
        let outer = self.guard.replace(self.both(self.guard.get(), condition));
        let result = code();
        self.guard.set(outer);
        result
    }

    /// The conjunction of those conditions that there are.
    pub fn both(&self, a: Option<Value>, b: Option<Value>) -> Option<Value> {
        a.into_iter().chain(b).reduce(|a, b| self.and(a, b))
    }

    /// `condition`, in the lanes that the guard lets through.
    pub fn under_guard(&self, condition: Value) -> Value {
        self.guard
            .get()
            .map_or(condition, |guard| self.and(self.splat(guard, self.ty(condition).lanes), condition))
    }

    /// Runs `body` until it gives false, each time on what it gave before.
    pub fn repeat(&self, first: &Val, body: impl FnOnce(Val) -> (Value, Val)) -> Val {
        let (head, after) = (self.new_block(), self.new_block());
        let carried = first.map(&mut |part| self.add_param(head, self.ty(part)));
        self.end(Exit::Jump(Target { block: head, arguments: first.parts() }));
        self.enter(head);
        let (again, next) = self.scoped(|| body(carried));
        let back = Target { block: head, arguments: next.parts() };
        self.end(Exit::Branch(again, back, Target { block: after, arguments: vec![] }));
        self.enter(after);
        next
    }

    /// Runs `body` for each unsigned index from `start` that is less than `end`, `step` apart.
    pub fn count(
        &self,
        (start, end, step): (impl Into<Operand>, impl Into<Operand>, impl Into<Operand>),
        first: &Val,
        body: impl FnOnce(Value, Val) -> Val,
    ) -> Val {
        let (start, end, step) = (self.word(start), self.word(end), self.word(step));
        let iteration = |carried: Val| {
            let index = carried.fields()[0].one();
            let result = body(index, carried.fields()[1].clone());
            let next = self.add(index, step);
            (self.ult(next, end), Val::record([next.into(), result]))
        };
        let run = || self.repeat(&Val::record([start.into(), first.clone()]), iteration).fields()[1].clone();
        self.either(self.ult(start, end), run, || first.clone())
    }

    /// As [`count`](Self::count), for a loop with few or long iterations. It tests at the top, which costs a jump
    /// each time, and takes half the blocks to compile.
    pub fn count_few(
        &self,
        (start, end, step): (impl Into<Operand>, impl Into<Operand>, impl Into<Operand>),
        first: &Val,
        body: impl FnOnce(Value, Val) -> Val,
    ) -> Val {
        let (start, end, step) = (self.word(start), self.word(end), self.word(step));
        let (head, inside, after) = (self.new_block(), self.new_block(), self.new_block());
        let index = self.add_param(head, Ty::WORD);
        let carried = first.map(&mut |part| self.add_param(head, self.ty(part)));
        let go_to_head = |index: Value, val: &Val| {
            self.end(Exit::Jump(Target { block: head, arguments: [vec![index], val.parts()].concat() }))
        };
        go_to_head(start, first);
        self.enter(head);
        self.branch(self.ult(index, end), inside, after);
        let (_, next) = self.arm(inside, || body(index, carried.clone()));
        go_to_head(self.add(index, step), &next);
        self.enter(after);
        carried
    }

    /// Leaves the function through `exit` if a scalar condition holds.
    pub fn leave_if(&self, condition: Value, exit: impl FnOnce() -> BlockId) {
        if self.known(condition) != Some(0) {
            let (from, after) = (self.current_block(), self.new_block());
            let [exit, after_target] = [exit(), after].map(|block| Target { block, arguments: vec![] });
            self.end_block(from, Exit::Branch(condition, exit, after_target));
            self.enter(after);
        }
    }

    fn failure(&self, status: i64) -> BlockId {
        let failures = &mut *self.failures.borrow_mut();
        failures.iter().find(|failure| failure.0 == status).map(|failure| failure.1).unwrap_or_else(|| {
            failures.push((status, self.new_cold_block()));
            failures[failures.len() - 1].1
        })
    }

    /// Raises an error if the condition holds in a lane that the guard lets through.
    pub fn raise_if(&self, condition: Value, error: impl Into<RunError>) {
        self.leave_if(self.any(self.under_guard(condition)), || {
            let (raised, error) = (&mut *self.unit.raised.borrow_mut(), error.into());
            let known =
                raised.iter().position(|other| (other.kind, &other.detail) == (error.kind, &error.detail));
            let index = known.unwrap_or(raised.len());
            raised.extend(known.is_none().then_some(error));
            self.failure(status::RAISED + index as i64)
        });
    }

    /// Calls a callback that takes the context first and can fail.
    pub fn try_call(&self, callee: Callee, arguments: &[Value]) -> Value {
        let result = self.call(Ty::WORD, callee, &[&[self.context], arguments].concat());
        self.leave_if(self.eq(result, 0), || self.failure(status::FAILED));
        result
    }

    /// Stops a run that was cancelled. A step has no such switch: its caller stops between morsels.
    pub fn check_cancellation(&self) {
        if !self.unit.is_streaming {
            let flag = self.load_word(self.context, offset_of!(Context, cancelled));
            self.raise_if(self.load(Ty::BOOL, flag, 0), ErrorKind::Cancelled);
        }
    }
}
