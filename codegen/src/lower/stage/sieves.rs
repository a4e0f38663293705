//! Runs the key tests of joins over a whole block, beside the filters that vectorize.

use std::mem::offset_of;
use std::sync::Arc;

use arcweld_ir::{Binding, CastMode, Expr, Kind, Op, Scalar, Symbol};

use super::ahead::is_invariant;
use super::block::{Block, Mask};
use super::plan::Filter;
use crate::lower::callee;
use crate::lower::val::Val;
use crate::runtime::bits::BlockBits;
use crate::runtime::sieve::{Sieve, Site};
use crate::runtime::table::Table;
use crate::ssa::{Callee, Value};

/// Later tests seldom see enough rows to repay their code.
const MOST_SIEVES: usize = 4;

/// The variable whose number a key is, wherever that is not none.
fn key_variable<'e>(key: &'e Expr, bindings: &'e [Binding]) -> Option<(&'e Symbol, Scalar)> {
    match key.kind() {
        // A key that several lookups share has a name.
        Kind::Let(bindings, key) => key_variable(key, bindings),
        Kind::Var(symbol, ty) => match bindings.iter().find(|binding| binding.symbol == *symbol) {
            Some(binding) => key_variable(&binding.value, bindings),
            None => ty.scalar().map(|scalar| (symbol, scalar)),
        },
        Kind::Apply(Op::ValueOr, operands) => key_variable(&operands[0], bindings),
        Kind::Apply(Op::Cast(CastMode::Wrapping, to), operands) if to.is_integer() => {
            key_variable(&operands[0], bindings)
                .filter(|_| operands[0].ty().scalar().is_some_and(|from| from.always_fits(*to)))
        }
        _ => None,
    }
}

/// Whether one of the filters keeps only the rows where a variable is not none.
fn is_required(symbol: &Symbol, filters: &[Filter]) -> bool {
    filters.iter().filter_map(Filter::condition).any(|(_, condition)| match condition.kind() {
        Kind::Apply(Op::IsSome, operands) => {
            matches!(operands[0].kind(), Kind::Var(tested, _) if tested == symbol)
        }
        _ => false,
    })
}

impl Block<'_> {
    /// The addresses of a [`Sieve`] and its [`Site`], if a filter is a test of a column that one can make.
    fn sieve(&self, filter: &Filter, movable: &[Filter]) -> Option<[Value; 2]> {
        let (table, key) = filter.membership().filter(|(table, _)| is_invariant(table, self))?;
        let is_word = |scalar: Scalar| scalar.is_integer() && matches!(scalar.bytes(), 2 | 4 | 8);
        let (symbol, scalar) = key_variable(&key, &[]).filter(|(_, scalar)| is_word(*scalar))?;
        let is_optional = key.descendants().any(|part| part.ty().is_optional());
        if key.ty().is_optional() || (is_optional && !is_required(symbol, movable)) {
            return None;
        }
        let (keys, _) = self.values_of(symbol)?;
        let sieve = self.scratch(size_of::<Sieve>());
        let directory = self.add(self.expr(table).one(), offset_of!(Table, directory));
        self.store(sieve, offset_of!(Sieve, directory), directory);
        self.store(sieve, offset_of!(Sieve, keys), keys);
        self.store(sieve, offset_of!(Sieve, rows), self.len);
        Some([sieve, self.pin(Arc::new(Site { key: scalar, kernels: self.unit.kernels }))])
    }

    /// The rows that pass the first `leading` filters, which vectorize, less some that later ones would drop.
    pub fn leading_filters(&self, filters: &[Filter], leading: usize) -> Mask {
        let movable = &filters[..filters.iter().take_while(|filter| filter.is_movable).count()];
        let tests = movable.iter().skip(leading).filter_map(|filter| self.sieve(filter, movable));
        let (sieves, vectors): (Vec<_>, _) = (tests.take(MOST_SIEVES).collect(), &filters[..leading]);
        if sieves.is_empty() {
            self.note_fetched(vectors.iter().map(|filter| &filter.expr));
            return (leading > 0).then(|| self.vector_filters(vectors, None));
        }
        let mask = self.unit.reserve(size_of::<BlockBits>());
        let address = self.add(self.workspace, mask);
        let sift = |callee: Callee| {
            sieves.iter().for_each(|[sieve, site]| self.call_void(callee, &[*sieve, *site, address]))
        };
        self.call_void(callee!(bits::set_all_rows), &[address]);
        if leading > 0 {
            sift(callee!(sieve::sieve_first));
            let in_vectors = || {
                let kept = self.add(self.workspace, self.vector_filters(vectors, Some(mask)));
                self.call_void(callee!(bits::copy_rows), &[kept, address]);
                Val::unit()
            };
            let by_row = || {
                let rows = self.filters(vectors, self.live_rows(Some(mask), self.word(0)));
                let (list, count) = self.as_list(rows);
                self.call_void(callee!(bits::set_only_rows), &[list, count, address]);
                Val::unit()
            };
            self.either(self.has_live(mask, 4), in_vectors, by_row);
            self.note_fetched(vectors.iter().map(|filter| &filter.expr));
        }
        sift(callee!(sieve::sieve_last));
        Some(mask)
    }
}
