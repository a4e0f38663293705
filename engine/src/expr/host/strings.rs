//! Reads strings in any of Arrow's layouts, and writes them as views.

use std::ops::Range;

use arcweld_ir::{Buffer, Column, ErrorKind, Layout, RunError};
use fearless_simd::i8x64;
use fearless_simd::prelude::*;
use prefetch_index::prefetch_index;

use super::Results;
use super::columns::malformed;

const VIEW_BYTES: usize = 16;
const INLINE_BYTES: usize = 12;
const BYTES_AHEAD: usize = 4096;
pub(super) const HIGH_BITS: u128 = u128::from_ne_bytes([0x80; 16]);

/// As a signed number, a byte that continues a character is less than this.
const LEAST_START: i8 = -0x40;

/// The widest read that is masked down to a string.
pub(super) const WINDOW: usize = 64;

/// For each count of bytes, a mask for that many.
static MASKS: [u128; 17] = {
    let (mut masks, mut len) = ([0; 17], 1);
    while len < masks.len() {
        masks[len] = masks[len - 1] << 8 | 0xff;
        len += 1;
    }
    masks
};

/// A string and the rest of its buffer, which lets a short one be read in whole words with no loop.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub onward: &'a [u8],
    pub len: usize,
}

impl<'a> From<&'a [u8]> for Text<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Text { onward: bytes, len: bytes.len() }
    }
}

pub(super) fn starts_char(byte: u8) -> bool {
    byte as i8 >= LEAST_START
}

impl<'a> Text<'a> {
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.onward[..self.len]
    }

    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Text<'a> {
        Text { onward: &self.onward[range.start..], len: range.end - range.start }
    }

    /// Its bytes, padded with zeros, if they are at most 16.
    #[inline(always)]
    pub fn word(self) -> Option<u128> {
        Some(u128::from_le_bytes(*self.onward.first_chunk()?) & MASKS.get(self.len)?)
    }

    #[inline(always)]
    pub fn is_ascii(self) -> bool {
        self.word().map_or_else(|| self.bytes().is_ascii(), |word| word & HIGH_BITS == 0)
    }

    /// The count of its characters.
    #[inline(always)]
    pub fn chars<S: Simd>(self, simd: S) -> usize {
        match self.onward.first_chunk::<WINDOW>() {
            Some(bytes) if self.len <= WINDOW => {
                let starts =
                    i8x64::from_slice(simd, bytemuck::cast_slice(bytes)).simd_ge(LEAST_START).to_bitmask();
                (starts & 1u64.unbounded_shl(self.len as u32).wrapping_sub(1)).count_ones() as usize
            }
            _ => {
                let count = |run: &[u8]| run.iter().map(|byte| u8::from(starts_char(*byte))).sum::<u8>();
                self.bytes().chunks(224).map(|run| usize::from(count(run))).sum()
            }
        }
    }

    /// Where its first `chars` characters end.
    #[inline(always)]
    pub fn after(self, chars: usize) -> usize {
        let least = chars.min(self.len);
        if self.slice(0..least).is_ascii() {
            return least;
        }
        let mut starts = self.bytes().iter().enumerate().filter(|(_, byte)| starts_char(**byte));
        starts.nth(chars).map_or(self.len, |(at, _)| at)
    }

    /// Where its last `chars` characters start.
    #[inline(always)]
    pub fn before_last(self, chars: usize) -> usize {
        let most = self.len.saturating_sub(chars);
        if self.slice(most..self.len).is_ascii() {
            return most;
        }
        let mut starts = self.bytes().iter().enumerate().filter(|(_, byte)| starts_char(**byte));
        starts.nth_back(chars - 1).map_or(0, |(at, _)| at)
    }
}

/// The strings of a plain column.
pub(super) struct Strings<'a> {
    storage: Storage<'a>,
    /// How far past a string to prefetch, where the rows to read are so dense that later ones will lie there.
    bytes_ahead: usize,
}

enum Storage<'a> {
    /// The buffer of the views themselves comes first, as it holds the short strings.
    Views(&'a [[u8; VIEW_BYTES]], Vec<&'a [u8]>),
    /// The same, if most strings are long and in the buffer that has this number in a view.
    LongViews(&'a [[u8; VIEW_BYTES]], Vec<&'a [u8]>, usize),
    Offsets32(&'a [[u8; 4]], &'a [u8]),
    Offsets64(&'a [[u8; 8]], &'a [u8]),
}

impl<'a> Strings<'a> {
    /// The strings, of which `rows` are about to be read.
    pub fn of(column: &'a Column<'_>, rows: &[u32]) -> Result<Self, RunError> {
        let (values, offset) = column.values();
        let storage = match column.layout() {
            Layout::Views(data) => {
                let views = &values.as_chunks().0[offset..];
                let buffers =
                    [views.as_flattened()].into_iter().chain(data.iter().map(|data| &**data)).collect();
                match usual_buffer(views, rows).filter(|number| *number < data.len()) {
                    Some(number) => Storage::LongViews(views, buffers, number),
                    None => Storage::Views(views, buffers),
                }
            }
            Layout::Offsets32(data) => Storage::Offsets32(&values.as_chunks().0[offset..], data),
            Layout::Offsets64(data) => Storage::Offsets64(&values.as_chunks().0[offset..], data),
            Layout::Fixed(_) | Layout::Codes(..) => return Err(malformed("not a plain column of strings")),
        };
        let is_dense = 4 * rows.len() >= column.len();
        let strings = Strings { storage, bytes_ahead: if is_dense { BYTES_AHEAD } else { 0 } };
        if !is_dense {
            strings.each(rows, |_, _| {})?;
        }
        Ok(strings)
    }

    #[inline(always)]
    pub fn get(&self, row: u32) -> Result<Text<'a>, RunError> {
        let mut found = Text::from(&[][..]);
        self.each(
            &[row],
            #[inline(always)]
            |_, text| found = text,
        )?;
        Ok(found)
    }

    /// Visits the string of each of `rows`, with its place among them. Each layout has a loop of its own.
    #[inline(always)]
    pub fn each(&self, rows: &[u32], visit: impl FnMut(usize, Text<'a>)) -> Result<(), RunError> {
        let ahead = self.bytes_ahead;
        match self.storage {
            Storage::Views(views, ref buffers) => {
                let buffers = &buffers[..];
                each_text(
                    rows,
                    ahead,
                    visit,
                    #[inline(always)]
                    |row| {
                        prefetch_index(views, row + ahead / VIEW_BYTES);
                        viewed(views, buffers, row)
                    },
                )
            }
            Storage::LongViews(views, ref buffers, number) => {
                let (buffers, usual) = (&buffers[..], buffers[number + 1]);
                each_text(
                    rows,
                    ahead,
                    visit,
                    #[inline(always)]
                    |row| {
                        prefetch_index(views, row + ahead / VIEW_BYTES);
                        let [len, _, buffer, start] = fields(views.get(row)?);
                        if len > INLINE_BYTES && buffer == number {
                            return Some((usual.get(start..)?, len));
                        }
                        std::hint::cold_path();
                        viewed(views, buffers, row)
                    },
                )
            }
            Storage::Offsets32(offsets, data) => {
                each_text(rows, ahead, visit, between(offsets, data, u32::from_le_bytes))
            }
            Storage::Offsets64(offsets, data) => {
                each_text(rows, ahead, visit, between(offsets, data, u64::from_le_bytes))
            }
        }
    }
}

/// A view's length, first bytes, buffer and start.
#[inline(always)]
fn fields(view: &[u8; VIEW_BYTES]) -> [usize; 4] {
    bytemuck::cast::<_, [u32; 4]>(*view).map(|word| word as usize)
}

/// The buffer that holds the strings of a sample of `rows`, if one does.
fn usual_buffer(views: &[[u8; VIEW_BYTES]], rows: &[u32]) -> Option<usize> {
    const SAMPLE_ROWS: usize = 16;
    let mut buffers = rows.iter().take(SAMPLE_ROWS).map(|row| {
        let [len, _, buffer, _] = fields(views.get(*row as usize)?);
        (len > INLINE_BYTES).then_some(buffer)
    });
    let first = buffers.next()??;
    buffers.all(|buffer| buffer == Some(first)).then_some(first)
}

/// Finds a row's string by its view.
#[inline(always)]
fn viewed<'a>(views: &[[u8; VIEW_BYTES]], buffers: &[&'a [u8]], row: usize) -> Option<(&'a [u8], usize)> {
    let [len, _, buffer, start] = fields(views.get(row)?);
    // Short and long strings mix with no pattern, so this must not be a branch.
    let is_inline = len <= INLINE_BYTES;
    let buffer = std::hint::select_unpredictable(is_inline, 0, buffer + 1);
    let start = std::hint::select_unpredictable(is_inline, row * VIEW_BYTES + 4, start);
    Some((buffers.get(buffer)?.get(start..)?, len))
}

/// Finds a row's string between two offsets.
#[inline(always)]
fn between<'a, const N: usize, Offset: Into<u64>>(
    offsets: &[[u8; N]],
    data: &'a [u8],
    read: impl Fn([u8; N]) -> Offset,
) -> impl Fn(usize) -> Option<(&'a [u8], usize)> {
    #[inline(always)]
    move |row| {
        let [start, end] = offsets.get(row..)?.first_chunk()?.map(|at| read(at).into() as usize);
        Some((data.get(start..)?, end.wrapping_sub(start)))
    }
}

/// `find` gives the bytes from a row's string on, and the string's length.
#[inline(always)]
fn each_text<'a>(
    rows: &[u32],
    bytes_ahead: usize,
    mut visit: impl FnMut(usize, Text<'a>),
    find: impl Fn(usize) -> Option<(&'a [u8], usize)>,
) -> Result<(), RunError> {
    for (place, row) in rows.iter().enumerate() {
        match find(*row as usize) {
            Some((onward, len)) if len <= onward.len() => {
                prefetch_index(onward, bytes_ahead);
                visit(place, Text { onward, len });
            }
            _ => return Err(out_of_bounds()),
        }
    }
    Ok(())
}

#[cold]
fn out_of_bounds() -> RunError {
    malformed("a string is out of bounds")
}

/// A column of views that is being written.
pub(super) struct Views {
    views: Vec<i128>,
    full: Vec<Buffer<'static>>,
    data: Vec<u8>,
    longest: usize,
}

impl Views {
    /// A buffer ends here, well before its offsets could overflow.
    const FULL_BYTES: usize = 1 << 30;

    pub fn with_capacity(rows: usize) -> Views {
        Views { views: Vec::with_capacity(rows), full: vec![], data: vec![], longest: 0 }
    }

    #[inline(always)]
    pub fn push(&mut self, text: Text<'_>) {
        match text.word() {
            Some(word) if text.len <= INLINE_BYTES => {
                self.views.push((word << 32 | text.len as u128) as i128)
            }
            _ => self.write(|data| data.extend_from_slice(text.bytes())),
        }
    }

    /// Adds the string that `append` puts at the end of a buffer.
    #[inline(never)]
    pub fn write(&mut self, append: impl FnOnce(&mut Vec<u8>)) {
        if self.data.len() > Self::FULL_BYTES {
            self.full.push(std::mem::take(&mut self.data).into());
        }
        let start = self.data.len();
        append(&mut self.data);
        let len = self.data.len() - start;
        self.longest = self.longest.max(len);
        self.data.extend_from_slice(&[0; VIEW_BYTES]);
        let head: u128 = bytemuck::pod_read_unaligned(&self.data[start..][..VIEW_BYTES]);
        let (rest, kept) = match len {
            ..=INLINE_BYTES => (head, 0),
            _ => (u128::from(head as u32) | (self.full.len() as u128) << 32 | (start as u128) << 64, len),
        };
        self.data.truncate(start + kept);
        self.views.push((rest << 32 | len as u128) as i128);
    }

    pub fn finish(mut self) -> Results {
        if i32::try_from(self.longest).is_err() {
            return Err(RunError::new(ErrorKind::OutOfMemory, "a string is longer than 2 GiB"));
        }
        self.full.push(self.data.into());
        let rows = self.views.len();
        Column::new(Layout::Views(self.full.into()), self.views.into(), 0, rows)
    }
}
