//! Bitmaps: Arrow's, and the masks of vectorized filters.

use super::BLOCK_ROWS;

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
    for (index, word) in words.iter_mut().enumerate() {
        let rest = bytes.get(index * 8..).unwrap_or_default();
        let window = rest
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|at| *rest.get(at).unwrap_or(&0)));
        *word = (u128::from_le_bytes(window) >> (first_bit % 8)) as u64;
    }
}

/// Packs bytes that are 0 or 1 into bits.
pub(crate) fn pack(flags: &[u8]) -> Vec<u8> {
    // The product's top byte has the low bit of each byte of the word.
    let gather = |eight: [u8; 8]| (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    let (whole, rest) = flags.as_chunks::<8>();
    let last = (!rest.is_empty()).then(|| std::array::from_fn(|at| *rest.get(at).unwrap_or(&0)));
    whole.iter().copied().chain(last).map(gather).collect()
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

/// The words of a mask, with only the bits of the rows from `start` up to `end`.
fn words_within(mask: &BlockBits, start: usize, end: usize) -> impl Iterator<Item = (usize, u64)> {
    let below = |bound: usize, first_row: usize| {
        1u64.unbounded_shl(bound.saturating_sub(first_row) as u32).wrapping_sub(1)
    };
    let words = mask.iter().enumerate().take(end.div_ceil(64)).skip(start / 64);
    words.map(move |(index, word)| (index * 64, word & below(end, index * 64) & !below(start, index * 64)))
}

/// How many of the rows before `end` have their bits set.
pub(crate) extern "C" fn count_rows(mask: &BlockBits, end: usize) -> usize {
    words_within(mask, 0, end).map(|(_, word)| word.count_ones() as usize).sum()
}

/// Lists the rows from `start` up to `end` whose bits are set, and gives the count.
pub(crate) extern "C" fn select_rows(
    mask: &BlockBits,
    start: usize,
    end: usize,
    rows: &mut [u32; BLOCK_ROWS],
) -> usize {
    let mut count = 0;
    for (first_row, word) in words_within(mask, start, end).filter(|(_, word)| *word != 0) {
        for (first_row, byte) in (first_row as u32..).step_by(8).zip(word.to_le_bytes()) {
            // Eight fit, since no more rows were selected than came before this byte.
            rows[count..count + 8].copy_from_slice(&POSITIONS.0[byte as usize].map(|bit| first_row + bit));
            count += POSITIONS.1[byte as usize] as usize;
        }
    }
    count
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
        // SAFETY: the module's contract.
        copy_bits(
            unsafe { std::slice::from_raw_parts(bitmap.bytes, bitmap.len_bytes) },
            bitmap.first_bit + first_row,
            bits,
        );
    }
}
