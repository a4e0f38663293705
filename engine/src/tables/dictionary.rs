//! Strings as codes into a list of the distinct ones.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryViewArray, UInt32Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::hash_utils::RandomState;

use super::integers::narrowest;

pub fn is_bytes(data_type: &DataType) -> bool {
    data_type.is_string()
        || matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

/// Strings of any encoding in one, with no copy of their bytes.
pub fn bytes_of(strings: &ArrayRef) -> Result<BinaryViewArray> {
    Ok(cast(strings, &DataType::BinaryView)?.as_binary_view().clone())
}

/// The narrowest type for the codes of so many entries.
pub fn code_type(entries: usize) -> DataType {
    narrowest(&DataType::UInt32, (0, entries.saturating_sub(1) as i128))
}

/// Numbers strings, and NULL, in the order that it first meets them.
#[derive(Default)]
pub struct Interner<'a> {
    codes: HashMap<Option<&'a [u8]>, u32, RandomState>,
    pub entries: Vec<Option<&'a [u8]>>,
}

impl<'a> Interner<'a> {
    pub fn code(&mut self, value: Option<&'a [u8]>) -> u32 {
        *self.codes.entry(value).or_insert_with(|| {
            self.entries.push(value);
            self.entries.len() as u32 - 1
        })
    }

    pub fn codes(&mut self, values: &'a BinaryViewArray) -> UInt32Array {
        UInt32Array::from_iter_values(values.iter().map(|value| self.code(value)))
    }
}

/// An array of `data_type` that owns a copy of the entries, in one buffer.
pub fn entries_array<'a>(
    entries: impl Iterator<Item = Option<&'a [u8]>>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let views: ArrayRef = Arc::new(entries.collect::<BinaryViewArray>().gc());
    Ok(cast(&views, data_type)?)
}
