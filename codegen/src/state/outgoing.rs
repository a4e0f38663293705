//! Rows on their way out of a state.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arcweld_ir::{Batch, Buffer, Column, Layout, Partition, Scalar};

use super::leaf_cells;
use crate::runtime::Result;
use crate::runtime::bits::copy_bits;
use crate::runtime::cells::{Strided, cell_bytes};
use crate::runtime::directory::Directory;
use crate::runtime::memory::{Charge, Meter, Records};
use crate::runtime::piles::part_of;
use crate::runtime::table::Table;

pub(super) enum Outgoing {
    /// Finished columns, of which the rows before `taken` are gone.
    Columns { batch: Batch<'static>, taken: usize, _charge: Charge },
    /// A table, and the rows that are left: entries, or records of a groupmerger's log. They are in `run` until a
    /// drain asks for a share of them, and from then on in `partitions`.
    Table { table: Box<Table>, run: Range<usize>, partitions: Vec<VecDeque<usize>> },
}

/// Some of a column's rows, with offsets of zero. Only bits are copied.
fn piece(column: &Column<'static>, start: usize, rows: usize) -> Result<Column<'static>> {
    let shifted = |bits: &Buffer<'_>| {
        let mut words = vec![0; rows.div_ceil(64)];
        copy_bits(bits, start, &mut words);
        Buffer::from(words)
    };
    let (values, stride) = (column.values().0, cell_bytes(column.ty().encoding));
    let values = match column.layout() {
        Layout::Fixed(Scalar::Bool) => shifted(values),
        _ => Buffer::Shared(values.to_shared().slice(start * stride..(start + rows) * stride)),
    };
    let piece = Column::new(column.layout().clone(), values, 0, rows)?;
    column.validity().into_iter().try_fold(piece, |piece, (bits, _)| piece.with_validity(shifted(bits), 0))
}

fn bytes_of(column: &Column<'_>) -> usize {
    let strings = if let Layout::Views(buffers) = column.layout() {
        buffers.iter().map(|buffer| buffer.len()).sum()
    } else {
        0
    };
    column.values().0.len() + strings
}

impl Outgoing {
    pub fn of_batch(batch: Batch<'static>, meter: &Arc<Meter>) -> Outgoing {
        Outgoing::Columns {
            _charge: Charge::new(meter, batch.columns.iter().map(bytes_of).sum()),
            batch,
            taken: 0,
        }
    }

    pub fn of_table(mut table: Box<Table>) -> Result<Outgoing> {
        table.directory = Directory::hashed(0, &table.meter)?;
        Ok(Outgoing::Table { run: 0..table.rows(), partitions: Vec::new(), table })
    }

    pub fn batch_rows(&self) -> usize {
        if let Outgoing::Columns { batch, taken, .. } = self { batch.rows - taken } else { 0 }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Outgoing::Columns { .. } => self.batch_rows() == 0,
            Outgoing::Table { run, partitions, .. } => {
                Range::is_empty(run) && partitions.iter().all(VecDeque::is_empty)
            }
        }
    }

    pub fn take(&mut self, partition: Partition, max_rows: usize) -> Result<Option<Batch<'static>>> {
        match self {
            Outgoing::Columns { batch, taken, .. } => {
                let (start, rows) = (*taken, max_rows.min(batch.rows - *taken));
                *taken += rows;
                let columns = batch.columns.iter().map(|column| {
                    if rows == batch.rows { Ok(column.clone()) } else { piece(column, start, rows) }
                });
                Ok(Some(Batch { rows, columns: columns.collect::<Result<_>>()? }))
            }
            Outgoing::Table { table, run, partitions } if partitions.is_empty() && partition.count == 1 => {
                let rows = run.start..run.start + max_rows.min(run.len());
                run.start = rows.end;
                export(table, rows)
            }
            Outgoing::Table { table, run, partitions } => {
                if partitions.len() != partition.count {
                    let listed = std::mem::replace(partitions, vec![VecDeque::new(); partition.count]);
                    // Rows of one key share a list, so they keep their order.
                    for row in std::mem::take(run).chain(listed.into_iter().flatten()) {
                        let hash = table.hash(table.locator_at(table.entry_of(row)));
                        partitions[part_of(hash, partition.count)].push_back(row);
                    }
                }
                let left = &mut partitions[partition.index];
                let rows: Vec<usize> = left.drain(..max_rows.min(left.len())).collect();
                export(table, rows.iter().copied())
            }
        }
    }
}

fn export(
    table: &Table,
    rows: impl ExactSizeIterator<Item = usize> + Clone,
) -> Result<Option<Batch<'static>>> {
    let strided = |records: &Records| Strided { start: records.at(0), stride: records.stride };
    let ((value, records), len) = (table.values(), rows.len());
    let logged: Vec<usize> =
        rows.clone().take_while(|_| table.log.len > 0).map(|row| table.entry_of(row)).collect();
    let mut columns = Vec::new();
    // SAFETY: these are rows of the table, which owns its strings.
    unsafe {
        for cells in leaf_cells(table.entry().key(), strided(&table.entries)) {
            columns.push(match table.log.len {
                0 => cells.export(len, rows.clone().enumerate())?,
                _ => cells.export(len, logged.iter().copied().enumerate())?,
            });
        }
        for cells in leaf_cells(value, strided(records)) {
            columns.push(cells.export(len, rows.clone().enumerate())?);
        }
    }
    Ok((len > 0).then_some(Batch { rows: len, columns }))
}
