//! Strings of a build side as codes, so that grouping on them or testing them after the join is work on integers.

use std::sync::Arc;

use arcweld_ir::Type;
use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::common::Result;

use super::BuildRows;
use crate::columns::value_type;
use crate::expr::{Dictionary, carrier};
use crate::tables::{Interner, bytes_of, code_type, convert, entries_array};

/// In a larger build side, each row is too seldom met to repay finding its code.
const MAX_ROWS: usize = 1 << 17;

/// Which columns of strings repay their codes.
#[derive(Clone, Copy)]
pub enum Coding {
    /// Those that a byte can number.
    FewStrings,
    /// All, for grouping sets, which would hash each string once for each set.
    AnyStrings,
}

/// A build column as the table takes it.
pub struct Payload {
    /// An array for each chunk.
    pub arrays: Vec<ArrayRef>,
    /// What the arrays' codes stand for, if they hold codes.
    pub dictionary: Option<Dictionary>,
}

impl Payload {
    pub fn new(rows: &BuildRows, column: usize, coding: Coding) -> Result<Payload> {
        let arrays: Vec<ArrayRef> =
            rows.chunks.iter().map(|chunk| chunk.batch.column(column).clone()).collect();
        let is_strings = arrays.first().is_some_and(|first| carrier(first.data_type()) == Some(Type::Str));
        let coded = if is_strings && rows.len <= MAX_ROWS { Payload::coded(&arrays, coding)? } else { None };
        Ok(coded.unwrap_or(Payload { arrays, dictionary: None }))
    }

    fn coded(arrays: &[ArrayRef], coding: Coding) -> Result<Option<Payload>> {
        let greatest = match coding {
            Coding::FewStrings => u8::MAX.into(),
            Coding::AnyStrings => u32::MAX,
        };
        let strings = arrays.iter().map(bytes_of).collect::<Result<Vec<_>>>()?;
        let (mut interner, mut chunks) = (Interner::default(), Vec::<ArrayRef>::new());
        for strings in &strings {
            let codes =
                strings.iter().map(|string| Some(interner.code(string)).filter(|code| *code <= greatest));
            let Some(codes) = codes.collect::<Option<Vec<u32>>>() else { return Ok(None) };
            chunks.push(Arc::new(UInt32Array::from(codes)));
        }
        let narrow = code_type(interner.entries.len());
        let coded = chunks.iter().map(|codes| convert(codes, &narrow)).collect::<Result<_>>()?;
        let entries = entries_array(interner.entries.into_iter(), value_type(arrays[0].data_type()))?;
        Ok(Some(Payload { arrays: coded, dictionary: Some(Dictionary { entries, is_distinct: true }) }))
    }
}
