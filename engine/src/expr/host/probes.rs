//! Looks for a literal at every position of a string at once. On a short one that costs less than starting a search.

use super::strings::{Text, WINDOW, first_bytes};

/// Probes lie among a literal's first bytes, so that one check of bounds covers them all.
const MOST_BYTES: usize = 32;

/// `N` bytes of a literal, spread over it. They are all its bytes if it has no more.
#[derive(Clone, Copy)]
pub(super) struct Probes<const N: usize> {
    offsets: [usize; N],
    bytes: [u8; N],
    literal_len: usize,
}

impl<const N: usize> Probes<N> {
    /// The literal is not empty.
    pub fn new(literal: &[u8]) -> Self {
        let offsets = std::array::from_fn(|probe| probe * (literal.len().min(MOST_BYTES) - 1) / (N - 1));
        Probes { offsets, bytes: offsets.map(|offset| literal[offset]), literal_len: literal.len() }
    }

    /// Whether all match at a position where the literal would fit. `None` near the end of the text's buffer.
    #[inline(always)]
    pub fn are_in(&self, text: Text<'_>) -> Option<bool> {
        let (mut onward, mut positions) = (text.onward, (text.len + 1).saturating_sub(self.literal_len));
        loop {
            let bytes = onward.first_chunk::<{ WINDOW + MOST_BYTES }>()?;
            let windows: [&[u8; WINDOW]; N] = std::array::from_fn(
                #[inline(always)]
                |probe| bytes[self.offsets[probe] % MOST_BYTES..].first_chunk().expect("there is room"),
            );
            let (mask, mut is_found) = (first_bytes(positions), false);
            // Plain loops of a fixed length become a few vector instructions.
            for at in 0..WINDOW {
                let mut miss = !mask[at];
                for (window, byte) in windows.iter().zip(&self.bytes) {
                    miss |= window[at] ^ byte;
                }
                is_found |= miss == 0;
            }
            if positions <= WINDOW || is_found {
                return Some(is_found);
            }
            (onward, positions) = (&onward[WINDOW..], positions - WINDOW);
        }
    }
}
