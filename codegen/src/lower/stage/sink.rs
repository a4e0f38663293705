//! The kernels that merge a block's rows.

use arcweld_ir::{Builder, Expr, Type};

use super::block::{Block, Mask, Rows};
use crate::lower::builders::zip_builders;
use crate::lower::columns::Bits;
use crate::lower::pause::tail_loops;
use crate::lower::val::Val;
use crate::ssa::Value;

/// A loop's builders, and beside each merger a vector of totals that SIMD kernels merge into. The totals are
/// folded into the mergers only when the loop ends or pauses.
#[derive(Clone)]
pub(super) struct Sinks {
    pub builders: Val,
    pub totals: Val,
}

impl Sinks {
    pub fn packed(&self) -> Val {
        Val::record([self.builders.clone(), self.totals.clone()])
    }

    pub fn unpacked(val: &Val) -> Sinks {
        Sinks { builders: val.fields()[0].clone(), totals: val.fields()[1].clone() }
    }
}

pub(super) fn has_totals(builder: &Builder) -> bool {
    matches!(builder, Builder::Merger(fold) if fold.leaves().all(|(ty, _)| ty.scalar().is_some()))
}

/// `for_mergers` in place of each merger that has totals, and `for_others` in place of each other builder.
fn by_kind(ty: &Type, for_mergers: &Val, for_others: &Val) -> Val {
    zip_builders(ty, for_mergers, for_others, &mut |builder, merger, other| {
        if has_totals(builder) { merger.clone() } else { other.clone() }
    })
}

impl Block<'_> {
    /// Merges the rows that fill whole vectors, under the mask at this offset if there is one.
    pub fn vector_sink(&self, sink: &Expr, mask: Mask, sinks: &Sinks) -> Sinks {
        let ty = &self.body.builder.ty;
        let prefetch = self.open_prefetches([sink]);
        let merged =
            self.each_vector([sink], &by_kind(ty, &sinks.totals, &sinks.builders), |row, builders| {
                prefetch(row);
                self.bind(&self.body.builder.symbol, builders.clone());
                self.choose(self.live_lanes(mask, row), || self.expr(sink), || builders.clone())
            });
        Sinks { builders: by_kind(ty, &sinks.builders, &merged), totals: by_kind(ty, &merged, &sinks.totals) }
    }

    pub fn live_lanes(&self, mask: Mask, row: Value) -> Value {
        mask.map_or(self.truth(true), |mask| self.read_bits(Bits::Copied(mask), row))
    }

    /// `mask` has the same rows, if no filter has dropped any since it was made.
    pub fn row_sink(
        &self,
        sink: &Expr,
        rows: Rows,
        mask: Option<Mask>,
        builders: &Val,
        loop_end: Value,
    ) -> Val {
        let merge_rows = || self.merge_rows(sink, rows, builders, loop_end);
        let Some(grouping) = self.grouping(sink) else { return merge_rows() };
        let by_probing = || self.by_string_length(&grouping.key, rows, merge_rows);
        let Some(mask) = mask else { return by_probing() };
        let by_comparing = || {
            self.group_few(&grouping, builders.one(), mask, rows);
            builders.clone()
        };
        self.either(self.has_few_groups(&grouping, builders.one(), mask), by_comparing, by_probing)
    }

    pub fn merge_rows(&self, sink: &Expr, rows: Rows, builders: &Val, loop_end: Value) -> Val {
        let has_inner_loop = !tail_loops(sink).is_empty();
        let prefetch = matches!(rows, Rows::From(_)).then(|| self.open_row_prefetches(sink));
        self.each_row(sink, rows, builders, |row, builders| {
            prefetch.iter().for_each(|prefetch| prefetch(row));
            self.bind(&self.body.builder.symbol, builders);
            let iteration = self.add(self.start, row);
            let builders = self.at_iteration(iteration, sink);
            if has_inner_loop {
                let next = self.add(iteration, 1);
                self.pause_if_due(&self.body.builder.ty, &builders, next, loop_end, || builders.clone());
            }
            builders
        })
    }
}
