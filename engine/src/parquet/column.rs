//! Decodes the pages of one column of a row group.

use std::mem;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{cast, concat, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::column::page::{Page, PageReader};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::serialized_reader::SerializedPageReader;

use super::corrupt;
use super::fetch::Fetched;
use super::hybrid::Hybrid;
use super::narrow::{SharedDictionary, has_small_dictionary, to_narrow};
use super::plain::Plain;
use super::rows::Rows;
use crate::columns::scalar_of;

pub struct ColumnReader {
    pages: SerializedPageReader<Fetched>,
    plain: Plain,
    data_type: DataType,
    is_optional: bool,
    /// The scan's dictionary, if the column is read as codes.
    shared: Option<Arc<SharedDictionary>>,
    /// What the chunk's codes stand for.
    entries: ArrayRef,
    page: DataPage,
    /// The number of the next row in the row group.
    position: usize,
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
            data_type: data_type.clone(),
            is_optional,
            shared: shared.cloned(),
            page: DataPage::default(),
            position: 0,
        }))
    }

    /// The values of at least one row, after those that it has read.
    pub fn read(&mut self, mut rows: Rows) -> Result<ArrayRef> {
        let mut pieces = Vec::new();
        while let Some(first) = rows.first() {
            self.turn_to(first)?;
            pieces.push(match rows.take(rows.count_before(self.position + self.page.rows_left)) {
                Rows::All(range) => {
                    if first > self.position {
                        self.decode(first - self.position, Some(&[]))?;
                    }
                    self.decode(range.len(), None)?
                }
                Rows::Picked(rows) => {
                    let picks: Vec<u32> = rows.iter().map(|row| (row - self.position) as u32).collect();
                    self.decode(rows[rows.len() - 1] + 1 - self.position, Some(&picks))?
                }
            });
        }
        // Plain pages follow coded ones once a writer's dictionary is full.
        if pieces.iter().any(|piece| piece.data_type() != pieces[0].data_type()) {
            pieces =
                pieces.iter().map(|piece| cast(piece, &self.plain.data_type)).collect::<Result<_, _>>()?;
        }
        match &pieces[..] {
            [only] => to_narrow(only, &self.data_type),
            _ => to_narrow(&concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?, &self.data_type),
        }
    }

    /// Goes on to the page that has `row`, and decompresses no data page on the way.
    fn turn_to(&mut self, row: usize) -> Result<()> {
        while self.position + self.page.rows_left <= row {
            self.position += mem::take(&mut self.page.rows_left);
            let gap = row - self.position;
            let next = if gap > 0 { self.pages.peek_next_page()? } else { None };
            match next.and_then(|page| page.num_levels).filter(|rows| *rows <= gap) {
                Some(rows) => {
                    self.pages.skip_next_page()?;
                    self.position += rows;
                }
                None => self.next_page()?,
            }
        }
        Ok(())
    }

    fn next_page(&mut self) -> Result<()> {
        let page = self.pages.get_next_page()?.ok_or_else(|| corrupt("a column lacks some rows"))?;
        let (mut values, rows, encoding) =
            (page.buffer().clone(), page.num_values() as usize, page.encoding());
        let cut_short = || corrupt("a page is cut short");
        let level_bytes = match page {
            Page::DictionaryPage { .. } => {
                let entries = self.plain.read(&mut &values[..], rows)?;
                let coded = self.shared.as_ref().map(|shared| shared.encode(&entries)).transpose()?;
                self.entries = coded.flatten().unwrap_or(entries);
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

    /// The next `rows` rows of the page, or just the `picks` among them.
    fn decode(&mut self, rows: usize, picks: Option<&[u32]>) -> Result<ArrayRef> {
        let DataPage { rows_left, levels, codes, values } = &mut self.page;
        *rows_left -= rows;
        self.position += rows;
        let nulls = levels.as_mut().map(|levels| levels.validity(rows)).transpose()?.flatten();
        let present = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let (places, nulls) = match (picks, nulls) {
            (Some(picks), Some(nulls)) => {
                let picked_nulls = picks.iter().map(|pick| nulls.is_valid(*pick as usize)).collect();
                (Some(places_among_values(picks, &nulls)), Some(picked_nulls))
            }
            (picks, nulls) => (picks.map(<[u32]>::to_vec), nulls),
        };
        let (entries, codes) = match codes {
            Some(codes) => {
                (self.entries.clone(), codes.codes(present, places.as_deref(), self.entries.len())?)
            }
            None => {
                let mut rest = &values[..];
                let array = self.plain.read(&mut rest, present)?;
                values.advance(values.len() - rest.len());
                if present == rows && places.is_none() {
                    return Ok(array);
                }
                (array, places.unwrap_or_else(|| (0..present as u32).collect()))
            }
        };
        let codes = if let Some(nulls) = &nulls { spread(&codes, nulls) } else { codes };
        Ok(take(&entries, &UInt32Array::new(codes.into(), nulls), None)?)
    }
}

/// For each of some rows that is not NULL, how many such rows come before it: a page has no values for the others.
fn places_among_values(rows: &[u32], nulls: &NullBuffer) -> Vec<u32> {
    let (mut counted, mut place) = (0, 0);
    let place_of = |row: usize| {
        place += nulls.buffer().count_set_bits_offset(nulls.offset() + counted, row - counted);
        counted = row;
        place as u32
    };
    rows.iter().map(|row| *row as usize).filter(|row| nulls.is_valid(*row)).map(place_of).collect()
}

/// A code for each row, from those of the rows that are not NULL. The others get code 0.
fn spread(codes: &[u32], nulls: &NullBuffer) -> Vec<u32> {
    let mut spread = vec![0; nulls.len()];
    nulls.valid_indices().zip(codes).for_each(|(row, code)| spread[row] = *code);
    spread
}
