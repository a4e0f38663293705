//! Builds one read-only table from columns, on several threads.
//!
//! Knowing all the keys first, it sizes the directory once, picks its kind, and writes each row straight to its
//! last place.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arcweld_ir::{Batch, Builder, Cancellation, Type};
use rayon::prelude::*;

use super::{check_batch, leaf_cells, record_cells, state_shape};
use crate::runtime::cells::{Cells, Strided};
use crate::runtime::directory::{Directory, KeyRange};
use crate::runtime::marshal::FrozenTable;
use crate::runtime::memory::{Block, Meter};
use crate::runtime::table::{MOST_KEYS, Table, too_many_keys};
use crate::runtime::vectors::Slice;
use crate::runtime::{Result, keys, put};
use crate::shape::{Shape, word_key};

/// The most rows in a piece, whose columns should stay in the cache from one pass over them to the next.
const PIECE_ROWS: usize = 4096;

/// The fewest rows that repay a thread.
const THREAD_ROWS: usize = 32 << 10;

/// Some rows of a batch.
struct Piece<'a> {
    batch: &'a Batch<'static>,
    positions: Range<usize>,
    /// The number of its first row among those of all batches.
    first_row: usize,
}

impl Piece<'_> {
    /// Copies columns from `first_column` on to the record that `place` gives for each row's number.
    unsafe fn import(
        &self,
        cells: &[Cells],
        first_column: usize,
        place: impl Fn(usize) -> usize + Copy,
    ) -> Result<()> {
        let moves = self.positions.clone().zip((self.first_row..).map(place));
        // SAFETY: the caller vouches for the records, and the batch was checked.
        cells
            .iter()
            .zip(&self.batch.columns[first_column..])
            .try_for_each(|(cells, column)| unsafe { cells.import(column, moves.clone()) })
    }
}

struct Rows<'a> {
    pieces: Vec<Piece<'a>>,
    len: usize,
    threads: usize,
    cancellation: &'a Cancellation,
}

impl<'a> Rows<'a> {
    fn new(batches: &'a [Batch<'static>], threads: usize, cancellation: &'a Cancellation) -> Rows<'a> {
        let (mut pieces, mut len) = (Vec::new(), 0);
        for batch in batches {
            let piece = |start: usize| Piece {
                batch,
                positions: start..batch.rows.min(start + PIECE_ROWS),
                first_row: len + start,
            };
            pieces.extend((0..batch.rows).step_by(PIECE_ROWS).map(piece));
            len += batch.rows;
        }
        Rows { pieces, len, threads: threads.min(len / THREAD_ROWS), cancellation }
    }

    /// Runs `work` on this thread for the numbers below `count`, a range at a time, unless it is cancelled.
    fn in_steps(&self, count: usize, mut work: impl FnMut(Range<usize>)) -> Result<()> {
        (0..count).step_by(PIECE_ROWS).try_for_each(|start| {
            self.cancellation.check().map(|()| work(start..count.min(start + PIECE_ROWS)))
        })
    }

    /// So many zeros. Clearing memory that the process has not touched can take long.
    fn zeros<T: Copy + Default>(&self, count: usize) -> Result<Vec<T>> {
        let mut zeros = Vec::with_capacity(count);
        self.in_steps(count, |range| zeros.resize(range.end, T::default()))?;
        Ok(zeros)
    }

    /// As [`in_steps`](Self::in_steps), one number at a time.
    fn each_below(&self, count: usize, mut work: impl FnMut(usize)) -> Result<()> {
        self.in_steps(count, |range| range.for_each(&mut work))
    }

    /// Runs `work` for each piece, with that piece's part of `per_row`.
    fn each_piece<T: Send>(
        &self,
        mut per_row: &mut [T],
        work: impl Fn(&Piece<'_>, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let parts = self
            .pieces
            .iter()
            .map(|piece| (piece, per_row.split_off_mut(..piece.positions.len()).unwrap_or_default()));
        let mut parts: Vec<_> = parts.collect();
        let run = |share: &mut [(&Piece<'_>, &mut [T])]| {
            share
                .iter_mut()
                .try_for_each(|(piece, part)| self.cancellation.check().and_then(|()| work(piece, part)))
        };
        match self.threads {
            0 | 1 => run(&mut parts),
            threads => parts.par_chunks_mut(self.pieces.len().div_ceil(threads)).try_for_each(run),
        }
    }
}

/// The key of each row, apart from the table.
struct Keys {
    shape: Arc<Shape>,
    block: Block,
    locators: Vec<u64>,
}

impl Keys {
    fn read(rows: &Rows<'_>, table: &Table, meter: &Arc<Meter>) -> Result<Keys> {
        let shape = table.entry().key().shape.clone();
        let (block, mut locators) = (Block::new(rows.len, shape.size, meter)?, rows.zeros(rows.len)?);
        // SAFETY: the block has a key's room for each row, and each piece writes only its own rows.
        rows.each_piece(&mut locators, |piece, locators| unsafe {
            piece.import(&record_cells(&shape, block.address()), 0, |row| row)?;
            table.locate(
                Strided { start: block.address().add(piece.first_row * shape.size), stride: shape.size },
                locators,
            );
            Ok(())
        })?;
        Ok(Keys { shape, block, locators })
    }

    fn at(&self, row: usize) -> *const u8 {
        self.block.address().wrapping_add(row * self.shape.size)
    }

    /// Fills a hashed directory with one row for each key, and writes that row to `groups` for each of the key's.
    fn elect_rows(
        &self,
        rows: &Rows<'_>,
        table: &Table,
        directory: &Directory,
        groups: &mut [u32],
    ) -> Result<()> {
        let is_word = word_key(&self.shape.ty).is_some();
        // SAFETY: each row's key was written.
        let is_equal =
            |a, b| unsafe { is_word || keys::compare(&self.shape, self.at(a), self.at(b)).is_eq() };
        rows.each_piece(groups, |piece, groups| {
            let locators = &self.locators[piece.first_row..][..groups.len()];
            locators.iter().for_each(|&locator| directory.prefetch_slot(table.hash(locator)));
            for ((group, &locator), row) in groups.iter_mut().zip(locators).zip(piece.first_row..) {
                let hash = table.hash(locator);
                let elected = directory.probe(hash).find_map(|position| {
                    let slot = &directory.slots()[position];
                    let claim =
                        || slot.compare_exchange(0, directory.slot_for(hash, row), Relaxed, Relaxed).err();
                    let Some(taken) = Some(slot.load(Relaxed)).filter(|&slot| slot != 0).or_else(claim)
                    else {
                        return Some(row);
                    };
                    directory
                        .candidate(hash, taken)
                        .filter(|&other| self.locators[other] == locator && is_equal(other, row))
                });
                *group = elected.expect("half of the slots are free") as u32;
            }
            Ok(())
        })
    }

    /// Numbers the distinct keys, and writes each row's number to `groups`. Gives the count, and a directory by
    /// those numbers unless one is still to be made.
    fn number(
        &self,
        rows: &Rows<'_>,
        table: &Table,
        groups: &mut [u32],
        meter: &Arc<Meter>,
    ) -> Result<(usize, Option<Directory>)> {
        let range = word_key(&self.shape.ty)
            .map(|_| self.locators.iter().fold(KeyRange::EMPTY, |range, &key| range.with(key)));
        if let Some(range) = range.filter(|range| range.suits_ranks(rows.len)) {
            let (directory, count) = Directory::ranked(range, &self.locators, meter)?;
            rows.each_piece(groups, |piece, groups| {
                groups
                    .iter_mut()
                    .zip(&self.locators[piece.first_row..])
                    .for_each(|(group, &key)| *group = directory.rank(key));
                Ok(())
            })?;
            return Ok((count, Some(directory)));
        }
        let directory = Directory::hashed(rows.len, meter)?;
        self.elect_rows(rows, table, &directory, groups)?;
        if groups.iter().zip(0..).all(|(&elected, row)| elected == row) {
            return Ok((rows.len, Some(directory)));
        }
        let (mut count, mut numbers) = (0u32, rows.zeros(rows.len)?);
        rows.each_below(rows.len, |row| {
            count += u32::from(groups[row] as usize == row);
            numbers[row] = count.wrapping_sub(1);
        })?;
        rows.each_below(rows.len, |row| groups[row] = numbers[groups[row] as usize])?;
        Ok((count as usize, None))
    }
}

/// Points each entry to its part of the table's groups, and turns each row's entry into its place among those.
unsafe fn lay_out_groups(
    table: &mut Table,
    rows: &Rows<'_>,
    keys: &Keys,
    places: &mut [u32],
    meter: &Arc<Meter>,
) -> Result<()> {
    let (key, value) = (table.shape.inner().key(), table.shape.inner().value());
    let stride = value.shape.inner().size;
    table.groups = Block::new(places.len(), stride, meter)?;
    let mut next = rows.zeros::<u32>(table.entries.len)?;
    let mut key_rows = rows.zeros::<u32>(table.entries.len)?;
    rows.each_below(rows.len, |row| {
        next[places[row] as usize] += 1;
        key_rows[places[row] as usize] = row as u32;
    })?;
    let (mut start, is_word) = (0, word_key(&key.shape.ty).is_some());
    rows.each_below(table.entries.len, |index| {
        let (entry, row) = (table.entries.at(index), key_rows[index]);
        let len = std::mem::replace(&mut next[index], start);
        // SAFETY: the caller vouches for the entries, and the groups have room for every row.
        unsafe {
            // A word key is the low bytes of its locator, and has a word's room before the vector.
            put(entry, keys.locators[row as usize]);
            if !is_word {
                entry.add(key.offset).copy_from_nonoverlapping(keys.at(row as usize), key.shape.size);
            }
            put(
                entry.add(value.offset),
                Slice { start: table.groups.address().add(start as usize * stride), len: len as usize },
            );
        }
        start += len;
    })?;
    rows.each_below(rows.len, |row| {
        let next = &mut next[places[row] as usize];
        (places[row], *next) = (*next, *next + 1);
    })
}

pub(crate) fn build(
    key: &Type,
    value: &Type,
    batches: &[Batch<'static>],
    threads: usize,
    cancellation: &Cancellation,
) -> Result<FrozenTable> {
    let builder = Builder::GroupMerger(key.clone(), value.clone());
    state_shape(&builder)?;
    batches.iter().try_for_each(|batch| check_batch(batch, &builder.item()))?;
    let (rows, meter) = (Rows::new(batches, threads, cancellation), Meter::until(cancellation));
    if rows.len > MOST_KEYS {
        return Err(too_many_keys());
    }
    let mut table = Table::new(Shape::new(&Type::dict(key.clone(), value.clone())), &meter)?;
    let keys = Keys::read(&rows, &table, &meter)?;
    let mut places = rows.zeros(rows.len)?;
    let (count, directory) = keys.number(&rows, &table, &mut places, &meter)?;
    let is_unique = count == rows.len;
    if !is_unique {
        table = Table::new(Shape::new(&builder.result()), &meter)?;
    }
    table.entries.reserve(count)?;
    table.entries.len = count;

    let value_column = key.leaves().len();
    // SAFETY: there is room for `count` entries, and no two rows have the same place.
    unsafe {
        if !is_unique {
            lay_out_groups(&mut table, &rows, &keys, &mut places, &meter)?;
        }
        rows.each_piece(&mut places, |piece, places| {
            let (entry, place) = (table.entry(), |row: usize| places[row - piece.first_row] as usize);
            if !is_unique {
                return piece.import(
                    &record_cells(entry.value().shape.inner(), table.groups.address()),
                    value_column,
                    place,
                );
            }
            let entries = Strided { start: table.entries.at(0), stride: entry.size };
            if word_key(key).is_none() {
                (piece.first_row..)
                    .take(places.len())
                    .for_each(|row| put(entries.at(place(row)), keys.locators[row]));
            }
            piece.import(&leaf_cells(entry.key(), entries), 0, place)?;
            piece.import(&leaf_cells(entry.value(), entries), value_column, place)
        })?;
    }
    drop(keys);

    match directory {
        Some(directory) => table.directory = directory,
        None => {
            table.directory = Directory::hashed(count, &meter)?;
            rows.in_steps(count, |entries| table.index(entries))?;
        }
    }
    if table.directory.span == 0 {
        table.directory.start_bloom_filter(count, &meter)?;
        rows.in_steps(count, |entries| {
            let hashes: Vec<u64> = entries.map(|index| table.hash(table.locator_at(index))).collect();
            table.directory.add_to_bloom_filter(&hashes);
        })?;
    }
    let has_strings = builder.item().any(&mut |ty| *ty == Type::Str);
    let _batches = if has_strings { batches.to_vec() } else { Vec::new() };
    Ok(FrozenTable { ty: table.shape.ty.clone(), table: Box::new(table), meter, _batches })
}
