//! Reads a table's files to the end, to check their rows and find their columns.

use std::collections::{HashMap, HashSet};
use std::io::{BufReader, Read};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use csv::{Position, Reader, StringRecord};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::catalog::TableProvider;

use super::CsvOptions;
use super::column::Column;
use super::dialect::Dialect;
use super::kind::Kind;
use super::part::{CsvPart, Layout};
use crate::files::Reading;
use crate::files::source::{DataFile, Source};
use crate::files::text_table::TextTable;

/// About how much of a file one thread reads at a stretch.
const PART_BYTES: u64 = 8 << 20;
/// Follows the text. The parser ends an unclosed quote at the end of its input without a word, so this row
/// is missed just when that happens.
const LAST_ROW: &str = "\n\0";

pub fn open(source: &Source, options: &CsvOptions, reading: &Reading) -> Result<Arc<dyn TableProvider>> {
    let mut survey = Survey { options, reading, columns: Vec::new(), places: HashMap::new() };
    let mut files = Vec::new();
    for file in &source.files {
        files.push(source.about(file, survey.file(file))?);
    }
    for doubt in survey.columns.iter().filter_map(Column::doubt) {
        (reading.note)(&format!(
            "{}: {doubt}",
            source.folder.as_ref().unwrap_or(&source.files[0].path).display()
        ));
    }
    for (name, _) in &options.types {
        if !survey.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name)) {
            (reading.note)(&format!("{} has no column `{name}` for --type", source.files[0].path.display()));
        }
    }
    let kinds: HashMap<_, _> =
        survey.columns.iter().map(|column| (column.name.clone(), column.kind())).collect();
    let fields =
        survey.columns.iter().map(|column| Field::new(&column.name, column.kind().data_type(), true));
    let (kinds, mut parts) = (Arc::new(kinds), Vec::new());
    for (layout, starts) in files {
        let layout = Arc::new(layout);
        let ends = starts.iter().copied().skip(1).chain([u64::MAX]);
        for (&start, end) in starts.iter().zip(ends) {
            parts
                .push(Arc::new(CsvPart { layout: layout.clone(), kinds: kinds.clone(), bytes: start..end })
                    as _);
        }
    }
    Ok(Arc::new(TextTable { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), parts }))
}

struct Survey<'a> {
    options: &'a CsvOptions,
    reading: &'a Reading,
    /// The columns of all files, which are matched by name.
    columns: Vec<Column>,
    places: HashMap<String, usize>,
}

impl Survey<'_> {
    /// A file's layout, and the offsets at which its parts start.
    fn file(&mut self, file: &DataFile) -> Result<(Layout, Vec<u64>)> {
        let options = self.options;
        let dialect = Dialect::detect(file, options)?;
        let reader = dialect.reader(file.text(0..u64::MAX)?.chain(LAST_ROW.as_bytes()));
        let mut rows = Rows { file, reader, start: Position::new() };
        let mut row = StringRecord::new();
        for _ in 0..=dialect.title_rows {
            ensure!(rows.next(&mut row)?, "the file has no rows");
        }
        if options.skip.is_none() && dialect.title_rows > 0 {
            let (path, line) = (file.path.display(), rows.line());
            (self.reading.note)(&format!(
                "{path}: the table starts on line {line}, below a title; --skip overrides that"
            ));
        }
        let layout = self.layout(file, dialect, &row);
        let places: Vec<usize> = layout.names.iter().map(|name| self.place(name, &dialect)).collect();
        let mut starts = vec![if layout.header.is_some() { rows.offset() } else { rows.start.byte() }];
        let mut has_row = layout.header.is_none() || rows.next(&mut row)?;
        let mut empty_rows = 0;
        while has_row {
            if layout.is_data(&row) {
                empty_rows += u64::from(row.len() > 1 && row.as_slice().is_empty());
                self.observe(&row, &places).with_context(|| format!("line {}", rows.line()))?;
            }
            if file.is_plain() && rows.offset() - starts[starts.len() - 1] >= PART_BYTES {
                starts.push(rows.offset());
            }
            self.reading.check()?;
            has_row = rows.next(&mut row)?;
        }
        if empty_rows > 0 {
            let path = file.path.display();
            (self.reading.note)(&format!(
                "{path}: rows with nothing but separators are kept, as NULLs: {empty_rows}"
            ));
        }
        if let (None, Some(header)) = (options.header, &layout.header) {
            self.check_header(header, &places, &dialect)?;
        }
        Ok((layout, starts))
    }

    fn layout(&self, file: &DataFile, dialect: Dialect, first_row: &StringRecord) -> Layout {
        let header = (self.options.header != Some(false)).then(|| first_row.clone());
        let is_padded = first_row.len() > 1 && first_row.iter().skip(1).all(|field| field.starts_with(' '));
        let mut taken = HashSet::new();
        let name = |(index, field): (usize, &str)| {
            let numbered = format!("column_{}", index + 1);
            let mut name =
                if header.is_none() || field.trim().is_empty() { numbered } else { field.trim().into() };
            while !taken.insert(name.clone()) {
                name = format!("{name}_{}", index + 1);
            }
            name
        };
        let names = first_row.iter().enumerate().map(name).collect();
        Layout { file: file.clone(), dialect, options: self.options.clone(), names, header, is_padded }
    }

    fn place(&mut self, name: &str, dialect: &Dialect) -> usize {
        *self.places.entry(name.into()).or_insert_with(|| {
            self.columns.push(Column::new(name.into(), dialect.separator, self.options));
            self.columns.len() - 1
        })
    }

    fn observe(&mut self, row: &StringRecord, places: &[usize]) -> Result<()> {
        let (fields, width) = (row.len(), places.len());
        if fields < width && !self.options.pad_rows {
            bail!("it has {fields} of the table's {width} fields: see --pad-rows, --separator and --skip");
        }
        if fields > width && row.iter().skip(width).any(|extra| !extra.trim().is_empty()) {
            bail!("it has {fields} fields, but the table has {width}: see --separator, --quote and --skip");
        }
        places
            .iter()
            .zip(row)
            .try_for_each(|(&place, field)| self.columns[place].observe(field, self.options))
    }

    /// Refuses to guess when the first row could be names, such as years, or the first row of data.
    fn check_header(&self, header: &StringRecord, places: &[usize], dialect: &Dialect) -> Result<()> {
        let typed = header.iter().zip(places).filter(|&(_, &place)| self.columns[place].kind() != Kind::Text);
        let is_label = |name: &str| {
            self.options
                .value(name)
                .is_some_and(|name| !dialect.is_typed(name, self.options) && !Kind::Boolean.accepts(name))
        };
        let has_label = typed.into_iter().any(|(name, _)| is_label(name));
        match header.iter().find(|name| dialect.is_typed(name, self.options)) {
            Some(name) if !has_label => {
                bail!(
                    "the first row has `{name}`, which looks like data: give --header false, or --header true"
                )
            }
            _ => Ok(()),
        }
    }
}

/// A file's rows, followed by [`LAST_ROW`].
struct Rows<'a, R> {
    file: &'a DataFile,
    reader: Reader<R>,
    /// Where the row before the latest ended.
    start: Position,
}

impl<R: Read> Rows<'_, R> {
    /// Whether there was another row.
    fn next(&mut self, row: &mut StringRecord) -> Result<bool> {
        self.start = self.reader.position().clone();
        match self.reader.read_record(row) {
            Ok(true) if row.len() == 1 && &row[0] == "\0" => Ok(false),
            Ok(true) if !row.as_slice().ends_with(LAST_ROW) => Ok(true),
            Ok(_) => bail!("a quote from line {} on is never closed: see --quote", self.line()),
            Err(error) if error.is_io_error() => Err(error.into()),
            Err(_) => bail!("line {} is not UTF-8: give its --encoding, such as windows-1252", self.line()),
        }
    }

    /// Where the latest row ends.
    fn offset(&self) -> u64 {
        self.reader.position().byte()
    }

    /// The line on which the latest row starts. The parser does not count the line breaks just before it.
    fn line(&self) -> u64 {
        let text = self.file.text(self.start.byte()..u64::MAX).into_iter();
        let bytes = text.flat_map(|text| BufReader::new(text).bytes()).map_while(Result::ok);
        let breaks = bytes.take_while(|byte| b"\r\n".contains(byte)).filter(|&byte| byte == b'\n');
        self.start.line() + breaks.count() as u64
    }
}
