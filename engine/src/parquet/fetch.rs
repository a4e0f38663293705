//! The bytes that a scan needs of a row group.

use std::ops::Range;

use bytes::{Buf, Bytes};
use datafusion::common::Result;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::reader::{ChunkReader, Length};

use super::corrupt;
use super::file::OpenFile;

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

pub async fn fetch(file: &OpenFile, index: usize) -> Result<Fetched> {
    let group = file.metadata.metadata().row_group(index);
    let ranges: Option<Vec<_>> = file.leaves().map(|leaf| range_of(group.column(leaf))).collect();
    let mut ranges = ranges.ok_or_else(|| corrupt("a column has a negative offset or size"))?;
    ranges.sort_by_key(|range| range.start);
    let starts: Vec<u64> = ranges.iter().map(|range| range.start).collect();
    Ok(Fetched(starts.into_iter().zip(file.read(ranges).await?).collect()))
}
