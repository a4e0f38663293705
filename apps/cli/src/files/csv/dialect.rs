//! Finds a file's separator and header from its first rows.

use std::io::Read;

use anyhow::{Result, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder, StringRecord};

use super::CsvOptions;
use super::column::candidates;
use crate::files::source::DataFile;

const SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLE_ROWS: usize = 200;
const MAX_TITLE_ROWS: usize = 30;
/// The later of two that fit equally well wins: the rarer one is less likely to be there by chance.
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
        let with =
            |separator| Dialect { separator, quote: options.quote.0, title_rows: options.skip.unwrap_or(0) };
        let separators = options.separator.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
        let fits = separators.iter().filter_map(|&separator| with(separator).fit(&sample, options));
        let usual = if matches!(file.extension.as_str(), "tsv" | "tab") { b'\t' } else { b',' };
        let best = fits.max_by_key(|&(_, rows)| rows);
        Ok(best.map_or(with(options.separator.unwrap_or(usual)), |(dialect, _)| dialect))
    }

    pub fn reader<R: Read>(&self, text: R) -> Reader<R> {
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).buffer_capacity(1 << 16).delimiter(self.separator);
        builder.quoting(self.quote.is_some()).quote(self.quote.unwrap_or_default()).from_reader(text)
    }

    /// If this separator makes a table of several columns, the dialect with its title, and the count of rows
    /// that are as wide as the header.
    fn fit(mut self, sample: &[u8], options: &CsvOptions) -> Option<(Dialect, usize)> {
        let records = self.reader(sample).into_byte_records().skip(self.title_rows).take(SAMPLE_ROWS);
        let rows: Vec<ByteRecord> = records.map_while(Result::ok).collect();
        let rows_of = |rows: &[ByteRecord], width| rows.iter().filter(|row| row.len() == width).count();
        let widths = rows.iter().map(ByteRecord::len).filter(|&width| width > 1);
        let width = widths.max_by_key(|&width| (rows_of(&rows, width), width))?;
        let title_rows = match options.skip {
            Some(_) => 0,
            None => rows
                .iter()
                .take(MAX_TITLE_ROWS)
                .position(|row| !self.is_title(row, width, options))
                .unwrap_or(0),
        };
        self.title_rows += title_rows;
        let table = &rows[title_rows..];
        let fitting = rows_of(table, table[0].len());
        let is_table = table[0].len() > 1 && (title_rows == 0 || (fitting > 1 && fitting * 2 > table.len()));
        is_table.then_some((self, fitting))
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
