//! Strings as two words.

use std::sync::Arc;

use arcweld_ir::Buffer;

use super::Result;
use super::context::Context;
use super::memory::{Block, Meter};
use crate::hash::{Eager, KeyHasher};

/// The longest string that lies in its two words.
pub(crate) const INLINE_BYTES: usize = 12;

/// An Arrow string view, but with an address in place of a buffer and an offset.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Str {
    /// The length, and above it the first four bytes.
    pub head: u64,
    /// The next eight bytes of a short string, padded with zeros, or the address of a long one.
    pub tail: u64,
}

/// For each short length, and then for any long one, the bits of the two words that hold text.
pub(crate) static TEXT_MASKS: [[u64; 2]; INLINE_BYTES + 2] = {
    let mut masks = [[u64::MAX << 32, 0]; INLINE_BYTES + 2];
    let mut len = 0;
    while len <= INLINE_BYTES {
        let mask = ((1u128 << (8 * len)) - 1) << 32;
        masks[len] = [mask as u64, (mask >> 64) as u64];
        len += 1;
    }
    masks
};

impl Str {
    /// A long string points to `bytes`, which must outlive it.
    pub fn new(bytes: &[u8]) -> Str {
        let len = bytes.len() as u64;
        match bytes.first_chunk() {
            Some(prefix) if bytes.len() > INLINE_BYTES => {
                Str { head: len | u64::from(u32::from_le_bytes(*prefix)) << 32, tail: bytes.as_ptr() as u64 }
            }
            _ => {
                let mut view = [0; 16];
                view[4..4 + bytes.len()].copy_from_slice(bytes);
                let view = u128::from_le_bytes(view);
                Str { head: view as u64 | len, tail: (view >> 64) as u64 }
            }
        }
    }

    /// The string that this Arrow view stands for, unless it is out of bounds. Its bytes are not read.
    #[inline(always)]
    pub fn resolved(self, buffers: &[Buffer<'_>]) -> Option<Str> {
        if !self.is_long() {
            return Some(self);
        }
        let onward = buffers.get(self.tail as u32 as usize)?.get((self.tail >> 32) as usize..)?;
        (self.len() <= onward.len().min(i32::MAX as usize))
            .then_some(Str { tail: onward.as_ptr() as u64, ..self })
    }

    pub fn len(self) -> usize {
        self.head as u32 as usize
    }

    pub fn is_long(self) -> bool {
        self.len() > INLINE_BYTES
    }

    pub unsafe fn bytes(&self) -> &[u8] {
        let start = if self.is_long() {
            self.tail as *const u8
        } else {
            (&raw const *self).cast::<u8>().wrapping_add(4)
        };
        // SAFETY: a short string lies in `self`, and a long one is alive by the module's contract.
        unsafe { std::slice::from_raw_parts(start, self.len()) }
    }
}

/// Copies of long strings, in chunks that never move.
pub(crate) struct StringPool {
    /// Each chunk, with the bytes that are used.
    chunks: Vec<(Block, usize)>,
    meter: Arc<Meter>,
}

impl StringPool {
    const FIRST_CHUNK_BYTES: usize = 4 << 10;
    const LARGEST_CHUNK_BYTES: usize = 1 << 20;

    pub fn new(meter: &Arc<Meter>) -> StringPool {
        StringPool { chunks: Vec::new(), meter: meter.clone() }
    }

    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(|(chunk, _)| chunk.size()).sum()
    }

    /// As [`Block::stop_counting`].
    pub fn stop_counting(&mut self) {
        self.chunks.iter_mut().for_each(|(chunk, _)| chunk.stop_counting());
    }

    #[cold]
    fn add_chunk(&mut self, least_bytes: usize) -> Result<()> {
        let size = self.chunks.last().map_or(Self::FIRST_CHUNK_BYTES, |(chunk, _)| chunk.size() * 2);
        let size = size.min(Self::LARGEST_CHUNK_BYTES).max(least_bytes);
        self.chunks.push((Block::new(size, 1, &self.meter)?, 0));
        Ok(())
    }

    /// Copies bytes, and gives their chunk's index and their offset in it.
    #[inline(always)]
    fn copy(&mut self, bytes: &[u8]) -> Result<(usize, usize)> {
        if self.chunks.last().is_none_or(|(chunk, used)| used + bytes.len() > chunk.size()) {
            self.add_chunk(bytes.len())?;
        }
        let index = self.chunks.len() - 1;
        let (chunk, used) = &mut self.chunks[index];
        // SAFETY: the chunk has room after its used bytes.
        unsafe { chunk.address().add(*used).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        *used += bytes.len();
        Ok((index, *used - bytes.len()))
    }

    /// The same string, alive as long as the pool.
    pub unsafe fn keep(&mut self, string: Str) -> Result<Str> {
        if !string.is_long() {
            return Ok(string);
        }
        // SAFETY: the module's contract.
        let (index, offset) = self.copy(unsafe { string.bytes() })?;
        Ok(Str { tail: self.chunks[index].0.address() as u64 + offset as u64, ..string })
    }

    /// The string as an Arrow view into [`take_buffers`](Self::take_buffers).
    pub unsafe fn view(&mut self, string: Str) -> Result<Str> {
        if !string.is_long() {
            return Ok(string);
        }
        // SAFETY: the module's contract.
        let (index, offset) = self.copy(unsafe { string.bytes() })?;
        Ok(Str { tail: index as u64 | (offset as u64) << 32, ..string })
    }

    pub fn take_buffers(&mut self) -> Arc<[Buffer<'static>]> {
        // SAFETY: the used bytes of each chunk were written.
        self.chunks.drain(..).map(|(chunk, used)| Buffer::Shared(unsafe { chunk.into_bytes(used) })).collect()
    }
}

/// Gives the tail of a long string's copy in a pool.
pub(crate) unsafe extern "C" fn keep_string(
    context: &mut Context,
    pool: &mut StringPool,
    head: u64,
    tail: u64,
) -> usize {
    // SAFETY: the module's contract.
    context.report(unsafe { pool.keep(Str { head, tail }) }.map(|kept| kept.tail as usize))
}

/// Turns a long string, in place, into a view of its copy in a pool.
pub(crate) unsafe extern "C" fn view_string(
    context: &mut Context,
    pool: &mut StringPool,
    string: &mut Str,
) -> usize {
    // SAFETY: the module's contract.
    context.succeed(unsafe { pool.view(*string) }.map(|view| *string = view))
}

pub(crate) unsafe extern "C" fn make_string(start: *const u8, len: usize, string: &mut Str) {
    // SAFETY: the module's contract. An empty string may have no address.
    *string = Str::new(unsafe { if len == 0 { &[] } else { std::slice::from_raw_parts(start, len) } });
}

pub(crate) unsafe extern "C" fn compare_strings(a_head: u64, a_tail: u64, b_head: u64, b_tail: u64) -> i64 {
    let (a, b) = (Str { head: a_head, tail: a_tail }, Str { head: b_head, tail: b_tail });
    // SAFETY: the module's contract.
    unsafe { a.bytes().cmp(b.bytes()) as i64 }
}

/// What stands for the tail of a long string in a key's hash.
pub(crate) unsafe extern "C" fn hash_long_string(head: u64, tail: u64) -> u64 {
    let string = Str { head, tail };
    // SAFETY: the module's contract.
    let bytes = unsafe { string.bytes() };
    let mut hasher = KeyHasher::new(&Eager);
    // The last word overlaps the one before it.
    for word in bytes[..bytes.len() - 1].as_chunks::<8>().0.iter().chain(bytes.last_chunk()) {
        hasher.push(u64::from_le_bytes(*word), 64);
    }
    hasher.finish()
}
