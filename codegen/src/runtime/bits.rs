//! Bitmaps: Arrow's, and the masks of vectorized filters.

use super::{BLOCK_ROWS, prefetch};

/// A bit for each row of a block.
pub(crate) type BlockBits = [u64; BLOCK_ROWS / 64];

/// The selection of every row of a block.
pub(crate) static ALL_ROWS: [u32; BLOCK_ROWS] = {
    let mut rows = [0; BLOCK_ROWS];
    let mut row = 0;
    while row < BLOCK_ROWS {
        rows[row] = row as u32;
        row += 1;
    }
    rows
};

/// Fills `words` with the bits of `bytes` from `first_bit` on, and then with zeros.
pub(crate) fn copy_bits(bytes: &[u8], first_bit: usize, words: &mut [u64]) {
    let bytes = &bytes[first_bit / 8..];
    // The next block's bits are too few for the hardware to see them coming.
    bytes.iter().skip(size_of_val(words)).step_by(64).take(3).for_each(|next| prefetch(next));
    if let Some(whole) = bytes.get(..size_of_val(words)).filter(|_| first_bit.is_multiple_of(8)) {
        return bytemuck::cast_slice_mut(words).copy_from_slice(whole);
    }
    for (index, word) in words.iter_mut().enumerate() {
        let rest = bytes.get(index * 8..).unwrap_or_default();
        let window = rest
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|at| *rest.get(at).unwrap_or(&0)));
        *word = (u128::from_le_bytes(window) >> (first_bit % 8)) as u64;
    }
}

/// For each byte, the positions of its set bits, and how many there are.
static POSITIONS: ([[u32; 8]; 256], [u8; 256]) = {
    let (mut positions, mut counts) = ([[0; 8]; 256], [0; 256]);
    let mut index = 0;
    while index < 256 * 8 {
        let (byte, bit) = (index / 8, index % 8);
        if byte >> bit & 1 == 1 {
            positions[byte][counts[byte] as usize] = bit as u32;
            counts[byte] += 1;
        }
        index += 1;
    }
    (positions, counts)
};

/// A mask with only the bits of the rows from `start` up to `end`.
#[inline(always)]
fn within(mask: &BlockBits, start: usize, end: usize) -> BlockBits {
    if start == 0 && end == BLOCK_ROWS {
        return *mask;
    }
    let below = |bound: usize, index: usize| {
        1u64.unbounded_shl(bound.saturating_sub(index * 64) as u32).wrapping_sub(1)
    };
    std::array::from_fn(|index| mask[index] & below(end, index) & !below(start, index))
}

/// How many of the rows before `end` have their bits set.
#[inline(always)]
pub(crate) extern "C" fn count_rows(mask: &BlockBits, end: usize) -> usize {
    let mut count = 0;
    for word in &within(mask, 0, end) {
        count += u64::from(word.count_ones());
    }
    count as usize
}

/// Lists the rows from `start` up to `end` whose bits are set, and gives the count.
#[inline(always)]
pub(crate) extern "C" fn select_rows(
    mask: &BlockBits,
    start: usize,
    end: usize,
    rows: &mut [u32; BLOCK_ROWS],
) -> usize {
    if start >= end {
        return 0;
    }
    let mut count = 0;
    for (index, word) in within(mask, start, end).iter().enumerate().filter(|(_, word)| **word != 0) {
        for (first_row, byte) in (index as u32 * 64..).step_by(8).zip(word.to_le_bytes()) {
            // Eight fit, since no more rows were selected than came before this byte.
            rows[count..count + 8].copy_from_slice(&POSITIONS.0[byte as usize].map(|bit| first_row + bit));
            count += POSITIONS.1[byte as usize] as usize;
        }
    }
    count
}

/// As [`select_rows`]. The CPU must have AVX2.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,popcnt")]
pub(crate) unsafe extern "C" fn select_rows_avx2(
    mask: &BlockBits,
    start: usize,
    end: usize,
    rows: &mut [u32; BLOCK_ROWS],
) -> usize {
    /// Of a sparse mask, so many rows are written for a word at a time, whether or not it has them.
    const AT_ONCE: usize = 6;
    if start >= end || count_rows(mask, end) > BLOCK_ROWS / 12 {
        return select_rows(mask, start, end, rows);
    }
    let mut count = 0;
    for (first_row, mut word) in (0..).step_by(64).zip(within(mask, start, end)) {
        let groups = rows[count..].as_chunks_mut::<AT_ONCE>().0;
        count += word.count_ones() as usize;
        for group in groups {
            for row in group {
                *row = first_row + word.trailing_zeros();
                word &= word.wrapping_sub(1);
            }
            if word == 0 {
                break;
            }
        }
    }
    count
}

/// As [`select_rows`]. The CPU must have AVX-512.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,popcnt")]
pub(crate) unsafe extern "C" fn compress_rows(
    mask: &BlockBits,
    start: usize,
    end: usize,
    rows: &mut [u32; BLOCK_ROWS],
) -> usize {
    use std::arch::x86_64::*;
    // A vector kernel mostly leaves no rows over.
    if start >= end {
        return 0;
    }
    let (mask, mut count) = (within(mask, start, end), 0);
    for index in 0..BLOCK_ROWS / 64 {
        for quarter in 0..4 {
            let (bits, numbers) =
                ((mask[index] >> (16 * quarter)) as u16, &ALL_ROWS[64 * index + 16 * quarter..][..16]);
            // SAFETY: both slices have 16 numbers.
            unsafe {
                let selected = _mm512_maskz_compress_epi32(bits, _mm512_loadu_si512(numbers.as_ptr().cast()));
                _mm512_storeu_si512(rows[count..][..16].as_mut_ptr().cast(), selected);
            }
            count += bits.count_ones() as usize;
        }
    }
    count
}

pub(crate) extern "C" fn set_all_rows(mask: &mut BlockBits) {
    mask.fill(u64::MAX);
}

pub(crate) extern "C" fn copy_rows(from: &BlockBits, to: &mut BlockBits) {
    *to = *from;
}

/// The inverse of [`select_rows`].
pub(crate) extern "C" fn set_only_rows(rows: &[u32; BLOCK_ROWS], count: usize, mask: &mut BlockBits) {
    mask.fill(0);
    rows[..count].iter().for_each(|row| mask[*row as usize / 64] |= 1 << (row % 64));
}

/// Starts to load some rows' values, so that their cache misses overlap however long the kernel that reads them is.
pub(crate) unsafe extern "C" fn prefetch_rows(
    values: *const u8,
    stride: usize,
    rows: *const u32,
    count: usize,
) {
    const LINE_BYTES: usize = 64;
    if 4 * count >= 3 * BLOCK_ROWS {
        // The hardware follows a stream like this by itself.
        return;
    }
    if count * LINE_BYTES >= BLOCK_ROWS * stride {
        return (0..BLOCK_ROWS * stride).step_by(LINE_BYTES).for_each(|at| prefetch(values.wrapping_add(at)));
    }
    // SAFETY: the module's contract.
    for row in unsafe { std::slice::from_raw_parts(rows, count) } {
        prefetch(values.wrapping_add(*row as usize * stride));
    }
}

/// Copies a block's bits to where they are aligned and padded. With no bitmap, all are set.
pub(crate) unsafe extern "C" fn copy_block_bits(
    bitmap: &super::column::Bitmap,
    first_row: usize,
    bits: &mut BlockBits,
) {
    if bitmap.index_mask == 0 {
        bits.fill(u64::MAX);
    } else {
        let next_block = bitmap.bytes.wrapping_add((bitmap.first_bit + first_row + BLOCK_ROWS) / 8);
        [64, 128].into_iter().for_each(|line| prefetch(next_block.wrapping_add(line - 1)));
        // SAFETY: the module's contract.
        copy_bits(
            unsafe { std::slice::from_raw_parts(bitmap.bytes, bitmap.len_bytes) },
            bitmap.first_bit + first_row,
            bits,
        );
    }
}
