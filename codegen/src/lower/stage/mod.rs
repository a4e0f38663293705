//! Runs a loop a block of rows at a time, as a series of small kernels.
//!
//! 1. The filters that vectorize run over all the block's rows, into a bit mask.
//! 2. Each other filter narrows a list of rows, with no branch. So a column is read only for rows still live.
//! 3. The sink merges: in SIMD if it vectorizes and enough rows are left, and otherwise row by row.
//!
//! Ahead of a kernel come its host calls, one for the whole block, and prefetches from large hash tables.

mod ahead;
mod block;
mod kernels;
mod plan;
mod vectorize;

use arcweld_ir::{Builder, Expr, Type};

use self::block::{Block, Rows};
use self::plan::Plan;
use self::vectorize::Lanes;
use super::builders::zip_builders;
use super::columns::Bits;
use super::loops::Body;
use super::pause::tail_loops;
use super::val::Val;
use super::{Lowering, callee};
use crate::runtime::BLOCK_ROWS;
use crate::ssa::{Ty, Value};

/// A loop's builders, and beside each merger a vector of totals that SIMD kernels merge into. The totals are
/// folded into the mergers only when the loop ends or pauses.
#[derive(Clone)]
struct Sinks {
    builders: Val,
    totals: Val,
}

impl Sinks {
    fn packed(&self) -> Val {
        Val::record([self.builders.clone(), self.totals.clone()])
    }

    fn unpacked(val: &Val) -> Sinks {
        Sinks { builders: val.fields()[0].clone(), totals: val.fields()[1].clone() }
    }
}

/// `for_mergers` in place of each merger that has totals, and `for_others` in place of each other builder.
fn by_kind(ty: &Type, for_mergers: &Val, for_others: &Val) -> Val {
    zip_builders(ty, for_mergers, for_others, &mut |builder, merger, other| {
        if has_totals(builder) { merger } else { other }.clone()
    })
}

fn has_totals(builder: &Builder) -> bool {
    matches!(builder, Builder::Merger(fold) if fold.leaves().all(|(ty, _)| ty.scalar().is_some()))
}

impl<'a> Lowering<'a> {
    pub fn staged_loop(&'a self, body: &'a Body, start: Value, end: Value, builders: &Val) -> Val {
        let ty = &body.builder.ty;
        let no_totals = zip_builders(ty, builders, builders, &mut |builder, _, _| match builder {
            Builder::Merger(fold) if has_totals(builder) => self.identity(fold, self.unit.machine_lanes),
            _ => Val::unit(),
        });
        let is_vectorized = std::cell::Cell::new(false);
        let settled = |Sinks { builders, totals }: &Sinks| {
            zip_builders(ty, builders, totals, &mut |kind, builder, totals| match kind {
                Builder::Merger(fold) if is_vectorized.get() => self.fold_lanes(fold, builder, totals),
                _ => builder.clone(),
            })
        };
        let mark = self.mark(&body.expr, ty);
        let first = Sinks { builders: builders.clone(), totals: no_totals };
        let last = self.count((start, end, BLOCK_ROWS), &first.packed(), |start, before| {
            let block = Block::new(self, body, start, self.umin(self.sub(end, start), BLOCK_ROWS));
            let before = Sinks::unpacked(&before);
            let after = block.run(&before, end);
            is_vectorized.set(after.totals.parts() != before.totals.parts());
            self.release(mark);
            self.check_cancellation();
            self.count_iterations(block.len, self.loop_depth.get() - 1);
            self.pause_if_due(ty, &after.builders, self.add(start, block.len), end, || settled(&after));
            after.packed()
        });
        settled(&Sinks::unpacked(&last))
    }
}

impl Block<'_> {
    fn run(&self, sinks: &Sinks, loop_end: Value) -> Sinks {
        self.bind(&self.body.builder.symbol, sinks.builders.clone());
        let Plan { mut filters, sink } = Plan::new(&self.body.expr, &self.body.builder.symbol);
        let leading = self.lead_with_vectors(&mut filters);
        let mask = (leading > 0).then(|| self.vector_filters(&filters[..leading]));
        let first_row = self.word(0);

        let (sinks, rows, sink) = match mask {
            Some(mask) if leading == filters.len() && self.vectorizes(&sink, Lanes::Masked) => {
                // A vector costs about what a row does, so SIMD wins once there is a live row in each.
                let live = self.call(
                    Ty::WORD,
                    callee!(bits::count_rows),
                    &[self.add(self.workspace, mask), self.len],
                );
                let is_dense = self.ule(self.len, self.mul(live, i64::from(self.unit.machine_lanes)));
                let sinks = self.either(
                    is_dense,
                    || self.vector_sink(&sink, Some(mask), sinks).packed(),
                    || sinks.packed(),
                );
                (
                    Sinks::unpacked(&sinks),
                    self.masked_rows(mask, self.select(is_dense, self.vector_rows(), 0)),
                    sink,
                )
            }
            _ => {
                let rows = mask.map_or(Rows::From(first_row), |mask| self.masked_rows(mask, first_row));
                let rows = self.filters(&filters[leading..], rows);
                let sink = self.prepare(&sink, rows);
                match filters.is_empty() && self.vectorizes(&sink, Lanes::All) {
                    true => (self.vector_sink(&sink, None, sinks), Rows::From(self.vector_rows()), sink),
                    false => (sinks.clone(), rows, sink),
                }
            }
        };
        Sinks { builders: self.row_sink(&sink, rows, &sinks.builders, loop_end), ..sinks }
    }

    fn vector_sink(&self, sink: &Expr, mask: Option<usize>, sinks: &Sinks) -> Sinks {
        let ty = &self.body.builder.ty;
        let merged =
            self.each_vector([sink], &by_kind(ty, &sinks.totals, &sinks.builders), |row, builders| {
                self.bind(&self.body.builder.symbol, builders.clone());
                let live = mask.map_or(self.truth(true), |mask| self.read_bits(Bits::Copied(mask), row));
                self.choose(live, || self.expr(sink), || builders.clone())
            });
        Sinks { builders: by_kind(ty, &sinks.builders, &merged), totals: by_kind(ty, &merged, &sinks.totals) }
    }

    fn row_sink(&self, sink: &Expr, rows: Rows, builders: &Val, loop_end: Value) -> Val {
        let has_inner_loop = !tail_loops(sink).is_empty();
        self.each_row(sink, rows, builders, |row, builders| {
            self.bind(&self.body.builder.symbol, builders);
            let iteration = self.add(self.start, row);
            let builders = self.at_iteration(iteration, sink);
            if has_inner_loop {
                self.pause_if_due(&self.body.builder.ty, &builders, self.add(iteration, 1), loop_end, || {
                    builders.clone()
                });
            }
            builders
        })
    }
}
