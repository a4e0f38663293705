//! `for`, `iterate` and `sort`, and steps that pause in the middle of a `for`.

use std::mem;

use arcweld_ir::{
    Cursor, ErrorKind, Expr, Iter, Kind, Lambda, Loop, Op, Progress, Range, RunError, SIMD_LANES, StepLimits,
    Stepping, with_stack,
};

use crate::datum::{Datum, Sequence};
use crate::machine::{Evaluated, Machine};

/// What one iterator gives: `count` positions, or the elements of `data` at them.
struct Source<'a> {
    data: Option<Sequence<'a>>,
    start: i64,
    stride: i64,
    count: u64,
    /// In a survey: an error may have kept elements out, so that the true positions are unknown.
    is_incomplete: bool,
}

/// A loop whose iterators and builder have been evaluated.
struct Run<'a> {
    sources: Vec<Source<'a>>,
    builder: Datum<'a>,
    /// The index of the first turn.
    first: u64,
    turns: u64,
    is_incomplete: bool,
}

/// The builders after a part of a step, or why it paused.
type Stepped<'a> = Result<Datum<'a>, Progress>;

impl<'a> Machine<'a, '_> {
    pub(crate) fn for_loop(&mut self, l: &Loop) -> Evaluated<'a> {
        let run = self.open(l)?;
        let mut builder = run.builder.clone();
        if run.is_incomplete {
            // A turn that may or may not run leaves the builders that it merges into incomplete.
            for (param, value) in l.body.params.iter().zip([builder.clone(), Datum::Poison, Datum::Poison]) {
                self.bind(&param.symbol, value);
            }
            let turn = self.imagine(&l.body.body)?;
            self.mark_incomplete(&turn.merges);
        }
        for turn in 0..run.turns {
            self.enter(l, &run, turn, builder)?;
            builder = self.eval(&l.body.body)?;
        }
        self.bind(&l.body.params[2].symbol, Datum::None);
        Ok(builder)
    }

    /// Runs a streaming program's body from `cursor` on, until it ends or passes a limit.
    pub(crate) fn step(
        &mut self,
        body: &Expr,
        cursor: &mut Cursor,
        limits: StepLimits,
    ) -> Result<Progress, RunError> {
        // The machine takes turns from the end of the list on its way in, and adds them on its way out.
        let mut innermost_first = mem::take(&mut cursor.0);
        innermost_first.reverse();
        let Err(progress) = self.resume(body, &mut innermost_first, limits)? else {
            return Ok(Progress::Done);
        };
        innermost_first.reverse();
        cursor.0 = innermost_first;
        Ok(progress)
    }

    /// Evaluates an expression that gives the builders of the loop around it, or the program's.
    fn resume(
        &mut self,
        expr: &Expr,
        turns: &mut Vec<u64>,
        limits: StepLimits,
    ) -> Result<Stepped<'a>, RunError> {
        with_stack(|| match expr.kind() {
            Kind::Let(bindings, body) if bindings.iter().all(|binding| is_repeatable(&binding.value)) => {
                self.bind_all(bindings)?;
                self.resume(body, turns, limits)
            }
            Kind::If(condition, then, otherwise) if is_repeatable(condition) => {
                let branch = if self.eval(condition)?.get() == Some(true) { then } else { otherwise };
                self.resume(branch, turns, limits)
            }
            Kind::For(l)
                if l.iters.iter().flat_map(Iter::children).chain([&l.builder]).all(is_repeatable) =>
            {
                self.resume_loop(l, turns, limits)
            }
            _ => self.eval(expr).map(Ok),
        })
    }

    fn resume_loop(
        &mut self,
        l: &Loop,
        turns: &mut Vec<u64>,
        limits: StepLimits,
    ) -> Result<Stepped<'a>, RunError> {
        let run = self.open(l)?;
        let mut builder = run.builder.clone();
        for turn in turns.pop().unwrap_or(0)..run.turns {
            self.enter(l, &run, turn, builder)?;
            builder = match self.resume(&l.body.body, turns, limits)? {
                Ok(builder) => builder,
                paused => {
                    turns.push(turn);
                    return Ok(paused);
                }
            };
            turns.clear();
            if let Some(progress) = self.reason_to_pause(limits).filter(|_| turn + 1 < run.turns) {
                turns.push(turn + 1);
                return Ok(Err(progress));
            }
        }
        Ok(Ok(builder))
    }

    fn reason_to_pause(&self, limits: StepLimits) -> Option<Progress> {
        if self.states.iter().filter_map(|state| state.batched_rows()).any(|rows| rows >= limits.output_rows)
        {
            return Some(Progress::OutputFull);
        }
        let bytes: usize = self.states.iter().map(|state| arcweld_ir::State::bytes(*state)).sum();
        if bytes > limits.state_bytes {
            return Some(Progress::NeedsMemory);
        }
        (self.turns > limits.inner_iterations).then_some(Progress::Yielded)
    }

    fn open(&mut self, l: &Loop) -> Result<Run<'a>, RunError> {
        let sources: Vec<_> = l.iters.iter().map(|iter| self.source(iter)).collect::<Result<_, _>>()?;
        let builder = self.eval(&l.builder)?;
        let mut count = sources.iter().map(|source| source.count).min().unwrap_or(0);
        let mut is_incomplete = sources.iter().any(|source| source.is_incomplete);
        let mut known = sources.iter().filter(|source| !source.is_incomplete).map(|source| source.count);
        if known.next().is_some_and(|first| known.any(|other| other != first)) {
            self.recover(ErrorKind::LengthMismatch)?;
            (count, is_incomplete) = (0, true);
        }
        let lanes = SIMD_LANES as u64;
        let (first, turns) = match l.stepping {
            Stepping::Each => (0, count),
            Stepping::Simd => (0, count / lanes),
            Stepping::Fringe => (count - count % lanes, count % lanes),
        };
        Ok(Run { sources, builder, first, turns, is_incomplete })
    }

    fn source(&mut self, iter: &Iter) -> Result<Source<'a>, RunError> {
        let unknown = Source { data: None, start: 0, stride: 1, count: 0, is_incomplete: true };
        let (data, range) = match iter {
            Iter::Elements(data, range) => (Some(self.eval(data)?), range.as_ref()),
            Iter::Range(range) => (None, Some(range)),
        };
        let (data, bounds) = match (data, range.map(|range| self.bounds(range)).transpose()?) {
            (Some(Datum::Incomplete(data)), None) => {
                return Ok(Source { count: data.len() as u64, data: Some(data), ..unknown });
            }
            (Some(Datum::Vector(data)), None) => {
                let whole = [0, data.len() as i64, 1];
                (Some(data), whole)
            }
            (Some(Datum::Vector(data)), Some(Some(bounds))) => (Some(data), bounds),
            (None, Some(Some(bounds))) => (None, bounds),
            _ => return Ok(unknown),
        };
        let [start, end, stride] = bounds;
        let is_valid = match &data {
            Some(data) => 0 <= start && start <= end && end <= data.len() as i64,
            None => end <= start || end.checked_sub(start).is_some(),
        };
        if !is_valid || stride <= 0 {
            self.recover(ErrorKind::InvalidIterator)?;
            return Ok(unknown);
        }
        let count = if end <= start { 0 } else { end.abs_diff(start).div_ceil(stride as u64) };
        Ok(Source { data, start, stride, count, is_incomplete: false })
    }

    /// `None` if a bound is poison.
    fn bounds(&mut self, range: &Range) -> Result<Option<[i64; 3]>, RunError> {
        let bounds = [self.eval(&range.start)?, self.eval(&range.end)?, self.eval(&range.stride)?];
        let [Some(start), Some(end), Some(stride)] = bounds.map(|bound| bound.get()) else { return Ok(None) };
        Ok(Some([start, end, stride]))
    }

    /// Binds the parameters of a loop's body for one turn.
    fn enter(&mut self, l: &Loop, run: &Run<'a>, turn: u64, builder: Datum<'a>) -> Result<(), RunError> {
        self.tick()?;
        let index = if l.stepping == Stepping::Simd { turn * SIMD_LANES as u64 } else { run.first + turn };
        let mut read = |source: &Source<'a>| match l.stepping {
            Stepping::Simd => self.lanes(|_, lane| source.get(index + lane as u64)),
            Stepping::Each | Stepping::Fringe => source.get(index).or_else(|error| self.recover(error)),
        };
        let element = match &run.sources[..] {
            [only] => read(only)?,
            sources => Datum::Struct(sources.iter().map(read).collect::<Result<_, _>>()?),
        };
        let [builder_param, index_param, element_param] = &l.body.params;
        self.bind(&builder_param.symbol, builder);
        self.bind(&index_param.symbol, Datum::scalar(index as i64));
        self.bind(&element_param.symbol, element);
        Ok(())
    }

    pub(crate) fn iterate(&mut self, first: &Expr, step: &Lambda<1>) -> Evaluated<'a> {
        let mut value = self.eval(first)?;
        loop {
            self.tick()?;
            self.bind(&step.params[0].symbol, value);
            let next = self.eval(&step.body)?;
            match next.part(1).get() {
                Some(true) => value = next.part(0),
                Some(false) => return Ok(next.part(0)),
                None => return Ok(Datum::Poison),
            }
        }
    }

    pub(crate) fn sort(&mut self, vector: &Expr, order: &Lambda<2>) -> Evaluated<'a> {
        let Datum::Vector(sequence) = self.eval(vector)? else { return Ok(Datum::Poison) };
        let mut items: Vec<_> = sequence.iter().collect::<Result<_, _>>()?;
        let mut is_known = true;
        let mut width = 1;
        while width < items.len() {
            let mut merged = Vec::with_capacity(items.len());
            for runs in items.chunks(2 * width) {
                let (mut left, mut right) = runs.split_at(width.min(runs.len()));
                while let ([x, left_rest @ ..], [y, right_rest @ ..]) = (left, right) {
                    self.tick()?;
                    self.bind(&order.params[0].symbol, x.clone());
                    self.bind(&order.params[1].symbol, y.clone());
                    let sign: Option<i32> = self.eval(&order.body)?.get();
                    is_known &= sign.is_some();
                    if sign > Some(0) {
                        merged.push(y.clone());
                        right = right_rest;
                    } else {
                        merged.push(x.clone());
                        left = left_rest;
                    }
                }
                merged.extend(left.iter().chain(right).cloned());
            }
            (items, width) = (merged, 2 * width);
        }
        if is_known { Datum::vector(items, self.budget.empty_charge()) } else { Ok(Datum::Poison) }
    }
}

impl<'a> Source<'a> {
    fn get(&self, index: u64) -> Evaluated<'a> {
        let position = self.start + index as i64 * self.stride;
        self.data.as_ref().map_or(Ok(Datum::scalar(position)), |data| data.get(position as usize))
    }
}

/// Whether a resumed step may evaluate it again: it merges into no state, and calls nothing volatile.
fn is_repeatable(expr: &Expr) -> bool {
    match expr.kind() {
        // States are linear and have no `result`, so a value that is not a builder touches none.
        _ if !expr.ty().is_builder() => !expr.is_volatile(),
        Kind::Var(..) => true,
        Kind::Apply(Op::Field(_) | Op::MakeStruct, operands) => operands.iter().all(is_repeatable),
        _ => false,
    }
}
