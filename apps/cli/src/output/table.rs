//! Lays rows out in aligned columns.

use std::fmt::Write;

use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str, truncate_str};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

/// Widths are settled on this many rows, so that a long result streams. A wider cell later on sticks out.
const MEASURED_ROWS: usize = 10_000;
/// To fit a terminal, text is cut down to this width before any column is left out.
const NARROWEST_TEXT: usize = 16;
/// What a column takes beyond its width.
const BORDER: usize = " | ".len();

pub struct Table {
    columns: Vec<Column>,
    max_rows: usize,
    terminal_width: Option<usize>,
    /// Rows that have not been printed.
    pending: Vec<Vec<String>>,
    /// The count of columns that show, once widths are settled and the header is out.
    shown_columns: Option<usize>,
    rows: usize,
}

struct Column {
    name: String,
    /// Numbers go to the right, and are never cut.
    alignment: Alignment,
    width: usize,
    is_narrowed: bool,
}

impl Table {
    /// A `max_rows` of zero shows all.
    pub fn new(schema: &Schema, max_rows: usize, terminal_width: Option<usize>) -> Table {
        let columns = schema.fields().iter().map(|field| Column {
            name: printable(field.name()),
            alignment: if field.data_type().is_numeric() { Alignment::Right } else { Alignment::Left },
            width: 0,
            is_narrowed: false,
        });
        let max_rows = if max_rows == 0 { usize::MAX } else { max_rows };
        Table {
            columns: columns.collect(),
            max_rows,
            terminal_width,
            pending: Vec::new(),
            shown_columns: None,
            rows: 0,
        }
    }

    /// Takes rows, and gives the text that is ready.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<String> {
        let options = FormatOptions::new().with_null("NULL");
        let formatters = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let formatters: Vec<_> = formatters.collect::<Result<_, _>>()?;
        for row in 0..batch.num_rows().min(self.max_rows.saturating_sub(self.rows)) {
            let cells = formatters.iter().map(|column| Ok(printable(&column.value(row).try_to_string()?)));
            self.pending.push(cells.collect::<Result<_>>()?);
        }
        self.rows += batch.num_rows();
        Ok(if self.rows >= MEASURED_ROWS.min(self.max_rows) { self.flush() } else { String::new() })
    }

    /// The rest of the text.
    pub fn finish(mut self) -> String {
        let mut text = self.flush() + &self.rule();
        if self.rows > self.max_rows {
            _ = writeln!(text, "{} of {} rows; --max-rows 0 shows all", self.max_rows, self.rows);
        }
        if self.shown().len() < self.columns.len() {
            let (shown, all) = (self.shown().len(), self.columns.len());
            _ = writeln!(text, "{shown} of {all} columns; --format csv shows all");
        }
        text
    }

    fn flush(&mut self) -> String {
        let mut text = String::new();
        if self.shown_columns.is_none() {
            self.settle_widths();
            let names = self.shown().iter().map(|column| truncate_str(&column.name, column.width, "…"));
            text = self.rule() + &self.line(names) + &self.rule();
        }
        for row in std::mem::take(&mut self.pending) {
            text += &self.line(row);
        }
        text
    }

    fn settle_widths(&mut self) {
        let room = self.terminal_width.map_or(usize::MAX, |width| width.saturating_sub(1));
        let mut least_widths = Vec::new();
        for (index, column) in self.columns.iter_mut().enumerate() {
            let cells = self.pending.iter().map(|row| measure_text_width(&row[index])).max().unwrap_or(0);
            column.width = cells.max(measure_text_width(&column.name));
            let uncut = if column.alignment == Alignment::Right { cells } else { 0 };
            least_widths.push(column.width.min(NARROWEST_TEXT).max(uncut));
        }
        let mut used = 0;
        let fits = |least: &&usize| {
            used += **least + BORDER;
            used <= room
        };
        let shown = least_widths.iter().take_while(fits).count().max(1);
        let columns = &mut self.columns[..shown];
        let total = |cap: usize| -> usize {
            let width = |(column, least): (&Column, &usize)| column.width.min(cap.max(*least)) + BORDER;
            columns.iter().zip(&least_widths).map(width).sum()
        };
        if total(usize::MAX) > room {
            let cap = (0..room).rev().find(|&cap| total(cap) <= room).unwrap_or(0);
            for (column, least) in columns.iter_mut().zip(least_widths) {
                column.is_narrowed = column.width > cap.max(least) && column.alignment == Alignment::Left;
                column.width = column.width.min(cap.max(least));
            }
        }
        self.shown_columns = Some(shown);
    }

    fn shown(&self) -> &[Column] {
        &self.columns[..self.shown_columns.unwrap_or(0)]
    }

    fn rule(&self) -> String {
        let dashes = |column: &Column| "-".repeat(column.width + 2) + "+";
        format!("+{}\n", self.shown().iter().map(dashes).collect::<String>())
    }

    fn line(&self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let mut line = String::from("|");
        for (column, cell) in self.shown().iter().zip(cells) {
            let is_cut = column.is_narrowed && measure_text_width(cell.as_ref()) > column.width;
            let cell = pad_str(cell.as_ref(), column.width, column.alignment, is_cut.then_some("…"));
            _ = write!(line, " {cell} |");
        }
        line + "\n"
    }
}

/// Escapes control characters, which would break the layout or command the terminal.
fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            printable.extend(character.escape_default())
        } else {
            printable.push(character)
        }
    }
    printable
}
