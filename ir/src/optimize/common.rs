//! Computes each common subexpression once.
//!
//! A value is reused only where it has been computed on every path, and is bound in the region where it first
//! stood, so nothing leaves its guard. Nodes go by their position in the tree, parents first.

use super::cost::Cost;
use super::simplify::commutes;
use super::walk::{Reach, for_children, map_children, rejoin_lets};
use super::{Map, Set};
use crate::{Binding, Expr, Iter, Kind, LazyOp, Literal, Op, Param, Stepping, Symbol, with_stack};

pub(super) fn run(body: &Expr) -> Expr {
    let mut numbering = Numbering::default();
    numbering.number(body);
    let mut search = Search { numbers: &numbering.numbers, ..Search::default() };
    search.visit(body, 0);
    if search.repeats.is_empty() {
        return body.clone();
    }
    let firsts = search.repeats.values().copied().collect();
    Sharing { repeats: search.repeats, firsts, variables: Map::default(), position: 0 }.region(body)
}

/// A node without its children.
#[derive(PartialEq, Eq, Hash)]
enum Form<'a> {
    Literal(Literal),
    Str(&'a [u8]),
    Apply(&'a Op),
    Lazy(LazyOp),
    If,
    Let,
    /// A lambda's parameter, by the count of lambdas around it and its place, so that copies of a loop match.
    Param(usize, usize),
    /// A loop, by the count of lambdas around it and of the expressions in each iterator.
    For(usize, Stepping, Vec<usize>),
    Iterate(usize),
    Sort(usize),
    /// The node at this position, which is like no other.
    Unique(usize),
}

/// Gives nodes the same number if they compute the same.
#[derive(Default)]
struct Numbering<'a> {
    numbers: Vec<usize>,
    known: Map<(Form<'a>, Vec<usize>), usize>,
    variables: Map<&'a Symbol, usize>,
    lambdas: usize,
}

impl<'a> Numbering<'a> {
    fn intern(&mut self, form: Form<'a>, children: Vec<usize>) -> usize {
        let next = self.known.len();
        *self.known.entry((form, children)).or_insert(next)
    }

    fn number(&mut self, expr: &'a Expr) -> usize {
        let position = self.numbers.len();
        self.numbers.push(0);
        let (form, params): (Form<'a>, &[Param]) = match expr.kind() {
            Kind::Var(symbol, _) => {
                let number = self.variables.get(symbol).copied();
                let number = number.unwrap_or_else(|| self.intern(Form::Unique(position), Vec::new()));
                self.variables.insert(symbol, number);
                return number;
            }
            Kind::Literal(literal) => (Form::Literal(*literal), &[]),
            Kind::Str(bytes) => (Form::Str(bytes), &[]),
            Kind::Apply(Op::Call(_), _) if expr.is_volatile() => (Form::Unique(position), &[]),
            Kind::Apply(op, _) => (Form::Apply(op), &[]),
            Kind::Lazy(op, ..) => (Form::Lazy(*op), &[]),
            Kind::If(..) => (Form::If, &[]),
            Kind::Let(..) => (Form::Let, &[]),
            Kind::For(l) => {
                let parts = l.iters.iter().map(|iter| Iter::children(iter).count()).collect();
                (Form::For(self.lambdas, l.stepping, parts), &l.body.params)
            }
            Kind::Iterate(_, step) => (Form::Iterate(self.lambdas), &step.params),
            Kind::Sort(_, order) => (Form::Sort(self.lambdas), &order.params),
        };
        for (place, param) in params.iter().enumerate() {
            let number = self.intern(Form::Param(self.lambdas, place), Vec::new());
            self.variables.insert(&param.symbol, number);
        }
        let mut children = Vec::new();
        for_children(expr, |child, reach| {
            self.lambdas += usize::from(reach == Reach::Repeated);
            let number = self.number(child);
            self.lambdas -= usize::from(reach == Reach::Repeated);
            // Two builders that were made alike must still each be used.
            if let Kind::Let(bindings, _) = expr.kind()
                && let Some(binding) = bindings.get(children.len()).filter(|_| !child.ty().is_builder())
            {
                self.variables.insert(&binding.symbol, number);
            }
            children.push(number);
        });
        if matches!(form, Form::Apply(Op::Binary(op)) if commutes(*op)) {
            children.sort_unstable();
        }
        self.numbers[position] = self.intern(form, children);
        self.numbers[position]
    }
}

/// Finds the nodes whose value is already there.
#[derive(Default)]
struct Search<'a> {
    numbers: &'a [usize],
    /// The position of the node that computed each number on the way here, and those numbers in order.
    available: Map<usize, usize>,
    order: Vec<usize>,
    /// For each repeated node, the position of the first.
    repeats: Map<usize, usize>,
}

impl Search<'_> {
    fn visit(&mut self, expr: &Expr, position: usize) {
        let is_worth_sharing = Cost::of_node(expr) > Cost::Free && !expr.ty().is_builder();
        let number = self.numbers[position];
        if is_worth_sharing && let Some(first) = self.available.get(&number) {
            self.repeats.insert(position, *first);
            return;
        }
        let mut next = position + 1;
        for_children(expr, |child, reach| {
            let outer = self.order.len();
            self.visit(child, next);
            next += child.size();
            if reach != Reach::Always {
                for number in self.order.drain(outer..) {
                    self.available.remove(&number);
                }
            }
        });
        if is_worth_sharing {
            self.available.insert(number, position);
            self.order.push(number);
        }
    }
}

/// Binds each first node to a variable, and puts that in place of its repeats.
struct Sharing {
    repeats: Map<usize, usize>,
    firsts: Set<usize>,
    variables: Map<usize, Expr>,
    position: usize,
}

impl Sharing {
    fn region(&mut self, expr: &Expr) -> Expr {
        let mut bindings = Vec::new();
        let body = self.rewrite(expr, &mut bindings);
        rejoin_lets(expr, bindings, body)
    }

    fn rewrite(&mut self, expr: &Expr, bindings: &mut Vec<Binding>) -> Expr {
        let position = self.position;
        if let Some(first) = self.repeats.get(&position) {
            self.position += expr.size();
            return self.variables[first].clone();
        }
        self.position += 1;
        let rewritten = match expr.kind() {
            Kind::Let(inner, body) => with_stack(|| {
                for binding in inner {
                    let value = self.rewrite(&binding.value, bindings);
                    bindings.push(Binding { symbol: binding.symbol.clone(), value });
                }
                self.rewrite(body, bindings)
            }),
            _ => map_children(expr, |child, reach| match reach {
                Reach::Always => self.rewrite(child, bindings),
                Reach::Guarded | Reach::Repeated => self.region(child),
            }),
        };
        if !self.firsts.contains(&position) {
            return rewritten;
        }
        let binding = Binding::new("t", rewritten);
        let variable = binding.var();
        self.variables.insert(position, variable.clone());
        bindings.push(binding);
        variable
    }
}
