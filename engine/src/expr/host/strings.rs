//! Reads strings in any of Arrow's layouts, and writes them as views.

use std::ops::Range;

use arcweld_ir::{Buffer, Column, ErrorKind, Layout, RunError};

use super::Results;
use super::columns::malformed;

const VIEW_BYTES: usize = 16;
const INLINE_BYTES: usize = 12;
const HIGH_BITS: u128 = u128::from_ne_bytes([0x80; 16]);

/// The widest read that is masked down to a string.
const WINDOW: usize = 48;

/// From `WINDOW - n` on, a mask for the first `n` bytes.
static MASKS: [u8; 2 * WINDOW] = {
    let mut masks = [0; 2 * WINDOW];
    masks.split_at_mut(WINDOW).0.copy_from_slice(&[0xff; WINDOW]);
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
    byte as i8 >= -0x40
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

    /// `N` bytes from its start, and a mask for its own among them, if it is that short.
    #[inline(always)]
    fn window<const N: usize>(self) -> Option<(&'a [u8; N], &'static [u8; N])> {
        if self.len > N {
            return None;
        }
        self.onward.first_chunk().zip(MASKS[WINDOW - self.len..].first_chunk())
    }

    /// Its bytes, padded with zeros, if they are at most 16.
    #[inline(always)]
    fn word(self) -> Option<u128> {
        self.window().map(|(bytes, mask)| u128::from_le_bytes(*bytes) & u128::from_le_bytes(*mask))
    }

    #[inline(always)]
    pub fn is_ascii(self) -> bool {
        self.word().map_or_else(|| self.bytes().is_ascii(), |word| word & HIGH_BITS == 0)
    }

    /// False only if it lacks `needle`, which is not empty. Three of the needle's bytes are compared at every
    /// position at once, which on a short string costs less than starting a search.
    #[inline(always)]
    pub fn may_contain(self, needle: &[u8]) -> bool {
        let positions = (self.len + 1).saturating_sub(needle.len());
        if positions <= WINDOW {
            return has_probes(self.onward, positions, needle).unwrap_or(true);
        }
        positions > 2 * WINDOW
            || has_probes(self.onward, WINDOW, needle).unwrap_or(true)
                | has_probes(&self.onward[WINDOW..], positions - WINDOW, needle).unwrap_or(true)
    }

    /// The count of its characters.
    #[inline(always)]
    pub fn chars(self) -> usize {
        match self.window::<WINDOW>() {
            Some((bytes, mask)) => {
                let starts = bytes.iter().zip(mask).map(|(byte, mask)| u8::from(starts_char(*byte)) & mask);
                starts.sum::<u8>().into()
            }
            None => {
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

/// Whether the needle's first, middle and last bytes match at one of the first positions. `None` near a buffer's end.
#[inline(always)]
fn has_probes(bytes: &[u8], positions: usize, needle: &[u8]) -> Option<bool> {
    let (middle, last) = (needle.len() / 2, needle.len() - 1);
    let c = bytes.get(last..)?.first_chunk::<WINDOW>()?;
    let (a, b) = (bytes.first_chunk::<WINDOW>()?, bytes[middle..].first_chunk::<WINDOW>()?);
    let mask = MASKS[WINDOW - positions..].first_chunk::<WINDOW>()?;
    let (x, y, z) = (needle[0], needle[middle], needle[last]);
    let mut matches = 0u8;
    for at in 0..WINDOW {
        matches += u8::from((a[at] ^ x) | (b[at] ^ y) | (c[at] ^ z) == 0) & mask[at];
    }
    Some(matches != 0)
}

/// The strings of a plain column.
pub(super) enum Strings<'a> {
    /// The buffer of the views themselves comes first, as it holds the short strings.
    Views(&'a [[u8; VIEW_BYTES]], Vec<&'a [u8]>),
    Offsets32(&'a [[u8; 4]], &'a [u8]),
    Offsets64(&'a [[u8; 8]], &'a [u8]),
}

impl<'a> Strings<'a> {
    pub fn of(column: &'a Column<'_>) -> Result<Self, RunError> {
        let (values, offset) = column.values();
        match column.layout() {
            Layout::Views(data) => {
                let views = &values.as_chunks().0[offset..];
                Ok(Strings::Views(
                    views,
                    [views.as_flattened()].into_iter().chain(data.iter().map(|data| &**data)).collect(),
                ))
            }
            Layout::Offsets32(data) => Ok(Strings::Offsets32(&values.as_chunks().0[offset..], data)),
            Layout::Offsets64(data) => Ok(Strings::Offsets64(&values.as_chunks().0[offset..], data)),
            Layout::Fixed(_) | Layout::Codes(..) => Err(malformed("not a plain column of strings")),
        }
    }

    #[inline(always)]
    pub fn get(&self, row: u32) -> Result<Text<'a>, RunError> {
        let row = row as usize;
        let (data, start, len) = match self {
            Strings::Views(views, buffers) => {
                let [len, _, buffer, start] =
                    bytemuck::cast::<_, [u32; 4]>(views[row]).map(|word| word as usize);
                // Short and long strings mix with no pattern, so this must not be a branch.
                let is_inline = len <= INLINE_BYTES;
                let buffer = std::hint::select_unpredictable(is_inline, 0, buffer + 1);
                let start = std::hint::select_unpredictable(is_inline, row * VIEW_BYTES + 4, start);
                (buffers.get(buffer).copied().unwrap_or_default(), start, len)
            }
            Strings::Offsets32(offsets, data) => {
                let [start, end] = [offsets[row], offsets[row + 1]].map(|at| u32::from_le_bytes(at) as usize);
                (*data, start, end.wrapping_sub(start))
            }
            Strings::Offsets64(offsets, data) => {
                let [start, end] = [offsets[row], offsets[row + 1]].map(|at| u64::from_le_bytes(at) as usize);
                (*data, start, end.wrapping_sub(start))
            }
        };
        match data.get(start..) {
            Some(onward) if len <= onward.len() => Ok(Text { onward, len }),
            _ => Err(out_of_bounds()),
        }
    }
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
