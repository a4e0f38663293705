//! Parquet's hybrid of runs and packed bits, which holds dictionary codes and says which rows are NULL.

use bytes::Bytes;
use datafusion::arrow::array::NullBufferBuilder;
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::common::Result;

use super::corrupt;
use crate::simd::in_simd;

/// Reads the values in order, any number at a time.
pub struct Hybrid {
    data: Bytes,
    /// The bits of a packed value.
    width: usize,
    next_header: usize,
    run: Run,
    /// The values that the run has left.
    left: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    Packed { first_bit: usize },
}

impl Hybrid {
    pub fn new(data: Bytes, width: u8) -> Result<Hybrid> {
        if u32::from(width) > u32::BITS {
            return Err(corrupt("a page's codes are too wide"));
        }
        Ok(Hybrid { data, width: width.into(), next_header: 0, run: Run::Repeated(0), left: 0 })
    }

    fn start_run(&mut self) -> Option<()> {
        let rest = self.data.get(self.next_header..)?;
        let header = &rest[..=rest.iter().take(5).position(|byte| *byte < 0x80)?];
        let number = header.iter().rfold(0, |number, byte| number << 7 | usize::from(byte & 0x7f));
        let (start, count) = (self.next_header + header.len(), number >> 1);
        (self.run, self.left, self.next_header) = if number & 1 == 1 {
            (Run::Packed { first_bit: 8 * start }, 8 * count, start + count * self.width)
        } else {
            let value = rest[header.len()..].get(..self.width.div_ceil(8))?;
            (Run::Repeated(bits_at(value, 0, 32)), count, start + value.len())
        };
        Some(())
    }

    /// The next values of one kind, and their count, which is from one to `most`.
    fn next(&mut self, most: usize) -> Result<(Run, usize)> {
        let cut_short = || corrupt("a page ends before its last value");
        while self.left == 0 {
            self.start_run().ok_or_else(cut_short)?;
        }
        let (run, count) = (self.run, self.left.min(most));
        self.left -= count;
        if let Run::Packed { first_bit } = &mut self.run {
            *first_bit += count * self.width;
            if *first_bit > 8 * self.data.len() {
                return Err(cut_short());
            }
        }
        Ok((run, count))
    }

    /// The next `count` codes, or just those at some `places` among them. All are below `entries`.
    pub fn codes(&mut self, count: usize, places: Option<&[u32]>, entries: usize) -> Result<Vec<u32>> {
        let codes = match places {
            None => self.all(count)?,
            Some(places) => self.some(count, places)?,
        };
        let greatest = in_simd(
            #[inline(always)]
            || codes.iter().fold(0, |greatest, code| greatest.max(*code)),
        );
        if !codes.is_empty() && greatest as usize >= entries {
            return Err(corrupt("a code is past the end of its dictionary"));
        }
        Ok(codes)
    }

    fn all(&mut self, count: usize) -> Result<Vec<u32>> {
        let mut values = vec![0; count];
        let mut rest = &mut values[..];
        while !rest.is_empty() {
            let (run, count) = self.next(rest.len())?;
            let part;
            (part, rest) = rest.split_at_mut(count);
            match run {
                Run::Repeated(value) => part.fill(value),
                Run::Packed { first_bit } => unpack(&self.data, first_bit, self.width, part),
            }
        }
        Ok(values)
    }

    fn some(&mut self, count: usize, places: &[u32]) -> Result<Vec<u32>> {
        let (mut values, mut start) = (Vec::with_capacity(places.len()), 0);
        while start < count {
            let (run, len) = self.next(count - start)?;
            let offsets = places[values.len()..].iter().map(|place| *place as usize - start);
            values.extend(offsets.take_while(|offset| *offset < len).map(|offset| match run {
                Run::Repeated(value) => value,
                Run::Packed { first_bit } => bits_at(&self.data, first_bit + offset * self.width, self.width),
            }));
            start += len;
        }
        Ok(values)
    }

    /// The next `rows` values of one bit, as which rows are not NULL; or `None` if none is.
    pub fn validity(&mut self, rows: usize) -> Result<Option<NullBuffer>> {
        let (mut validity, bits) = (NullBufferBuilder::new(rows), Buffer::from(self.data.clone()));
        while validity.len() < rows {
            match self.next(rows - validity.len())? {
                (Run::Repeated(1), count) => validity.append_n_non_nulls(count),
                (Run::Repeated(_), count) => validity.append_n_nulls(count),
                (Run::Packed { first_bit }, count) => {
                    validity.append_buffer(&BooleanBuffer::new(bits.clone(), first_bit, count).into());
                }
            }
        }
        Ok(validity.finish())
    }
}

/// Bytes past the end count as zeros.
fn bits_at(data: &[u8], first_bit: usize, width: usize) -> u32 {
    let bytes = &data[first_bit / 8..];
    let last_word = || bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
    let word = bytes.first_chunk().copied().map_or_else(last_word, u64::from_le_bytes);
    (word >> (first_bit % 8) & ((1 << width) - 1)) as u32
}

fn unpack(data: &[u8], first_bit: usize, width: usize, values: &mut [u32]) {
    let bit_of = |index: usize| first_bit + index * width;
    let head = (0..values.len()).take_while(|index| bit_of(*index) % 8 != 0).count();
    let (bytes, groups) = (&data[bit_of(head) / 8..], values[head..].as_chunks_mut().0);
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => in_simd(#[inline(always)] || unpack_groups::<$width>(bytes, groups)),)*
                _ => 0,
            }
        };
    }
    // A dictionary page of the usual size has fewer than a million entries.
    let unpacked = 8 * by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
    for index in (0..head).chain(head + unpacked..values.len()) {
        values[index] = bits_at(data, bit_of(index), width);
    }
}

/// Unpacks eight values from each `WIDTH` bytes, while whole words can be read. Gives the count of such groups.
#[inline(always)]
fn unpack_groups<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; 8]]) -> usize {
    for (index, values) in groups.iter_mut().enumerate() {
        let Some(window) = bytes.get(index * WIDTH..index * WIDTH + WIDTH + 4) else { return index };
        for (place, value) in values.iter_mut().enumerate() {
            let word = u32::from_le_bytes(*window[place * WIDTH / 8..].first_chunk().expect("there is room"));
            *value = word >> (place * WIDTH % 8) & ((1 << WIDTH) - 1);
        }
    }
    groups.len()
}
