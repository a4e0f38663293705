//! A sieve of 16 keys at a time.

use std::arch::x86_64::*;

use arcweld_ir::Scalar;

use crate::runtime::bits::BlockBits;
use crate::runtime::directory::{Directory, WINDOW_WORDS};
use crate::runtime::{BLOCK_ROWS, prefetch};

/// As [`super::find`], for the rows that fill whole vectors, whose count it gives.
#[target_feature(enable = "avx512f")]
pub unsafe fn find(
    directory: &Directory,
    key: Scalar,
    keys: *const u8,
    rows: usize,
    found: &mut BlockBits,
) -> usize {
    let words = directory.ranks();
    let last_window = (words.len() - WINDOW_WORDS) as u32;
    let (base, span) = (_mm512_set1_epi64(directory.base as i64), _mm512_set1_epi64(directory.span as i64));
    let low_halves = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    let stride = key.bytes();
    let positions_at = |row: usize| {
        let address = keys.wrapping_add(row * stride);
        prefetch(address.wrapping_add(BLOCK_ROWS * stride));
        // SAFETY: the caller vouches for the keys of all rows.
        let keys = unsafe {
            match key {
                Scalar::I16 => _mm512_cvtepi16_epi64(_mm_loadu_si128(address.cast())),
                Scalar::U16 => _mm512_cvtepu16_epi64(_mm_loadu_si128(address.cast())),
                Scalar::I32 => _mm512_cvtepi32_epi64(_mm256_loadu_si256(address.cast())),
                Scalar::U32 => _mm512_cvtepu32_epi64(_mm256_loadu_si256(address.cast())),
                _ => _mm512_loadu_si512(address.cast()),
            }
        };
        _mm512_min_epu64(_mm512_sub_epi64(keys, base), span)
    };
    let found: &mut [u16] = bytemuck::cast_slice_mut(found);
    for (found, row) in found[..rows / 16].iter_mut().zip((0..).step_by(16)) {
        let positions = _mm512_permutex2var_epi32(positions_at(row), low_halves, positions_at(row + 8));
        let indexes = _mm512_srli_epi32::<5>(positions);
        // Clustered keys, and those of a short range, find their words in two registers.
        let first = (_mm512_cvtsi512_si32(indexes) as u32).saturating_sub(2).min(last_window);
        let offsets = _mm512_sub_epi32(indexes, _mm512_set1_epi32(first as i32));
        let is_clustered = _mm512_cmpge_epu32_mask(offsets, _mm512_set1_epi32(WINDOW_WORDS as i32)) == 0;
        // SAFETY: the window lies within the words, as does the word of any position up to the span.
        let bits = unsafe {
            if is_clustered {
                let window = words.as_ptr().add(first as usize).cast::<__m512i>();
                let (low, high) = (_mm512_loadu_si512(window), _mm512_loadu_si512(window.add(1)));
                _mm512_permutex2var_epi32(low, _mm512_slli_epi32::<1>(offsets), high)
            } else {
                _mm512_i32gather_epi32::<8>(indexes, words.as_ptr().cast())
            }
        };
        *found = _mm512_test_epi32_mask(_mm512_rorv_epi32(bits, positions), _mm512_set1_epi32(1));
    }
    rows / 16 * 16
}
