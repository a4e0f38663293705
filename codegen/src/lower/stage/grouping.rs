//! The kernels for a sink that does nothing but merge into a dictmerger.

use std::mem::offset_of;

use arcweld_ir::{Builder, Expr, Kind, Op, Type, build};

use super::block::{Block, Mask, Rows};
use super::plan::{is_pinned, needed};
use super::vectorize::{Access, Lanes};
use crate::lower::columns::Reader;
use crate::lower::expr::Bound;
use crate::lower::val::Val;
use crate::runtime::BLOCK_ROWS;
use crate::runtime::bits::BlockBits;
use crate::runtime::table::Table;
use crate::ssa::{Lane, Value};

/// Stands for the offset of an entry that is not known.
const UNMATCHED: i32 = -1;

/// `merge(builder, {key, value})`, where each part binds what it needs.
pub(super) struct Grouping {
    pub key: Expr,
    value: Expr,
}

impl Block<'_> {
    pub fn grouping(&self, sink: &Expr) -> Option<Grouping> {
        let (bindings, merge) = if let Kind::Let(bindings, merge) = sink.kind() {
            (&bindings[..], merge)
        } else {
            (&[][..], sink)
        };
        let Kind::Apply(Op::Merge, operands) = merge.kind() else { return None };
        let Kind::Apply(Op::MakeStruct, pair) = operands[1].kind() else { return None };
        let is_keyed = matches!(operands[0].ty(), Type::Builder(builder) if matches!(**builder, Builder::DictMerger(..)));
        (is_keyed && operands[0] == self.body.builder.var() && !sink.is_volatile()).then(|| Grouping {
            key: build::scope(needed(bindings, &pair[0], |_| false), pair[0].clone()),
            value: build::scope(needed(bindings, &pair[1], is_pinned), pair[1].clone()),
        })
    }

    /// Whether [`group_few`](Self::group_few) can take this block, and would be quicker than hashing each row.
    pub fn has_few_groups(&self, grouping: &Grouping, table: Value, mask: Mask) -> Value {
        if !self.key_has_lanes(&grouping.key) {
            return self.truth(false);
        }
        let groups = self.load_word(table, offset_of!(Table, entries.len));
        // An entry in a pile has no offset among the table's.
        let has_piles = self.ne(self.load_word(table, offset_of!(Table, piles)), 0);
        let groups = self.select(has_piles, -1, groups);
        let may_pay = self
            .and(self.ule(groups, i64::from(self.unit.machine_lanes)), self.eq(self.vector_rows(), self.len));
        self.either(may_pay, || self.is_dense(mask).into(), || self.truth(false).into()).one()
    }

    /// Compares each key with every group's in SIMD, probes only for those that match none, and then folds.
    pub fn group_few(&self, Grouping { key, value }: &Grouping, table: Value, mask: Mask, rows: Rows) {
        let builder = self.unit.shape(&self.body.builder.ty);
        // Entries move when the table grows, so a row keeps its entry's offset.
        let (offsets, unmatched) =
            (self.unit.reserve(4 * BLOCK_ROWS), self.unit.reserve(size_of::<BlockBits>()));
        let offset_address = |row| self.element(self.workspace, row, 4);
        let (first_entry, entry) = (self.first_entry(table), builder.inner());
        let entries_end = self.mul(self.load_word(table, offset_of!(Table, entries.len)), entry.size);
        let prefetch = self.open_some_prefetches(key);
        self.each_vector([key], &Val::unit(), |row, unit| {
            prefetch(row);
            let (lanes, keys) = (self.lanes.get(), self.key_lanes(key));
            let none = self.constant(Lane::I32.times(lanes), UNMATCHED.into());
            let matched = self.count((0, entries_end, entry.size), &none.into(), |offset, matched| {
                let group = self.read(&entry.key().shape, self.add(first_entry, offset), entry.key().offset);
                // The tail of a long string is an address, which says nothing about a view.
                let strings = key
                    .ty()
                    .leaves()
                    .into_iter()
                    .zip(group.leaves())
                    .filter(|(ty, _)| *ty.required() == Type::Str);
                let offset = strings.fold(offset, |offset, (_, string)| {
                    self.select(self.is_long(string.unflagged().1), UNMATCHED, offset)
                });
                let is_match = self.equal(key.ty(), &keys, &self.spread(&group, lanes));
                self.select(is_match, self.splat(self.resize(Lane::I32, offset), lanes), matched.one()).into()
            });
            self.store(offset_address(row), offsets, matched.one());
            self.write_bits(
                unmatched,
                row,
                self.and(self.live_lanes(mask, row), self.eq(matched.one(), UNMATCHED)),
            );
            unit
        });
        self.each_row(key, self.live_rows(Some(unmatched), self.word(0)), &Val::unit(), |row, unit| {
            let entry = self.entry_to_fold(&builder, table, &self.expr(key));
            self.store(
                offset_address(row),
                offsets,
                self.resize(Lane::I32, self.sub(entry, self.first_entry(table))),
            );
            unit
        });
        let first_entry = self.first_entry(table);
        // This kernel takes longest, so it is where the rest of the next block should arrive.
        let (bind, prefetch) = (self.open_inputs([value]), self.open_prefetches([&self.body.expr]));
        let ((list, count), lanes) = (self.as_list(rows), i64::from(self.unit.machine_lanes));
        let row_at = |index| self.load_unsigned(Lane::I32, self.element(list, index, 4), 0);
        self.count((0, count, lanes), &Val::unit(), |first, unit| {
            prefetch(row_at(first));
            self.count((first, self.umin(self.add(first, lanes), count), 1), &unit, |index, unit| {
                let row = row_at(index);
                bind(row);
                let entry =
                    self.add(first_entry, self.load_unsigned(Lane::I32, offset_address(row), offsets));
                self.fold_into_entry(&builder, table, entry, &self.expr(value));
                unit
            })
        });
    }

    fn key_has_lanes(&self, key: &Expr) -> bool {
        match key.kind() {
            Kind::Apply(Op::MakeStruct, fields) => {
                !fields.is_empty() && fields.iter().all(|field| self.key_has_lanes(field))
            }
            Kind::Var(symbol, _) if self.access(symbol) == Some(Access::Views) => true,
            _ => !key.can_fail() && self.vectorizes(key, Lanes::Masked),
        }
    }

    /// A vector of keys, with strings as Arrow's views. They compare by their words alone, as short ones do.
    fn key_lanes(&self, key: &Expr) -> Val {
        match key.kind() {
            Kind::Apply(Op::MakeStruct, fields) => {
                Val::record(fields.iter().map(|field| self.key_lanes(field)))
            }
            Kind::Var(symbol, _)
                if let Some(Bound::Unread(reader, row)) = self.bound(symbol)
                    && let Reader::Column(column) = &*reader
                    && let Some(view) = self.read_view(column, row) =>
            {
                self.short_strings.borrow_mut().insert(view.unflagged().1.pair().0);
                view
            }
            _ => self.expr(key),
        }
    }
}
