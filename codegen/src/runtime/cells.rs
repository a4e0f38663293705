//! Moves one field of many rows between the runtime's memory and Arrow's layout.

use arcweld_ir::{Buffer, Column, ColumnType, Encoding, ErrorKind, Layout, RunError, Scalar, pack_flags};

use super::memory::{Block, Meter};
use super::strings::{Str, StringPool};
use super::{BLOCK_ROWS, Result, get, keys, prefetch, put, with_number};
use crate::shape::Field;

/// The same place in each of many records.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    pub start: *mut u8,
    pub stride: usize,
}

impl Strided {
    pub fn at(self, row: usize) -> *mut u8 {
        self.start.wrapping_add(row * self.stride)
    }
}

/// A scalar or a string for each row, with a flag byte if it is optional.
#[derive(Clone, Copy)]
pub(crate) struct Cells {
    pub encoding: Encoding,
    pub values: Strided,
    pub flags: Option<Strided>,
}

/// The size of a scalar or a string in memory.
pub(crate) fn cell_bytes(encoding: Encoding) -> usize {
    if let Encoding::Fixed(scalar) = encoding { scalar.bytes() } else { size_of::<Str>() }
}

/// A column from `len` cells that lie side by side, with strings already as views into `strings`.
pub(crate) unsafe fn assemble(
    encoding: Encoding,
    len: usize,
    values: Block,
    flags: Option<&Block>,
    strings: &mut StringPool,
) -> Result<Column<'static>> {
    // SAFETY: the module's contract.
    unsafe {
        let packed =
            |bytes: &Block| Buffer::from(pack_flags(std::slice::from_raw_parts(bytes.address(), len)));
        let (layout, values) = match encoding {
            Encoding::Fixed(Scalar::Bool) => (Layout::Fixed(Scalar::Bool), packed(&values)),
            Encoding::Fixed(scalar) => {
                (Layout::Fixed(scalar), Buffer::Shared(values.into_bytes(len * scalar.bytes())))
            }
            _ => (
                Layout::Views(strings.take_buffers()),
                Buffer::Shared(values.into_bytes(len * size_of::<Str>())),
            ),
        };
        let column = Column::new(layout, values, 0, len)?;
        flags.into_iter().try_fold(column, |column, flags| column.with_validity(packed(flags), 0))
    }
}

/// Writes a byte of 0 or 1 for each of the first bits.
fn unpack_flags(bits: &[u8], flags: &mut [u8]) {
    // The product has a copy of the low seven bits in each byte, with another one of them at its bottom.
    let spread = |byte: u64| {
        (((byte & 0x7f) * 0x0002_0408_1020_4081) & 0x0101_0101_0101_0101 | (byte >> 7) << 56).to_le_bytes()
    };
    let (whole, rest) = flags.as_chunks_mut();
    whole.iter_mut().zip(bits).for_each(|(flags, byte)| *flags = spread((*byte).into()));
    if let Some(last) = bits.get(whole.len()) {
        rest.copy_from_slice(&spread((*last).into())[..rest.len()]);
    }
}

impl Cells {
    /// A leaf of each of `records`, if a column can hold it.
    pub fn of_leaf(leaf: &Field, records: Strided) -> Option<Cells> {
        let ty = ColumnType::of(&leaf.shape.ty)?;
        let at =
            |offset: usize| Strided { start: records.start.wrapping_add(leaf.offset + offset), ..records };
        Some(Cells {
            encoding: ty.encoding,
            values: at(0),
            flags: ty.nullable.then(|| at(leaf.shape.flag())),
        })
    }

    /// A column of `len` elements. Each of `moves` is a position in it and the row to put there; the other
    /// positions are zero or null.
    pub unsafe fn export(
        self,
        len: usize,
        moves: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Result<Column<'static>> {
        let meter = Meter::new(None);
        let values = Block::zeroed(len, cell_bytes(self.encoding), &meter)?;
        let flags = self.flags.map(|_| Block::zeroed(len, 1, &meter)).transpose()?;
        let mut strings = StringPool::new(&meter);
        // SAFETY: the module's contract, and the blocks have room for each position.
        unsafe {
            if let (Some(from), Some(to)) = (self.flags, &flags) {
                moves.clone().for_each(|(position, row)| *to.address().add(position) = *from.at(row));
            }
            if let Encoding::Fixed(scalar) = self.encoding {
                with_number!(scalar, T => for (position, row) in moves {
                    *values.address().cast::<T>().add(position) = get(self.values.at(row));
                });
            } else {
                // Strings of a join table lie all over memory.
                let long = moves
                    .clone()
                    .map(|(_, row)| get::<Str>(self.values.at(row)))
                    .filter(|_| len <= BLOCK_ROWS);
                long.filter(|string| string.is_long()).for_each(|string| prefetch(string.tail as *const u8));
                for (position, row) in moves {
                    *values.address().cast::<Str>().add(position) = strings.view(get(self.values.at(row)))?;
                }
            }
            assemble(self.encoding, len, values, flags.as_ref(), &mut strings)
        }
    }

    /// Copies from a column that holds this type. Each of `moves` is a position in it and the row to fill.
    /// Long strings point into the column.
    pub unsafe fn import(
        self,
        column: &Column<'_>,
        moves: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Result<()> {
        let (values, offset) = column.values();
        // SAFETY: the module's contract, and a column's buffer has room for each of its positions.
        unsafe {
            let Layout::Codes(code, entries) = column.layout() else {
                return self.import_plain(column, moves);
            };
            let mut coded = Vec::new();
            for (position, row) in moves {
                let entry =
                    keys::read_scalar(*code, values.as_ptr().add((offset + position) * code.bytes())).bits();
                if !column.is_valid(position) {
                    self.values.at(row).write_bytes(0, cell_bytes(self.encoding));
                    self.flags.iter().for_each(|flags| put(flags.at(row), false));
                } else if (0..entries.len() as i128).contains(&entry) {
                    coded.push((entry as usize, row));
                } else {
                    return Err(RunError::new(ErrorKind::InvalidData, "a dictionary code is out of bounds"));
                }
            }
            self.import_plain(entries, coded.iter().copied())
        }
    }

    /// Writes each position of a column to the row of that number.
    pub unsafe fn import_all(self, column: &Column<'_>) -> Result<()> {
        let ((values, offset), len) = (column.values(), column.len());
        let is_packed = self.flags.is_none() && self.values.stride == cell_bytes(self.encoding);
        // SAFETY: as in `import`, and the cells lie side by side.
        unsafe {
            let cells = || std::slice::from_raw_parts_mut(self.values.start, len * self.values.stride);
            match column.layout() {
                Layout::Fixed(Scalar::Bool) if is_packed && offset == 0 => unpack_flags(values, cells()),
                Layout::Fixed(scalar) if is_packed && *scalar != Scalar::Bool => {
                    cells().copy_from_slice(&values[offset * scalar.bytes()..][..len * scalar.bytes()]);
                }
                _ => return self.import(column, (0..len).map(|row| (row, row))),
            }
        }
        Ok(())
    }

    unsafe fn import_plain(
        self,
        column: &Column<'_>,
        moves: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Result<()> {
        let (values, offset) = column.values();
        let values: &[u8] = values;
        let bit = |bits: &[u8], index: usize| bits[index / 8] >> (index % 8) & 1;
        // SAFETY: as in `import`.
        unsafe {
            match (self.flags, column.validity()) {
                (Some(flags), Some((bits, first))) => {
                    moves.clone().for_each(|(position, row)| *flags.at(row) = bit(bits, first + position));
                }
                (Some(flags), None) => moves.clone().for_each(|(_, row)| *flags.at(row) = 1),
                (None, _) => {}
            }
            match self.encoding {
                Encoding::Fixed(Scalar::Bool) => {
                    moves.for_each(|(position, row)| *self.values.at(row) = bit(values, offset + position));
                }
                Encoding::Fixed(scalar) => with_number!(scalar, T => for (position, row) in moves {
                    put(self.values.at(row), get::<T>(values.as_ptr().add((offset + position) * size_of::<T>())));
                }),
                _ => {
                    let data = if let Layout::Views(data) = column.layout() { Some(data) } else { None };
                    for (position, row) in moves {
                        let view = data.map(|_| get::<Str>(values.as_ptr().add((offset + position) * 16)));
                        let string = match view.zip(data).and_then(|(view, data)| view.resolved(data)) {
                            _ if self.flags.is_some_and(|flags| *flags.at(row) == 0) => Str::default(),
                            Some(string) => string,
                            None => Str::new(column.string(position)?),
                        };
                        put(self.values.at(row), string);
                    }
                }
            }
        }
        Ok(())
    }

    pub fn holds_strings(&self) -> bool {
        self.encoding == Encoding::Views
    }

    /// Replaces each string in `rows` with what `change` makes of it.
    pub unsafe fn map_strings(
        self,
        rows: std::ops::Range<usize>,
        mut change: impl FnMut(Str) -> Result<Str>,
    ) -> Result<()> {
        for row in rows.take_while(|_| self.holds_strings()) {
            // SAFETY: the module's contract.
            unsafe { put(self.values.at(row), change(get(self.values.at(row)))?) };
        }
        Ok(())
    }
}
