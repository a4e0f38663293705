//! Moves expensive work that cannot fail out of the loops whose variables it does not use.
//!
//! Work of unbounded cost stays inside its guard. A node's *level* is the count of lambdas around it.

use super::Map;
use super::cost::Cost;
use super::walk::{Reach, map_children, rejoin_lets};
use crate::{Binding, Expr, Kind, Param, Symbol, build, with_stack};

/// The levels that an expression depends on, a bit for each. Level 0 is always there.
type Levels = u64;

pub(super) fn run(body: &Expr) -> Expr {
    Hoister::default().rewrite(body, 0).0
}

#[derive(Default)]
struct Hoister {
    variables: Map<Symbol, Levels>,
    /// For each lambda around this node, outermost first, what is to be bound just before it.
    hoisted: Vec<Vec<Binding>>,
}

impl Hoister {
    /// `guard` is the level of the innermost guard.
    fn rewrite(&mut self, expr: &Expr, guard: usize) -> (Expr, Levels) {
        let level = self.hoisted.len();
        let params: &[Param] = match expr.kind() {
            _ if level + 1 == Levels::BITS as usize => return (expr.clone(), Levels::MAX),
            Kind::Var(symbol, _) => return (expr.clone(), self.variables.get(symbol).copied().unwrap_or(1)),
            Kind::Let(bindings, body) => {
                return with_stack(|| self.rewrite_lets(expr, bindings, body, guard));
            }
            Kind::For(l) => &l.body.params,
            Kind::Iterate(_, step) => &step.params,
            Kind::Sort(_, order) => &order.params,
            _ => &[],
        };
        self.variables.extend(params.iter().map(|param| (param.symbol.clone(), 2 << level)));
        let cost = Cost::of_node(expr);
        let mut levels = if cost == Cost::Unbounded { 1 << guard } else { 1 };
        let mut before = Vec::new();
        let rewritten = map_children(expr, |child, reach| {
            if reach == Reach::Repeated {
                self.hoisted.push(Vec::new());
            }
            let (child, needs) = self.rewrite(child, if reach == Reach::Guarded { level } else { guard });
            levels |= needs & ((2 << level) - 1);
            if reach == Reach::Repeated {
                before = self.hoisted.pop().unwrap_or_default();
            }
            child
        });
        let rewritten = build::scope(before, rewritten);
        if cost < Cost::Expensive || !self.can_hoist(&rewritten, levels) {
            return (rewritten, levels);
        }
        let binding = Binding::new("h", rewritten);
        let variable = binding.var();
        self.hoisted[levels.ilog2() as usize].push(binding);
        (variable, levels)
    }

    fn rewrite_lets(
        &mut self,
        expr: &Expr,
        bindings: &[Binding],
        body: &Expr,
        guard: usize,
    ) -> (Expr, Levels) {
        let mut kept = Vec::with_capacity(bindings.len());
        let mut levels = 1;
        for Binding { symbol, value } in bindings {
            let (value, mut needs) = self.rewrite(value, guard);
            let binding = Binding { symbol: symbol.clone(), value };
            // An invariant binding goes too, or what uses it could not.
            if self.can_hoist(&binding.value, needs) {
                self.hoisted[needs.ilog2() as usize].push(binding);
            } else {
                needs |= 1 << self.hoisted.len();
                kept.push(binding);
            }
            self.variables.insert(symbol.clone(), needs);
            levels |= needs;
        }
        let (body, needs) = self.rewrite(body, guard);
        (rejoin_lets(expr, kept, body), levels | needs)
    }

    /// A builder's variable is always of this level, so what consumes one is never invariant.
    fn can_hoist(&self, expr: &Expr, levels: Levels) -> bool {
        let is_invariant = (levels.ilog2() as usize) < self.hoisted.len();
        is_invariant && !expr.can_fail() && !expr.is_volatile() && !expr.ty().is_builder()
    }
}
