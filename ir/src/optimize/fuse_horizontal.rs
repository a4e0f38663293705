//! Fuses independent loops of a region that read the same data into one loop over a struct of builders.
//!
//! Loops that share an iterator must have one length, so the union of their zips checks nothing new.

use super::Map;
use super::effects::consumes_builder;
use super::loops::{Source, as_finished_loop, pass, zip_loop, zipped};
use super::walk::{Reach, for_children, is_constant, is_path, map_children, rejoin_lets, split_lets};
use crate::{Binding, Expr, Iter, Kind, Loop, Param, Symbol, Type, build, with_stack};

/// Beyond this many builders a loop runs out of registers, and gains nothing more.
const MAX_LOOPS: usize = 16;

pub(super) fn run(region: &Expr) -> Expr {
    let region = rewrite_inner_regions(region);
    let (bindings, body) = split_lets(&region);
    let statements = || bindings.iter().map(|binding| &binding.value).chain([body]);
    let mut plan = Plan::default();
    for (position, statement) in statements().enumerate() {
        plan.collect(statement, position, bindings);
    }
    if plan.groups.iter().all(|group| group.loops.len() == 1) {
        return region;
    }

    let fused: Vec<Option<Binding>> = plan.groups.iter().map(Group::fuse).collect();
    let mut results = plan
        .places
        .iter()
        .map(|place| place.and_then(|(group, field)| Some(fused[group].as_ref()?.var().field(field))));
    let mut waiting = plan.groups.iter().zip(&fused).peekable();
    let mut rewritten = Vec::new();
    let mut tail = body.clone();
    for (position, statement) in statements().enumerate() {
        while let Some((_, binding)) = waiting.next_if(|(group, _)| group.position == position) {
            rewritten.extend(binding.clone());
        }
        tail = replace_loops(statement, &mut results);
        rewritten.extend(
            bindings.get(position).map(|old| Binding { symbol: old.symbol.clone(), value: tail.clone() }),
        );
    }
    rejoin_lets(&region, rewritten, tail)
}

fn rewrite_inner_regions(expr: &Expr) -> Expr {
    map_children(expr, |child, reach| match reach {
        Reach::Always => rewrite_inner_regions(child),
        Reach::Guarded | Reach::Repeated => run(child),
    })
}

/// Whether the loops in this child of a statement can move to the front of it.
fn is_open(child: &Expr, reach: Reach) -> bool {
    reach == Reach::Always && !matches!(child.kind(), Kind::Let(..))
}

fn replace_loops(expr: &Expr, results: &mut impl Iterator<Item = Option<Expr>>) -> Expr {
    match as_finished_loop(expr) {
        Some(_) => results.next().flatten().unwrap_or_else(|| expr.clone()),
        None if !is_open(expr, Reach::Always) => expr.clone(),
        None => map_children(expr, |child, reach| {
            if is_open(child, reach) { replace_loops(child, results) } else { child.clone() }
        }),
    }
}

/// Whether equal iterators of this kind are known to give the same, and cheap to compare.
fn is_shareable(iter: &Iter) -> bool {
    iter.children().all(|part| is_path(part) || is_constant(part))
}

/// Loops that will run as one, just before the statement that holds the first.
struct Group<'a> {
    position: usize,
    loops: Vec<&'a Loop>,
}

#[derive(Default)]
struct Plan<'a> {
    groups: Vec<Group<'a>>,
    /// The latest group that reads each iterator.
    readers: Map<&'a Iter, usize>,
    /// The group of each loop, in order, and its field there.
    places: Vec<Option<(usize, usize)>>,
    /// The position of each of the region's bindings so far.
    positions: Map<&'a Symbol, usize>,
}

impl<'a> Plan<'a> {
    fn collect(&mut self, expr: &'a Expr, position: usize, bindings: &'a [Binding]) {
        if let Some(l) = as_finished_loop(expr) {
            let known = self.positions.len();
            self.positions.extend((known..position).map(|at| (&bindings[at].symbol, at)));
            let place =
                (!expr.is_volatile() && !consumes_builder(expr)).then(|| self.place(expr, l, position));
            self.places.push(place);
        } else if is_open(expr, Reach::Always) {
            for_children(expr, |child, reach| {
                if is_open(child, reach) {
                    with_stack(|| self.collect(child, position, bindings));
                }
            });
        }
    }

    fn place(&mut self, expr: &Expr, l: &'a Loop, position: usize) -> (usize, usize) {
        let shareable = || l.iters.iter().filter(|iter| is_shareable(iter));
        let latest = shareable().filter_map(|iter| self.readers.get(iter).copied()).max();
        let joined = latest.filter(|group| {
            let group = &self.groups[*group];
            let is_bound_later = |part: &Expr| {
                matches!(part.kind(), Kind::Var(symbol, _) if self.positions.get(symbol) >= Some(&group.position))
            };
            group.loops.len() < MAX_LOOPS && !expr.descendants().any(is_bound_later)
        });
        let group = joined.unwrap_or_else(|| {
            self.groups.push(Group { position, loops: Vec::new() });
            self.groups.len() - 1
        });
        self.readers.extend(shareable().map(|iter| (iter, group)));
        self.groups[group].loops.push(l);
        (group, self.groups[group].loops.len() - 1)
    }
}

impl Group<'_> {
    /// The results of all its loops, as a struct, unless there is only one.
    fn fuse(&self) -> Option<Binding> {
        if self.loops.len() == 1 {
            return None;
        }
        let builders = build::record(self.loops.iter().map(|l| l.builder.clone()));
        let [state, index] = [Param::new("b", builders.ty().clone()), Param::new("i", Type::I64)];
        let mut sources = Vec::new();
        let mut shared: Map<&Iter, Expr> = Map::default();
        let mut bodies = Vec::new();
        for (field, l) in self.loops.iter().enumerate() {
            let elements = l.iters.iter().map(|iter| {
                let mut add = || {
                    sources.push(Source::new(iter));
                    sources[sources.len() - 1].element.var()
                };
                if is_shareable(iter) { shared.entry(iter).or_insert_with(add).clone() } else { add() }
            });
            let arguments = [state.var().field(field), index.var(), zipped(elements.collect())];
            let bindings = l.body.params.iter().zip(arguments).map(|(param, argument)| pass(param, argument));
            bodies.push(build::scope(bindings.collect(), l.body.body.clone()));
        }
        let fused = zip_loop(sources, builders, [state, index], build::record(bodies));
        Some(Binding::new("results", Expr::new(Kind::For(Box::new(fused))).result()))
    }
}
