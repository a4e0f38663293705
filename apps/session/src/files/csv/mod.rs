//! CSV and TSV files as people save them.
//!
//! Opening a table reads its files to the end. That finds each column's type from all its values, so that no
//! late row can be refused or misread, and finds where rows start, so that threads can share a file whose
//! fields hold line breaks.

mod column;
mod dialect;
mod kind;
mod part;
mod survey;

use anyhow::{Result, bail};

use super::assignment;
use kind::{DecimalMark, Kind};
pub use survey::open;

/// What stands for NULL in a column that is not text, unless `--null` says otherwise.
const NULL_WORDS: [&str; 9] = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "Null", "None", "\\N"];

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Reading CSV")]
pub struct CsvOptions {
    /// The character between fields, or `tab` [default: detected among , ; | and tab]
    #[arg(long, value_name = "CHAR", value_parser = character)]
    separator: Option<u8>,
    /// The character around fields that hold a separator, or `none`
    #[arg(long, value_name = "CHAR", default_value = "\"", value_parser = quote)]
    quote: Quote,
    /// Whether the first row names the columns [default: true, and an error if it looks like data]
    #[arg(long, value_name = "BOOL")]
    header: Option<bool>,
    /// Rows to pass over at the top, not counting blank lines [default: any title]
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
    /// Text that means NULL in every column [default: an empty field, and NA and the like outside text]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Vec<String>,
    /// A column's type: text, boolean, bigint, double, decimal(P,S), date, timestamp or timestamptz
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = column_type)]
    types: Vec<(String, Kind)>,
    /// The decimal mark; the other may group thousands
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// How dates are written, such as %d/%m/%Y
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// Fill rows that have too few fields with NULL
    #[arg(long)]
    pad_rows: bool,
}

#[derive(Clone, Copy, Debug)]
struct Quote(Option<u8>);

impl CsvOptions {
    fn is_null_text(&self, field: &str) -> bool {
        if self.null.is_empty() { field.is_empty() } else { self.null.iter().any(|word| word == field) }
    }

    /// A field of a column that is not text, without its padding; `None` if it is NULL.
    fn value<'a>(&self, field: &'a str) -> Option<&'a str> {
        let value = field.trim_ascii();
        let is_word =
            if self.null.is_empty() { NULL_WORDS.contains(&value) } else { self.is_null_text(value) };
        (!value.is_empty() && !is_word).then_some(value)
    }
}

fn character(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !matches!(byte, b'\n' | b'\r') => Ok(byte),
        _ => bail!("expected one ASCII character"),
    }
}

fn quote(text: &str) -> Result<Quote> {
    Ok(Quote(if text == "none" { None } else { Some(character(text)?) }))
}

fn column_type(text: &str) -> Result<(String, Kind)> {
    let (column, name) = assignment(text).map_err(anyhow::Error::msg)?;
    Ok((column, name.parse()?))
}
