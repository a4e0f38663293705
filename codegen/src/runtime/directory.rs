//! How a [`Table`](super::table::Table) finds its entries. There are three kinds of directory.
//!
//! - *Hashed*: 32-bit slots, probed linearly from the low bits of the hash. A slot is zero if it is free.
//!   Otherwise its bits under `mask` are the entry's index plus one, and those above are the same bits of the
//!   hash's high half, so that a probe seldom touches an entry that does not match.
//! - *Array*, for a builder whose keys are dense words: a slot that stays free, then one for each key of a range.
//! - *Ranked*, for a join table with such keys: a word for each 32 keys of a range, with a bit for each key that
//!   is there and, above those, the count of keys before. Entries are in the order of their keys.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::memory::{Block, Meter};
use super::{Result, prefetch};

/// A hashed directory with more slots than this is likely to miss the cache, so probes prefetch from it.
pub(crate) const CACHED_SLOTS: usize = 1 << 16;

/// A key sets two bits in one word of a Bloom filter. These shifts of its hash pick the word and the bits.
pub(crate) const BLOOM_SHIFTS: [u32; 3] = [20, 52, 58];

/// A ranked directory has at least this many words, which a sieve loads at once.
pub(crate) const WINDOW_WORDS: usize = 16;

/// The least and the greatest of some word keys, as signed numbers.
#[derive(Clone, Copy)]
pub(crate) struct KeyRange(i64, i64);

impl KeyRange {
    pub const EMPTY: KeyRange = KeyRange(i64::MAX, i64::MIN);

    pub fn with(self, key: u64) -> KeyRange {
        KeyRange(self.0.min(key as i64), self.1.max(key as i64))
    }

    pub fn greatest(self) -> i64 {
        self.1
    }

    fn span(self) -> usize {
        (self.1.abs_diff(self.0) as usize).saturating_add(1)
    }

    /// Whether an array for this many keys is not much larger than a hashed directory with its entries.
    pub fn suits_an_array(self, keys: usize) -> bool {
        self.span() <= (12 * keys).max(64)
    }

    /// The same for a ranked directory, which takes two bits for each key of the range.
    pub fn suits_ranks(self, keys: usize) -> bool {
        self.span() <= (256 * keys).max(1 << 20)
    }
}

#[repr(C)]
pub(crate) struct Directory {
    pub slots: Block,
    /// One less than the count of hashed slots, and otherwise zero.
    pub mask: usize,
    /// The first key of the range, and how many it has. The span of a hashed directory is zero.
    pub base: u64,
    pub span: usize,
    /// A hashed join table's filter, or else one word that lets every key pass.
    pub bloom: *const u64,
    pub bloom_mask: usize,
    bloom_words: Block,
}

// SAFETY: its pointer goes to its own block or to a constant.
unsafe impl Send for Directory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Directory {}

/// The hashed slots for `keys`. A small table is sparse, since each collision costs a mispredicted branch.
fn slots_for(keys: usize) -> usize {
    (keys * 2).max((keys * 4).min(1 << 19)).max((keys * 32).clamp(32, CACHED_SLOTS)).next_power_of_two()
}

impl Directory {
    fn new(slots: Block, mask: usize, base: u64, span: usize, meter: &Arc<Meter>) -> Directory {
        Directory {
            slots,
            mask,
            base,
            span,
            bloom: &u64::MAX,
            bloom_mask: 0,
            bloom_words: Block::empty(meter),
        }
    }

    pub fn hashed(keys: usize, meter: &Arc<Meter>) -> Result<Directory> {
        Directory::with_slots(slots_for(keys), meter)
    }

    fn with_slots(count: usize, meter: &Arc<Meter>) -> Result<Directory> {
        Ok(Directory::new(Block::zeroed(count, 4, meter)?, count - 1, 0, 0, meter))
    }

    /// A larger directory, if a hash's first slot is taken in a hashed one of so few keys that each is hot.
    pub fn avoiding_collision(
        &self,
        hash: u64,
        keys: usize,
        meter: &Arc<Meter>,
    ) -> Result<Option<Directory>> {
        const FEW_KEYS: usize = 32;
        const MOST_SLOTS: usize = 1 << 12;
        let collides = keys <= FEW_KEYS && self.span == 0 && self.slot(hash as usize & self.mask) != 0;
        (collides && self.mask + 1 < MOST_SLOTS)
            .then(|| Directory::with_slots(2 * (self.mask + 1), meter))
            .transpose()
    }

    /// It has room to grow on both sides, mostly above, so that it is seldom rebuilt.
    pub fn array(keys: KeyRange, meter: &Arc<Meter>) -> Result<Directory> {
        let span = (2 * keys.span()).max(64);
        Ok(Directory::new(
            Block::zeroed(span + 1, 4, meter)?,
            0,
            keys.0.wrapping_sub(span as i64 / 8) as u64,
            span,
            meter,
        ))
    }

    /// A ranked directory of `keys`, which lie in `range`, and how many of them differ.
    pub fn ranked(range: KeyRange, keys: &[u64], meter: &Arc<Meter>) -> Result<(Directory, usize)> {
        // One more bit, never set, stands for every key outside the range.
        let (base, count) = (range.0 as u64, (range.span() / 32 + 1).max(WINDOW_WORDS));
        let block = Block::zeroed(count, 8, meter)?;
        // SAFETY: the block has this many words, zeroed and aligned.
        let words = unsafe { std::slice::from_raw_parts_mut(block.address().cast::<u64>(), count) };
        for position in keys.iter().map(|key| key.wrapping_sub(base) as usize) {
            words[position / 32] |= 1 << (position % 32);
        }
        let distinct = words.iter_mut().fold(0, |before, word| {
            let here = word.count_ones();
            *word |= before << 32;
            before + u64::from(here)
        });
        Ok((Directory::new(block, 0, base, range.span(), meter), distinct as usize))
    }

    /// The words of a ranked directory.
    pub fn ranks(&self) -> &[u64] {
        // SAFETY: the block is initialized and aligned.
        unsafe { std::slice::from_raw_parts(self.slots.address().cast(), self.slots.size() / 8) }
    }

    /// Whether a ranked directory has a key.
    #[inline(always)]
    pub fn has_rank(&self, key: u64) -> bool {
        let position = (key.wrapping_sub(self.base) as usize).min(self.span);
        self.ranks()[position / 32] >> (position % 32) & 1 == 1
    }

    /// The index of the entry for a key that a ranked directory has.
    pub fn rank(&self, key: u64) -> u32 {
        let position = self.position(key).expect("the key is in the range");
        let word = self.ranks()[position / 32];
        (word >> 32) as u32 + (word as u32 & ((1 << (position % 32)) - 1)).count_ones()
    }

    /// From now on, probes of a hashed directory drop most keys but those, up to so many, whose hashes are added.
    pub fn start_bloom_filter(&mut self, keys: usize, meter: &Arc<Meter>) -> Result<()> {
        let count = keys.div_ceil(4).next_power_of_two().max(64);
        self.bloom_words = Block::zeroed(count, 8, meter)?;
        (self.bloom, self.bloom_mask) = (self.bloom_words.address().cast(), count - 1);
        Ok(())
    }

    pub fn add_to_bloom_filter(&mut self, hashes: &[u64]) {
        let count = self.bloom_words.size() / 8;
        // SAFETY: the block has this many words, zeroed and aligned.
        let words =
            unsafe { std::slice::from_raw_parts_mut(self.bloom_words.address().cast::<u64>(), count) };
        for [word, first, second] in
            hashes.iter().map(|hash| BLOOM_SHIFTS.map(|shift| (hash >> shift) as usize))
        {
            words[word & self.bloom_mask] |= 1 << (first % 64) | 1 << (second % 64);
        }
    }

    /// Where a key lies in the range, if it does.
    pub fn position(&self, key: u64) -> Option<usize> {
        Some(key.wrapping_sub(self.base) as usize).filter(|&position| position < self.span)
    }

    /// Whether it can take one more key, and then have `len`.
    pub fn has_room(&self, locator: u64, len: usize) -> bool {
        if self.span > 0 { self.position(locator).is_some() } else { slots_for(len) <= self.mask + 1 }
    }

    pub fn is_large(&self) -> bool {
        self.mask >= CACHED_SLOTS
    }

    /// The slots of a hashed directory or an array. Several threads may fill those of a join table.
    pub fn slots(&self) -> &[AtomicU32] {
        // SAFETY: the block is initialized and aligned.
        unsafe { std::slice::from_raw_parts(self.slots.address().cast(), self.slots.size() / 4) }
    }

    fn slot(&self, position: usize) -> usize {
        self.slots()[position].load(Relaxed) as usize
    }

    pub fn entry_at(&self, position: usize) -> Option<usize> {
        self.slot(position + 1).checked_sub(1)
    }

    pub fn place_at(&mut self, position: usize, index: usize) {
        self.slots()[position + 1].store(index as u32 + 1, Relaxed);
    }

    /// The positions that a probe for a hash visits.
    pub fn probe(&self, hash: u64) -> impl Iterator<Item = usize> + use<> {
        let mask = self.mask;
        (0..).map(move |step| (hash as usize).wrapping_add(step) & mask)
    }

    /// The bits of a hash that its slot holds.
    pub fn tag(&self, hash: u64) -> u32 {
        ((hash >> 32) as usize & !self.mask) as u32
    }

    /// What a hashed slot holds for an entry.
    pub fn slot_for(&self, hash: u64, index: usize) -> u32 {
        self.tag(hash) | (index + 1) as u32
    }

    /// The entry in a hashed slot that is not free, if it may have this hash.
    pub fn candidate(&self, hash: u64, slot: u32) -> Option<usize> {
        Some(((slot ^ self.tag(hash)) as usize).wrapping_sub(1)).filter(|&index| index < self.mask)
    }

    /// The entries that may have this hash.
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = usize> {
        let slots = self.probe(hash).map(|position| self.slot(position) as u32);
        slots.take_while(|&slot| slot != 0).filter_map(move |slot| self.candidate(hash, slot))
    }

    /// The entry in a hash's first slot if that may have the hash, and otherwise the first entry.
    pub fn likely_entry(&self, hash: u64) -> usize {
        self.candidate(hash, self.slot(hash as usize & self.mask) as u32).unwrap_or(0)
    }

    pub fn place(&mut self, hash: u64, index: usize) {
        let free =
            self.probe(hash).find(|&position| self.slot(position) == 0).expect("half of the slots are free");
        self.slots()[free].store(self.slot_for(hash, index), Relaxed);
    }

    /// The entry with this hash that `has_key`. If there is none, it places the entry `next`.
    #[inline(always)]
    pub fn find_or_place(
        &mut self,
        hash: u64,
        next: usize,
        has_key: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let mut position = hash as usize & self.mask;
        loop {
            let slot = self.slot(position) as u32;
            if slot == 0 {
                self.slots()[position].store(self.slot_for(hash, next), Relaxed);
                return None;
            }
            if let Some(index) = self.candidate(hash, slot).filter(|&index| has_key(index)) {
                return Some(index);
            }
            position = (position + 1) & self.mask;
        }
    }

    pub fn prefetch_slot(&self, hash: u64) {
        prefetch(self.slots.address().wrapping_add(4 * (hash as usize & self.mask)));
    }
}
