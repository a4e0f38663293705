//! Fuses a loop with the *producers* of the vectors that it reads, so that those are never built.
//!
//! A producer is `result(for(.., appender, ..))`, in place or behind a variable that nothing else reads. One
//! that maps, merging once for each element, hands its iterators to the consumer's zip, which goes on checking
//! all the lengths. Any other, such as a filter or a flatten, takes the consumer's body in place of its merge.
//! That loses the consumer's index, so the consumer must use none and read nothing else.

use super::Map;
use super::effects::is_inert;
use super::loops::{Source, as_finished_loop, merged_item, only_item, pass, zip_loop, zipped};
use super::uses::Uses;
use super::walk::{Reach, as_apply, map_children, rejoin_lets, split_lets};
use crate::{
    Binding, Builder, Expr, Iter, Kind, Lambda, Loop, Op, Param, Stepping, Symbol, build, with_stack,
};

/// The most filters that one loop takes in at once, as each nests its body deeper.
const MAX_FILTERS: usize = 64;

pub(super) fn run(body: &Expr) -> Expr {
    Fuser { uses: Uses::of(body), producers: Map::default() }.rewrite(body)
}

struct Fuser {
    uses: Uses,
    /// The producers that are bound in the same region as all their uses, until they are fused.
    producers: Map<Symbol, Expr>,
}

fn as_producer(expr: &Expr) -> Option<&Loop> {
    let l = as_finished_loop(expr)?;
    let (Op::NewBuilder(builder), hint) = as_apply(&l.builder)? else { return None };
    (matches!(**builder, Builder::Appender(_)) && !expr.is_volatile() && hint.iter().all(is_inert))
        .then_some(l)
}

fn variable_of(iter: &Iter) -> Option<&Symbol> {
    match iter {
        Iter::Elements(data, None) if let Kind::Var(symbol, _) = data.kind() => Some(symbol),
        _ => None,
    }
}

/// The iterators of a loop that is taking in maps. A variable is among them only once.
#[derive(Default)]
struct Zip {
    /// `None` for one whose producer has been fused.
    sources: Vec<Option<Source>>,
    positions: Map<Symbol, usize>,
    /// The sources that may have become fit to fuse.
    pending: Vec<usize>,
    has_merged_any: bool,
}

impl Zip {
    /// Adds a loop's iterators, and gives the element that its body expects.
    fn add(&mut self, iters: &[Iter], uses: &mut Uses) -> Expr {
        let add = |iter: &Iter| {
            let mut position = self.sources.len();
            if let Some(symbol) = variable_of(iter) {
                position = *self.positions.entry(symbol.clone()).or_insert(position);
                if position < self.sources.len() {
                    uses.usage_mut(symbol).count -= 1;
                    self.has_merged_any = true;
                }
            }
            if position == self.sources.len() {
                self.sources.push(None);
            }
            self.pending.push(position);
            self.sources[position].get_or_insert_with(|| Source::new(iter)).element.var()
        };
        zipped(iters.iter().map(add).collect())
    }
}

impl Fuser {
    /// Consumers come before their producers, so a whole chain fuses in one pass.
    fn rewrite(&mut self, expr: &Expr) -> Expr {
        match expr.kind() {
            Kind::Let(bindings, body) => with_stack(|| self.rewrite_lets(expr, bindings, body)),
            Kind::For(l) if l.stepping == Stepping::Each => {
                let mut fused = self.fuse_maps(l);
                for _ in 0..MAX_FILTERS {
                    let Some(outer) = self.fuse_filter(fused.as_ref().unwrap_or(l)) else { break };
                    fused = Some(self.fuse_maps(&outer).unwrap_or(outer));
                }
                let expr = fused.map_or_else(|| expr.clone(), |l| expr.with_kind(Kind::For(Box::new(l))));
                map_children(&expr, |child, _| self.rewrite(child))
            }
            _ => map_children(expr, |child, _| self.rewrite(child)),
        }
    }

    fn rewrite_lets(&mut self, expr: &Expr, bindings: &[Binding], body: &Expr) -> Expr {
        let offer = |Binding { symbol, value }: &Binding| {
            let is_producer = self.uses.usage(symbol).reach == Reach::Always && as_producer(value).is_some();
            is_producer && self.producers.insert(symbol.clone(), value.clone()).is_none()
        };
        let offered: Vec<bool> = bindings.iter().map(offer).collect();
        let body = self.rewrite(body);
        let mut kept = Vec::with_capacity(bindings.len());
        for (Binding { symbol, value }, was_offered) in bindings.iter().zip(offered).rev() {
            if !was_offered || self.producers.remove(symbol).is_some() {
                kept.push(Binding { symbol: symbol.clone(), value: self.rewrite(value) });
            }
        }
        kept.reverse();
        rejoin_lets(expr, kept, body)
    }

    /// Applies `fuse` to the producer that only this iterator reads. If that works, the producer is gone.
    fn take_producer<T>(&mut self, iter: &Iter, fuse: impl FnOnce(&Loop) -> Option<T>) -> Option<T> {
        let Iter::Elements(data, None) = iter else { return None };
        let Kind::Var(symbol, _) = data.kind() else { return fuse(as_producer(data)?) };
        let producer = self.producers.get(symbol).filter(|_| self.uses.usage(symbol).count == 1)?;
        let fused = fuse(as_producer(producer)?)?;
        self.producers.remove(symbol);
        Some(fused)
    }

    fn fuse_maps(&mut self, consumer: &Loop) -> Option<Loop> {
        let [state, index, element] = &consumer.body.params;
        let mut zip = Zip::default();
        // A map is fused after all that read it, so these are in the reverse of their order of evaluation.
        let mut bindings = vec![pass(element, zip.add(&consumer.iters, &mut self.uses))];
        while let Some(position) = zip.pending.pop() {
            let Some(source) = &zip.sources[position] else { continue };
            let as_map = |l: &Loop| Some((only_item(&l.body.body, &l.body.params[0].var())?, l.clone()));
            let Some((item, map)) = self.take_producer(&source.iter, as_map) else { continue };
            bindings.push(pass(&source.element, item));
            zip.sources[position] = None;
            let [_, map_index, map_element] = &map.body.params;
            bindings.push(pass(map_element, zip.add(&map.iters, &mut self.uses)));
            if self.uses.usage(&map_index.symbol).count > 0 {
                self.uses.usage_mut(&index.symbol).count += 1;
                bindings.push(pass(map_index, index.var()));
            }
        }
        if bindings.len() == 1 && !zip.has_merged_any {
            return None;
        }
        bindings.reverse();
        let body = build::scope(bindings, consumer.body.body.clone());
        let sources = zip.sources.into_iter().flatten().collect();
        Some(zip_loop(sources, consumer.builder.clone(), [state.clone(), index.clone()], body))
    }

    fn fuse_filter(&mut self, consumer: &Loop) -> Option<Loop> {
        let [source] = &consumer.iters[..] else { return None };
        if self.uses.usage(&consumer.body.params[1].symbol).count > 0 {
            return None;
        }
        self.take_producer(source, |producer| {
            redirect_loop(producer, consumer.builder.clone(), &mut Some(&consumer.body))
        })
    }
}

/// The producer's loop, merging into `builder` through the consumer. That is taken, so as never to be copied.
fn redirect_loop(producer: &Loop, builder: Expr, consumer: &mut Option<&Lambda<3>>) -> Option<Loop> {
    let [appender, index, element] = &producer.body.params;
    let state = Param::new("b", builder.ty().clone());
    let had_consumer = consumer.is_some();
    let body = redirect(&producer.body.body, &appender.var(), &state.var(), consumer)?;
    let body = Lambda { params: [state, index.clone(), element.clone()], body };
    (had_consumer && consumer.is_none()).then(|| Loop {
        iters: producer.iters.clone(),
        stepping: producer.stepping,
        builder,
        body,
    })
}

fn redirect(body: &Expr, appender: &Expr, state: &Expr, consumer: &mut Option<&Lambda<3>>) -> Option<Expr> {
    let (bindings, tail) = split_lets(body);
    let tail = with_stack(|| match tail.kind() {
        _ if tail == appender => Some(state.clone()),
        Kind::If(condition, then, otherwise) => {
            let [then, otherwise] =
                [then, otherwise].map(|branch| redirect(branch, appender, state, consumer));
            Some(tail.with_kind(Kind::If(condition.clone(), then?, otherwise?)))
        }
        Kind::For(inner) if inner.builder == *appender => {
            Some(tail.with_kind(Kind::For(Box::new(redirect_loop(inner, state.clone(), consumer)?))))
        }
        _ => {
            let item = merged_item(tail, appender)?;
            let Lambda { params: [builder, _, element], body } = consumer.take()?;
            Some(build::scope(vec![pass(element, item.clone()), pass(builder, state.clone())], body.clone()))
        }
    })?;
    Some(build::scope(bindings.to_vec(), tail))
}
