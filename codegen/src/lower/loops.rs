//! `for` and `iterate`, a row at a time. [`stage`](super::stage) has the loops that run in blocks.

use std::rc::Rc;

use arcweld_ir::{
    Builder, ErrorKind, Expr, Iter, Kind, Lambda, Loop, Op, Param, SIMD_LANES, Stepping, Type, build,
    with_stack,
};

use super::collections::is_constant_vector;
use super::columns::Reader;
use super::pause::tail_loops;
use super::val::Val;
use super::{Lowering, callee};
use crate::ssa::{Binary, Ty, Value};

/// An iterator with its expressions evaluated. Its element `k` is at `start + stride * k`.
#[derive(Clone)]
pub(super) struct Source {
    /// The vector or the column, unless the elements are those numbers themselves.
    pub data: Option<(Type, Val)>,
    pub start: Value,
    pub stride: Value,
}

/// A loop's body, with a variable for each source in place of the index and the zipped element.
pub(super) struct Body {
    pub builder: Param,
    pub sources: Vec<(Param, Source)>,
    pub stepping: Stepping,
    pub expr: Expr,
    /// Whether the optimizer chose it for staging.
    pub is_staged: bool,
}

/// Replaces `zipped` by the variables of its fields, so that each is read only where it is used.
fn unzip(expr: &Expr, zipped: &Param, fields: &[Param]) -> Expr {
    let is_zipped = |expr: &Expr| matches!(expr.kind(), Kind::Var(symbol, _) if *symbol == zipped.symbol);
    match expr.kind() {
        Kind::Apply(Op::Field(index), operands) if is_zipped(&operands[0]) => fields[*index].var(),
        _ if is_zipped(expr) => build::record(fields.iter().map(Param::var)),
        _ => with_stack(|| expr.map_children(|child| unzip(child, zipped, fields))),
    }
}

/// Whether evaluating an expression leaves objects in the context.
fn allocates(expr: &Expr) -> bool {
    expr.descendants().any(|expr| match expr.kind() {
        Kind::Apply(op @ Op::MakeVector(_), operands) => !is_constant_vector(op, operands),
        Kind::Apply(Op::NewBuilder(builder), _) => !matches!(**builder, Builder::Merger(_)),
        Kind::Apply(Op::Slice, _) => matches!(expr.ty(), Type::Column(_)),
        Kind::Apply(Op::Call(_), _) => expr.ty().scalar().is_none(),
        Kind::Apply(op, _) => matches!(op, Op::ToVec | Op::Serialize | Op::Deserialize(_)),
        kind => matches!(kind, Kind::Sort(..)),
    })
}

/// Whether what a loop carries can point to such an object. A batcher copies its strings.
fn can_point(carried: &Type) -> bool {
    carried.leaves().into_iter().any(|leaf| match leaf {
        Type::Builder(builder) if matches!(**builder, Builder::Batcher(_)) => false,
        _ => {
            leaf.any(&mut |part| matches!(part, Type::Str | Type::Vec(_) | Type::Column(_) | Type::Dict(..)))
        }
    })
}

impl Lowering<'_> {
    /// A source, and how many elements it has.
    fn source(&self, iter: &Iter) -> (Source, Value) {
        let (data, range) = match iter {
            Iter::Elements(data, range) => (Some((data.ty().clone(), self.expr(data))), range.as_ref()),
            Iter::Range(range) => (None, Some(range)),
        };
        let len = data.as_ref().map(|(ty, val)| self.len(ty, val));
        let Some(range) = range else {
            return (Source { data, start: self.word(0), stride: self.word(1) }, len.expect("it has data"));
        };
        let [start, end, stride] =
            [&range.start, &range.end, &range.stride].map(|bound| self.expr(bound).one());
        let span = self.select(self.slt(start, end), self.sub(end, start), 0);
        let outside = len.map_or(self.slt(span, 0), |len| self.or(self.ult(end, start), self.ult(len, end)));
        let stalls = self.sle(stride, 0);
        self.raise_if(self.or(outside, stalls), ErrorKind::InvalidIterator);
        let count =
            self.binary(Binary::UDiv, self.add(span, self.sub(stride, 1)), self.select(stalls, 1, stride));
        (Source { data, start, stride }, count)
    }

    pub fn for_loop(&self, expr: &Expr, l: &Loop) -> Val {
        let (sources, counts): (Vec<_>, Vec<_>) = l.iters.iter().map(|iter| self.source(iter)).unzip();
        let differ = counts[1..]
            .iter()
            .fold(self.truth(false), |differ, count| self.or(differ, self.ne(*count, counts[0])));
        self.raise_if(differ, ErrorKind::LengthMismatch);
        let builder = self.expr(&l.builder);
        self.read_ahead(&l.body.body);

        let [builder_param, index, element] = &l.body.params;
        let (mut params, body) = match &element.ty {
            Type::Struct(types) if sources.len() > 1 => {
                let fields: Vec<_> =
                    types.iter().map(|ty| Param::new(element.symbol.name(), ty.clone())).collect();
                (fields.clone(), unzip(&l.body.body, element, &fields))
            }
            _ => (vec![element.clone()], l.body.body.clone()),
        };
        params.push(index.clone());
        let indices = Source { data: None, start: self.word(0), stride: self.word(1) };
        // Going on in mid-block makes the block's calls again.
        let would_repeat_calls = body.is_volatile() && !tail_loops(&body).is_empty();
        let mut body = Body {
            builder: builder_param.clone(),
            sources: params.into_iter().zip(sources.into_iter().chain([indices])).collect(),
            stepping: l.stepping,
            expr: body,
            is_staged: l.stepping == Stepping::Each
                && expr.flag("vectorize") == Some(true)
                && !would_repeat_calls,
        };
        let whole_groups = self.and(counts[0], -(SIMD_LANES as i64));
        let count = match l.stepping {
            Stepping::Each => counts[0],
            Stepping::Simd => self.ushr(counts[0], SIMD_LANES.ilog2()),
            Stepping::Fringe => {
                body.sources
                    .iter_mut()
                    .for_each(|(_, source)| source.start = self.position(source, whole_groups));
                self.sub(counts[0], whole_groups)
            }
        };
        if self.loop_depth.get() == 0 && !self.unit.is_streaming {
            return self.parallel_loop(expr, &body, count, &builder);
        }
        self.pausing(expr, count, |start| self.run_loop(&body, start, count, &builder))
    }

    pub fn position(&self, source: &Source, index: Value) -> Value {
        self.add(source.start, self.mul(index, source.stride))
    }

    /// A reader whose index 0 is at position `first` of a source's data.
    pub fn open(&self, source: &Source, first: Value) -> Reader {
        match &source.data {
            None => Reader::Numbers { start: first, stride: self.word(1) },
            Some((Type::Column(ty), column)) => Reader::Column(self.open_column(*ty, column.one(), first)),
            Some((ty, vector)) => {
                let element = self.unit.shape(ty).inner().clone();
                Reader::Vector { start: self.element(vector.pair().0, first, element.size), element }
            }
        }
    }

    /// Runs the iterations from `start` up to `end`.
    pub fn run_loop(&self, body: &Body, start: Value, end: Value, builder: &Val) -> Val {
        if body.is_staged {
            return self.inside_loop(|| self.staged_loop(body, start, end, builder));
        }
        let readers: Vec<_> =
            body.sources.iter().map(|(_, source)| Rc::new(self.open(source, self.word(0)))).collect();
        let mark = self.mark(&body.expr, &body.builder.ty);
        self.count((start, end, 1), builder, |iteration, builder| {
            self.bind(&body.builder.symbol, builder);
            let index = self.mul(iteration, if body.stepping == Stepping::Simd { SIMD_LANES } else { 1 });
            for ((param, source), reader) in body.sources.iter().zip(&readers) {
                if body.stepping == Stepping::Simd && source.data.is_some() {
                    self.bind(&param.symbol, self.read_simd(source, reader, index));
                } else {
                    self.bind_element(&param.symbol, reader, self.position(source, index));
                }
            }
            let builder = self.inside_loop(|| self.at_iteration(iteration, &body.expr));
            self.release(mark);
            self.check_cancellation();
            self.count_iterations(self.word(1), self.loop_depth.get());
            self.pause_if_due(&body.builder.ty, &builder, self.add(iteration, 1), end, || builder.clone());
            builder
        })
    }

    fn read_simd(&self, source: &Source, reader: &Reader, index: Value) -> Val {
        if self.known(source.stride) == Some(1) {
            return self
                .with_lanes(SIMD_LANES as u8, || self.read_element(reader, self.position(source, index)));
        }
        let lane = |lane| self.read_element(reader, self.position(source, self.add(index, lane))).one();
        self.gather_lanes((0..SIMD_LANES).map(lane).collect()).into()
    }

    pub fn with_lanes<R>(&self, lanes: u8, code: impl FnOnce() -> R) -> R {
        let outer = self.lanes.replace(lanes);
        let result = code();
        self.lanes.set(outer);
        result
    }

    pub fn inside_loop<R>(&self, code: impl FnOnce() -> R) -> R {
        self.loop_depth.update(|depth| depth + 1);
        let result = code();
        self.loop_depth.update(|depth| depth - 1);
        result
    }

    /// A point to free back to after each iteration, if the body allocates and nothing of that can survive it.
    pub fn mark(&self, body: &Expr, carried: &Type) -> Option<Value> {
        (!can_point(carried) && allocates(body))
            .then(|| self.call(Ty::WORD, callee!(context::mark), &[self.context]))
    }

    pub fn release(&self, mark: Option<Value>) {
        mark.into_iter().for_each(|mark| self.call_void(callee!(context::release), &[self.context, mark]));
    }

    pub fn iterate(&self, first: &Expr, step: &Lambda<1>) -> Val {
        let first = self.expr(first);
        self.read_ahead(&step.body);
        let mark = self.mark(&step.body, &step.params[0].ty);
        self.repeat(&first, |value| {
            self.bind(&step.params[0].symbol, value);
            let result = self.inside_loop(|| self.expr(&step.body));
            self.release(mark);
            self.check_cancellation();
            self.count_iterations(self.word(1), self.loop_depth.get());
            (result.fields()[1].one(), result.fields()[0].clone())
        })
    }
}
