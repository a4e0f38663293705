//! The kernels that come before a block's sink: filters, host calls and prefetching.

use arcweld_ir::{Expr, NullPolicy, Type};

use super::ahead::{self, Call, Prefetch, Prepared};
use super::block::{Block, Mask, Rows};
use super::plan::Filter;
use super::vectorize::{Lanes, is_narrow};
use crate::lower::callee;
use crate::lower::columns::Reader;
use crate::lower::val::Val;
use crate::options::Kernels;
use crate::runtime::BLOCK_ROWS;
use crate::runtime::bits::BlockBits;
use crate::runtime::conjuncts::{ConjunctOrder, MOST_CONJUNCTS};
use crate::runtime::directory::CACHED_SLOTS;
use crate::runtime::host::{Argument, CallSite};
use crate::ssa::{Lane, Ty, Value};

/// Filters in SIMD.
impl Block<'_> {
    /// Moves to the front the filters that can run over all rows in SIMD, and gives their count.
    pub fn lead_with_vectors(&self, filters: &mut [Filter]) -> usize {
        let mut leading = 0;
        for group in filters.chunk_by_mut(|a, b| a.is_movable && b.is_movable) {
            // 16-byte values are read for all rows only if nothing narrower thins them out first.
            let is_wide = |filter: &Filter| self.widest_input(&filter.expr) > 8;
            group.sort_by_key(is_wide);
            let earlier = leading;
            for index in 0..group.len() {
                let filter = &group[index];
                let lanes = if leading == 0 { Lanes::All } else { Lanes::Masked };
                let is_worthwhile = leading == 0 || !is_wide(filter);
                if is_worthwhile
                    && filter.stored.iter().all(|param| is_narrow(&param.ty))
                    && self.vectorizes(&filter.expr, lanes)
                {
                    group[leading - earlier..=index].rotate_right(1);
                    leading += 1;
                }
            }
            if leading - earlier < group.len() {
                break;
            }
        }
        leading
    }

    /// Runs filters over all rows, and gives the offset in the workspace of a bit for each row that they keep.
    pub fn vector_filters(&self, filters: &[Filter], earlier: Mask) -> usize {
        let mask = self.unit.reserve(size_of::<BlockBits>());
        let step = |row: Value, unit: Val| {
            let keep = filters.iter().fold(self.live_lanes(earlier, row), |live, filter| {
                let keep = || self.keeps(filter, &filter.expr, row).into();
                let keep = self.choose(live, keep, || self.truth(false).into()).one();
                for param in &filter.stored {
                    self.bind_element(&param.symbol, &Reader::Buffer(self.buffer_for(param)).into(), row);
                }
                keep
            });
            self.write_bits(mask, row, keep);
            unit
        };
        let exprs = || filters.iter().map(|filter| &filter.expr);
        let prefetch = self.open_prefetches(exprs());
        self.each_vector(exprs(), &Val::unit(), |row, unit| {
            prefetch(row);
            step(row, unit)
        });
        let bind = self.open_inputs(exprs());
        self.count_few((self.vector_rows(), self.len, 1), &Val::unit(), |row, unit| {
            bind(row);
            step(row, unit)
        });
        mask
    }

    /// Writes the bits from `row` on. Rows come in order, so later bits of the same byte do not matter.
    pub fn write_bits(&self, mask: usize, row: Value, truths: Value) {
        let (address, bits) = (self.add(self.workspace, self.ushr(row, 3)), self.mask_bits(truths));
        let stored = match self.ty(truths).lanes {
            16 => self.resize(Lane::I16, bits),
            8 => self.resize(Lane::I8, bits),
            _ => {
                let shift = self.and(row, 7);
                let earlier =
                    self.and(self.load_unsigned(Lane::I8, address, mask), self.sub(self.shl(1, shift), 1));
                self.resize(Lane::I8, self.or(earlier, self.shl(bits, shift)))
            }
        };
        self.store(address, mask, stored);
    }

    /// Whether SIMD should take a block's live rows. A vector costs about what a row does, so it wins once
    /// there is a live row in each.
    pub fn is_dense(&self, mask: Mask) -> Value {
        mask.map_or(self.truth(true), |mask| self.has_live(mask, self.unit.machine_lanes))
    }

    /// Whether at least one row in so many is live.
    pub fn has_live(&self, mask: usize, one_in: u8) -> Value {
        let live =
            self.call(Ty::WORD, callee!(bits::count_rows), &[self.add(self.workspace, mask), self.len]);
        self.ule(self.len, self.mul(live, i64::from(one_in)))
    }

    /// Stores a filter's values for the live rows: in SIMD if they are dense.
    pub fn store_ahead(&self, values: &Filter, mask: Mask) {
        let is_dense = self.is_dense(mask);
        let store = |row, unit| {
            self.keeps(values, &values.expr, row);
            unit
        };
        let in_vectors = || {
            let prefetch = self.open_some_prefetches(&values.expr);
            self.each_vector([&values.expr], &Val::unit(), |row, unit| {
                prefetch(row);
                self.guarded(Some(self.live_lanes(mask, row)), || store(row, unit))
            })
        };
        self.either(is_dense, in_vectors, Val::unit);
        let rows = self.live_rows(mask, self.select(is_dense, self.vector_rows(), 0));
        self.fetch(&values.expr, rows);
        self.each_row(&values.expr, rows, &Val::unit(), store);
        self.note_fetched([&values.expr]);
    }

    /// The rows from `start` on that have their bit set, if there is a mask. `start` is 0, or ends the whole vectors.
    pub fn live_rows(&self, mask: Mask, start: Value) -> Rows {
        let Some(mask) = mask else {
            return if self.known(start) == Some(0) { Rows::All } else { Rows::Last(start) };
        };
        let list = self.new_list();
        let select = match self.unit.kernels {
            Kernels::Portable => callee!(bits::select_rows),
            #[cfg(target_arch = "x86_64")]
            Kernels::Avx2 => callee!(bits::select_rows_avx2),
            #[cfg(target_arch = "x86_64")]
            Kernels::Avx512 => callee!(bits::compress_rows),
        };
        let count = self.call(Ty::WORD, select, &[self.add(self.workspace, mask), start, self.len, list]);
        Rows::Listed { list, count }
    }
}

/// Filters a row at a time.
impl Block<'_> {
    /// Evaluates a filter's expression, stores what later kernels need, and gives the condition.
    fn keeps(&self, filter: &Filter, expr: &Expr, row: Value) -> Value {
        let results = self.expr(expr);
        for (param, val) in filter.stored.iter().zip(&results.fields()[1..]) {
            self.write_buffer(&self.buffer_for(param), row, val);
        }
        results.fields()[0].one()
    }

    fn filter(&self, filter: &Filter, rows: Rows, list: Value) -> Rows {
        self.fetch(&filter.expr, rows);
        let exactly = |rows| {
            let expr = self.prepare(&filter.expr, rows);
            self.list_rows(&expr, rows, list, |row| self.keeps(filter, &expr, row))
        };
        let Some((table, key)) = filter.membership().filter(|(table, _)| ahead::is_invariant(table, self))
        else {
            return exactly(rows);
        };
        // A bitmap answers by itself. A Bloom filter spares most of the rows that are missing their probe.
        let table = self.expr(table).one();
        let locator = || self.locator(key.ty(), &self.expr(&key));
        let by_bitmap = || {
            let directory = self.directory(table);
            self.as_list(self.list_rows(&key, rows, list, |_| self.rank(&directory, locator()).0)).1.into()
        };
        let by_probing = || {
            let directory = self.directory(table);
            self.as_list(exactly(
                self.list_rows(&key, rows, list, |_| self.may_have(&directory, key.ty(), locator())),
            ))
            .1
            .into()
        };
        Rows::Listed {
            list,
            count: self.either(self.has_range(table, key.ty()), by_bitmap, by_probing).one(),
        }
    }

    /// The rows that are live under a mask and pass some more filters. Those at the front that vectorize were held
    /// back for their width: reading whole columns beats fetching rows one by one unless few are left.
    pub fn later_filters(&self, filters: &[Filter], mask: Mask) -> Rows {
        let vectorizes = |filter: &&Filter| filter.is_movable && self.vectorizes(&filter.expr, Lanes::Masked);
        let (wide, rest) = filters.split_at(filters.iter().take_while(vectorizes).count());
        let rows = |mask| self.live_rows(mask, self.word(0));
        if wide.is_empty() {
            return self.filters(rest, rows(mask));
        }
        let listed = |rows| {
            let (list, count) = self.as_list(rows);
            Val::Pair(list, count)
        };
        let in_vectors = || listed(rows(Some(self.vector_filters(wide, mask))));
        let (list, count) =
            self.either(self.is_dense(mask), in_vectors, || listed(self.filters(wide, rows(mask)))).pair();
        self.filters(rest, Rows::Listed { list, count })
    }

    pub fn filters(&self, filters: &[Filter], rows: Rows) -> Rows {
        let groups = filters
            .chunk_by(|a, b| a.is_movable && b.is_movable)
            .flat_map(|group| group.chunks(MOST_CONJUNCTS));
        groups.fold(rows, |rows, group| {
            let list = if let Rows::Listed { list, .. } = rows { list } else { self.new_list() };
            let rows = match group {
                [only] => self.filter(only, rows, list),
                _ => self.filters_in_any_order(group, rows, list),
            };
            self.note_fetched(group.iter().map(|filter| &filter.expr));
            rows
        })
    }

    /// Each filter is a kernel from a list to a list, so the runtime can choose their order anew for each block.
    fn filters_in_any_order(&self, filters: &[Filter], rows: Rows, list: Value) -> Rows {
        let order = self.scratch(size_of::<ConjunctOrder>());
        let (first_list, first_count) = self.as_list(rows);
        let last =
            self.repeat(&Val::record([Val::Pair(first_list, first_count), self.word(0).into()]), |turn| {
                let ((input, count), position) = (turn.fields()[0].pair(), turn.fields()[1].one());
                let next = self.call(
                    Ty::WORD,
                    callee!(conjuncts::next_conjunct),
                    &[order, self.word(filters.len()), position, count],
                );
                let kept = filters.iter().enumerate().fold(count, |kept, (index, filter)| {
                    let run = || {
                        self.as_list(self.filter(filter, Rows::Listed { list: input, count }, list)).1.into()
                    };
                    self.either(self.eq(next, index), run, || kept.into()).one()
                });
                (
                    self.ult(next, filters.len()),
                    Val::record([Val::Pair(list, kept), self.add(position, 1).into()]),
                )
            });
        Rows::Listed { list, count: last.fields()[0].pair().1 }
    }
}

/// What comes ahead of a kernel.
impl Block<'_> {
    /// Makes an expression's host calls for these rows, and gives it with variables in their place.
    pub fn make_calls(&self, expr: &Expr, rows: Rows) -> Expr {
        self.make(ahead::prepare(expr, self), rows).expr
    }

    /// The same, and also prefetches for it.
    fn prepare(&self, expr: &Expr, rows: Rows) -> Expr {
        let Prepared { prefetches, expr, .. } = self.make(ahead::prepare(expr, self), rows);
        prefetches.iter().for_each(|prefetch| self.prefetch_entries(prefetch, rows));
        expr
    }

    pub fn make(&self, prepared: Prepared, rows: Rows) -> Prepared {
        if !prepared.calls.is_empty() {
            let list = self.new_list();
            prepared.calls.iter().for_each(|call| self.call_ahead(call, rows, list));
        }
        prepared
    }

    /// Whether a row reaches the work, and its operands.
    fn reached(&self, reach: &Expr) -> (Value, Vec<Val>) {
        let result = self.expr(reach);
        let (is_some, payload) = result.unflagged();
        let reaches = self.both(is_some, Some(payload.fields()[0].one())).expect("there is a condition");
        (reaches, payload.fields()[1..].to_vec())
    }

    fn call_ahead(&self, call: &Call, rows: Rows, list: Value) {
        let signature = call.function.signature();
        let argument = |(column, ty): (&Option<_>, &Type)| match column
            .as_ref()
            .and_then(|symbol| self.column(symbol))
        {
            Some(column) => {
                let offset = self.unit.reserve(8);
                self.store(self.workspace, offset, column);
                Argument::Column(offset)
            }
            None => Argument::Computed(self.new_buffer(ty, BLOCK_ROWS)),
        };
        let arguments: Vec<_> = call.columns.iter().zip(&signature.params).map(argument).collect();
        let buffers = arguments.iter().filter_map(|argument| {
            if let Argument::Computed(buffer) = argument { Some(buffer) } else { None }
        });
        let rows = call.reach.as_ref().map_or(rows, |reach| {
            self.list_rows(reach, rows, list, |row| {
                let (reaches, operands) = self.reached(reach);
                buffers.zip(&operands).for_each(|(buffer, operand)| self.write_buffer(buffer, row, operand));
                let flags = operands.iter().filter_map(|operand| operand.unflagged().0);
                flags
                    .filter(|_| signature.nulls == NullPolicy::Propagate)
                    .fold(reaches, |all, is_some| self.and(all, is_some))
            })
        });
        let (list, count) = self.as_list(rows);
        let site =
            CallSite { function: call.function.clone(), arguments, result: self.buffer_for(&call.result) };
        self.call_site(site, [self.start, self.len, list, count]);
    }

    pub fn prefetch_entries(&self, Prefetch { table, reach }: &Prefetch, rows: Rows) {
        let table = self.expr(table).one();
        let Type::Struct(types) = reach.ty().required() else { unreachable!("a reach gives a struct") };
        let prefetch = || {
            let locators = self.scratch(8 * BLOCK_ROWS);
            let count = self.each_row(reach, rows, &self.word(0).into(), |_, count| {
                let (reaches, key) = self.reached(reach);
                self.store(self.element(locators, count.one(), 8), 0, self.locator(&types[1], &key[0]));
                self.add(count.one(), self.resize(Lane::I64, reaches)).into()
            });
            self.call_void(callee!(table::table_prefetch), &[table, locators, count.one()]);
            Val::unit()
        };
        self.either(self.ule(CACHED_SLOTS, self.directory(table).mask), prefetch, Val::unit);
    }
}
