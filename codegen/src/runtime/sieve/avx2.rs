//! A sieve of 8 keys at a time.

use std::arch::x86_64::*;

use arcweld_ir::Scalar;

use crate::runtime::bits::BlockBits;
use crate::runtime::directory::Directory;
use crate::runtime::{BLOCK_ROWS, prefetch};

const LANES: usize = 8;

/// As [`super::find`], for the rows that fill whole vectors, whose count it gives.
#[target_feature(enable = "avx2")]
pub unsafe fn find(
    directory: &Directory,
    key: Scalar,
    keys: *const u8,
    rows: usize,
    found: &mut BlockBits,
) -> usize {
    let base = i128::from(directory.base as i64);
    // Narrow keys are subtracted in 32 bits, where one outside the range must not wrap into it.
    let (least, greatest) = if key == Scalar::U32 { key } else { Scalar::I32 }.bounds();
    if key.bytes() < 8 && (base < least || base + directory.span as i128 - 1 > greatest) {
        return 0;
    }
    let (base32, base64) = (_mm256_set1_epi32(base as i32), _mm256_set1_epi64x(base as i64));
    let found = &mut bytemuck::cast_slice_mut(found)[..rows / LANES];
    // SAFETY: the caller vouches for the keys of all rows.
    unsafe {
        let (short, narrow) =
            (|at: *const u8| _mm_loadu_si128(at.cast()), |keys| _mm256_sub_epi32(keys, base32));
        let wide = |at: *const u8| _mm256_sub_epi64(_mm256_loadu_si256(at.cast()), base64);
        match key {
            Scalar::I16 => sift(directory, keys, 2, found, |at| narrow(_mm256_cvtepi16_epi32(short(at)))),
            Scalar::U16 => sift(directory, keys, 2, found, |at| narrow(_mm256_cvtepu16_epi32(short(at)))),
            Scalar::I32 | Scalar::U32 => {
                sift(directory, keys, 4, found, |at| narrow(_mm256_loadu_si256(at.cast())))
            }
            _ => sift(directory, keys, 8, found, |at| {
                let (first, second) = (wide(at), wide(at.add(32)));
                let is_near = _mm256_cmpeq_epi32(halves::<HIGH>(first, second), _mm256_setzero_si256());
                _mm256_blendv_epi8(_mm256_set1_epi32(-1), halves::<LOW>(first, second), is_near)
            }),
        }
    }
    rows / LANES * LANES
}

const LOW: i32 = 0b10_00_10_00;
const HIGH: i32 = 0b11_01_11_01;

/// The [`LOW`] or the [`HIGH`] halves of eight words, in order.
#[inline]
#[target_feature(enable = "avx2")]
fn halves<const WHICH: i32>(first: __m256i, second: __m256i) -> __m256i {
    let pairs = _mm256_shuffle_ps::<WHICH>(_mm256_castsi256_ps(first), _mm256_castsi256_ps(second));
    _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_castps_si256(pairs))
}

/// `offsets` gives how far the keys at an address lie above the range's first, or any number past its span.
#[target_feature(enable = "avx2")]
fn sift(
    directory: &Directory,
    keys: *const u8,
    stride: usize,
    found: &mut [u8],
    offsets: impl Fn(*const u8) -> __m256i,
) {
    let (words, span) = (directory.ranks(), _mm256_set1_epi32(directory.span as i32));
    let last_window = (directory.span / 32 + 1).saturating_sub(LANES) as u32;
    for (found, row) in found.iter_mut().zip((0..).step_by(LANES)) {
        let address = keys.wrapping_add(row * stride);
        prefetch(address.wrapping_add(BLOCK_ROWS * stride));
        let positions = _mm256_min_epu32(offsets(address), span);
        let indexes = _mm256_srli_epi32::<5>(positions);
        // Clustered keys, and those of a short range, find their words in one register.
        let first = (_mm256_cvtsi256_si32(indexes) as u32).saturating_sub(1).min(last_window);
        let places = _mm256_sub_epi32(indexes, _mm256_set1_epi32(first as i32));
        let is_clustered = _mm256_testz_si256(places, _mm256_set1_epi32(-(LANES as i32))) == 1;
        // SAFETY: the window lies within the words, as does the word of any position up to the span.
        let bits = unsafe {
            if is_clustered {
                let window = words.as_ptr().add(first as usize).cast::<__m256i>();
                let window = halves::<LOW>(_mm256_loadu_si256(window), _mm256_loadu_si256(window.add(1)));
                _mm256_permutevar8x32_epi32(window, places)
            } else {
                // The gather instruction is no faster than these loads, and on many CPUs far slower.
                let indexes: [u32; LANES] = bytemuck::cast(indexes);
                bytemuck::cast(indexes.map(|index| *words.get_unchecked(index as usize) as u32))
            }
        };
        let on_top = _mm256_sllv_epi32(bits, _mm256_andnot_si256(positions, _mm256_set1_epi32(31)));
        *found = _mm256_movemask_ps(_mm256_castsi256_ps(on_top)) as u8;
    }
}
