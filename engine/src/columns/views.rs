//! Checks a column of string views a buffer at a time, where Arrow would call `from_utf8` for each string.

use arcweld_ir::Buffer;
use datafusion::arrow::array::{ByteView, MAX_INLINE_VIEW_LEN};

const HIGH_BITS: u128 = u128::from_ne_bytes([0x80; 16]);

/// Whether each view is well formed and its string is UTF-8. It also says no if the buffers hold much else than
/// these strings, since reading them whole would not pay.
pub fn are_text(views: &[[u8; 16]], buffers: &[Buffer<'_>]) -> bool {
    let buffers: Vec<&[u8]> = buffers.iter().map(|buffer| &**buffer).collect();
    let mut long_bytes = 0;
    let is_sound = |view: &[u8; 16]| {
        let bits = u128::from_le_bytes(*view);
        let len = bits as u32;
        if len > MAX_INLINE_VIEW_LEN {
            long_bytes += len as usize;
            return has_whole_characters(bits.into(), &buffers);
        }
        let text = bits >> u32::BITS;
        text >> (8 * len) == 0 && (text & HIGH_BITS == 0 || str::from_utf8(&view[4..]).is_ok())
    };
    views.iter().all(is_sound)
        && buffers.iter().map(|buffer| buffer.len()).sum::<usize>() <= 2 * long_bytes
        && buffers.iter().all(|buffer| simdutf8::basic::from_utf8(buffer).is_ok())
}

/// Whether a long string lies in its buffer, starts with its prefix, and cuts no character in two.
fn has_whole_characters(view: ByteView, buffers: &[&[u8]]) -> bool {
    let onward =
        buffers.get(view.buffer_index as usize).and_then(|buffer| buffer.get(view.offset as usize..));
    let Some((string, after)) = onward.and_then(|onward| onward.split_at_checked(view.length as usize))
    else {
        return false;
    };
    let is_boundary = |onward: &[u8]| onward.first().is_none_or(|byte| *byte as i8 >= -0x40);
    string.starts_with(&view.prefix.to_le_bytes()) && is_boundary(string) && is_boundary(after)
}
