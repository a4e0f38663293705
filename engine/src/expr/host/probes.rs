//! Looks for a literal at every position of a string at once. On a short one that costs less than starting a search.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x64};

use super::strings::{Text, WINDOW};

/// Probes lie among a literal's first bytes, so that one check of bounds covers them all.
const MOST_BYTES: usize = 32;

/// A literal of up to this length is compared whole.
pub(super) const WORD_BYTES: usize = size_of::<u64>();

/// Stands among flags of 0 and 1 for a row that must be matched in full.
pub(super) const UNSURE: u8 = 2;

/// Three bytes of a literal, spread over it, and its first word.
#[derive(Clone, Copy)]
pub(super) struct Probes {
    offsets: [usize; 3],
    bytes: [u8; 3],
    literal_len: usize,
    word: u64,
    word_mask: u64,
}

impl Probes {
    /// The literal is not empty.
    pub fn new(literal: &[u8]) -> Probes {
        let offsets = [0, 1, 2].map(|probe| probe * (literal.len().min(MOST_BYTES) - 1) / 2);
        let head = &literal[..literal.len().min(WORD_BYTES)];
        Probes {
            offsets,
            bytes: offsets.map(|offset| literal[offset]),
            literal_len: literal.len(),
            word: head.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)),
            word_mask: u64::MAX >> (8 * (WORD_BYTES - head.len())),
        }
    }

    /// 1 if all match at a position where the literal would fit, 0 if at none, or [`UNSURE`].
    #[inline(always)]
    pub fn are_in<S: Simd>(&self, simd: S, text: Text<'_>) -> u8 {
        let (mut onward, mut positions) = (text.onward, (text.len + 1).saturating_sub(self.literal_len));
        loop {
            let Some(bytes) = onward.first_chunk::<{ WINDOW + MOST_BYTES }>() else { return UNSURE };
            let hits = self.hits(simd, bytes, 0) & self.hits(simd, bytes, 1) & self.hits(simd, bytes, 2);
            let candidates =
                hits.to_bitmask() & 1u64.unbounded_shl(positions.min(WINDOW) as u32).wrapping_sub(1);
            // Only the first candidate is compared, which takes no branch.
            let first = bytes[candidates.trailing_zeros() as usize..].first_chunk().expect("there is room");
            let is_found = (candidates != 0) & (u64::from_le_bytes(*first) & self.word_mask == self.word);
            let has_others = candidates & candidates.wrapping_sub(1) != 0;
            let flag = select_unpredictable(is_found, 1, UNSURE * u8::from(has_others));
            if positions <= WINDOW || flag != 0 {
                return flag;
            }
            (onward, positions) = (&onward[WINDOW..], positions - WINDOW);
        }
    }

    /// The positions at which one probe matches.
    #[inline(always)]
    fn hits<S: Simd>(&self, simd: S, bytes: &[u8; WINDOW + MOST_BYTES], probe: usize) -> mask8x64<S> {
        u8x64::from_slice(simd, &bytes[self.offsets[probe] % MOST_BYTES..][..WINDOW])
            .simd_eq(self.bytes[probe])
    }
}
