//! Arrow arrays as compiled code sees them.

use arcweld_ir::{Column, Layout};

use super::context::Context;
use super::strings::INLINE_BYTES;
use super::vectors::Slice;

#[repr(C)]
pub(crate) struct Bitmap {
    pub bytes: *const u8,
    pub first_bit: usize,
    /// All ones; or zero if there is no bitmap, so that every read finds the same set bit without a branch.
    pub index_mask: usize,
    pub len_bytes: usize,
}

impl Bitmap {
    fn new(bits: Option<(&[u8], usize)>) -> Bitmap {
        let (bytes, first_bit) = bits.unwrap_or((&[u8::MAX], 0));
        let index_mask = if bits.is_some() { usize::MAX } else { 0 };
        Bitmap { bytes: bytes.as_ptr(), first_bit, index_mask, len_bytes: bytes.len() }
    }
}

/// The addresses in a [`Column`], which must outlive it.
#[repr(C)]
pub(crate) struct RawColumn {
    pub len: usize,
    /// The first number, view, offset or code.
    pub values: *const u8,
    pub booleans: Bitmap,
    pub validity: Bitmap,
    /// The bytes that offsets point into, or a [`Slice`] for each buffer that views do.
    pub data: Slice,
    pub entries: Option<Box<RawColumn>>,
    source: *const Column<'static>,
    buffers: Vec<Slice>,
}

// SAFETY: it only reads a `Column`, which is `Send` and `Sync`.
unsafe impl Send for RawColumn {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawColumn {}

impl RawColumn {
    pub fn new(column: &Column<'_>) -> RawColumn {
        let slice = |bytes: &[u8]| Slice { start: bytes.as_ptr().cast_mut(), len: bytes.len() };
        let (values, offset) = column.values();
        let (mut buffers, mut entries) = (Vec::new(), None);
        let (stride, data) = match column.layout() {
            Layout::Fixed(scalar) => (scalar.bytes(), slice(&[])),
            Layout::Offsets32(data) => (4, slice(data)),
            Layout::Offsets64(data) => (8, slice(data)),
            Layout::Views(data) => {
                buffers.extend(data.iter().map(|buffer| slice(buffer)));
                (16, Slice { start: buffers.as_mut_ptr().cast(), len: buffers.len() })
            }
            Layout::Codes(code, dictionary) => {
                entries = Some(Box::new(RawColumn::new(dictionary)));
                (code.bytes(), slice(&[]))
            }
        };
        RawColumn {
            len: column.len(),
            values: values.as_ptr().wrapping_add(offset * stride),
            booleans: Bitmap::new(Some((values, offset))),
            validity: Bitmap::new(column.validity().map(|(bits, offset)| (&**bits, offset))),
            data,
            entries,
            source: std::ptr::from_ref(column).cast(),
            buffers,
        }
    }

    /// The column, whose buffers may live no longer than the run.
    pub unsafe fn source(&self) -> &Column<'static> {
        // SAFETY: the module's contract.
        unsafe { &*self.source }
    }
}

impl Context {
    pub fn keep_column(&mut self, column: Column<'static>) -> *mut RawColumn {
        let column = self.keep(column);
        // SAFETY: the context keeps the column at least as long as what it keeps after it.
        self.keep(RawColumn::new(unsafe { &*column }))
    }
}

/// Gives 1 if each of `count` views from `first` on holds its whole string.
pub(crate) unsafe extern "C" fn views_are_short(column: &RawColumn, first: usize, count: usize) -> usize {
    // SAFETY: the module's contract.
    let views = unsafe { std::slice::from_raw_parts(column.values.cast::<[u8; 16]>().add(first), count) };
    let len = |view: &[u8; 16]| u64::from(u128::from_le_bytes(*view) as u32);
    // Adding this carries into bit 4 just for the long ones, and an `or` vectorizes where `max` may not.
    let bias = 15 - INLINE_BYTES as u64;
    usize::from(views.chunks(64).all(|views| views.iter().fold(0, |all, view| all | (len(view) + bias)) < 16))
}

pub(crate) unsafe extern "C" fn slice_column(
    context: &mut Context,
    column: &RawColumn,
    start: usize,
    count: usize,
) -> *mut RawColumn {
    // SAFETY: the module's contract.
    context.keep_column(unsafe { column.source() }.slice(start, count))
}
