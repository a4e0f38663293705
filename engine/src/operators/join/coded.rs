//! Strings of a build side as codes, so that grouping on them or testing them after the join is work on integers.

use std::sync::Arc;

use arcweld_ir::Type;
use datafusion::arrow::array::{ArrayRef, UInt8Array};
use datafusion::common::Result;

use super::BuildRows;
use crate::columns::value_type;
use crate::expr::{Dictionary, carrier};
use crate::tables::{Interner, bytes_of, entries_array};

/// In a larger build side, each row is too seldom met to repay finding its code.
const MAX_ROWS: usize = 1 << 17;

/// A build column as the table takes it.
pub struct Payload {
    /// An array for each chunk.
    pub arrays: Vec<ArrayRef>,
    /// What the arrays' codes stand for, if they hold codes.
    pub dictionary: Option<Dictionary>,
}

impl Payload {
    pub fn new(rows: &BuildRows, column: usize) -> Result<Payload> {
        let arrays: Vec<ArrayRef> =
            rows.chunks.iter().map(|chunk| chunk.batch.column(column).clone()).collect();
        let is_strings = arrays.first().is_some_and(|first| carrier(first.data_type()) == Some(Type::Str));
        let coded = if is_strings && rows.len <= MAX_ROWS { Payload::coded(&arrays)? } else { None };
        Ok(coded.unwrap_or(Payload { arrays, dictionary: None }))
    }

    /// `None` unless a byte can number the strings.
    fn coded(arrays: &[ArrayRef]) -> Result<Option<Payload>> {
        let strings = arrays.iter().map(bytes_of).collect::<Result<Vec<_>>>()?;
        let (mut interner, mut coded) = (Interner::default(), Vec::<ArrayRef>::new());
        for strings in &strings {
            let codes = strings.iter().map(|string| u8::try_from(interner.code(string)));
            let Ok(codes) = codes.collect::<Result<Vec<u8>, _>>() else { return Ok(None) };
            coded.push(Arc::new(UInt8Array::from(codes)));
        }
        let entries = entries_array(interner.entries.into_iter(), value_type(arrays[0].data_type()))?;
        Ok(Some(Payload { arrays: coded, dictionary: Some(Dictionary { entries, is_distinct: true }) }))
    }
}
