//! Decodes the pages of one column of a row group.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::column::page::{Page, PageReader};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::serialized_reader::SerializedPageReader;

use super::corrupt;
use super::group::Fetched;
use super::hybrid::Hybrid;
use super::narrow::{CODE, SharedDictionary, has_small_dictionary};
use super::plain::Plain;
use crate::columns::scalar_of;

pub struct ColumnReader {
    pages: SerializedPageReader<Fetched>,
    plain: Plain,
    is_optional: bool,
    /// The scan's dictionary, if the column is read as codes.
    shared: Option<Arc<SharedDictionary>>,
    /// What the chunk's codes stand for: values, or codes of the scan's dictionary.
    entries: ArrayRef,
    page: DataPage,
}

#[derive(Default)]
struct DataPage {
    rows_left: usize,
    levels: Option<Hybrid>,
    /// With none, the values are plain.
    codes: Option<Hybrid>,
    values: Bytes,
}

fn is_coded(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
}

impl ColumnReader {
    /// `None` if the `parquet` crate is to decode the chunk.
    pub fn new(
        chunk: &ColumnChunkMetaData,
        fetched: &Arc<Fetched>,
        data_type: &DataType,
        shared: Option<&Arc<SharedDictionary>>,
    ) -> Result<Option<ColumnReader>> {
        #[expect(deprecated, reason = "some writers list it for the levels that a flat column lacks")]
        let is_known = |encoding| {
            is_coded(encoding) || matches!(encoding, Encoding::PLAIN | Encoding::RLE | Encoding::BIT_PACKED)
        };
        let is_optional = chunk.column_descr().max_def_level() > 0;
        let suits =
            if shared.is_some() { has_small_dictionary(chunk) } else { scalar_of(data_type).is_some() };
        let is_decodable = suits
            && chunk.encodings().all(is_known)
            && (!is_optional || chunk.encodings_mask().is_set(Encoding::RLE));
        let Some(plain) = Plain::new(chunk.column_descr(), data_type).filter(|_| is_decodable) else {
            return Ok(None);
        };
        Ok(Some(ColumnReader {
            pages: SerializedPageReader::new(fetched.clone(), chunk, chunk.num_values() as usize, None)?,
            entries: new_null_array(&plain.data_type, 0),
            plain,
            is_optional,
            shared: shared.cloned(),
            page: DataPage::default(),
        }))
    }

    /// The next rows, of which there must be one.
    pub fn read(&mut self, mut rows: usize) -> Result<ArrayRef> {
        let mut pieces = Vec::new();
        while rows > 0 {
            while self.page.rows_left == 0 {
                self.next_page()?;
            }
            let count = rows.min(self.page.rows_left);
            pieces.push(self.decode(count)?);
            self.page.rows_left -= count;
            rows -= count;
        }
        let are_codes = pieces.iter().all(|piece| *piece.data_type() == CODE);
        if let Some(shared) = self.shared.as_ref().filter(|_| !are_codes) {
            for piece in pieces.iter_mut().filter(|piece| *piece.data_type() == CODE) {
                *piece = take(&shared.entries(), piece, None)?;
            }
        }
        let array = match &pieces[..] {
            [only] => only.clone(),
            _ => concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        };
        self.shared.as_ref().filter(|_| are_codes).map_or(Ok(array.clone()), |shared| shared.array(&array))
    }

    fn next_page(&mut self) -> Result<()> {
        let page = self.pages.get_next_page()?.ok_or_else(|| corrupt("a column lacks some rows"))?;
        let (mut values, rows, encoding) =
            (page.buffer().clone(), page.num_values() as usize, page.encoding());
        let cut_short = || corrupt("a page is cut short");
        let level_bytes = match page {
            Page::DictionaryPage { .. } => {
                let entries = self.plain.read(&mut &values[..], rows)?;
                let codes = self.shared.as_ref().map(|shared| shared.codes_of(&entries)).transpose()?;
                self.entries = codes.flatten().unwrap_or(entries);
                return Ok(());
            }
            Page::DataPage { .. } if !self.is_optional => 0,
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
                values.try_get_u32_le().map_err(|_| cut_short())?
            }
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len: 0, .. } => def_levels_byte_len,
            _ => return Err(corrupt("a page's levels are not those of its column")),
        } as usize;
        let levels =
            (level_bytes <= values.len()).then(|| values.split_to(level_bytes)).ok_or_else(cut_short)?;
        let codes = match encoding {
            Encoding::PLAIN => None,
            // A page of nothing but NULLs may have no width.
            _ if is_coded(encoding) => Some(values.try_get_u8().unwrap_or(0)),
            _ => return Err(corrupt("a page has an encoding that its column does not list")),
        };
        self.page = DataPage {
            rows_left: rows,
            levels: self.is_optional.then(|| Hybrid::new(levels, 1)).transpose()?,
            codes: codes.map(|width| Hybrid::new(values.clone(), width)).transpose()?,
            values,
        };
        Ok(())
    }

    fn decode(&mut self, rows: usize) -> Result<ArrayRef> {
        let DataPage { levels, codes, values, .. } = &mut self.page;
        let nulls = levels.as_mut().map(|levels| levels.validity(rows)).transpose()?.flatten();
        let present = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let (entries, codes) = match codes {
            _ if present == 0 => {
                return Ok(new_null_array(
                    self.shared.as_ref().map_or(&self.plain.data_type, |_| &CODE),
                    rows,
                ));
            }
            Some(codes) => (self.entries.clone(), codes.codes(present, self.entries.len())?),
            None => {
                let mut rest = &values[..];
                let array = self.plain.read(&mut rest, present)?;
                values.advance(values.len() - rest.len());
                if present == rows {
                    return Ok(array);
                }
                (array, (0..present as u32).collect())
            }
        };
        let codes = if let Some(nulls) = &nulls { spread(&codes, nulls) } else { codes };
        Ok(take(&entries, &UInt32Array::new(codes.into(), nulls), None)?)
    }
}

/// A code for each row, from those of the rows that are not NULL. The others get code 0.
fn spread(codes: &[u32], nulls: &NullBuffer) -> Vec<u32> {
    let mut spread = vec![0; nulls.len()];
    nulls.valid_indices().zip(codes).for_each(|(row, code)| spread[row] = *code);
    spread
}
