//! Drops bindings that nothing uses, and loops that merge nothing.
//!
//! An unused iterator stays in its zip: its length is still checked, and backends do not load its elements.

use super::Set;
use super::effects::{consumes_builder, may_drop};
use super::walk::{map_children, rejoin_lets};
use crate::{Binding, Expr, Iter, Kind, Symbol, typing, with_stack};

pub(super) fn run(body: &Expr) -> Expr {
    rewrite(body, &mut Set::default())
}

fn rewrite(expr: &Expr, used: &mut Set<Symbol>) -> Expr {
    match expr.kind() {
        Kind::Var(symbol, _) => {
            used.insert(symbol.clone());
            expr.clone()
        }
        // Going backwards, what only dead bindings use is dead too.
        Kind::Let(bindings, body) => with_stack(|| {
            let body = rewrite(body, used);
            let mut kept = Vec::with_capacity(bindings.len());
            for Binding { symbol, value } in bindings.iter().rev() {
                if used.contains(symbol) || !may_drop(value) {
                    kept.push(Binding { symbol: symbol.clone(), value: rewrite(value, used) });
                }
            }
            kept.reverse();
            rejoin_lets(expr, kept, body)
        }),
        Kind::For(l)
            if matches!(l.body.body.kind(), Kind::Var(..))
                && !typing::can_raise(expr.kind())
                && l.iters
                    .iter()
                    .flat_map(Iter::children)
                    .all(|data| !data.can_fail() && !consumes_builder(data)) =>
        {
            with_stack(|| rewrite(&l.builder, used))
        }
        _ => map_children(expr, |child, _| rewrite(child, used)),
    }
}
