//! Runs a loop a block of rows at a time, as a series of small kernels.
//!
//! 1. The filters that vectorize, and the key tests of joins, run over all the block's rows, into a bit mask.
//! 2. Each other filter narrows a list of rows, with no branch. So a column is read only for rows still live.
//! 3. The sink merges: in SIMD if it vectorizes and enough rows are left, and otherwise row by row, after
//!    a SIMD kernel for its arithmetic.
//!
//! Ahead of a kernel come its host calls, one for the whole block, and prefetches from large hash tables.

mod ahead;
mod block;
mod grouping;
mod guessing;
mod hoist;
mod kernels;
mod plan;
mod sieves;
mod sink;
mod transcendental;
mod vectorize;

use arcweld_ir::Builder;

use self::block::{Block, Rows};
use self::plan::Plan;
use self::sink::{Sinks, has_totals};
use self::vectorize::Lanes;
use super::Lowering;
use super::builders::zip_builders;
use super::loops::Body;
use super::val::Val;
use crate::runtime::BLOCK_ROWS;
use crate::ssa::Value;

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
        let last = self.count_few((start, end, BLOCK_ROWS), &first.packed(), |start, before| {
            let block = Block::new(self, body, start, end);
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
        let mask = self.leading_filters(&filters, leading);
        let filters = &filters[leading..];
        let lanes = if mask.is_some() { Lanes::Masked } else { Lanes::All };

        // With no filter at all, the results of host calls are there for every row, so SIMD can read them.
        let sink =
            if mask.is_none() && filters.is_empty() { self.make_calls(&sink, Rows::All) } else { sink };
        let sink = if filters.is_empty() { self.transcendentals_ahead(sink, mask) } else { sink };
        if filters.is_empty() && self.vectorizes(&sink, lanes) {
            let merge = || self.merge_in_vectors(&sink, mask, sinks, loop_end);
            // Under a mask, only mergers vectorize.
            return match mask {
                None => self.with_room(&self.body.builder.ty, &sinks.builders, self.len, merge),
                Some(_) => merge(),
            };
        }
        let hoisted =
            filters.is_empty().then(|| hoist::hoist(&sink, |part| self.vectorizes(part, lanes))).flatten();
        let sink = hoisted.map_or(sink, |(values, rest)| {
            self.store_ahead(&values, mask);
            rest
        });
        let rows = self.later_filters(filters, mask);
        self.fetch(&sink, rows);
        Sinks {
            builders: self.row_sink(
                &sink,
                rows,
                filters.is_empty().then_some(mask),
                &sinks.builders,
                loop_end,
            ),
            ..sinks.clone()
        }
    }
}
