//! Looks for a literal at every position of a string at once. On a short one that costs less than starting a search.

use bytemuck::cast;

use super::strings::{Text, WINDOW, first_bytes};

/// Probes lie among a literal's first bytes, so that one check of bounds covers them all.
const MOST_BYTES: usize = 32;

type Words = [u64; WINDOW / 8];

#[inline(always)]
fn words(window: &[u8; WINDOW]) -> Words {
    cast(*window)
}

#[inline(always)]
fn has_zero_byte(word: u64) -> bool {
    word.wrapping_sub(u64::from_ne_bytes([1; 8])) & !word & u64::from_ne_bytes([0x80; 8]) != 0
}

/// `N` bytes of a literal, spread over it. They are all its bytes if it has no more.
#[derive(Clone, Copy)]
pub(super) struct Probes<const N: usize> {
    offsets: [usize; N],
    /// The byte at each offset, in every byte of a word.
    repeated_bytes: [u64; N],
    literal_len: usize,
}

impl<const N: usize> Probes<N> {
    /// The literal is not empty.
    pub fn new(literal: &[u8]) -> Self {
        let offsets = std::array::from_fn(|probe| probe * (literal.len().min(MOST_BYTES) - 1) / (N - 1));
        let repeated_bytes = offsets.map(|offset| u64::from_ne_bytes([literal[offset]; 8]));
        Probes { offsets, repeated_bytes, literal_len: literal.len() }
    }

    /// Whether all match at a position where the literal would fit. `None` near the end of the text's buffer.
    #[inline(always)]
    pub fn are_in(&self, text: Text<'_>) -> Option<bool> {
        let (mut onward, mut positions) = (text.onward, (text.len + 1).saturating_sub(self.literal_len));
        loop {
            let bytes = onward.first_chunk::<{ WINDOW + MOST_BYTES }>()?;
            // Plain loops of a fixed length become a few vector instructions. In words, the probes do not wait for
            // each other, as a chain of comparisons of bytes would.
            let mut misses: Words = words(first_bytes(positions)).map(|mask| !mask);
            for (offset, repeated) in self.offsets.iter().zip(&self.repeated_bytes) {
                let window = words(bytes[offset % MOST_BYTES..].first_chunk().expect("there is room"));
                for at in 0..misses.len() {
                    misses[at] |= window[at] ^ repeated;
                }
            }
            let is_found = misses.iter().fold(false, |any, word| any | has_zero_byte(*word));
            if positions <= WINDOW || is_found {
                return Some(is_found);
            }
            (onward, positions) = (&onward[WINDOW..], positions - WINDOW);
        }
    }
}
