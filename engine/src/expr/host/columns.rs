//! Reads the selected rows of a host function's arguments, and builds its results.

use std::borrow::Cow;
use std::sync::Arc;

use arcweld_ir::{
    Block, Buffer, Column, ColumnType, ErrorKind, Layout, Number, RunError, Scalar, Value, Vector, pack_flags,
};

use super::Results;
use super::strings::{Strings, Views};

pub(super) fn malformed(what: &'static str) -> RunError {
    RunError::new(ErrorKind::InvalidData, what)
}

pub(super) fn argument<'a>(block: &Block<'a>, index: usize) -> Result<&'a Column<'a>, RunError> {
    match block.arguments.get(index) {
        Some(Vector::Column(column)) => Ok(column),
        _ => Err(malformed("an argument of a host function is not a column")),
    }
}

/// What the main buffer holds at each row, if that is a `T`.
fn read<'a, T: Number>(column: &'a Column<'_>, rows: &'a [u32]) -> impl Iterator<Item = T> {
    let (values, offset) = column.values();
    let values = &values[offset * size_of::<T>()..];
    rows.iter()
        .map(|row| bytemuck::pod_read_unaligned(&values[*row as usize * size_of::<T>()..][..size_of::<T>()]))
}

/// The codes of a dictionary's rows. One that is negative comes out too large.
fn codes(column: &Column<'_>, rows: &[u32]) -> Vec<u32> {
    fn widen<T: Number + TryInto<u32>>(column: &Column<'_>, rows: &[u32]) -> Vec<u32> {
        read::<T>(column, rows).map(|code| code.try_into().unwrap_or(u32::MAX)).collect()
    }
    match column.ty().codes {
        Some(Scalar::I8) => widen::<i8>(column, rows),
        Some(Scalar::U8) => widen::<u8>(column, rows),
        Some(Scalar::I16) => widen::<i16>(column, rows),
        Some(Scalar::U16) => widen::<u16>(column, rows),
        Some(Scalar::I32 | Scalar::U32) => widen::<u32>(column, rows),
        _ => widen::<u64>(column, rows),
    }
}

fn bad_code() -> RunError {
    malformed("a dictionary code is out of bounds")
}

/// The plain column that holds the values of `rows`, none of which is null, and their positions in it.
pub(super) fn decoded<'a>(
    column: &'a Column<'a>,
    rows: &'a [u32],
) -> Result<(&'a Column<'a>, Cow<'a, [u32]>), RunError> {
    let Layout::Codes(_, entries) = column.layout() else { return Ok((column, rows.into())) };
    let codes = codes(column, rows);
    if codes.iter().max().is_some_and(|code| *code as usize >= entries.len()) {
        return Err(bad_code());
    }
    Ok((entries, codes.into()))
}

/// Runs a pure function on `rows`. On a dictionary it sees one row for each entry that they use, and one for null.
pub(super) fn by_entry(
    column: &Column<'_>,
    rows: &[u32],
    function: impl Fn(&Column<'_>, &[u32]) -> Results,
) -> Results {
    /// Among many more entries than rows, few repeat.
    const MAX_ENTRIES_PER_ROW: usize = 8;
    let entries = match column.layout() {
        Layout::Codes(_, entries) if entries.len() <= MAX_ENTRIES_PER_ROW * rows.len() => entries.len(),
        _ => return function(column, rows),
    };
    let mut place_of_entry = vec![u32::MAX; entries + 1];
    let (mut firsts, mut places) = (vec![], codes(column, rows));
    for (row, code) in rows.iter().zip(&mut places) {
        let entry = if column.is_valid(*row as usize) { *code as usize + 1 } else { 0 };
        let place = place_of_entry.get_mut(entry).ok_or_else(bad_code)?;
        if *place == u32::MAX {
            *place = firsts.len() as u32;
            firsts.push(*row);
        }
        *code = *place;
    }
    let results = function(column, &firsts)?;
    match results.layout() {
        Layout::Views(_) | Layout::Offsets32(_) | Layout::Offsets64(_) => {
            Column::new(Layout::Codes(Scalar::U32, Arc::new(results)), places.into(), 0, rows.len())
        }
        Layout::Fixed(_) | Layout::Codes(..) => gather(&results, &places),
    }
}

/// The numbers at `rows`, none of which is null.
pub(super) fn numbers<T: Number>(column: &Column<'_>, rows: &[u32]) -> Result<Vec<T>, RunError> {
    let (column, rows) = decoded(column, rows)?;
    Ok(read(column, &rows).collect())
}

pub(super) fn of_numbers<T: Number>(numbers: Vec<T>) -> Results {
    let len = numbers.len();
    Column::new(Layout::Fixed(T::SCALAR), numbers.into(), 0, len)
}

/// A bit for each of `rows`, from its place among them and its number.
#[inline(always)]
fn pack(
    rows: &[u32],
    mut test: impl FnMut(usize, u32) -> Result<bool, RunError>,
) -> Result<Vec<u64>, RunError> {
    let mut words = Vec::with_capacity(rows.len().div_ceil(64));
    for rows in rows.chunks(64) {
        let mut word = 0u64;
        for (bit, row) in rows.iter().enumerate() {
            word |= u64::from(test(64 * words.len() + bit, *row)?) << bit;
        }
        words.push(word);
    }
    Ok(words)
}

/// A boolean for each of `rows`.
#[inline(always)]
pub(super) fn of_tests(rows: &[u32], mut test: impl FnMut(u32) -> Result<bool, RunError>) -> Results {
    Column::new(
        Layout::Fixed(Scalar::Bool),
        pack(
            rows,
            #[inline(always)]
            |_, row| test(row),
        )?
        .into(),
        0,
        rows.len(),
    )
}

/// Booleans from bytes that are 0 or 1.
pub(super) fn of_flags(flags: &[u8]) -> Results {
    Column::new(Layout::Fixed(Scalar::Bool), pack_flags(flags).into(), 0, flags.len())
}

/// A plain copy of `rows`, with their nulls.
pub(super) fn gather(column: &Column<'_>, rows: &[u32]) -> Results {
    fn copy<T: Number>(column: &Column<'_>, rows: &[u32]) -> Buffer<'static> {
        read::<T>(column, rows).collect::<Vec<_>>().into()
    }
    let copied = match column.layout() {
        Layout::Codes(..) => return gather_entries(column, rows),
        Layout::Fixed(Scalar::Bool) => {
            let (bits, offset) = column.values();
            of_tests(rows, |row| {
                Ok(bits[(offset + row as usize) / 8] >> ((offset + row as usize) % 8) & 1 == 1)
            })
        }
        Layout::Fixed(scalar) => {
            let values = match scalar.bytes() {
                1 => copy::<u8>(column, rows),
                2 => copy::<u16>(column, rows),
                4 => copy::<u32>(column, rows),
                8 => copy::<u64>(column, rows),
                _ => copy::<i128>(column, rows),
            };
            Column::new(Layout::Fixed(*scalar), values, 0, rows.len())
        }
        Layout::Views(_) | Layout::Offsets32(_) | Layout::Offsets64(_) => {
            let (strings, mut views) = (Strings::of(column, rows)?, Views::with_capacity(rows.len()));
            for row in rows {
                views.push(if column.is_valid(*row as usize) { strings.get(*row)? } else { b""[..].into() });
            }
            views.finish()
        }
    }?;
    match column.validity() {
        Some(_) => copied.with_validity(pack(rows, |_, row| Ok(column.is_valid(row as usize)))?.into(), 0),
        None => Ok(copied),
    }
}

/// As [`gather`], for a dictionary. The code of a null row may point anywhere.
fn gather_entries(column: &Column<'_>, rows: &[u32]) -> Results {
    let is_valid = |row: &u32| column.is_valid(*row as usize);
    let Some(stand_in) = rows.iter().copied().find(is_valid) else {
        let ty = ColumnType { codes: None, ..column.ty() };
        return Column::from_values(ty, &vec![Value::None; rows.len()]);
    };
    let readable: Vec<u32> = rows.iter().map(|row| if is_valid(row) { *row } else { stand_in }).collect();
    let (entries, codes) = decoded(column, &readable)?;
    let values = gather(entries, &codes)?;
    if !column.ty().nullable {
        return Ok(values);
    }
    let validity = pack(rows, |place, row| Ok(is_valid(&row) && values.is_valid(place)))?;
    values.with_validity(validity.into(), 0)
}
