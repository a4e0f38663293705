//! JSON files: objects one after another, or one array of them.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::arrow::json::reader::infer_json_schema_from_iterator;
use datafusion::catalog::TableProvider;
use datafusion_datasource_json::utils::JsonArrayToNdjsonReader;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::Reading;
use super::source::{DataFile, Source};
use super::text_table::{Batches, Part, TextTable};

/// Reads every object to find the columns and their types.
pub fn open(source: &Source, reading: &Reading) -> Result<Arc<dyn TableProvider>> {
    let mut places = HashMap::new();
    let mut failure: Result<()> = Ok(());
    let mut examine = |row: Result<Row>| {
        reading.check()?;
        let Row(entries) = row?;
        for (key, _) in &entries {
            if !places.contains_key(key) {
                places.insert(key.clone(), places.len());
            }
        }
        Ok(entries.into_iter().map(|(key, value)| (key, keeping_digits(value))).collect::<Value>())
    };
    let rows = source.files.iter().flat_map(|file| rows(file).map(|row| source.about(file, row)));
    let objects = rows.map_while(|row| examine(row).map_err(|error| failure = Err(error)).ok());
    let schema = infer_json_schema_from_iterator(objects.map(Ok));
    failure?;
    let mut fields = schema.context("a key's values have no common type")?.fields().to_vec();
    ensure!(!fields.is_empty(), "it holds no object with a key");
    fields.sort_by_key(|field| places[field.name()]);
    let parts = source.files.iter().map(|file| Arc::new(JsonPart(file.clone())) as _).collect();
    Ok(Arc::new(TextTable { schema: Arc::new(Schema::new(fields)), parts }))
}

fn rows(file: &DataFile) -> Box<dyn Iterator<Item = Result<Row>>> {
    let text = match objects(file) {
        Ok(text) => text,
        Err(error) => return Box::new(std::iter::once(Err(error))),
    };
    let rows = serde_json::Deserializer::from_reader(text).into_iter().zip(1u64..);
    Box::new(rows.map(|(row, number)| {
        row.map_err(|error| anyhow!("object {number} is not valid JSON in UTF-8 (see --encoding): {error}"))
    }))
}

/// Makes text of integers past 64 bits, which would otherwise become floats and lose digits.
fn keeping_digits(value: Value) -> Value {
    match value {
        Value::Number(number) if number.is_u64() && !number.is_i64() => number.to_string().into(),
        Value::Array(items) => items.into_iter().map(keeping_digits).collect(),
        Value::Object(entries) => {
            entries.into_iter().map(|(key, value)| (key, keeping_digits(value))).collect()
        }
        value => value,
    }
}

/// The file's objects, with no array around them.
fn objects(file: &DataFile) -> Result<BufReader<Box<dyn Read>>> {
    let mut text = BufReader::new(file.text(0..u64::MAX)?);
    let mark = "\u{feff}".as_bytes();
    if text.fill_buf()?.starts_with(mark) {
        text.consume(mark.len());
    }
    while text.fill_buf()?.first().is_some_and(u8::is_ascii_whitespace) {
        text.consume(1);
    }
    let is_array = text.fill_buf()?.starts_with(b"[");
    Ok(BufReader::new(if is_array {
        Box::new(Elements(JsonArrayToNdjsonReader::new(text)))
    } else {
        Box::new(text)
    }))
}

/// The elements of an array. It is an error if the array is cut short, or if more follows it.
struct Elements<R: Read>(JsonArrayToNdjsonReader<R>);

impl<R: Read> Read for Elements<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 => self.0.validate_complete().map(|()| 0),
            bytes => Ok(bytes),
        }
    }
}

/// An object's entries in the file's order, which `Value` forgets.
struct Row(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Row, D::Error> {
        deserializer.deserialize_map(Row(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Row {
    type Value = Row;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Row, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[derive(Debug)]
struct JsonPart(DataFile);

impl Part for JsonPart {
    fn file(&self) -> &DataFile {
        &self.0
    }

    fn read(&self, schema: SchemaRef, batch_rows: usize) -> Result<Batches<'_>> {
        let builder = ReaderBuilder::new(schema).with_batch_size(batch_rows).with_coerce_primitive(true);
        Ok(Box::new(builder.build(objects(&self.0)?)?.map(|batch| Ok(batch?))))
    }
}
