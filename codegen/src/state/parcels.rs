//! Moves a dictmerger's entries between states as they lie in memory, with their hashes.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use arcweld_ir::{Parcel, Scalar, Type};

use super::leaf_cells;
use crate::runtime::cells::Strided;
use crate::runtime::directory::Directory;
use crate::runtime::fold::Folder;
use crate::runtime::memory::Records;
use crate::runtime::piles::Piles;
use crate::runtime::strings::{Str, StringPool};
use crate::runtime::table::{MOST_KEYS, Table, locator_in, too_many_keys};
use crate::runtime::{BLOCK_ROWS, Result, get, keys};
use crate::shape::{Field, Shape};

/// Past this size, probes of a hashed table miss the last cache too often.
const CROWDED_BYTES: usize = 12 << 20;

/// Piles are handed over at this size.
const PILED_BYTES: usize = 32 << 20;

/// Rows to gather may well repeat their keys, so room is made ahead for no more than this.
const MOST_EXPECTED_KEYS: usize = 1 << 19;

/// How many rows ahead a slot is prefetched.
const PREFETCH_ROWS: usize = 12;

/// What a native [`Parcel`] holds.
pub(super) struct Entries {
    pub shape: Arc<Shape>,
    chunks: Vec<Records>,
    /// What their long strings point into, if they have any.
    strings: Option<Arc<StringPool>>,
}

/// Copies a record. The usual sizes take no call.
#[inline(always)]
unsafe fn copy(to: *mut u8, from: *const u8, size: usize) {
    // SAFETY: the caller vouches for both.
    unsafe {
        let ends = |width: usize| {
            to.copy_from_nonoverlapping(from, width);
            to.add(size - width).copy_from_nonoverlapping(from.add(size - width), width);
        };
        match size {
            8..=16 => ends(8),
            17..=32 => ends(16),
            _ => to.copy_from_nonoverlapping(from, size),
        }
    }
}

/// Whether two entries have the same value in a leaf of their keys.
#[inline(always)]
unsafe fn same_leaf(Field { offset, shape }: &Field, a: *const u8, b: *const u8) -> bool {
    // SAFETY: the caller vouches for both.
    unsafe {
        let (a, b) = (a.add(*offset), b.add(*offset));
        match shape.ty {
            Type::Scalar(Scalar::I32 | Scalar::U32) => get::<u32>(a) == get::<u32>(b),
            Type::Scalar(Scalar::I64 | Scalar::U64) => get::<u64>(a) == get::<u64>(b),
            Type::Str if !get::<Str>(a).is_long() => get::<u128>(a) == get::<u128>(b),
            _ => keys::compare(shape, a, b).is_eq(),
        }
    }
}

impl Table {
    fn folder(&self) -> Folder {
        Folder::new(self.shape.builder().fold().expect("a dictmerger folds"), &self.entry().value().shape)
    }

    pub(super) fn piled_rows(&self) -> usize {
        self.piles.as_ref().map_or(0, |piles| piles.rows)
    }

    pub(super) fn is_crowded(&self) -> bool {
        let Records { len, stride, .. } = self.entries;
        match &self.piles {
            Some(piles) => piles.rows * stride + self.strings.bytes() >= PILED_BYTES,
            None => len * (stride + 16) >= CROWDED_BYTES && !self.is_dense(),
        }
    }

    /// Readies a table with piles for its next step.
    pub(super) fn pace(&mut self) -> Result<()> {
        let Some(mut piles) = self.piles.take() else { return Ok(()) };
        let outcome = if piles.pace(self.entries.len) { self.flush(&mut piles) } else { Ok(()) };
        self.piles = Some(piles);
        outcome
    }

    fn flush(&mut self, piles: &mut Piles) -> Result<()> {
        for index in 0..self.entries.len {
            let entry = piles.push(self.hash(self.locator_at(index)))?;
            // SAFETY: both are entries of this table.
            unsafe { copy(entry, self.entries.at(index), self.entries.stride) };
        }
        self.clear()
    }

    /// Merges what is in the piles, so that each key is in the entries, once.
    pub(super) fn settle(&mut self) -> Result<()> {
        let Some(piles) = self.piles.take() else { return Ok(()) };
        let entries = |chunks| Entries { shape: self.shape.clone(), chunks, strings: None };
        self.gather(piles.into_chunks().map(entries).collect())
    }

    pub(super) fn scatter(&mut self, count: usize) -> Result<Vec<Parcel>> {
        if self.piles.as_ref().is_some_and(|piles| piles.count() != count) {
            self.settle()?;
        }
        let (stride, meter) = (self.entries.stride, self.meter.clone());
        let empty = || Box::new(Piles::new(count, stride, &meter));
        let mut piles = self.piles.take().unwrap_or_else(empty);
        self.flush(&mut piles)?;
        (self.entries, self.piles) = (Records::new(stride, &meter), Some(empty()));

        let mut strings = mem::replace(&mut self.strings, StringPool::new(&meter));
        let string_bytes = strings.bytes();
        strings.stop_counting();
        let strings = (string_bytes > 0).then(|| Arc::new(strings));
        let parcel = |mut chunks: Vec<Records>| {
            chunks.iter_mut().for_each(|chunk| chunk.block.stop_counting());
            let bytes = chunks.iter().map(|chunk| chunk.block.size()).sum::<usize>() + string_bytes / count;
            let entries = Entries { shape: self.shape.clone(), chunks, strings: strings.clone() };
            Parcel { bytes, contents: Box::new(entries) }
        };
        Ok(piles.into_chunks().map(parcel).collect())
    }

    /// Merges entries that have this table's shape.
    pub(super) fn gather(&mut self, parcels: Vec<Entries>) -> Result<()> {
        self.settle()?;
        let rows: usize = parcels.iter().flat_map(|parcel| &parcel.chunks).map(|chunk| chunk.len).sum();
        self.make_room(rows.min(MOST_EXPECTED_KEYS))?;
        let (shape, folder, mut repeats) = (self.shape.inner().clone(), self.folder(), Vec::new());
        let key_leaves = if self.word_key.is_some() { Vec::new() } else { shape.key().leaves() };
        for Entries { chunks, strings, .. } in parcels {
            for chunk in chunks {
                for first in (0..chunk.len).step_by(BLOCK_ROWS) {
                    let (rows, known) = (first..chunk.len.min(first + BLOCK_ROWS), self.entries.len);
                    self.make_room(rows.len())?;
                    // SAFETY: the chunk holds entries of this shape, whose strings are alive until the parcel goes.
                    unsafe {
                        if strings.is_some() {
                            keep_strings(shape.value(), &chunk, rows.clone(), &mut self.strings)?;
                        }
                        self.adopt(&chunk, rows, &key_leaves, &mut repeats);
                        folder.merge_pairs(shape.value().offset, &repeats);
                        if strings.is_some() {
                            keep_strings(
                                shape.key(),
                                &self.entries,
                                known..self.entries.len,
                                &mut self.strings,
                            )?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Lets `more` keys in without growing, through a hashed directory that is sparse enough for few collisions.
    fn make_room(&mut self, more: usize) -> Result<()> {
        let len = self.entries.len + more;
        if len > MOST_KEYS {
            return Err(too_many_keys());
        }
        if self.directory.span > 0 || !self.directory.has_room(0, len) {
            let keys = len.max((2 * len).min(MOST_EXPECTED_KEYS));
            self.reindex(Directory::hashed(keys, &self.meter)?);
        }
        self.entries.reserve(more)
    }

    /// Copies those of a chunk's `rows` whose keys are new, for which there must be room. Each other one is put in
    /// `repeats`, after the entry that has its key.
    unsafe fn adopt(
        &mut self,
        chunk: &Records,
        rows: Range<usize>,
        key_leaves: &[Field],
        repeats: &mut Vec<(*mut u8, *const u8)>,
    ) {
        let (mut locators, mut hashes) = ([0; BLOCK_ROWS], [0; BLOCK_ROWS + PREFETCH_ROWS]);
        repeats.clear();
        // SAFETY: the caller vouches for the rows and the room, and the directory has only this table's entries.
        unsafe {
            for (at, row) in rows.clone().enumerate() {
                locators[at] = locator_in(self.word_key, chunk.at(row));
                hashes[at] = self.hash(locators[at]);
            }
            for (at, row) in rows.enumerate() {
                self.directory.prefetch_slot(hashes[at + PREFETCH_ROWS]);
                let (locator, record) = (locators[at], chunk.at(row));
                let has_key = |index| {
                    let entry = self.entries.at(index);
                    locator_in(self.word_key, entry) == locator
                        && key_leaves.iter().all(|leaf| same_leaf(leaf, entry, record))
                };
                match self.directory.find_or_place(hashes[at], self.entries.len, has_key) {
                    Some(index) => repeats.push((self.entries.at(index), record)),
                    None => {
                        copy(self.entries.at(self.entries.len), record, chunk.stride);
                        self.entries.len += 1;
                        self.keys = self.keys.with(locator);
                    }
                }
            }
        }
    }

    /// Merges each entry whose key `other` has into that table, which has this shape. The directory is then out of
    /// date, so the entries can only be read, or yielded again.
    pub(super) fn yield_to(&mut self, other: &mut Table) -> Result<()> {
        self.settle()?;
        other.settle()?;
        let (shape, folder) = (self.shape.inner().clone(), self.folder());
        let key_leaves = if self.word_key.is_some() { Vec::new() } else { shape.key().leaves() };
        let values_have_strings =
            self.strings.bytes() > 0 && shape.value().shape.ty.any(&mut |ty| *ty == Type::Str);
        let (mut locators, mut shared) = (Vec::new(), Vec::new());
        // From the end, so that each gap is filled by an entry that has had its turn.
        for first in (0..self.entries.len).step_by(BLOCK_ROWS).rev() {
            let rows = first..self.entries.len.min(first + BLOCK_ROWS);
            locators.clear();
            locators.extend(rows.clone().map(|row| self.locator_at(row)));
            if other.directory.is_large() {
                other.prefetch(&locators);
            }
            shared.clear();
            // SAFETY: both tables hold entries of this shape, and own their strings.
            unsafe {
                for (row, &locator) in rows.zip(&locators) {
                    let record = self.entries.at(row).cast_const();
                    let has_key =
                        |entry: *mut u8| key_leaves.iter().all(|leaf| same_leaf(leaf, entry, record));
                    shared.extend(other.find_by(locator, has_key).map(|entry| (entry, record)));
                }
                folder.merge_pairs(shape.value().offset, &shared);
                for &(entry, _) in shared.iter().take_while(|_| values_have_strings) {
                    let row = (entry as usize - other.entries.at(0) as usize) / other.entries.stride;
                    keep_strings(shape.value(), &other.entries, row..row + 1, &mut other.strings)?;
                }
                for &(_, gap) in shared.iter().rev() {
                    self.entries.len -= 1;
                    let last = self.entries.at(self.entries.len);
                    if gap != last.cast_const() {
                        copy(gap.cast_mut(), last, self.entries.stride);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Points the long strings in a field of some entries at copies in `pool`.
unsafe fn keep_strings(
    field: &Field,
    entries: &Records,
    rows: Range<usize>,
    pool: &mut StringPool,
) -> Result<()> {
    let cells = leaf_cells(field, Strided { start: entries.at(0), stride: entries.stride });
    // SAFETY: the caller vouches for the rows.
    cells.iter().try_for_each(|cells| unsafe { cells.map_strings(rows.clone(), |string| pool.keep(string)) })
}
