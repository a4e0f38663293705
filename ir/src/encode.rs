//! Lays values out as a column.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Buffer, Column, ColumnType, Encoding, ErrorKind, Layout, RunError, Scalar, Value};

impl Column<'static> {
    /// A column of type `ty` that holds `values`. It has validity bits if `ty` is nullable, and a dictionary
    /// lists each distinct value once, in the order in which they come.
    pub fn from_values(ty: ColumnType, values: &[Value<'_>]) -> Result<Self, RunError> {
        let element = ty.element();
        if !values.iter().all(|value| value.fits(&element)) {
            return Err(refusal(format!("the elements of {ty} must have type {element}")));
        }
        let column = match ty.codes {
            Some(code) => coded(code, ty.encoding, values)?,
            None => plain(ty.encoding, values)?,
        };
        if !ty.nullable {
            return Ok(column);
        }
        column.with_validity(bits(values, |value| !matches!(value, Value::None)), 0)
    }
}

/// A copy of `bytes` that is aligned for any number, and padded to a multiple of 16.
pub(crate) fn aligned(bytes: &[u8]) -> Buffer<'static> {
    let mut words = vec![0i128; bytes.len().div_ceil(16)];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words.into()
}

fn refusal(message: String) -> RunError {
    RunError::new(ErrorKind::InvalidArgument, message)
}

fn bits_of(value: &Value<'_>) -> i128 {
    if let Value::Scalar(literal) = value { literal.bits() } else { 0 }
}

fn bytes_of<'v>(value: &'v Value<'_>) -> &'v [u8] {
    if let Value::Str(bytes) = value { bytes } else { &[] }
}

fn bits(values: &[Value<'_>], is_set: impl Fn(&Value<'_>) -> bool) -> Buffer<'static> {
    let byte = |eight: &[Value<'_>]| eight.iter().rfold(0, |byte, value| byte << 1 | u8::from(is_set(value)));
    values.chunks(8).map(byte).collect::<Vec<u8>>().into()
}

fn numbers(scalar: Scalar, numbers: impl IntoIterator<Item = i128>) -> Buffer<'static> {
    let bytes = numbers.into_iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(scalar.bytes()));
    aligned(&bytes.collect::<Vec<u8>>())
}

fn plain(encoding: Encoding, values: &[Value<'_>]) -> Result<Column<'static>, RunError> {
    let mut data: Vec<u8> = Vec::new();
    let mut append = |bytes: &[u8]| {
        data.extend_from_slice(bytes);
        data.len() as i128
    };
    let buffer = match encoding {
        Encoding::Fixed(Scalar::Bool) => bits(values, |value| bits_of(value) != 0),
        Encoding::Fixed(scalar) => numbers(scalar, values.iter().map(bits_of)),
        Encoding::Views => {
            numbers(Scalar::I128, values.iter().map(|value| view(bytes_of(value), &mut append)))
        }
        Encoding::Offsets32 | Encoding::Offsets64 => {
            let offset = if encoding == Encoding::Offsets32 { Scalar::I32 } else { Scalar::I64 };
            numbers(offset, [0].into_iter().chain(values.iter().map(bytes_of).map(append)))
        }
    };
    if encoding != Encoding::Offsets64 && i32::try_from(data.len()).is_err() {
        return Err(refusal("strings of 2 GiB or more in all need `offsets64`".to_owned()));
    }
    let layout = match encoding {
        Encoding::Fixed(scalar) => Layout::Fixed(scalar),
        Encoding::Views => Layout::Views([data.into()].into()),
        Encoding::Offsets32 => Layout::Offsets32(data.into()),
        Encoding::Offsets64 => Layout::Offsets64(data.into()),
    };
    Column::new(layout, buffer, 0, values.len())
}

/// The view of a string. A long one goes through `append`, which says where it ends in buffer 0.
fn view(bytes: &[u8], append: &mut impl FnMut(&[u8]) -> i128) -> i128 {
    let len = bytes.len() as i128;
    let (inline, start) = if bytes.len() <= 12 { (bytes, 0) } else { (&bytes[..4], append(bytes) - len) };
    let mut view = (start << 96 | len).to_le_bytes();
    view[4..][..inline.len()].copy_from_slice(inline);
    i128::from_le_bytes(view)
}

fn coded(code: Scalar, encoding: Encoding, values: &[Value<'_>]) -> Result<Column<'static>, RunError> {
    let mut entries = Vec::new();
    let mut seen = HashMap::new();
    let codes = values.iter().map(|value| match value {
        Value::None => 0,
        _ => *seen.entry((bits_of(value), bytes_of(value))).or_insert_with(|| {
            entries.push(value.clone());
            entries.len() as i128 - 1
        }),
    });
    let codes = numbers(code, codes);
    if entries.len() as i128 - 1 > code.bounds().1 {
        return Err(refusal(format!("{} distinct values are too many for {code} codes", entries.len())));
    }
    Column::new(Layout::Codes(code, Arc::new(plain(encoding, &entries)?)), codes, 0, values.len())
}
