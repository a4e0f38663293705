//! Strings that do not repeat, in few bytes.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

/// A view holds a string of up to this many bytes. For longer ones it is four times as large as an offset, and
/// saves little work.
const INLINE_BYTES: usize = 12;

/// For views, the type that has offsets in their place and the bytes of all the strings.
fn as_offsets(array: &ArrayRef) -> Option<(DataType, usize)> {
    let (data_type, views) = match array.data_type() {
        DataType::Utf8View => (DataType::Utf8, array.as_string_view().views()),
        DataType::BinaryView => (DataType::Binary, array.as_binary_view().views()),
        _ => return None,
    };
    Some((data_type, views.iter().map(|view| *view as u32 as usize).sum()))
}

/// Views as strings between offsets, unless they are too long for that.
pub fn with_offsets(array: &ArrayRef) -> Result<Option<ArrayRef>> {
    let fitting = as_offsets(array).filter(|(_, bytes)| i32::try_from(*bytes).is_ok());
    Ok(fitting.map(|(data_type, _)| cast(array, &data_type)).transpose()?)
}

/// Views without the bytes that they do not point to, or offsets if most are long. Any other array stays as it is.
pub fn compact(array: &ArrayRef) -> Result<ArrayRef> {
    if as_offsets(array).is_some_and(|(_, bytes)| bytes > INLINE_BYTES * array.len())
        && let Some(strings) = with_offsets(array)?
    {
        return Ok(strings);
    }
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        _ => array.clone(),
    })
}
