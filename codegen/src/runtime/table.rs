//! The hash table behind dictionaries, dictmergers and groupmergers. Compiled code probes it inline.
//!
//! Entries lie side by side in the order of insertion. A directory of 32-bit slots, probed linearly from the
//! low bits of the hash, finds them. A slot is zero if it is free. Otherwise its bits under `mask` are the
//! entry's index plus one, and those above are the same bits of the hash's high half, so that a probe seldom
//! touches an entry that does not match.

use std::sync::Arc;

use arcweld_ir::{ErrorKind, RunError};

use super::context::Context;
use super::memory::{Block, Meter, Records};
use super::strings::StringPool;
use super::vectors::Slice;
use super::{Result, get, keys, put};
use crate::shape::{Field, Shape};

/// A table with more slots than this is likely to miss the cache, so staged loops prefetch from it.
pub(crate) const CACHED_SLOTS: usize = 1 << 16;

#[repr(C)]
pub(crate) struct Table {
    pub slots: Block,
    pub mask: usize,
    pub entries: Records,
    /// What a groupmerger has merged. [`finish`](Self::finish) sorts it by key.
    pub log: Records,
    /// The long strings of a state, which outlives its arguments.
    pub strings: StringPool,
    /// A dictionary's, a dictmerger's or a groupmerger's.
    pub shape: Arc<Shape>,
    groups: Block,
    meter: Arc<Meter>,
}

/// The slots for `len` entries. A small table is sparse, since each collision costs a mispredicted branch.
fn slots_for(len: usize) -> usize {
    (len * 2).max((len * 32).clamp(32, CACHED_SLOTS / 2)).next_power_of_two()
}

impl Table {
    pub fn new(shape: Arc<Shape>, meter: &Arc<Meter>) -> Result<Table> {
        Ok(Table {
            slots: Block::zeroed(slots_for(0), 4, meter)?,
            mask: slots_for(0) - 1,
            entries: Records::new(shape.inner().size, meter),
            log: Records::new(shape.log_record().map_or(0, |record| record.size), meter),
            strings: StringPool::new(meter),
            shape,
            groups: Block::empty(meter),
            meter: meter.clone(),
        })
    }

    pub fn entry(&self) -> &Shape {
        self.shape.inner()
    }

    pub fn hash_at(&self, index: usize) -> u64 {
        assert!(index < self.entries.len);
        // SAFETY: an entry starts with its hash.
        unsafe { get(self.entries.at(index)) }
    }

    fn slot(&self, position: usize) -> *mut u32 {
        self.slots.address().cast::<u32>().wrapping_add(position & self.mask)
    }

    fn tag(&self, hash: u64) -> usize {
        (hash >> 32) as usize & !self.mask
    }

    /// The entries whose slots match a hash.
    fn candidates(&self, hash: u64) -> impl Iterator<Item = *mut u8> {
        // SAFETY: `slot` stays within the directory.
        let slots = (0..).map(move |step| unsafe { *self.slot((hash as usize).wrapping_add(step)) } as usize);
        let numbers = slots.take_while(|&slot| slot != 0).map(move |slot| slot ^ self.tag(hash));
        numbers.filter(|&number| number <= self.mask).map(|number| self.entries.at(number - 1))
    }

    fn place(&mut self, hash: u64, index: usize) {
        let mut position = hash as usize;
        // SAFETY: `slot` stays within the directory, of which at least half is free.
        unsafe {
            while *self.slot(position) != 0 {
                position = position.wrapping_add(1);
            }
            *self.slot(position) = (self.tag(hash) | (index + 1)) as u32;
        }
    }

    fn grow(&mut self) -> Result<()> {
        let count = slots_for(self.entries.len + 1);
        if count > 1 << 32 {
            return Err(RunError::new(ErrorKind::OutOfMemory, "a dictionary holds at most 2^31 keys"));
        }
        self.slots = Block::zeroed(count, 4, &self.meter)?;
        self.mask = count - 1;
        const AHEAD: usize = 32;
        for index in 0..self.entries.len {
            if index + AHEAD < self.entries.len {
                prefetch(self.slot(self.hash_at(index + AHEAD) as usize).cast());
            }
            self.place(self.hash_at(index), index);
        }
        Ok(())
    }

    /// Adds an entry for a key that is not there, and gives its address for the caller to fill.
    pub fn insert(&mut self, hash: u64) -> Result<*mut u8> {
        if slots_for(self.entries.len + 1) > self.mask + 1 {
            self.grow()?;
        }
        let entry = self.entries.push()?;
        // SAFETY: an entry starts with its hash.
        unsafe { put(entry, hash) };
        self.place(hash, self.entries.len - 1);
        Ok(entry)
    }

    pub unsafe fn find(&self, hash: u64, key: *const u8) -> Option<*mut u8> {
        let field = self.entry().key();
        // SAFETY: the module's contract.
        self.candidates(hash)
            .find(|entry| unsafe { keys::compare(&field.shape, entry.add(field.offset), key) }.is_eq())
    }

    /// Inserts a copy of `key`, and gives the entry for the caller to fill with a value.
    pub unsafe fn insert_key(&mut self, hash: u64, key: *const u8) -> Result<*mut u8> {
        let entry = self.insert(hash)?;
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

    /// Makes a builder's table a dictionary: each key of a groupmerger gets its values as a vector.
    pub fn finish(&mut self) -> Result<()> {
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

    /// Brings the slots of these hashes into the cache, and then the entries that they lead to.
    pub fn prefetch(&self, hashes: &[u64]) {
        hashes.iter().for_each(|&hash| prefetch(self.slot(hash as usize).cast()));
        for &hash in hashes {
            // SAFETY: `slot` stays within the directory.
            let number = unsafe { *self.slot(hash as usize) } as usize ^ self.tag(hash);
            let entry = self
                .entries
                .at(std::hint::select_unpredictable(number <= self.mask, number, 0).saturating_sub(1));
            prefetch(entry);
            prefetch(entry.wrapping_add(self.entries.stride - 1));
        }
    }
}

fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

pub(crate) extern "C" fn table_insert(context: &mut Context, table: &mut Table, hash: u64) -> usize {
    context.report(table.insert(hash).map(|entry| entry as usize))
}

pub(crate) extern "C" fn table_finish(context: &mut Context, table: &mut Table) -> usize {
    context.succeed(table.finish())
}

pub(crate) unsafe extern "C" fn table_prefetch(table: &Table, hashes: *const u64, count: usize) {
    // SAFETY: the module's contract.
    table.prefetch(unsafe { std::slice::from_raw_parts(hashes, count) });
}
