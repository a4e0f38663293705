//! Takes the arithmetic out of a sink that runs row by row, so that a SIMD kernel can do it first.

use std::collections::HashSet;

use arcweld_ir::{Binding, CastMode, Expr, Kind, Op, Param, Scalar, Symbol, build, with_stack};

use super::plan::{Filter, needed, variables};

/// Fewer operations than this cost less than the store and the load between two kernels.
const FEWEST_OPERATIONS: usize = 3;

struct Hoister<F> {
    vectorizes: F,
    /// What the SIMD kernel can compute.
    bindings: Vec<Binding>,
    stored: Vec<Binding>,
    /// The sink's own variables that it cannot.
    row_only: HashSet<Symbol>,
}

/// A filter that keeps every row and stores values, and the sink that reads them; if there are any.
pub(super) fn hoist(sink: &Expr, vectorizes: impl Fn(&Expr) -> bool) -> Option<(Filter, Expr)> {
    let mut hoister =
        Hoister { vectorizes, bindings: Vec::new(), stored: Vec::new(), row_only: HashSet::new() };
    let rest = hoister.rewrite(sink);
    let Hoister { bindings, stored, .. } = hoister;
    let results = build::record(
        [build::literal(true)].into_iter().chain(stored.iter().map(|stored| stored.value.clone())),
    );
    let expr = build::scope(needed(&bindings, &results, |_| false), results);
    let stored: Vec<_> = stored
        .into_iter()
        .map(|stored| Param { ty: stored.value.ty().clone(), symbol: stored.symbol })
        .collect();
    (!stored.is_empty()).then_some((Filter { expr, stored, is_movable: false }, rest))
}

impl<F: Fn(&Expr) -> bool> Hoister<F> {
    fn accepts(&self, expr: &Expr) -> bool {
        expr.ty().scalar().is_some()
            && (self.vectorizes)(expr)
            && !variables(expr).any(|symbol| self.row_only.contains(symbol))
    }

    /// Rewrites the parts that are evaluated for every row.
    fn rewrite(&mut self, expr: &Expr) -> Expr {
        let is_operation = |part: &&Expr| {
            matches!(
                part.kind(),
                Kind::If(..) | Kind::Lazy(..) | Kind::Apply(Op::Unary(_) | Op::Binary(_) | Op::Select, _)
            )
        };
        with_stack(|| match expr.kind() {
            _ if self.accepts(expr) => {
                let is_worthwhile =
                    expr.can_fail() || expr.descendants().filter(is_operation).count() >= FEWEST_OPERATIONS;
                if is_worthwhile { self.store(expr) } else { expr.clone() }
            }
            Kind::Let(bindings, _) => {
                let mut bindings = bindings.iter();
                expr.map_children(|child| {
                    match bindings.next() {
                        Some(binding) if self.accepts(child) => self.bindings.push(binding.clone()),
                        binding => self.row_only.extend(binding.map(|binding| binding.symbol.clone())),
                    }
                    self.rewrite(child)
                })
            }
            Kind::Apply(Op::Merge | Op::MakeStruct, _) => expr.map_children(|child| self.rewrite(child)),
            _ => expr.clone(),
        })
    }

    /// An `i128` goes as two words, which is how vectors hold it.
    fn store(&mut self, expr: &Expr) -> Expr {
        let mut store = |value: Expr| {
            self.stored.push(Binding::new("hoisted", value));
            self.stored[self.stored.len() - 1].var()
        };
        // A binding's value is computed once, under its own name.
        let computed =
            self.bindings.last().filter(|binding| binding.value.is(expr)).cloned().unwrap_or_else(|| {
                self.bindings.push(Binding::new("hoisted", expr.clone()));
                self.bindings[self.bindings.len() - 1].clone()
            });
        if expr.ty().scalar() != Some(Scalar::I128) {
            return store(computed.var());
        }
        let (cast, half) = (|value: Expr, to| value.cast(CastMode::Wrapping, to), || build::literal(64i128));
        let (low, high) =
            (store(cast(computed.var(), Scalar::U64)), store(cast(computed.var() >> half(), Scalar::I64)));
        cast(low, Scalar::I128) | (cast(high, Scalar::I128) << half())
    }
}
