//! Prints results as their batches arrive.

mod table;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json::writer::LineDelimited;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions, array_value_to_string};
use datafusion::arrow::{csv, json};

use crate::options::Options;
use crate::progress::Progress;
use table::Table;

const TERMINAL_ROWS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns
    Table,
    /// Comma-separated, with a header
    Csv,
    /// One array of objects
    Json,
    /// An object on each line
    Ndjson,
    /// Compute every row and print nothing
    None,
}

/// What a result holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Rows,
    /// The text of `EXPLAIN`.
    Plans,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Written {
    All,
    /// Standard output is a closed pipe: whoever read it has seen enough, which is no error.
    ReaderLeft,
}

enum Style {
    Table(Table),
    Plans,
    Csv,
    Json,
    Ndjson,
    Silent,
}

/// Prints one result. It prints nothing before the first row, so a statement that fails early leaves no trace.
pub struct Printer {
    style: Style,
    schema: SchemaRef,
    started: bool,
}

impl Printer {
    pub fn new(options: &Options, content: Content, schema: SchemaRef) -> Printer {
        let style = match (options.format, io::stdout().is_terminal()) {
            _ if schema.fields().is_empty() => Style::Silent,
            (None | Some(Format::Table), _) if content == Content::Plans => Style::Plans,
            (None | Some(Format::Table), true) => {
                let width = console::Term::stdout().size().1.into();
                Style::Table(Table::new(&schema, options.max_rows.unwrap_or(TERMINAL_ROWS), Some(width)))
            }
            (Some(Format::Table), false) => {
                Style::Table(Table::new(&schema, options.max_rows.unwrap_or(0), None))
            }
            (None | Some(Format::Csv), _) => Style::Csv,
            (Some(Format::Json), _) => Style::Json,
            (Some(Format::Ndjson), _) => Style::Ndjson,
            (Some(Format::None), _) => Style::Silent,
        };
        Printer { style, schema, started: false }
    }

    pub fn print(&mut self, batch: &RecordBatch, progress: &Progress) -> Result<Written> {
        if batch.num_rows() == 0 {
            return Ok(Written::All);
        }
        let text = match &mut self.style {
            Style::Table(table) => table.add(batch)?.into_bytes(),
            Style::Plans => plans(batch)?,
            Style::Csv => self.csv(batch)?,
            Style::Json => {
                let lines = json_lines(batch)?;
                let objects: Vec<&[u8]> = lines.trim_ascii_end().split(|&byte| byte == b'\n').collect();
                [if self.started { b",\n" } else { b"[\n" }, objects.join(&b",\n"[..]).as_slice()].concat()
            }
            Style::Ndjson => json_lines(batch)?,
            Style::Silent => Vec::new(),
        };
        self.started = true;
        print_over(progress, &text)
    }

    pub fn finish(self, progress: &Progress) -> Result<()> {
        let text = match self.style {
            Style::Table(table) => table.finish().into_bytes(),
            Style::Csv if !self.started => self.csv(&RecordBatch::new_empty(self.schema.clone()))?,
            Style::Json => if self.started { "\n]\n" } else { "[]\n" }.into(),
            _ => Vec::new(),
        };
        print_over(progress, &text).map(drop)
    }

    fn csv(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let mut columns = Vec::new();
        for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
            let column = if column.data_type().is_nested() { as_text(column)? } else { column.clone() };
            columns.push((field.name(), column));
        }
        let mut writer = csv::WriterBuilder::new().with_header(!self.started).build(Vec::new());
        writer.write(&RecordBatch::try_from_iter(columns)?)?;
        Ok(writer.into_inner())
    }
}

/// CSV has no lists or structs.
fn as_text(column: &ArrayRef) -> Result<ArrayRef> {
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL"))?;
    let text = |row| column.is_valid(row).then(|| formatter.value(row).try_to_string()).transpose();
    Ok(Arc::new((0..column.len()).map(text).collect::<Result<StringArray, _>>()?))
}

fn json_lines(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer =
        json::WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    writer.write(batch)?;
    Ok(writer.into_inner())
}

fn plans(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    for row in 0..batch.num_rows() {
        writeln!(text, "{}:", array_value_to_string(batch.column(0), row)?)?;
        for line in array_value_to_string(batch.column(1), row)?.lines() {
            writeln!(text, "  {line}")?;
        }
    }
    Ok(text)
}

fn print_over(progress: &Progress, text: &[u8]) -> Result<Written> {
    if !text.is_empty() {
        progress.clear();
    }
    print(text)
}

/// Writes to standard output.
pub fn print(text: impl AsRef<[u8]>) -> Result<Written> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Written::ReaderLeft),
        outcome => outcome.map(|()| Written::All).context("cannot write the result"),
    }
}

/// Writes a line to standard error, in place of any progress line. If that fails there is no one to tell.
pub fn tell(message: impl std::fmt::Display) {
    let mut stderr = console::Term::stderr();
    if stderr.is_term() {
        _ = stderr.clear_line();
    }
    _ = writeln!(stderr, "{message}");
}

pub fn report(error: &anyhow::Error) {
    tell(format_args!("error: {}", arcweld_session::describe(&**error)));
}
