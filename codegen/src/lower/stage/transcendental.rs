//! Takes `exp` and `log` out of a sink, so that the runtime can do each for the whole block in SIMD.

use std::collections::HashSet;

use arcweld_ir::{Binding, Expr, Kind, Op, Param, Scalar, Symbol, UnaryOp, build, with_stack};

use super::block::{Block, Mask};
use super::plan::{Filter, needed, variables};
use super::vectorize::Lanes;
use crate::lower::callee;

/// Each takes two more kernels, so further calls stay in the sink.
const MOST_CALLS: usize = 16;

impl Block<'_> {
    /// Computes such calls for the live rows, and gives the sink with variables in their place.
    pub fn transcendentals_ahead(&self, mut sink: Expr, mask: Mask) -> Expr {
        for _ in (0..MOST_CALLS).take_while(|_| self.unit.has_vector_math) {
            let mut finder = Finder { block: self, bindings: vec![], row_only: HashSet::new(), found: None };
            let rest = finder.rewrite(&sink);
            let Some((op, operand)) = finder.found else { break };
            self.store_ahead(&operand, mask);
            let values = self.add(self.workspace, self.buffer_for(&operand.stored[0]).values_offset);
            let live = mask.map_or(self.word(0), |mask| self.add(self.workspace, mask));
            let function = match op {
                UnaryOp::Exp => callee!(transcendental::exp_rows),
                _ => callee!(transcendental::log_rows),
            };
            self.call_void(function, &[values, self.len, live]);
            sink = rest;
        }
        sink
    }
}

/// Finds the first call that every live row makes, and whose operand vectorizes.
struct Finder<'a> {
    block: &'a Block<'a>,
    /// The sink's own variables that a SIMD kernel can compute, and those that it cannot.
    bindings: Vec<Binding>,
    row_only: HashSet<Symbol>,
    /// The function, and a filter that keeps every row and stores its operand.
    found: Option<(UnaryOp, Filter)>,
}

impl Finder<'_> {
    fn accepts(&self, expr: &Expr) -> bool {
        expr.ty().scalar().is_some()
            && self.block.vectorizes(expr, Lanes::Masked)
            && !variables(expr).any(|symbol| self.row_only.contains(symbol))
    }

    fn rewrite(&mut self, expr: &Expr) -> Expr {
        with_stack(|| match expr.kind() {
            _ if self.found.is_some() => expr.clone(),
            Kind::Apply(Op::Unary(op @ (UnaryOp::Exp | UnaryOp::Log)), operands)
                if expr.ty().scalar() == Some(Scalar::F64) && self.accepts(&operands[0]) =>
            {
                let results = build::record([build::literal(true), operands[0].clone()]);
                let result = Param::new("ahead", expr.ty().clone());
                let (variable, stored) = (result.var(), vec![result]);
                let expr = build::scope(needed(&self.bindings, &results, |_| false), results);
                self.found = Some((*op, Filter { expr, stored, is_movable: false }));
                variable
            }
            Kind::Let(bindings, _) => {
                let mut bindings = bindings.iter();
                expr.map_children(|child| {
                    let rewritten = self.rewrite(child);
                    match bindings.next() {
                        Some(binding) if self.accepts(child) => self.bindings.push(binding.clone()),
                        binding => self.row_only.extend(binding.map(|binding| binding.symbol.clone())),
                    }
                    rewritten
                })
            }
            Kind::Apply(..) => expr.map_children(|child| self.rewrite(child)),
            _ => expr.clone(),
        })
    }
}
