//! Entries that a dictmerger with too many keys for the caches keeps apart by hash, to be merged a pile at a time.
//!
//! Such a table either merges rows in a small directory that it empties often, or, while keys do not repeat soon
//! enough for that to pay, is *bypassed*: its directory stays empty, and each row goes straight to its pile.

use std::mem;
use std::sync::Arc;

use super::Result;
use super::memory::{Meter, Records};
use super::prefetch;

/// Chunks double up to this size, so that a pile wastes little and is never copied.
const CHUNK_BYTES: usize = 32 << 10;

/// How many hashes a bypass remembers, to tell whether keys repeat.
const RECENT_HASHES: usize = 1 << 12;

/// A bypass is judged after this many rows.
const TRIAL_ROWS: usize = 1 << 12;

/// The directory is emptied at this many keys, which stay in the second-level cache.
const CACHED_KEYS: usize = 1 << 13;

/// After this many times, a bypass is tried again.
const FLUSHES_BETWEEN_TRIALS: usize = 16;

/// Which of `count` parts a hash is in. A large directory uses these bits neither for positions nor for tags.
pub(crate) fn part_of(hash: u64, count: usize) -> usize {
    ((u128::from((hash >> 32) as u16) * count as u128) >> 16) as usize
}

pub(crate) struct Piles {
    /// The chunk that each pile is filling.
    open: Vec<Records>,
    full: Vec<Vec<Records>>,
    pub rows: usize,
    /// Zero while the table is bypassed.
    flushes_left: usize,
    recent: Box<[u16; RECENT_HASHES]>,
    trial_rows: usize,
    trial_repeats: usize,
    meter: Arc<Meter>,
}

impl Piles {
    pub fn new(count: usize, stride: usize, meter: &Arc<Meter>) -> Piles {
        Piles {
            open: (0..count).map(|_| Records::new(stride, meter)).collect(),
            full: (0..count).map(|_| Vec::new()).collect(),
            rows: 0,
            flushes_left: 0,
            recent: Box::new([0; RECENT_HASHES]),
            trial_rows: 0,
            trial_repeats: 0,
            meter: meter.clone(),
        }
    }

    pub fn count(&self) -> usize {
        self.open.len()
    }

    pub fn is_bypassed(&self) -> bool {
        self.flushes_left == 0
    }

    /// Adds an entry, and gives its address for the caller to fill.
    #[inline]
    pub fn push(&mut self, hash: u64) -> Result<*mut u8> {
        let pile = part_of(hash, self.open.len());
        if self.open[pile].len == self.open[pile].capacity {
            self.add_chunk(pile)?;
        }
        let chunk = &mut self.open[pile];
        let entry = chunk.at(chunk.len);
        chunk.len += 1;
        self.rows += 1;
        // No hardware prefetcher follows this many streams.
        prefetch(entry.wrapping_add(chunk.stride + 64));
        prefetch(entry.wrapping_add(2 * chunk.stride + 64));
        Ok(entry)
    }

    /// As [`push`](Self::push), for a row that bypasses the directory.
    #[inline]
    pub fn bypass(&mut self, hash: u64) -> Result<*mut u8> {
        let tag = (hash >> 48) as u16;
        let seen = mem::replace(&mut self.recent[hash as usize % RECENT_HASHES], tag);
        self.trial_repeats += usize::from(seen == tag);
        self.trial_rows += 1;
        self.push(hash)
    }

    #[cold]
    fn add_chunk(&mut self, pile: usize) -> Result<()> {
        let Records { len, stride, .. } = self.open[pile];
        let mut chunk = Records::new(stride, &self.meter);
        chunk.reserve((2 * len).min(CHUNK_BYTES / stride).max(1))?;
        let full = mem::replace(&mut self.open[pile], chunk);
        self.full[pile].extend((len > 0).then_some(full));
        Ok(())
    }

    /// Chooses how to go on between two steps, and tells whether a directory with this many keys is to be emptied.
    pub fn pace(&mut self, keys: usize) -> bool {
        if self.is_bypassed() && self.trial_rows >= TRIAL_ROWS {
            if mem::take(&mut self.trial_repeats) * 2 > mem::take(&mut self.trial_rows) {
                self.flushes_left = FLUSHES_BETWEEN_TRIALS;
            }
            return false;
        }
        let is_due = !self.is_bypassed() && keys >= CACHED_KEYS;
        self.flushes_left -= usize::from(is_due);
        is_due
    }

    /// The chunks of each pile.
    pub fn into_chunks(self) -> impl Iterator<Item = Vec<Records>> {
        self.full.into_iter().zip(self.open).map(|(mut full, open)| {
            full.extend((open.len > 0).then_some(open));
            full
        })
    }
}
