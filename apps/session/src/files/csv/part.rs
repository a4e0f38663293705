//! Turns a stretch of a surveyed file into batches.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use csv::StringRecord;
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;

use super::CsvOptions;
use super::dialect::Dialect;
use super::kind::Kind;
use crate::files::source::DataFile;
use crate::files::text_table::{Batches, Part};

/// How one file holds its table.
#[derive(Debug)]
pub struct Layout {
    pub file: DataFile,
    pub dialect: Dialect,
    pub options: CsvOptions,
    /// The column of each field.
    pub names: Vec<String>,
    pub header: Option<StringRecord>,
    /// Whether spaces follow each separator, and so are no part of the text.
    pub is_padded: bool,
}

impl Layout {
    /// All rows are data but for lines of spaces, and the header again where files were joined.
    pub fn is_data(&self, row: &StringRecord) -> bool {
        let is_blank = row.len() == 1 && row[0].trim().is_empty();
        self.names.len() == 1 || !(is_blank || self.header.as_ref() == Some(row))
    }

    fn column(&self, rows: &[StringRecord], place: Option<usize>, kind: &Kind) -> Result<ArrayRef> {
        let fields = rows.iter().map(|row| row.get(place?));
        if *kind != Kind::Text {
            return kind.read(fields.map(|field| self.options.value(field?)));
        }
        let texts = fields.map(|field| if self.is_padded { field.map(str::trim_ascii) } else { field });
        kind.read(texts.map(|text| text.filter(|text| !self.options.is_null_text(text))))
    }
}

#[derive(Debug)]
pub struct CsvPart {
    pub layout: Arc<Layout>,
    pub kinds: Arc<HashMap<String, Kind>>,
    /// Whole rows.
    pub bytes: Range<u64>,
}

impl Part for CsvPart {
    fn file(&self) -> &DataFile {
        &self.layout.file
    }

    fn read(&self, schema: SchemaRef, batch_rows: usize) -> Result<Batches<'_>> {
        let layout = &*self.layout;
        let mut reader = layout.dialect.reader(layout.file.text(self.bytes.clone())?);
        let places: HashMap<&String, usize> = layout.names.iter().zip(0..).collect();
        // The records are used again for each batch, to keep their buffers.
        let mut rows: Vec<StringRecord> = Vec::new();
        let mut next_batch = move || {
            let mut count = 0;
            while count < batch_rows {
                rows.resize_with(rows.len().max(count + 1), StringRecord::new);
                if !reader.read_record(&mut rows[count])? {
                    break;
                }
                count += usize::from(layout.is_data(&rows[count]));
            }
            if count == 0 {
                return Ok(None);
            }
            let names = schema.fields().iter().map(|field| field.name());
            let columns =
                names.map(|name| layout.column(&rows[..count], places.get(name).copied(), &self.kinds[name]));
            let options = RecordBatchOptions::new().with_row_count(Some(count));
            Ok(Some(RecordBatch::try_new_with_options(
                schema.clone(),
                columns.collect::<Result<_>>()?,
                &options,
            )?))
        };
        Ok(Box::new(std::iter::from_fn(move || next_batch().transpose())))
    }
}
