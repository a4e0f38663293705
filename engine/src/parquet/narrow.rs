//! The narrow forms of columns: decimals in the integers that store them, and strings as codes.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, DictionaryArray, UInt16Array, new_empty_array};
use datafusion::arrow::datatypes::{DECIMAL32_MAX_PRECISION, DECIMAL64_MAX_PRECISION, DataType, UInt16Type};
use datafusion::common::{Result, exec_err};
use datafusion::parquet::basic::{Encoding, Type};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use parking_lot::Mutex;

use crate::tables::{Interner, bytes_of, convert, entries_array};

/// Codes must be able to number a batch's own rows, after the entries of a dictionary.
pub const MOST_BATCH_ROWS: usize = 1 << (u16::BITS - 1);

/// Work for each entry and each row group must cost little beside that for the rows.
const MOST_DICTIONARY_BYTES: i64 = 16 << 10;
const MOST_ENTRIES: usize = 4096;

pub fn has_small_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    let bytes = chunk.dictionary_page_offset().and_then(|start| chunk.data_page_offset().checked_sub(start));
    bytes.is_some_and(|bytes| bytes <= MOST_DICTIONARY_BYTES)
        && chunk.page_encoding_stats_mask().is_none_or(|used| !used.is_set(Encoding::PLAIN))
}

/// The narrow type for a column that has this chunk, if there is one. It holds those of other files too.
pub fn narrow_type(wide: &DataType, chunk: &ColumnChunkMetaData) -> Option<DataType> {
    let bytes = match chunk.column_type() {
        Type::INT32 => 4,
        Type::INT64 => 8,
        Type::FIXED_LEN_BYTE_ARRAY => chunk.column_descr().type_length(),
        _ => i32::MAX,
    };
    match *wide {
        DataType::Decimal128(precision @ ..=DECIMAL32_MAX_PRECISION, scale) if bytes <= 4 => {
            Some(DataType::Decimal32(precision, scale))
        }
        DataType::Decimal128(precision @ ..=DECIMAL64_MAX_PRECISION, scale) if bytes <= 8 => {
            Some(DataType::Decimal64(precision, scale))
        }
        DataType::Utf8View | DataType::Utf8 if has_small_dictionary(chunk) => {
            Some(DataType::Dictionary(Box::new(DataType::UInt16), Box::new(wide.clone())))
        }
        _ => None,
    }
}

/// An array that has its column's own type or the narrow one, as `to`.
pub fn to_narrow(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    if let DataType::Dictionary(..) = to {
        let rows = UInt16Array::new((0..=u16::MAX).take(array.len()).collect(), array.nulls().cloned());
        return Ok(Arc::new(DictionaryArray::try_new(rows, array.clone())?));
    }
    let narrow = convert(array, to)?;
    if *convert(&narrow, array.data_type())? != **array {
        return exec_err!("a Parquet file has a value that is too large for its type, {}", array.data_type());
    }
    Ok(narrow)
}

/// One dictionary for all the row groups of a column. It only grows, so that codes stay good.
pub struct SharedDictionary(Mutex<ArrayRef>);

impl SharedDictionary {
    pub fn new(data_type: &DataType) -> SharedDictionary {
        SharedDictionary(Mutex::new(new_empty_array(data_type)))
    }

    /// A row group's entries as codes of these, unless they would make too many.
    pub fn encode(&self, strings: &ArrayRef) -> Result<Option<ArrayRef>> {
        let mut entries = self.0.lock();
        let (known, strings) = (bytes_of(&entries)?, bytes_of(strings)?);
        let mut interner = Interner::default();
        interner.codes(&known);
        let codes = interner.codes(&strings).unary::<_, UInt16Type>(|code| code as u16);
        if interner.entries.len() > MOST_ENTRIES {
            return Ok(None);
        }
        if interner.entries.len() > known.len() {
            *entries = entries_array(interner.entries.into_iter(), entries.data_type())?;
        }
        Ok(Some(Arc::new(DictionaryArray::try_new(codes, entries.clone())?)))
    }
}
