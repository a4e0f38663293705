//! Puts values in place of their variables, takes structs apart, and gathers each region's `let`s at its head.
//!
//! Names and constants go anywhere. Any other value moves only to its single use, never into a lambda, and
//! into a guard only if it cannot fail.

use super::Map;
use super::effects::{is_inert, may_drop};
use super::uses::{Usage, Uses};
use super::walk::{Reach, as_apply, is_constant, is_path, map_children, rejoin_lets};
use crate::{Binding, Expr, Kind, Op, Symbol, with_stack};

/// Deeper values stay bound, so that a long chain of `let`s does not become a deep tree.
const MAX_INLINED_DEPTH: usize = 32;

pub(super) fn run(body: &Expr) -> Expr {
    Inliner { uses: Uses::of(body), values: Map::default(), fields: Map::default() }.region(body)
}

struct Inliner {
    uses: Uses,
    values: Map<Symbol, Expr>,
    /// The fields of the structs that were taken apart.
    fields: Map<Symbol, Vec<Expr>>,
}

impl Inliner {
    fn region(&mut self, expr: &Expr) -> Expr {
        let mut kept = Vec::new();
        let body = self.rewrite(expr, &mut kept);
        rejoin_lets(expr, kept, body)
    }

    fn rewrite(&mut self, expr: &Expr, kept: &mut Vec<Binding>) -> Expr {
        match expr.kind() {
            Kind::Var(symbol, _) => self.values.get(symbol).unwrap_or(expr).clone(),
            Kind::Apply(Op::Field(index), record)
                if let Kind::Var(symbol, _) = record[0].kind()
                    && let Some(fields) = self.fields.get(symbol) =>
            {
                fields[*index].clone()
            }
            Kind::Let(bindings, body) => with_stack(|| {
                for binding in bindings {
                    let value = self.rewrite(&binding.value, kept);
                    self.bind(binding.symbol.clone(), value, kept);
                }
                self.rewrite(body, kept)
            }),
            _ => {
                let expr = map_children(expr, |child, reach| match reach {
                    Reach::Always => self.rewrite(child, kept),
                    Reach::Guarded | Reach::Repeated => self.region(child),
                });
                field_of_new_struct(&expr).unwrap_or(expr)
            }
        }
    }

    fn bind(&mut self, symbol: Symbol, value: Expr, kept: &mut Vec<Binding>) {
        let is_only_projected = self.uses.is_only_projected(&symbol);
        if is_only_projected && let Some((Op::MakeStruct, fields)) = as_apply(&value) {
            let place = |(index, field): (usize, &Expr)| {
                if may_inline(field, self.uses.field_usage(&symbol, index)) {
                    return field.clone();
                }
                let binding = Binding::new(symbol.name(), field.clone());
                kept.push(binding.clone());
                binding.var()
            };
            let fields = fields.iter().enumerate().map(place).collect();
            self.fields.insert(symbol, fields);
            return;
        }
        // Builders are taken out of a struct only through its name.
        let needs_name = is_only_projected && value.ty().is_builder() && !is_path(&value);
        if !needs_name && may_inline(&value, self.uses.usage(&symbol)) {
            self.values.insert(symbol, value);
        } else {
            kept.push(Binding { symbol, value });
        }
    }
}

fn may_inline(value: &Expr, usage: Usage) -> bool {
    if is_constant(value) || matches!(value.kind(), Kind::Var(..)) {
        return true;
    }
    let can_move = usage.count == 1 && value.depth() <= MAX_INLINED_DEPTH && !value.is_volatile();
    match usage.reach {
        Reach::Always => is_path(value) || can_move,
        Reach::Guarded => is_path(value) || (can_move && is_inert(value)),
        Reach::Repeated => false,
    }
}

/// `{x, y}.$1` is `y`.
fn field_of_new_struct(expr: &Expr) -> Option<Expr> {
    let (Op::Field(index), [record]) = as_apply(expr)? else { return None };
    let (Op::MakeStruct, fields) = as_apply(record)? else { return None };
    let others_can_go = fields.iter().enumerate().all(|(at, field)| at == *index || may_drop(field));
    others_can_go.then(|| fields[*index].clone())
}
