//! Reads some of a scan's columns from a row group, each with the decoder that suits it.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::{Result, ScalarValue};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
};

use super::column::ColumnReader;
use super::corrupt;
use super::fetch::Fetched;
use super::file::{OpenFile, Origin};
use super::narrow::to_narrow;
use super::queue::Reading;
use super::rows::Rows;

/// A row group whose bytes are at hand.
pub struct Stored {
    pub reading: Arc<Reading>,
    pub file: Arc<OpenFile>,
    pub index: usize,
    pub fetched: Fetched,
}

impl Stored {
    pub fn rows(&self) -> Result<usize> {
        let rows = self.file.metadata.metadata().row_group(self.index).num_rows();
        usize::try_from(rows).map_err(|_| corrupt("a negative count of rows"))
    }
}

/// Where a column comes from.
enum Supply {
    Decoded(Box<ColumnReader>),
    /// This field of the file, from the [`Library`].
    Library(usize),
    Constant(ScalarValue),
}

/// The `parquet` crate's reader.
struct Library {
    /// The fields of the file that its batches have, in order.
    fields: Vec<usize>,
    reader: ParquetRecordBatchReader,
    /// What is left of its last batch.
    unread: Option<RecordBatch>,
}

#[derive(Default)]
pub struct Readers {
    /// Each with its position in the scan.
    columns: Vec<(usize, Supply)>,
    library: Option<Library>,
}

impl Readers {
    /// Readers for some `columns`, which will be asked for just the `wanted` rows, in order.
    pub fn new(
        stored: &Stored,
        columns: &[usize],
        wanted: impl Iterator<Item = Range<usize>>,
    ) -> Result<Readers> {
        let Stored { reading, file, index, fetched } = stored;
        let (group, shared) = (file.metadata.metadata().row_group(*index), Arc::new(fetched.clone()));
        let (mut supplies, mut fields) = (Vec::new(), Vec::new());
        for column in columns {
            let data_type = reading.scan.schema.field(*column).data_type();
            let dictionary = reading.siblings.dictionaries[*column].as_ref();
            let decoder = |leaf| ColumnReader::new(group.column(leaf), &shared, data_type, dictionary);
            supplies.push(match &file.origins[*column] {
                Origin::Folder(value) => Supply::Constant(value.clone()),
                Origin::Field { index, leaves } => {
                    match leaves.first().copied().map(decoder).transpose()?.flatten() {
                        Some(reader) => Supply::Decoded(Box::new(reader)),
                        None => {
                            fields.push(*index);
                            Supply::Library(*index)
                        }
                    }
                }
            });
        }
        let columns = columns.iter().copied().zip(supplies).collect();
        if fields.is_empty() {
            return Ok(Readers { columns, library: None });
        }
        fields.sort_unstable();
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(fetched.clone(), file.metadata.clone())
                .with_row_groups(vec![*index])
                .with_row_selection(RowSelection::from_consecutive_ranges(wanted, stored.rows()?))
                .with_projection(ProjectionMask::roots(file.metadata.parquet_schema(), fields.clone()))
                .with_batch_size(reading.batch_rows)
                .build()?;
        Ok(Readers { columns, library: Some(Library { fields, reader, unread: None }) })
    }

    /// Takes the first of some rows, as many as are ready, and puts their values at their positions in `arrays`.
    pub fn read(&mut self, reading: &Reading, rows: &mut Rows, arrays: &mut [ArrayRef]) -> Result<Rows> {
        // The crate unwraps the header of a page that it is about to skip.
        catch_unwind(AssertUnwindSafe(|| self.decode(reading, rows, arrays)))
            .unwrap_or_else(|_| Err(corrupt("a page cannot be decoded")))
    }

    fn decode(&mut self, reading: &Reading, rows: &mut Rows, arrays: &mut [ArrayRef]) -> Result<Rows> {
        let most = rows.len().min(reading.batch_rows);
        let others = self.library.as_mut().map(|library| library.read(most)).transpose()?;
        let rows = rows.take(others.as_ref().map_or(most, RecordBatch::num_rows));
        let fields = self.library.as_ref().map_or(&[][..], |library| &library.fields);
        let others = others.as_ref().map_or(&[][..], RecordBatch::columns);
        for (column, supply) in &mut self.columns {
            arrays[*column] = match supply {
                Supply::Decoded(reader) => reader.read(rows.clone())?,
                Supply::Library(index) => {
                    let array = &others[fields.partition_point(|field| field < index)];
                    to_narrow(array, reading.scan.schema.field(*column).data_type())?
                }
                Supply::Constant(value) => value.to_array_of_size(rows.len())?,
            };
        }
        Ok(rows)
    }
}

impl Library {
    /// From one to `most` rows.
    fn read(&mut self, most: usize) -> Result<RecordBatch> {
        let next = self.unread.take().map(Ok).or_else(|| self.reader.next());
        let batch = next.ok_or_else(|| corrupt("a column lacks some rows"))??;
        if batch.num_rows() <= most {
            return Ok(batch);
        }
        self.unread = Some(batch.slice(most, batch.num_rows() - most));
        Ok(batch.slice(0, most))
    }
}
