//! Packs one column: first each block by itself, and then all blocks into the same form.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{Array, ArrayRef, BinaryViewArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::stats::Precision;

use super::dictionary::{Interner, bytes_of, code_type, entries_array, is_bytes};
use super::integers::{convert, narrowest};
use super::snapshot::{StoredColumn, widen};
use super::strings::{compact, with_offsets};
use super::zone::Zone;

/// Strings get a dictionary if each comes this many times on average.
const MIN_REPEATS: usize = 4;

/// The same within one block, where they have less chance to.
const MIN_BLOCK_REPEATS: usize = 2;

/// Bounds on a dictionary, which a query may have to read whole.
const MAX_ENTRIES: usize = 1 << 22;
const MAX_ENTRY_BYTES: usize = 1 << 30;

/// The values of one column in one block, in a form of their own.
#[derive(Clone)]
pub struct Chunk {
    pub array: ArrayRef,
    /// What the array's codes stand for, if it holds codes.
    pub entries: Option<ArrayRef>,
    pub zone: Arc<Zone>,
}

fn suits_dictionary(data_type: &DataType, zone: &Zone, min_repeats: usize) -> bool {
    let repeats = |distinct: usize| distinct <= MAX_ENTRIES && distinct.max(1) * min_repeats <= zone.rows;
    is_bytes(data_type) && zone.distinct().is_some_and(repeats)
}

impl Chunk {
    pub fn pack(values: &ArrayRef) -> Result<Chunk> {
        let (data_type, zone) = (values.data_type(), Arc::new(Zone::of(values)?));
        let (array, entries) = if let Some(bounds) = zone.bounds(data_type)? {
            (convert(values, &narrowest(data_type, bounds))?, None)
        } else if suits_dictionary(data_type, &zone, MIN_BLOCK_REPEATS) {
            let strings = bytes_of(values)?;
            let mut interner = Interner::default();
            let codes: ArrayRef = Arc::new(interner.codes(&strings));
            let codes = convert(&codes, &code_type(interner.entries.len()))?;
            (codes, Some(entries_array(interner.entries.into_iter(), data_type)?))
        } else {
            (compact(values)?, None)
        };
        Ok(Chunk { array, entries, zone })
    }

    fn has_entries(&self, entries: Option<&ArrayRef>) -> bool {
        self.entries.as_ref().zip(entries).is_some_and(|(own, entries)| Arc::ptr_eq(own, entries))
    }
}

impl StoredColumn {
    pub fn chunk(&self, block: usize) -> Chunk {
        Chunk {
            array: self.arrays[block].clone(),
            entries: self.entries.clone(),
            zone: self.zones[block].clone(),
        }
    }

    /// The column of `chunks`. Those that are in its form already stay as they are, and so do the codes of the
    /// `known` dictionary: a change to a table costs about what it changes.
    pub fn pack(data_type: &DataType, chunks: Vec<Chunk>, known: Option<&ArrayRef>) -> Result<StoredColumn> {
        let zones: Vec<Arc<Zone>> = chunks.iter().map(|chunk| chunk.zone.clone()).collect();
        let whole = Zone::join(zones.iter().map(Arc::as_ref));
        let (bounds, mut statistics) = (whole.bounds(data_type)?, whole.statistics());
        let (stored_type, entries, arrays) = if suits_dictionary(data_type, &whole, MIN_REPEATS)
            && let Some((entries, arrays)) = share_dictionary(data_type, &chunks, known)?
        {
            if known.is_none() {
                statistics.distinct_count = Precision::Inexact(entries.len() - entries.null_count());
            }
            (code_type(entries.len()), Some(entries), arrays)
        } else if let Some(arrays) = share_offsets(data_type, &chunks)? {
            (arrays[0].data_type().clone(), None, arrays)
        } else {
            let stored_type = bounds.map_or_else(|| data_type.clone(), |bounds| narrowest(data_type, bounds));
            let arrays =
                chunks.into_iter().map(|chunk| widen(&chunk.array, chunk.entries.as_ref(), &stored_type));
            (stored_type.clone(), None, arrays.collect::<Result<_>>()?)
        };
        Ok(StoredColumn {
            stored_type,
            entries,
            bounds,
            arrays,
            zones,
            statistics,
            is_unique: OnceLock::new(),
        })
    }
}

/// All chunks as strings between offsets, if most of them have those in place of views and the others can.
fn share_offsets(data_type: &DataType, chunks: &[Chunk]) -> Result<Option<Vec<ArrayRef>>> {
    let has_offsets =
        |chunk: &&Chunk| is_bytes(chunk.array.data_type()) && chunk.array.data_type() != data_type;
    if 2 * chunks.iter().filter(has_offsets).count() <= chunks.len() {
        return Ok(None);
    }
    let convert = |chunk: &Chunk| {
        if has_offsets(&chunk) {
            return Ok(Some(chunk.array.clone()));
        }
        with_offsets(&widen(&chunk.array, chunk.entries.as_ref(), data_type)?)
    };
    chunks.iter().map(convert).collect()
}

/// One dictionary for all chunks and the codes of each, unless it would be too large. Entries that are not `known`
/// come in order, so that the strings which meet a condition tend to have neighbouring codes.
fn share_dictionary(
    data_type: &DataType,
    chunks: &[Chunk],
    known: Option<&ArrayRef>,
) -> Result<Option<(ArrayRef, Vec<ArrayRef>)>> {
    let unknown = chunks.iter().filter(|chunk| !chunk.has_entries(known));
    let strings =
        known.into_iter().chain(unknown.map(|chunk| chunk.entries.as_ref().unwrap_or(&chunk.array)));
    let strings: Vec<BinaryViewArray> = strings.map(bytes_of).collect::<Result<_>>()?;
    let mut interner = Interner::default();
    let numbered: Vec<UInt32Array> = strings.iter().map(|strings| interner.codes(strings)).collect();
    let met = interner.entries;
    if met.iter().flatten().map(|entry| entry.len()).sum::<usize>() > MAX_ENTRY_BYTES {
        return Ok(None);
    }

    let mut order: Vec<usize> = (0..met.len()).collect();
    order[known.map_or(0, |known| known.len())..].sort_unstable_by_key(|number| met[*number]);
    let mut code_of = vec![0; met.len()];
    (0u32..).zip(&order).for_each(|(code, number)| code_of[*number] = code);
    let entries = match known {
        Some(known) if known.len() == met.len() => known.clone(),
        _ => entries_array(order.iter().map(|number| met[*number]), data_type)?,
    };

    let code_type = code_type(met.len());
    let mut numbered = numbered.into_iter().skip(usize::from(known.is_some()));
    let recode = |chunk: &Chunk| {
        let Some(numbers) = (!chunk.has_entries(known)).then(|| numbered.next()).flatten() else {
            return convert(&chunk.array, &code_type);
        };
        let codes: UInt32Array = numbers.unary(|number| code_of[number as usize]);
        let codes = convert(&(Arc::new(codes) as ArrayRef), &code_type)?;
        Ok(if chunk.entries.is_some() { take(&codes, &chunk.array, None)? } else { codes })
    };
    Ok(Some((entries, chunks.iter().map(recode).collect::<Result<_>>()?)))
}
