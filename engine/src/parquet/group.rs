//! Reads one row group.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::{Result, ScalarValue};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::reader::{ChunkReader, Length};

use super::column::ColumnReader;
use super::corrupt;
use super::file::{OpenFile, Origin};
use super::narrow::to_narrow;
use super::queue::Reading;
use crate::exec::batch_of;

/// Parts of a file, each with its offset, in order.
#[derive(Clone)]
pub struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    /// The bytes from `start` to the end of its part.
    fn onward(&self, start: u64) -> Option<Bytes> {
        let (offset, bytes) = self.0[..self.0.partition_point(|(offset, _)| *offset <= start)].last()?;
        let skipped = usize::try_from(start - offset).ok().filter(|skipped| *skipped <= bytes.len())?;
        Some(bytes.slice(skipped..))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(offset, bytes)| offset + bytes.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.onward(start).map(Buf::reader).ok_or_else(outside)
    }

    fn get_bytes(&self, start: u64, len: usize) -> ParquetResult<Bytes> {
        let onward = self.onward(start).filter(|bytes| len <= bytes.len());
        onward.map(|bytes| bytes.slice(..len)).ok_or_else(outside)
    }
}

fn outside() -> ParquetError {
    ParquetError::EOF("a page lies outside its column".to_owned())
}

fn range_of(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start = u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
    Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
}

/// Where a batch gets a column from.
enum Supply {
    Decoded(Box<ColumnReader>),
    /// The `parquet` crate's reader, whose batches have a column for each of some fields of the file.
    Library(usize),
    Constant(ScalarValue),
}

/// The batches of a row group.
pub struct Group {
    reading: Arc<Reading>,
    columns: Vec<Supply>,
    /// The fields in order, and their reader.
    library: Option<(Vec<usize>, ParquetRecordBatchReader)>,
    rows_left: usize,
}

/// The bytes that the scan needs of a row group.
pub async fn fetch(file: &OpenFile, index: usize) -> Result<Fetched> {
    let (schema, group) = (file.metadata.parquet_schema(), file.metadata.metadata().row_group(index));
    let leaves = (0..group.num_columns()).filter(|leaf| file.reads(schema.get_column_root_idx(*leaf)));
    let ranges: Option<Vec<_>> = leaves.map(|leaf| range_of(group.column(leaf))).collect();
    let mut ranges = ranges.ok_or_else(|| corrupt("a column has a negative offset or size"))?;
    ranges.sort_by_key(|range| range.start);
    let starts: Vec<u64> = ranges.iter().map(|range| range.start).collect();
    Ok(Fetched(starts.into_iter().zip(file.read(ranges).await?).collect()))
}

impl Group {
    pub fn new(reading: Arc<Reading>, file: &OpenFile, index: usize, fetched: Fetched) -> Result<Group> {
        let (group, shared) = (file.metadata.metadata().row_group(index), Arc::new(fetched.clone()));
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        let wanted = reading.scan.schema.fields().iter().zip(&reading.siblings.dictionaries);
        for (origin, (field, dictionary)) in file.origins.iter().zip(wanted) {
            let decoder =
                |leaf| ColumnReader::new(group.column(leaf), &shared, field.data_type(), dictionary.as_ref());
            columns.push(match origin {
                Origin::Folder(value) => Supply::Constant(value.clone()),
                Origin::Field { index, leaf } => match leaf.map(decoder).transpose()?.flatten() {
                    Some(reader) => Supply::Decoded(Box::new(reader)),
                    None => {
                        fields.push(*index);
                        Supply::Library(*index)
                    }
                },
            });
        }
        fields.sort_unstable();
        let library = (!fields.is_empty()).then(|| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, file.metadata.clone())
                .with_row_groups(vec![index])
                .with_projection(ProjectionMask::roots(file.metadata.parquet_schema(), fields.clone()))
                .with_batch_size(reading.batch_rows)
                .build()
        });
        let library = library.transpose()?.map(|reader| (fields, reader));
        let rows_left = usize::try_from(group.num_rows()).map_err(|_| corrupt("a negative count of rows"))?;
        Ok(Group { reading, columns, library, rows_left })
    }

    fn read(&mut self, rows: usize) -> Result<RecordBatch> {
        let (fields, others): (&[usize], Vec<ArrayRef>) = match &mut self.library {
            Some((fields, reader)) => {
                let batch = reader.next().ok_or_else(|| corrupt("a column lacks some rows"))??;
                (fields, batch.into_parts().1)
            }
            None => (&[], Vec::new()),
        };
        let schema = &self.reading.scan.schema;
        let columns = self.columns.iter_mut().zip(schema.fields()).map(|(supply, field)| {
            let array = match supply {
                Supply::Decoded(reader) => reader.read(rows)?,
                Supply::Library(index) => others[fields.partition_point(|field| field < index)].clone(),
                Supply::Constant(value) => value.to_array_of_size(rows)?,
            };
            to_narrow(&array, field.data_type())
        });
        batch_of(schema, columns.collect::<Result<_>>()?, rows)
    }
}

impl Iterator for Group {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        let rows = Some(self.rows_left.min(self.reading.batch_rows)).filter(|rows| *rows > 0)?;
        let timer = self.reading.metrics.elapsed_compute().clone();
        let _timing = timer.timer();
        let batch = self.read(rows).inspect(|_| self.reading.metrics.record_output(rows));
        self.rows_left = if batch.is_ok() { self.rows_left - rows } else { 0 };
        Some(batch)
    }
}
