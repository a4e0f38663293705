//! Finds a file's separator and header from its first rows.

use std::io::Read;

use anyhow::{Result, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder, StringRecord};
use csv_nose::{SampleSize, Sniffer};

use super::CsvOptions;
use super::column::candidates;
use crate::files::source::DataFile;

const SAMPLE_BYTES: u64 = 1 << 18;
const SAMPLE_ROWS: usize = 200;
const MAX_TITLE_ROWS: usize = 30;
/// The detector also proposes spaces, slashes and others, which a file of one column often has in its text.
const SEPARATORS: [u8; 4] = *b",|;\t";

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub separator: u8,
    quote: Option<u8>,
    /// Rows above the table.
    pub title_rows: usize,
}

impl Dialect {
    pub fn detect(file: &DataFile, options: &CsvOptions) -> Result<Dialect> {
        let mut sample = Vec::new();
        file.text(0..SAMPLE_BYTES)?.read_to_end(&mut sample)?;
        ensure!(!sample.contains(&0), "it is not UTF-8 text: give its --encoding, such as utf-16");
        let is_tsv = matches!(file.extension.as_str(), "tsv" | "tab") && sample.contains(&b'\t');
        let detected = || {
            let dialect = Sniffer::new()
                .sample_size(SampleSize::Records(SAMPLE_ROWS))
                .sniff_bytes(&sample)
                .ok()?
                .dialect;
            SEPARATORS.contains(&dialect.delimiter).then_some(dialect.delimiter)
        };
        let separator = options.separator.or(is_tsv.then_some(b'\t')).or_else(detected).unwrap_or(b',');
        let dialect = Dialect { separator, quote: options.quote.0, title_rows: 0 };
        let title_rows = options.skip.or_else(|| dialect.find_header(&sample, options)).unwrap_or(0);
        Ok(Dialect { title_rows, ..dialect })
    }

    pub fn reader<R: Read>(&self, text: R) -> Reader<R> {
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).buffer_capacity(1 << 16).delimiter(self.separator);
        builder.quoting(self.quote.is_some()).quote(self.quote.unwrap_or_default()).from_reader(text)
    }

    /// The first row of a table of several columns. The detector's own count of rows above it takes in a header that
    /// starts with `#`, or whose rows end in a separator.
    fn find_header(&self, sample: &[u8], options: &CsvOptions) -> Option<usize> {
        let rows: Vec<ByteRecord> =
            self.reader(sample).into_byte_records().take(SAMPLE_ROWS).map_while(Result::ok).collect();
        let rows_of = |rows: &[ByteRecord], width| rows.iter().filter(|row| row.len() == width).count();
        let widths = rows.iter().map(ByteRecord::len).filter(|&width| width > 1);
        let width = widths.max_by_key(|&width| (rows_of(&rows, width), width))?;
        let header = rows.iter().take(MAX_TITLE_ROWS).position(|row| !self.is_title(row, width, options))?;
        let table = &rows[header..];
        let fitting = rows_of(table, table[0].len());
        (table[0].len() > 1 && fitting > 1 && fitting * 2 > table.len()).then_some(header)
    }

    /// Whether a row is much narrower than the table, or has nothing but words in its first field.
    fn is_title(&self, row: &ByteRecord, width: usize, options: &CsvOptions) -> bool {
        let row = StringRecord::from_byte_record_lossy(row.clone());
        let is_narrow = row.len() + 1 < width || row.iter().skip(1).all(|field| field.trim().is_empty());
        is_narrow && !self.is_typed(&row[0], options)
    }

    /// Whether a field is a number, a date or the like.
    pub fn is_typed(&self, field: &str, options: &CsvOptions) -> bool {
        let value = field.trim();
        value.contains(|character: char| character.is_ascii_digit())
            && candidates(self.separator, options).iter().any(|kind| kind.accepts(value))
    }
}
