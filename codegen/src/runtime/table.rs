//! The table behind dictionaries, dictmergers and groupmergers. Compiled code probes it inline.
//!
//! Entries lie side by side, and a [`Directory`] finds them by a key's *locator*: the key itself if it is a
//! [word](word_key), and otherwise its hash.

use std::ops::Range;
use std::sync::Arc;

use arcweld_ir::{ErrorKind, Primitive, RunError, Scalar};

use super::cells::Strided;
use super::context::Context;
use super::directory::{Directory, KeyRange};
use super::memory::{Block, Meter, Records};
use super::piles::Piles;
use super::strings::StringPool;
use super::vectors::Slice;
use super::{Result, get, keys, prefetch, put, with_number};
use crate::hash::{Eager, hash_word};
use crate::shape::{Field, Shape, word_key};

/// The most keys in a table, so that a slot can number them.
pub(crate) const MOST_KEYS: usize = (1 << 31) - 1;

#[repr(C)]
pub(crate) struct Table {
    pub directory: Directory,
    pub entries: Records,
    /// What a groupmerger has merged. [`finish`](Self::finish) sorts it by key.
    pub log: Records,
    /// The long strings of a state, which outlives its arguments.
    pub strings: StringPool,
    /// A dictionary's, a dictmerger's or a groupmerger's.
    pub shape: Arc<Shape>,
    /// The elements of the values of a finished groupmerger.
    pub groups: Block,
    /// Where a dictmerger that has been scattered keeps more entries, in which keys may repeat.
    pub piles: Option<Box<Piles>>,
    pub word_key: Option<Scalar>,
    pub keys: KeyRange,
    pub meter: Arc<Meter>,
}

pub(crate) fn too_many_keys() -> RunError {
    RunError::new(ErrorKind::OutOfMemory, "a table holds fewer than 2^31 keys")
}

/// An integer of up to 64 bits, extended to a word.
pub(crate) unsafe fn read_word(scalar: Scalar, address: *const u8) -> u64 {
    // SAFETY: the module's contract.
    with_number!(scalar, T => unsafe { get::<T>(address) }.literal_bits() as u64)
}

/// An entry starts with its hash, or else with its word key.
#[inline(always)]
pub(crate) unsafe fn locator_in(word_key: Option<Scalar>, entry: *const u8) -> u64 {
    // SAFETY: the module's contract.
    unsafe {
        match word_key {
            None | Some(Scalar::I64 | Scalar::U64) => get(entry),
            Some(Scalar::U32) => get::<u32>(entry).into(),
            Some(Scalar::I32) => get::<i32>(entry) as u64,
            Some(narrow) => read_word(narrow, entry),
        }
    }
}

impl Table {
    pub fn new(shape: Arc<Shape>, meter: &Arc<Meter>) -> Result<Table> {
        Ok(Table {
            directory: Directory::hashed(0, meter)?,
            entries: Records::new(shape.inner().size, meter),
            log: Records::new(shape.log_record().map_or(0, |record| record.size), meter),
            strings: StringPool::new(meter),
            groups: Block::empty(meter),
            piles: None,
            word_key: word_key(&shape.inner().key().shape.ty),
            keys: KeyRange::EMPTY,
            shape,
            meter: meter.clone(),
        })
    }

    pub fn entry(&self) -> &Shape {
        self.shape.inner()
    }

    pub unsafe fn locator(&self, key: *const u8) -> u64 {
        // SAFETY: the module's contract.
        unsafe {
            self.word_key
                .map_or_else(|| keys::hash(&self.entry().key().shape, key), |scalar| read_word(scalar, key))
        }
    }

    /// Writes the locator of each of the keys that lie side by side at `keys`.
    pub unsafe fn locate(&self, keys: Strided, locators: &mut [u64]) {
        let (key, rows) = (&self.entry().key().shape, locators.iter_mut().enumerate());
        // SAFETY: the module's contract.
        unsafe {
            match self.word_key {
                Some(scalar) => {
                    with_number!(scalar, T => rows.for_each(|(row, word)| *word = get::<T>(keys.at(row)).literal_bits() as u64))
                }
                None => rows.for_each(|(row, hash)| *hash = keys::hash(key, keys.at(row))),
            }
        }
    }

    pub fn locator_at(&self, index: usize) -> u64 {
        assert!(index < self.entries.len);
        // SAFETY: it is an entry of this table.
        unsafe { locator_in(self.word_key, self.entries.at(index)) }
    }

    /// Whether its keys are words that an array finds, or soon will.
    pub fn is_dense(&self) -> bool {
        self.directory.span > 0 || (self.word_key.is_some() && self.keys.suits_an_array(self.entries.len))
    }

    /// Forgets the entries of a dictmerger, but keeps their strings.
    pub fn clear(&mut self) -> Result<()> {
        (self.directory, self.keys, self.entries.len) =
            (Directory::hashed(0, &self.meter)?, KeyRange::EMPTY, 0);
        Ok(())
    }

    pub fn hash(&self, locator: u64) -> u64 {
        if self.word_key.is_some() { hash_word(&Eager, locator) } else { locator }
    }

    fn place(&mut self, locator: u64, index: usize) {
        match self.directory.position(locator) {
            Some(position) => self.directory.place_at(position, index),
            None => self.directory.place(self.hash(locator), index),
        }
    }

    /// Finds the entries through another directory from now on.
    pub fn reindex(&mut self, directory: Directory) {
        self.directory = directory;
        self.index(0..self.entries.len);
    }

    /// Puts these entries in the directory, which lacks them.
    pub fn index(&mut self, entries: Range<usize>) {
        const AHEAD: usize = 32;
        for index in entries {
            if self.directory.is_large() && index + AHEAD < self.entries.len {
                self.directory.prefetch_slot(self.hash(self.locator_at(index + AHEAD)));
            }
            self.place(self.locator_at(index), index);
        }
    }

    /// Adds an entry for a key that is not there, and gives its address for the caller to fill.
    #[inline]
    pub fn insert(&mut self, locator: u64) -> Result<*mut u8> {
        let hash = self.hash(locator);
        let entry = match &mut self.piles {
            Some(piles) if piles.is_bypassed() => piles.bypass(hash)?,
            _ => self.add_entry(locator)?,
        };
        if self.word_key.is_none() {
            // SAFETY: the entry starts with its hash.
            unsafe { put(entry, locator) };
        }
        Ok(entry)
    }

    /// An empty directory that suits so many keys of its range.
    fn directory_for(&self, len: usize) -> Result<Directory> {
        match self.word_key {
            _ if len > MOST_KEYS => Err(too_many_keys()),
            Some(_) if self.keys.suits_an_array(len) => Directory::array(self.keys, &self.meter),
            _ => Directory::hashed(len, &self.meter),
        }
    }

    #[inline(never)]
    fn add_entry(&mut self, locator: u64) -> Result<*mut u8> {
        let len = self.entries.len + 1;
        self.keys = self.keys.with(locator);
        if len == 1 || !self.directory.has_room(locator, len) {
            self.reindex(self.directory_for(len)?);
        }
        while let Some(sparser) = self.directory.avoiding_collision(self.hash(locator), len, &self.meter)? {
            self.reindex(sparser);
        }
        let entry = self.entries.push()?;
        self.place(locator, len - 1);
        Ok(entry)
    }

    /// Adds an entry for each of some word keys that go on upwards from its own, for the caller to fill with a value.
    pub fn add_ascending_keys(&mut self, keys: &[u64]) -> Result<()> {
        let (Some(last), added) = (keys.last(), self.entries.len..self.entries.len + keys.len()) else {
            return Ok(());
        };
        self.keys = self.keys.with(*last);
        if !self.directory.has_room(*last, added.end) {
            self.reindex(self.directory_for(added.end)?);
        }
        self.entries.reserve(keys.len())?;
        let entries = added.clone().map(|index| self.entries.at(index)).zip(keys);
        // SAFETY: there is room, and an entry starts with its word key.
        unsafe {
            match self.word_key.expect("the keys are words").bytes() {
                1 => entries.for_each(|(entry, key)| put(entry, *key as u8)),
                2 => entries.for_each(|(entry, key)| put(entry, *key as u16)),
                4 => entries.for_each(|(entry, key)| put(entry, *key as u32)),
                _ => entries.for_each(|(entry, key)| put(entry, *key)),
            }
        }
        self.entries.len = added.end;
        added.zip(keys).for_each(|(index, key)| self.place(*key, index));
        Ok(())
    }

    /// The entry of a key, in a table that is still being built.
    pub unsafe fn find(&self, locator: u64, key: *const u8) -> Option<*mut u8> {
        let field = self.entry().key();
        // SAFETY: the module's contract.
        self.find_by(locator, |entry| unsafe {
            keys::compare(&field.shape, entry.add(field.offset), key).is_eq()
        })
    }

    /// The entry with this locator that `has_key`.
    #[inline]
    pub fn find_by(&self, locator: u64, has_key: impl Fn(*mut u8) -> bool) -> Option<*mut u8> {
        let is_match = |&index: &usize| {
            self.locator_at(index) == locator && (self.word_key.is_some() || has_key(self.entries.at(index)))
        };
        let index = match self.directory.span {
            0 => self.directory.candidates(self.hash(locator)).find(is_match),
            _ => self.directory.position(locator).and_then(|position| self.directory.entry_at(position)),
        };
        index.map(|index| self.entries.at(index))
    }

    /// Inserts a copy of `key`, and gives the entry for the caller to fill with a value.
    pub unsafe fn insert_key(&mut self, locator: u64, key: *const u8) -> Result<*mut u8> {
        let entry = self.insert(locator)?;
        let field = self.entry().key();
        // SAFETY: the module's contract.
        unsafe { entry.add(field.offset).copy_from_nonoverlapping(key, field.shape.size) };
        Ok(entry)
    }

    /// Logs a copy of `value` for an entry of a groupmerger.
    pub unsafe fn log_value(&mut self, entry: *mut u8, value: *const u8) -> Result<()> {
        let record = self.log.push()?;
        let field = self.shape.fields[1].shape.value();
        // SAFETY: the module's contract.
        unsafe {
            put(record, entry as usize - self.entries.at(0) as usize);
            record.add(field.offset).copy_from_nonoverlapping(value, field.shape.size);
        }
        Ok(())
    }

    /// The records that hold a builder's values, and the value's field in them: the log, or else the entries.
    pub fn values(&self) -> (&Field, &Records) {
        self.shape
            .log_record()
            .map_or((self.entry().value(), &self.entries), |record| (record.value(), &self.log))
    }

    /// The count of a builder's [values](Self::values).
    pub fn rows(&self) -> usize {
        self.values().1.len
    }

    /// The index of the entry that has the key for one of those values.
    pub fn entry_of(&self, row: usize) -> usize {
        assert!(row < self.rows());
        // SAFETY: a record of the log starts with its entry's offset.
        if self.log.len > 0 { (unsafe { get::<usize>(self.log.at(row)) }) / self.entries.stride } else { row }
    }

    /// Makes it a dictionary: lookups expect a hashed directory, and each key of a groupmerger its vector.
    pub fn finish(&mut self) -> Result<()> {
        if self.directory.span > 0 {
            self.reindex(Directory::hashed(self.entries.len, &self.meter)?);
        }
        let Some(logged) = self.shape.log_record().map(|record| record.value()) else { return Ok(()) };
        let stride = logged.shape.size;
        self.groups = Block::new(self.log.len, stride, &self.meter)?;
        let first_group = self.entries.at(0).wrapping_add(self.entry().value().offset);
        let groups = || {
            (0..self.entries.len)
                .map(|index| first_group.wrapping_add(index * self.entries.stride).cast::<Slice>())
        };
        let records = || (0..self.log.len).map(|index| self.log.at(index));
        // SAFETY: each record names an entry, whose value is an aligned `Slice`, and the counts add up to the
        // size of `self.groups`.
        unsafe {
            let group_of = |record: *mut u8| &mut *first_group.add(get(record)).cast::<Slice>();
            groups().for_each(|group| group.write(Slice { start: std::ptr::null_mut(), len: 0 }));
            records().for_each(|record| group_of(record).len += 1);
            let mut start = self.groups.address();
            for group in groups() {
                start = start.add(group.replace(Slice { start, len: 0 }).len * stride);
            }
            for record in records() {
                let group = group_of(record);
                group
                    .start
                    .add(group.len * stride)
                    .copy_from_nonoverlapping(record.add(logged.offset), stride);
                group.len += 1;
            }
        }
        self.log = Records::new(self.log.stride, &self.meter);
        Ok(())
    }

    /// Brings the slots of these keys into the cache, and then the entries that they lead to.
    pub fn prefetch(&self, locators: &[u64]) {
        let hashes = || locators.iter().map(|&locator| self.hash(locator));
        hashes().for_each(|hash| self.directory.prefetch_slot(hash));
        hashes().for_each(|hash| self.prefetch_entry(self.directory.likely_entry(hash)));
    }

    /// Any index will do.
    pub fn prefetch_entry(&self, index: usize) {
        let entry = self.entries.at(0).wrapping_add(index.wrapping_mul(self.entries.stride));
        prefetch(entry);
        prefetch(entry.wrapping_add(self.entries.stride - 1));
    }
}

pub(crate) extern "C" fn table_insert(context: &mut Context, table: &mut Table, locator: u64) -> usize {
    context.report(table.insert(locator).map(|entry| entry as usize))
}

pub(crate) extern "C" fn table_finish(context: &mut Context, table: &mut Table) -> usize {
    context.succeed(table.finish())
}

pub(crate) unsafe extern "C" fn table_prefetch(table: &Table, locators: *const u64, count: usize) {
    // SAFETY: the module's contract.
    table.prefetch(unsafe { std::slice::from_raw_parts(locators, count) });
}
