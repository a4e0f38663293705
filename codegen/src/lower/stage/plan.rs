//! Splits a loop's body into filters and a sink.

use std::collections::{HashMap, HashSet};

use arcweld_ir::{BinaryOp, Binding, Expr, Kind, LazyOp, Op, Param, Symbol, Type, UnaryOp, build};

use super::vectorize::is_narrow;

/// A longer chain of conditions stays in the sink, so that code grows no faster than the program.
const MOST_FILTERS: usize = 48;

/// A binding larger than this is computed once and stored, not again in each kernel that uses it.
const LARGEST_RECOMPUTED: usize = 24;

/// One conjunct, with the bindings that are computed just before it.
#[derive(Clone)]
pub(super) struct Filter {
    /// Gives `{keep, stored..}`.
    pub expr: Expr,
    /// The variables that later kernels read from buffers.
    pub stored: Vec<Param>,
    /// Whether it may change places with its like.
    pub is_movable: bool,
}

/// A body as `if(filter && .., sink, builder)`. Each part binds all that it needs but the loop's elements and
/// what earlier filters stored.
pub(super) struct Plan {
    pub filters: Vec<Filter>,
    pub sink: Expr,
}

pub(super) fn variables(expr: &Expr) -> impl Iterator<Item = &Symbol> {
    expr.descendants()
        .filter_map(|part| if let Kind::Var(symbol, _) = part.kind() { Some(symbol) } else { None })
}

/// The bindings that `expr` depends on or that are `required`, in order.
pub(super) fn needed(bindings: &[Binding], expr: &Expr, required: impl Fn(&Expr) -> bool) -> Vec<Binding> {
    let mut used: HashSet<&Symbol> = variables(expr).collect();
    let mut needed = Vec::new();
    for binding in bindings.iter().rev() {
        if used.contains(&binding.symbol) || required(&binding.value) {
            used.extend(variables(&binding.value));
            needed.push(binding.clone());
        }
    }
    needed.reverse();
    needed
}

/// Whether it must run on just the rows that reach it.
pub(super) fn is_pinned(expr: &Expr) -> bool {
    expr.can_fail() || expr.is_volatile()
}

fn is_worth_storing(expr: &Expr) -> bool {
    let is_slow = |part: &Expr| match part.kind() {
        Kind::Apply(Op::Unary(op), _) => *op >= UnaryOp::Exp,
        Kind::Apply(op, _) => {
            matches!(op, Op::Call(_) | Op::OptLookup | Op::KeyExists | Op::ToVec | Op::Serialize | Op::Result)
        }
        kind => matches!(kind, Kind::Sort(..)),
    };
    is_pinned(expr) || expr.size() > LARGEST_RECOMPUTED || expr.descendants().any(is_slow)
}

/// The bindings that are costly by themselves, and the numbers that end a long chain of cheap ones.
fn worth_storing(bindings: &[Binding]) -> Vec<Binding> {
    let mut chains: HashMap<&Symbol, usize> = HashMap::new();
    let mut stored = Vec::new();
    for binding in bindings {
        if is_worth_storing(&binding.value) {
            stored.push(binding.clone());
            continue;
        }
        let before = variables(&binding.value).filter_map(|symbol| chains.get(symbol)).max();
        let chain = binding.value.size() + before.unwrap_or(&0);
        chains.insert(&binding.symbol, chain);
        stored.extend((chain > LARGEST_RECOMPUTED && is_narrow(binding.value.ty())).then(|| binding.clone()));
    }
    stored
}

fn conjuncts(condition: &Expr) -> Vec<Expr> {
    let (mut pending, mut conjuncts) = (vec![condition], Vec::new());
    while let Some(expr) = pending.pop() {
        match expr.kind() {
            _ if pending.len() + conjuncts.len() >= MOST_FILTERS => conjuncts.push(expr.clone()),
            Kind::Lazy(LazyOp::And, left, right) => pending.extend([right, left]),
            Kind::Apply(Op::Binary(BinaryOp::And), both) if !is_pinned(&both[1]) => {
                pending.extend(both.iter().rev())
            }
            _ => conjuncts.push(expr.clone()),
        }
    }
    conjuncts
}

impl Filter {
    /// Its bindings and its condition, unless it stores values.
    pub fn condition(&self) -> Option<(&[Binding], &Expr)> {
        let (bindings, results) = match self.expr.kind() {
            Kind::Let(bindings, results) => (&bindings[..], results),
            _ => (&[][..], &self.expr),
        };
        let [condition] = results.kind().children()[..] else { return None };
        Some((bindings, condition))
    }

    /// The dictionary and the key, if all that it does is `keyexists` of a key that is cheap to compute.
    pub fn membership(&self) -> Option<(&Expr, Expr)> {
        let (bindings, condition) = self.condition()?;
        let Kind::Apply(Op::KeyExists, operands) = condition.kind() else { return None };
        let key = build::scope(bindings.to_vec(), operands[1].clone());
        (!is_worth_storing(&key)).then_some((&operands[0], key))
    }
}

impl Plan {
    pub fn new(body: &Expr, builder: &Symbol) -> Plan {
        let is_unchanged = |expr: &Expr| matches!(expr.kind(), Kind::Var(symbol, _) if symbol == builder);
        let (mut pending, mut steps, mut rest) = (Vec::new(), Vec::new(), body);
        while steps.len() < MOST_FILTERS {
            let conditions;
            (conditions, rest) = match rest.kind() {
                Kind::Let(bindings, inner)
                    if !bindings.iter().any(|binding| binding.value.ty().is_builder()) =>
                {
                    pending.extend_from_slice(bindings);
                    (vec![], inner)
                }
                Kind::If(condition, then, otherwise) if is_unchanged(otherwise) => {
                    (conjuncts(condition), then)
                }
                Kind::If(condition, then, otherwise) if is_unchanged(then) => {
                    (vec![!condition.clone()], otherwise)
                }
                _ => break,
            };
            for condition in conditions {
                let bindings = needed(&pending, &condition, is_pinned);
                let stored = worth_storing(&bindings);
                pending.retain(|binding| stored.iter().all(|stored| stored.symbol != binding.symbol));
                steps.push((bindings, condition, stored));
            }
        }

        let sink = build::scope(needed(&pending, rest, is_pinned), rest.clone());
        let mut used_later: HashSet<Symbol> = variables(&sink).cloned().collect();
        let filter = |(bindings, condition, mut stored): (Vec<Binding>, Expr, Vec<Binding>)| {
            debug_assert_eq!(*condition.ty(), Type::BOOL);
            stored.retain(|binding| used_later.contains(&binding.symbol));
            let expr = build::scope(
                bindings,
                build::record([condition].into_iter().chain(stored.iter().map(Binding::var))),
            );
            used_later.extend(variables(&expr).cloned());
            let stored: Vec<_> = stored
                .into_iter()
                .map(|stored| Param { ty: stored.value.ty().clone(), symbol: stored.symbol })
                .collect();
            Filter { is_movable: stored.is_empty() && !is_pinned(&expr), expr, stored }
        };
        let mut filters: Vec<_> = steps.into_iter().rev().map(filter).collect();
        filters.reverse();
        Plan { filters, sink }
    }
}
