//! The kernels that merge a block's rows.

use arcweld_ir::{Builder, Expr, Type};

use super::ahead::{self, Prefetch, Prepared};
use super::block::{Block, Mask, Rows};
use super::guessing::Guessed;
use crate::lower::builders::zip_builders;
use crate::lower::columns::Bits;
use crate::lower::pause::tail_loops;
use crate::lower::val::Val;
use crate::ssa::Value;

/// Guesses take one more copy of a sink's code, and save little of a large one's time.
const MOST_GUESSING_NODES: usize = 400;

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
    /// Merges the live rows: in SIMD if they are dense, and one by one if not, or after the last whole vector.
    pub fn merge_in_vectors(&self, sink: &Expr, mask: Mask, sinks: &Sinks, loop_end: Value) -> Sinks {
        let is_dense = self.is_dense(mask);
        let in_vectors = || self.vector_sink(sink, mask, sinks).packed();
        let sinks = Sinks::unpacked(&self.either(is_dense, in_vectors, || sinks.packed()));
        let rows = self.live_rows(mask, self.select(is_dense, self.vector_rows(), 0));
        self.fetch(sink, rows);
        Sinks { builders: self.merge_rows(sink, rows, None, &sinks.builders, loop_end), ..sinks }
    }

    /// Merges the rows that fill whole vectors, under the mask at this offset if there is one.
    fn vector_sink(&self, sink: &Expr, mask: Mask, sinks: &Sinks) -> Sinks {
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
        let Prepared { mut prefetches, expr: sink, .. } = self.make(ahead::prepare(sink, self), rows);
        let grouping = self.grouping(&sink);
        // The merge comes last, and has a prefetch if its key can be computed once more. Guesses take its place.
        let is_own = |last: &mut Prefetch| last.table == self.body.builder.var();
        let can_guess =
            grouping.is_some() && sink.size() <= MOST_GUESSING_NODES && prefetches.pop_if(is_own).is_some();
        prefetches.iter().for_each(|prefetch| self.prefetch_entries(prefetch, rows));
        let Some(grouping) = grouping else { return self.merge_rows(&sink, rows, None, builders, loop_end) };
        let merge_rows = || {
            let (table, merge) =
                (builders.one(), |guessed| self.merge_rows(&sink, rows, guessed, builders, loop_end));
            let pays = if can_guess { self.guesses_pay(table) } else { self.truth(false) };
            self.either(pays, || merge(Some(self.guess_entries(&grouping.key, table, rows))), || merge(None))
        };
        let by_probing = || self.by_string_length(&grouping.key, rows, merge_rows);
        let Some(mask) = mask else { return by_probing() };
        let by_comparing = || {
            self.group_few(&grouping, builders.one(), mask, rows);
            builders.clone()
        };
        self.either(self.has_few_groups(&grouping, builders.one(), mask), by_comparing, by_probing)
    }

    fn merge_rows(
        &self,
        sink: &Expr,
        rows: Rows,
        guessed: Option<Guessed>,
        builders: &Val,
        loop_end: Value,
    ) -> Val {
        let has_inner_loop = !tail_loops(sink).is_empty();
        let prefetch = matches!(rows, Rows::All).then(|| self.open_row_prefetches(sink));
        self.each_row(sink, rows, builders, |row, builders| {
            prefetch.iter().for_each(|prefetch| prefetch(row));
            let outer_guess =
                self.guess.replace(guessed.map(|guessed| self.guess_for(guessed, builders.one(), row)));
            self.bind(&self.body.builder.symbol, builders);
            let iteration = self.add(self.start, row);
            let builders = self.at_iteration(iteration, sink);
            self.guess.set(outer_guess);
            if has_inner_loop {
                let next = self.add(iteration, 1);
                self.pause_if_due(&self.body.builder.ty, &builders, next, loop_end, || builders.clone());
            }
            builders
        })
    }
}
