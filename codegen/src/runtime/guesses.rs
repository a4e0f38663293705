//! Finds the entries of a dictmerger for a whole block of keys, before any row is folded.
//!
//! Hashing a key, reading its slot and reading its entry each wait for the step before, and a loop that does all of
//! that is too long for the CPU to overlap many rows. So each step is a short loop over the block. Compiled code
//! still compares a row's key with that of the guessed entry, and probes the table itself if they differ.

use std::hint::select_unpredictable;
use std::sync::atomic::Ordering::Relaxed;

use super::context::Context;
use super::table::Table;
use super::{BLOCK_ROWS, Result, prefetch};

/// Smaller tables stay in the near caches, where the waits are short.
const FEWEST_HASHED_KEYS: usize = 512;
const FEWEST_ARRAY_KEYS: usize = 1 << 14;

/// For each row, the index of an entry plus one, or zero.
pub(crate) type Guesses = [u32; BLOCK_ROWS];

type Locators = [u64; BLOCK_ROWS];

/// The remainder spares each use of a row its check of bounds.
fn indexes(rows: &[u32]) -> impl Iterator<Item = usize> {
    rows.iter().map(|row| *row as usize % BLOCK_ROWS)
}

impl Table {
    /// Looks at two slots for each row, with no branch.
    fn guess_by_hash(&self, rows: &[u32], hashes: &Locators, guesses: &mut Guesses) {
        let (directory, slots, mask) = (&self.directory, self.directory.slots(), self.directory.mask);
        if directory.is_large() {
            indexes(rows).for_each(|row| directory.prefetch_slot(hashes[row]));
        }
        for row in indexes(rows) {
            let or_else = |step: usize, other: u32| {
                let slot = slots[(hashes[row] as usize).wrapping_add(step) & mask].load(Relaxed);
                let number = slot ^ directory.tag(hashes[row]);
                select_unpredictable(number.wrapping_sub(1) < mask as u32, number, other)
            };
            guesses[row] = or_else(0, or_else(1, 0));
            self.prefetch_entry((guesses[row] as usize).wrapping_sub(1));
        }
    }

    fn look_up_in_array(&self, rows: &[u32], keys: &Locators, guesses: &mut Guesses) {
        let (slots, base) = (&self.directory.slots()[1..], self.directory.base);
        let (first_entry, stride) = (self.entries.at(0), self.entries.stride);
        for row in indexes(rows) {
            guesses[row] =
                slots.get(keys[row].wrapping_sub(base) as usize).map_or(0, |slot| slot.load(Relaxed));
            prefetch(first_entry.wrapping_add(guesses[row].saturating_sub(1) as usize * stride));
        }
    }

    /// If word keys go on upwards from all that the table has, each run of them is a new entry. This adds those with
    /// no probe and no branch, and tells whether it did.
    fn add_runs(&mut self, rows: &[u32], keys: &Locators, guesses: &mut Guesses) -> Result<bool> {
        let mut last = self.keys.greatest();
        if indexes(rows).next().is_none_or(|first| (keys[first] as i64) < last) {
            return Ok(false);
        }
        let (known, mut added, mut new_keys) = (self.entries.len, 0, [0; BLOCK_ROWS]);
        for row in indexes(rows) {
            let key = keys[row] as i64;
            if key < last {
                return Ok(false);
            }
            new_keys[added % BLOCK_ROWS] = keys[row];
            added += usize::from(key > last);
            // Rows that end the run of the block before get the newest entry, which is likely to be theirs.
            (guesses[row], last) = ((known + added) as u32, key);
        }
        self.add_ascending_keys(&new_keys[..added]).map(|()| true)
    }

    fn guess(&mut self, rows: &[u32], locators: &mut Locators, guesses: &mut Guesses) -> Result<()> {
        if self.word_key.is_none() {
            self.guess_by_hash(rows, locators, guesses);
        } else if self.add_runs(rows, locators, guesses)? {
            return Ok(());
        } else if self.directory.span > 0 {
            self.look_up_in_array(rows, locators, guesses);
        } else {
            indexes(rows).for_each(|row| locators[row] = self.hash(locators[row]));
            self.guess_by_hash(rows, locators, guesses);
        }
        Ok(())
    }
}

pub(crate) extern "C" fn guesses_pay(table: &Table) -> usize {
    let fewest = if table.directory.span == 0 { FEWEST_HASHED_KEYS } else { FEWEST_ARRAY_KEYS };
    (table.entries.len >= fewest).into()
}

/// Guesses for `count` rows. The caller must give a value to each entry that this adds. Locators that are not hashes
/// are spoiled.
pub(crate) unsafe extern "C" fn guess_entries(
    context: &mut Context,
    table: &mut Table,
    rows: *const u32,
    count: usize,
    locators: &mut Locators,
    guesses: &mut Guesses,
) -> usize {
    // SAFETY: the module's contract.
    let rows = unsafe { std::slice::from_raw_parts(rows, count) };
    context.succeed(table.guess(rows, locators, guesses))
}
