//! Has the runtime [guess](crate::runtime::guesses) the entries that a block's rows are folded into.

use std::mem::offset_of;

use arcweld_ir::Expr;

use super::block::{Block, Rows};
use crate::lower::callee;
use crate::lower::tables::Guess;
use crate::lower::val::Val;
use crate::runtime::BLOCK_ROWS;
use crate::runtime::guesses::Guesses;
use crate::runtime::table::Table;
use crate::ssa::{Lane, Ty, Value};

/// The addresses of a block's [`Guesses`] and of its locators.
#[derive(Clone, Copy)]
pub(super) struct Guessed {
    numbers: Value,
    locators: Value,
}

impl Block<'_> {
    /// Whether the table is large enough.
    pub fn guesses_pay(&self, table: Value) -> Value {
        self.ne(self.call(Ty::WORD, callee!(guesses::guesses_pay), &[table]), 0)
    }

    pub fn guess_entries(&self, key: &Expr, table: Value, rows: Rows) -> Guessed {
        let (locators, numbers) = (self.scratch(8 * BLOCK_ROWS), self.scratch(size_of::<Guesses>()));
        self.each_row(key, rows, &Val::unit(), |row, unit| {
            self.store(self.element(locators, row, 8), 0, self.locator(key.ty(), &self.expr(key)));
            unit
        });
        let entries = || self.load_word(table, offset_of!(Table, entries.len));
        let (builder, known, (list, count)) =
            (self.unit.shape(&self.body.builder.ty), entries(), self.as_list(rows));
        self.try_call(callee!(guesses::guess_entries), &[table, list, count, locators, numbers]);
        self.count((known, entries(), 1), &Val::unit(), |index, unit| {
            self.start_fold(&builder, self.entry_address(table, builder.inner(), index));
            unit
        });
        Guessed { numbers, locators }
    }

    /// The guess for one row's merge into `table`.
    pub fn guess_for(&self, guessed: Guessed, table: Value, row: Value) -> Guess {
        let number = self.load_unsigned(Lane::I32, self.element(guessed.numbers, row, 4), 0);
        Guess { table, number, hash: self.element(guessed.locators, row, 8) }
    }
}
